"""Brings running members to their configs and versions, without losing quorum. Safe to run again."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from kubeup import rollout
from kubeup.errors import KubeupError, NotYet
from kubeup.kube import nodes
from kubeup.kube.client import Kube
from kubeup.step.wait import progress, some, wait_until
from kubeup.talosctl import cli, documents, etcd, kubernetes, machineconfig, releases
from kubeup.talosctl.documents import Document
from kubeup.talosctl.node import Facts, Node
from kubeup.versions import numbers, refused_step

_KEYS = (
    "machine.ca.crt",
    "cluster.ca.crt",
    "cluster.etcd.ca.crt",
    "cluster.serviceAccount.key",
    "cluster.secretboxEncryptionSecret",
    "cluster.aescbcEncryptionSecret",
)


@dataclass(frozen=True)
class Policy:
    timeout: float
    max_unavailable: int = 1
    reboot_mode: str = "default"
    force: bool = False
    stage: bool = False
    config_only: bool = False
    drain_timeout: float | None = None
    workers_elsewhere: bool = False  # they are no members, and are replaced rather than upgraded


@dataclass
class Member:
    name: str  # of its Kubernetes Node
    node: Node  # where it answers now
    address: str  # where it answers once it has `config`
    config: list[Document]

    @property
    def control_plane(self) -> bool:
        return bool(documents.find(self.config, "machine", "type") == "controlplane")

    @property
    def installer(self) -> str:
        return str(documents.find(self.config, "machine", "install", "image"))


@dataclass(frozen=True)
class Change:
    facts: Facts
    config: str  # with Kubernetes held at the running version: `upgrade-k8s` moves that, in its own order
    apply: Literal["live", "reboot", "after upgrade"] | None
    upgrade: bool
    renames: bool
    paths: list[str]
    kubernetes: set[str]  # the versions that it runs

    @property
    def restarts(self) -> bool:
        return self.upgrade or self.apply == "reboot"

    @property
    def drains(self) -> bool:
        return self.restarts or self.renames

    @property
    def pending(self) -> bool:
        return self.upgrade or self.apply is not None


def _held(member: Member, policy: Policy, running: list[Document]) -> dict[str, str]:
    """The versions that only `upgrade-k8s` may move. It moves all kubelets or none."""
    held = machineconfig.component_versions(running)
    behind = {name for name, _ in held.items() - machineconfig.component_versions(member.config).items()}
    return {} if policy.workers_elsewhere and behind == {"kubelet"} else held


def plan(member: Member, policy: Policy, facts: Facts) -> Change:
    """What the member lacks. Changes nothing, and refuses what it must not be given."""
    running = documents.parse(facts.config)
    wanted = machineconfig.at_kubernetes(member.config, _held(member, policy, running))
    config, old = documents.dump(wanted), documents.settings(running) if running != wanted else {}
    upgrade = not policy.config_only and not releases.delivers(member.installer, facts.talos, facts.schematic)
    if upgrade and (
        reason := refused_step(facts.talos, releases.split_image(member.installer)[1] or facts.talos)
    ):
        raise KubeupError(f"kubeup:talos: {reason} (on {member.name})")
    paths = documents.changed(old, documents.settings(wanted)) if config != facts.config and old else []
    if "machine.type" in paths:
        raise KubeupError(
            f"{member.name}: a running node cannot change its role; remove it, `up`, then add it"
        )
    if replaced := [path for path in paths if path in _KEYS and path in old]:
        raise KubeupError(f"{member.name}: this would replace {replaced[0]}; put back the cluster's own keys")
    apply: Literal["live", "reboot", "after upgrade"] | None
    try:
        apply = member.node.would_apply(config) if paths else None
    except cli.Refused as refusal:
        if not upgrade:
            raise KubeupError(f"{member.name} refuses its new config: {refusal}") from None
        apply = "after upgrade"  # it may hold settings that only the new Talos knows
    if apply == "live" and releases.minor(facts.talos) >= 14 and any(map(documents.needs_reboot, paths)):
        apply = "reboot"  # 1.14 takes any change at once, also those that it reads only at boot
    renames = facts.hostname != member.name
    return Change(facts, config, apply, upgrade, renames, paths, machineconfig.kubernetes_versions(running))


def lowest(versions: set[str]) -> str:
    return min(versions, key=numbers)


class Fleet:
    """`leaving` are control planes that are still etcd members, and are not to be changed."""

    def __init__(
        self, members: Sequence[Member], kube: Kube, policy: Policy, leaving: Mapping[str, Node] | None = None
    ) -> None:
        self.members, self.kube, self.policy, self.leaving = members, kube, policy, dict(leaving or {})
        self.own_cni = any(kubernetes.brings_own_cni(member.config) for member in members)
        self._changes: dict[str, Change] = {}
        self._voters = [member for member in members if member.control_plane]

    @property
    def control_planes(self) -> dict[str, Node]:
        return {member.name: member.node for member in self._voters}

    def _wait[T](self, check: Callable[[], T], what: str) -> T:
        return wait_until(check, what, self.policy.timeout)

    def _plan(self, member: Member) -> Change:
        def settled() -> Change:
            facts = member.node.facts()
            if facts.stage not in ("booting", "running"):
                raise NotYet(f"it is {facts.stage}")
            return plan(member, self.policy, facts)

        self._changes[member.name] = self._wait(settled, member.name)
        return self._changes[member.name]

    def examine(self, target: str) -> set[str]:
        """Has every member judge its change before any is made. Gives the Kubernetes versions that run."""
        changes = rollout.each(self._plan, self.members)
        running = {version for change in changes for version in change.kubernetes}
        for version in running:
            if reason := refused_step(version, target):
                raise KubeupError(f"kubeup:kubernetes: {reason}")
        for member, change in zip(self.members, changes, strict=True):
            talos = change.upgrade and releases.split_image(member.installer)[1]
            if talos:
                cli.require(change.facts.talos, f"upgrading {member.name}")
            if change.kubernetes - {target} and not releases.runs(talos or change.facts.talos, target):
                raise KubeupError(
                    f"kubeup:kubernetes: {member.name}'s Talos cannot run {target}; upgrade Talos too"
                )
        return running

    def converge(self, target: str, *, unfinished: bool = False) -> None:
        """Configs, Talos, then Kubernetes `target`. `unfinished`: that upgrade may have been cut short."""
        running = self.examine(target)
        installers = {releases.split_image(member.installer)[1] for member in self.members}
        if running and not all(releases.runs(talos, lowest(running)) for talos in installers if talos):
            self._upgrade_kubernetes(lowest(running), target)  # the new Talos cannot run the old one
            running, unfinished = self.examine(target), False
        self._roll()
        if running - {target} or unfinished:
            self._upgrade_kubernetes(lowest(running or {target}), target)
            self.examine(target)
            self._roll()

    def require_healthy(self) -> None:
        etcd.require_healthy(self.control_planes | self.leaving)
        self.require_ready()

    def require_ready(self) -> None:
        kubernetes.require_ready(self.kube, [member.name for member in self.members], own_cni=self.own_cni)

    def await_joined(self, arrivals: Sequence[Member]) -> None:
        voters = {member.name for member in arrivals if member.control_plane}

        def joined() -> None:
            if late := voters - etcd.view(self.control_planes | self.leaving).healthy.keys():
                raise NotYet(f"{some(sorted(late))} not in etcd, which needs all its members up to take one")
            kubernetes.require_ready(self.kube, [member.name for member in arrivals], own_cni=self.own_cni)

        self._wait(joined, "new nodes to join")

    def power_cycle(self, member: Member, cycle: Callable[[], object]) -> None:
        """Calls `cycle`, which stops and starts the machine, once the cluster can spare it."""
        self._changes[member.name] = replace(self._plan(member), apply="reboot")
        self._gate([member])
        self._drain(member.name)
        self._gate([member])  # a drain can take long
        cycle()
        self._wait(lambda: self._require_back(member), member.name)
        self._wait(lambda: nodes.uncordon(self.kube, member.name), f"{member.name} to take pods")

    def _drain(self, name: str) -> None:
        nodes.drain(self.kube, name, self.policy.drain_timeout or self.policy.timeout)

    def _upgrade_kubernetes(self, old: str, new: str) -> None:
        self._wait(self.require_healthy, "a healthy cluster, to upgrade Kubernetes")
        progress(f"upgrading Kubernetes from {old} to {new}, one node at a time")
        first, seconds = self._voters[0], self.policy.timeout * (len(self.members) + 1)
        kubelets = not self.policy.workers_elsewhere
        kubernetes.upgrade(first.node, self.kube.server, first.config, old, new, seconds, kubelets=kubelets)

    def _roll(self) -> None:
        found = {}
        with suppress(NotYet):  # the change may be the one that repairs the API
            found = nodes.by_name(self.kube)
        held = {name for name, node in found.items() if nodes.cordoned_by_us(node)}
        due = [m for m in self.members if self._changes[m.name].pending or m.name in held]
        if not due:
            return
        # Those that are down already go first: the others could not be spared.
        down = held | set(
            kubernetes.unready(found, [m.name for m in due if m.name in found], own_cni=self.own_cni)
        )
        seen = etcd.view(self.control_planes | self.leaving)
        down |= {m.name for m in self._voters if m.name not in seen.healthy or not self._serves_api(m)}
        due.sort(key=lambda member: member.name not in down)
        voters, workers = [m for m in due if m.control_plane], [m for m in due if not m.control_plane]
        rollout.roll(rollout.waves(voters, workers, self.policy.max_unavailable), self._change, self._gate)

    def _serves_api(self, member: Member) -> bool:
        with suppress(NotYet):
            kubernetes.require_api_server(self.kube, self._changes[member.name].facts.hostname, member.node)
            return True
        return False

    def _gate(self, wave: Sequence[Member]) -> None:
        names = [member.name for member in wave]
        if wave and wave[0].control_plane:
            self._wait(lambda: self._require_spare_voter(wave[0]), f"etcd, before changing {names[0]}")
        elif any(self._changes[name].drains for name in names):
            self._wait(
                lambda: self._require_spare_workers(names), f"the cluster, before changing {some(names)}"
            )

    def _require_spare_voter(self, member: Member) -> None:
        everyone = self.control_planes | self.leaving
        if member.name not in etcd.view(everyone).running:
            return  # its etcd is down already, and this change may be the repair
        seen = etcd.require_healthy(everyone, besides=[member.name])
        lone = len(seen.members) == 1  # there is no other way to change it
        if self._changes[member.name].restarts and not (
            seen.can_spare(member.name) or lone or self.policy.force
        ):
            raise KubeupError(
                f"restarting {member.name} would stop etcd, which has two members; "
                "add a third control plane, or accept the outage with `upgrade: {force: true}`"
            )

    def _require_spare_workers(self, wave: Sequence[str]) -> None:
        workers = {self._changes[m.name].facts.hostname: m.name for m in self.members if not m.control_plane}
        down = {
            workers[n] for n in kubernetes.unready(nodes.by_name(self.kube), workers, own_cni=self.own_cni)
        }
        if not down.issuperset(wave) and len(down | set(wave)) > self.policy.max_unavailable:
            raise NotYet(f"maxUnavailable is used up by {some(sorted(down))}, not Ready")

    def _change(self, member: Member) -> None:
        change, name = self._plan(member), member.name
        old_name = change.facts.hostname
        if change.drains:
            self._drain(old_name)
        if change.apply == "after upgrade":
            self._restart(member, change, member.node)
            change = self._plan(member)
        moved = replace(member.node, address=member.address)
        if change.apply:
            self._apply(member, change, moved)
        if change.restarts:
            self._restart(member, change, moved)
        self._wait(lambda: self._require_back(member), name)
        if old_name != name:
            self._wait(lambda: self.kube.delete(nodes.path(old_name)), f"Node {old_name} to go")
        self._wait(lambda: nodes.uncordon(self.kube, name), f"{name} to take pods")

    def _apply(self, member: Member, change: Change, moved: Node) -> None:
        progress(f"{member.name}: applying config")

        def attempt() -> None:
            if change.apply == "reboot":
                member.node.apply(change.config, staged=True)
                return
            with suppress(NotYet):  # a change to the network can take the reply with it
                member.node.apply(change.config)
            if moved.facts().config != change.config and moved.would_apply(change.config):
                raise NotYet("it still has the old one")
            member.node = moved

        try:
            self._wait(attempt, f"{member.name} to take its config at {moved.address}")
        except cli.Refused as refusal:
            raise KubeupError(f"{member.name} refuses its new config: {refusal}") from None

    def _restart(self, member: Member, change: Change, moved: Node) -> None:
        policy, node = self.policy, member.node
        progress(f"{member.name}: {'upgrading Talos' if change.upgrade else 'rebooting'}")

        def start() -> None:
            with suppress(NotYet):  # the call got through, and only its reply was lost
                if (now := node.facts()).boot_id != change.facts.boot_id or now.stage not in (
                    "booting",
                    "running",
                ):
                    return None
            if not change.upgrade:
                return node.reboot(policy.reboot_mode)
            options = {"force": policy.force, "stage": policy.stage}
            return node.upgrade(member.installer, mode=policy.reboot_mode, timeout=policy.timeout, **options)

        try:
            self._wait(start, f"{member.name} to restart")
        except cli.Refused as refusal:
            raise KubeupError(f"{member.name} refuses to restart: {refusal}") from None
        facts = self._wait(lambda: moved.returned(change.facts.boot_id), f"{member.name} to come back")
        member.node = moved
        if change.upgrade and not releases.delivers(member.installer, facts.talos, facts.schematic):
            raise KubeupError(
                f"{member.name} came back with Talos {facts.talos}, not {member.installer}: the upgrade "
                f"rolled back. No other node was changed after it; see `talosctl -n {moved.address} dmesg`"
            )

    def _require_back(self, member: Member) -> None:
        facts = member.node.facts()
        self._changes[member.name] = replace(self._changes[member.name], facts=facts)
        if member.control_plane:
            if member.name not in etcd.view(self.control_planes | self.leaving).healthy:
                raise NotYet(f"its etcd is not healthy (see `talosctl -n {member.address} logs etcd`)")
            kubernetes.require_api_server(self.kube, member.name, member.node)
        found = self.kube.get(nodes.path(member.name))
        if not found or found["status"]["nodeInfo"].get("bootID") != facts.boot_id:
            raise NotYet("its kubelet has not reported yet")
        if not nodes.is_ready(found):
            kubernetes.require_ready(self.kube, [member.name], own_cni=self.own_cni)
