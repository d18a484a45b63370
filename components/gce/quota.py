"""How much of each of Compute Engine's quotas a cluster takes, by metric."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from kubeup.gce import machines
from kubeup.gce.config import GceConfig, Machine

ADDRESSES = "IN_USE_ADDRESSES"
_DISK_METRICS = {"pd-standard": "DISKS_TOTAL_GB", "pd-balanced": "SSD_TOTAL_GB", "pd-ssd": "SSD_TOTAL_GB"}
_SHARED_CORE = ("-micro", "-small", "-medium")


@dataclass(frozen=True)
class Shape:
    """One VM, without its disks."""

    machine_type: str
    spot: bool = False
    public: bool = False
    gpus: Iterable[tuple[str, int]] = ()


def _cpus(machine_type: str, known: Mapping[str, int]) -> int:
    if machine_type.endswith(_SHARED_CORE):
        return 1  # it shows two, but is sure of one at most
    named = re.search(r"-(\d+)(-|$)", machine_type)
    return known.get(machine_type) or (int(named[1]) if named else 0)


def of_vm(shape: Shape, cpus: Mapping[str, int], limits: Mapping[str, float]) -> Counter[str]:
    """Spot VMs use the usual quotas until theirs have `limits`. `cpus` is for types such as a2-highgpu-1g."""
    series, count = machines.series(shape.machine_type), _cpus(shape.machine_type, cpus)

    def metric(usual: str, spot: str) -> str:
        return spot if shape.spot and limits.get(spot) else usual

    family = "CPUS" if series in ("e2", "n1", "f1", "g1", "custom") else f"{series.upper()}_CPUS"
    taken = Counter({"INSTANCES": 1, ADDRESSES: int(shape.public), "CPUS_ALL_REGIONS": count})
    taken[metric(family, "PREEMPTIBLE_CPUS")] += count
    for kind, cards in shape.gpus:
        name = kind.replace("-tesla", "").replace("-", "_").upper() + "_GPUS"
        taken.update({metric(name, f"PREEMPTIBLE_{name}"): cards, "GPUS_ALL_REGIONS": cards})
    return +taken


def of_disk(disk_type: str, gigabytes: int) -> Counter[str]:
    return Counter({_DISK_METRICS.get(disk_type, "HDB_TOTAL_GB"): gigabytes})


def needs(
    config: GceConfig,
    cpus: Mapping[str, int] | None = None,
    limits: Mapping[str, float] | None = None,
    *,
    largest: bool = False,
) -> Counter[str]:
    """With autoscaled pools at their smallest, or largest. A roll adds no VM, so it needs nothing more."""

    def vm(machine: Machine, shape: Shape) -> Counter[str]:
        boot_disk = machines.disk_type(machine.disk_type, machine.machine_type, "pd-balanced")
        return of_vm(shape, cpus or {}, limits or {}) + of_disk(boot_disk, machine.disk_size)

    masters = config.masters
    etcd = of_disk(
        machines.disk_type(masters.etcd_disk_type, masters.machine_type, "pd-ssd"), masters.etcd_disk_size
    )
    kinds = [(masters.count, vm(masters, Shape(masters.machine_type)) + etcd)]
    for pool in config.pools.values():
        gpus = [(gpu.type, gpu.count) for gpu in pool.accelerators]
        shape = Shape(pool.machine_type, pool.spot, pool.public_addresses, gpus)
        kinds.append((pool.largest if largest else pool.smallest, vm(pool, shape)))
    # The public API address, and NAT's first.
    total = Counter({ADDRESSES: (not config.private) + (not config.network.existing)})
    for count, each in kinds:
        total.update({metric: amount * count for metric, amount in each.items()})
    return +total
