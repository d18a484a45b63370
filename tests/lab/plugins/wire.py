"""What both plugins share: Pulumi's wire values, and the gRPC service."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from google.protobuf.empty_pb2 import Empty
from google.protobuf.json_format import MessageToDict
from google.protobuf.struct_pb2 import Struct
from pulumi.runtime.proto import engine_pb2, engine_pb2_grpc, plugin_pb2, provider_pb2_grpc
from pulumi.runtime.proto import provider_pb2 as pb

from kubeup.once import once

Properties = dict[str, Any]
UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
SIGNATURE, SECRET = "4dabf18193072939515e22adb298388d", "1b47061264138c4ac30d75fd1eb44270"
ANY_SIZE = [("grpc.max_receive_message_length", -1)]


class FailedError(Exception):
    """An operation failed; the engine shows the text."""


def load(struct: Struct) -> Properties:
    """A protobuf Struct as plain Python, with the secret wrappers taken off."""

    def unwrap(value: Any) -> Any:
        if isinstance(value, dict):
            if value.get(SIGNATURE) == SECRET:
                return unwrap(value["value"])
            return {key: unwrap(item) for key, item in value.items() if key not in ("__defaults", "__meta")}
        if isinstance(value, list):
            return [unwrap(item) for item in value]
        return int(value) if isinstance(value, float) and value.is_integer() else value

    return dict(unwrap(MessageToDict(struct)))


def dump(properties: Properties) -> Struct:
    struct = Struct()
    struct.update(properties)
    return struct


def secret(value: Any) -> Properties:
    return {SIGNATURE: SECRET, "value": value}


def type_of(urn: str) -> str:
    return urn.split("::")[2].rpartition("$")[2]


def differences(path: str, old: Any, new: Any) -> Iterator[tuple[str, str]]:
    if isinstance(old, list) and isinstance(new, list):
        for index in range(max(len(old), len(new))):
            yield from differences(
                f"{path}[{index}]", *((items[index:] or [None])[0] for items in (old, new))
            )
    elif isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            step = f".{key}" if key.isidentifier() else f'["{key}"]'
            yield from differences(path + step, old.get(key), new.get(key))
    elif old != new:
        yield path, "ADD" if old is None else "DELETE" if new is None else "UPDATE"


class _ReportFailures(grpc.ServerInterceptor):
    def intercept_service(self, continuation: Any, handler_call_details: Any) -> Any:
        handler = continuation(handler_call_details)
        if handler is None or handler.unary_unary is None:
            return handler

        def call(request: Any, context: Any) -> Any:
            try:
                return handler.unary_unary(request, context)
            except FailedError as error:
                context.abort(grpc.StatusCode.UNKNOWN, str(error))

        return handler._replace(unary_unary=call)


class Plugin(provider_pb2_grpc.ResourceProviderServicer):
    version = ""

    def GetPluginInfo(self, request: Any, context: Any) -> Any:
        return plugin_pb2.PluginInfo(version=self.version)

    def CheckConfig(self, request: Any, context: Any) -> Any:
        return pb.CheckResponse(inputs=request.news)

    def DiffConfig(self, request: Any, context: Any) -> Any:
        return pb.DiffResponse()

    def Configure(self, request: Any, context: Any) -> Any:
        # Without acceptSecrets the engine makes an output secret when the input of that name is,
        # and no other (not stdout). The real plugins apply the same rule themselves.
        return pb.ConfigureResponse(supportsPreview=True)

    def Cancel(self, request: Any, context: Any) -> Any:
        return Empty()

    @once
    def _engine(self) -> Any:
        return engine_pb2_grpc.EngineStub(grpc.insecure_channel(sys.argv[-1]))

    def show(self, urn: str, message: str, warning: bool = False) -> None:
        """Put a status line, or a warning, beside the resource in the CLI."""
        severity = engine_pb2.WARNING if warning else engine_pb2.INFO
        try:
            self._engine.Log(
                engine_pb2.LogRequest(severity=severity, message=message, urn=urn, ephemeral=not warning)
            )
        except grpc.RpcError:
            return  # the engine was killed; the command carries on

    def serve(self) -> None:
        server = grpc.server(ThreadPoolExecutor(1024), interceptors=[_ReportFailures()], options=ANY_SIZE)
        provider_pb2_grpc.add_ResourceProviderServicer_to_server(self, server)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        print(port, flush=True)  # the whole handshake
        server.wait_for_termination()
