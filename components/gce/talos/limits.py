"""Which GCE settings hold with Talos. The rest are refused, so that none is silently ignored."""

from typing import Any, cast

from kubeup.config.model import Mistakes, Model
from kubeup.talosctl import releases
lazy from kubeup.gce.config import GceConfig, Machine

# The newest that every Talos with a supported Kubernetes reads. A cluster keeps the one it started with.
CONFIG_FORMAT = "v1.10"
_SMALLEST_DISK = 20  # GB; the image alone takes 11
_NO_SNAPSHOTS = "kubeup takes no snapshots on Talos; remove it, and schedule `talosctl etcd snapshot`"
_REFUSED = {
    "release": "Talos runs only published builds; remove it",
    "mirror": "Talos pulls images and downloads no binaries; remove it",
    "imageRepository": "Talos pulls from its own registries; remove it (addons.images moves an add-on)",
    "restore": "takes only snapshots of clusters without `os: talos`; remove it",
}


def _with[M: Model](model: M, **defaults: Any) -> M:
    """Unlike `model_copy`, this leaves the keys unset, so that they are not saved as the user's."""
    unset = {name: value for name, value in defaults.items() if name not in model.model_fields_set}
    return cast(M, type(model).model_construct(set(model.model_fields_set), **(dict(model) | unset)))


def defaults(config: GceConfig) -> dict[str, Any]:
    """The fields whose defaults differ."""
    machine = {"image": "talos", "secure_boot": False}
    return {
        "masters": _with(config.masters, **machine, disk_size=0, etcd_disk_size=50),  # one disk
        "pools": {name: _with(pool, **machine) for name, pool in config.pools.items()},
        "addons": _with(config.addons, disks=False),
        "backups": _with(config.backups, every_hours=0),
    }


def _given(model: Model) -> set[str]:
    return {type(model).model_fields[name].alias or name for name in model.model_fields_set}


def _machine(key: str, machine: Machine, size_key: str, size: int) -> Mistakes:
    if "image" in _given(machine):
        yield f"{key}.image", "Talos's image follows from `talos` and `schematic`; remove it"
    if machine.secure_boot:
        yield f"{key}.secureBoot", "GCE does not trust the signature on Talos's image; remove it"
    if size < _SMALLEST_DISK:
        yield f"{key}.{size_key}", f"{size} GB is too small for Talos; use at least {_SMALLEST_DISK}"


def mistakes(config: GceConfig) -> Mistakes:
    if config.talos is None:
        yield "talos", "is required with `os: talos`; give the exact version, such as 1.12.6"
    else:
        found = releases.mismatches(config.talos, config.kubernetes, CONFIG_FORMAT)
        yield from (mistake for mistake in found if mistake[0] != "configFormat")
    yield from ((key, reason) for key, reason in _REFUSED.items() if key in _given(config))
    if config.backups.every_hours:
        yield "backups.everyHours", _NO_SNAPSHOTS
    yield from ((f"backups.{key}", _NO_SNAPSHOTS) for key in sorted(_given(config.backups) - {"everyHours"}))
    if config.addons.disks:
        yield "addons.disks", "this driver mounts udev folders of Ubuntu and Debian; put yours in `manifests`"

    yield from _machine("masters", config.masters, "etcdDiskSize", config.masters.etcd_disk_size)
    for key in sorted(_given(config.masters) & {"diskSize", "diskType"}):
        yield f"masters.{key}", f"a Talos master has one disk; set masters.etcdDisk{key[4:]} instead"
    for name, pool in config.pools.items():
        yield from _machine(f"pools.{name}", pool, "diskSize", pool.disk_size)
        if pool.autoscale:
            yield f"pools.{name}.autoscale", "needs Nodes with provider IDs, which Talos's lack; give `size`"
