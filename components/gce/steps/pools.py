"""Resizes, rolls and retires a pool's groups, draining each node first."""

import secrets
from collections.abc import Sequence
from contextlib import suppress

from kubeup.errors import NotYet
from kubeup.gce.steps import diagnosis, ready
from kubeup.gce.steps.diagnosis import VmsNotReady
from kubeup.gce.steps.groups import ManagedGroup
from kubeup.gce.steps.site import Site, Vm
from kubeup.kube import nodes
from kubeup.kube.client import Object
from kubeup.rollout import each, roll, waves
from kubeup.step.call import Call
from kubeup.step.wait import progress, wait_until


def _remove(group: ManagedGroup, vm: Vm, seconds: int) -> None:
    kube = group.site.kube
    nodes.drain(kube, vm.name, seconds)
    progress(f"deleting {vm.name}")
    group.delete(vm)
    wait_until(lambda: kube.delete(nodes.path(vm.name)), f"Node {vm.name} to go", seconds)


class _Pool:
    def __init__(self, call: Call) -> None:
        self.site, self.settings = Site(call), call.settings
        self.timeouts = call.settings["timeouts"]
        bounds = call.settings["groups"].values()
        self.bounds = {ManagedGroup(self.site, group["name"], group["zone"]): group for group in bounds}
        self.group_in = {group.zone: group for group in self.bounds}

    def nodes(self) -> dict[str, Object]:
        return diagnosis.wait(
            self.site, lambda: nodes.by_name(self.site.kube), "the API", self.timeouts["ready"], {}
        )

    def outdated(self) -> set[Vm]:
        """A VM's own label tells; the group lists only the template that it intends."""
        found = set()
        for zone, group in self.group_in.items():
            instances = self.site.instances(zone, self.settings["pool"])
            for member in group.members():
                instance = instances.get(member.vm.name)
                if instance and instance["labels"].get("kubeup-digest") != self.settings["digest"]:
                    found.add(member.vm)
        return found

    def resize(self) -> None:
        surplus: list[Vm] = []
        for group, bounds in self.bounds.items():
            members = [member.vm for member in group.members()]
            if len(members) < bounds["smallest"]:
                group.resize(bounds["smallest"])
            elif extra := max(len(members) - bounds["largest"], 0):
                known, old = self.nodes(), self.outdated()
                # Those that serve least go first; a cordon also marks an interrupted run's choice.
                members.sort(key=lambda vm: (_serves(known.get(vm.name)), vm not in old, vm.name))
                surplus += members[:extra]
        for wave in waves([], surplus, self.settings["maxUnavailable"]):
            each(lambda vm: _remove(self.group_in[vm.zone], vm, self.timeouts["drain"]), wave)

    def forgotten(self) -> set[Vm]:
        """VMs that joined but have no Node, as after a restore. A kubelet registers only once."""
        known = self.nodes()
        absent = [
            m.vm for group in self.bounds for m in group.members() if m.settled and m.vm.name not in known
        ]
        return {vm for vm in absent if (found := diagnosis.report(self.site, vm)) and found.state == "ready"}

    def replace(self, old: set[Vm]) -> None:
        known, pending = self.nodes(), set(old)

        def change(vm: Vm) -> None:
            nodes.drain(self.site.kube, vm.name, self.timeouts["drain"])
            progress(f"replacing {vm.name}")
            # First, so that the old Node can never be taken for the new one.
            wait_until(lambda: self.site.kube.delete(nodes.path(vm.name)), "the API", self.timeouts["ready"])
            self.group_in[vm.zone].recreate(vm)
            pending.discard(vm)

        def rest_ready() -> None:
            current = nodes.by_name(self.site.kube)
            members = [
                member for group in self.bounds for member in group.members() if member.vm not in pending
            ]
            if waiting := [
                m.vm for m in members if not (m.settled and nodes.is_ready(current.get(m.vm.name)))
            ]:
                raise VmsNotReady(waiting)

        def gate(_: Sequence[Vm]) -> None:
            diagnosis.wait(self.site, rest_ready, f"pool {self.settings['pool']}", self.timeouts["ready"], {})

        # Replacing a broken node costs no capacity, and may be what repairs it.
        broken = [vm for vm in old if not nodes.is_ready(known.get(vm.name))]
        each(change, broken)
        working = sorted(pending, key=lambda vm: (_serves(known.get(vm.name)), vm.name))
        roll(waves([], working, self.settings["maxUnavailable"]), change, gate)
        if not working:
            gate([])


def _serves(node: Object | None) -> bool:
    return nodes.is_ready(node) and not (node or {}).get("spec", {}).get("unschedulable")


def converge(call: Call) -> dict[str, str]:
    pool = _Pool(call)
    pool.resize()
    repairs = call.settings["restore"] or call.settings["reconcile"]
    if old := pool.outdated() | (pool.forgotten() if repairs else set()):
        pool.replace(old)
    return {"run": secrets.token_hex(4)}


def retire(call: Call) -> None:
    """Runs before a group is deleted. Its nodes are drained only if the cluster lives on."""
    site = Site(call)
    group = ManagedGroup(site, call.settings["group"], call.settings["zone"])
    lives_on = False
    with suppress(NotYet):
        lives_on = ready.lives_on(site.kube)
    if lives_on and site.google.get(group.path):
        known = nodes.by_name(site.kube)
        members = [member.vm for member in group.members()]
        ready.forget_deleted(group, known, members)
        each(lambda vm: nodes.cordon(site.kube, vm.name), members)  # so that no pod moves twice
        for vm in members:
            _remove(group, vm, call.settings["timeouts"]["drain"])
