"""Reads from a node's gRPC API. A talosctl process for each read would cost ten times as much."""

import asyncio
import socket
import ssl
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

from cryptography import x509
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from grpclib.client import Channel
from grpclib.const import Cardinality, Status
from grpclib.encoding.base import CodecBase
from grpclib.exceptions import GRPCError, ProtocolError, StreamTerminatedError

from kubeup.talosctl.cli import Refused, Unavailable, pipe
from kubeup.talosctl.keys import Keys

PORT = 50000
_FINAL = (Status.PERMISSION_DENIED, Status.UNAUTHENTICATED, Status.INVALID_ARGUMENT)


class Message:
    """A protobuf message, by field number."""

    def __init__(self, data: bytes) -> None:
        self._fields: dict[int, list[Any]] = defaultdict(list)
        for field in iter(UnknownFieldSet(Empty.FromString(data))):
            self._fields[field.field_number].append(field.data)

    def all(self, number: int) -> list[Message]:
        return [Message(data) for data in self._fields[number]]

    def __getitem__(self, number: int) -> Message:
        return Message(b"".join(self._fields[number]))

    def texts(self, number: int) -> list[str]:
        return [data.decode(errors="replace") for data in self._fields[number]]

    def text(self, number: int) -> str:
        return "".join(self.texts(number))

    def number(self, number: int) -> int:
        return int(sum(self._fields[number]))


def request(*texts: str) -> bytes:
    """A message with these short strings as its first fields."""
    return b"".join(bytes([n << 3 | 2, len(text)]) + text.encode() for n, text in enumerate(texts, 1))


class _Bytes(CodecBase):
    __content_subtype__ = "proto"

    def encode(self, message: Any, message_type: Any) -> bytes:
        return bytes(message)

    def decode(self, data: bytes, message_type: Any) -> Message:
        return Message(data)


@cache
def _context(keys: Keys | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["h2"])
    # The cluster's CA identifies a node. Its certificate lags behind a change of address.
    context.check_hostname = False
    if keys is None:  # a node in maintenance mode has no CA
        context.verify_mode = ssl.CERT_NONE
        return context
    context.load_verify_locations(cadata=keys.authority("os")["crt"])
    with pipe(keys.admin["crt"]) as certificate, pipe(keys.admin["key"]) as key:
        context.load_cert_chain(f"/dev/fd/{certificate}", f"/dev/fd/{key}")
    return context


def certificate(host: str, port: int = PORT, timeout: float = 3) -> x509.Certificate | None:
    """What the API there identifies itself with, if anything answers."""
    try:
        with socket.create_connection((host, port), timeout) as raw:
            raw.settimeout(5)  # it is there, and may be busy
            with _context(None).wrap_socket(raw) as tls:
                return x509.load_der_x509_certificate(tls.getpeercert(binary_form=True) or b"")
    except OSError, ValueError:
        return None


def call(host: str, port: int, keys: Keys | None, calls: Sequence[tuple[str, bytes]]) -> list[list[Message]]:
    """The replies to each (method, request), over one connection."""

    async def replies(channel: Channel, method: str, body: bytes) -> list[Message]:
        # On the wire, a single reply is a stream of one.
        async with channel.request(method, Cardinality.UNARY_STREAM, bytes, Message) as stream:
            await stream.send_message(body, end=True)
            return [reply async for reply in stream]

    async def all_replies() -> list[list[Message]]:
        channel = Channel(host, port, ssl=_context(keys), codec=_Bytes())
        try:
            async with asyncio.timeout(15):
                return [await replies(channel, *one) for one in calls]
        finally:
            channel.close()

    try:
        return asyncio.run(all_replies())
    except GRPCError as error:
        raise (Refused if error.status in _FINAL else Unavailable)(
            error.message or error.status.name
        ) from None
    except OSError, StreamTerminatedError, ProtocolError:
        raise Unavailable(f"{host} does not answer") from None
