"""Finds Talos machines on the network, and reads from each what a stack needs to know of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network, collapse_addresses, ip_address, ip_interface, ip_network
from typing import Any

import ifaddr

from kubeup.errors import KubeupError
from kubeup.rollout import each
from kubeup.talosctl import hardware
from kubeup.talosctl.keys import Keys
from kubeup.talosctl.node import Node, Resources, State

Network = IPv4Network | IPv6Network
MAX_ADDRESSES = 2**16
_STATES = {State.MAINTENANCE: "maintenance", State.OURS: "member", State.FOREIGN: "other cluster"}


@dataclass
class Found:
    """Of a machine that holds other keys, only the address and the state are known."""

    addresses: list[str]
    state: str
    hostname: str = ""
    mac: str = ""
    cpu: str = ""
    memory_mib: int = 0
    disks: list[dict[str, Any]] = field(default_factory=list)
    links: list[dict[str, Any]] = field(default_factory=list)
    network: dict[str, Any] = field(default_factory=dict)  # as a node of a stack file has it


def attached_networks() -> list[Network]:
    """This computer's IPv4 networks, without those of containers, and any too wide to scan."""
    found = [
        ip_network(f"{own.ip}/{own.network_prefix}", strict=False)
        for adapter in ifaddr.get_adapters()
        for own in adapter.ips
        if own.is_IPv4 and not adapter.name.startswith(("docker", "cni", "br-", "veth", "flannel", "cilium"))
    ]
    return [
        n for n in found if not n.is_loopback and not n.is_link_local and 1 < n.num_addresses <= MAX_ADDRESSES
    ]


def hosts(ranges: Sequence[str]) -> list[str]:
    words = [word for text in ranges for word in text.replace(",", " ").split()]
    try:
        networks = [ip_network(word, strict=False) for word in words] or attached_networks()
    except ValueError as error:
        raise KubeupError(f"{str(error).split()[0]} is not a network; write one like 192.0.2.0/24") from None
    if not networks:
        raise KubeupError("this computer is on no network of /16 or less; name one, like 192.0.2.0/24")
    merged: list[Network] = [*collapse_addresses(n for n in networks if isinstance(n, IPv4Network))]
    merged += collapse_addresses(n for n in networks if isinstance(n, IPv6Network))
    if sum(network.num_addresses for network in merged) > MAX_ADDRESSES:
        raise KubeupError(f"{', '.join(map(str, merged))} is wider than a /16; scan a smaller part")
    return list(dict.fromkeys(str(host) for network in dict.fromkeys(networks) for host in network.hosts()))


def _bond(link: dict[str, Any], links: Resources) -> dict[str, Any]:
    master = link["bondMaster"]
    bond = {
        "links": [n for n, other in links.items() if other.get("masterIndex") == link["index"]],
        "mode": master["mode"],
    }
    if master["mode"] == "802.3ad":
        bond["lacpRate"] = master["lacpRate"]
    delays = {key: int(master[key]) for key in ("updelay", "downdelay") if key in master}
    return bond | {
        "xmitHashPolicy": master["xmitHashPolicy"],
        "miimon": int(master.get("miimon", 0)),
        **delays,
    }


def _network(
    address: str, links: Resources, addresses: Resources, routes: Resources, resolvers: Resources
) -> dict[str, Any]:
    """The settings of the link that has this address, as they are now."""
    own = [a for a in addresses.values() if a.get("scope") == "global" and "permanent" in a.get("flags", "")]
    reached = next((a for a in own if a["address"].partition("/")[0] == address), next(iter(own), None))
    if not reached or (name := reached["linkName"]) not in links:
        return {}
    # A lone address is the VIP, which only visits.
    others = [
        a["address"]
        for a in own
        if a["linkName"] == name and ip_interface(a["address"]).network.num_addresses > 1
    ]
    default = [
        r for r in routes.values() if not r.get("dst") and r.get("gateway") and r.get("outLinkName") == name
    ]
    gateways = list({":" in route["gateway"]: route["gateway"] for route in reversed(default)}.values())
    segment: dict[str, Any] = {
        "addresses": sorted(others or [reached["address"]], key=lambda a: a != reached["address"])
    }
    segment |= {"gateway": gateways[0] if len(gateways) == 1 else gateways} if gateways else {}
    segment |= {"mtu": int(links[name]["mtu"])} if links[name].get("mtu", "1500") != "1500" else {}
    if links[name].get("kind") == "vlan":
        segment = {"vlans": [{"id": int(links[name]["vlan"]["vlanID"]), **segment}]}
        name = next(other for other, link in links.items() if link["index"] == links[name]["linkIndex"])
    bond = {"bond": _bond(links[name], links)} if links[name].get("kind") == "bond" else {}
    servers = resolvers.get("resolvers", {}).get("dnsServers")
    return {
        "interface": name,
        **bond,
        **segment,
        **({"nameservers": [str(s) for s in servers]} if servers else {}),
    }


def inspect(node: Node, state: State) -> Found:
    kinds = (
        "hostname",
        "cpu",
        "ram",
        "disks",
        "discoveredvolumes",
        "links",
        "addresses",
        "routes",
        "resolvers",
    )
    names, cpus, memory, disks, volumes, links, *network = node.get(*kinds)
    ports = hardware.ports(links)
    threads = sum(int(cpu.get("threadCount", 0)) for cpu in cpus.values())
    return Found(
        addresses=[node.address],
        state=_STATES[state],
        hostname=names.get("hostname", {}).get("hostname", ""),
        mac=next(iter(ports.values()), ""),
        cpu=f"{threads} x {next(iter(cpus.values())).get('manufacturer', 'CPU')}" if threads else "",
        memory_mib=sum(int(module.get("sizeMiB", 0)) for module in memory.values()),
        disks=[
            {
                "path": disk["dev_path"],
                "size": int(disk["size"]),
                **{
                    key: disk[key].strip()
                    for key in ("model", "serial", "wwid", "transport")
                    if disk.get(key)
                },
                "data": hardware.foreign_data(name, volumes),
            }
            for name, disk in hardware.usable(disks).items()
        ],
        links=[
            {"name": name, "mac": mac, "up": links[name].get("linkState") == "true"}
            for name, mac in ports.items()
        ],
        network=_network(node.address, links, *network),
    )


def _look(address: str, keys: Keys | None) -> Found | None:
    node = Node(address, keys)
    state = node.state(timeout=1)
    if state in (State.SILENT, State.FOREIGN):
        return Found([address], _STATES[state]) if state is State.FOREIGN else None
    try:
        return inspect(node if state is State.OURS else Node(address), state)
    except KubeupError:
        return Found([address], "starting")


def scan(addresses: Sequence[str], keys: Keys | None = None) -> list[Found]:
    return [found for found in each(lambda address: _look(address, keys), addresses, threads=200) if found]


def merged(machines: Sequence[Found]) -> list[Found]:
    """A machine may answer at several addresses."""
    by_mac: dict[str, Found] = {}
    for found in sorted(
        machines, key=lambda found: (":" in found.addresses[0], ip_address(found.addresses[0]))
    ):
        first = by_mac.setdefault(found.mac or found.addresses[0], found)
        if first is not found:
            first.addresses += found.addresses
    return list(by_mac.values())


def install_disk(found: Found, path: str | None = None) -> dict[str, str] | str:
    """The disk at `path`, else the smallest empty one that fits; by an ID that survives reboots."""
    if path:
        fitting = [disk for disk in found.disks if disk["path"] in (path, f"/dev/{path}")]
    else:
        fitting = [
            d for d in found.disks if d["size"] >= 10**10 and not d["data"] and d.get("transport") != "usb"
        ]
    if not fitting:
        listed = ", ".join(disk["path"] for disk in found.disks) or "it has none"
        raise KubeupError(
            f"{found.addresses[0]} has no {path or 'empty disk of 10 GB'}; choose with --disk ({listed})"
        )
    disk = min(fitting, key=lambda disk: disk["size"])
    unique = (
        k for k in ("wwid", "serial") if k in disk and sum(d.get(k) == disk[k] for d in found.disks) == 1
    )
    return next(({str(key): disk[key]} for key in unique), disk["path"])
