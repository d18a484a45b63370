"""Edits that would delete an etcd disk, or replace the network or the API address."""

from collections.abc import Iterator
from ipaddress import IPv4Network
from typing import Any

from kubeup.gce import machines, plan
from kubeup.gce.config import GceConfig
from kubeup.versions import refused_step

_FIXED = {
    "name": "would replace every machine and delete etcd's disks",
    "gcp:project": "would replace every machine and delete etcd's disks",
    "network.existing": "would replace the API address and every machine",
    "network.pods": "would replace the subnet, and every machine with it",
    "network.services": "would invalidate every Service's address",
    "masters.etcdDiskType": "would delete etcd's disks",
}


def facts(config: GceConfig) -> dict[str, Any]:
    network, masters = config.network, config.masters
    talos = {
        "os": config.os,
        "talos": config.talos,
        "architecture": machines.architecture(masters.machine_type),
    }
    return {
        **(talos if config.os else {}),
        "name": config.name,
        "gcp:project": config.project,
        "kubernetes": config.kubernetes,
        "private": config.private,
        "zones": [master.zone for master in plan.masters(config)],
        "network.existing": dict(network.existing) if network.existing else None,
        "network.nodes": str(network.nodes),
        "network.pods": str(network.pods),
        "network.services": str(network.services),
        "masters.etcdDiskType": machines.disk_type(masters.etcd_disk_type, masters.machine_type, "pd-ssd"),
        "masters.etcdDiskSize": masters.etcd_disk_size,
    }


def refusals(old: dict[str, Any], new: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if old.get("os") != new.get("os"):
        yield "os", "would replace every machine and delete etcd's disks; set it back, or use a new stack"
        return
    instead = "or use a new stack" if "os" in new else "or restore a snapshot into a new stack"
    if "os" in new and (reason := refused_step(old["talos"], new["talos"])):
        yield "talos", reason
    if old.get("architecture") != new.get("architecture"):
        yield "masters.machineType", f"etcd's disks hold Talos for {old['architecture']}; keep to such a type"
    for key, harm in _FIXED.items():
        if old[key] != new[key]:
            yield key, f"going from {old[key]} to {new[key]} {harm}; set it back, {instead}"
    if reason := refused_step(old["kubernetes"], new["kubernetes"]):
        yield "kubernetes", reason
    if len(new["zones"]) < len(old["zones"]):
        yield "masters.count", f"fewer masters would delete etcd disks; keep {len(old['zones'])}, {instead}"
    elif new["zones"][: len(old["zones"])] != old["zones"]:
        yield "zones", f"would move a master and delete its etcd disk; start with {', '.join(old['zones'])}"
    if not IPv4Network(new["network.nodes"]).supernet_of(IPv4Network(old["network.nodes"])):
        yield (
            "network.nodes",
            f"would replace the subnet and the API address; keep or widen {old['network.nodes']}",
        )
    if new["masters.etcdDiskSize"] < (size := old["masters.etcdDiskSize"]):
        yield "masters.etcdDiskSize", f"a smaller disk would replace etcd's; use at least {size}"
    if new["private"] and not old["private"]:
        yield "private", "would release the public API address; to close it, narrow kubeup:apiAccess"
