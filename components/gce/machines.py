"""What follows from a machine type: its processor, its disks and its image."""

_ARM = ("t2a", "c4a", "n4a", "a4x")
_HYPERDISK_ONLY = ("c4", "c4a", "c4d", "n4", "n4a", "n4d", "m4", "x4", "h4d", "a4", "a4x", "g4")
_WITH_GPUS = ("a2", "a3", "a4", "a4x", "g2", "g4")
_IMAGES = {
    ("ubuntu", "amd64"): "projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-amd64",
    ("ubuntu", "arm64"): "projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-arm64",
    ("debian", "amd64"): "projects/debian-cloud/global/images/family/debian-13",
    ("debian", "arm64"): "projects/debian-cloud/global/images/family/debian-13-arm64",
}


def series(machine_type: str) -> str:
    return machine_type.partition("-")[0]


def architecture(machine_type: str) -> str:
    return "arm64" if series(machine_type) in _ARM else "amd64"


def needs_hyperdisk(machine_type: str) -> bool:
    return series(machine_type) in _HYPERDISK_ONLY


def has_gpus(machine_type: str) -> bool:
    return series(machine_type) in _WITH_GPUS


def disk_type(chosen: str | None, machine_type: str, usual: str) -> str:
    return chosen or ("hyperdisk-balanced" if needs_hyperdisk(machine_type) else usual)


def image(name: str, machine_type: str) -> str:
    return _IMAGES.get((name, architecture(machine_type)), name)
