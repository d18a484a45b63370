"""Progress lines, and waits that have a deadline."""

import sys
from collections.abc import Callable
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_delay, wait_exponential

from kubeup.errors import KubeupError, NotYet

T = TypeVar("T")


class DeadlinePassed(KubeupError):
    pass


def progress(text: str) -> None:
    """One line, which Pulumi shows live beside the step and keeps in its state."""
    sys.stderr.write(text[:1000] + "\n")
    sys.stderr.flush()


def wait_until(check: Callable[[], T], what: str, seconds: float, *, interval: float = 1.0) -> T:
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
