"""Compute Engine's rules for networks, addresses, firewalls and balancers."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from ipaddress import IPv4Address, IPv4Network

from tests.lab.gce.addresses import PUBLIC
from tests.lab.gce.api import ApiError, Json
from tests.lab.gce.store import Store, invalid, path_of, project_of, region_of

SOURCES = ("Ranges", "Tags", "ServiceAccounts")


def ranges(subnet: Json) -> dict[str, IPv4Network]:
    """A subnet's ranges by name; the primary one has none."""
    secondary = {item["rangeName"]: item["ipCidrRange"] for item in subnet.get("secondaryIpRanges") or []}
    return {name: IPv4Network(cidr) for name, cidr in ({"": subnet["ipCidrRange"]} | secondary).items()}


class Networking:
    """Each method named for a collection checks and completes a new or edited resource of it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._leases: dict[tuple[str, str], str] = {}  # (pool, address or range): its user
        # Allocation moves on, so that a recreated VM gets other addresses than it had.
        self._turns: dict[tuple[str, IPv4Network], Iterator[int]] = defaultdict(itertools.count)

    def networks(self, network: Json) -> None:
        network["mtu"] = network.get("mtu") or 1460

    def subnetworks(self, subnet: Json) -> None:
        others = [
            other for other in self._store.all("subnetworks") if other["selfLink"] != subnet["selfLink"]
        ]
        neighbours = [other for other in others if other["network"] == subnet["network"]]
        every = [cidr for each in (subnet, *neighbours) for cidr in ranges(each).values()]
        for one, another in itertools.combinations(every, 2):
            if one.overlaps(another):
                raise ApiError(
                    400, f"Invalid IPCidrRange: {one} conflicts with existing subnetwork range {another}"
                )
        subnet["gatewayAddress"] = str(ranges(subnet)[""][1])
        subnet.setdefault("purpose", "PRIVATE")

    def firewalls(self, rule: Json) -> None:
        for key, value in {"direction": "INGRESS", "priority": 1000}.items():
            rule.setdefault(key, value)
        if rule["direction"] == "INGRESS" and not any(rule.get(f"source{by}") for by in SOURCES):
            rule["sourceRanges"] = ["0.0.0.0/0"]
        for entry in (rule.get("allowed") or []) + (rule.get("denied") or []):
            for ports in entry.get("ports") or []:
                ends = [int(end) for end in ports.split("-")] if re.fullmatch(r"\d+(-\d+)?", ports) else [-1]
                if not 0 <= ends[0] <= ends[-1] <= 65535 or entry["IPProtocol"] not in ("tcp", "udp", "sctp"):
                    raise invalid("allowed[0].ports[0]", f"'{ports}'. Not a port range of TCP, UDP or SCTP.")

    def addresses(self, address: Json) -> None:
        if "status" not in address:
            subnet = (
                self._store.get(address["subnetwork"]) if address.get("addressType") == "INTERNAL" else None
            )
            address["address"] = self.lease(address["selfLink"], subnet, address.get("address"))
            address |= {"status": "RESERVED", "networkTier": "PREMIUM"}

    def backendServices(self, service: Json) -> None:
        for key, value in {"timeoutSec": 30, "sessionAffinity": "NONE", "protocol": "TCP"}.items():
            service.setdefault(key, value)
        for backend in service.get("backends") or []:
            if region_of(backend["group"]) != region_of(service["selfLink"]):
                raise invalid(
                    "backends[0].group", "The instance group must be in the backend service's region."
                )
            if backend.setdefault("balancingMode", "CONNECTION") != "CONNECTION":
                raise invalid(
                    "backends[0].balancingMode", "A passthrough backend service must use CONNECTION."
                )
        checks = service.get("healthChecks") or []
        if service.get("backends") and len(checks) != 1:
            raise invalid("healthChecks", "Exactly one health check must be specified.")
        if service.get("loadBalancingScheme") == "EXTERNAL" and any("/global/" in check for check in checks):
            raise invalid(
                "healthChecks[0]", "An external passthrough backend service needs a regional health check."
            )

    def forwardingRules(self, rule: Json) -> None:
        scheme = rule.setdefault("loadBalancingScheme", "EXTERNAL")
        service = self._store.get(rule["backendService"]) if rule.get("backendService") else None
        if service and service.get("loadBalancingScheme") != scheme:
            raise invalid("backendService", "Its load balancing scheme must match the forwarding rule's.")
        if scheme == "INTERNAL" and (rule.get("portRange") or not rule.get("subnetwork")):
            raise invalid(
                "ports", "An internal forwarding rule takes a subnetwork and ports, not a port range."
            )
        subnet = self._store.get(rule["subnetwork"]) if scheme == "INTERNAL" else None
        if subnet:
            rule["network"] = subnet["network"]
        if (rule.get("portRange") or "").isdigit():
            rule["portRange"] = f"{rule['portRange']}-{rule['portRange']}"
        rule.setdefault("IPProtocol", "TCP")
        rule["IPAddress"] = self.use(rule, subnet, rule.get("IPAddress"))

    def use(self, user: Json, subnet: Json | None, wanted: str | None) -> str:
        """Give a VM or forwarding rule an address in `subnet`, or a public one. It may be a reserved one."""
        if wanted and "/" in wanted:
            wanted = self._store.get(wanted, project_of(user))["address"]
        for reserved in self._store.all("addresses"):
            if reserved["address"] == wanted and reserved.get("subnetwork") == (
                subnet and subnet["selfLink"]
            ):
                users = set(reserved.get("users", [])) | {user["selfLink"]}
                if len(users) > 1 and any("/instances/" in link for link in users):
                    raise ApiError(
                        400, f"IP '{wanted}' is already being used by another resource.", "invalid"
                    )
                reserved |= {"users": sorted(users), "status": "IN_USE"}
                return str(wanted)
        if wanted and not subnet and self._leases.get(("", wanted)) != user["selfLink"]:
            raise invalid(
                "IPAddress", f"The specified external IP address '{wanted}' was not found in this region."
            )
        return self.lease(user["selfLink"], subnet, wanted)

    def lease(self, user: str, subnet: Json | None, wanted: str | None = None) -> str:
        pool, cidr = (subnet["network"], ranges(subnet)[""]) if subnet else ("", PUBLIC)
        if not wanted:
            usable = cidr.num_addresses - 4  # GCE keeps the first two and the last two
            candidates = (str(cidr[2 + next(self._turns[pool, cidr]) % usable]) for _ in range(usable))
            return self._take(pool, candidates, user, cidr)
        if IPv4Address(wanted) not in cidr or self._leases.setdefault((pool, wanted), user) != user:
            raise invalid(
                "address", f"'{wanted}' is outside {cidr}, or already being used by another resource."
            )
        return wanted

    def lease_alias(self, user: str, subnet: Json, alias: Json) -> str:
        name, wanted = alias.get("subnetworkRangeName", ""), alias["ipCidrRange"]
        if (cidr := ranges(subnet).get(name)) is None:
            raise invalid(
                "networkInterfaces[0].aliasIpRanges", f"The subnetwork has no secondary range '{name}'."
            )
        if not wanted.startswith("/"):
            return self._take(
                subnet["network"], iter([wanted] * IPv4Network(wanted).subnet_of(cidr)), user, cidr
            )
        size = 2 ** (32 - int(wanted[1:]))
        count = cidr.num_addresses // size
        starts = (cidr[next(self._turns[subnet["network"], cidr]) % count * size] for _ in range(count))
        return self._take(subnet["network"], (f"{start}{wanted}" for start in starts), user, cidr)

    def release(self, user: str) -> None:
        self._leases = {key: holder for key, holder in self._leases.items() if holder != user}
        for reserved in self._store.all("addresses"):
            if user in reserved.get("users", ()):
                reserved["users"].remove(user)
                reserved["status"] = "IN_USE" if reserved["users"] else "RESERVED"

    def _take(self, pool: str, candidates: Iterator[str], user: str, cidr: IPv4Network) -> str:
        for candidate in candidates:
            if (pool, candidate) not in self._leases:
                self._leases[pool, candidate] = user
                return candidate
        raise ApiError(400, f"IP space of {cidr} in '{path_of(pool)}' is exhausted.", "ipSpaceExhausted")
