"""What a stand-in machine is made of."""

from dataclasses import dataclass, field

TALOS_PARTITIONS = [("EFI", "vfat"), ("META", "talosmeta"), ("STATE", "xfs"), ("EPHEMERAL", "xfs")]


@dataclass
class Disk:
    name: str
    size: int = 64 * 10**9
    serial: str = ""
    wwid: str = ""
    cdrom: bool = False
    transport: str = "sata"
    filesystem: str = ""  # on the whole disk, with no partition table
    partitions: list[tuple[str, str]] = field(default_factory=list)  # label and filesystem

    @property
    def holds_talos(self):
        return ("META", "talosmeta") in self.partitions

    def wipe(self):
        self.filesystem, self.partitions = "", []


def usual_disks(number):
    return [
        Disk("loop0", 70 * 10**6, transport="", filesystem="squashfs"),
        Disk("nvme0n1", 500 * 10**9, serial=f"NV{number:06}", wwid=f"eui.{number:016x}", transport="nvme"),
        Disk("sda", serial=f"SA{number:06}", wwid=f"naa.{number:016x}"),
        Disk("sr0", 10**8, cdrom=True, filesystem="iso9660"),
    ]


def usual_links(number):
    """Link names and their MAC addresses, from a locally administered range."""
    return {f"eth{port}": f"02:00:00:{port:02x}:{number >> 8:02x}:{number & 255:02x}" for port in (0, 1)}
