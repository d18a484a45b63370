"""Talos in the lab's Google cloud: a VM whose disk was made from a Talos image runs a stand-in node."""

from tests.lab import gce

from .factory import Factory
from .nodes import Nodes


def cloud(lab, boot=True):
    """The lab's cloud, with the Image Factory as `.factory` and the stand-ins' rack as `.talos`."""
    found = gce.cloud_of(lab, boot)
    if not hasattr(found, "factory"):
        found.factory = Factory(lab, found)
        found.talos = Nodes(lab, found).rack if boot else None
    return found
