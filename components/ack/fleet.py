"""What the steps share: the settings, and ways to reach the hosts and ACK."""

from collections.abc import Callable, Sequence

from kubeup.ack.config import AckConfig
from kubeup.ack.connection import Ssh
from kubeup.ack.flags import flag_mistakes
from kubeup.ack.job import digest, job, join_settings
from kubeup.ack.machine import Machine, State
from kubeup.ack.roster import Login, Member
from kubeup.errors import ConfigError
from kubeup.once import once
from kubeup.rollout import each
lazy from kubeup.ack.api import Api


def side_by_side[T, R](work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    return each(work, items, threads=64)  # one socket each; macOS allows a process 256


class Fleet:
    def __init__(self, config: AckConfig, owner: str) -> None:
        self.config, self.owner = config, owner
        self.pasted = config.pasted()
        self._ssh = Ssh(config)

    @once
    def api(self) -> Api:
        return Api(self.config)

    def machine(self, name: str, login: Login, *, patient: bool = True) -> Machine:
        return Machine(self._ssh, name, login, self.config.connect_timeout if patient else 0)

    def job(self, name: str) -> bytes:
        """With a token: the pasted one, or a new one."""
        host = self.config.host(name)
        command = self.pasted or self.api.attach_command(bool(host.format_disk))
        if mistakes := list(flag_mistakes(self.config, host, command)):
            raise ConfigError((f"hosts.{name}.{key}", text) for key, text in mistakes)
        return job(self.config, name, command, self.owner)

    def stamped(self, member: Member, state: State) -> bool:
        return (state.owner, state.cluster, state.instance) == (
            self.owner,
            self.config.cluster_id,
            member.instance,
        )

    def joined(self, member: Member, state: State) -> bool:
        return self.stamped(member, state) and state.phase == "joined" and bool(state.kubeconfig)

    def joined_otherwise(self, member: Member, state: State) -> bool:
        """Whether it is a node already, with other settings than the stack's."""
        pool = self.config.node_pool_id
        moved = bool(pool and state.pool and pool != state.pool)
        changed = state.settings != digest(join_settings(self.config.host(member.name)))
        is_node = self.stamped(member, state) and state.phase != "installing" and bool(state.kubeconfig)
        return is_node and (moved or changed)
