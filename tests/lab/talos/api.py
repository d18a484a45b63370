"""The Talos API's message classes, read from the talosctl under test.

A Go program embeds each .proto file as a serialized descriptor, so nothing is vendored and the
messages always match the client.
"""

import functools
import mmap

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, wrappers_pb2

from tests.lab import tools

FILES = ("machine/machine.proto", "v1alpha1/state.proto", "v1alpha1/meta.proto")
SYNTAX_TAG = 0x62  # field 12, the last one in a descriptor


def _descriptor(binary, name):
    """A descriptor opens with its name (field 1), then its package (field 2)."""
    if name == descriptor_pb2.DESCRIPTOR.name:  # proto2: no syntax field marks its end
        return descriptor_pb2.FileDescriptorProto.FromString(descriptor_pb2.DESCRIPTOR.serialized_pb)
    start = at = binary.find(bytes([0x0A, len(name)]) + name.encode() + b"\x12", 0)
    if start < 0:
        raise LookupError(f"talosctl does not embed {name}")
    tag = None
    while tag != SYNTAX_TAG:  # every top-level field in use is length-delimited
        tag, at, size, shift = binary[at], at + 1, 0, 0
        while binary[at] & 0x80:
            size, shift, at = size | (binary[at] & 0x7F) << shift, shift + 7, at + 1
        at += 1 + (size | binary[at] << shift)
    return descriptor_pb2.FileDescriptorProto.FromString(binary[start:at])


@functools.cache
def pool():
    found, seen = descriptor_pool.DescriptorPool(), set()

    def add(binary, name):
        if name not in seen:
            seen.add(name)
            descriptor = _descriptor(binary, name)
            for dependency in descriptor.dependency:
                add(binary, dependency)
            found.Add(descriptor)

    with (
        (tools.BIN / "talosctl").open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as binary,
    ):
        for name in FILES:
            add(binary, name)
    return found


def message(name):
    return message_factory.GetMessageClass(pool().FindMessageTypeByName(name))


def field(number, value):
    """One length-delimited field, for the resource specs whose descriptors talosctl does not embed."""
    first = wrappers_pb2.BytesValue(
        value=value.encode() if isinstance(value, str) else value
    ).SerializeToString()
    return bytes([number << 3 | 2]) + first[1:]
