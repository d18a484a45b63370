"""What only Talos can tell about a cluster's health."""

from contextlib import suppress

from kubeup.cli.stack import Stack
from kubeup.errors import KubeupError, NotYet
from kubeup.gce.steps.site import Site
from kubeup.gce.talos import masters, steps
from kubeup.gce.talos.tunnels import Tunnels
from kubeup.kube import nodes
from kubeup.rollout import each
from kubeup.step.wait import some
from kubeup.talosctl import etcd, fleet, kubernetes
from kubeup.talosctl.keys import Keys
from kubeup.topologies import Machine

_CONVERGE = "cluster-master-converge"


def keys(stack: Stack) -> Keys:
    return Keys((stack.step("cluster-talos-keys").previous or {})["keys"])


def certificates(stack: Stack) -> dict[str, str]:
    """Talos renews the machines' own."""
    expires = (stack.step("cluster-credentials").previous or {})["expires"]
    return keys(stack).expiries() | {"kubeconfig": expires, "talosconfig": expires}


def _examine_masters(stack: Stack, site: Site, machines: dict[str, Machine]) -> None:
    reached = Tunnels(site, site.masters, keys(stack)).nodes
    healthy, call = etcd.view(reached).healthy, stack.steps.get(_CONVERGE)
    declared = {name: node for name, node in reached.items() if call and name in call.settings["masters"]}
    members = {member.name: member for member in masters.members(call, declared)} if call else {}

    def examine(name: str) -> None:
        machine = machines[name]
        try:
            facts = reached[name].facts()
            machine.versions["talos"] = facts.talos
            if name not in healthy:
                machine.problems.append("its etcd is not healthy")
            if call and name in members:
                change = fleet.plan(members[name], masters.policy(call), facts)
                machine.drift.extend([f"does not run {members[name].installer}"] * change.upgrade)
                machine.drift.extend([f"config differs: {some(change.paths)}"] * bool(change.apply))
            kubernetes.require_api_server(site.kube, name, reached[name])
        except KubeupError as reason:
            machine.problems.append(str(reason))

    each(examine, list(reached))


def examine(stack: Stack, site: Site, machines: list[Machine]) -> None:
    """Adds to each machine's versions, problems and drift."""
    by_name = {machine.name: machine for machine in machines}
    with suppress(NotYet):  # that the API is down has been reported
        fenced = steps.fenced(site)
        for name, node in nodes.by_name(site.kube).items():
            if machine := by_name.get(name):
                machine.versions["talos"] = (
                    node["status"]["nodeInfo"]["osImage"].partition("(v")[2].rstrip(")")
                )
                if nodes.is_ready(node) and name not in fenced:
                    machine.problems.append("its metadata fence is not up, so no pod can start")
    _examine_masters(stack, site, by_name)
