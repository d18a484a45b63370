"""The masters' Talos API, which only IAP and the masters themselves may reach."""

from collections.abc import Sequence

from kubeup.gce.steps.iap import Tunnel
from kubeup.gce.steps.site import Site, Vm
from kubeup.gce.talos import TALOS_PORT
from kubeup.rollout import each
from kubeup.talosctl.keys import Keys
from kubeup.talosctl.node import Node


class Tunnels:
    """`nodes` has each master whose VM is running, by name."""

    def __init__(self, site: Site, masters: Sequence[Vm], keys: Keys) -> None:
        instances = {master: site.google.get(master.path) or {} for master in masters}
        running = [master for master in masters if instances[master].get("status") == "RUNNING"]
        self._tunnels = each(lambda master: Tunnel(site.google, master, TALOS_PORT), running)
        self.nodes = {
            vm.name: Node(
                instances[vm]["networkInterfaces"][0]["networkIP"], keys, f"127.0.0.1:{tunnel.port}"
            )
            for vm, tunnel in zip(running, self._tunnels, strict=True)
        }

    def close(self) -> str:
        """Returns one of gcloud's complaints, if it had any."""
        return max([tunnel.close() for tunnel in self._tunnels], default="")
