"""Nodes: readiness, cordon and drain."""

from collections.abc import Collection
from urllib.parse import quote

from kubeup.errors import NotYet
from kubeup.kube.client import ApiRefusal, Kube, Object
from kubeup.step.wait import some, wait_until

NODES = "/api/v1/nodes"
# Marks our own cordon, so that a rerun can lift it and leave an operator's alone.
_CORDONED = "kubeup.io/cordoned"


def path(name: str) -> str:
    return f"{NODES}/{quote(name, safe='')}"


def by_name(kube: Kube) -> dict[str, Object]:
    return {node["metadata"]["name"]: node for node in kube.list(NODES)}


def is_ready(item: Object | None) -> bool:
    """For a Node or a Pod."""
    conditions = (item or {}).get("status", {}).get("conditions", [])
    return any(c["type"] == "Ready" and c["status"] == "True" for c in conditions)


def kubelet_version(node: Object) -> str:
    return str(node["status"]["nodeInfo"]["kubeletVersion"]).removeprefix("v")


def require_ready(kube: Kube, names: Collection[str]) -> None:
    """Raises NotYet, for `wait_until`."""
    nodes = by_name(kube)
    if waiting := [name for name in names if not is_ready(nodes.get(name))]:
        raise NotYet(f"not Ready: {some(waiting)}")


def cordoned_by_us(node: Object) -> bool:
    return _CORDONED in node["metadata"].get("annotations", {})


def _set_cordon(kube: Kube, name: str, mark: str | None) -> None:
    change = {"metadata": {"annotations": {_CORDONED: mark}}, "spec": {"unschedulable": mark is not None}}
    kube.patch(path(name), change)


def cordon(kube: Kube, name: str) -> None:
    node = kube.get(path(name))
    if node and not node.get("spec", {}).get("unschedulable"):
        _set_cordon(kube, name, "true")


def uncordon(kube: Kube, name: str) -> None:
    node = kube.get(path(name))
    if node and cordoned_by_us(node):
        _set_cordon(kube, name, None)


def _must_move(pod: Object) -> bool:
    metadata = pod["metadata"]
    # A pod that is stopping ends before its kubelet has let go of it.
    finished = pod.get("status", {}).get("phase") in ("Succeeded", "Failed")
    return (
        "kubernetes.io/config.mirror" not in metadata.get("annotations", {})
        and all(owner["kind"] != "DaemonSet" for owner in metadata.get("ownerReferences", []))
        and (not finished or bool(metadata.get("deletionGracePeriodSeconds")))
    )


def _evict(kube: Kube, pod: Object) -> str:
    """Asks for an eviction, and says what the pod is now waiting for."""
    namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    try:
        if "deletionTimestamp" not in pod["metadata"]:
            kube.request("POST", f"/api/v1/namespaces/{namespace}/pods/{name}/eviction", json=eviction)
    except ApiRefusal as refusal:
        if refusal.status == 429:
            return f"{namespace}/{name} is held by a disruption budget (see `kubectl get pdb -n {namespace}`)"
        if refusal.status not in (403, 404):  # 403: its namespace is being deleted
            raise
    return f"{namespace}/{name} is stopping"


def drain(kube: Kube, name: str, seconds: float) -> None:
    """Cordons a node and evicts its pods, honouring disruption budgets. An absent node is done."""

    def empty() -> None:
        cordon(kube, name)
        pods = list(filter(_must_move, kube.list("/api/v1/pods", fieldSelector=f"spec.nodeName={name}")))
        if not is_ready(kube.get(path(name))):
            # No kubelet will confirm that they stopped.
            pods = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
        if pods:
            raise NotYet(some(sorted(_evict(kube, pod) for pod in pods), 3))

    wait_until(empty, f"{name} to drain", seconds)
