"""Stand-in Talos nodes as VMs. Each lives on its boot disk, and listens in its VM's network."""

import socket
from collections import defaultdict
from types import SimpleNamespace

from tests.lab.gce.store import path_of
from tests.lab.talos import Disk, Rack, tls
from tests.lab.talos.hardware import TALOS_PARTITIONS
from tests.lab.talos.machine import Machine
from tests.lab.talos.machineconfig import MachineConfig

from .objects import Objects


class VmMachine(Machine):
    """As on GCE, it has no guest agent: it answers at a balancer's address only if its config says so."""

    def __init__(self, nodes, vm, version, schematic):
        disk = Disk("sda", partitions=list(TALOS_PARTITIONS))
        super().__init__(nodes.rack, next(nodes.rack.numbers), f"{vm.address}/32", version, [disk])
        self._nodes, self.vm, self.schematic = nodes, vm, schematic
        self.talos_api, self.kube_api = tls.Listeners(self, 50000), tls.Listeners(self, 6443)

    @property
    def hostname(self):
        return self.vm.name

    @property
    def links(self):
        return [SimpleNamespace(name="eth0", addresses=[self.lease], gateways=[], mtu=1460, bond=None)]

    async def create_server(self, protocol, address, port, ssl):
        """For `tls.Listeners`, in the event loop's place."""
        lab = self._nodes.lab
        listener = lab.call(lambda: socket.create_server((address, port)), self.vm.link)
        return await self.rack.loop.create_server(protocol, sock=listener, ssl=ssl)

    async def listen_kubernetes(self, vips):
        devices = self.config.network.get("interfaces", []) if self.config else []
        own = [a.partition("/")[0] for d in devices if d["interface"] == "lo" for a in d["addresses"]]
        for address in set(own) - set(self.kube_api.servers) if self.serving and self.cluster else ():
            enter = ("nsenter", f"--net=/run/netns/{self.vm.link}")
            self._nodes.lab.run(*enter, "ip", "address", "replace", f"{address}/32", "dev", "lo")
        await super().listen_kubernetes(own)

    def routes(self):
        return Objects(lambda: self._nodes.objects[self.cluster]).routes()

    def static_pods(self):
        return [] if self.hostname in self.rack.without_static_pods else super().static_pods()

    def power_on(self, vm):
        self.vm, self.lease = vm, f"{vm.address}/32"
        if not self.stored and (user_data := vm.metadata.get("user-data")):
            self.stored = MachineConfig(user_data)
        self.rack.loop.call_soon_threadsafe(lambda: self.start(self.boot()))

    def stop(self):
        async def cut():
            if self.serving and any(self.hostname in c.pods.values() for c in self.rack.clusters):
                self.note("stopped with pods")
            self.note("powered off")
            await self.rack.cut_power(self)

        if not self.rack.loop.is_closed():
            self.rack.call(cut())


class Nodes:
    def __init__(self, lab, cloud):
        self.lab, self._cloud = lab, cloud
        self.rack = lab.cleanup.enter_context(lab.call(Rack))
        self.rack.without_static_pods = set()  # hostnames, as when an image cannot be pulled
        self.objects = self.rack.objects = defaultdict(dict)  # by cluster, then by path
        self._on_disk = {}
        self._other_system, cloud.fleet.system = cloud.fleet.system, self._boot

    async def _add(self, vm, system):
        self.rack.machines.append(machine := VmMachine(self, vm, **system))
        return machine

    def _boot(self, vm):
        disk = self._cloud.compute.store.find(vm.instance["disks"][0]["source"]) or {}
        if disk.get("id") not in self._on_disk:
            systems = {path_of(link): found for link, found in self._cloud.factory.systems.items()}
            if not (system := systems.get(path_of(disk.get("sourceImage", "")))):
                return self._other_system(vm)
            self._on_disk[disk["id"]] = self.rack.call(self._add(vm, system))
        machine = self._on_disk[disk["id"]]
        # With Secure Boot, GCE's firmware does not start Talos's image.
        machine.boots = not vm.instance.get("shieldedInstanceConfig", {}).get("enableSecureBoot")
        machine.power_on(vm)
        return machine
