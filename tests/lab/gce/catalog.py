"""What Google offers: zones, machine types, disk types and public images."""

import re

from tests.lab.gce.api import ApiError, Json

BASE = "https://www.googleapis.com/compute/v1/"
REGION = r"(?:africa|asia|australia|europe|me|northamerica|southamerica|us)-[a-z]+\d+"
SERIES = "e2|n1|n2|n2d|n4|t2d|t2a|c2|c2d|c3|c3d|c4|c4a|c4d|n4a|g2|a2|a3|m1|m3"
ARM_SERIES = ("t2a", "c4a", "n4a")
HYPERDISK_ONLY_SERIES = ("n4", "n4a", "c4", "c4a", "c4d")
DISK_TYPES = ("pd-standard", "pd-balanced", "pd-ssd", "pd-extreme", "hyperdisk-balanced", "hyperdisk-extreme")
FAMILIES = {
    "ubuntu-os-cloud": {
        "ubuntu-2204-lts": "ubuntu-2204-jammy",
        "ubuntu-2204-lts-arm64": "ubuntu-2204-jammy-arm64",
        "ubuntu-2404-lts-amd64": "ubuntu-2404-noble-amd64",
        "ubuntu-2404-lts-arm64": "ubuntu-2404-noble-arm64",
    },
    "debian-cloud": {
        "debian-12": "debian-12-bookworm",
        "debian-12-arm64": "debian-12-bookworm-arm64",
        "debian-13": "debian-13-trixie",
        "debian-13-arm64": "debian-13-trixie-arm64",
    },
}


def cpus(machine_type: str) -> int:
    name = machine_type.rpartition("/")[2]
    sized = rf"(?:{SERIES})-(?:standard|highmem|highcpu|ultramem|highgpu|custom)-(\d+)(?:g|-\d+|-lssd)?"
    if match := re.fullmatch(sized, name):
        return int(match[1])
    if name in ("e2-micro", "e2-small", "e2-medium"):
        return 2
    raise ApiError(
        400, f"Invalid value for field 'resource.machineType': Machine type '{name}' does not exist."
    )


def check_boot_disk(machine_type: str, disk_type: str, image: Json) -> None:
    series = machine_type.rpartition("/")[2].partition("-")[0]
    wanted = "ARM64" if series in ARM_SERIES else "X86_64"
    if image.get("architecture", wanted) != wanted:
        raise ApiError(400, f"Requested boot disk architecture is not compatible with machine type {series}.")
    check_disk(machine_type, disk_type)


def check_disk(machine_type: str, disk_type: str) -> None:
    machine, disk = machine_type.rpartition("/")[2], disk_type.rpartition("/")[2]
    series, hyperdisk = machine.partition("-")[0], disk.startswith("hyperdisk")
    if (series in HYPERDISK_ONLY_SERIES and not hyperdisk) or (series in ("e2", "n1") and hyperdisk):
        raise ApiError(400, f"{disk} disk type cannot be used by {machine} machine type.")


def public_image(path: str, release: str) -> Json | None:
    """The image at `.../images/NAME` or `.../images/family/FAMILY`, whose newest is dated `release`."""
    project, name = path.split("/")[1], path.partition("/images/")[2]
    for family, stem in FAMILIES.get(project, {}).items():
        if name == f"family/{family}" or re.fullmatch(rf"{stem}-v\d{{8}}", name):
            name = f"{stem}-v{release}" if "/" in name else name
            link = f"{BASE}projects/{project}/global/images/{name}"
            architecture = "ARM64" if "arm64" in name else "X86_64"
            return {"name": name, "family": family, "selfLink": link, "architecture": architecture}
    return None
