"""Fixtures that every test folder shares."""

import os
import signal
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.lab import tools
from tests.lab.lab import Lab
from tests.lab.sandbox import unavailable


@pytest.fixture(scope="session", autouse=True)
def programs() -> Iterator[Path]:
    """Puts the pinned programs (pulumi, talosctl, kubeadm...) first on PATH."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(tools.install()), prepend=os.pathsep)
        yield tools.BIN


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_reaches_children() -> None:
    """A shell's background job ignores SIGINT, and so would every process that a test interrupts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def needs_lab() -> None:
    """For tests that make their own `Lab()`."""
    if reason := unavailable():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture
def lab(needs_lab: None) -> Iterator[Lab]:
    with Lab() as new:
        yield new


@pytest.fixture(scope="module")
def module_lab(needs_lab: None) -> Iterator[Lab]:
    """One lab for all the tests of a file."""
    with Lab() as new:
        yield new
