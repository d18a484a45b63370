"""Installs the pinned programs from conda-forge into .tools/: `python -m tests.lab.tools`."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
TOOLS = REPO / ".tools"
BIN = TOOLS / "bin"
KUBERNETES_VERSIONS = ("1.34.3", "1.33.4")
PROGRAMS = {
    "pulumi-core=3.125.0": "pulumi",
    "pulumi-sdk-python=3.125.0": "pulumi-*",
    "talosctl=1.12.6": "talosctl",
    f"kubernetes-client={KUBERNETES_VERSIONS[0]}": "kubectl",
    f"kubernetes-node={KUBERNETES_VERSIONS[0]}": "kubeadm",
    "shellcheck=0.11.0": "shellcheck",
    "actionlint=1.7.12": "actionlint",
    "opentofu=1.11.5": "tofu",
    "terraform-provider-google=7.33.0": "**/terraform-provider-google*",
}
GOOGLE_PROVIDER = BIN / "terraform-provider-google"


def built(name: str, recipe: object, build: Callable[[Path], object]) -> Path:
    """The folder .tools/NAME, filled by `build` unless it was already made from the same recipe."""
    folder, stamp = TOOLS / name, TOOLS / f".{name}.done"
    digest = hashlib.sha256(repr(recipe).encode()).hexdigest()
    TOOLS.mkdir(exist_ok=True)
    with (TOOLS / f".{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder.exists() and stamp.exists() and stamp.read_text() == digest):
            print(f"Preparing .tools/{name} (once)", file=sys.stderr)
            stamp.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            build(folder)
            stamp.write_text(digest)
    return folder


def conda(name: str, *specs: str) -> Path:
    """A prefix holding exactly these packages. They are Go or static programs and need no dependencies."""
    command = [sys.executable, "-m", "tests.lab.conda"]
    return built(name, specs, lambda prefix: subprocess.run([*command, prefix, *specs], cwd=REPO, check=True))


def kubernetes(version: str) -> Path:
    """The folder with this version's kubeadm, kubelet, kubectl and servers (Linux only)."""
    packages = (f"kubernetes-{part}={version}" for part in ("client", "node", "server"))
    return conda(f"kubernetes-{version}", *packages) / "bin"


def install() -> Path:
    """Make sure of .tools/bin, and return it."""
    prefix = conda("programs", *PROGRAMS)

    def link(folder: Path) -> None:
        for pattern in PROGRAMS.values():
            for program in prefix.glob(pattern if "/" in pattern else f"bin/{pattern}"):
                name = GOOGLE_PROVIDER.name if "terraform" in pattern else program.name
                if program.is_file() and os.access(program, os.X_OK):
                    (folder / name).symlink_to(os.path.relpath(program, folder))

    return built("bin", PROGRAMS, link)


def apt_install(*packages: str) -> None:
    """Install the Debian packages that this machine lacks."""

    def missing() -> list[str]:
        query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package}\n", *packages]
        found = subprocess.run(query, capture_output=True, text=True, check=False).stdout.splitlines()
        return [package for package in packages if f"installed {package}" not in found]

    if not shutil.which("apt-get"):
        raise RuntimeError(f"The lab needs Debian or Ubuntu, to install {', '.join(packages)}.")
    if missing():
        TOOLS.mkdir(exist_ok=True)
        with (TOOLS / ".apt.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if names := missing():
                print(f"Installing {', '.join(names)} for the lab", file=sys.stderr)
                apt = ["apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300"]
                quiet = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
                for action in (["update"], ["install", "--no-install-recommends", *names]):
                    subprocess.run(apt + action, env=quiet, stdout=subprocess.DEVNULL, check=True)


if __name__ == "__main__":
    install()
    if sys.platform == "linux":
        for release in KUBERNETES_VERSIONS:
            kubernetes(release)
