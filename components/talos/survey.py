"""Finds the machine behind each declared node. It reads only, and refuses what is ambiguous."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field

from kubeup.errors import KubeupError, NotYet
from kubeup.rollout import each
from kubeup.step.wait import DeadlinePassed, some, wait_until
from kubeup.talos import inventory
from kubeup.talos.inventory import Entry
from kubeup.talosctl import hardware
from kubeup.talosctl.keys import Keys
from kubeup.talosctl.node import Facts, Node, State


@dataclass
class Survey:
    """By hostname."""

    members: dict[str, Node] = field(default_factory=dict)  # ours already, at the address that they have now
    new: dict[str, Node] = field(default_factory=dict)  # in maintenance mode
    silent: list[Entry] = field(default_factory=list)
    removed: dict[str, Node] = field(default_factory=dict)  # ours, and no longer declared
    unreached: set[str] = field(default_factory=set)  # no longer declared, and found nowhere
    old_names: set[str] = field(default_factory=set)  # that members run under until they are renamed


def _ports(node: Node) -> dict[str, str]:
    return hardware.ports(node.get("links")[0])


def _member(
    entry: Entry, ours: dict[str, Facts], states: dict[str, State], names: Collection[str]
) -> str | None:
    """The address of the member that the entry means, if there is one."""
    occupant = ours.get(entry.address)
    named = [address for address, facts in ours.items() if facts.hostname == entry.hostname]
    if len({ours[address].boot_id for address in named}) > 1:
        raise KubeupError(
            f"two machines run as {entry.hostname}, at {some(named)}; `kubeup reset -n` the old one"
        )
    if occupant and occupant.hostname == entry.hostname:
        return entry.address
    if named and states[entry.address] is not State.SILENT:
        raise KubeupError(
            f"nodes.{entry.hostname}: it still runs at {named[0]}, and another machine answers at "
            f"{entry.address}. To move it, free that address first; to replace it, give the new machine "
            "another name"
        )
    if occupant and occupant.hostname in names:
        raise KubeupError(
            f"nodes.{entry.hostname}: {entry.address} is still {occupant.hostname}'s; move that node in one "
            "`up`, and use its address in the next"
        )
    moved = ours.get(entry.maintenance_address or "")
    if (
        not named
        and not occupant
        and moved
        and moved.hostname not in names
        and states[entry.address] is State.SILENT
    ):
        return entry.maintenance_address  # renamed and moved at once
    return named[0] if named else entry.address if occupant else None


def _new(entry: Entry, states: dict[str, State]) -> Node | None:
    found = [Node(a) for a in dict.fromkeys(inventory.addresses([entry])) if states[a] is State.MAINTENANCE]
    if len(found) > 1 and _ports(found[0]) != _ports(found[1]):
        raise KubeupError(
            f"nodes.{entry.hostname}: different machines answer at {entry.address} and at its "
            f"maintenanceAddress {entry.maintenance_address}; give it an address that is free"
        )
    return found[-1] if found else None


def look(declared: list[Entry], former: list[Entry], keys: Keys) -> Survey:
    states = inventory.probe([*inventory.addresses(declared), *(entry.address for entry in former)], keys)
    at = [address for address, state in states.items() if state is State.OURS]

    def read(address: str) -> Facts | None:
        try:
            return Node(address, keys).facts()
        except NotYet:
            return None

    answers = dict(zip(at, each(read, at), strict=True))
    ours = {address: facts for address, facts in answers.items() if facts and facts.stage != "resetting"}
    states |= dict.fromkeys(answers.keys() - ours.keys(), State.SILENT)
    survey, names, claimed = Survey(), {entry.hostname for entry in declared}, set()
    for entry in declared:
        if address := _member(entry, ours, states, names):
            if ours[address].boot_id in claimed:
                raise KubeupError(f"nodes.{entry.hostname}: {address} is another node's machine; correct it")
            claimed.add(ours[address].boot_id)
            survey.members[entry.hostname] = Node(address, keys)
            survey.old_names.add(ours[address].hostname)
            continue
        inventory.refuse_strangers([entry], states)
        if new := _new(entry, states):
            survey.new[entry.hostname] = new
        else:
            survey.silent.append(entry)
    for entry in former:
        facts = ours.get(entry.address)
        if facts and facts.boot_id not in claimed and facts.hostname == entry.hostname:
            survey.removed[entry.hostname] = Node(entry.address, keys)
    survey.unreached = {entry.hostname for entry in former} - {*names, *survey.removed, *survey.old_names}
    return survey


def survey(
    declared: list[Entry], former: list[Entry], keys: Keys, installed: Collection[str], timeout: float
) -> Survey:
    """Gives silent machines time to answer. `installed` are the hostnames of the last `up` that finished."""
    found = Survey()

    def complete() -> Survey:
        nonlocal found
        found = look(declared, former, keys)
        if found.silent:
            raise NotYet(f"no answer from {some([entry.hostname for entry in found.silent])}")
        # A member may only be rebooting, while DHCP has given its old lease to some other machine.
        elsewhere = [
            e for e in declared if e.hostname in found.new and found.new[e.hostname].address != e.address
        ]
        if doubtful := [entry.hostname for entry in elsewhere if entry.hostname in installed]:
            raise NotYet(f"{some(doubtful)} may yet come back, or else will be installed anew")
        return found

    with suppress(DeadlinePassed):
        wait_until(complete, "the machines", inventory.patience(timeout))
    return found
