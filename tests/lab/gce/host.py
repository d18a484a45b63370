"""A VM's operating system: Debian under systemd, in namespaces of its own."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any

from tests.lab.gce import debian
from tests.lab.gce.addresses import METADATA
from tests.lab.gce.cgroups import Cgroups
from tests.lab.gce.vm import Vm
from tests.lab.process import Result, eventually
from tests.lab.sandbox import SYSTEM_PATH, Sandbox

HERE = Path(__file__).parent
# Without these capabilities a host cannot touch the machine's modules, clock or power.
CONFINED = ("setpriv", "--bounding-set=-sys_module,-sys_time,-sys_rawio,-sys_boot,-syslog")
GUEST_FILES = {
    "script-runner.sh": "usr/bin/google_metadata_script_runner",
    "guest-agent.sh": "usr/bin/google_guest_agent",
    "startup-scripts.service": "etc/systemd/system/google-startup-scripts.service",
    "guest-agent.service": "etc/systemd/system/google-guest-agent.service",
    "containerd.conf": "usr/lib/systemd/system/containerd.service.d/lab.conf",
    "journald.conf": "etc/systemd/journald.conf.d/console.conf",
}
MASKED_UNITS = [
    "console-getty.service",
    "getty.target",
    "timers.target",
    "e2scrub_reap.service",
    "systemd-binfmt.service",
    "systemd-modules-load.service",
    "systemd-pstore.service",
    "systemd-random-seed.service",
    "systemd-remount-fs.service",
    "proc-sys-fs-binfmt_misc.automount",
    "proc-sys-fs-binfmt_misc.mount",
    "sys-kernel-config.mount",
    "sys-kernel-debug.mount",
    "sys-kernel-tracing.mount",
    "sys-fs-fuse-connections.mount",
    "dev-hugepages.mount",
    "ldconfig.service",
    "swap.target",
    "systemd-firstboot.service",
    "systemd-journal-catalog-update.service",
]


class Image:
    """Debian, under a layer with stand-ins for Google's guest environment and what sharing a kernel needs."""

    def __init__(self, lab: Sandbox) -> None:
        self.debian, self.layer, self.cgroups = debian.root(), lab.dir / "image", Cgroups(lab)
        for source, target in GUEST_FILES.items():
            self._write(
                target, (HERE / "guest" / source).read_text(), 0o755 if source.endswith(".sh") else 0o644
            )
        self._write("etc/ssl/certs/ca-certificates.crt", lab.ca_file.read_text())
        self._write("etc/resolv.conf", f"nameserver {METADATA}\n")
        self._write("etc/default/instance_configs.cfg", "[IpForwarding]\nip_aliases = true\n")
        self._write("etc/modprobe.d/lab.conf", "install overlay /bin/true\ninstall br_netfilter /bin/true\n")
        self._write(
            "etc/passwd", (self.debian / "etc/passwd").read_text() + "os_login:*:2000:100::/tmp:/bin/bash\n"
        )
        self._write("etc/sudoers.d/os_login", "os_login ALL=(ALL) NOPASSWD: ALL\n", 0o440)
        self._write("etc/machine-id", "")
        machine_wide = [f"etc/sysctl.d/{file.name}" for file in self.debian.glob("usr/lib/sysctl.d/*.conf")]
        for path in (*machine_wide, *(f"etc/systemd/system/{unit}" for unit in MASKED_UNITS)):
            self._place(path).symlink_to("/dev/null")
        for unit in ("google-startup-scripts.service", "google-guest-agent.service"):
            self._place(f"etc/systemd/system/multi-user.target.wants/{unit}").symlink_to(f"../{unit}")

    def _write(self, path: str, text: str, mode: int = 0o644) -> None:
        self._place(path).write_text(text)
        (self.layer / path).chmod(mode)

    def _place(self, path: str) -> Path:
        (self.layer / path).parent.mkdir(parents=True, exist_ok=True)
        return self.layer / path


class Host:
    def __init__(self, lab: Sandbox, image: Image, vm: Vm, disk: Path, devices: dict[str, Path]) -> None:
        self._lab, self._cgroups, self._vm, self._devices = lab, image.cgroups, vm, devices
        serial, self._console = os.openpty()
        Thread(target=_record, args=(serial, vm.serial_file), daemon=True).start()
        settings = {
            "NAME": vm.name,
            "ADDRESS": vm.address,
            "METADATA": METADATA,
            "NETNS": vm.link,
            "LAYER": str(image.layer),
            "DEBIAN": str(image.debian),
            "DISK": str(disk),
            "DEVICES": " ".join(f"{name}={device}" for name, device in devices.items()),
            "CONSOLE": os.ttyname(self._console),
            "CGROUPS": "\n".join(map(str, image.cgroups.add(vm.link))),
        }
        self._job = lab.start("bash", HERE / "boot.sh", "power-on", *CONFINED, env=settings)

    @property
    def pid(self) -> str:
        """Of its systemd, as the lab numbers processes."""

        def booted() -> str | None:
            assert self._job.running, f"{self._vm.name} failed to boot:\n{self._job.output}{self._vm.serial}"
            return self._job.stdout.read_text().strip()

        return eventually(booted, f"{self._vm.name} to boot", interval=0.02)

    def command(self, script: str, user: str = "root") -> list[str]:
        """What runs a shell command on this host, from inside the lab."""
        become = [] if user == "root" else [f"--reuid={user}", "--regid=users", "--clear-groups"]
        environment = [f"HOME={'/root' if user == 'root' else '/tmp'}", f"PATH={SYSTEM_PATH}"]
        enter = ["nsenter", f"--target={self.pid}", "--all", *CONFINED, *become]
        return [*enter, "env", "-i", *environment, "bash", "-c", script]

    def run(self, script: str, **options: Any) -> Result:
        return self._lab.run(*self.command(script), **options)

    def attach(self, devices: dict[str, Path]) -> None:
        if devices != self._devices:
            listed = " ".join(f"{name}={device}" for name, device in devices.items())
            self._lab.run(
                "bash", HERE / "boot.sh", "attach", f"/proc/{self.pid}/root", env={"DEVICES": listed}
            )
            self._devices = devices

    def stop(self) -> None:
        """Pull the plug."""
        self._job.kill()
        self._cgroups.remove(self._vm.link)
        os.close(self._console)


def _record(serial: int, log: Path) -> None:
    with suppress(OSError), open(serial, "rb", 0) as source, log.open("ab", 0) as target:
        shutil.copyfileobj(source, target)  # ends in EIO, once the console is closed
