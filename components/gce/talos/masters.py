"""Brings the masters to what the stack says: it looks at all of them, then does what is missing."""

import secrets
from functools import partial
from typing import Any

from kubeup.errors import ConfigError, KubeupError, NotYet
from kubeup.gce.steps import diagnosis
from kubeup.gce.steps.diagnosis import VmsNotReady
from kubeup.gce.steps.google import last_part
from kubeup.gce.steps.masters import join_balancer
from kubeup.gce.steps.site import Site, Vm
from kubeup.gce.talos import configs
from kubeup.gce.talos.tunnels import Tunnels
from kubeup.kube.client import ApiUnreachable
from kubeup.rollout import each
from kubeup.step.call import Call
from kubeup.step.wait import progress, some, wait_until
from kubeup.talosctl import documents, etcd, machineconfig
from kubeup.talosctl.fleet import Fleet, Member, Policy, lowest
from kubeup.talosctl.keys import Keys
from kubeup.talosctl.node import Node, State


def members(call: Call, nodes: dict[str, Node]) -> list[Member]:
    settings = call.settings
    render = partial(configs.render, call.secrets["template"], settings["blanks"], settings["shared"])
    return [
        Member(name, node, node.address, render(settings["masters"][name]["config"]))
        for name, node in nodes.items()
    ]


def policy(call: Call) -> Policy:
    timeouts = call.settings["timeouts"]
    return Policy(timeouts["ready"], drain_timeout=timeouts["drain"], workers_elsewhere=True)


class _Masters:
    def __init__(self, call: Call) -> None:
        self.call, self.site, self.settings = call, Site(call), call.settings
        self.policy, self.seconds = policy(call), call.settings["timeouts"]["ready"]
        self.vms = {master.name: master for master in self.site.masters}

    def _instance(self, master: Vm) -> dict[str, Any]:
        if (instance := self.site.google.get(master.path)) is None:
            raise KubeupError(f"{master.name} is not there; `pulumi up --refresh` brings it back")
        return instance

    def _has_other_type(self, master: Vm) -> bool:
        return bool(last_part(self._instance(master)["machineType"]) != self.settings["machineType"])

    def _wanted_type(self, master: Vm) -> str:
        return f"zones/{master.zone}/machineTypes/{self.settings['machineType']}"

    def _start(self, master: Vm) -> None:
        """Starts a stopped VM, also when GCE refuses its new machine type."""
        google, wanted = self.site.google, self._wanted_type(master)
        try:
            if self._has_other_type(master):
                google.change("POST", f"{master.path}/setMachineType", {"machineType": wanted})
        finally:
            google.change("POST", f"{master.path}/start")

    def power_on(self, master: Vm) -> None:
        def running() -> None:
            if self._instance(master)["status"] == "TERMINATED":
                self._start(master)
            if (status := self._instance(master)["status"]) != "RUNNING":
                raise NotYet(f"it is {status}")
            join_balancer(self.site, master, self.settings["masters"][master.name]["group"])

        wait_until(running, master.name, self.seconds)

    def fleet(self, chosen: list[Member]) -> Fleet:
        return Fleet(chosen, self.site.kube, self.policy)

    def blank(self, tunnels: Tunnels) -> list[str]:
        """Those in maintenance mode, once all answer: a silent one may hold the cluster's data."""

        def answers() -> list[str]:
            states = dict(zip(tunnels.nodes, each(Node.state, list(tunnels.nodes.values())), strict=True))
            if foreign := [name for name, state in states.items() if state is State.FOREIGN]:
                raise KubeupError(f"{some(foreign)}: has other keys than this stack's; no master was changed")
            if silent := [vm for name, vm in self.vms.items() if states.get(name) in (None, State.SILENT)]:
                raise VmsNotReady(silent, "no answer through IAP from")
            return [name for name, state in states.items() if state is State.MAINTENANCE]

        try:
            return diagnosis.wait(self.site, answers, "the masters' Talos API", self.seconds, {})
        except KubeupError as error:
            raise KubeupError(f"{error}\n{tunnels.close()}".strip()) from None

    def install(self, new: list[Member], running: Fleet) -> None:
        # At the version that the others run: they are then upgraded together, in order.
        versions = running.examine(self.settings["kubernetes"]) or {self.settings["kubernetes"]}
        seen, names = etcd.view(running.control_planes), {member.name for member in new}
        for lost in (member for member in seen.members.values() if member.hostname in names):
            etcd.remove(running.control_planes[next(iter(seen.healthy))], lost, self.seconds)

        def give(member: Member) -> None:
            held = dict.fromkeys(machineconfig.images(member.config), lowest(versions))
            config = documents.dump(machineconfig.at_kubernetes(member.config, held))

            def attempt() -> None:
                if member.node.state() is not State.OURS:  # the last reply may have been lost
                    member.node.install(config)

            progress(f"{member.name}: applying config")
            wait_until(attempt, f"{member.name} to take its config", self.seconds)

        each(give, new)

    def await_members(self, fleet: Fleet) -> None:
        def joined() -> None:
            if late := [name for name, node in fleet.control_planes.items() if not etcd.has_data(node)]:
                raise NotYet(f"{some(late)} not in it; masters meet through discovery.talos.dev")

        wait_until(joined, "etcd", self.seconds)

    def resize(self, fleet: Fleet) -> None:
        def cycle(master: Vm) -> None:
            progress(f"{master.name}: restarting as {self.settings['machineType']}")
            self.site.google.change("POST", f"{master.path}/stop")
            self._start(master)

        if due := [member for member in fleet.members if self._has_other_type(self.vms[member.name])]:
            for kind in {self._wanted_type(self.vms[member.name]) for member in due}:
                if self.site.google.get(kind) is None:
                    raise ConfigError([("masters.machineType", f"GCE has no {kind}; choose another")])
            healthy = etcd.view(fleet.control_planes).healthy
            for member in sorted(due, key=lambda member: member.name in healthy):
                fleet.power_cycle(member, partial(cycle, self.vms[member.name]))

    def await_health(self, fleet: Fleet) -> None:
        def healthy() -> None:
            try:
                fleet.require_healthy()
            except ApiUnreachable as reason:
                hint = (
                    "" if self.site.facts["private"] else "; is this machine's address in kubeup:apiAccess?"
                )
                raise NotYet(f"etcd is healthy, but {reason}{hint}") from None

        wait_until(healthy, "the masters", self.seconds)


def converge(call: Call) -> dict[str, Any]:
    masters, kubernetes = _Masters(call), call.settings["kubernetes"]
    each(masters.power_on, masters.site.masters)
    tunnels = Tunnels(masters.site, masters.site.masters, Keys(call.secrets["keys"]))
    blank, fleet = masters.blank(tunnels), masters.fleet(members(call, tunnels.nodes))
    if blank:
        running = masters.fleet([member for member in fleet.members if member.name not in blank])
        masters.install([member for member in fleet.members if member.name in blank], running)
    etcd.bootstrap_once(fleet.control_planes, masters.seconds, existed=call.previous is not None)
    masters.await_members(fleet)
    if blank:
        masters.await_health(fleet)
    masters.resize(fleet)
    fleet.converge(kubernetes, unfinished=bool(call.previous and call.previous["kubernetes"] != kubernetes))
    masters.await_health(fleet)
    return {"kubernetes": kubernetes, "run": secrets.token_hex(4)}
