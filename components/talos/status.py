"""`kubeup status` for Talos."""

import base64

import yaml

from kubeup import pki
from kubeup.cli.stack import Stack
from kubeup.errors import KubeupError, NotYet
from kubeup.kube import kubeconfig, nodes
from kubeup.kube.client import Kube, Object
from kubeup.rollout import each
from kubeup.step.wait import some
from kubeup.talos import marks, steps
from kubeup.talos.converge import Desired
from kubeup.talosctl import etcd, fleet, kubernetes
from kubeup.talosctl.node import State
from kubeup.topologies import Machine, Status


def _examine(desired: Desired, key: str, member: fleet.Member) -> Machine:
    machine = Machine(key, str(desired.config.machines[key].role), member.address)
    try:
        if (state := member.node.state()) is not State.OURS:
            raise NotYet(state.value)
        facts = member.node.facts()
    except KubeupError as error:
        machine.problems.append(str(error))
        return machine
    machine.versions["talos"] = facts.talos
    if facts.stage != "running":
        machine.problems.append(f"is {facts.stage}")
    try:
        change = fleet.plan(member, desired.policy, facts)
    except KubeupError as error:
        machine.drift.append(str(error))
        return machine
    if change.upgrade:
        machine.drift.append(f"does not run {member.installer}")
    if others := change.kubernetes - {desired.config.kubernetes}:
        machine.drift.append(f"runs Kubernetes {', '.join(sorted(others))}")
    if change.apply:
        machine.drift.append(f"config differs in {some(change.paths, 3)}")
    return machine


def _add_node(desired: Desired, machine: Machine, found: Object | None, ready: bool) -> None:
    if not found:
        machine.problems.append("has no Node")
        return
    machine.versions["kubelet"] = nodes.kubelet_version(found)
    if not ready:
        machine.problems.append("not Ready")
    if found.get("spec", {}).get("unschedulable"):
        machine.problems.append("cordoned")
    if marks.difference(desired.config.machines[machine.name], found):
        machine.drift.append("labels or taints differ")


def examine(desired: Desired) -> Status:
    members = desired.members({})
    machines = each(lambda key: _examine(desired, key, members[key]), list(members), threads=64)
    cluster = fleet.Fleet(list(members.values()), desired.kube(list(members.values()), {}), desired.policy)
    seen, names = etcd.view(cluster.control_planes), [member.name for member in members.values()]
    problems = [] if seen.members else ["etcd has no quorum"]
    if strangers := set(seen.down()) - set(cluster.control_planes):
        problems.append(f"etcd has members that the stack does not: {some(sorted(strangers))}")
    for machine, member in zip(machines, members.values(), strict=True):
        if member.control_plane and member.name not in seen.healthy:
            machine.problems.append("etcd is not healthy")
    try:
        found = nodes.by_name(cluster.kube)
        unready = set(kubernetes.unready(found, names, own_cni=cluster.own_cni))
        for machine, name in zip(machines, names, strict=True):
            _add_node(desired, machine, found.get(name), name not in unready)
        if extra := found.keys() - names:
            problems.append(f"the cluster has Nodes that the stack does not: {some(sorted(extra))}")
        Kube.as_admin(desired.endpoint, desired.keys.authority("k8s")).request("GET", "/readyz")
    except KubeupError as error:
        problems.append(str(error))
    return Status(machines, desired.keys.expiries(), problems)


def status(stack: Stack) -> Status:
    found = examine(steps.desired(stack.step("cluster-converge")))
    (context,) = yaml.safe_load(stack.output("talosconfig"))["contexts"].values()
    exported = {
        "kubeconfig": kubeconfig.client_certificate(yaml.safe_load(stack.output("kubeconfig"))),
        "talosconfig": base64.b64decode(context["crt"]).decode(),
    }
    found.certificates.update({name: pki.expiry(pem).isoformat() for name, pem in exported.items()})
    return found
