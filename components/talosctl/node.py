"""One Talos machine: what it is, and what can be asked of it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal
from urllib.parse import urlsplit

import yaml
from cryptography import x509
from cryptography.exceptions import InvalidSignature

from kubeup.talosctl import cli, reading, releases
from kubeup.talosctl.cli import Piped, Unavailable
from kubeup.talosctl.keys import Keys
from kubeup.talosctl.reading import Message, request

Resources = dict[str, dict[str, Any]]  # specs by ID

# What `talosctl get` calls it: its namespace and type.
_KINDS = {
    "addresses": ("network", "AddressStatuses.net.talos.dev"),
    "cpu": ("hardware", "Processors.hardware.talos.dev"),
    "discoveredvolumes": ("runtime", "DiscoveredVolumes.block.talos.dev"),
    "disks": ("runtime", "Disks.block.talos.dev"),
    "extensions": ("runtime", "ExtensionStatuses.runtime.talos.dev"),
    "hostname": ("network", "HostnameStatuses.net.talos.dev"),
    "links": ("network", "LinkStatuses.net.talos.dev"),
    "machinestatus": ("runtime", "MachineStatuses.runtime.talos.dev"),
    "ram": ("hardware", "MemoryModules.hardware.talos.dev"),
    "resolvers": ("network", "ResolverStatuses.net.talos.dev"),
    "routes": ("network", "RouteStatuses.net.talos.dev"),
    "systemdisk": ("runtime", "SystemDisks.block.talos.dev"),
}
_LIST, _GET, _MACHINE = "/cosi.resource.State/List", "/cosi.resource.State/Get", "/machine.MachineService/"
_MAINTENANCE_NAME = "CN=maintenance-service.talos.dev"


class State(Enum):
    SILENT = "does not answer"
    MAINTENANCE = "is in maintenance mode"
    OURS = "is a member of this cluster"
    FOREIGN = "belongs to another cluster"


@dataclass(frozen=True)
class Facts:
    """What a member is running."""

    hostname: str
    boot_id: str
    stage: str
    talos: str
    schematic: str | None
    config: str


def _specs(replies: list[Message]) -> Resources:
    return {r[1][1].text(3): yaml.load(r[1][2].text(2), yaml.CBaseLoader) or {} for r in replies}


def host_port(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def api_url(address: str, port: int = 6443) -> str:
    return f"https://{host_port(address, port)}"


@dataclass(frozen=True)
class Node:
    """Without `keys`, it is taken to be in maintenance mode. `via` is the host:port of a tunnel to it."""

    address: str
    keys: Keys | None = None
    via: str | None = None

    @property
    def _peer(self) -> tuple[str, int]:
        parts = urlsplit(f"//{self.via or host_port(self.address, reading.PORT)}")
        return parts.hostname or "", parts.port or reading.PORT

    def state(self, timeout: float = 3) -> State:
        """From the TLS handshake alone, so that nothing is sent to a stranger."""
        found = reading.certificate(*self._peer, timeout)
        if not found:
            return State.SILENT
        if self.keys:
            with suppress(ValueError, TypeError, InvalidSignature):
                ca = x509.load_pem_x509_certificate(self.keys.authority("os")["crt"].encode())
                found.verify_directly_issued_by(ca)
                return State.OURS
        return State.MAINTENANCE if _MAINTENANCE_NAME in found.subject.rfc4514_string() else State.FOREIGN

    def _call(self, *calls: tuple[str, bytes]) -> list[list[Message]]:
        return reading.call(*self._peer, self.keys, calls)

    def ask(self, method: str, body: bytes = b"") -> list[Message]:
        return self._call((_MACHINE + method, body))[0]

    def get(self, *kinds: str) -> list[Resources]:
        """Each kind's resources, with every value as text."""
        return [_specs(replies) for replies in self._call(*((_LIST, request(*_KINDS[k])) for k in kinds))]

    def facts(self) -> Facts:
        boot, version, config, *lists = self._call(
            (_MACHINE + "Read", request("/proc/sys/kernel/random/boot_id")),
            (_MACHINE + "Version", b""),
            (_GET, request("config", "MachineConfigs.config.talos.dev", "v1alpha1")),
            *((_LIST, request(*_KINDS[kind])) for kind in ("hostname", "machinestatus", "extensions")),
        )
        names, status, extensions = map(_specs, lists)
        if not names or not status:
            raise Unavailable(f"{self.address} is still starting")
        installed = {e["metadata"]["name"]: e["metadata"].get("version") for e in extensions.values()}
        return Facts(
            hostname=names["hostname"]["hostname"],
            boot_id="".join(part.text(2) for part in boot).strip(),
            stage=status["machine"]["stage"],
            talos=version[0][1][2].text(1).removeprefix("v"),
            schematic=releases.extended(installed.get("schematic")),
            config=config[0][1][2][1].text(1),
        )

    def returned(self, old_boot_id: str) -> Facts:
        """Raises NotYet until it has booted again, and all its services are up."""
        facts = self.facts()
        if facts.boot_id == old_boot_id or facts.stage != "running":
            raise Unavailable(
                "it has not gone down yet" if facts.stage == "running" else f"it is {facts.stage}"
            )
        return facts

    def api_server_revision(self) -> str:
        """The API server's pod carries this as `talos.dev/config-version` once it has these settings."""
        body = request("controlplane", "APIServerConfigs.kubernetes.talos.dev", "kube-apiserver")
        return self._call((_GET, body))[0][0][1][1].text(4)

    def talosctl(self, *arguments: str | Piped, **options: Any) -> tuple[str, str]:
        endpoint = host_port(*self._peer)
        if not self.keys:
            return cli.run(*arguments, "--insecure", "--nodes", self.via or self.address, **options)
        identity = Piped(self.keys.talosconfig("kubeup"))
        target = ("--endpoints", endpoint, "--nodes", self.address)
        return cli.run(*arguments, "--talosconfig", identity, *target, **options)

    def install(self, config: str, fingerprint: str | None = None, *, dry_run: bool = False) -> None:
        """Gives a machine in maintenance mode its config, and returns at once."""
        options = [f"--dry-run={dry_run}", *([f"--cert-fingerprint={fingerprint}"] if fingerprint else [])]
        Node(self.address, None, self.via).talosctl("apply-config", "--file", Piped(config), *options)

    def would_apply(self, config: str) -> Literal["live", "reboot"] | None:
        """The node's own verdict; None if it already has this config."""
        summary = self.talosctl("apply-config", "--file", Piped(config), "--dry-run")[1]
        if re.search(r"^Config diff:\s+No changes\.$", summary, re.MULTILINE):
            return None
        return (
            "reboot" if re.search(r"^Applied configuration with a reboot", summary, re.MULTILINE) else "live"
        )

    def apply(self, config: str, *, staged: bool = False) -> None:
        """Never reboots: Talos 1.14 cannot, and older ones would not wait for a drain."""
        mode = "staged" if staged else "no-reboot"
        self.talosctl("apply-config", "--file", Piped(config), "--mode", mode, timeout=30)

    # talosctl's own --wait needs a Ready node, which a cluster with no CNI never has.

    def reboot(self, mode: str = "default") -> None:
        self.talosctl("reboot", "--mode", mode, "--wait=false")

    def shut_down(self, *, force: bool) -> None:
        self.talosctl("shutdown", f"--force={force}", "--wait=false")

    def upgrade(self, image: str, *, mode: str, force: bool, stage: bool, timeout: float) -> None:
        options = ["--image", image, "--reboot-mode", mode, "--wait=false"]
        options += ["--force"] * force + ["--stage"] * stage
        if releases.minor(cli.version()) >= 13:
            options.append("--drain=false")  # it is drained already, and talosctl's drain implies --wait
        self.talosctl("upgrade", *options, timeout=timeout)

    def reset(self, *, wipe: str = "state", disks: Sequence[str] = (), reboot: bool = True) -> None:
        """`state` keeps Talos installed, so that the machine returns to maintenance mode.

        Never "graceful": Talos would drain and leave etcd after the call, where failure goes unseen.
        """
        scope = ["--system-labels-to-wipe=STATE,EPHEMERAL"] if wipe == "state" else [f"--wipe-mode={wipe}"]
        scope += [f"--user-disks-to-wipe={disk}" for disk in disks]
        self.talosctl("reset", "--graceful=false", f"--reboot={reboot}", "--wait=false", *scope)
