"""Progress lines, and waits that have a deadline."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_delay, wait_exponential

from kubeup.errors import KubeupError, NotYet

_room = 100_000  # the next update gets these lines in one variable, which Linux limits to 128 KiB


class DeadlinePassed(KubeupError):
    pass


def progress(text: str) -> None:
    """One line, which Pulumi shows live beside the step and keeps in its state."""
    global _room
    _room -= len(line := text[:1000] + "\n")
    if _room > 0:
        sys.stderr.write(line)
        sys.stderr.flush()


def notice(lines: list[str]) -> None:
    """Lines that outlast the step: Pulumi wipes its output, but ends with what its plugin wrote to stderr."""
    for line in lines:
        progress(line)
    # The plugin is our parent. Only Linux has this path.
    with suppress(OSError), Path(f"/proc/{os.getppid()}/fd/2").open("a") as diagnostics:
        diagnostics.writelines(f"{line}\n" for line in lines)


def wait_until[T](check: Callable[[], T], what: str, seconds: float, *, interval: float = 1.0) -> T:
    """Calls `check` until it stops raising NotYet, and shows each new reason once."""
    shown: set[str] = set()

    def show(state: RetryCallState) -> None:
        reason = str(state.outcome and state.outcome.exception())
        if reason not in shown and len(shown) < 100:
            shown.add(reason)
            progress(f"waiting for {what}: {reason}")

    try:
        return Retrying(
            retry=retry_if_exception_type(NotYet),
            stop=stop_after_delay(seconds),
            wait=wait_exponential(multiplier=interval / 4, max=interval),
            before_sleep=show,
            reraise=True,
        )(check)
    except NotYet as reason:
        raise DeadlinePassed(f"gave up waiting for {what} after {seconds:.0f} s: {reason}") from None


def some(names: list[str], most: int = 5) -> str:
    """A list of machines that stays one line long."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
