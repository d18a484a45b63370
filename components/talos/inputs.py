"""What each step is given, from a config. A maintenanceAddress may be an Output, and is passed through."""

import hashlib
import json
from typing import Any

from kubeup.talos.config import TalosConfig
from kubeup.talos.patches import Patch
from kubeup.talos.render import chosen_endpoint, patch_texts
from kubeup.talos.settings import TalosNode

_PATCHES = {"patches", "control_plane_patches", "worker_patches"}


def shown(patches: list[Patch]) -> dict[str, str]:
    """What a list of patches sets, as far as it is no secret."""
    found: dict[str, str] = {}
    for patch in patches:
        for path, value in patch.sets.items():
            found[path] = f"{found[path]}, {value}" if path in found else value
    return found


def node_settings(node: TalosNode) -> dict[str, Any]:
    given = node.model_dump(mode="json", exclude_unset=True, exclude={"patches", "maintenance_address"})
    return (
        given
        if node.maintenance_address is None
        else given | {"maintenanceAddress": node.maintenance_address}
    )


def node_record(config: TalosConfig, node: TalosNode) -> dict[str, Any]:
    """Everything that decides what this node runs, apart from shared patches."""
    shared = {"talos": config.talos, "kubernetes": config.kubernetes, "configFormat": config.config_format}
    chosen = {
        "schematic": config.schematic,
        "endpoint": chosen_endpoint(config),
        "vip": config.vip if node.role == "controlplane" else None,
    }
    settings = shared | chosen | node_settings(node) | {"patches": shown(node.patches)}
    return {key: value for key, value in settings.items() if value is not None and value != {}}


def machines(config: TalosConfig, owner: str) -> dict[str, Any]:
    nodes = {
        name: {
            "hostname": node.hostname,
            "role": node.role,
            "address": next(iter(node.static), None),
            "maintenanceAddress": node.maintenance_address,
            "wipeDisks": [disk.given for disk in node.wipe_disks],
        }
        for name, node in config.machines.items()
    }
    return {
        "nodes": nodes,
        "endpoint": chosen_endpoint(config),
        "onDestroy": config.on_destroy,
        "owner": owner,
        "timeout": config.timeout,
    }


def converge(config: TalosConfig) -> dict[str, Any]:
    left_out = {"nodes", "keys", "on_destroy", *_PATCHES}
    return {
        "cluster": config.model_dump(mode="json", exclude_unset=True, exclude=left_out),
        "nodes": {name: node_settings(node) for name, node in config.nodes.items()},
        "patches": shown(config.patches),
        "controlPlanePatches": shown(config.control_plane_patches),
        "workerPatches": shown(config.worker_patches),
    }


def digest(config: TalosConfig) -> str:
    """Of all that `converge` is given from the config, secret patches included."""
    text = json.dumps([converge(config), patch_texts(config)], sort_keys=True, default=lambda _: "an Output")
    return hashlib.sha256(text.encode()).hexdigest()
