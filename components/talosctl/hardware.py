"""A machine's disks and links, from its resources."""

import re
from collections.abc import Mapping
from typing import Any

from kubeup.talosctl.node import Resources

_TALOS_PARTITIONS = {"EFI", "BIOS", "BOOT", "META", "STATE", "EPHEMERAL", "IMAGECACHE"}


def usable(disks: Resources) -> Resources:
    """Without volumes that software provides, and optical drives."""
    return {
        name: disk
        for name, disk in disks.items()
        if not re.match(r"zd|drbd|loop|sr|z?ram", name)
        and "true" not in (disk.get("readonly"), disk.get("cdrom"))
    }


def matching(disks: Resources, choice: Mapping[str, str]) -> list[str]:
    """`choice` has a path, a serial or a wwid."""

    def fits(disk: dict[str, Any]) -> bool:
        paths = (disk["dev_path"], *disk.get("symlinks", []))
        return all(
            value in paths if key == "path" else disk.get(key, "").strip() == value
            for key, value in choice.items()
        )

    return [name for name, disk in usable(disks).items() if fits(disk)]


def foreign_data(name: str, volumes: Resources) -> list[str]:
    """Any partition counts: Talos does not recognise every filesystem."""
    whole = volumes.get(name, {}).get("name", "")
    partitions = {key: volume for key, volume in volumes.items() if volume.get("parent") == name}
    ours = _TALOS_PARTITIONS if any(p.get("partition_label") == "META" for p in partitions.values()) else ()
    found = [
        f"{p.get('name') or 'data'} on {key}"
        for key, p in partitions.items()
        if p.get("partition_label") not in ours
    ]
    return found + [whole] * (whole not in ("", "gpt"))


def describe(name: str, disk: Mapping[str, Any]) -> str:
    return f"{name} {int(disk['size']) / 10**9:.0f} GB"


def ports(links: Resources) -> dict[str, str]:
    """The physical links, with the MAC address that each has when it is in no bond."""
    physical = {
        name: link for name, link in links.items() if link.get("type") == "ether" and not link.get("kind")
    }
    return {name: link.get("permanentAddr") or link["hardwareAddr"] for name, link in physical.items()}
