"""The settings of one machine."""

import re
from collections.abc import Iterator
from ipaddress import ip_address, ip_interface
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from kubeup.config.fields import OR_OUTPUT, Labels, Name, Number, Taint, Text, any_case, is_output, matching
from kubeup.config.model import Mistakes, Model
from kubeup.talos.patches import Patches

_MAC = re.compile(r"[0-9a-f]{2}([:-][0-9a-f]{2}){5}", re.IGNORECASE)
_BOND_MODES = (
    "balance-rr",
    "active-backup",
    "balance-xor",
    "broadcast",
    "802.3ad",
    "balance-tlb",
    "balance-alb",
)
_HASH_POLICIES = ("layer2", "layer2+3", "layer3+4", "encap2+3", "encap3+4")


def is_mac(link: str) -> bool:
    return bool(_MAC.fullmatch(link))


def plain_address(value: str) -> str:
    try:
        return str(ip_address(value.replace("%", "?")))  # a zone would name one of our own links
    except ValueError:
        raise ValueError("is not an IP address; write one like 192.0.2.11, without a prefix length") from None


def _prefixed(value: str) -> str:
    try:
        if "/" in value and "%" not in value:
            return str(ip_interface(value))
    except ValueError:
        pass
    raise ValueError("is not an address with its prefix length; write one like 192.0.2.11/24")


def _link(value: str) -> str:
    if is_mac(value):
        return value.lower().replace("-", ":")
    if not re.fullmatch(r"[A-Za-z][-\w]{0,14}", value, re.ASCII):
        raise ValueError("is not a link; write a name like eth0, or a MAC address. VLANs go under `vlans`")
    return value


def _listed(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _disk(value: Any) -> Any:
    return {"path": value} if isinstance(value, str) else value


Address = Annotated[Text, AfterValidator(plain_address)]
Addresses = Annotated[list[Address], BeforeValidator(_listed, json_schema_input_type=list[str] | str)]
Prefixed = Annotated[
    list[Annotated[Text, AfterValidator(_prefixed)]],
    BeforeValidator(_listed, json_schema_input_type=list[str] | str),
]
Link = Annotated[Text, AfterValidator(_link)]
Mtu = Annotated[Number, Field(ge=576, le=65535)]
Milliseconds = Annotated[Number, Field(ge=0, le=600_000)]
Role = Annotated[Literal["controlplane", "worker"], any_case("controlplane", "worker")]
Identifier = Annotated[
    Text, matching(r"[ -)+-~]{1,255}", "is not exact; copy it from `kubeup discover --json`")
]
Schematic = Annotated[
    Text,
    matching(r"[0-9a-fA-F]{64}", "is not a schematic ID; copy its 64 digits from https://factory.talos.dev"),
    AfterValidator(str.lower),
]


class DiskChoice(Model):
    """Written as a path, or as a map with one of these keys."""

    path: (
        Annotated[Text, matching(r"/dev/[-\w./:+@]+", "is not a disk; write a path like /dev/sda")] | None
    ) = Field(default=None, description="The device. Names like /dev/sda can swap between boots.")
    serial: Identifier | None = Field(default=None, description="The disk's serial number.")
    wwid: Identifier | None = Field(default=None, description="The disk's World Wide Identifier.")

    def mistakes(self) -> Mistakes:
        if len(self.given) != 1:
            yield "", "must have exactly one of path, serial and wwid"

    @property
    def given(self) -> dict[str, str]:
        return {key: value for key in ("path", "serial", "wwid") if (value := getattr(self, key))}

    def __str__(self) -> str:
        return self.path or " ".join(*self.given.items())


Disk = Annotated[DiskChoice, BeforeValidator(_disk, json_schema_input_type=DiskChoice | str)]


class Bond(Model):
    links: list[Link] = Field(description="The links to join: all by name, or all by MAC address.")
    mode: Annotated[
        Literal[
            "balance-rr", "active-backup", "balance-xor", "broadcast", "802.3ad", "balance-tlb", "balance-alb"
        ],
        any_case(*_BOND_MODES),
    ] = Field(default="active-backup", description="The Linux bonding mode.")
    lacp_rate: Annotated[Literal["slow", "fast"], any_case("slow", "fast")] | None = Field(
        default=None, description="How often the switch is asked to send LACP packets, in mode 802.3ad."
    )
    xmit_hash_policy: (
        Annotated[
            Literal["layer2", "layer2+3", "layer3+4", "encap2+3", "encap3+4"], any_case(*_HASH_POLICIES)
        ]
        | None
    ) = Field(default=None, description="Which headers choose the link for a packet.")
    miimon: Milliseconds = Field(default=100, description="Milliseconds between link checks; 0 never checks.")
    updelay: Milliseconds | None = Field(
        default=None, description="Milliseconds before using a link that came up."
    )
    downdelay: Milliseconds | None = Field(
        default=None, description="Milliseconds before dropping a failed link."
    )

    def mistakes(self) -> Mistakes:
        if not self.links:
            yield "links", "is empty; list the links to join, as [eth0, eth1]"
        if len(set(self.links)) < len(self.links):
            yield "links", "names a link twice; keep one"
        if len(set(map(is_mac, self.links))) > 1:
            yield "links", "mixes names and MAC addresses; use one kind"


class Addressing(Model):
    gateway: Addresses = Field(default=[], description="The default gateway; or two, for IPv4 and IPv6.")
    dhcp: bool | None = Field(default=None, description="Use DHCP. Default: only if there are no addresses.")
    mtu: Mtu | None = Field(default=None, description="The link's MTU.")


class Vlan(Addressing):
    id: Annotated[Number, Field(ge=1, le=4094)] = Field(description="The VLAN's tag.")
    addresses: Prefixed = Field(default=[], description="Static addresses on the VLAN.")


class NodeDefaults(Addressing):
    role: Role | None = Field(
        default=None, description="controlplane or worker. Required, here or on the node."
    )
    disk: Disk | None = Field(
        default=None, description="The disk to install to. Required, here or on the node."
    )
    overwrite_disk: bool = Field(default=False, description="Install even if that disk holds other data.")
    wipe_disks: list[Disk] = Field(
        default=[], description="Other disks to wipe when the node is removed or destroyed."
    )
    interface: Link | None = Field(
        default=None, description="The link to configure, by name or MAC; or a bond's name."
    )
    bond: Bond | None = Field(default=None, description="Makes `interface` a bond.")
    vlans: list[Vlan] = Field(default=[], description="VLANs on `interface`.")
    nameservers: Addresses = Field(default=[], description="DNS servers. Default: DHCP's, else Talos's own.")
    labels: Labels = Field(default={}, description="Node labels. A node's are added to the defaults'.")
    taints: list[Taint] = Field(default=[], description="Node taints, as key=value:Effect.")
    schematic: Schematic | None = Field(default=None, description="Overrides the cluster's `schematic`.")


class TalosNode(NodeDefaults):
    hostname: Name | None = Field(
        default=None, description="Also the Kubernetes Node's name. Default: the key."
    )
    addresses: Prefixed = Field(
        default=[], description="Static addresses. kubeup reaches the node at the first."
    )
    maintenance_address: Annotated[Address | None, OR_OUTPUT] = Field(
        default=None, description="Where it answers before it is installed, if elsewhere; with DHCP, always."
    )
    fingerprint: (
        Annotated[
            Text, matching(r"[A-Za-z0-9+/]{43}=", "is not a fingerprint; copy it from the machine's console")
        ]
        | None
    ) = Field(
        default=None, description="From the console in maintenance mode. Proves which machine gets the keys."
    )
    patches: Patches = Field(default=[], description="Patches for this node, applied last.")

    @property
    def segments(self) -> Iterator[tuple[str, TalosNode | Vlan]]:
        """The untagged network and each VLAN, with the start of their keys."""
        yield "", self
        yield from ((f"vlans[{index}].", vlan) for index, vlan in enumerate(self.vlans))

    @property
    def static(self) -> list[str]:
        return [address.partition("/")[0] for _, segment in self.segments for address in segment.addresses]

    @property
    def uses_dhcp(self) -> bool:
        return not self.static if self.dhcp is None else self.dhcp

    @property
    def address(self) -> str:
        """Where it answers once installed. Empty while that is an unresolved Output."""
        known = None if is_output(self.maintenance_address) else self.maintenance_address
        return next(iter(self.static), known or "")

    def with_defaults(self, defaults: NodeDefaults, name: str) -> TalosNode:
        inherited = {key: getattr(defaults, key) for key in defaults.model_fields_set - self.model_fields_set}
        labels = defaults.labels | self.labels
        return self.model_copy(update=inherited | {"labels": labels, "hostname": self.hostname or name})


def gateways(segment: TalosNode | Vlan) -> list[str]:
    """Those of a family in which the segment has a static address; the defaults' may not apply."""
    families = {":" in address for address in segment.addresses}
    return [gateway for gateway in segment.gateway if (":" in gateway) in families]


def on_link(address: str, segment: TalosNode | Vlan) -> bool:
    return any(ip_address(address) in ip_interface(own).network for own in segment.addresses)
