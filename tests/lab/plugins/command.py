"""Stand-in for pulumi-command 1.2.1: local.Command and remote.Command, which really run.

Assets, archives, CopyToRemote and local.run are refused, since kubeup uses none of them.
"""

import asyncio
import os
import secrets
import signal
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from threading import Event, Thread, Timer
from typing import IO, Any

from google.protobuf.empty_pb2 import Empty
from pulumi.runtime.proto import provider_pb2 as pb

from tests.lab.plugins.streams import NAMES, Streams
from tests.lab.plugins.wire import (
    UNKNOWN,
    FailedError,
    Plugin,
    Properties,
    differences,
    dump,
    load,
    secret,
    type_of,
)

LOCAL, REMOTE = "command:local:Command", "command:remote:Command"
SHARED = dict.fromkeys(("create", "update", "delete", "stdin", "logging"), str) | {
    "triggers": list,
    "environment": dict,
    "addPreviousOutputInEnv": bool,
}
INPUTS: dict[str, dict[str, Any]] = {
    LOCAL: SHARED | {"interpreter": list, "dir": str},
    REMOTE: SHARED | {"connection": dict},
}
CONNECTION_DEFAULTS = {"port": 22, "user": "root", "dialErrorLimit": 10, "perDialTimeout": 15}


class Command(Plugin):
    version = "1.2.1"

    def __init__(self) -> None:
        self._running: set[Event] = set()

    def Check(self, request: Any, context: Any) -> Any:
        inputs, allowed = load(request.news), INPUTS.get(type_of(request.urn))
        if allowed is None:
            raise FailedError(f"lab: the stand-in has no {type_of(request.urn)}")
        inputs = {name: value for name, value in inputs.items() if value is not None}
        failures = [
            pb.CheckFailure(property=name, reason=reason) for name, reason in _mistakes(inputs, allowed)
        ]
        if "connection" in inputs and not failures:
            inputs["connection"] = secret(_with_defaults(inputs["connection"]))
        return pb.CheckResponse(inputs=dump(inputs), failures=failures)

    def Diff(self, request: Any, context: Any) -> Any:
        old, new = load(request.old_inputs), load(request.news)
        paths = dict(found for name in old | new for found in differences(name, old.get(name), new.get(name)))
        diff = {
            path: pb.PropertyDiff(kind=kind + "_REPLACE" * path.startswith("triggers"))
            for path, kind in paths.items()
        }
        return pb.DiffResponse(
            changes="DIFF_SOME" if diff else "DIFF_NONE", detailedDiff=diff, hasDetailedDiff=True
        )

    def Create(self, request: Any, context: Any) -> Any:
        inputs = load(request.properties)
        if request.preview:
            return pb.CreateResponse(properties=dump(inputs | dict.fromkeys(NAMES, UNKNOWN)))
        streams = self._run(request, inputs.get("create"), inputs, {})
        identity = request.urn.split("::", 3)[3] + secrets.token_hex(4)
        return pb.CreateResponse(id=identity, properties=dump(inputs | streams))

    def Update(self, request: Any, context: Any) -> Any:
        old, inputs = load(request.olds), load(request.news)
        if not request.preview:
            streams = self._run(request, inputs.get("update", inputs.get("create")), inputs, old)
        elif any(inputs.get(name) != value for name, value in load(request.old_inputs).items()):
            streams = dict.fromkeys(NAMES, UNKNOWN)
        else:
            streams = {name: old[name] for name in NAMES}
        return pb.UpdateResponse(properties=dump(inputs | streams))

    def Delete(self, request: Any, context: Any) -> Any:
        saved = load(request.properties)
        self._run(request, saved.get("delete"), saved, saved)
        return Empty()

    def Read(self, request: Any, context: Any) -> Any:
        return pb.ReadResponse(id=request.id, properties=request.properties, inputs=request.inputs)

    def Cancel(self, request: Any, context: Any) -> Any:
        for cancelled in list(self._running):
            cancelled.set()
        return Empty()

    def _run(self, request: Any, command: str | None, inputs: Properties, old: Properties) -> dict[str, str]:
        if command is None:
            return {name: old.get(name, "") for name in NAMES}
        passed_on = NAMES if inputs.get("addPreviousOutputInEnv", True) else ()
        previous = {f"PULUMI_COMMAND_{name.upper()}": old[name] for name in passed_on if old.get(name)}
        show, env = partial(self.show, request.urn), inputs.get("environment", {})
        streams = Streams(command, inputs.get("logging", "stdoutAndStderr"), show)
        self._running.add(cancelled := Event())
        deadline = Timer(request.timeout or 1e9, cancelled.set)
        deadline.start()
        try:
            if type_of(request.urn) == LOCAL:
                return streams.finish(_run_local(command, inputs, env | previous, streams, cancelled))
            from tests.lab.plugins.remote import Remote  # slow to import

            remote = Remote(inputs["connection"], cancelled, show)
            return streams.finish(
                asyncio.run(remote.run(command, inputs.get("stdin", ""), env, previous, streams))
            )
        finally:
            deadline.cancel()
            cancelled.set()
            self._running.discard(cancelled)


def _run_local(
    command: str, inputs: Properties, env: dict[str, str], streams: Streams, cancelled: Event
) -> str | None:
    """Returns why the command failed, if it did."""
    argv, pipe = [*(inputs.get("interpreter") or ["/bin/sh", "-c"]), command], subprocess.PIPE
    try:
        child = subprocess.Popen(
            argv, 0, cwd=inputs.get("dir"), env=os.environ | env, stdin=pipe, stdout=pipe, stderr=pipe
        )
    except OSError as error:
        return f"fork/exec {argv[0]}: {error.strerror}".lower()

    def read(name: str, source: IO[bytes]) -> None:
        while data := source.read(65536):
            streams.feed(name, data)

    def kill_when_cancelled() -> None:
        cancelled.wait()
        child.kill()  # only the direct child, like Go's exec.CommandContext

    readers = [Thread(target=read, args=(name, getattr(child, name))) for name in NAMES]
    for thread in (*readers, Thread(target=kill_when_cancelled)):
        thread.start()
    with child:
        assert child.stdin
        with suppress(BrokenPipeError), child.stdin:
            child.stdin.write(inputs.get("stdin", "").encode())
        for thread in readers:
            thread.join()
    if child.returncode < 0:
        return f"signal: {signal.strsignal(-child.returncode)}".lower()
    return f"exit status {child.returncode}" if child.returncode else None


def _mistakes(inputs: Properties, allowed: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in inputs.items():
        if name not in allowed:
            yield name, "not an input that the stand-in knows"
        elif value != UNKNOWN and not isinstance(value, allowed[name]):
            yield name, f"must be a {allowed[name].__name__}"
    if isinstance(env := inputs.get("environment"), dict) and not all(
        isinstance(v, str) for v in env.values()
    ):
        yield "environment", "values must be strings"
    connection = inputs.get("connection", {})
    if "connection" in allowed and connection != UNKNOWN and "host" not in connection:
        yield "connection", "missing required field 'host'"


def _with_defaults(connection: Any) -> Any:
    if connection == UNKNOWN:
        return connection
    proxy = {"proxy": _with_defaults(connection["proxy"])} if "proxy" in connection else {}
    return CONNECTION_DEFAULTS | connection | proxy


if __name__ == "__main__":
    Command().serve()
