"""The metadata server, as one VM sees it."""

import json
import re
import time
import zlib
from threading import Condition
from typing import Any

from tests.lab.gce.api import ApiError, Json
from tests.lab.gce.balancers import frontends
from tests.lab.gce.compute import Compute
from tests.lab.gce.iam import Caller, Iam
from tests.lab.gce.instances import metadata_of, nic_of
from tests.lab.gce.store import last, project_of
from tests.lab.gce.vm import Vm
from tests.lab.web import Request, Response

PREFIX = "/computeMetadata/v1/"
GUEST_WRITES_A_MINUTE = 10


class _Attributes(dict[str, str]):
    """The keys that the user chose."""


class Metadata:
    def __init__(self, compute: Compute, iam: Iam, changed: Condition) -> None:
        self._compute, self._iam, self._changed = compute, iam, changed

    def answer(self, request: Request, vm: Vm) -> Response:
        path = request.path.removeprefix(PREFIX)
        try:
            if request.headers.get("Metadata-Flavor") != "Google":
                raise ApiError(403, "Missing required header: Metadata-Flavor")
            with self._changed:
                if path.startswith("instance/guest-attributes/"):
                    response = self._guest_attribute(request, vm, path.split("/", 2)[2])
                elif re.fullmatch("instance/service-accounts/[^/]+/token", path):
                    response = self._token(vm.instance)
                else:
                    response = self._watch(request, vm, path)
        except ApiError as error:
            response = Response(f"{error}\n", error.code)
        response.headers["Metadata-Flavor"] = "Google"
        return response

    def _watch(self, request: Request, vm: Vm, path: str) -> Response:
        def read() -> tuple[str, str]:
            text = _render(_walk(self._tree(vm.instance), path), request.query)
            return text, f"{zlib.crc32(text.encode()):016x}"

        if request.query.get("wait_for_change", "").lower() == "true":
            seen, timeout = request.query.get("last_etag") or read()[1], request.query.get("timeout_sec")
            self._changed.wait_for(lambda: not vm.exists or read()[1] != seen, timeout and float(timeout))
        text, etag = read()
        return Response(text, headers={"ETag": etag})

    def _tree(self, instance: Json) -> Json:
        project, nic = project_of(instance), nic_of(instance)
        number, network = self._iam.number(project), self._compute.store.get(nic["network"])
        rules = [found.address for found in frontends(self._compute) if instance["id"] in found.backends]
        interface = {
            "ip": nic["networkIP"],
            "mtu": network["mtu"],
            "network": f"projects/{number}/networks/{network['name']}",
            "ip-aliases": [alias["ipCidrRange"] for alias in nic.get("aliasIpRanges") or []],
            "forwarded-ips": sorted(set(rules)),
            "access-configs": [{"external-ip": access["natIP"]} for access in nic.get("accessConfigs") or []],
        }
        return {
            "project": {"project-id": project, "numeric-project-id": number, "attributes": {}},
            "instance": {
                "name": instance["name"],
                "id": instance["id"],
                "hostname": f"{instance['name']}.{last(instance['zone'])}.c.{project}.internal",
                "zone": f"projects/{number}/zones/{last(instance['zone'])}",
                "machine-type": f"projects/{number}/machineTypes/{last(instance['machineType'])}",
                "tags": instance["tags"].get("items") or [],
                "attributes": _Attributes(metadata_of(instance)),
                "network-interfaces": [interface],
                "service-accounts": {"default": next(iter(instance.get("serviceAccounts") or []), {})},
            },
        }

    def _token(self, instance: Json) -> Response:
        for account in instance.get("serviceAccounts") or []:
            token = self._iam.issue(Caller(account["email"], tuple(account.get("scopes") or ())))
            return Response({"access_token": token, "expires_in": 3599, "token_type": "Bearer"})
        raise ApiError(404, "This VM has no service account.")

    def _guest_attribute(self, request: Request, vm: Vm, key: str) -> Response:
        if metadata_of(vm.instance).get("enable-guest-attributes", "").upper() != "TRUE":
            raise ApiError(403, "Guest attributes endpoint access is disabled.")
        if request.method == "GET":
            return Response(_walk({"key": vm.guest_attributes.get(key)}, "key"))
        if key.count("/") != 1:
            raise ApiError(400, "A guest attribute is NAMESPACE/KEY.")
        if sum(at > time.monotonic() - 60 for at in vm.guest_writes) >= GUEST_WRITES_A_MINUTE:
            raise ApiError(429, "Too many guest attribute requests.")
        vm.guest_writes.append(time.monotonic())
        if request.method == "DELETE":
            vm.guest_attributes.pop(key, None)
        else:
            vm.guest_attributes[key] = request.body.decode(errors="replace")
        return Response()


def _walk(tree: Any, path: str) -> Any:
    for step in filter(None, path.split("/")):
        tree = _entries(tree).get(step) if isinstance(tree, dict | list) else None
        if tree is None:
            raise ApiError(404, f"{path} was not found.")
    return tree


def _entries(folder: Any) -> Json:
    return folder if isinstance(folder, dict) else {str(index): item for index, item in enumerate(folder)}


def _render(value: Any, query: dict[str, str]) -> str:
    if not isinstance(value, dict | list):
        return str(value)
    if query.get("recursive", "").lower() == "true":
        return json.dumps(_camel_case(value), separators=(",", ":"))
    return "".join(f"{key}{'/' * isinstance(item, dict | list)}\n" for key, item in _entries(value).items())


def _camel_case(value: Any) -> Any:
    """Recursive answers spell Google's own keys in camel case, and leave the user's alone."""
    if isinstance(value, list):
        return [_camel_case(item) for item in value]
    if not isinstance(value, dict) or isinstance(value, _Attributes):
        return value
    return {
        re.sub("-(.)", lambda match: match[1].upper(), key): _camel_case(item) for key, item in value.items()
    }
