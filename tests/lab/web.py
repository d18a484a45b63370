"""A small HTTP server for stand-in services: one function from a request to a response."""

import json
import socket
import ssl
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    host: str
    path: str  # still percent-encoded
    query: dict[str, str]
    headers: Message
    body: bytes
    client: str

    def json(self) -> Any:
        return json.loads(self.body or "{}")


@dataclass
class Response:
    body: Any = b""  # bytes, text, a file's Path, or anything else as JSON
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    truncated: bool = False  # promise the whole body, send half and hang up
    takeover: Callable[[socket.socket], None] | None = None  # gets the connection after the headers


App = Callable[[Request], Response]


class Server(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, address: tuple[str, int], app: App, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(address, _Handler)
        self.app = app
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def server_bind(self) -> None:
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)  # HTTPServer's own would look its name up
        self.server_address = self.socket.getsockname()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # clients get killed here all the time
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 120

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def answer(self) -> None:
        url = urlsplit(self.path)
        host = self.headers.get("Host", "").partition(":")[0]
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        request = Request(
            self.command, host, url.path, query, self.headers, self._body(), self.client_address[0]
        )
        try:
            response = self.server.app(request)
        except Exception:
            print(time.strftime("%X"), "a stand-in failed on", self.command, self.path, file=sys.stderr)
            traceback.print_exc()
            response = Response(traceback.format_exc(), 500)
        self._send(response)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def _body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def _send(self, response: Response) -> None:
        body, kind = response.body, "application/octet-stream"
        if isinstance(body, str):
            body, kind = body.encode(), "text/plain"
        elif not isinstance(body, bytes | Path):
            body, kind = json.dumps(body).encode(), "application/json"
        size = body.stat().st_size if isinstance(body, Path) else len(body)
        self.send_response(response.status)
        for name, value in ({"Content-Type": kind, "Content-Length": str(size)} | response.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if response.truncated or response.takeover:
            self.close_connection = True
            size //= 2
        if response.takeover:
            response.takeover(self.connection)
        elif self.command == "HEAD":
            pass
        elif isinstance(body, Path):
            with body.open("rb") as file:
                while chunk := file.read(min(size, 1 << 20)):
                    self.wfile.write(chunk)
                    size -= len(chunk)
        else:
            self.wfile.write(body[:size])
