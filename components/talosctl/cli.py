"""Runs talosctl. Keys and configs reach it through pipes, so they touch neither the disk nor argv."""

import os
import re
import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache

from kubeup.errors import KubeupError, NotYet
from kubeup.versions import numbers

INSTALL = "get one that matches your Talos version from https://github.com/siderolabs/talos/releases"
_PASSING = re.compile(r"code = (Unavailable|DeadlineExceeded|ResourceExhausted|Internal|FailedPrecondition)")
_SLOTS = threading.BoundedSemaphore(16)  # each process takes about 60 MB


class Refused(KubeupError):
    """talosctl or the node said no."""


class Unavailable(NotYet):
    """The node is down, busy or still starting."""


@dataclass(frozen=True)
class Piped:
    """An argument that talosctl reads as a file."""

    text: str = field(repr=False)
    prefix: str = ""


@contextmanager
def pipe(text: str) -> Iterator[int]:
    """A file descriptor from which the text can be read once."""
    reader, writer = os.pipe()

    def feed() -> None:
        with suppress(BrokenPipeError), os.fdopen(writer, "wb") as file:
            file.write(text.encode())

    threading.Thread(target=feed, daemon=True).start()
    try:
        yield reader
    finally:
        os.close(reader)


def redacted(message: str) -> str:
    """Talos quotes configs in its errors: as a diff, as the YAML around unknown keys, or in backticks."""
    message = re.split(r"(?i)\s*\bdiff:", message)[0]
    lead, unknown, keys = message.partition("unknown keys found during decoding:")
    names = re.findall(r"^[ -]*([\w./-]+):(?: |$)", re.sub(r"(?s): [|>].*", ":", keys), re.MULTILINE)
    message = f"{lead}unknown key {'.'.join(names[:8])}" if unknown else lead
    message = re.sub(r"(?s)`.*?`", "a value", re.sub(r"\d+ errors? occurred:|rpc error: ", "", message))
    return " ".join(message.replace("\t* ", "").split())[:600]


def run(*arguments: str | Piped, timeout: float | None = 60, attended: bool = False) -> tuple[str, str]:
    """Its standard output and error, which may hold secrets. `attended` gives it the terminal instead."""
    # Nodes are probed and read directly, so talosctl must not take another way.
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    with _SLOTS, ExitStack() as stack:
        argv, descriptors = ["talosctl"], []
        for argument in arguments:
            if isinstance(argument, Piped):
                descriptors.append(stack.enter_context(pipe(argument.text)))
                argument = f"{argument.prefix}/dev/fd/{descriptors[-1]}"
            argv.append(argument)
        try:
            done = subprocess.run(
                argv,
                pass_fds=descriptors,
                env=environment,
                stdin=None if attended else subprocess.DEVNULL,
                capture_output=not attended,
                encoding="utf-8",
                errors="replace",
                timeout=timeout,
            )
        except FileNotFoundError:
            raise KubeupError(f"talosctl is not on PATH; {INSTALL}") from None
        except subprocess.TimeoutExpired:
            raise Unavailable(f"talosctl {argv[1]} took over {timeout:.0f} s") from None
    if done.returncode:
        message = redacted(done.stderr or "") or f"talosctl {argv[1]} failed"
        raise (Unavailable if _PASSING.search(message) else Refused)(message)
    return done.stdout, done.stderr


@cache
def version() -> str:
    found = re.search(r"\bv(\d+\.\d+\.\d+)", run("version", "--client")[0])
    if not found:
        raise KubeupError(f"talosctl does not say its version; {INSTALL}")
    return found[1]


def require(oldest: str, purpose: str) -> None:
    """`oldest` is a version; only its major and minor numbers count."""
    if numbers(version())[:2] < (needed := numbers(oldest)[:2]):
        raise KubeupError(f"talosctl is {version()}, and {purpose} needs 1.{needed[1]} or later; {INSTALL}")
