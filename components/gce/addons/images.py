"""Each add-on container's image. A source tag may have no image, so only published tags are listed."""

from kubeup.gce.config import GceConfig
from kubeup.versions import numbers

# By the first Kubernetes minor that gets the tag. No controller is newer than its API server.
_IMAGES = {
    "cloud-controller-manager": ("cloud-provider-gcp", {33: "v33.1.1", 35: "v35.0.0"}),
    "gcp-compute-persistent-disk-csi-driver": ("cloud-provider-gcp", {33: "v1.26.0"}),
    "csi-provisioner": ("sig-storage", {33: "v5.3.0", 34: "v6.0.0"}),
    "csi-attacher": ("sig-storage", {33: "v4.8.1"}),
    "csi-resizer": ("sig-storage", {33: "v1.14.0", 34: "v2.0.0"}),
    "csi-node-driver-registrar": ("sig-storage", {33: "v2.13.0"}),
    "cluster-autoscaler": ("autoscaling", {33: "v1.33.5", 34: "v1.34.4", 35: "v1.35.1", 36: "v1.36.0"}),
}
CONTAINERS = tuple(_IMAGES)


def by_container(config: GceConfig) -> dict[str, str]:
    minor = numbers(config.kubernetes)[1]
    chosen = {}
    for name, (folder, tags) in _IMAGES.items():
        tag = tags[max(first for first in tags if first <= minor)]
        chosen[name] = f"{config.image_repository}/{folder}/{name}:{tag}"
    return chosen | config.addons.images
