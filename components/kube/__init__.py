"""The Kubernetes API, as every topology uses it."""
