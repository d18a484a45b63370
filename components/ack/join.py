"""Sees each host's job through to a Ready node with the stack's labels."""

import time

from kubeup.ack import script
from kubeup.ack.detach import await_removals, detach
from kubeup.ack.enrol import refuse_rejoin
from kubeup.ack.fleet import Fleet, side_by_side
from kubeup.ack.machine import Kubelet, Machine, State
from kubeup.ack.roster import Member
from kubeup.errors import KubeupError, NotYet
from kubeup.kube import nodes
from kubeup.kube.client import ApiRefusal, Object
from kubeup.rollout import waves
from kubeup.step.wait import DeadlinePassed, progress, wait_until

# Lists the labels that are ours to remove.
LABELS_ANNOTATION = "kubeup.io/labels"
_MOST_STARTS = 3
_TOKEN_MAY_HAVE_EXPIRED = ("GetNodeInfoFailed", "CallbackFail")
_REPORTING_SECONDS = 120  # for the host to end a job that is past its deadline


def label_changes(node: Object, wanted: dict[str, str]) -> dict[str, str | None]:
    metadata = node["metadata"]
    actual, ours = metadata.get("labels", {}), metadata.get("annotations", {}).get(LABELS_ANNOTATION, "")
    changes: dict[str, str | None] = {
        key: None for key in ours.split(",") if key in actual and key not in wanted
    }
    return changes | {key: value for key, value in wanted.items() if actual.get(key) != value}


def _failure(machine: Machine, stage: str, code: str, message: str) -> KubeupError:
    return KubeupError(
        f"{machine.name}: stage {stage}: {code}: {message} (log: {script.LOG} on {machine.login.address})"
    )


def _until_idle(fleet: Fleet, machine: Machine, state: State) -> State:
    deadline, shown = time.monotonic() + fleet.config.attach_timeout + _REPORTING_SECONDS, ""
    while state.running:
        if time.monotonic() > deadline:
            raise _failure(machine, state.stage, "DeadlineExceeded", "an attach still holds the lock")
        if state.stage != shown:
            progress(f"{machine.name}: {(shown := state.stage)}")
        state = machine.wait(15)
    return state


def _node(fleet: Fleet, machine: Machine) -> Object | None:
    try:
        return wait_until(Kubelet(machine).node, machine.name, fleet.config.ready_timeout, interval=3)
    except (DeadlinePassed, ApiRefusal) as error:
        raise _failure(machine, "ready", "NodeNotReady", str(error)) from None


def _install(fleet: Fleet, member: Member, machine: Machine) -> State:
    """Waits for the job, and starts it if it never ran, was cut off, or failed in an earlier `up`."""
    state, starts = machine.look(), 0
    while True:
        watched = bool(state.running)
        state = _until_idle(fleet, machine, state)
        if state.code:
            # A job that failed unwatched may be old, and its token stale. Only an install is not retried.
            is_news = state.stage == "install" or (watched and state.code not in _TOKEN_MAY_HAVE_EXPIRED)
            if starts or is_news:
                machine.run("acknowledge")
                raise _failure(machine, state.stage, state.code, state.message)
        elif fleet.joined(member, state) and (state.stage or _node(fleet, machine)):
            return state  # a node that has just joined may need a moment to register
        if (starts := starts + 1) > _MOST_STARTS:
            raise _failure(
                machine, state.stage or "start", "FailedInitNode", "the attach ends without a node"
            )
        machine.run("stage", stdin=fleet.job(member.name))
        machine.run("start")
        state = machine.look()


def _ready_and_labelled(fleet: Fleet, machine: Machine) -> str:
    kubelet, wanted = Kubelet(machine), fleet.config.host(machine.name).labels
    ours = ",".join(sorted(wanted)) or None

    def settled() -> str:
        if not (node := kubelet.node()):
            raise NotYet("the node has not registered")
        name: str = node["metadata"]["name"]
        changes = label_changes(node, wanted)
        if changes or node["metadata"].get("annotations", {}).get(LABELS_ANNOTATION) != ours:
            kubelet.patch(
                nodes.path(name), {"metadata": {"labels": changes, "annotations": {LABELS_ANNOTATION: ours}}}
            )
        if nodes.cordoned_by_us(node):  # a detach was called off
            nodes.uncordon(kubelet, name)
        if not nodes.is_ready(node):
            raise NotYet(f"{name} is not Ready; see `kubectl describe node {name}`")
        return name

    try:
        return wait_until(settled, machine.name, fleet.config.ready_timeout, interval=3)
    except (DeadlinePassed, ApiRefusal) as error:
        machine.run("acknowledge")
        raise _failure(machine, "ready", "NodeNotReady", str(error)) from None


def join(fleet: Fleet, members: list[Member], revive: bool) -> dict[str, str]:
    """Returns each host's node name."""
    node_names: dict[str, str] = {}
    serving: dict[str, bool] = {}  # of those that must rejoin

    def converge(member: Member) -> None:
        with fleet.machine(member.name, member.login) as machine:
            state = _install(fleet, member, machine)
            if fleet.joined_otherwise(member, state):
                serving[member.name] = nodes.is_ready(_node(fleet, machine))
                return
            if revive:
                machine.run("revive")
            node_names[member.name] = _ready_and_labelled(fleet, machine)
            machine.run("acknowledge")
            progress(f"{member.name}: Ready")

    await_removals(fleet, members)
    side_by_side(converge, members)
    # Those that are down already go first, so that no healthy node is drained beside them.
    outdated = sorted((member for member in members if member.name in serving), key=lambda m: serving[m.name])
    if outdated and not fleet.config.allow_rejoin:
        raise refuse_rejoin([member.name for member in outdated])
    for wave in waves([], outdated, fleet.config.max_unavailable):
        for member in wave:
            fleet.job(member.name)  # no node is drained unless it can be attached again
        detach(fleet, wave)
        side_by_side(converge, wave)
    return node_names
