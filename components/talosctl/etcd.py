"""etcd, as seen through the control planes' Talos API."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from kubeup.errors import KubeupError, NotYet
from kubeup.rollout import each, keeps_quorum
from kubeup.step.wait import progress, some, wait_until
from kubeup.talosctl.cli import Refused, Unavailable
from kubeup.talosctl.node import Node
from kubeup.talosctl.reading import request

ControlPlanes = Mapping[str, Node]  # by name


@dataclass(frozen=True)
class Member:
    id: str
    hostname: str
    addresses: frozenset[str]
    learner: bool


@dataclass(frozen=True)
class View:
    members: dict[str, Member]  # by ID; empty when no control plane has a leader
    running: dict[str, str]  # the member ID of each control plane whose etcd answers
    healthy: dict[str, str]  # of those, the voters that have a leader and no alarm

    def down(self, besides: Collection[str] = ()) -> list[str]:
        fine = {*self.healthy.values(), *(self.running.get(name) for name in besides)}
        return [
            m.hostname or m.id
            for m in self.members.values()
            if m.id not in fine and m.hostname not in besides
        ]

    def can_spare(self, name: str) -> bool:
        return keeps_quorum(self.members, self.healthy.values(), [self.running.get(name, "")])


def _status(node: Node) -> tuple[str, bool] | None:
    with suppress(Unavailable):
        if node.get("machinestatus")[0].get("machine", {}).get("stage") in ("booting", "running"):
            status = node.ask("EtcdStatus")[0][1][2]
            return f"{status.number(10):016x}", bool(
                status.number(4) and not status.texts(8) and not status.number(9)
            )
    return None  # also when it is on its way down


def _members(nodes: Iterable[Node]) -> dict[str, Member]:
    for node in nodes:
        with suppress(Unavailable):
            listed = node.ask("EtcdMemberList", b"\x08\x01")[0][1].all(3)  # query_local
            hosts = [frozenset(urlsplit(url).hostname or "" for url in m.texts(4)) for m in listed]
            members = [
                Member(f"{m.number(2):016x}", m.text(3), h, bool(m.number(6)))
                for m, h in zip(listed, hosts, strict=True)
            ]
            return {member.id: member for member in members}
    return {}


def view(control_planes: ControlPlanes) -> View:
    statuses = dict(zip(control_planes, each(_status, list(control_planes.values())), strict=True))
    running = {name: status[0] for name, status in statuses.items() if status}
    well = [name for name, status in statuses.items() if status and status[1]]
    members = _members(control_planes[name] for name in well)
    return View(members, running, {name: running[name] for name in well if running[name] in members})


def require_healthy(control_planes: ControlPlanes, besides: Collection[str] = ()) -> View:
    """Raises NotYet unless every member, and every control plane given, is a healthy voter."""
    seen = view(control_planes)
    unwell = {*seen.down(besides), *(set(control_planes) - set(seen.healthy) - set(besides))}
    if unwell:
        raise NotYet(f"not healthy on {some(sorted(unwell))} (see `talosctl -n ADDRESS logs etcd`)")
    return seen


def has_data(node: Node) -> bool:
    """Raises NotYet while the folder is missing: Talos makes it at every boot, once its disk is mounted."""
    return [entry.text(9) for entry in node.ask("List", request("/var/lib/etcd"))] != ["."]


def bootstrap_once(control_planes: ControlPlanes, seconds: float, *, existed: bool = False) -> None:
    """Starts etcd only if every control plane answers and none has data: Talos itself checks just one."""

    def attempt() -> None:
        unknown = []
        for name, node in control_planes.items():
            try:
                if has_data(node):
                    return
            except NotYet:
                unknown.append(name)
        if unknown:
            raise NotYet(f"{some(unknown)} must answer first, as it may hold the cluster's data")
        if existed:
            raise KubeupError(
                "no control plane has etcd data, but this cluster has run before, so no empty one was "
                "started. Restore it with `talosctl bootstrap --recover-from SNAPSHOT`, or start over with "
                "`pulumi destroy`"
            )
        name, first = next(iter(control_planes.items()))
        try:
            first.talosctl("bootstrap")
        except Refused as refusal:
            if "AlreadyExists" not in str(refusal):
                raise Refused(f"{name}: bootstrap: {refusal}") from None
        progress(f"{name}: etcd bootstrapped")

    wait_until(attempt, "etcd to start", seconds)


def remove(witness: Node, member: Member, seconds: float) -> None:
    """For a member that cannot leave by itself."""

    def attempt() -> None:
        try:
            witness.talosctl("etcd", "remove-member", member.id)
        except Refused as refusal:  # etcd also refuses for some seconds after any member has connected
            if "NotFound" not in str(refusal):
                raise NotYet(str(refusal)) from None

    wait_until(attempt, f"etcd to drop {member.hostname or member.id}", seconds)
    progress(f"{member.hostname or member.id}: removed from etcd")


def leave(name: str, control_planes: ControlPlanes, seconds: float) -> None:
    """Takes a live control plane out, once those that stay can keep quorum by themselves."""
    node, others = control_planes[name], {n: node for n, node in control_planes.items() if n != name}

    def attempt() -> None:
        seen = view(control_planes)
        if not seen.members:
            raise NotYet("etcd has no quorum")
        own = seen.members.get(seen.running.get(name, "")) or next(
            (m for m in seen.members.values() if m.hostname == name or node.address in m.addresses), None
        )
        if not own:
            return None
        if not keeps_quorum(seen.members.keys() - {own.id}, seen.healthy.values(), []):
            raise NotYet(
                f"the others would have no quorum; down: {some(seen.down([name])) or 'it is the last'}"
            )
        if name not in seen.healthy:
            return remove(others[next(iter(seen.healthy))], own, seconds)
        try:
            node.talosctl("etcd", "leave", timeout=seconds)
        except Refused as refusal:
            raise NotYet(str(refusal)) from None

    wait_until(attempt, f"{name} to leave etcd", seconds)
