"""A VPC's firewall, NAT and balancers as one nftables ruleset. All of a VM's traffic crosses the router."""

from dataclasses import dataclass

from tests.lab.gce.addresses import GOOGLE_APIS
from tests.lab.gce.api import Json
from tests.lab.gce.balancers import Frontend
from tests.lab.gce.instances import public_address
from tests.lab.gce.networking import ranges
from tests.lab.gce.vm import Vm

ESTABLISHED = "ct state established,related accept"


@dataclass
class Wiring:
    vms: list[Vm]
    subnets: list[Json]
    firewalls: list[Json]
    routers: list[Json]
    balancers: list[tuple[Frontend, list[Vm]]]  # each with the backends that get new connections
    nat_address: str

    def render(self) -> str:
        translations = self._translations()
        public = [(vm, address) for vm in self.vms if (address := public_address(vm.instance))]
        chains = {
            "arriving": [
                "type filter hook prerouting priority mangle",
                *(f"iifname {vm.link} drop" for vm in self.vms if vm.cut),
                *(self._against_spoofing(vm) for vm in self.vms if not vm.instance.get("canIpForward")),
                *(_balance(*balancer) for balancer in self.balancers if balancer[1]),
                "ct direction original ct mark != 0 meta mark set ct mark",
            ],
            "to_private": [
                "type nat hook prerouting priority dstnat",
                *(f"iifname uplink ip daddr {address} dnat to {vm.address}" for vm, address in public),
            ],
            "egress": [
                "type filter hook forward priority filter",
                ESTABLISHED,
                *(rule for vm in self.vms for rule in self._firewall(vm, "EGRESS")),
            ],
            "to_internet": [
                "type filter hook forward priority filter + 1",
                ESTABLISHED,
                *(f"{match} accept" for match, _ in translations),
                "oifname uplink drop",
            ],
            "ingress": [
                "type filter hook postrouting priority filter",
                *(f"oifname {vm.link} drop" for vm in self.vms if vm.cut),
                ESTABLISHED,
                *(rule for vm in self.vms for rule in self._firewall(vm, "INGRESS")),
                "oifname != { uplink, lo } drop",
            ],
            "to_public": [
                "type nat hook postrouting priority srcnat",
                *(f"oifname uplink {match} snat to {address}" for match, address in translations),
            ],
        }
        body = "".join(f"chain {name} {{\n{';'.join(rules)}\n}}\n" for name, rules in chains.items())
        return f"table ip vpc\ndelete table ip vpc\ntable ip vpc {{\n{body}}}\n"

    def _against_spoofing(self, vm: Vm) -> str:
        balanced = [frontend.address for frontend, _ in self.balancers if vm.id in frontend.backends]
        return f"iifname {vm.link} ip saddr != {_set([vm.address, *vm.aliases, *balanced])} drop"

    def _translations(self) -> list[tuple[str, str]]:
        """What may leave the VPC, and from which public address."""
        found = [
            (f"ip saddr {vm.address}", address) for vm in self.vms if (address := public_address(vm.instance))
        ]
        for subnet in self.subnets:
            for name, cidr in ranges(subnet).items():
                routers = [router for router in self.routers if router["region"] == subnet["region"]]
                if any(_covers(nat, subnet, name) for router in routers for nat in router.get("nats") or []):
                    found.append((f"ip saddr {cidr}", self.nat_address))
                elif subnet.get("privateIpGoogleAccess"):
                    found.append((f"ip saddr {cidr} ip daddr {GOOGLE_APIS}", self.nat_address))
        return found

    def _firewall(self, vm: Vm, direction: str) -> list[str]:
        lines, side = [], "oifname" if direction == "INGRESS" else "iifname"
        for rule in sorted(self.firewalls, key=lambda rule: (rule["priority"], bool(rule.get("allowed")))):
            targeted = rule.get("targetTags") or rule.get("targetServiceAccounts")
            if (
                rule["direction"] != direction
                or rule.get("disabled")
                or (targeted and not _named(vm, rule, "target"))
            ):
                continue
            # Tags and accounts stand for primary addresses only, never for alias ranges.
            sources = (rule.get("sourceRanges") or []) + [
                v.address for v in self.vms if _named(v, rule, "source")
            ]
            if direction == "INGRESS" and not sources:
                continue
            ends = {"saddr": sources, "daddr": rule.get("destinationRanges")}
            match = " ".join(f"ip {end} {_set(addresses)}" for end, addresses in ends.items() if addresses)
            verdict = "accept" if rule.get("allowed") else "drop"
            for entry in rule.get("allowed") or rule["denied"]:
                protocol = {"all": "", "ipip": "ip protocol 4"}.get(
                    entry["IPProtocol"], f"ip protocol {entry['IPProtocol']}"
                )
                ports = f"th dport {_set(entry['ports'])}" if entry.get("ports") else ""
                lines.append(f"{side} {vm.link} {match} {protocol} {ports} {verdict}")
        return lines


def _balance(frontend: Frontend, backends: list[Vm]) -> str:
    """Pins each new connection to a backend. VMs reach a public balancer only through NAT."""
    side = "iifname uplink" if frontend.scheme == "EXTERNAL" else "iifname != uplink"
    marks = _set([f"{index} : {vm.number}" for index, vm in enumerate(backends)])
    match = f"{side} ip daddr {frontend.address} {frontend.protocol} dport {_set(frontend.ports)}"
    return f"{match} ct state new ct mark 0 ct mark set numgen inc mod {len(backends)} map {marks}"


def _named(vm: Vm, rule: Json, end: str) -> bool:
    accounts = [account["email"] for account in vm.instance.get("serviceAccounts") or []]
    names = (rule.get(f"{end}Tags") or []) + (rule.get(f"{end}ServiceAccounts") or [])
    return bool({*names} & {*(vm.instance["tags"].get("items") or []), *accounts})


def _covers(nat: Json, subnet: Json, range_name: str) -> bool:
    match nat["sourceSubnetworkIpRangesToNat"]:
        case "ALL_SUBNETWORKS_ALL_IP_RANGES":
            return True
        case "ALL_SUBNETWORKS_ALL_PRIMARY_IP_RANGES":
            return not range_name
    return any(
        "ALL_IP_RANGES" in entry["sourceIpRangesToNat"]
        or (not range_name and "PRIMARY_IP_RANGE" in entry["sourceIpRangesToNat"])
        or range_name in (entry.get("secondaryIpRangeNames") or [])
        for entry in nat.get("subnetworks") or []
        if entry["name"].endswith(f"/subnetworks/{subnet['name']}")
    )


def _set(items: list[str]) -> str:
    return f"{{ {', '.join(items)} }}"
