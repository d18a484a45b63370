"""SSH for steps. It logs in as `remote.Command` does: no ssh_config, no known_hosts, a pinned host key."""

import asyncio
import os
from contextlib import suppress
from dataclasses import dataclass
from threading import Thread
from typing import Any

import asyncssh

from kubeup.ack.config import AckConfig
from kubeup.ack.credentials import SshCredentials, for_bastion, for_hosts
from kubeup.ack.roster import Login
from kubeup.errors import KubeupError, NotYet

_DIAL_SECONDS = 20


class NoAnswer(NotYet):
    """The host may be gone for good."""


class WrongHostKey(KubeupError):
    """Another machine has this address."""


@dataclass(frozen=True)
class Reply:
    status: int
    stdout: str
    stderr: str


def _options(credentials: SshCredentials, key_name: str) -> dict[str, Any]:
    options: dict[str, Any] = {
        "password": credentials.password,
        "config": None,
        "gss_host": None,
        "agent_path": None,
    }
    if not credentials.private_key:
        # An empty list would load ~/.ssh/id_*, which remote.Command cannot use.
        return options | {"client_keys": None}
    try:
        key = asyncssh.import_private_key(credentials.private_key, credentials.passphrase)
    except (asyncssh.KeyImportError, asyncssh.KeyEncryptionError) as error:
        raise KubeupError(
            f"{key_name} cannot be read ({error}); set the key's text, and any passphrase"
        ) from None
    return options | {"client_keys": [key]}


class Ssh:
    """Connections to many hosts, for use from many threads."""

    def __init__(self, config: AckConfig) -> None:
        self._bastion = config.bastion and Login.of(config.bastion)
        self._host_options = _options(for_hosts(config), "sshPrivateKey")
        self._bastion_options = config.bastion and _options(for_bastion(config), "bastion.privateKey")
        self._open: dict[Login, asyncssh.SSHClientConnection] = {}
        agent_path = os.environ.get("SSH_AUTH_SOCK")
        self._agent = asyncssh.SSHAgentClient(agent_path) if agent_path else None
        self._bastion_lock = asyncio.Lock()
        self._loop = asyncio.new_event_loop()
        Thread(target=self._loop.run_forever, daemon=True).start()

    def run(self, login: Login, command: str, stdin: bytes, seconds: float) -> Reply:
        return asyncio.run_coroutine_threadsafe(
            self._run(login, command, stdin, seconds), self._loop
        ).result()

    def close(self, login: Login) -> None:
        if login != self._bastion and (connection := self._open.pop(login, None)):
            self._loop.call_soon_threadsafe(connection.close)

    async def _run(self, login: Login, command: str, stdin: bytes, seconds: float) -> Reply:
        connection = await self._connect(login, self._host_options, await self._tunnel())
        try:
            async with asyncio.timeout(seconds):
                process = await connection.create_process(command, encoding=None)
                with suppress(BrokenPipeError):  # a quick command has ended by now
                    process.stdin.write(stdin)
                    process.stdin.write_eof()
                done = await process.wait()
        except (OSError, asyncssh.Error) as error:
            connection.abort()
            raise NoAnswer(f"SSH to {login.address} broke off: {str(error) or 'timed out'}") from None
        if done.exit_status is None or done.exit_status < 0:
            raise NoAnswer(f"SSH to {login.address} broke off")
        assert isinstance(done.stdout, bytes) and isinstance(done.stderr, bytes)
        return Reply(
            done.exit_status, done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
        )

    async def _agent_keys(self) -> Any:
        if not self._agent:
            return None
        try:
            return list(await self._agent.get_keys()) or None
        except (OSError, ValueError) as error:
            raise KubeupError(
                f"the SSH agent does not answer ({error}); start it, or unset SSH_AUTH_SOCK"
            ) from None

    async def _tunnel(self) -> asyncssh.SSHClientConnection | None:
        if not self._bastion or not self._bastion_options:
            return None
        # Trouble with the bastion says nothing about the host behind it, so the error's class changes.
        try:
            async with self._bastion_lock:
                return await self._connect(self._bastion, self._bastion_options, None)
        except NoAnswer as error:
            raise NotYet(f"bastion: {error}") from None
        except KubeupError as error:
            raise KubeupError(f"bastion: {error}") from None

    async def _connect(
        self, login: Login, options: dict[str, Any], tunnel: asyncssh.SSHClientConnection | None
    ) -> asyncssh.SSHClientConnection:
        if (known := self._open.get(login)) and not known.is_closed():
            return known
        where = f"{login.address} port {login.port}"
        if not options["client_keys"]:
            options = options | {"client_keys": await self._agent_keys()}
        try:
            self._open[login] = await asyncssh.connect(
                login.address,
                login.port,
                tunnel=tunnel,
                username=login.user,
                known_hosts=([asyncssh.import_public_key(login.host_key)], [], []),
                server_host_key_algs=[login.host_key.split()[0]],
                connect_timeout=_DIAL_SECONDS,
                keepalive_interval=10,
                **options,
            )
        except asyncssh.HostKeyNotVerifiable, asyncssh.KeyExchangeFailed:
            raise WrongHostKey(
                f"{where} does not have this hostKey; if the machine was reinstalled, "
                f"fetch its new one with `ssh-keyscan -t ed25519 -p {login.port} {login.address}`"
            ) from None
        except asyncssh.PermissionDenied:
            raise KubeupError(
                f"{where} does not let {login.user} in; "
                "check user, and sshPrivateKey, sshPassword or `ssh-add -l`"
            ) from None
        except (OSError, asyncssh.Error) as error:
            if isinstance(error, asyncssh.ChannelOpenError) and error.code != asyncssh.OPEN_CONNECT_FAILED:
                raise KubeupError(
                    f"the bastion does not forward to {where}; see its AllowTcpForwarding"
                ) from None
            raise NoAnswer(f"{where} does not answer SSH: {str(error) or 'timed out'}") from None
        return self._open[login]
