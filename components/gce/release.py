"""An own build of Kubernetes: which files it has, by content."""

import hashlib
from pathlib import Path

from kubeup.errors import ConfigError
from kubeup.gce import machines
from kubeup.gce.config import GceConfig

# The names in `_output/release-stage/server/linux-ARCH/kubernetes/server/bin`.
FILES = (
    "kubeadm",
    "kubelet",
    "kube-apiserver.tar",
    "kube-controller-manager.tar",
    "kube-scheduler.tar",
    "kube-proxy.tar",
)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def build(config: GceConfig) -> dict[str, str]:
    """Each file's SHA-256. VMs get whatever the folder lacks from the mirror."""
    if config.release is None:
        return {}
    folder = config.root / config.release
    if not (present := [name for name in FILES if (folder / name).is_file()]):
        raise ConfigError(
            [("release", f"{config.release} has none of {', '.join(FILES)}; name their folder")]
        )
    if len({machines.architecture(m.machine_type) for m in (config.masters, *config.pools.values())}) > 1:
        raise ConfigError([("release", "is built for one processor; use only Arm or only x86 machine types")])
    return {name: _sha256(folder / name) for name in present}
