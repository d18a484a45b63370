"""Enabled services, service accounts, grants and access tokens."""

import re
import secrets
import zlib
from collections.abc import Callable
from dataclasses import dataclass

from tests.lab.gce.api import ApiError, Json
from tests.lab.gce.control import PROVIDER_TOKEN
from tests.lab.web import Request

READ = {"storage.objects.get", "storage.objects.list"}
WRITE = {"storage.objects.create", "storage.objects.delete"}
PERMISSIONS = {
    "roles/secretmanager.secretAccessor": {"secretmanager.versions.access"},
    "roles/storage.objectViewer": READ,
    "roles/storage.objectCreator": {"storage.objects.create"},
    "roles/storage.objectUser": READ | WRITE,
    "roles/storage.objectAdmin": READ | WRITE,
    "roles/compute.viewer": {"compute.read"},
    "roles/compute.instanceAdmin.v1": {"compute.read", "compute.write"},
}
ALWAYS_ENABLED = ("storage", "serviceusage")
CLOUD_PLATFORM = "https://www.googleapis.com/auth/cloud-platform"


@dataclass(frozen=True)
class Caller:
    account: str | None = None  # None is the operator, who owns every project
    scopes: tuple[str, ...] = (CLOUD_PLATFORM,)
    is_provider: bool = False


class Iam:
    def __init__(self, exists: Callable[[str], bool]) -> None:
        self._exists = exists
        self._projects: dict[str, str] = {}
        self.services: set[tuple[str, str]] = set()  # project, service
        self.accounts: set[str] = set()
        self.grants: set[tuple[str, str, str]] = set()  # resource, role, member
        self.tokens = {PROVIDER_TOKEN: Caller(is_provider=True)}

    def number(self, project: str) -> str:
        number = str(10**11 + zlib.crc32(project.encode()))
        self._projects[number] = project
        return number

    def project(self, id_or_number: str) -> str:
        return self._projects.get(id_or_number, id_or_number)

    def issue(self, caller: Caller) -> str:
        token = f"ya29.{secrets.token_urlsafe(32)}"
        self.tokens[token] = caller
        return token

    def caller(self, request: Request) -> Caller | None:
        return self.tokens.get(request.headers.get("Authorization", "").removeprefix("Bearer "))

    def require_service(self, project: str, service: str) -> None:
        if service not in ALWAYS_ENABLED and (project, f"{service}.googleapis.com") not in self.services:
            message = f"{service} API has not been used in project {project} before or it is disabled."
            raise ApiError(403, message, "accessNotConfigured")

    def require(self, caller: Caller, permission: str, project: str, resource: str = "") -> None:
        if caller.account is None:
            return
        if CLOUD_PLATFORM not in caller.scopes:
            raise ApiError(403, "Request had insufficient authentication scopes.", "insufficientPermissions")
        member = f"serviceAccount:{caller.account}"
        held = (
            role for on, role, to in self.grants if to == member and on in (resource, f"projects/{project}")
        )
        if not any(permission in PERMISSIONS.get(role, ()) for role in held):
            raise ApiError(
                403, f"Permission '{permission}' denied for resource '{resource}' (or it may not exist)."
            )

    def require_account(self, email: str) -> None:
        if email not in self.accounts:
            raise ApiError(400, f"Service account {email} does not exist.")

    def forget(self, resource: str) -> None:
        self.grants -= {grant for grant in self.grants if grant[0] == resource}

    def record(self, action: str, kind: str, state: Json, project: str) -> Json | None:
        """Create, read, update or delete for the plugin. Returns the computed values, if it exists."""
        project = state.get("project") or project
        if kind == "google_project_service":
            held, key = self.services, (project, state["service"])
            computed = {"id": "/".join(key), "project": project}
            if action == "delete" and not state["disable_on_destroy"]:
                return None
        elif kind == "google_service_account":
            held, key = self.accounts, f"{state['account_id']}@{project}.iam.gserviceaccount.com"
            name = f"projects/{project}/serviceAccounts/{key}"
            computed = {"id": name, "name": name, "email": key, "member": f"serviceAccount:{key}"}
            computed |= {"project": project, "unique_id": str(zlib.crc32(key.encode()))}
            self.require_service(project, "iam")
            if action == "create" and key in held:
                raise ApiError(
                    409, f"Service account {state['account_id']} already exists within project {project}."
                )
        else:
            held, key = self.grants, (self._granted_on(state, project), state["role"], state["member"])
            computed = {"id": "/".join(key), "etag": "BwY="} | (
                {"project": project} if "project" in state else {}
            )
            if action == "create":
                self._check_grant(project, *key)
        if action == "delete":
            held.discard(key)
        elif action != "read":
            held.add(key)
        return computed if key in held else None

    def _granted_on(self, state: Json, project: str) -> str:
        if "bucket" in state:
            return f"b/{state['bucket'].removeprefix('b/')}"
        if "secret_id" in state:
            return f"projects/{project}/secrets/{state['secret_id'].rpartition('/')[2]}"
        return str(state.get("service_account_id", f"projects/{project}"))

    def _check_grant(self, project: str, resource: str, role: str, member: str) -> None:
        if not re.fullmatch(r"((projects|organizations)/[\w-]+/)?roles/[\w.]+", role):
            raise ApiError(400, f"Role {role} is not supported for this resource.")
        if member.startswith("serviceAccount:"):
            self.require_account(member.partition(":")[2])
        if resource == f"projects/{project}":
            self.require_service(project, "cloudresourcemanager")
        elif resource.rpartition("/")[2] not in self.accounts and not self._exists(resource):
            raise ApiError(404, f"{resource} not found.")
