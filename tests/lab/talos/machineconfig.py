"""A machine config as a node understands it, in either the single- or the multi-document form."""

import base64
import copy
import ipaddress
from dataclasses import dataclass, field

import yaml

# Talos's CanApplyImmediate: a change to anything else under `machine` needs a reboot.
LIVE = [
    "ca",
    "acceptedCAs",
    "time",
    "certSANs",
    "install",
    "network",
    "sysfs",
    "sysctls",
    "logging",
    "controlPlane",
    "kubelet",
    "kernel",
    "registries",
    "pods",
    "seccompProfiles",
    "nodeAnnotations",
    "nodeLabels",
    "nodeTaints",
]
LIVE_FEATURES = ["kubernetesTalosAPIAccess", "kubePrism", "hostDNS", "imageCache", "nodeAddressSortAlgorithm"]
SINCE_1_12 = {"HostnameConfig", "ResolverConfig", "LinkConfig", "BondConfig", "VLANConfig", "Layer2VIPConfig"}
COMPONENTS = {
    "kube-apiserver": "apiServer",
    "kube-controller-manager": "controllerManager",
    "kube-scheduler": "scheduler",
}


@dataclass
class Link:
    name: str
    addresses: list[str] = field(default_factory=list)
    gateways: list[str] = field(default_factory=list)
    dhcp: bool = False
    mtu: int = 1500
    bond: dict | None = None  # as a LinkStatus has it, plus `links`


def pem(encoded):
    return base64.b64decode(encoded).replace(b"ED25519 PRIVATE", b"PRIVATE")


class MachineConfig:
    def __init__(self, text):
        self.text = text
        self.documents = [document for document in yaml.load_all(text, yaml.CSafeLoader) if document]
        main = next(document for document in self.documents if "machine" in document)
        self.machine, self.cluster = main["machine"], main["cluster"]
        self.network = self.machine.get("network") or {}
        self.control_plane = self.machine["type"] == "controlplane"

    def kind(self, name):
        return [document for document in self.documents if document.get("kind") == name]

    @property
    def hostname(self):
        return next((d.get("hostname") for d in self.kind("HostnameConfig")), self.network.get("hostname"))

    @property
    def nameservers(self):
        listed = [server["address"] for d in self.kind("ResolverConfig") for server in d["nameservers"]]
        return listed or self.network.get("nameservers", [])

    @property
    def vips(self):
        old = [device["vip"]["ip"] for device in self.network.get("interfaces", []) if "vip" in device]
        return old + [d["name"] for d in self.kind("Layer2VIPConfig")]

    def image(self, component):
        section = self.machine["kubelet"] if component == "kubelet" else self.cluster[COMPONENTS[component]]
        return section["image"]

    def links(self, macs):
        """The links configured, given the machine's own names and MAC addresses."""
        names = {mac: name for name, mac in macs.items()}

        def selected(selector):
            return names.get(selector.get("permanentAddr") or selector.get("hardwareAddr"), "none")

        def gateways(routes, key):
            default = (r for r in routes if not r.get(key) or ipaddress.ip_network(r[key]).prefixlen == 0)
            return [route["gateway"] for route in default]

        found = []
        for device in self.network.get("interfaces", []):
            name = device.get("interface") or selected(device["deviceSelector"])
            if bond := device.get("bond"):
                bond = {
                    **bond,
                    "links": bond.get("interfaces") or [selected(s) for s in bond["deviceSelectors"]],
                }
            parts = [
                (name, device, bond),
                *((f"{name}.{v['vlanId']}", v, None) for v in device.get("vlans", [])),
            ]
            for name, part, bond in parts:
                routes = gateways(part.get("routes") or [], "network")
                found.append(
                    Link(
                        name,
                        part.get("addresses", []),
                        routes,
                        part.get("dhcp", False),
                        part.get("mtu", 1500),
                        bond,
                    )
                )

        aliases = {
            d["name"]: names.get(d["selector"]["match"].split('"')[1], "none")
            for d in self.kind("LinkAliasConfig")
        }
        dhcp = {d["name"] for d in self.kind("DHCPv4Config")}
        for d in self.kind("LinkConfig") + self.kind("BondConfig") + self.kind("VLANConfig"):
            bond = "links" in d and {
                **d,
                "mode": d["bondMode"],
                "links": [aliases.get(n, n) for n in d["links"]],
            }
            addresses = [entry["address"] for entry in d.get("addresses", [])]
            routes = gateways(d.get("routes", []), "destination")
            name = aliases.get(d["name"], d["name"])
            found.append(Link(name, addresses, routes, d["name"] in dhcp, d.get("mtu", 1500), bond or None))
        return [link for link in found if link.bond or link.name in macs or "." in link.name]

    def boot_settings(self):
        fixed = copy.deepcopy({key: value for key, value in self.machine.items() if key not in LIVE})
        for feature in LIVE_FEATURES:
            fixed.get("features", {}).pop(feature, None)
        return fixed
