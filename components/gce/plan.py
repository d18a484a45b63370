"""Names and placement. They are in users' state and projects, so they must never change."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

lazy from kubeup.gce.config import GceConfig  # steps use this module too, and need no pydantic

API_PORT = 6443
POD_RANGE = "pods"


@dataclass(frozen=True)
class Master:
    index: int
    name: str
    zone: str


@dataclass(frozen=True)
class Group:
    """A pool's share of one zone. cluster-autoscaler works with zonal groups only."""

    name: str
    zone: str
    smallest: int
    largest: int


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def generation(restore: str | None) -> str:
    """Names the cluster's data: another one for each snapshot that is restored."""
    return digest(restore)


def masters(config: GceConfig) -> list[Master]:
    return [
        Master(index, f"{config.name}-master-{index}", config.zones[index % len(config.zones)])
        for index in range(config.masters.count)
    ]


def share(total: int, parts: int, index: int) -> int:
    return total // parts + (index < total % parts)


def groups(config: GceConfig, pool_name: str) -> list[Group]:
    pool = config.pools[pool_name]
    zones = sorted(pool.zones or config.zones)  # so that reordering them moves no node
    return [
        Group(
            f"{config.name}-{pool_name}-{zone[-1]}",
            zone,
            share(pool.smallest, len(zones), index),
            share(pool.largest, len(zones), index),
        )
        for index, zone in enumerate(zones)
    ]


def master_tag(config: GceConfig) -> str:
    return f"{config.name}-master"


def node_tag(config: GceConfig) -> str:
    return f"{config.name}-node"


def pool_tag(config: GceConfig, pool_name: str) -> str:
    return f"{config.name}-pool-{pool_name}"


def labels(config: GceConfig) -> dict[str, str]:
    return {"kubeup-cluster": config.name}


def bucket(config: GceConfig, purpose: str, unique: str) -> str:
    """Bucket names are global, and a kept one must not block the next `up`."""
    return f"kubeup-{config.name}-{purpose}-{unique}".replace(
        "google", "gcp"
    )  # a word that they may not hold
