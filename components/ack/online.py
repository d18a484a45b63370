"""`kubeup check --online`: credentials, the ACK API, and each host. Nothing is changed."""

from collections.abc import Iterator

from kubeup.ack.command import Flags
from kubeup.ack.config import AckConfig
from kubeup.ack.fleet import Fleet, side_by_side
from kubeup.ack.job import job
from kubeup.ack.roster import Login
from kubeup.errors import KubeupError
from kubeup.topologies import Finding


def _failed(subject: str, error: KubeupError, fix: str) -> Finding:
    """Our errors end in their fix, if they know one."""
    text, _, own_fix = str(error).removeprefix(f"{subject}: ").partition("; ")
    return Finding(subject, text, own_fix or fix)


def _api(fleet: Fleet) -> Finding:
    try:
        count = fleet.api.count_nodes()
    except KubeupError as error:
        if fleet.pasted:
            return Finding("ACK API", "not usable, so detached nodes will have to be removed in the console")
        return _failed("ACK API", error, "check the network, or endpoints.api")
    return Finding("ACK API", f"cluster {fleet.config.cluster_id} has {count} nodes")


def _host(fleet: Fleet, name: str) -> Finding:
    config = fleet.config
    try:
        with fleet.machine(name, Login.of(config.host(name)), patient=False) as machine:
            summary = machine.run("check", stdin=job(config, name, fleet.pasted or Flags(), ""))
    except KubeupError as error:
        return _failed(name, error, "check the host, its address, and that its security group admits SSH")
    return Finding(name, summary.strip().splitlines()[-1])


def findings(config: AckConfig) -> Iterator[Finding]:
    fleet = Fleet(config.model_copy(update={"connect_timeout": min(config.connect_timeout, 5)}), "")
    yield _api(fleet)
    yield from side_by_side(lambda name: _host(fleet, name), list(config.hosts))
