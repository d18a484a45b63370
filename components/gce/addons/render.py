"""From the settings to the objects that the cluster should hold."""

import json
from pathlib import Path
from string import Template
from typing import Any

from kubeup.gce import machines, plan
from kubeup.gce.addons import access, images, marks
from kubeup.gce.config import GceConfig
from kubeup.kube import manifests
from kubeup.kube.manifests import Object

_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"


def template(addon: str) -> Path:
    return Path(__file__).with_name(f"{addon}.yaml")


def choices(config: GceConfig, network: Any, subnet: Any) -> dict[str, Any]:
    """All that the built-in add-ons depend on, small enough to be a step's settings."""
    wanted = {
        "cloud-controller": config.addons.cloud_controller,
        "disks": config.addons.disks,
        "autoscaler": access.autoscales(config),
    }
    machine_types = [machine.machine_type for machine in config.pools.values() or [config.masters]]
    return {
        "addons": [addon for addon, enabled in wanted.items() if enabled],
        "images": images.by_container(config),
        "cloud": {
            "cluster": config.name,
            "project": config.project,
            "network": network,
            "subnet": subnet,
            "nodeTag": plan.node_tag(config),
        },
        "defaultClass": "hyperdisk-balanced"
        if all(map(machines.needs_hyperdisk, machine_types))
        else "pd-balanced",
        "autoscale": {
            group.name: [group.zone, group.smallest, group.largest]
            for name, pool in config.pools.items()
            if pool.autoscale
            for group in plan.groups(config, name)
        },
    }


def _is_default_class(item: Object) -> bool:
    annotations = item["metadata"].get("annotations") or {}
    return item["kind"] == "StorageClass" and annotations.get(_DEFAULT_CLASS) == "true"


def _built_in(addon: str, chosen: dict[str, Any]) -> list[Object]:
    cloud = chosen["cloud"]
    values = cloud | {
        "clusterId": marks.cluster_id(cloud["project"], cloud["cluster"]),
        "volumeLabel": marks.VOLUME_LABEL,
        "settings": plan.digest(cloud),
    }
    # Filled in after parsing, so that a cluster named `no` stays text.
    text = json.dumps(manifests.parse(template(addon).read_bytes()))
    escaped = {key: json.dumps(value)[1:-1] for key, value in values.items()}
    objects: list[Object] = json.loads(Template(text).substitute(escaped))
    groups = (
        f"https://www.googleapis.com/compute/v1/projects/{cloud['project']}/zones/{{}}/instanceGroups/{{}}"
    )
    for item in objects:
        for container in (
            item["spec"]["template"]["spec"]["containers"] if item["kind"] == "DaemonSet" else ()
        ):
            container["image"] = chosen["images"][container["name"]]
            if container["name"] == "cluster-autoscaler":
                container["args"] += [
                    f"--nodes={smallest}:{largest}:{groups.format(zone, name)}"
                    for name, (zone, smallest, largest) in sorted(chosen["autoscale"].items())
                ]
    return objects


def combined(chosen: dict[str, Any], users: list[Object]) -> list[Object]:
    """A user's object replaces the built-in one of its name, and a user's default StorageClass ours."""
    theirs = set(map(manifests.identity, users))
    ours = [item for addon in chosen["addons"] for item in _built_in(addon, chosen)]
    for item in () if any(map(_is_default_class, users)) else ours:
        if item["kind"] == "StorageClass" and item["metadata"]["name"] == chosen["defaultClass"]:
            item["metadata"]["annotations"] = {_DEFAULT_CLASS: "true"}
    return [item for item in ours if manifests.identity(item) not in theirs] + users


def objects(config: GceConfig, network: str, subnet: str) -> list[Object]:
    """The user's Secrets are among them: see `without_secrets`."""
    return combined(choices(config, network, subnet), manifests.read(config.root, config.manifests))


def without_secrets(items: list[Object]) -> list[Object]:
    """Of a Secret, only the name stays. Its annotations may repeat the data."""
    return [
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": dict(zip(("namespace", "name"), manifests.identity(item)[2:], strict=True)),
        }
        if manifests.is_secret(item)
        else item
        for item in items
    ]
