"""What kubeup sets in Talos's machine configs, and which image each VM boots. None of it is secret."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from kubeup.config.fields import split_taint
from kubeup.gce import boot, machines, plan
from kubeup.gce.config import GceConfig, Machine
from kubeup.gce.openings import HEALTH_CHECKS, PUBLIC_BALANCER_CHECKS
from kubeup.gce.talos.configs import FENCE, Overlay
from kubeup.talosctl import releases


@dataclass(frozen=True)
class Image:
    name: str
    architecture: str
    url: str


def image(config: GceConfig, machine: Machine) -> Image:
    arch, schematic = machines.architecture(machine.machine_type), config.schematic or releases.NO_EXTENSIONS
    return Image(
        f"talos-{str(config.talos).replace('.', '-')}-{arch}-{schematic[:12]}",
        arch,
        f"https://factory.talos.dev/image/{schematic}/v{config.talos}/gcp-{arch}.raw.tar.gz",
    )


def pool_digest(config: GceConfig, name: str) -> str:
    return plan.digest([boot.pool_digest(config, name, {}), image(config, config.pools[name]).name])


def master_digest(config: GceConfig) -> str:
    return plan.digest([boot.master_digest(config, {}), image(config, config.masters).name])


def blanks(config: GceConfig, internal: str) -> dict[str, str]:
    # Always the Image Factory's installer: the image came from there.
    installer = releases.installer(str(config.talos), config.schematic or releases.NO_EXTENSIONS, "gcp")
    endpoint = f"https://{internal}:{plan.API_PORT}"
    return {"endpoint": endpoint, "kubernetes": config.kubernetes, "installer": installer}


@cache
def _fence_script() -> str:
    return Path(__file__).with_name("fence.sh").read_text()


def _fence(config: GceConfig) -> dict[str, Any]:
    """Talos's own firewall filters only what is addressed to the host, so this takes a static pod."""
    tools = f"ghcr.io/siderolabs/kubelet:v{config.kubernetes}"  # Debian, with iptables
    arguments = [urlsplit(config.metadata_url).hostname, " ".join(HEALTH_CHECKS + PUBLIC_BALANCER_CHECKS)]
    rules = {
        "name": "rules",
        "image": tools,
        "command": ["sh", "-c", _fence_script(), FENCE, *arguments],
        "securityContext": {"capabilities": {"drop": ["ALL"], "add": ["NET_ADMIN", "NET_RAW"]}},
        "volumeMounts": [{"name": "flannel", "mountPath": "/run/flannel"}],
    }
    idle = {
        "name": "idle",
        "image": tools,
        "command": ["sleep", "infinity"],
        "securityContext": {"capabilities": {"drop": ["ALL"]}, "runAsUser": 65534},
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": FENCE, "namespace": "kube-system", "labels": {"k8s-app": FENCE}},
        "spec": {
            "hostNetwork": True,
            "priorityClassName": "system-node-critical",
            "terminationGracePeriodSeconds": 1,
            "initContainers": [rules],
            "containers": [idle],
            "volumes": [
                {"name": "flannel", "hostPath": {"path": "/run/flannel", "type": "DirectoryOrCreate"}}
            ],
        },
    }


def shared(config: GceConfig) -> Overlay:
    network = {
        "podSubnets": [str(config.network.pods)],
        "serviceSubnets": [str(config.network.services)],
        # fence.sh links the usual file to this one, once its rules are in place.
        "cni": {"name": "flannel", "flannel": {"extraArgs": ["--subnet-file=/run/flannel/fenced.env"]}},
    }
    return {"machine": {"pods": [_fence(config)]}, "cluster": {"network": network}}


def _labels(config: GceConfig, machine: Machine, zone: str) -> dict[str, str]:
    return {
        "node.kubernetes.io/instance-type": machine.machine_type,
        "topology.kubernetes.io/region": config.region,
        "topology.kubernetes.io/zone": zone,
    }


def master(config: GceConfig, zone: str, address: str, balancers: list[str]) -> Overlay:
    own = [f"{address}/32"]  # Talos could otherwise take a balancer's address for the node's
    return {
        "machine": {
            "certSANs": ["127.0.0.1"],  # the near end of an IAP tunnel
            # A passthrough balancer keeps the destination, and Talos has no guest agent to claim it.
            "network": {"interfaces": [{"interface": "lo", "addresses": [f"{a}/32" for a in balancers]}]},
            "kubelet": {"nodeIP": {"validSubnets": own}},
            "nodeLabels": _labels(config, config.masters, zone),
        },
        "cluster": {"apiServer": {"certSANs": balancers[1:]}, "etcd": {"advertisedSubnets": own}},
    }


def worker(config: GceConfig, name: str, zone: str) -> Overlay:
    pool = config.pools[name]
    labels = _labels(config, pool, zone) | pool.labels | {"kubeup.io/pool": name}
    taints = [dict(zip(("key", "value", "effect"), split_taint(t), strict=True)) for t in sorted(pool.taints)]
    # Both at registration: no pod may land first, and a worker may not taint itself later.
    kubelet = {
        "extraArgs": {"node-labels": ",".join(f"{key}={value}" for key, value in sorted(labels.items()))},
        "extraConfig": {"registerWithTaints": taints},
    }
    return {"machine": {"kubelet": kubelet}}
