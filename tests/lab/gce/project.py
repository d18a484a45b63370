"""What `kubeup check --online` asks: enabled APIs, permissions, and what zones offer."""

from tests.lab.gce import catalog
from tests.lab.gce.api import ApiError, Json, page, route
from tests.lab.gce.iam import ALWAYS_ENABLED, Caller, Iam
from tests.lab.web import Request, Response

HOSTS = ("cloudresourcemanager.googleapis.com", "serviceusage.googleapis.com")
ACCELERATORS = ("nvidia-tesla-t4", "nvidia-l4")


class Project:
    def __init__(self, iam: Iam) -> None:
        self._iam = iam
        self.denied: set[str] = set()  # permissions that the operator is said to lack

    def __call__(self, request: Request, caller: Caller) -> Response:
        routes = {
            "GET /v1/projects/([^/]+)/services": self._services,
            "POST /v1/projects/([^/]+):testIamPermissions": self._permissions,
        }
        return route(request, routes)

    def _services(self, request: Request, project: str) -> Json:
        if request.query.get("filter") != "state:ENABLED":
            raise ApiError(400, "lab: only enabled services can be listed")
        names = {name for owner, name in self._iam.services if owner == project}
        names |= {f"{name}.googleapis.com" for name in ALWAYS_ENABLED}
        prefix = f"projects/{self._iam.number(project)}/services/"
        return page(request, "services", [{"name": prefix + n, "state": "ENABLED"} for n in sorted(names)])

    def _permissions(self, request: Request, project: str) -> Json:
        self._iam.require_service(project, "cloudresourcemanager")
        held = [name for name in request.json()["permissions"] if name not in self.denied]
        return {"permissions": held} if held else {}


def offer(request: Request, zone: str, kind: str, name: str) -> Json:
    """A zone's machine type or accelerator type."""
    absent = ApiError(404, f"The resource '{zone}/{kind}/{name}' was not found")
    if kind == "acceleratorTypes":
        if name not in ACCELERATORS:
            raise absent
        return {"name": name, "maximumCardsPerInstance": 4}
    try:
        return {"name": name, "guestCpus": catalog.cpus(name)}
    except ApiError:
        raise absent from None
