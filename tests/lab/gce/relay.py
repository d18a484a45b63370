"""Joins two sockets."""

import socket
from contextlib import suppress
from threading import Thread


def relay(one: socket.socket, other: socket.socket) -> None:
    def pump(source: socket.socket, target: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_WR)

    with one, other:
        one.settimeout(None)
        back = Thread(target=pump, args=(other, one), daemon=True)
        back.start()
        pump(one, other)
        back.join()
