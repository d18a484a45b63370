"""Labels and taints that Kubernetes does not let a worker set on its own Node."""

import json
import re
from typing import Any

from kubeup.config.fields import split_taint
from kubeup.errors import NotYet
from kubeup.kube import nodes
from kubeup.kube.client import ApiRefusal, Kube, Object
from kubeup.talos.settings import TalosNode

# What we set last time, so that we remove only our own.
_OURS = "kubeup.io/marks"


def reserved_labels(node: TalosNode) -> dict[str, str]:
    return {
        key: value for key, value in node.labels.items() if re.match(r"(.*\.)?(kubernetes|k8s)\.io/", key)
    }


def taints(node: TalosNode) -> list[dict[str, str]]:
    parts = map(split_taint, node.taints)
    return [
        {"key": key, **({"value": value} if value else {}), "effect": effect} for key, value, effect in parts
    ]


def _identity(taint: dict[str, str]) -> str:
    return f"{taint['key']}:{taint['effect']}"


def difference(node: TalosNode, found: Object) -> Object | None:
    """The merge patch that the Node needs, if any."""
    metadata, labels, wanted = found["metadata"], reserved_labels(node), taints(node)
    saved = metadata.get("annotations", {}).get(_OURS)
    before = json.loads(saved or "{}")
    now = {"labels": sorted(labels), "taints": sorted(map(_identity, wanted))}
    record = json.dumps(now) if labels or wanted else None
    present = found.get("spec", {}).get("taints") or []
    others = [t for t in present if _identity(t) not in (*before.get("taints", []), *now["taints"])]
    tainted = {(_identity(t), t.get("value")) for t in present} == {
        (_identity(t), t.get("value")) for t in others + wanted
    }
    if saved == record and tainted and labels.items() <= metadata.get("labels", {}).items():
        return None
    change: dict[str, Any] = {
        "labels": dict.fromkeys(before.get("labels", [])) | labels,
        "annotations": {_OURS: record},
    }
    # The list of taints is replaced whole, so it must not have changed since it was read.
    return {
        "metadata": change | {"resourceVersion": metadata["resourceVersion"]},
        "spec": {"taints": others + wanted},
    }


def sync(kube: Kube, machines: list[TalosNode]) -> None:
    """Raises NotYet, for `wait_until`."""
    found = nodes.by_name(kube)
    for node in machines:
        if node.hostname in found and (change := difference(node, found[node.hostname])):
            try:
                kube.patch(nodes.path(node.hostname), change)
            except ApiRefusal as refusal:
                raise NotYet(str(refusal)) if refusal.status == 409 else refusal from None
