"""What a VM receives as metadata: a startup script, and its settings as data. Neither holds a secret."""

import re
import shlex
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from kubeup.gce import kubeadm, machines, plan
from kubeup.gce.config import GceConfig, Machine

SETTINGS_KEY = "kubeup-settings"
_HOST = Path(__file__).parent / "host"


@dataclass(frozen=True)
class Cloud:
    """What only the cloud knows, once the resources that come before the VMs exist."""

    internal: str
    join_secret: str
    release_bucket: str = ""


@dataclass(frozen=True)
class MasterCloud:
    public: str | None
    addresses: list[str]
    keys_secret: str
    keys_id: str
    bucket: str
    disk_id: str


@cache
def script(role: str, metadata_url: str) -> str:
    """One file, with what it sources put in place."""
    first, rest = (_HOST / f"{role}.sh").read_text().split("\n", 1)
    whole = re.sub(r"(?m)^source (\w+\.sh)$", lambda line: (_HOST / line[1]).read_text(), rest)
    return f"{first}\nMETADATA_URL={shlex.quote(metadata_url)}\n{whole}"


def _hardware(machine: Machine) -> list[Any]:
    return [machine.machine_type, machine.image, machine.disk_type, machine.disk_size, machine.secure_boot]


# A node or master is disrupted when its digest changes. They name settings, not scripts or documents,
# so that a new kubeup disrupts nothing; an added setting must leave them alone at its default.
def pool_digest(config: GceConfig, name: str, build: dict[str, str]) -> str:
    pool = config.pools[name]
    gpus = [[gpu.type, gpu.count] for gpu in pool.accelerators]
    node = [pool.spot, gpus, pool.public_addresses, pool.labels, sorted(pool.taints)]
    node_files = {file: build.get(file) for file in ("kubelet", "kube-proxy.tar")}
    return plan.digest([config.kubernetes, node_files, _hardware(pool), node])


def control_plane_digest(config: GceConfig, build: dict[str, str]) -> str:
    return plan.digest([config.kubernetes, build, config.private, config.image_repository])


def master_digest(config: GceConfig, build: dict[str, str]) -> str:
    return plan.digest([control_plane_digest(config, build), _hardware(config.masters)])


def _variables(
    config: GceConfig, machine: Machine, labels: dict[str, str], cloud: Cloud, build: dict[str, str]
) -> dict[str, Any]:
    labels = {
        "node.kubernetes.io/instance-type": machine.machine_type,
        "topology.kubernetes.io/region": config.region,
        **labels,
    }
    return {
        "PROJECT": config.project,
        "VERSION": config.kubernetes,
        "BUILD": f"{config.kubernetes}-{plan.digest(build)}" if build else config.kubernetes,
        "ARCH": machines.architecture(machine.machine_type),
        "MIRROR": config.mirror,
        "REPOSITORY": config.image_repository,
        "RELEASE_BUCKET": cloud.release_bucket,
        "ENDPOINT": f"{cloud.internal}:{plan.API_PORT}",
        "JOIN_SECRET": cloud.join_secret,
        "POD_RANGE": str(config.network.pods),
        "NODE_RANGE": str(config.network.nodes),
        "NODE_LABELS": ",".join(f"{key}={value}" for key, value in sorted(labels.items())),
    }


def node_settings(config: GceConfig, name: str, cloud: Cloud, build: dict[str, str]) -> dict[str, Any]:
    pool = config.pools[name]
    variables = _variables(config, pool, {**pool.labels, "kubeup.io/pool": name}, cloud, build)
    variables["REVISION"] = pool_digest(config, name, build)
    node_build = {file: build[file] for file in ("kubeadm", "kubelet", "kube-proxy.tar") if file in build}
    return {"variables": variables, "release": node_build, "kubeadm": kubeadm.node(pool)}


def master_settings(
    config: GceConfig, index: int, cloud: Cloud, own: MasterCloud, build: dict[str, str]
) -> dict[str, Any]:
    peers = zip(plan.masters(config), own.addresses, strict=True)
    variables = _variables(config, config.masters, {}, cloud, build) | {
        "INDEX": index,
        "LAST_INDEX": config.masters.count - 1,
        "MEMBERS": ",".join(f"{master.name}=https://{address}:2380" for master, address in peers),
        "CONTROL_PLANE": control_plane_digest(config, build),
        "KEYS_SECRET": own.keys_secret,
        "KEYS_ID": own.keys_id,
        "DISK_ID": own.disk_id,
        "DISK_SIZE": config.masters.etcd_disk_size,
        "BUCKET": own.bucket,
        "SNAPSHOT_SECONDS": config.backups.every_hours * 3600,
        "KEEP_SNAPSHOTS": config.backups.keep,
        "RESTORE": config.restore or "",
        "GENERATION": plan.generation(config.restore),
    }
    documents = kubeadm.master(config, own.addresses[index], cloud.internal, own.public)
    variables["REVISION"] = plan.digest([variables, master_digest(config, build), config.reconcile])
    return {"variables": variables, "release": build, "kubeadm": documents}
