"""Kubernetes clusters as Pulumi components: `GceCluster`, `TalosCluster` and `AckNodes`."""

# Lazy, so that a step or a Talos stack does not pay for importing pulumi_gcp.
lazy from kubeup.ack.config import AckConfig
lazy from kubeup.ack.nodes import AckNodes
lazy from kubeup.gce.cluster import GceCluster
lazy from kubeup.gce.config import GceConfig
lazy from kubeup.talos.cluster import TalosCluster
lazy from kubeup.talos.config import TalosConfig

__all__ = ["AckConfig", "AckNodes", "GceCluster", "GceConfig", "TalosCluster", "TalosConfig"]
