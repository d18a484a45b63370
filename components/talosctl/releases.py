"""What each Talos release supports, and where its installer is."""

import re

from kubeup.versions import numbers

# Talos minor version: the lowest and highest Kubernetes minor that it runs.
KUBERNETES = {8: (26, 31), 9: (27, 32), 10: (28, 33), 11: (29, 34), 12: (30, 35), 13: (31, 36), 14: (32, 37)}
FORMATS = ("v1.8", "v1.9", "v1.10", "v1.11", "v1.12")
NO_EXTENSIONS = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba"
_STOCK = "ghcr.io/siderolabs/installer"


def minor(version: str) -> int:
    return numbers(version)[1]


def runs(talos: str, kubernetes: str) -> bool:
    lowest, highest = KUBERNETES.get(minor(talos), (0, 0))
    return numbers(kubernetes)[0] == 1 and lowest <= minor(kubernetes) <= highest


def mismatches(talos: str, kubernetes: str, config_format: str) -> list[tuple[str, str]]:
    """By stack key, as `Model.mistakes` yields them."""
    if numbers(talos)[0] != 1 or minor(talos) not in KUBERNETES:
        return [("talos", f"{talos} is not supported; use 1.{min(KUBERNETES)} to 1.{max(KUBERNETES)}")]
    found = []
    if not runs(talos, kubernetes):
        lowest, highest = KUBERNETES[minor(talos)]
        found.append(
            ("kubernetes", f"Talos {talos} does not run {kubernetes}; use 1.{lowest} to 1.{highest}")
        )
    if minor(config_format) > minor(talos):
        found.append(("configFormat", f"Talos {talos} cannot read {config_format}; use v1.{minor(talos)}"))
    return found


def installer(talos: str, schematic: str | None, platform: str = "metal") -> str:
    if not schematic and minor(talos) < 14:  # from 1.14, only the Image Factory publishes installers
        return f"{_STOCK}:v{talos}"
    return f"factory.talos.dev/{platform}-installer/{schematic or NO_EXTENSIONS}:v{talos}"


def split_image(image: str) -> tuple[str, str | None]:
    """An image's repository, and the version in its tag, if there is one."""
    found = re.fullmatch(r"([^@]+):v?(\d+\.\d+\.\d+)[-+\w.]*(@.*)?", image)
    return (found[1], found[2]) if found else (image, None)


def extended(schematic: str | None) -> str | None:
    """The empty schematic and the stock installer give the same system."""
    return None if schematic == NO_EXTENSIONS else schematic


def delivers(image: str, talos: str, schematic: str | None) -> bool:
    """Whether a node that runs this version and schematic is what the installer would make of it."""
    repository, version = split_image(image)
    named = re.search(r"/([0-9a-f]{64})$", repository)
    comparable = bool(named) or repository == _STOCK  # of other installers, only the version is known
    same_extensions = not comparable or extended(named[1] if named else None) == extended(schematic)
    return version is not None and numbers(version) == numbers(talos) and same_extensions
