"""One stand-in machine's life: power, install, boot, upgrade and reset."""

import asyncio
import collections
import fnmatch
import ipaddress
import uuid

from . import hardware, kubernetes, service, tls
from .machineconfig import COMPONENTS, Link


class Machine:
    def __init__(self, rack, number, lease, version="1.12.6", disks=None, links=None, config=None):
        self.rack, self.number, self.lease = rack, number, lease  # the lease is what DHCP gives it
        self.version, self.schematic = version, None
        self.disks = {disk.name: disk for disk in disks or hardware.usual_disks(number)}
        self.macs = links or hardware.usual_links(number)
        self.stage, self.boot_id = "off", ""
        self.config, self.stored = None, config  # running, and on the STATE partition
        self.etcd = None  # the cluster and member ID whose data is on disk
        self.plugged = True
        self.boots = True  # False: the next boot hangs
        self.faults = collections.defaultdict(list)  # method name: what its next calls meet
        self.revisions = collections.Counter()
        self.watchers = set()
        self.sequence = None
        self.talos_api = tls.Listeners(rack.loop, 50000)
        self.kube_api = tls.Listeners(rack.loop, 6443)
        self.grpc = service.server(self)
        self.http = kubernetes.server(self)
        self._links = (None, [])

    def __repr__(self):
        return f"<{self.hostname} at {self.address}: {self.stage}>"

    @property
    def hostname(self):
        return (self.config and self.config.hostname) or f"talos-{self.number:03}"

    @property
    def links(self):
        """With no link configured, Talos runs DHCP."""
        if self._links[0] is not self.config or not self._links[1]:
            links = (self.config and self.config.links(self.macs)) or [Link(next(iter(self.macs)), dhcp=True)]
            for link in links:
                if link.dhcp and "." not in link.name:
                    link.addresses = [self.lease, *link.addresses]
                    link.gateways = [str(ipaddress.ip_interface(self.lease).network[1])]
            self._links = (self.config, links)
        return self._links[1]

    @property
    def addresses(self):
        return [address.partition("/")[0] for link in self.links for address in link.addresses]

    @property
    def address(self):
        return next(iter(self.addresses), None)

    @property
    def serving(self):
        return self.stage == "running" and self.plugged

    @property
    def system_disk(self):
        return next((disk for disk in self.disks.values() if disk.holds_talos), None)

    @property
    def cluster(self):
        """The etcd cluster that this machine is a member of."""
        return self.etcd[0] if self.etcd and self.etcd[1] in self.etcd[0].members else None

    def install_disk(self, config):
        install = config.machine["install"]
        if selector := install.get("diskSelector"):
            matches = (
                d
                for d in self.disks.values()
                if all(fnmatch.fnmatch(getattr(d, k), v) for k, v in selector.items())
            )
            return next(matches, None)
        return self.disks.get(install["disk"].removeprefix("/dev/"))

    def static_pods(self):
        return self.config.machine.get("pods") or []

    def routes(self):
        """More of the Kubernetes API, for a kind of machine that needs it."""
        return []

    def note(self, event):
        self.rack.note(self, event)

    # Sequences: Talos runs one at a time, after the call that asked for it has returned.

    def start(self, sequence):
        if self.sequence:
            self.sequence.cancel()
        self.sequence = self.rack.loop.create_task(sequence)
        # Raising here has the loop log a sequence that broke, which would else only seem stuck.
        self.sequence.add_done_callback(lambda task: task.cancelled() or task.result())

    async def enter(self, stage, seconds=0.0):
        self.stage = stage
        if stage == "off":
            self.config = None
        await self.rack.settle(self)
        await asyncio.sleep(seconds)

    async def boot(self):
        await self.enter("off", self.rack.boot_seconds)
        if not self.boots:
            return
        self.boot_id, self.config = str(uuid.uuid4()), self.stored
        if not self.config:
            self.maintenance_pair = tls.issue("CN=maintenance-service.talos.dev", self.addresses, None)
            await self.enter("maintenance")
            return
        await self.enter(
            "starting", self.rack.boot_seconds / 2
        )  # the API answers; EPHEMERAL is not mounted yet
        await self.enter("booting")

    async def go_down(self, stage):
        if any(self.hostname in cluster.pods.values() for cluster in self.rack.clusters):
            self.note("stopped with pods")
        await self.enter(stage, self.rack.boot_seconds / 2)

    async def install(self, config):
        self.stored = self.config = config
        if self.system_disk:  # Talos never installs over itself
            self.note("configured")
            await self.enter("booting")
            return
        self.note("installing")
        await self.enter("installing", self.rack.install_seconds)
        if disk := self.install_disk(config):
            disk.filesystem, disk.partitions = "", list(hardware.TALOS_PARTITIONS)
            self.take(config.machine["install"]["image"])
        else:
            self.stored = None
        await self.boot()

    def take(self, image):
        repository, _, tag = image.rpartition(":")
        if tag.lstrip("v") not in self.rack.unbootable:
            self.version = tag.lstrip("v")
            self.schematic = (
                repository.rpartition("/")[2] if len(repository.rpartition("/")[2]) == 64 else None
            )

    async def reconfigure(self, config):
        old, self.config, self.stored = self.config, config, config
        for name, section in COMPONENTS.items():
            if config.control_plane and old.cluster[section] != config.cluster[section]:
                self.revisions[name] += 1
                self.note(f"{name} {config.image(name).rpartition(':')[2]}")
        if old.machine["kubelet"] != config.machine["kubelet"]:
            self.revisions["kubelet"] += 1
            self.note(f"kubelet {config.image('kubelet').rpartition(':')[2]}")
        await self.rack.settle(self)
        for changed in self.watchers:
            changed.set()

    async def reboot(self):
        await self.go_down("rebooting")
        await self.boot()

    async def shut_down(self):
        await self.go_down("shutting down")
        await self.enter("off")

    async def upgrade(self, image):
        await self.go_down("upgrading")
        self.take(image)
        await self.boot()

    async def reset(self, request):
        if request.graceful and (cluster := self.cluster):
            if len(cluster.members) == 1 or not cluster.quorum:
                self.note("failed to leave etcd")
                return
            del cluster.members[self.etcd[1]]
        await self.go_down("resetting")
        mode = type(request).WipeMode.Name(request.mode)
        labels = {partition.label for partition in request.system_partitions_to_wipe}
        if mode != "USER_DISKS":
            if not labels:
                self.system_disk.wipe()
            if not labels or "STATE" in labels:
                self.stored = None
            if not labels or "EPHEMERAL" in labels:
                self.etcd = None
        for path in request.user_disks_to_wipe:
            self.disks[path.removeprefix("/dev/")].wipe()
        await (self.boot() if request.reboot else self.enter("off"))

    # What listens where

    async def listen(self, signer):
        """A worker holds no CA key: its API stays silent until a control plane has signed its certificate."""
        up = self.stage != "off" and self.plugged
        if self.stage == "maintenance":
            identity, context = "maintenance", lambda: tls.server_context(self.maintenance_pair, None, "h2")
        elif up and (signer or self.identity == self.boot_id):
            self.signer = signer or self.signer
            names = [*self.addresses, *(self.config.machine.get("certSANs") or [])]
            identity = self.boot_id

            def context():
                return tls.server_context(
                    tls.issue(f"CN={self.hostname}", names, self.signer), self.signer, "h2"
                )
        else:
            identity = context = None
        if identity != self.identity:
            await self.talos_api.serve([])
        self.identity = identity
        await self.talos_api.serve(self.addresses if up and context else [], self.grpc, context)

    identity = signer = None

    async def listen_kubernetes(self, vips):
        addresses = [*self.addresses, *vips] if self.serving and self.cluster else []

        def context():
            ca = self.config.cluster["ca"]
            names = ["127.0.0.1", *addresses, *self.config.cluster["apiServer"].get("certSANs", [])]
            return tls.server_context(tls.issue("CN=kube-apiserver", names, ca), ca, "http/1.1")

        await self.kube_api.serve(addresses, await self.http(), context)
