"""kubeadm's documents. The VM adds what only it knows: its name, zone and etcd peers."""

from typing import Any

from kubeup.config.fields import split_taint
from kubeup.gce.config import GceConfig, Pool
from kubeup.gce.plan import API_PORT

Document = dict[str, Any]
_API = "kubeadm.k8s.io/v1beta4"
_CRI = "unix:///run/containerd/containerd.sock"


def _flags(values: dict[str, str]) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in values.items()]


def master(config: GceConfig, address: str, internal: str, public: str | None) -> list[Document]:
    """The boot script relies on this order."""
    init = {
        "apiVersion": _API,
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": address, "bindPort": API_PORT},
        "nodeRegistration": {
            "criSocket": _CRI,
            # From the start: kubeadm would add it only after a moment in which pods could land.
            "kubeletExtraArgs": _flags(
                {"register-with-taints": "node-role.kubernetes.io/control-plane:NoSchedule"}
            ),
        },
    }
    api_flags = {
        "encryption-provider-config": "/etc/kubernetes/pki/encryption.json",
        # On its way down it first fails /readyz, long enough for the balancers to send clients elsewhere.
        "shutdown-delay-duration": "6s",
        "shutdown-send-retry-after": "true",
        "shutdown-watch-termination-grace-period": "2s",
        "profiling": "false",
    }
    cluster = {
        "apiVersion": _API,
        "kind": "ClusterConfiguration",
        "clusterName": config.name,
        "kubernetesVersion": f"v{config.kubernetes}",
        "controlPlaneEndpoint": f"{internal}:{API_PORT}",
        "imageRepository": config.image_repository,
        "encryptionAlgorithm": "ECDSA-P256",
        "networking": {"serviceSubnet": str(config.network.services), "podSubnet": str(config.network.pods)},
        "etcd": {"local": {"dataDir": "/var/lib/kubeup-etcd/data"}},
        # 127.0.0.1 is the near end of an IAP tunnel.
        "apiServer": {
            "certSANs": ["127.0.0.1", internal, *filter(None, [public])],
            "extraArgs": _flags(api_flags),
        },
        # GCE hands out the pod ranges, as alias addresses.
        "controllerManager": {"extraArgs": _flags({"allocate-node-cidrs": "false", "profiling": "false"})},
        "scheduler": {"extraArgs": _flags({"profiling": "false"})},
    }
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "serializeImagePulls": False,
        # GCE gives a Spot VM 30 seconds, and never drains one.
        "shutdownGracePeriod": "30s",
        "shutdownGracePeriodCriticalPods": "15s",
    }
    return [init, cluster, kubelet]


def node(pool: Pool) -> list[Document]:
    taints = [dict(zip(("key", "value", "effect"), split_taint(taint), strict=True)) for taint in pool.taints]
    return [
        {
            "apiVersion": _API,
            "kind": "JoinConfiguration",
            "discovery": {"file": {"kubeConfigPath": "/run/kubeup/discovery.conf"}},
            "nodeRegistration": {"criSocket": _CRI, "taints": taints},
            "timeouts": {"discovery": "1m", "tlsBootstrap": "2m"},
        }
    ]
