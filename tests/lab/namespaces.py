"""Runs Python code inside other Linux namespaces."""

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread

CLONE_FS = 0x200


def inside[T](namespaces: list[int], function: Callable[[], T]) -> T:
    """Call `function` on a thread that has joined these open namespace files.

    Sockets, threads and processes that it makes stay in them; the rest of this process is unaffected.
    """
    libc = ctypes.CDLL(None, use_errno=True)
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            # A thread may change its mount namespace only once it has a root directory of its own.
            if libc.unshare(CLONE_FS) or any(libc.setns(namespace, 0) for namespace in namespaces):
                raise OSError(ctypes.get_errno(), f"cannot enter the lab: {os.strerror(ctypes.get_errno())}")
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
    return outcome.result()
