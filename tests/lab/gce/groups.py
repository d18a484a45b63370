"""Instance groups, unmanaged and managed. A managed group acts a moment after it is told to, as GCE's do."""

import copy
import random
import string
from collections import defaultdict
from dataclasses import dataclass

from tests.lab.gce.api import ApiError, Json, now, page
from tests.lab.gce.instances import Instances, nic_of
from tests.lab.gce.store import Store, invalid, last, path_of, project_of
from tests.lab.web import Request


@dataclass
class Member:
    template: str  # the intended one, which the VM may not have yet
    action: str = "CREATING"
    error: ApiError | None = None


class Groups:
    def __init__(self, store: Store, instances: Instances) -> None:
        self._store, self._instances = store, instances
        self._unmanaged: dict[str, set[str]] = defaultdict(set)  # group: VM IDs, so a recreated VM is out
        self._managed: dict[str, dict[str, Member]] = {}  # manager: members by VM link
        self._errors: dict[str, list[Json]] = defaultdict(list)

    def members(self, group: str) -> list[Json]:
        managed = self._managed.get(group.replace("/instanceGroups/", "/instanceGroupManagers/"), {})
        ids = self._unmanaged[self._store.get(group)["id"]]
        return [vm for vm in self._store.all("instances") if vm["id"] in ids or vm["selfLink"] in managed]

    def act_on_unmanaged(self, group: Json, verb: str, request: Request) -> Json | None:
        if verb == "listInstances":
            items = [
                {"instance": vm["selfLink"], "status": vm["status"]} for vm in self.members(group["selfLink"])
            ]
            return page(request, "items", items)
        if verb == "setNamedPorts":
            group["namedPorts"] = request.json().get("namedPorts")
            return None
        ids = self._unmanaged[group["id"]]
        vms = [self._store.get(item["instance"], project_of(group)) for item in request.json()["instances"]]
        for vm in vms:
            if (
                vm["zone"] != group["zone"]
                or group.setdefault("network", nic_of(vm)["network"]) != nic_of(vm)["network"]
            ):
                raise invalid("instances", f"'{vm['name']}' is not in the group's zone and network.")
            if verb == "addInstances" and vm["id"] in ids:
                raise ApiError(
                    400, f"'{vm['name']}' is already a member of '{group['name']}'.", "memberAlreadyExists"
                )
            if verb == "removeInstances" and vm["id"] not in ids:
                raise ApiError(400, f"'{vm['name']}' is not a member of '{group['name']}'.", "memberNotFound")
        ids ^= {vm["id"] for vm in vms}
        return None

    def instanceGroupManagers(self, manager: Json) -> None:
        link = manager["selfLink"]
        manager["versions"] = manager.get("versions") or [{"instanceTemplate": manager["instanceTemplate"]}]
        if not any((manager.get("resourcePolicies") or {}).values()):
            manager.pop("resourcePolicies", None)
        manager["instanceTemplate"] = manager["versions"][0]["instanceTemplate"]
        policy = manager["updatePolicy"] = {"type": "OPPORTUNISTIC"} | (manager.get("updatePolicy") or {})
        surge, unavailable = (policy.get(key) or {"fixed": 1} for key in ("maxSurge", "maxUnavailable"))
        if policy.get("replacementMethod") == "RECREATE" and any(surge.values()):
            raise invalid("updatePolicy", "maxSurge must be 0 when the replacement method is RECREATE.")
        if not any(surge.values()) and not any(unavailable.values()):
            raise invalid("updatePolicy", "maxSurge and maxUnavailable cannot both be 0.")
        if len(manager["baseInstanceName"]) > 58:
            raise invalid("baseInstanceName", "It may have at most 58 characters.")
        if link not in self._managed:
            group = self._store.new(f"{path_of(manager['zone'])}/instanceGroups", {"name": manager["name"]})
            manager["instanceGroup"] = self._store.add(group | {"users": [link]})["selfLink"]
            self._managed[link] = {}
        if policy["type"] == "PROACTIVE":
            stale = [
                vm
                for vm, member in self._managed[link].items()
                if member.template != manager["instanceTemplate"]
            ]
            self._managed[link] |= {vm: Member(manager["instanceTemplate"], "RECREATING") for vm in stale}
        self._resize(manager, manager.get("targetSize", 0))

    def act_on_managed(self, manager: Json, verb: str, request: Request) -> Json | None:
        members, body = self._managed[manager["selfLink"]], request.json()
        if verb == "listManagedInstances":
            return page(request, "managedInstances", [self._describe(*item) for item in members.items()])
        if verb == "listErrors":
            return page(request, "items", self._errors[manager["id"]])
        if verb == "resize":
            return self._resize(manager, int(request.query["size"]))
        links = [f"{manager['zone']}/instances/{last(link)}" for link in body.get("instances", [])]
        strangers = [link for link in links if link not in members or members[link].action == "DELETING"]
        if strangers and not body.get("skipInstancesOnValidationError"):
            why = f"'{path_of(strangers[0])}' is not a member of the group, or is already being deleted."
            raise ApiError(400, why, "memberNotFound")
        for link in list(members) if body.get("allInstances") else set(links) - set(strangers):
            if verb == "deleteInstances":
                members[link].action = "DELETING"
                manager["targetSize"] -= 1
            elif verb not in ("applyUpdatesToInstances", "recreateInstances"):
                raise ApiError(400, f"lab: managed groups have no {verb}")
            elif (
                verb == "recreateInstances"
                or body.get("minimalAction") == "REPLACE"
                or _stale(manager, members[link])
            ):
                self._replace(manager, link, keep_name=verb == "recreateInstances")
        return self._summarize(manager)

    def delete_manager(self, manager: Json) -> None:
        group = self._store.get(manager["instanceGroup"])
        self._store.require_unused(group | {"users": []})
        for vm in self.members(group["selfLink"]):
            self._instances.delete(vm)
        del self._managed[manager["selfLink"]]
        self._store.remove(group)

    def tick(self) -> bool:
        """Take each managed VM one step on, and recreate deleted ones. Returns whether any came or went."""
        moved = False
        for link, members in self._managed.items():
            manager = self._store.get(link)
            for name, member in list(members.items()):
                vm = self._store.find(name)
                if vm and member.action in ("DELETING", "RECREATING"):
                    self._instances.delete(vm)
                    moved = True
                elif member.action == "DELETING":
                    del members[name]
                elif not vm:
                    moved |= self._create(manager, name, member)
            self._summarize(manager)
        return moved

    def _resize(self, manager: Json, size: int) -> None:
        members = self._managed[manager["selfLink"]]
        staying = [member for member in members.values() if member.action != "DELETING"]
        for member in staying[: max(len(staying) - size, 0)]:  # GCE picks, whatever runs there
            member.action = "DELETING"
        for _ in range(size - len(staying)):
            members[self._new_name(manager)] = Member(manager["instanceTemplate"])
        manager["targetSize"] = size
        self._summarize(manager)

    def _replace(self, manager: Json, link: str, keep_name: bool) -> None:
        members = self._managed[manager["selfLink"]]
        if keep_name or manager["updatePolicy"].get("replacementMethod") == "RECREATE":
            members[link] = Member(manager["instanceTemplate"], "RECREATING")
        else:
            members[link].action = "DELETING"
            members[self._new_name(manager)] = Member(manager["instanceTemplate"])

    def _new_name(self, manager: Json) -> str:
        suffix = "".join(random.choices(string.ascii_lowercase + string.digits, k=4))
        link = f"{manager['zone']}/instances/{manager['baseInstanceName']}-{suffix}"
        return self._new_name(manager) if link in self._managed[manager["selfLink"]] else link

    def _create(self, manager: Json, link: str, member: Member) -> bool:
        template = self._store.find(member.template) or self._store.get(manager["instanceTemplate"])
        body = copy.deepcopy(template["properties"]) | {"name": last(link)}
        origin = {"instance-template": template["selfLink"], "created-by": manager["selfLink"]}
        items = [{"key": key, "value": path_of(value)} for key, value in origin.items()]
        body["metadata"]["items"] = (body["metadata"].get("items") or []) + items
        try:
            self._instances.create(f"{path_of(manager['zone'])}/instances", body)
        except ApiError as error:
            if not member.error:
                details = {"instance": link, "action": "CREATING"}
                entry = {"error": _problem(error), "timestamp": now(), "instanceActionDetails": details}
                self._errors[manager["id"]].insert(0, entry)
            member.action, member.error = "CREATING", error
            return False
        member.template, member.action, member.error = template["selfLink"], "NONE", None
        return True

    def _describe(self, link: str, member: Member) -> Json:
        described = {"instance": link, "name": last(link), "currentAction": member.action}
        described |= {"version": {"instanceTemplate": member.template}}
        if vm := self._store.find(link):
            described |= {"id": vm["id"], "instanceStatus": vm["status"]}
        if member.error:
            described["lastAttempt"] = {"errors": {"errors": [_problem(member.error)]}}
        return described

    def _summarize(self, manager: Json) -> None:
        members = self._managed[manager["selfLink"]].values()
        actions = [member.action.lower() for member in members]
        manager["currentActions"] = {
            key: actions.count(key) for key in ("none", "creating", "recreating", "deleting")
        }
        manager["status"] = {
            "isStable": set(actions) <= {"none"},
            "versionTarget": {"isReached": not any(_stale(manager, member) for member in members)},
            "stateful": {"hasStatefulConfig": False, "perInstanceConfigs": {"allEffective": True}},
        }


def _stale(manager: Json, member: Member) -> bool:
    return bool(member.template != manager["instanceTemplate"])


def _problem(error: ApiError) -> Json:
    return {
        "code": "QUOTA_EXCEEDED" if error.reason == "quotaExceeded" else error.status,
        "message": str(error),
    }
