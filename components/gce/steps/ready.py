"""The end of `up`: every expected node is Ready. And the start of `destroy`."""

from contextlib import suppress
from typing import Any

from kubeup.errors import NotYet
from kubeup.gce.steps import diagnosis, health, tokens
from kubeup.gce.steps.diagnosis import VmsNotReady
from kubeup.gce.steps.groups import ManagedGroup
from kubeup.gce.steps.site import Site, Vm
from kubeup.kube import nodes
from kubeup.kube.client import Kube, Object
from kubeup.rollout import each
from kubeup.step.call import Call

# There from the end of an `up` to the start of a destroy, so a destroy never waits on a drain.
_MARKER = "/api/v1/namespaces/kube-system/configmaps/kubeup"


def lives_on(kube: Kube) -> bool:
    return kube.get(_MARKER) is not None


def announce_destroy(call: Call) -> None:
    with suppress(NotYet):  # with its API down, nothing can be drained anyway
        Site(call).kube.delete(_MARKER)


def _expected(group: ManagedGroup, smallest: int, known: dict[str, Object]) -> list[Vm]:
    """Raises NotYet until the group's VMs are Ready."""
    members = group.members()
    if errors := [error for member in members if not member.settled for error in member.errors]:
        raise NotYet(f"GCE cannot create the VMs of {group.name}: {errors[0]}")
    if len(members) < smallest:
        raise NotYet(f"{group.name} has {len(members)} of {smallest} VMs; set kubeup:reconcile to resize it")
    if waiting := [m.vm for m in members if not (m.settled and nodes.is_ready(known.get(m.vm.name)))]:
        raise VmsNotReady(waiting)
    return [member.vm for member in members]


def forget_deleted(group: ManagedGroup, known: dict[str, Object], members: list[Vm]) -> None:
    """Nodes that an interrupted run drained, and whose VMs it told the group to delete."""
    for name in known.keys() - {vm.name for vm in members}:
        if name.rpartition("-")[0] == group.name and known[name]["spec"].get("unschedulable"):
            group.site.kube.delete(nodes.path(name))


def _forget_vanished(site: Site, known: dict[str, Object], expected: set[str]) -> None:
    """Nodes whose VM is gone, or belongs to the cluster that a snapshot came from."""
    for name, node in known.items():
        provider = node.get("spec", {}).get("providerID", "")
        if name in expected or not provider.startswith("gce://"):
            continue
        project, zone, _ = provider.removeprefix("gce://").split("/")
        labels = node["metadata"].get("labels", {})
        ours = "kubeup.io/pool" in labels or health.revision(node)
        if ours and (project != site.google.project or name not in site.instances(zone)):
            site.kube.delete(nodes.path(name))


def _summary(node: Object) -> dict[str, str]:
    labels = node["metadata"]["labels"]
    addresses = {address["type"]: address["address"] for address in node["status"]["addresses"]}
    return {
        "role": labels.get("kubeup.io/pool", "master"),
        "zone": labels["topology.kubernetes.io/zone"],
        "address": addresses["InternalIP"],
    }


def require_all(site: Site, groups: list[dict[str, Any]]) -> dict[str, Any]:
    """Raises NotYet until every pool is Ready. Then tidies up, and lists the nodes."""
    known = nodes.by_name(site.kube)
    expected = {master.name for master in site.masters}
    for wanted in groups:
        group = ManagedGroup(site, wanted["name"], wanted["zone"])
        members = _expected(group, wanted["smallest"], known)
        forget_deleted(group, known, members)
        expected.update(vm.name for vm in members)
    _forget_vanished(site, known, expected)
    # Left by a change that was interrupted, and then taken back.
    each(
        lambda name: nodes.uncordon(site.kube, name),
        [n for n in expected if nodes.cordoned_by_us(known[n])],
    )
    site.kube.apply(_MARKER, {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "kubeup"}})
    return {"nodes": {name: _summary(known[name]) for name in sorted(expected)}}


def wait(call: Call) -> dict[str, Any]:
    site, settings = Site(call), call.settings
    groups = list(settings["groups"].values())

    def all_ready() -> dict[str, Any]:
        health.require(site, site.masters, settings["masters"])
        tokens.keep_only(site.kube, call.secrets["token"])
        return require_all(site, groups)

    return diagnosis.wait(site, all_ready, "the cluster", settings["timeouts"]["ready"], settings["masters"])
