"""A client for the real terraform-provider-google.

The `tf` package ships protocol 6 messages. Those used here have the same field numbers in protocol 5,
which this provider speaks; only the method names differ.
"""

import os
import subprocess
import tempfile
from typing import Any

import grpc
import msgpack
from tf.gen import tfplugin_pb2 as tf

from tests.lab.gce.control import PROVIDER_TOKEN
from tests.lab.plugins.shape import Shape
from tests.lab.plugins.wire import ANY_SIZE, UNKNOWN, FailedError
from tests.lab.tools import GOOGLE_PROVIDER

HANDSHAKE = {
    "TF_PLUGIN_MAGIC_COOKIE": "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
    "PLUGIN_PROTOCOL_VERSIONS": "5",
    "TF_LOG_SDK": "off",
    "TF_LOG_PROVIDER": "off",
}
MESSAGES = {
    "GetSchema": tf.GetProviderSchema,
    "Configure": tf.ConfigureProvider,
    "ValidateResourceTypeConfig": tf.ValidateResourceConfig,
    "PlanResourceChange": tf.PlanResourceChange,
    "ApplyResourceChange": tf.ApplyResourceChange,
    "ReadResource": tf.ReadResource,
}


def pack(value: Any) -> Any:
    def mark(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: mark(inner) for key, inner in item.items()}
        if isinstance(item, list):
            return [mark(inner) for inner in item]
        return msgpack.ExtType(0, b"\0") if item == UNKNOWN else item

    return tf.DynamicValue(msgpack=msgpack.packb(mark(value)))


def unpack(value: Any) -> Any:
    return msgpack.unpackb(value.msgpack, ext_hook=lambda *_: UNKNOWN)


def steps(path: Any) -> list[str]:
    return [str(getattr(step, step.WhichOneof("selector"))) for step in path.steps]


class Provider:
    def __init__(self, settings: dict[str, str | None]) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the provider
        self._process = subprocess.Popen(
            ["setpriv", "--pdeathsig=KILL", GOOGLE_PROVIDER],
            env=os.environ | HANDSHAKE,
            text=True,
            stdout=subprocess.PIPE,
            stderr=self._log,
        )
        assert self._process.stdout
        socket = self._process.stdout.readline().split("|")[3]
        self._channel = grpc.insecure_channel(f"unix:{socket}", ANY_SIZE)
        self.schema = self.call("GetSchema")
        self.project = settings["project"] or os.environ.get("GOOGLE_PROJECT")
        # A token of its own lets a test break the steps' calls and leave the provider's alone.
        own = {"accessToken": PROVIDER_TOKEN, "addTerraformAttributionLabel": False}
        self.call("Configure", config=pack(Shape(self.schema.provider.block).to_terraform(settings | own)))

    def call(self, method: str, **fields: Any) -> Any:
        message = MESSAGES[method]
        rpc = self._channel.unary_unary(
            f"/tfplugin5.Provider/{method}", message.Request.SerializeToString, message.Response.FromString
        )
        try:
            reply = rpc(message.Request(**fields))
        except grpc.RpcError:
            self._process.wait(10)
            self._log.seek(0)
            panic = self._log.read().decode(errors="replace").rpartition("panic:")[2]
            raise FailedError(f"the provider crashed: {panic[:2000]}") from None
        errors = [
            f"{'.'.join(steps(found.attribute))}: {found.summary} {found.detail}".strip(": ")
            for found in reply.diagnostics
            if found.severity == found.ERROR
        ]
        if errors:
            raise FailedError("; ".join(errors))
        return reply
