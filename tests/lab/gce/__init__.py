"""The lab's Google cloud. The plugin and gcloud import modules below this one, so it imports lazily."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tests.lab.gce.cloud import Cloud
    from tests.lab.lab import Lab


def cloud_of(lab: Lab, boot: bool = True) -> Cloud:
    """The lab's one cloud. Without `boot`, VMs are only records."""
    from tests.lab.gce.cloud import Cloud

    if "gce" not in lab.stand_ins:
        lab.stand_ins["gce"] = Cloud(lab, boot)
    return lab.stand_ins["gce"]


def start(lab: Lab, stack: str, boot: bool = True) -> Cloud:
    from tests.lab.gce.addresses import METADATA
    from tests.lab.tools import KUBERNETES_VERSIONS

    lab.configure({"metadataUrl": f"http://{METADATA}"}, stack)
    if lab.config(stack).get("os") == "talos":
        return import_module("tests.lab.gce_talos").cloud(lab, boot)
    if boot and lab.config(stack).get("kubernetes") not in KUBERNETES_VERSIONS:
        lab.configure({"kubernetes": KUBERNETES_VERSIONS[0]}, stack)
    return cloud_of(lab, boot)


def show_nodes(lab: Lab, stack: str) -> str:
    return lab.kubectl("get", "nodes", "--output=wide").stdout
