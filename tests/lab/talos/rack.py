"""A rack of stand-in machines, served by one background thread, and its record of what they went through."""

import asyncio
import ipaddress
import itertools
import logging
import threading

from .cluster import Cluster
from .machine import Machine
from .machineconfig import MachineConfig

# Both log every client that hangs up.
logging.getLogger("grpclib").setLevel(logging.ERROR)
logging.getLogger("aiohttp.server").setLevel(logging.CRITICAL)


class Rack:
    """Machines listen on the addresses given to them, which must be local: loopback, or a lab's."""

    def __init__(self, install_seconds=0.2, boot_seconds=0.2, join_seconds=0.2):
        self.install_seconds, self.boot_seconds, self.join_seconds = (
            install_seconds,
            boot_seconds,
            join_seconds,
        )
        self.machines, self.clusters, self.kubelets = [], [], {}
        self.unbootable = set()  # Talos versions that install, fail to boot and roll back
        self.journal = []  # (hostname, event): everything that changed a machine
        self.kubernetes_faults = []  # HTTP statuses that the next API calls get
        self.most_down = 0  # etcd members that were ever down together
        self.observers = []  # called with each machine and event, in the rack's thread
        self.numbers = itertools.count(1)
        self.loop, self.lock = asyncio.new_event_loop(), asyncio.Lock()
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        async def stop():
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()
            for machine in self.machines:
                await machine.talos_api.serve([])
                await machine.kube_api.serve([])
            await asyncio.sleep(0.01)

        self.call(stop())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()

    # What a person in the machine room can do

    def call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    def add(self, *leases, config=None, **hardware):
        """Power on one machine for each DHCP lease ("192.0.2.101/24"). `config` is a cloud's user data."""

        async def add(lease):
            lease = str(ipaddress.ip_interface(lease if "/" in lease else f"{lease}/24"))
            machine = Machine(self, next(self.numbers), lease, **hardware)
            self.machines.append(machine)
            await machine.boot()
            if config:
                machine.start(machine.install(MachineConfig(config)))
            return machine

        async def add_all():
            return await asyncio.gather(*map(add, leases))

        return self.call(add_all())

    def power_off(self, machine):
        self.call(self.cut_power(machine))

    async def cut_power(self, machine):
        if machine.sequence:
            machine.sequence.cancel()
        if machine.stage == "installing":
            machine.stored = None
        await machine.enter("off")

    def power_on(self, machine):
        machine.boots = True
        self.call(machine.boot())

    def plug(self, machine, plugged=True):
        machine.plugged = plugged
        self.call(self.settle(machine))

    def __getitem__(self, hostname):
        return next(m for m in self.machines if m.stored and m.stored.hostname == hostname)

    def events(self, *words):
        """The journal's entries whose event starts with one of the words."""
        return [(name, event) for name, event in self.journal if event.startswith(words)]

    # What machines do by themselves

    def note(self, machine, event):
        self.journal.append((machine.hostname, event))
        for observer in list(self.observers):
            observer(machine, event)

    def bootstrap(self, machine):
        cluster = Cluster(self, machine.config.cluster["ca"]["crt"])
        self.clusters.append(cluster)
        cluster.add(machine)

    def cluster_of(self, machine):
        return next(
            (c for c in self.clusters if c.ca == machine.config.cluster["ca"]["crt"] and c.quorum), None
        )

    async def settle(self, changed):
        """Work out what follows from a change to one machine."""
        await asyncio.shield(self._settle(changed))

    async def _settle(self, changed):
        async with self.lock:
            control_planes = [m for m in self.machines if m.config and m.config.control_plane]
            concerned = self.machines if changed in control_planes else [changed]
            for machine in concerned:
                if machine.stage == "booting" and (machine.cluster or not machine.config.control_plane):
                    machine.stage = "running"
                if member := machine.config and machine.cluster and machine.cluster.members[machine.etcd[1]]:
                    member.address = machine.address
                    if machine.stage == "starting":
                        member.name = machine.hostname
            for cluster in self.clusters:
                self.most_down = max(self.most_down, len(cluster.members) - len(cluster.running()))

            signers = {
                m.config.machine["ca"]["crt"]: m.config.machine["ca"] for m in control_planes if m.plugged
            }
            for machine in concerned:
                await machine.listen(machine.config and signers.get(machine.config.machine["ca"]["crt"]))
                if machine.config and (cluster := self.cluster_of(machine)):
                    if machine.serving:
                        cluster.register(machine)
                    elif machine.config.control_plane and machine.stage == "booting" and not machine.etcd:
                        self.loop.call_later(self.join_seconds, self.join, machine)

            holders = {}
            for machine in control_planes:
                if machine.serving and machine.cluster and machine.cluster.quorum:
                    for vip in machine.config.vips:
                        holders.setdefault(vip, machine)
            for machine in sorted({changed, *control_planes}, key=lambda m: m in holders.values()):
                await machine.listen_kubernetes([vip for vip, holder in holders.items() if holder is machine])

    def join(self, machine):
        """Until this has happened, a control plane accepts a bootstrap of its own."""
        if (
            machine.stage != "booting"
            or machine.etcd
            or not machine.plugged
            or not (cluster := self.cluster_of(machine))
        ):
            return
        # etcd refuses a peer address that it already has, and any new member while one is down.
        if len(cluster.running()) == len(cluster.members) and all(
            m.address != machine.address for m in cluster.members.values()
        ):
            cluster.add(machine)
            machine.stage = "running"
            machine.note("joined etcd")
            self.loop.create_task(self.settle(machine))
