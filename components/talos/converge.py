"""One `up`: looks at every machine, refuses before it changes any, then does what is missing."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from kubeup import rollout
from kubeup.errors import KubeupError, NotYet
from kubeup.kube import nodes
from kubeup.kube.client import Kube, Object
from kubeup.step.wait import progress, some, wait_until
from kubeup.talos import install, marks, removal
from kubeup.talos.config import TalosConfig
from kubeup.talos.inventory import Entry, patience
from kubeup.talos.render import Renderer
from kubeup.talos.survey import Survey, survey
from kubeup.talosctl import documents, etcd, machineconfig
from kubeup.talosctl.fleet import Fleet, Member, Policy, lowest
from kubeup.talosctl.keys import Keys
from kubeup.talosctl.kubernetes import AnyServer
from kubeup.talosctl.node import Node, api_url


@dataclass(frozen=True)
class Desired:
    config: TalosConfig
    keys: Keys
    renderer: Renderer
    endpoint: str
    declared: list[Entry]

    @property
    def policy(self) -> Policy:
        return Policy(
            self.config.timeout, self.config.max_unavailable, **self.config.upgrade.model_dump(by_alias=False)
        )

    def members(self, at: Mapping[str, Node]) -> dict[str, Member]:
        """Every node by its key. `at` has those that answer somewhere other than their own address."""

        def member(key: str) -> Member:
            node, name = self.config.machines[key], str(self.config.machines[key].hostname)
            return Member(
                name, at.get(name) or Node(node.address, self.keys), node.address, self.renderer.render(key)
            )

        names = list(self.config.machines)
        return dict(zip(names, rollout.each(member, names, threads=4), strict=True))

    def kube(self, members: list[Member], also: Mapping[str, Node]) -> Kube:
        voters = [member for member in members if member.control_plane]
        port = documents.find(voters[0].config, "cluster", "controlPlane", "localAPIServerPort") or 6443
        addresses = [a for m in voters for a in (m.node.address, m.address)] + [
            n.address for n in also.values()
        ]
        return AnyServer(
            [api_url(a, int(port)) for a in dict.fromkeys(addresses)], self.keys.authority("k8s")
        )


def _no_answer(silent: list[Entry]) -> str:
    where = some(
        [
            f"{e.hostname} ({e.maintenance_address + ' or ' if e.maintenance_address else ''}{e.address})"
            for e in silent
        ]
    )
    return (
        f"no answer from {where} on port 50000. If it is still booting, run `pulumi up` again; "
        "if it is dead, remove it from the stack or boot a replacement into maintenance mode"
    )


def _require_answers(found: Survey, installed: set[str]) -> None:
    """A dead worker does not stop others from being added; anything else unknown stops everything."""
    if any(entry.control_plane or entry.hostname not in installed for entry in found.silent):
        raise KubeupError(f"No machine was changed: {_no_answer(found.silent)}")


def _require_dead(names: Collection[str], kube: Kube) -> None:
    """A removed machine that missed a probe must not be taken for dead: it would go without a drain."""
    known: dict[str, Object] = {}
    with suppress(NotYet):  # a first `up` that failed has left no API
        known = nodes.by_name(kube)
    if alive := sorted(name for name in names if nodes.is_ready(known.get(name))):
        raise NotYet(
            f"{some(alive)} is Ready, but does not answer on port 50000; restore access, or power it off"
        )


def converge(desired: Desired, former: list[Entry], previous: Mapping[str, Any] | None) -> None:
    """`previous` is the result of the last `up` that finished."""
    config, keys, policy, timeout = desired.config, desired.keys, desired.policy, desired.config.timeout
    installed = set(previous["hostnames"] if previous else [])

    def look() -> Survey:
        found = survey(desired.declared, former, keys, installed, timeout)
        _require_answers(found, installed)
        if found.unreached:
            staying = list(desired.members(found.members).values())
            _require_dead(found.unreached, desired.kube(staying, found.removed))
        return found

    found = wait_until(look, "the removed machines", patience(timeout))
    members = desired.members(found.members)
    everyone = list(members.values())
    leaving = {
        e.hostname: found.removed[e.hostname]
        for e in former
        if e.control_plane and e.hostname in found.removed
    }
    kube = desired.kube(everyone, leaving)
    before = Fleet([member for member in everyone if member.name in found.members], kube, policy, leaving)
    running = before.examine(config.kubernetes)

    # No kubelet may lead the API, so a new node joins at the running version and is upgraded with the rest.
    joining = lowest(running or {previous["kubernetes"] if previous else config.kubernetes})
    jobs = [
        install.Installation(
            key,
            config.machines[key],
            found.new[member.name],
            documents.dump(
                machineconfig.at_kubernetes(
                    member.config, dict.fromkeys(machineconfig.images(member.config), joining)
                )
            ),
        )
        for key, member in members.items()
        if member.name in found.new
    ]
    install.preflight(jobs, timeout)

    voters = before.control_planes | leaving
    removal.prune_etcd(voters, {*voters, *found.old_names}, keys, timeout)
    leaving = removal.drop_unwell(leaving, voters, timeout)
    install.start(jobs, timeout)
    fleet = Fleet(everyone, kube, policy, leaving)
    install.follow({name: node for name, node in fleet.control_planes.items() if name in found.new}, timeout)
    etcd.bootstrap_once(fleet.control_planes | leaving, timeout, existed=bool(previous))
    if jobs:
        arrivals = [member for member in everyone if member.name in found.new]
        install.follow({member.name: member.node for member in arrivals}, timeout)
        fleet.await_joined(arrivals)
    if found.silent:
        raise KubeupError(
            f"{len(jobs)} nodes were added, and nothing else was changed: {_no_answer(found.silent)}"
        )

    fleet.converge(
        config.kubernetes, unfinished=bool(previous and previous["kubernetes"] != config.kubernetes)
    )
    wait_until(lambda: marks.sync(kube, list(config.machines.values())), "labels and taints", timeout)
    hostnames = {member.name for member in everyone}
    gone = [entry for entry in former if entry.hostname not in hostnames]
    removal.retire(gone, found.removed, fleet, keys)

    wait_until(Fleet(everyone, kube, policy).require_healthy, "a healthy cluster", timeout)
    outside = Kube.as_admin(desired.endpoint, keys.authority("k8s"))
    wait_until(lambda: outside.request("GET", "/readyz"), "the endpoint", timeout)
    progress(f"{len(everyone)} nodes are healthy")
