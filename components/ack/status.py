"""`kubeup status`: each host is asked about its own node, so no cloud credentials are needed."""

from kubeup.ack import script
from kubeup.ack.fleet import Fleet, side_by_side
from kubeup.ack.join import label_changes
from kubeup.ack.machine import Kubelet
from kubeup.ack.roster import Member
from kubeup.ack.saved import saved
from kubeup.cli.stack import Stack
from kubeup.config.fields import split_taint
from kubeup.errors import KubeupError
from kubeup.kube import nodes
from kubeup.kube.client import Object
from kubeup.topologies import Machine, Status


def _read_node(fleet: Fleet, node: Object, found: Machine) -> None:
    host, spec = fleet.config.host(found.name), node.get("spec", {})
    runtime, _, version = node["status"]["nodeInfo"]["containerRuntimeVersion"].partition("://")
    found.versions.update({"kubelet": nodes.kubelet_version(node), runtime: version})
    if not nodes.is_ready(node):
        found.problems.append("not Ready")
    if spec.get("unschedulable"):
        found.problems.append("cordoned")
    found.drift.extend(f"label {key} differs" for key in label_changes(node, host.labels))
    actual = {(taint["key"], taint.get("value", ""), taint["effect"]) for taint in spec.get("taints", [])}
    found.drift.extend(
        f"taint is missing (kubectl taint node {node['metadata']['name']} {taint})"
        for taint in host.taints
        if split_taint(taint) not in actual
    )


def _examine(fleet: Fleet, member: Member) -> Machine:
    found = Machine(member.name, "worker", member.login.address)
    try:
        with fleet.machine(member.name, member.login, patient=False) as machine:
            state = machine.look()
            if state.running:
                found.problems.append(f"attaching, at stage {state.stage}")
            elif not fleet.joined(member, state):
                found.problems.append(f"not attached; see {script.LOG}")
                found.drift.append("is not a node of this stack")
            elif node := Kubelet(machine).node():
                _read_node(fleet, node, found)
            else:
                found.drift.append("its node was removed from the cluster")
    except KubeupError as error:
        found.problems.append(str(error).removeprefix(f"{member.name}: "))
    return found


def status(stack: Stack) -> Status:
    config, roster = saved(stack)
    fleet = Fleet(config, roster.owner)
    return Status(side_by_side(lambda member: _examine(fleet, member), roster.members))
