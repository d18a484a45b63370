"""A running command's output, captured and shown the way pulumi-command does."""

import json
from collections.abc import Callable

from tests.lab.plugins.wire import FailedError

NAMES = ("stdout", "stderr")
LONGEST_LINE = 64 * 1024


class Streams:
    def __init__(self, command: str, logging: str, show: Callable[[str], None]) -> None:
        self._command, self._show = command, show
        self._shown = NAMES if logging == "stdoutAndStderr" else (logging,)
        self._chunks: list[tuple[str, bytes]] = []
        self._unfinished = dict.fromkeys(NAMES, b"")
        self._overlong = False

    def feed(self, name: str, data: bytes) -> None:
        self._chunks.append((name, data))
        if name in self._shown:
            *lines, self._unfinished[name] = (self._unfinished[name] + data).split(b"\n")
            self._overlong |= any(len(line) > LONGEST_LINE for line in (*lines, self._unfinished[name]))
            for line in lines:
                self._show(line.decode(errors="replace"))

    def finish(self, failure: str | None) -> dict[str, str]:
        for rest in filter(None, self._unfinished.values()):
            self._show(rest.decode(errors="replace"))
        if self._overlong:
            raise FailedError("lab: the real plugin would hang here, on a logged line of over 64 KiB")
        if failure:
            raise FailedError(
                f"{failure}: running {json.dumps(self._command, ensure_ascii=False)}:\n{self._text(*NAMES)}"
            )
        return {name: self._text(name).removesuffix("\n") for name in NAMES}

    def _text(self, *names: str) -> str:
        return b"".join(data for name, data in self._chunks if name in names).decode(errors="replace")
