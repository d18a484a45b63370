"""One VPC network: a router namespace, with a link to each VM and an uplink to the lab."""

import socket
from collections.abc import Callable
from contextlib import ExitStack
from threading import Thread

from tests.lab.gce.addresses import HEALTH_CHECKERS, IAP, METADATA, OPERATOR, UPLINKS
from tests.lab.gce.balancers import Frontend, Probe
from tests.lab.gce.dns import Resolver
from tests.lab.gce.instances import public_address
from tests.lab.gce.ruleset import Wiring
from tests.lab.gce.vm import Vm
from tests.lab.sandbox import Sandbox
from tests.lab.web import App, Server


class Vpc:
    def __init__(self, lab: Sandbox, number: int, metadata: App, lookup: Callable[[str], str | None]) -> None:
        self._lab, self.name = lab, f"vpc{number}"
        self._outside, self._inside, self.nat_address = (str(UPLINKS[4 * number + n]) for n in (1, 2, 3))
        self._ruleset, self._routed = "", set[str]()
        self._probes: dict[tuple[str, str], Probe] = {}
        self._ip(
            None,
            f"netns add {self.name}",
            f"link add {self.name} up type veth peer uplink netns {self.name}",
            f"address add {self._outside} peer {self._inside} dev {self.name}",
        )
        self._ip(
            self.name,
            "link set lo up",
            "link set uplink up",
            f"address add {self._inside} peer {self._outside} dev uplink",
            f"route add default via {self._outside}",
            *(f"address add {address} dev lo" for address in (METADATA, IAP, *HEALTH_CHECKERS.values())),
        )
        route_packets(lab, self.name, forward=True)
        self._servers = ExitStack()
        lab.serve(lambda: Server((METADATA, 80), metadata), self.name, self._servers)
        lab.serve(lambda: Resolver(METADATA, lookup), self.name, self._servers)

    def close(self) -> None:
        for probe in self._probes.values():
            probe.stopped.set()
        self._servers.close()
        self._ip(None, f"link delete {self.name}", f"netns delete {self.name}")

    def plug(self, vm: Vm, gateway: str, mtu: int) -> None:
        """Make the VM's network namespace. As on GCE it gets a /32, so that all goes by the gateway."""
        self._ip(
            self.name,
            f"netns add {vm.link}",
            f"link add {vm.link} up mtu {mtu} type veth peer ens4 mtu {mtu} netns {vm.link}",
            f"address add {gateway}/32 dev {vm.link}",
            f"route replace {vm.address} dev {vm.link}",
            *(f"route replace {alias} via {vm.address} dev {vm.link}" for alias in vm.aliases),
            f"route replace default via {vm.address} dev {vm.link} onlink table {vm.number}",
            f"rule add fwmark {vm.number} table {vm.number}",
        )
        self._ip(
            vm.link,
            "link set lo up",
            "link set ens4 up",
            f"address add {vm.address}/32 dev ens4",
            f"route add {gateway} dev ens4",
            f"route add default via {gateway}",
        )
        route_packets(self._lab, vm.link, forward=False)

    def unplug(self, vm: Vm) -> None:
        self._ip(
            self.name, f"link delete {vm.link}", f"rule delete fwmark {vm.number}", f"netns delete {vm.link}"
        )

    def watch(
        self, frontends: list[Frontend], vms: dict[str, Vm], on_change: Callable[[], None]
    ) -> list[tuple[Frontend, list[Vm]]]:
        """Health-check these balancers' backends. With none healthy, GCE sends new connections to all."""
        wanted = {
            (frontend.address, id_): frontend
            for frontend in frontends
            for id_ in frontend.backends
            if id_ in vms
        }
        for key in self._probes.keys() - wanted.keys():
            self._probes.pop(key).stopped.set()
        for key, frontend in wanted.items():
            if key not in self._probes:
                self._probes[key] = Probe(frontend, vms[key[1]].number, on_change)
                self._lab.call(Thread(target=self._probes[key].run, daemon=True).start, self.name)
            self._probes[key].frontend = frontend
        chosen = []
        for frontend in frontends:
            every = [vms[id_] for id_ in frontend.backends if id_ in vms]
            chosen.append(
                (frontend, [vm for vm in every if self._probes[frontend.address, vm.id].healthy] or every)
            )
        return chosen

    def healthy(self, address: str) -> set[str]:
        return {id_ for (at, id_), probe in list(self._probes.items()) if at == address and probe.healthy}

    def apply(self, wiring: Wiring) -> None:
        if (ruleset := wiring.render()) != self._ruleset:
            self._lab.run("nsenter", f"--net=/run/netns/{self.name}", "nft", "--file", "-", stdin=ruleset)
            self._ruleset = ruleset
        public = {self.nat_address, *filter(None, (public_address(vm.instance) for vm in wiring.vms))}
        public |= {frontend.address for frontend, _ in wiring.balancers if frontend.scheme == "EXTERNAL"}
        if new := public - self._routed:
            self._ip(None, *(f"route replace {address} via {self._inside} src {OPERATOR}" for address in new))
        self._routed = public

    def dial_from_iap(self, vm: Vm, port: int, timeout: float) -> socket.socket:
        return self._lab.call(
            lambda: socket.create_connection((vm.address, port), timeout, (IAP, 0)), self.name
        )

    def _ip(self, netns: str | None, *commands: str) -> None:
        enter = ["nsenter", f"--net=/run/netns/{netns}"] if netns else []
        self._lab.run(*enter, "ip", "-batch", "-", stdin="\n".join(commands))


def route_packets(lab: Sandbox, netns: str | None, forward: bool) -> None:
    """Set what a new namespace would otherwise copy from this machine."""
    settings = {"ip_forward": int(forward)}
    settings |= {
        f"conf/{scope}/{key}": 0 for scope in ("all", "default") for key in ("rp_filter", "send_redirects")
    }
    script = ";".join(f"echo {value} > /proc/sys/net/ipv4/{key}" for key, value in settings.items())
    lab.run(*(["nsenter", f"--net=/run/netns/{netns}"] if netns else []), "sh", "-ec", script)
