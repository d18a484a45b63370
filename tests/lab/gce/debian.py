"""What the lab takes from Debian: a root file system, and etcd."""

import shutil
import subprocess
from pathlib import Path

from tests.lab import tools

SUITE, MIRROR = "trixie", "http://deb.debian.org/debian"
PACKAGES = [
    "systemd",
    "systemd-sysv",
    "dbus",
    "containerd",
    "runc",
    "containernetworking-plugins",
    "iptables",
    "nftables",
    "conntrack",
    "iproute2",
    "busybox-static",
    "curl",
    "ca-certificates",
    "procps",
    "kmod",
    "openssl",
    "jq",
    "e2fsprogs",
    "util-linux",
    "sudo",
]
ETCD = ("etcd-server", "etcd-client")


def root() -> Path:
    """A minimal Debian, with etcd's packages unpacked beside it in ../etcd."""

    def build(folder: Path) -> None:
        tools.apt_install("debootstrap", "debian-archive-keyring")
        system = folder / "root"
        options = ["--variant=minbase", f"--include={','.join(PACKAGES)}"]
        _run("unshare", "--mount", "debootstrap", *options, SUITE, system, MIRROR)
        apt = [
            "apt-get",
            "-qq",
            "-o",
            f"Dir={system}",
            "-o",
            f"Dir::State::status={system}/var/lib/dpkg/status",
        ]
        apt += ["-o", "Dir::Etc::TrustedParts=/usr/share/keyrings", "-o", "APT::Sandbox::User=root"]
        _run(*apt, "update")
        _run(*apt, "download", *ETCD, cwd=folder)
        for package in folder.glob("etcd-*.deb"):
            _run("dpkg", "--extract", package, folder / "etcd")
            package.unlink()
        for cache in ("var/cache/apt", "var/lib/apt/lists"):
            shutil.rmtree(system / cache)
            (system / cache).mkdir()

    return tools.built("debian", (SUITE, PACKAGES, ETCD), build) / "root"


def _run(*argv: str | Path, cwd: Path | None = None) -> None:
    done = subprocess.run(argv, cwd=cwd, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{argv} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
