"""secretmanager.googleapis.com."""

import base64

from tests.lab.gce.api import ApiError, Json, merge, now, route
from tests.lab.gce.iam import Caller, Iam
from tests.lab.web import Request, Response

SECRET = r"/v1/projects/([^/]+)/secrets/([\w-]+)"
VERSION = rf"{SECRET}/versions/(\d+|latest)"
LARGEST = 64 * 1024


class SecretManager:
    def __init__(self, iam: Iam) -> None:
        self._iam = iam
        self.secrets: dict[str, Json] = {}
        self.versions: dict[str, list[tuple[Json, bytes]]] = {}

    def __call__(self, request: Request, caller: Caller) -> Response:
        routes = {
            "POST /v1/projects/([^/]+)/secrets": self._create,
            f"(GET|PATCH|DELETE) {SECRET}": self._secret,
            f"POST {SECRET}:addVersion": self._add_version,
            f"(?:GET|POST) {VERSION}(?::(access|enable|disable|destroy))?": self._version,
        }
        return route(request, routes, caller)

    def _authorize(
        self, caller: Caller, project: str, name: str, permission: str = "secretmanager.admin"
    ) -> str:
        project = self._iam.project(project)
        path = f"projects/{project}/secrets/{name}"
        self._iam.require_service(project, "secretmanager")
        self._iam.require(caller, permission, project, path)
        return path

    def _find(self, caller: Caller, project: str, name: str, permission: str = "secretmanager.admin") -> str:
        if (path := self._authorize(caller, project, name, permission)) not in self.secrets:
            raise ApiError(404, f"Secret [{path}] not found or has no versions.")
        return path

    def _create(self, request: Request, caller: Caller, project: str) -> Json:
        name = request.query["secretId"]
        if (path := self._authorize(caller, project, name)) in self.secrets:
            raise ApiError(409, f"Secret [{path}] already exists.")
        full_name = f"projects/{self._iam.number(project)}/secrets/{name}"
        self.secrets[path], self.versions[path] = (
            request.json() | {"name": full_name, "createTime": now()},
            [],
        )
        return self.secrets[path]

    def _secret(self, request: Request, caller: Caller, method: str, project: str, name: str) -> Json:
        path = self._find(caller, project, name)
        if method == "DELETE":
            del self.secrets[path], self.versions[path]
            self._iam.forget(path)
            return {}
        return merge(self.secrets[path], request.json())

    def _add_version(self, request: Request, caller: Caller, project: str, name: str) -> Json:
        path, data = self._find(caller, project, name), base64.b64decode(request.json()["payload"]["data"])
        if not 0 < len(data) <= LARGEST:
            raise ApiError(400, f"Secret payload must hold 1 to {LARGEST} bytes.")
        full_name = f"{self.secrets[path]['name']}/versions/{len(self.versions[path]) + 1}"
        self.versions[path].append(({"name": full_name, "state": "ENABLED", "createTime": now()}, data))
        return self.versions[path][-1][0]

    def _version(
        self, request: Request, caller: Caller, project: str, name: str, number: str, verb: str
    ) -> Json:
        permission = "secretmanager.versions.access" if verb == "access" else "secretmanager.admin"
        versions = self.versions[self._find(caller, project, name, permission)]
        index = len(versions) if number == "latest" else int(number)
        if not 0 < index <= len(versions):
            raise ApiError(404, f"Secret Version [{request.path}] not found.")
        version, data = versions[index - 1]
        if verb != "access":
            states = {
                "enable": "ENABLED",
                "disable": "DISABLED",
                "destroy": "DESTROYED",
                "": version["state"],
            }
            return merge(version, {"state": states[verb]})
        if version["state"] != "ENABLED":
            raise ApiError(400, f"Secret Version [{version['name']}] is in {version['state']} state.")
        payload = {"data": base64.b64encode(data).decode(), "dataCrc32c": str(_crc32c(data))}
        return {"name": version["name"], "payload": payload}


def _crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF
