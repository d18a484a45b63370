"""Which machines a component holds. A machine is its instance ID, whatever its name or address."""

import base64
import json
import zlib
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Self

from kubeup.ack.config import Bastion, Host
from kubeup.errors import KubeupError

# A step's result comes back to it in one environment variable, which Linux limits to 128 KiB.
_MAX_PACKED = 120_000


def pack(value: Any) -> str:
    packed = base64.b64encode(zlib.compress(json.dumps(value, sort_keys=True).encode())).decode()
    if len(packed) > _MAX_PACKED:
        raise KubeupError("too many hosts come and go in one edit; make it in two")
    return packed


def unpack(packed: str) -> Any:
    return json.loads(zlib.decompress(base64.b64decode(packed)))


class Login(NamedTuple):
    address: str
    port: int
    user: str
    host_key: str

    @classmethod
    def of(cls, host: Host | Bastion) -> Self:
        assert host.port and host.user, "take the host from AckConfig.host"
        return cls(host.address, host.port, host.user, host.host_key)


@dataclass(frozen=True)
class Member:
    name: str
    instance: str
    login: Login
    checked: str  # a digest of the settings with which it was last looked at
    revision: int  # the roster's, at that time: an edit that failed and was undone is still a change


@dataclass(frozen=True)
class Roster:
    owner: str  # stamped on each host; it stays as first chosen, so a stack can be renamed
    revision: int = 0
    members: list[Member] = field(default_factory=list)
    leaving: list[Member] = field(default_factory=list)  # listed until they are seen to be gone

    def packed(self) -> str:
        return pack(asdict(self))

    @classmethod
    def unpacked(cls, packed: str) -> Self:
        saved = unpack(packed)
        members, leaving = (
            [Member(**entry | {"login": Login(*entry["login"])}) for entry in saved[key]]
            for key in ("members", "leaving")
        )
        return cls(saved["owner"], saved["revision"], members, leaving)
