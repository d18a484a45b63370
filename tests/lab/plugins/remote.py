"""remote.Command's SSH session: one connection and one exec request for each operation."""

import asyncio
import os
import signal
import socket
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from threading import Event
from typing import Any

import asyncssh
from asyncssh.packet import String

from tests.lab.plugins.streams import Streams
from tests.lab.plugins.wire import FailedError, Properties


class _Login(asyncssh.SSHClient):
    """Gives the password to every keyboard-interactive prompt."""

    def __init__(self, password: str | None) -> None:
        self._password, self._tried = password, False

    def kbdint_auth_requested(self) -> str | None:
        tried, self._tried = self._tried, True
        return None if tried or self._password is None else ""

    def kbdint_challenge_received(self, name: str, instructions: str, lang: str, prompts: Any) -> list[str]:
        return [self._password or ""] * len(prompts)


class Remote:
    def __init__(self, connection: Properties, cancelled: Event, show: Callable[..., None]) -> None:
        self._target, self._cancelled, self._show = connection, cancelled, show
        self._open = AsyncExitStack()

    async def run(
        self, command: str, stdin: str, env: dict[str, str], previous: dict[str, str], streams: Streams
    ) -> str | None:
        """Returns why the command failed, if it did."""
        async with self._open:
            ssh = await self._connect()
            session = _Session(streams, env, previous, self._show)
            try:
                channel, _ = await ssh.create_session(lambda: session, command, encoding=None)
            except asyncssh.Error as error:
                return str(error)
            if not channel.is_closing():
                channel.write(stdin.encode())
                channel.write_eof()
            await channel.wait_closed()
        if killed := channel.get_exit_signal():
            return f"Process exited with status {128 + _signal_number(killed[0])} from signal {killed[0]}"
        if (status := channel.get_exit_status()) is None:
            return "wait: remote command exited without exit status or exit signal"
        return f"Process exited with status {status}" if status else None

    async def _connect(self) -> asyncssh.SSHClientConnection:
        target, proxy = self._target, self._target.get("proxy")
        if not proxy:
            return await self._dial(target)
        options = await self._options(target)
        try:
            bastion = await self._dial(proxy)
            return await self._retry(target, lambda: self._login(target, tunnel=bastion, **options))
        except FailedError as error:
            raise FailedError(f"proxy: {error}") from None

    async def _dial(self, to: Properties) -> asyncssh.SSHClientConnection:
        options = await self._options(to)

        async def attempt() -> asyncssh.SSHClientConnection:
            address = to["host"], to["port"]
            try:  # perDialTimeout covers this much, and not the handshake
                connected = socket.create_connection(address, to["perDialTimeout"] or None)
            except OSError as error:
                cause = (
                    "i/o timeout" if isinstance(error, TimeoutError) else f"connect: {error.strerror}".lower()
                )
                raise OSError(f"dial tcp {to['host']}:{to['port']}: {cause}") from None
            return await self._login(to, sock=connected, **options)

        return await self._retry(to, attempt)

    async def _login(self, to: Properties, **options: Any) -> asyncssh.SSHClientConnection:
        try:
            return await self._open.enter_async_context(asyncssh.connect(to["host"], to["port"], **options))
        except asyncssh.HostKeyNotVerifiable:
            cause = "ssh: host key mismatch"
        except asyncssh.PermissionDenied:
            cause = "ssh: unable to authenticate, no supported methods remain"
        except asyncssh.Error as error:
            cause = str(error)
        raise OSError(f"ssh: handshake failed: {cause}")

    async def _retry[T](self, to: Properties, attempt: Callable[[], Awaitable[T]]) -> T:
        failures, pause, limit = 0, 0.1, to["dialErrorLimit"]
        while not self._cancelled.is_set():
            try:
                return await attempt()
            except OSError as error:
                failures += 1
                if 0 <= limit < failures:
                    raise FailedError(f"after {failures} failed attempts: {error}") from None
                self._show(f"Dial {failures}/{limit if limit >= 0 else 'inf'} failed: retrying")
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, 5)
        raise FailedError("context canceled")

    async def _options(self, to: Properties) -> dict[str, Any]:
        keys: list[Any] = []
        options: dict[str, Any] = {"known_hosts": None}
        try:
            if "privateKey" in to:
                keys = [asyncssh.import_private_key(to["privateKey"], to.get("privateKeyPassword"))]
            if "hostKey" in to:
                options["known_hosts"] = [asyncssh.import_public_key(to["hostKey"])], [], []
                options["server_host_key_algs"] = [to["hostKey"].split()[0]]
        except (asyncssh.KeyImportError, asyncssh.KeyEncryptionError) as error:
            raise FailedError(f"ssh: no key found: {error}") from None
        if path := to.get("agentSocketPath") or os.environ.get("SSH_AUTH_SOCK"):
            agent = await self._open.enter_async_context(asyncssh.SSHAgentClient(path))
            try:
                held = await agent.get_keys()
            except (OSError, ValueError) as error:
                raise FailedError(f"dial unix {path}: connect: {error}") from None
            keys = keys or list(held)  # Go tries each method once, so a rejected privateKey hides the agent
        order = ["password", "keyboard-interactive"]
        order.insert(0 if "privateKey" in to else 2, "publickey")
        return options | {
            "username": to["user"],
            "password": to.get("password"),
            "client_keys": keys or None,
            "client_factory": lambda: _Login(to.get("password")),
            "preferred_auth": order,
            "agent_path": None,
            "config": None,
            "login_timeout": 0,
        }


class _Session(asyncssh.SSHClientSession[bytes]):
    def __init__(
        self, streams: Streams, env: dict[str, str], previous: dict[str, str], show: Callable[..., None]
    ) -> None:
        self._streams, self._env, self._previous, self._show = streams, env, previous, show

    def connection_made(self, chan: Any) -> None:
        # asyncssh never asks whether the server accepted a variable. The real plugin does.
        request = chan._make_request

        async def after_environment(*args: bytes) -> Any:
            for name, value in (self._env | self._previous).items():
                if not await request(b"env", String(name), String(value)):
                    if name in self._env:
                        raise FailedError(f"could not set environment variable {name}: ssh: setenv failed")
                    self._show(
                        f"Unable to set '{name}'. This only works if your SSH server accepts it.", True
                    )
            return await request(*args)

        chan._make_request = after_environment

    def data_received(self, data: bytes, datatype: int | None) -> None:
        self._streams.feed("stderr" if datatype else "stdout", data)


def _signal_number(name: str) -> int:
    return int(getattr(signal, f"SIG{name}", 0))
