"""compute.googleapis.com: routes each call to the rules of its kind of resource."""

import copy
import re
from collections.abc import Callable
from typing import Any

from tests.lab.gce.api import ApiError, Json, merge, page, route
from tests.lab.gce.catalog import BASE, REGION
from tests.lab.gce.groups import Groups
from tests.lab.gce.iam import Caller, Iam
from tests.lab.gce.instances import Instances
from tests.lab.gce.networking import Networking
from tests.lab.gce.project import offer
from tests.lab.gce.store import Store, fingerprint, last, path_of, project_of, stated
from tests.lab.web import Request, Response

PROJECT = "/compute/v1/(projects/[^/]+"
SCOPE = f"{PROJECT}/(?:global|regions/{REGION}|zones/{REGION}-[a-f])"
GLOBAL_QUOTA = {"metric": "CPUS_ALL_REGIONS", "limit": 100_000, "usage": 0}
SETTERS = ("setLabels", "resize", "expandIpCidrRange", "setPrivateIpGoogleAccess")


class Compute:
    def __init__(self, iam: Iam, read_guest: Callable[[Json, str, dict[str, str]], Json]) -> None:
        self._iam, self._read_guest = iam, read_guest
        self.store = Store()
        self.networking = Networking(self.store)
        self.instances = Instances(self.store, self.networking, iam)
        self.groups = Groups(self.store, self.instances)
        self._operations: list[Json] = []

    def __call__(self, request: Request, caller: Caller) -> Response:
        project = request.path.split("/")[4]
        if "/images/" not in request.path:
            self._iam.require_service(project, "compute")
        reads = request.method == "GET" or last(request.path).startswith(("list", "wait"))
        self._iam.require(caller, "compute.read" if reads else "compute.write", project)
        routes: dict[str, Callable[..., Any]] = {
            f"GET {PROJECT}/regions/{REGION})": self._region,
            f"GET {SCOPE})": lambda _, zone: {"name": last(zone), "selfLink": BASE + zone, "status": "UP"},
            f"GET {PROJECT})/aggregated/(\\w+)": self._aggregated,
            f"(?:GET|POST) {SCOPE})/operations/operation-(\\d+)(?:/wait)?": lambda _, __, n: self._operations[
                int(n)
            ],
            f"GET {PROJECT})": lambda _, path: {"name": last(path), "quotas": [GLOBAL_QUOTA]},
            f"GET {SCOPE})/(machineTypes|acceleratorTypes)/([^/]+)": offer,
            f"GET {SCOPE}/images/family/[^/]+)": lambda _, path: self.store.get(path),
            f"GET {SCOPE}/\\w+)": self._list,
            f"POST {SCOPE}/\\w+)": lambda request, path: self._done(
                self.insert(path, request.json()), "insert"
            ),
            f"GET {SCOPE}/\\w+/[^/]+)": self._get,
            f"(?:PATCH|PUT) {SCOPE}/\\w+/[^/]+)": self._edit,
            f"DELETE {SCOPE}/\\w+/[^/]+)": lambda _, path: self._done(self.delete(path), "delete"),
            f"(?:GET|POST|PATCH) {SCOPE}/\\w+/[^/]+)/(\\w+)": self._verb,
        }
        response = route(request, routes)
        if not reads and not caller.is_provider:  # whoever reads the first answer must still wait for it
            response.body = response.body | {"status": "RUNNING", "progress": 0}
        return response

    def insert(self, collection: str, body: Json) -> Json:
        if last(collection) == "instances":
            return self.instances.create(collection, body)
        return self._save(self.store.new(collection, body))

    def delete(self, path: str) -> Json:
        resource, kind = self.store.get(path), path.split("/")[-2]
        if kind == "instances":
            if resource.get("deletionProtection"):
                raise ApiError(400, "Resource cannot be deleted if it's protected against deletion.")
            self.instances.delete(resource)
            return resource
        self.store.require_unused(resource)
        if kind == "instanceGroupManagers":
            self.groups.delete_manager(resource)
        self.networking.release(resource["selfLink"])
        self.store.remove(resource)
        return resource

    def _save(self, resource: Json) -> Json:
        kind = resource["selfLink"].split("/")[-2]
        for rules in (self.networking, self.instances, self.groups):
            if complete := getattr(rules, kind, None):
                complete(resource)
        return self.store.add(resource)

    def _get(self, request: Request, path: str) -> Json:
        resource = self.store.get(path)
        return (
            resource | {"size": len(self.groups.members(resource["selfLink"]))}
            if "/instanceGroups/" in path
            else resource
        )

    def _edit(self, request: Request, path: str) -> Json:
        old = self.store.get(path)
        if "/instanceTemplates/" in path:
            raise ApiError(400, "Instance templates cannot be changed.")
        fixed = {
            key: old[key] for key in ("id", "selfLink", "creationTimestamp", "region", "zone") if key in old
        }
        new = merge(copy.deepcopy(old) if request.method == "PATCH" else {}, request.json()) | fixed
        return self._done(self._save(self.store.checked(new | {"fingerprint": fingerprint()})), "update")

    def _verb(self, request: Request, path: str, verb: str) -> Json:
        resource, kind, answer = self.store.get(path), path.split("/")[-2], None
        if kind == "instanceGroupManagers":
            answer = self.groups.act_on_managed(resource, verb, request)
        elif kind == "instanceGroups":
            answer = self.groups.act_on_unmanaged(resource, verb, request)
        elif verb in SETTERS:
            resource |= self.store.checked(
                resource | ({"labels": {}} if verb == "setLabels" else {}) | request.json()
            )
        elif kind == "instances" and request.method == "GET":
            answer = self._read_guest(resource, verb, request.query)
        elif kind == "instances":
            self.instances.act(resource, verb, request.query, stated(request.json()))
        else:
            raise ApiError(400, f"lab: {kind} have no {verb}")
        if verb in ("listManagedInstances", "listInstances") and request.method != "POST":
            raise ApiError(404, f"{verb} takes POST")
        return self._done(resource, verb) if answer is None else answer

    def _done(self, resource: Json, action: str) -> Json:
        name, link = f"operation-{len(self._operations)}", resource["selfLink"]
        operation = {"kind": "compute#operation", "name": name, "status": "DONE", "progress": 100}
        operation |= {"operationType": action, "targetLink": link, "targetId": resource["id"]}
        operation |= {"selfLink": f"{link.rsplit('/', 2)[0]}/operations/{name}"}
        self._operations.append(
            operation | {key: resource[key] for key in ("zone", "region") if key in resource}
        )
        return self._operations[-1]

    def _list(self, request: Request, collection: str) -> Json:
        return page(request, "items", _filtered(self.store.all(last(collection), f"{collection}/"), request))

    def _aggregated(self, request: Request, project: str, kind: str) -> Json:
        found = page(request, "items", _filtered(self.store.all(kind, f"{project}/"), request))
        scopes: Json = {"zones/asia-east1-a": {"warning": {"code": "NO_RESULTS_ON_PAGE"}}}
        for resource in found.get("items", []):
            scope = "/".join(path_of(resource["selfLink"]).split("/")[2:-2])
            scopes.setdefault(scope, {}).setdefault(kind, []).append(resource)
        return found | {"items": scopes}

    def _region(self, request: Request, path: str) -> Json:
        region = {"name": last(path), "selfLink": BASE + path, "status": "UP"}
        usage = self.instances.usage(project_of(region), last(path))
        quotas = [
            {"metric": key, "limit": limit, "usage": usage.get(key, 0)}
            for key, limit in self.instances.quotas.items()
        ]
        zones = [f"{BASE}{path.replace('/regions/', '/zones/')}-{letter}" for letter in "abcf"]
        return region | {"quotas": quotas, "zones": zones}


def _filtered(resources: list[Json], request: Request) -> list[Json]:
    """Understands `field = value` and `field eq regex` terms, all of which must hold."""
    text, term = request.query.get("filter", ""), r"""([\w.-]+)\s*(=|\seq\s)\s*["']?([^\s"')]+)["']?"""
    if re.sub(rf"{term}|AND|[()\s]", "", text):
        raise ApiError(400, f"Invalid value for field 'filter': '{text}'. The lab knows only = and eq.")

    def holds(resource: Any, field: str, operator: str, wanted: str) -> bool:
        for key in field.split("."):
            resource = (resource or {}).get(key)
        return bool(re.fullmatch(re.escape(wanted) if operator == "=" else wanted, str(resource)))

    matching = (found for found in resources if all(holds(found, *each) for each in re.findall(term, text)))
    return sorted(matching, key=lambda found: found["name"])
