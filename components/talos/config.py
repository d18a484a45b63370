"""The settings of a Talos stack."""

from ipaddress import ip_address, ip_interface
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field

from kubeup.config.fields import Name, Number, Seconds, Secret, Text, Version, any_case, is_output, matching
from kubeup.config.model import ClusterConfig, Mistakes, Model
from kubeup.once import once
from kubeup.talos.patches import Patch, Patches, only_patches_are_secret
from kubeup.talos.settings import Address, NodeDefaults, Schematic, TalosNode, gateways, is_mac, on_link
from kubeup.talosctl import releases

MAX_NODES = 1000


def _format(value: Any) -> str:
    text = "v" + str(value).strip().lower().removeprefix("v")
    if text not in releases.FORMATS:
        raise ValueError(f"is not a config format; write one of {', '.join(releases.FORMATS)}, with its v")
    return text


def _endpoint(value: str) -> str:
    url = urlsplit(value if "://" in value else f"https://{value}")
    try:
        port = url.port
    except ValueError:
        port = None
    if url.scheme != "https" or not url.hostname or not port or url.path.strip("/"):
        raise ValueError("is not an API address; write one like https://k8s.example.com:6443, with its port")
    return f"https://{url.netloc}"


Endpoint = Annotated[
    Text,
    matching(r"[-\w.:/\[\]]+", "is not a plain URL; write one like https://host:6443"),
    AfterValidator(_endpoint),
]


class Upgrade(Model):
    reboot_mode: Annotated[Literal["default", "powercycle"], any_case("default", "powercycle")] = Field(
        default="default", description="powercycle goes through the firmware, where default uses kexec."
    )
    force: bool = Field(
        default=False, description="Skip Talos's etcd check, and restart one of only two control planes."
    )
    stage: bool = Field(
        default=False, description="Install early in the next boot, for nodes whose disks stay busy."
    )
    config_only: bool = Field(
        default=False, description="Apply configs, but leave running nodes' Talos as it is."
    )


class TalosConfig(ClusterConfig):
    talos: Version = Field(description="The Talos version, such as 1.12.6. Changing it upgrades every node.")
    config_format: Annotated[str, BeforeValidator(_format)] = Field(
        description="The machine config format, v1.8 to v1.12. Leave it as it is when you upgrade Talos."
    )
    kubernetes: Version = Field(description="The Kubernetes version, such as 1.34.3. Changing it upgrades.")
    schematic: Schematic | None = Field(
        default=None, description="An Image Factory schematic's ID, for extensions."
    )
    vip: Address | None = Field(
        default=None, description="An address that the control planes share for the API."
    )
    endpoint: Endpoint | None = Field(
        default=None,
        description="The Kubernetes API's URL. Default: the VIP, else the first control plane by name.",
    )
    defaults: NodeDefaults = Field(
        default_factory=NodeDefaults, description="Settings for nodes that lack their own."
    )
    nodes: Annotated[dict[Name, TalosNode], BeforeValidator(only_patches_are_secret)] = Field(
        description=f"The machines by name, at most {MAX_NODES:,}."
    )
    patches: Patches = Field(default=[], description="Patches for every node, applied first.")
    control_plane_patches: Patches = Field(
        default=[], description="Patches for control planes, after `patches`."
    )
    worker_patches: Patches = Field(default=[], description="Patches for workers, after `patches`.")
    max_unavailable: Annotated[Number, Field(ge=1)] = Field(
        default=1, description="Workers to change at a time."
    )
    upgrade: Upgrade = Field(default_factory=Upgrade, description="How nodes are upgraded and rebooted.")
    timeout: Seconds = Field(
        default=1200,
        description="Seconds for an install, drain or reboot. Silence for a tenth of it counts as dead.",
    )
    on_destroy: Annotated[Literal["reset", "keep"], any_case("reset", "keep")] = Field(
        default="reset",
        description="What `pulumi destroy` does with the machines. Run `up` after changing it.",
    )
    keys: Secret | None = Field(
        default=None, description="A Talos secrets.yaml; set by `kubeup secrets import`."
    )

    @once
    def machines(self) -> dict[str, TalosNode]:
        """Each node with the defaults filled in: control planes first, then by name."""
        filled = {name: node.with_defaults(self.defaults, name) for name, node in self.nodes.items()}
        return dict(sorted(filled.items(), key=lambda item: (item[1].role != "controlplane", item[0])))

    @property
    def control_planes(self) -> dict[str, TalosNode]:
        return {name: node for name, node in self.machines.items() if node.role == "controlplane"}

    def role_patches(self, role: str | None) -> dict[str, Patch]:
        """In order, by key."""
        own = (
            ("controlPlanePatches", self.control_plane_patches)
            if role == "controlplane"
            else ("workerPatches", self.worker_patches)
        )
        lists = [("patches", self.patches), own]
        return {f"{key}[{index}]": patch for key, patches in lists for index, patch in enumerate(patches)}

    def mistakes(self) -> Mistakes:
        if len(self.nodes) > MAX_NODES:
            yield "nodes", f"has {len(self.nodes):,} nodes; a stack takes at most {MAX_NODES:,}"
            return
        yield from releases.mismatches(self.talos, self.kubernetes, self.config_format)
        if not self.control_planes:
            yield "nodes", "has no control plane; give one node, or three, `role: controlplane`"
        owners: dict[str, str] = {}
        for name, node in self.machines.items():
            for key, text in (*self._node_mistakes(node), *_reused(name, node, owners)):
                yield f"nodes.{name}.{key}", text
        if self.vip and self.vip in owners:
            yield "vip", f"{self.vip} is the address of {owners[self.vip]}; choose a free one"
        elif self.vip:
            for name, node in self.control_planes.items():
                if not node.uses_dhcp and not any(on_link(self.vip, segment) for _, segment in node.segments):
                    yield (
                        "vip",
                        f"{self.vip} is outside the subnet of {name}; control planes must share the VIP's",
                    )

    def _node_mistakes(self, node: TalosNode) -> Mistakes:
        if not node.role:
            yield "role", "is required; write controlplane or worker"
        if not node.disk:
            yield "disk", "is required, here or under defaults; `kubeup discover` lists the disks"
        elif node.disk in node.wipe_disks:
            yield "wipeDisks", f"names the install disk {node.disk}; list only other disks"
        if not node.static and node.maintenance_address is None:
            yield (
                "addresses",
                "is required; for a node on DHCP, give its reserved address as maintenanceAddress",
            )
        elif not node.static and not node.uses_dhcp:
            yield "dhcp", "is false, and there are no addresses; give one or the other"
        shares_vip = self.vip and node.role == "controlplane"
        if not node.interface and (node.static or node.vlans or node.bond or node.mtu or shares_vip):
            yield "interface", "is required, here or under defaults; `kubeup discover` lists the links"
        elif node.bond and node.interface and (is_mac(node.interface) or node.interface in node.bond.links):
            yield "interface", f"is {node.interface}, but must name the bond itself; write bond0"
        if node.bond and is_mac(node.bond.links[0]) and self.config_format == "v1.8":
            yield "bond.links", "can be MAC addresses only from configFormat v1.9; use the links' names"
        if len({vlan.id for vlan in node.vlans}) < len(node.vlans):
            yield "vlans", "has an id twice; keep one"
        for prefix, segment in node.segments:
            routed = any(ip_interface(address).network.num_addresses == 1 for address in segment.addresses)
            for gateway in gateways(segment):
                if not (on_link(gateway, segment) or ip_address(gateway).is_link_local or routed):
                    yield (
                        f"{prefix}gateway",
                        f"{gateway} is outside {segment.addresses[0]}; give the subnet's own",
                    )


def _reused(name: str, node: TalosNode, owners: dict[str, str]) -> Mistakes:
    claims = [("hostname", f"hostname {node.hostname}"), *(("addresses", address) for address in node.static)]
    if not is_output(first := node.maintenance_address) and first and first not in node.static:
        claims.append(("maintenanceAddress", first))
    for key, value in claims:
        if value in owners:
            yield key, f"{value} is already used by {owners[value]}; each node needs its own"
        owners.setdefault(value, name)
