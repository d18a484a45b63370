"""Every machine that may hold this cluster's keys, saved before any is touched."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from ipaddress import ip_address
from typing import Any, NamedTuple

from kubeup.errors import ConfigError, KubeupError, NotYet
from kubeup.kube import nodes
from kubeup.rollout import each
from kubeup.step.wait import some, wait_until
from kubeup.talosctl.keys import Keys
from kubeup.talosctl.kubernetes import AnyServer
from kubeup.talosctl.node import Node, State, api_url

_MAX_BYTES = 125_000  # it comes back in one environment variable


class Entry(NamedTuple):
    hostname: str
    address: str
    control_plane: bool
    maintenance_address: str | None
    wipe_disks: list[dict[str, str]]


def entries(rows: Iterable[list[Any]]) -> list[Entry]:
    return [Entry(*row) for row in rows]


def declared(nodes: Mapping[str, Mapping[str, Any]]) -> list[Entry]:
    """From the settings of `record_machines`, control planes first. An Output's value is first seen here."""
    found = []
    for name, node in sorted(nodes.items(), key=lambda item: (item[1]["role"] != "controlplane", item[0])):
        try:
            before = node["maintenanceAddress"] and str(ip_address(str(node["maintenanceAddress"]).strip()))
            address = str(ip_address(node["address"] or before))
        except ValueError:
            raise ConfigError(
                [(f"nodes.{name}.maintenanceAddress", "is not an IP address; give one")]
            ) from None
        found.append(
            Entry(node["hostname"], address, node["role"] == "controlplane", before, node["wipeDisks"])
        )
    return found


def patience(timeout: float) -> float:
    """How long a machine may be silent before it counts as dead."""
    return timeout / 10


def probe(addresses: Iterable[str | None], keys: Keys) -> dict[str, State]:
    distinct = sorted({address for address in addresses if address})
    return dict(zip(distinct, each(lambda a: Node(a, keys).state(), distinct, threads=128), strict=True))


def addresses(known: Iterable[Entry]) -> list[str]:
    return [address for entry in known for address in (entry.address, entry.maintenance_address) if address]


def refuse_strangers(declared: Iterable[Entry], states: Mapping[str, State]) -> None:
    strangers = []
    for entry in declared:
        there, before = states[entry.address], states.get(entry.maintenance_address or "")
        if there is State.FOREIGN:
            strangers.append(f"{entry.hostname} ({entry.address})")
        elif there is State.SILENT and before is State.FOREIGN:
            strangers.append(f"{entry.hostname} ({entry.maintenance_address})")
    if strangers:
        raise KubeupError(
            f"{some(strangers)}: belongs to a cluster with other keys, and was left alone. Correct the "
            "address; or, if this stack lost its state, restore the keys with `kubeup secrets import`"
        )


def _registered(known: list[Entry], states: Mapping[str, State], keys: Keys) -> set[str]:
    """The names of the cluster's Nodes; every name, if it cannot say."""
    servers = [api_url(e.address) for e in known if e.control_plane and states[e.address] is State.OURS]
    with suppress(NotYet):
        return set(nodes.by_name(AnyServer(servers, keys.authority("k8s"))))
    return {entry.hostname for entry in known}


def updated(declared: list[Entry], previous: Mapping[str, Any], keys: Keys, timeout: float) -> dict[str, Any]:
    """`former` are the removed, renamed and moved, for as long as anything is left of them."""
    current = {(entry.hostname, entry.address) for entry in declared}
    just_dropped, older = (
        [e for e in entries(previous.get(part, [])) if (e.hostname, e.address) not in current]
        for part in ("declared", "former")
    )
    known = declared + just_dropped + older

    def answering() -> dict[str, State]:
        states = probe(addresses(known), keys)
        refuse_strangers(declared, states)
        if not {State.OURS, State.MAINTENANCE} & set(states.values()):
            raise NotYet(f"none answers on port 50000 ({some(addresses(declared))}); boot them into Talos")
        return states

    states = wait_until(answering, "the machines", patience(timeout))
    left = _registered(known, states, keys) - {entry.hostname for entry in declared} if older else set()
    former = just_dropped + [e for e in older if states[e.address] is State.OURS or e.hostname in left]
    inventory = {"declared": declared, "former": former}
    if len(json.dumps(inventory, separators=(",", ":"))) > _MAX_BYTES:
        raise KubeupError(
            "kubeup:nodes: the list of machines is too large to save; use fewer, or shorter names"
        )
    return inventory
