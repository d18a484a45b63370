"""Passthrough load balancers: who is behind each, and their health checks."""

import socket
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from threading import Event

from tests.lab.gce.addresses import HEALTH_CHECKERS
from tests.lab.gce.api import Json
from tests.lab.gce.compute import Compute
from tests.lab.gce.instances import nic_of


@dataclass(frozen=True)
class Frontend:
    address: str
    protocol: str
    ports: list[str]
    scheme: str
    network: str
    backends: list[str]  # instance IDs
    check: Json


def frontends(compute: Compute) -> list[Frontend]:
    """The forwarding rules that have a running VM behind them."""
    found = []
    for rule in compute.store.all("forwardingRules"):
        service = compute.store.get(rule["backendService"]) if rule.get("backendService") else {}
        members = [
            vm for backend in service.get("backends") or [] for vm in compute.groups.members(backend["group"])
        ]
        if running := [vm for vm in members if vm["status"] == "RUNNING"]:
            found.append(
                Frontend(
                    address=rule["IPAddress"],
                    protocol=rule["IPProtocol"].lower(),
                    ports=rule.get("ports") or [rule.get("portRange") or "1-65535"],
                    scheme=rule["loadBalancingScheme"],
                    network=nic_of(running[0])["network"],
                    backends=[vm["id"] for vm in running],
                    check=compute.store.get(service["healthChecks"][0]),
                )
            )
    return found


class Probe:
    """Checks one backend at the balancer's address, from Google's range, as often as the check says."""

    def __init__(self, frontend: Frontend, mark: int, on_change: Callable[[], None]) -> None:
        self.frontend, self._mark, self._on_change = frontend, mark, on_change
        self.healthy, self.stopped = False, Event()

    def run(self) -> None:
        contrary = 0
        while not self.stopped.is_set():
            check = self.frontend.check
            contrary = contrary + 1 if self._passes(check) != self.healthy else 0
            if contrary >= check["unhealthyThreshold" if self.healthy else "healthyThreshold"]:
                self.healthy, contrary = not self.healthy, 0
                self._on_change()
            self.stopped.wait(check["checkIntervalSec"])

    def _passes(self, check: Json) -> bool:
        kind = check["type"].lower()
        settings = check[f"{kind}HealthCheck"]
        http = HTTPConnection(self.frontend.address)
        http.sock = socket.socket()
        try:
            http.sock.settimeout(check["timeoutSec"])
            http.sock.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, self._mark)  # routes it to this backend
            http.sock.bind((HEALTH_CHECKERS[self.frontend.scheme], 0))
            http.sock.connect(
                (self.frontend.address, settings.get("port") or (443 if kind == "https" else 80))
            )
            if kind in ("https", "ssl"):
                unverified = ssl.SSLContext(
                    ssl.PROTOCOL_TLS_CLIENT
                )  # Google's checkers accept any certificate
                unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
                http.sock = unverified.wrap_socket(http.sock)
            if kind in ("tcp", "ssl"):
                return True
            http.request("GET", settings.get("requestPath") or "/")
            with http.getresponse() as response:
                return response.status == 200
        except OSError, HTTPException:
            return False
        finally:
            http.close()
