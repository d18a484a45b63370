"""Finds out which machine each host is, and hands the new ones their job. No host is changed."""

from kubeup.ack.command import Flags
from kubeup.ack.detach import still_to_detach
from kubeup.ack.fleet import Fleet, side_by_side
from kubeup.ack.job import digest, job, join_settings
from kubeup.ack.machine import Machine, State
from kubeup.ack.roster import Login, Member, Roster
from kubeup.errors import ConfigError, KubeupError
from kubeup.step.wait import progress, some


def refuse_rejoin(names: list[str]) -> KubeupError:
    return KubeupError(
        f"{some(names)}: joined with another node pool, taints, runtime or node config, which only "
        "apply at join. Undo the edit, or set allowRejoin: true to drain, detach and attach again"
    )


def _checked(fleet: Fleet, name: str) -> str:
    host = fleet.config.host(name)
    return digest(
        Login.of(host), join_settings(host), host.labels, host.instance_id, fleet.config.node_pool_id
    )


def _refuse_mistakes(fleet: Fleet, members: list[Member], states: dict[str, State]) -> None:
    mistakes, first = [], dict[str, str]()
    for member in members:
        key, state = f"hosts.{member.name}", states.get(member.name, State())
        if (other := first.setdefault(member.instance, member.name)) != member.name:
            mistakes.append(
                (key, f"is instance {member.instance}, and so is {other}; list each machine once")
            )
        elif (
            state.owner and not fleet.stamped(member, state) and not fleet.config.host(member.name).take_over
        ):
            held = f"{state.owner} attached it to cluster {state.cluster} as {state.instance}"
            mistakes.append((key, f"NodeOfAnotherCluster: {held}; remove it there, or set takeOver: true"))
    if mistakes:
        raise ConfigError(mistakes)
    changed = [m.name for m in members if m.name in states and fleet.joined_otherwise(m, states[m.name])]
    if changed and not fleet.config.allow_rejoin:
        raise refuse_rejoin(changed)


def enrol(fleet: Fleet, before: Roster) -> Roster:
    """Contacts only the hosts that are new or changed, so that a dead one blocks no other edit."""
    config, revision = fleet.config, before.revision + 1
    members = {
        m.name: m for m in before.members if m.name in config.hosts and m.checked == _checked(fleet, m.name)
    }
    machines = [
        fleet.machine(name, Login.of(config.host(name))) for name in config.hosts if name not in members
    ]
    states: dict[str, State] = {}

    def identify(machine: Machine) -> None:
        with machine:
            state = machine.identify(job(config, machine.name, fleet.pasted or Flags(), fleet.owner))
        states[machine.name] = state
        members[machine.name] = Member(
            machine.name, state.identity, machine.login, _checked(fleet, machine.name), revision
        )

    def stage(machine: Machine) -> None:
        with machine:
            machine.run("stage", stdin=jobs[machine.name])

    if machines:
        progress(f"looking at {some([machine.name for machine in machines])}")
    side_by_side(identify, machines)
    current = [members[name] for name in sorted(members)]
    _refuse_mistakes(fleet, current, states)

    kept = {member.instance for member in current}
    leaving = [member for member in before.members if member.instance not in kept]
    leaving += still_to_detach(fleet, [member for member in before.leaving if member.instance not in kept])
    jobs = {
        name: fleet.job(name)
        for name, state in states.items()
        if not state.running and not fleet.joined(members[name], state)
    }
    side_by_side(stage, [machine for machine in machines if machine.name in jobs])
    return Roster(fleet.owner, revision, current, leaving)
