"""The lab's Google cloud, as tests handle it."""

import json
from typing import Any

from tests.lab.gce.api import Json
from tests.lab.gce.faults import Fault
from tests.lab.gce.iam import Caller
from tests.lab.gce.services import Services
from tests.lab.gce.store import path_of
from tests.lab.gce.vm import Vm

PROJECT = "example-project"


class Cloud(Services):
    def vms(self, part: str = "") -> list[Vm]:
        """The VMs whose name contains `part`, by name."""
        found = [vm for vm in list(self.fleet.vms.values()) if vm.exists and part in vm.name]
        return sorted(found, key=lambda vm: vm.name)

    def vm(self, name: str) -> Vm:
        (found,) = (vm for vm in self.vms() if vm.name == name)
        return found

    def hosts(self) -> list[str]:
        """The VMs that have processes running, whether or not the API still shows them."""
        return sorted(vm.name for vm in list(self.fleet.vms.values()) if vm.system)

    def first_boot(self) -> float:
        return min(vm.boots[0] for vm in list(self.fleet.vms.values()) if vm.boots)

    def resources(self, kind: str) -> list[Json]:
        """A Compute collection, such as `firewalls`, as the API shows it."""
        with self.state:
            return list(json.loads(json.dumps(self.compute.store.all(kind))))

    def inventory(self) -> list[str]:
        """Everything that exists, apart from enabled services."""
        with self.state:
            buckets = [f"b/{name}" for name in self.storage.buckets]
            grants = sorted(" ".join(grant) for grant in self.iam.grants)
            return [*self.compute.store.paths(), *self.secrets.secrets, *buckets, *self.iam.accounts, *grants]

    def exposed(self) -> dict[str, str]:
        """All metadata, guest attributes and serial logs, deleted VMs' too: the `also` of `Lab.leaks`."""
        places = {
            f"template {found['name']}": json.dumps(found) for found in self.resources("instanceTemplates")
        }
        for vm in list(self.fleet.vms.values()):
            places[f"metadata of {vm.name} {vm.id}"] = json.dumps([vm.metadata, vm.guest_attributes])
            places[f"serial log of {vm.name} {vm.id}"] = vm.serial
        return places

    def healthy(self, address: str) -> list[str]:
        """The VMs that pass the health check of the balancer at this address."""
        ids = {id_ for vpc in list(self.fleet.vpcs.values()) for id_ in vpc.healthy(address)}
        return sorted(self.fleet.vms[id_].name for id_ in ids)

    def insert(self, collection: str, body: Json, project: str = PROJECT) -> Json:
        """Make a resource behind Pulumi's back, in a collection such as `global/firewalls`."""
        with self.changing():
            return self.compute.insert(path_of(collection, project), body)

    def delete(self, what: Vm | str, project: str = PROJECT) -> None:
        """Delete a VM, or the resource at a path or link. A managed group then recreates its VM."""
        with self.changing():
            self.compute.delete(path_of(what.instance["selfLink"] if isinstance(what, Vm) else what, project))

    def enable(self, *services: str, project: str = PROJECT) -> None:
        self.iam.services |= {(project, f"{service}.googleapis.com") for service in services}

    def add_network(
        self, name: str, region: str, nodes: str, secondary: dict[str, str], nat: bool = True
    ) -> None:
        """A network and subnet, both called `name`, that were there before the stack."""
        self.enable("compute")
        base = {"name": name, "network": self.insert("global/networks", {"name": name})["selfLink"]}
        ranges = [{"rangeName": key, "ipCidrRange": cidr} for key, cidr in secondary.items()]
        self.insert(
            f"regions/{region}/subnetworks", base | {"ipCidrRange": nodes, "secondaryIpRanges": ranges}
        )
        if nat:
            nats = [{"name": name, "sourceSubnetworkIpRangesToNat": "ALL_SUBNETWORKS_ALL_IP_RANGES"}]
            self.insert(f"regions/{region}/routers", base | {"nats": nats})

    def power_off(self, vm: Vm) -> None:
        with self.changing():
            vm.instance["status"] = "TERMINATED"

    def power_on(self, vm: Vm) -> None:
        with self.changing():
            vm.instance["status"] = "RUNNING"

    def cut_network(self, vm: Vm, cut: bool = True) -> None:
        with self.changing():
            vm.cut = cut

    def wipe_disk(self, name: str) -> None:
        """Make a data disk blank. A VM that is running on it loses power, and starts again."""
        (disk,) = (disk for disk in self.resources("disks") if disk["name"] == name)
        users = [vm for vm in self.vms() if vm.system and vm.instance["selfLink"] in disk.get("users", ())]
        for vm in users:
            self.power_off(vm)
        self.fleet.disks.discard(disk["id"])
        for vm in users:
            self.power_on(vm)

    def fault(self, pattern: str, **how: Any) -> Fault:
        """Make matching requests fail, crawl or come in small pages: see `Fault`."""
        self.faults.active.append(fault := Fault(pattern, **how))
        return fault

    def expire_token(self) -> None:
        """Refuse the operator's token from now on. Commands started later get a new one."""
        del self.iam.tokens[self.lab.env["GOOGLE_OAUTH_ACCESS_TOKEN"]]
        self.lab.env["GOOGLE_OAUTH_ACCESS_TOKEN"] = self.iam.issue(Caller())
