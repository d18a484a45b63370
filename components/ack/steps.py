"""The steps of AckNodes. Their names, and the shape of their results, are saved in users' state."""

from typing import Any

from kubeup.ack.detach import detach, still_to_detach
from kubeup.ack.enrol import enrol
from kubeup.ack.fleet import Fleet
from kubeup.ack.inputs import config_of
from kubeup.ack.join import join
from kubeup.ack.roster import Roster, pack, unpack
from kubeup.step.call import Call
from kubeup.step.wait import notice


def _saved_roster(call: Call) -> Roster:
    return Roster.unpacked(call.previous["roster"]) if call.previous else Roster(call.settings["owner"])


def enrol_hosts(call: Call) -> dict[str, Any]:
    before = _saved_roster(call)
    return {"roster": enrol(Fleet(config_of(call), before.owner), before).packed()}


def detach_hosts(call: Call) -> None:
    roster = _saved_roster(call)
    fleet = Fleet(config_of(call), roster.owner)
    notice(detach(fleet, roster.members + still_to_detach(fleet, roster.leaving)))


def converge(call: Call) -> dict[str, Any]:
    """New nodes are Ready before old ones are drained."""
    config, roster = config_of(call), Roster.unpacked(call.settings["roster"])
    fleet = Fleet(config, roster.owner)
    previous = call.previous or {"nodes": pack({}), "reconcile": config.reconcile}
    reconciling = previous["reconcile"] != config.reconcile
    settled = {name: entry for name, entry in unpack(previous["nodes"]).items() if name in config.hosts}
    pending = [
        m for m in roster.members if reconciling or settled.get(m.name, {}).get("revision") != m.revision
    ]
    node_names = join(fleet, pending, revive=reconciling)
    for member in pending:
        name = member.name
        settled[name] = {"revision": member.revision, "instanceId": member.instance, "node": node_names[name]}
    notice(detach(fleet, roster.leaving))
    return {"nodes": pack(settled), "reconcile": config.reconcile}
