"""The resolver that VMs find at the metadata server's address."""

import socket
import socketserver
from collections.abc import Callable

HEADER = 12
TYPE_A = b"\0\1"


class Resolver(socketserver.ThreadingUDPServer):
    daemon_threads = True

    def __init__(self, address: str, lookup: Callable[[str], str | None]) -> None:
        super().__init__((address, 53), _Query)
        self.lookup = lookup


class _Query(socketserver.DatagramRequestHandler):
    server: Resolver

    def handle(self) -> None:
        header, labels = self.rfile.read(HEADER), []
        while size := self.rfile.read(1)[0]:
            labels.append(self.rfile.read(size).decode().lower())
        kind = self.rfile.read(4)[:2]
        question, address = self.packet[HEADER : self.rfile.tell()], self.server.lookup(".".join(labels))
        # A pointer to the question's name; type A, class IN; 30 s to live; four bytes.
        answer = (
            b"\xc0\x0c\0\1\0\1\0\0\0\x1e\0\4" + socket.inet_aton(address)
            if address and kind == TYPE_A
            else b""
        )
        flags = b"\x81\x80" if address else b"\x81\x83"  # found, or no such name
        self.wfile.write(header[:2] + flags + bytes([0, 1, 0, bool(answer), 0, 0, 0, 0]) + question + answer)
