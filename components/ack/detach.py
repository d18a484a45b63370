"""Takes machines out of the cluster, then cleans them. No instance is ever released."""

from contextlib import suppress

from kubeup.ack.fleet import Fleet, side_by_side
from kubeup.ack.machine import Kubelet, State, Vanished
from kubeup.ack.roster import Member
from kubeup.errors import KubeupError, NotYet
from kubeup.kube import nodes
from kubeup.step.wait import DeadlinePassed, progress, some, wait_until
lazy from kubeup.ack.api import ClusterNode, Refused

_IF_IT_RETURNS = "If that machine comes back, stop and disable its kubelet"


def _listed(fleet: Fleet, members: list[Member]) -> dict[str, ClusterNode] | None:
    """What ACK knows of these machines. None if it cannot be asked, which a pasted command excuses."""
    try:
        return fleet.api.nodes([member.instance for member in members])
    except Refused as refusal:
        if refusal.code != "ErrorClusterNotFound" and not fleet.pasted:
            raise
        return None


def _is_ours(fleet: Fleet, state: State) -> bool:
    """False for a host that another stack holds, or a node that we never adopted."""
    return state.owner == fleet.owner or not (state.owner or state.kubeconfig)


def await_removals(fleet: Fleet, members: list[Member]) -> None:
    """ACK goes on with a removal that an interrupted run asked for, even if the host is wanted again."""
    names = {member.instance: member.name for member in members}

    def none_is_running() -> None:
        with suppress(Refused):
            removing = [
                names[node.instance] for node in fleet.api.nodes(list(names)).values() if node.removing
            ]
            if removing:
                raise NotYet(f"{some(removing)}; a disruption budget may hold it (see `kubectl get pdb -A`)")

    if members:
        wait_until(
            none_is_running, "ACK to finish an earlier removal", fleet.config.drain_timeout, interval=2
        )


def still_to_detach(fleet: Fleet, members: list[Member]) -> list[Member]:
    """Of those that an earlier `up` set out to detach. Someone else may have attached them since."""

    def look(member: Member) -> State | None:
        with fleet.machine(member.name, member.login, patient=False) as machine, suppress(KubeupError):
            return machine.look()
        return None

    states = dict(zip(members, side_by_side(look, members), strict=True))
    unseen = [member for member, state in states.items() if state is None]
    listed = (_listed(fleet, unseen) if unseen else None) or {}
    remaining = [member for member, state in states.items() if state and fleet.stamped(member, state)]
    for member in unseen:
        if (node := listed.get(member.instance)) and not node.ready:
            remaining.append(member)
        elif node:
            progress(
                f"{member.name} cannot be reached, yet {member.instance} is a Ready node; it is left alone"
            )
    return remaining


def _drain_itself(fleet: Fleet, kubelet: Kubelet, name: str) -> bool:
    """A kubelet may cordon its node and evict its pods. Returns whether the cluster still has the node."""
    try:
        node = wait_until(kubelet.node, f"the node of {name}", fleet.config.connect_timeout)
    except DeadlinePassed:
        return True  # a node that is cut off, or whose cluster is gone, cannot be drained
    if node:
        nodes.drain(kubelet, node["metadata"]["name"], fleet.config.drain_timeout)
    return node is not None


def detach(fleet: Fleet, members: list[Member]) -> list[str]:
    """Returns what is left for a person to do."""
    if not members:
        return []
    notes: list[str] = []

    def halt(member: Member) -> State | None:
        with fleet.machine(member.name, member.login) as machine:
            try:
                if _is_ours(fleet, state := machine.look()) and state.running:
                    machine.run("halt")
                    return machine.look()
            except Vanished as error:
                notes.append(f"{error}. {_IF_IT_RETURNS}")
                return None
            return state

    states = dict(zip(members, side_by_side(halt, members), strict=True))
    ours = [member for member, state in states.items() if not state or _is_ours(fleet, state)]
    # A host that was never changed has nothing in the cluster, so it needs no credentials either.
    attached = [member for member in ours if not (state := states[member]) or state.owner]
    listed = _listed(fleet, attached) if attached else {}
    if listed:
        fleet.api.remove({member.instance: member.name for member in attached if member.instance in listed})

    def clean(member: Member) -> None:
        state, by_hand = states[member], listed is None and member in attached
        if state and (fleet.stamped(member, state) or not state.owner):
            try:
                with fleet.machine(member.name, member.login) as machine:
                    if state.kubeconfig and member.instance not in (listed or {}) and fleet.config.drain:
                        by_hand = _drain_itself(fleet, Kubelet(machine), member.name)
                    machine.run("clean")
                progress(f"{member.name}: detached")
            except Vanished as error:
                notes.append(f"{error}. {_IF_IT_RETURNS}")
        if by_hand:
            notes.append(
                f"{member.name}: left to do in the ACK console: under Nodes, remove {member.instance} from "
                f"cluster {fleet.config.cluster_id}, without releasing the ECS instance"
            )

    side_by_side(clean, ours)
    return sorted(notes)
