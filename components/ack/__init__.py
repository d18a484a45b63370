"""Attaches existing hosts to a cluster of Alibaba Cloud's Container Service for Kubernetes (ACK)."""
