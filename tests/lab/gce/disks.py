"""Where the VMs' disks live. A data disk is a loop device that outlives its VM."""

import os
from pathlib import Path

from tests.lab.gce.api import Json
from tests.lab.sandbox import Sandbox

ENOUGH_MEMORY = 15 << 30


class Disks:
    def __init__(self, lab: Sandbox) -> None:
        self._lab, self.folder = lab, lab.dir / "disks"
        self._open: dict[str, tuple[int, str, str]] = {}  # by disk ID: descriptor, device, size
        self.folder.mkdir()
        # On one shared disk, each host's syncs would wait for all the others' downloads.
        if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >= ENOUGH_MEMORY:
            lab.run("mount", "-t", "tmpfs", "-o", "size=100G,mode=755", "tmpfs", self.folder)
        lab.cleanup.callback(lambda: [os.close(descriptor) for descriptor, *_ in self._open.values()])

    def device(self, disk: Json) -> Path:
        file, size = self.folder / f"{disk['id']}.img", f"{disk['sizeGb']}G"
        if disk["id"] not in self._open:
            self._lab.run("truncate", "--size", size, file)
            device = self._lab.run("losetup", "--find", "--show", file).stdout.strip()
            self._open[disk["id"]] = os.open(device, os.O_RDONLY), device, size
            # While it is open this only marks it, and the kernel frees it however we end.
            self._lab.run("losetup", "--detach", device)
        descriptor, device, made_size = self._open[disk["id"]]
        if size != made_size:
            self._lab.run("truncate", "--size", size, file)
            self._lab.run("losetup", "--set-capacity", device)
            self._open[disk["id"]] = descriptor, device, size
        return Path(device)

    def discard(self, disk_id: str) -> None:
        if disk_id in self._open:
            os.close(self._open.pop(disk_id)[0])
            self._lab.run("rm", self.folder / f"{disk_id}.img")

    def keep_only(self, disk_ids: set[str]) -> None:
        for gone in self._open.keys() - disk_ids:
            self.discard(gone)
