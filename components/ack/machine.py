"""One host, as seen through host/attach.sh."""

import io
import json
import re
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any, Self
from urllib.parse import urlencode

import requests

from kubeup.ack import script
from kubeup.ack.connection import NoAnswer, Reply, Ssh, WrongHostKey
from kubeup.ack.roster import Login
from kubeup.errors import KubeupError, NotYet
from kubeup.kube import nodes
from kubeup.kube.client import ApiBusy, ApiRefusal, ApiUnreachable, Kube, Object
from kubeup.step.wait import DeadlinePassed, wait_until

_RESPONSE = re.compile(r"HTTP/1\.[01] (?P<status>\d{3}).*?\r\n\r\n(?P<body>.*)", re.DOTALL)
_COMMAND_SECONDS = 420  # `clean` may have to wait for containers to stop


class Vanished(KubeupError):
    """Nothing answers at the host's address, or another machine does."""


@dataclass(frozen=True)
class State:
    """What `attach.sh look` prints; empty if it does not."""

    identity: str = ""  # the instance ID that the metadata service gives now
    running: str = ""
    kubeconfig: str = ""
    # The stamp, written before the first change:
    phase: str = ""
    owner: str = ""
    cluster: str = ""
    pool: str = ""
    instance: str = ""
    settings: str = ""
    # The last job, until it is acknowledged:
    stage: str = ""
    code: str = ""
    message: str = ""

    @classmethod
    def read(cls, text: str) -> Self:
        """Skips whatever else a login script prints."""
        known = {field.name for field in fields(cls)}
        pairs = (line.partition("=") for line in text.split("\n"))
        return cls(**{key: value for key, _, value in pairs if key in known})


class Machine:
    """Every call may be repeated, and is if the connection drops. Errors name the host."""

    def __init__(self, ssh: Ssh, name: str, login: Login, patience: float) -> None:
        self.name, self.login = name, login
        self._ssh, self._patience, self._uploaded = ssh, patience, False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._ssh.close(self.login)

    def _as_root(self, code: str, stdin: bytes) -> Reply:
        return self._ssh.run(self.login, script.as_root(self.login.user, code), stdin, _COMMAND_SECONDS)

    def _try(self, words: tuple[str, ...], stdin: bytes) -> Reply:
        if not self._uploaded and (upload := self._as_root(script.UPLOAD, script.archive())).status:
            said = (upload.stderr or upload.stdout).strip()[-300:]
            raise KubeupError(
                f"{self.login.user} cannot act as root ({said}); allow it sudo without a password"
            )
        self._uploaded = False  # if this breaks off, the host may have rebooted
        reply = self._as_root(script.call(*words), stdin)
        if reply.status == 127 and "attach.sh: No such file" in reply.stderr:
            raise NoAnswer("it has rebooted")
        self._uploaded = words != ("clean",)
        return reply

    def call(self, *words: str, stdin: bytes = b"") -> Reply:
        try:
            with suppress(NotYet):  # patience counts from the first failure, however long the call took
                if self._patience:
                    return self._try(words, stdin)
            return wait_until(lambda: self._try(words, stdin), "SSH", self._patience)
        except KubeupError as error:
            cause = error.__context__ if isinstance(error, DeadlinePassed) else error
            kind = Vanished if isinstance(cause, NoAnswer | WrongHostKey) else KubeupError
            raise kind(f"{self.name}: {error if self._patience else cause}") from None

    def run(self, *words: str, stdin: bytes = b"") -> str:
        reply = self.call(*words, stdin=stdin)
        if reply.status:
            raise KubeupError(f"{self.name}: stage {words[0]}: {reply.stderr.strip()[-500:]}")
        return reply.stdout

    def look(self) -> State:
        return State.read(self.run("look"))

    def identify(self, job: bytes) -> State:
        return State.read(self.run("identify", stdin=job))

    def wait(self, seconds: int) -> State:
        return State.read(self.run("wait", str(seconds)))


class Kubelet(Kube):
    """The API server, with the rights of one node. Its key stays on the host."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine

    def request(self, method: str, path: str, **options: Any) -> requests.Response:
        query = f"?{urlencode(options['params'])}" if "params" in options else ""
        body = json.dumps(options["json"]).encode() if "json" in options else b""
        reply = self._machine.call("kube", method, path + query, stdin=body)
        found = _RESPONSE.search(reply.stdout)  # a login script may print before it
        if not found:
            cause = reply.stderr.strip().rpartition("\n")[2][-300:] or "no answer"
            raise ApiUnreachable(f"the API server cannot be reached with kubelet's credentials: {cause}")
        status, text = int(found["status"]), found["body"]
        if status >= 300:
            refusal = ApiBusy if status == 429 or status >= 500 else ApiRefusal
            raise refusal(status, f"the API server answers {status}: {' '.join(text.split())[:300]}")
        response = requests.Response()
        response.status_code, response.raw = status, io.BytesIO(text.encode())
        try:
            response.json()
        except ValueError:
            raise ApiUnreachable("the API server's answer was cut short") from None
        return response

    def node(self) -> Object | None:
        """None if the cluster does not know this host, or no longer accepts its certificate."""
        try:
            return self.get(nodes.path("NODE"))
        except ApiRefusal as refusal:
            if refusal.status != 401:
                raise
            return None
