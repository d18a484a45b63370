"""Kubernetes on Google Compute Engine."""
