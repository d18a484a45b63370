"""Commands running in the lab, and waiting for things."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


def eventually[T](
    probe: Callable[[], T | None], what: str = "", timeout: float = 120, interval: float = 0.1
) -> T:
    """Poll until `probe` returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what or probe}")
        time.sleep(interval)
    return found


@dataclass(frozen=True)
class Result:
    returncode: int
    stdout: str
    stderr: str

    @property
    def output(self) -> str:
        return self.stdout + self.stderr

    def json(self) -> Any:
        return json.loads(self.stdout)


class CommandFailedError(AssertionError):
    pass


@dataclass
class Job:
    """A command in a session of its own, writing to two files."""

    argv: list[str]
    process: subprocess.Popen[bytes]
    stdout: Path
    stderr: Path
    proc: int  # the machine's /proc, which threads inside the lab cannot reach by name

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    @property
    def output(self) -> str:
        """Both streams so far."""
        return "".join(self._streams())

    def wait(self, timeout: float = 900, check: bool = True) -> Result:
        try:
            result = Result(self.process.wait(timeout), *self._streams())
        except subprocess.TimeoutExpired:
            self.kill()
            raise self._failure(f"ran for over {timeout:g} s") from None
        if check and result.returncode:
            raise self._failure(f"exited with {result.returncode}")
        return result

    def wait_for(self, text: str, timeout: float = 300) -> None:
        """Return once the command has printed `text`."""
        with contextlib.suppress(TimeoutError):
            eventually(lambda: not self.running or text in self.output, timeout=timeout, interval=0.05)
        if text not in self.output:
            raise self._failure(f"never printed {text!r}")

    def interrupt(self) -> None:
        """Press Ctrl-C."""
        os.killpg(self.process.pid, signal.SIGINT)

    def kill(self) -> None:
        """SIGKILL the command and all it started, as when its machine dies."""
        if self.running:  # once it is reaped, its number may be somebody else's
            for _ in range(3):  # again, for children forked meanwhile
                for pid in map(int, filter(str.isdigit, os.listdir(self.proc))):  # noqa: PTH208
                    with contextlib.suppress(ProcessLookupError):
                        if os.getsid(pid) == self.process.pid:
                            os.kill(pid, signal.SIGKILL)
            self.process.wait()

    def _streams(self) -> tuple[str, str]:
        return self.stdout.read_text(errors="replace"), self.stderr.read_text(errors="replace")

    def _failure(self, how: str) -> CommandFailedError:
        return CommandFailedError(f"`{shlex.join(self.argv)}` {how}:\n{self.output[-20_000:]}")
