"""Takes machines out of the cluster, one by one or all at once."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from kubeup import rollout
from kubeup.errors import KubeupError, NotYet
from kubeup.kube import nodes
from kubeup.step.wait import DeadlinePassed, progress, some, wait_until
from kubeup.talos import inventory
from kubeup.talos.inventory import Entry
from kubeup.talos.render import OWNER
from kubeup.talosctl import documents, etcd, hardware
from kubeup.talosctl.cli import Refused
from kubeup.talosctl.fleet import Fleet
from kubeup.talosctl.keys import Keys
from kubeup.talosctl.node import Facts, Node, State


def user_disks(entry: Entry, node: Node) -> list[str]:
    found, system = node.get("disks", "systemdisk")
    paths = []
    for choice in entry.wipe_disks:
        names = [
            n for n in hardware.matching(found, choice) if n != system.get("system-disk", {}).get("diskID")
        ]
        if len(names) == 1:
            paths.append(found[names[0]]["dev_path"])
        else:
            progress(
                f"{entry.hostname}: not wiping {' '.join(choice.values())}, which matches {len(names)} user "
                "disks"
            )
    return paths


def _reset(entry: Entry, node: Node, timeout: float) -> None:
    paths = (
        wait_until(lambda: user_disks(entry, node), f"{entry.hostname}'s disks", timeout)
        if entry.wipe_disks
        else []
    )
    asked = False

    def gone() -> None:
        nonlocal asked
        if (state := node.state()) is State.MAINTENANCE or (asked and state is State.SILENT):
            return
        if (stage := node.facts().stage) in ("booting", "running"):
            node.reset(disks=paths)
        # While it installs, upgrades or reboots, Talos accepts a reset and drops it.
        asked = stage in ("booting", "running", "resetting")
        raise NotYet("it is resetting" if asked else f"it is {stage}")

    try:
        wait_until(gone, entry.hostname, timeout)
    except Refused as refusal:
        raise KubeupError(f"{entry.hostname} refuses to reset: {refusal}") from None


def _await_maintenance(reset: Sequence[Entry], keys: Keys, timeout: float) -> None:
    def returned() -> None:
        states = inventory.probe(inventory.addresses(reset), keys)
        if late := [
            e.hostname for e in reset if State.MAINTENANCE not in map(states.get, inventory.addresses([e]))
        ]:
            raise NotYet(f"{some(late)} still rebooting")

    with suppress(DeadlinePassed):  # DHCP may have put it anywhere
        wait_until(returned, "maintenance mode", inventory.patience(timeout))


def prune_etcd(
    control_planes: etcd.ControlPlanes, names: Collection[str], keys: Keys, timeout: float
) -> None:
    """Drops members whose machine is dead or wiped: while one is listed, etcd lets no other join.

    `names` are all that the live `control_planes` go by.
    """
    addresses = {node.address for node in control_planes.values()}
    seen = etcd.view(control_planes)
    for member in seen.members.values():
        known = member.id in seen.running.values() or member.hostname in names or member.addresses & addresses
        if not known and all(Node(address, keys).state() is not State.OURS for address in member.addresses):
            etcd.remove(control_planes[next(iter(seen.healthy))], member, timeout)


def drop_unwell(
    leaving: dict[str, Node], control_planes: etcd.ControlPlanes, timeout: float
) -> dict[str, Node]:
    """Those of `leaving` that still count in etcd. The others leave now, or they would block each gate."""
    seen = etcd.view(control_planes)
    unwell = leaving.keys() - seen.healthy.keys() if seen.members else set()
    for name in unwell:
        etcd.leave(name, control_planes, timeout)
    return {name: node for name, node in leaving.items() if name not in unwell}


def retire(former: Sequence[Entry], live: Mapping[str, Node], staying: Fleet, keys: Keys) -> None:
    """`former` are no longer declared; those not `live` are dead, or run under a new name."""
    kube, policy = staying.kube, staying.policy
    leaving = list(
        {
            e.hostname: e for e in former if e.hostname in live and live[e.hostname].address == e.address
        }.values()
    )
    voters = {
        **staying.control_planes,
        **{entry.hostname: live[entry.hostname] for entry in leaving if entry.control_plane},
    }

    def forget(name: str) -> None:
        wait_until(lambda: kube.delete(nodes.path(name)), f"Node {name} to go", policy.timeout)

    def remove(entry: Entry) -> None:
        nodes.drain(kube, entry.hostname, policy.timeout)
        if entry.control_plane:
            etcd.leave(entry.hostname, voters, policy.timeout)
            del voters[entry.hostname]
        _reset(entry, live[entry.hostname], policy.timeout)
        forget(entry.hostname)
        progress(f"{entry.hostname}: reset")

    def cordon(entry: Entry) -> None:
        wait_until(lambda: nodes.cordon(kube, entry.hostname), f"{entry.hostname}'s cordon", policy.timeout)

    rollout.each(forget, [entry.hostname for entry in former if entry.hostname not in live])
    rollout.each(cordon, leaving)  # or pods would move from one of them to the next
    order = rollout.waves(
        [e for e in leaving if e.control_plane],
        [e for e in leaving if not e.control_plane],
        policy.max_unavailable,
    )
    rollout.roll(
        order, remove, lambda _: wait_until(staying.require_ready, "the nodes that stay", policy.timeout)
    )
    _await_maintenance(leaving, keys, policy.timeout)


def destroy(declared: list[Entry], former: list[Entry], keys: Keys, owner: str, timeout: float) -> None:
    """With no drain and no leaving etcd: nothing stays that they could protect."""
    states: dict[str, State] = {}

    def silent() -> list[str]:
        answering = {e.hostname for e in declared + former if states[e.address] is not State.SILENT}
        return [
            e.hostname
            for e in declared
            if e.hostname not in answering
            and states.get(e.maintenance_address or "") is not State.MAINTENANCE
        ]

    def all_answer() -> None:
        states.update(inventory.probe(inventory.addresses(declared + former), keys))
        if names := silent():
            raise NotYet(f"no answer from {some(names)}")

    with suppress(DeadlinePassed):
        wait_until(all_answer, "the machines", inventory.patience(timeout))
    if set(states.values()) == {State.SILENT}:
        raise KubeupError(
            "no machine answers, so none was reset, and the cluster's keys were kept. Check the network; "
            "if the machines are gone for good, run `pulumi stack rm --force`"
        )

    def identify(entry: Entry) -> tuple[Facts, Entry]:
        return wait_until(Node(entry.address, keys).facts, entry.hostname, timeout), entry

    machines: dict[str, Entry] = {}
    for facts, entry in rollout.each(
        identify, [e for e in declared + former if states[e.address] is State.OURS]
    ):
        if (
            holder := documents.find(documents.parse(facts.config), "machine", "nodeAnnotations", OWNER)
        ) == owner:
            machines.setdefault(facts.boot_id, entry)
        else:
            progress(f"{entry.hostname}: left running, as it is managed by {holder or 'no stack'}")
    # Workers first: one that rebooted would need a control plane to open its API.
    for control_plane in (False, True):
        batch = [entry for entry in machines.values() if entry.control_plane == control_plane]
        rollout.each(lambda entry: _reset(entry, Node(entry.address, keys), timeout), batch, threads=128)
    dead = silent()
    _await_maintenance(list(machines.values()), keys, timeout)
    progress(
        f"{len(machines)} reset" + (f"; NOT reset, as they did not answer: {some(dead, 50)}" if dead else "")
    )
