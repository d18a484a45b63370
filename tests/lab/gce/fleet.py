"""Makes routers and hosts match what the Compute API holds."""

import copy
import itertools
import time
from collections import defaultdict
from collections.abc import Callable
from threading import Condition, RLock
from typing import Any

from tests.lab import tools
from tests.lab.gce.api import Json
from tests.lab.gce.balancers import frontends
from tests.lab.gce.compute import Compute
from tests.lab.gce.disks import Disks
from tests.lab.gce.host import Host, Image
from tests.lab.gce.instances import nic_of
from tests.lab.gce.ruleset import Wiring
from tests.lab.gce.vm import Vm
from tests.lab.gce.vpc import Vpc, route_packets
from tests.lab.sandbox import Sandbox


class Fleet:
    def __init__(
        self, lab: Sandbox, compute: Compute, state: Condition, new_vpc: Callable[[int, str], Vpc]
    ) -> None:
        self._lab, self._compute, self._state, self._new_vpc = lab, compute, state, new_vpc
        self._lock, self._closed = RLock(), False
        self._numbers: dict[str, int] = defaultdict(itertools.count(1000).__next__)
        self._vpc_numbers = itertools.count()
        self._removed: set[str] = set()
        self._declared_disks: dict[str, Json] = {}
        self.vms: dict[str, Vm] = {}  # by ID, deleted ones too
        self.vpcs: dict[str, Vpc] = {}
        self.boots: Callable[[Vm], bool] = lambda vm: False
        self.system: Callable[[Vm], Any] = (
            self._debian
        )  # given a VM and its network, returns something with stop()

    def enable(self) -> None:
        tools.apt_install("nftables")
        self._image, self.disks = Image(self._lab), Disks(self._lab)
        route_packets(self._lab, None, forward=True)
        self.boots = lambda vm: True
        self._lab.cleanup.callback(self._close)

    def track(self) -> None:
        """Note which VMs exist. The caller holds the state's lock."""
        current = {instance["id"]: instance for instance in self._compute.store.all("instances")}
        for id_, instance in current.items():
            if id_ not in self.vms:
                log = self._lab.dir / f"logs/serial-{instance['name']}-{id_[-4:]}.log"
                self.vms[id_] = Vm(instance, self._numbers[instance["selfLink"]], log)
        for id_, vm in self.vms.items():
            vm.exists = id_ in current

    def converge(self) -> None:
        with self._lock:
            if self._closed or not hasattr(self, "disks"):
                return
            with self._state:
                every, store = list(self.vms.values()), self._compute.store
                wanted = {
                    vm.id: vm
                    for vm in every
                    if vm.exists and vm.instance["status"] == "RUNNING" and self.boots(vm)
                }
                kinds = ("networks", "subnetworks", "firewalls", "routers")
                declared = copy.deepcopy({kind: store.all(kind) for kind in kinds})
                disks = {disk["selfLink"]: dict(disk) for disk in store.all("disks")}
                balancers = frontends(self._compute)
            self._declared_disks = disks
            for vm in every:
                if vm.system and vm.id not in wanted:
                    self._stop(vm)
                if vm.boots and not vm.exists and vm.id not in self._removed:
                    self._removed.add(vm.id)
                    self._lab.start("rm", "-rf", self.disks.folder / vm.id)
            self.disks.keep_only({disk["id"] for disk in disks.values()})
            for link in self.vpcs.keys() - {network["selfLink"] for network in declared["networks"]}:
                self.vpcs.pop(link).close()
            for network in declared["networks"]:
                link = network["selfLink"]
                here = {
                    kind: [item for item in declared[kind] if item.get("network") == link] for kind in kinds
                }
                vms = {id_: vm for id_, vm in wanted.items() if nic_of(vm.instance)["network"] == link}
                if link not in self.vpcs:
                    self.vpcs[link] = self._new_vpc(next(self._vpc_numbers), link)
                vpc = self.vpcs[link]
                balanced = vpc.watch(
                    [found for found in balancers if found.network == link], vms, self.converge
                )
                vpc.apply(
                    Wiring(
                        [*vms.values()],
                        here["subnetworks"],
                        here["firewalls"],
                        here["routers"],
                        balanced,
                        vpc.nat_address,
                    )
                )
                for vm in vms.values():
                    self._start(vm, vpc, network, here["subnetworks"])

    def vpc_of(self, vm: Vm) -> Vpc:
        return self.vpcs[nic_of(vm.instance)["network"]]

    def _start(self, vm: Vm, vpc: Vpc, network: Json, subnets: list[Json]) -> None:
        if not vm.system:
            subnet = next(
                subnet for subnet in subnets if subnet["selfLink"] == nic_of(vm.instance)["subnetwork"]
            )
            vm.boots.append(time.monotonic())
            vpc.plug(vm, subnet["gatewayAddress"], network["mtu"])
            vm.system = self.system(vm)
        elif isinstance(vm.system, Host):
            vm.system.attach(self._devices(vm))

    def _stop(self, vm: Vm) -> None:
        system, vm.system = vm.system, None
        system.stop()
        self.vpc_of(vm).unplug(vm)

    def _debian(self, vm: Vm) -> Host:
        return Host(self._lab, self._image, vm, self.disks.folder / vm.id, self._devices(vm))

    def _devices(self, vm: Vm) -> dict[str, Any]:
        data = [
            (disk["deviceName"], self._declared_disks.get(disk["source"]))
            for disk in vm.instance["disks"][1:]
        ]
        return {name: self.disks.device(disk) for name, disk in data if disk}

    def _close(self) -> None:
        with self._lock:
            self._closed = True
            for vm in list(self.vms.values()):
                if vm.system:
                    self._stop(vm)
            for vpc in self.vpcs.values():
                vpc.close()
