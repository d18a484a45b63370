"""How the cloud resources that add-ons create are known as one cluster's. These must never change."""

import hashlib

VOLUME_LABEL = "kubeup-volume-of"


def cluster_id(project: str, name: str) -> str:
    """The cloud controller names shared resources by this. Its own would be random, and lost with etcd."""
    return hashlib.sha256(f"{project}/{name}".encode()).hexdigest()[:16]
