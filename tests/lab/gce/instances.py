"""Compute Engine's rules for VMs, their disks and their templates."""

from tests.lab.gce import catalog
from tests.lab.gce.api import ApiError, Json, merge
from tests.lab.gce.iam import Iam
from tests.lab.gce.networking import Networking
from tests.lab.gce.store import Store, fingerprint, in_use, invalid, last, path_of, project_of, region_of

LARGEST_VALUE, LARGEST_METADATA = 256 * 1024, 512 * 1024
SCHEDULING = {"onHostMaintenance": "MIGRATE", "automaticRestart": True, "provisioningModel": "STANDARD"}


def metadata_of(instance: Json) -> dict[str, str]:
    return {item["key"]: item.get("value", "") for item in instance["metadata"].get("items") or []}


def nic_of(instance: Json) -> Json:
    return dict(instance["networkInterfaces"][0])


def public_address(instance: Json) -> str | None:
    return next((access["natIP"] for access in nic_of(instance).get("accessConfigs") or []), None)


class Instances:
    def __init__(self, store: Store, networking: Networking, iam: Iam) -> None:
        self._store, self._networking, self._iam = store, networking, iam
        self.quotas = {"CPUS": 100_000, "IN_USE_ADDRESSES": 10_000, "SSD_TOTAL_GB": 1_000_000}

    def usage(self, project: str, region: str) -> dict[str, int]:
        zones, regional = f"projects/{project}/zones/{region}-", f"projects/{project}/regions/{region}/"
        running = [vm for vm in self._store.all("instances", zones) if vm["status"] == "RUNNING"]
        rules = [rule for rule in self._store.all("forwardingRules", regional) if not rule.get("subnetwork")]
        fast = [
            disk
            for disk in self._store.all("disks", zones)
            if last(disk["type"]) in ("pd-ssd", "pd-balanced")
        ]
        return {
            "CPUS": sum(catalog.cpus(vm["machineType"]) for vm in running),
            "IN_USE_ADDRESSES": len(rules) + sum(bool(public_address(vm)) for vm in running),
            "SSD_TOTAL_GB": sum(int(disk["sizeGb"]) for disk in fast),
        }

    def disks(self, disk: Json) -> None:
        kind = last(disk.get("type") or "pd-standard")
        if kind not in catalog.DISK_TYPES:
            raise invalid("type", f"The referenced diskType '{kind}' cannot be found.")
        disk |= {
            "type": f"{disk['zone']}/diskTypes/{kind}",
            "sizeGb": str(disk.get("sizeGb") or 10),
            "status": "READY",
        }
        if int(disk["sizeGb"]) < 10 and kind.startswith("pd-"):
            raise invalid("sizeGb", "Disk size cannot be smaller than 10 GB.")

    def instanceTemplates(self, template: Json) -> None:
        properties = template["properties"]
        self._check_common(properties)
        for index, disk in enumerate(properties["disks"]):
            disk |= {"index": index, "deviceName": disk.get("deviceName") or f"persistent-disk-{index}"}
            disk |= {"type": disk.get("type") or "PERSISTENT", "mode": disk.get("mode") or "READ_WRITE"}
        for alias in properties["networkInterfaces"][0].get("aliasIpRanges") or []:
            if not alias["ipCidrRange"].startswith("/"):
                raise invalid(
                    "properties.networkInterfaces[0].aliasIpRanges", "A template takes only a mask."
                )

    def create(self, collection: str, body: Json) -> Json:
        vm = self._store.new(collection, body) | {"status": "RUNNING", "cpuPlatform": "Intel Broadwell"}
        vm["machineType"] = f"{vm['zone']}/machineTypes/{last(vm['machineType'])}"
        self._check_common(vm)
        wanted, vm["disks"] = vm["disks"], []
        self._store.add(vm)
        try:
            self._connect(vm)
            for disk in wanted:
                self.attach(vm, disk)
            for metric, used in self.usage(project_of(vm), region := region_of(vm["zone"])).items():
                if used > (limit := self.quotas[metric]):
                    message = f"Quota '{metric}' exceeded.  Limit: {limit:.1f} in region {region}."
                    raise ApiError(403, message, "quotaExceeded")
        except ApiError:
            self.delete(vm)
            raise
        return vm

    def delete(self, vm: Json) -> None:
        for attached in list(vm["disks"]):
            disk = self.detach(vm, attached["deviceName"])
            if attached.get("autoDelete"):
                self._store.remove(disk)
        self._networking.release(vm["selfLink"])
        self._store.remove(vm)

    def attach(self, vm: Json, attached: Json) -> None:
        if parameters := attached.pop("initializeParams", None):
            disk = self._boot_disk(vm, parameters)
        else:
            disk = self._store.get(attached["source"], project_of(vm))
            if disk.get("users"):
                raise in_use(disk, disk["users"][0])
            catalog.check_disk(vm["machineType"], disk["type"])
        if disk["zone"] != vm["zone"]:
            raise invalid("disks.source", "The disk must be in the instance's zone.")
        index = len(vm["disks"])
        disk["users"] = [vm["selfLink"]]
        defaults = {"deviceName": f"persistent-disk-{index}", "mode": "READ_WRITE", "type": "PERSISTENT"}
        vm["disks"].append(
            defaults | attached | {"index": index, "source": disk["selfLink"], "diskSizeGb": disk["sizeGb"]}
        )

    def detach(self, vm: Json, device: str) -> Json:
        attached = next((disk for disk in vm["disks"] if disk["deviceName"] == device), None)
        if attached is None:
            raise invalid("deviceName", f"No attached disk found with device name '{device}'")
        vm["disks"].remove(attached)
        return merge(self._store.get(attached["source"]), {"users": None})

    def act(self, vm: Json, verb: str, query: dict[str, str], body: Json) -> None:
        """The POST and PATCH methods of an instance."""
        if (
            verb in ("setMachineType", "setServiceAccount", "updateShieldedInstanceConfig")
            and vm["status"] == "RUNNING"
        ):
            raise ApiError(
                400, f"The resource '{path_of(vm['selfLink'])}' is not stopped", "resourceNotReady"
            )
        match verb:
            case "stop" | "start":
                vm["status"] = "TERMINATED" if verb == "stop" else "RUNNING"
            case "setMetadata" | "setTags":
                key = verb.removeprefix("set").lower()
                if body.get("fingerprint") != vm[key]["fingerprint"]:
                    raise ApiError(412, f"Supplied fingerprint does not match current {key} fingerprint.")
                vm |= self._check_common(vm | {key: body | {"fingerprint": fingerprint()}})
            case "setMachineType":
                vm |= self._check_common(
                    vm | {"machineType": f"{vm['zone']}/machineTypes/{last(body['machineType'])}"}
                )
            case "setServiceAccount":
                vm |= self._check_common(vm | {"serviceAccounts": [body]})
            case "setScheduling":
                vm |= self._check_common(vm | {"scheduling": body})
            case "updateShieldedInstanceConfig":
                vm["shieldedInstanceConfig"] = body
            case "setDeletionProtection":
                vm["deletionProtection"] = query["deletionProtection"] == "true"
            case "attachDisk":
                self.attach(vm, body)
            case "detachDisk":
                self.detach(vm, query["deviceName"])
            case _:
                raise ApiError(400, f"lab: instances have no {verb}")

    def _check_common(self, vm: Json) -> Json:
        catalog.cpus(vm["machineType"])
        for key in ("metadata", "tags"):
            vm[key] = {"fingerprint": fingerprint()} | (vm.get(key) or {})
        sizes = [len(value.encode()) for value in metadata_of(vm).values()]
        if max(sizes, default=0) > LARGEST_VALUE or sum(sizes) > LARGEST_METADATA:
            raise ApiError(413, "Value for field 'resource.metadata' is too large.", "fieldSizeTooLarge")
        for account in vm.get("serviceAccounts") or []:
            self._iam.require_account(account["email"])
        given = vm.get("scheduling") or {}
        spot = given.get("preemptible") or given.get("provisioningModel") == "SPOT"
        scheduling = vm["scheduling"] = (
            SCHEDULING | ({"onHostMaintenance": "TERMINATE"} if spot else {}) | given
        )
        if spot and scheduling["automaticRestart"]:
            raise invalid(
                "scheduling", "Scheduling must have preemptible be false when AutomaticRestart is true."
            )
        if (spot or vm.get("guestAccelerators")) and scheduling["onHostMaintenance"] != "TERMINATE":
            raise invalid(
                "scheduling.onHostMaintenance", "Spot VMs and VMs with accelerators cannot migrate."
            )
        return vm

    def _connect(self, vm: Json) -> None:
        nic = vm["networkInterfaces"][0]
        subnet = self._store.get(nic.get("subnetwork") or "global/networks/default", project_of(vm))
        if region_of(subnet["selfLink"]) != region_of(vm["zone"]):
            raise invalid("networkInterfaces[0].subnetwork", "It must be in the instance's region.")
        nic |= {"name": "nic0", "network": subnet["network"], "stackType": "IPV4_ONLY"}
        nic["networkIP"] = self._networking.use(vm, subnet, nic.get("networkIP"))
        for alias in nic.get("aliasIpRanges") or []:
            alias["ipCidrRange"] = self._networking.lease_alias(vm["selfLink"], subnet, alias)
        for access in nic.get("accessConfigs") or []:
            access |= {"name": "external-nat", "networkTier": "PREMIUM"}
            access["natIP"] = self._networking.use(vm, None, access.get("natIP"))

    def _boot_disk(self, vm: Json, parameters: Json) -> Json:
        image = self._store.get(parameters["sourceImage"], project_of(vm))
        body = {
            "name": vm["name"],
            "sizeGb": parameters.get("diskSizeGb"),
            "type": parameters.get("diskType"),
        }
        body |= {"sourceImage": image["selfLink"], "labels": parameters.get("labels")}
        disk = self._store.new(f"{path_of(vm['zone'])}/disks", body)
        self.disks(disk)
        catalog.check_boot_disk(vm["machineType"], disk["type"], image)
        return self._store.add(disk)
