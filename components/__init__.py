"""Kubernetes clusters as Pulumi components: `GceCluster`, `TalosCluster` and `AckNodes`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kubeup.ack.config import AckConfig
    from kubeup.ack.nodes import AckNodes
    from kubeup.gce.cluster import GceCluster
    from kubeup.gce.config import GceConfig
    from kubeup.talos.cluster import TalosCluster
    from kubeup.talos.config import TalosConfig

__all__ = ["AckConfig", "AckNodes", "GceCluster", "GceConfig", "TalosCluster", "TalosConfig"]

_MODULES = {
    "AckConfig": "ack.config",
    "AckNodes": "ack.nodes",
    "GceCluster": "gce.cluster",
    "GceConfig": "gce.config",
    "TalosCluster": "talos.cluster",
    "TalosConfig": "talos.config",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that a step or a Talos stack does not pay for importing pulumi_gcp.
    if name not in _MODULES:
        raise AttributeError(f"module 'kubeup' has no attribute {name!r}")
    return getattr(import_module(f"kubeup.{_MODULES[name]}"), name)
