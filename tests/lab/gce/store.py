"""Compute Engine's resources as its REST API shows them, and the rules that hold for every kind."""

import itertools
import re
import secrets
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from tests.lab.gce.api import ApiError, Json, now
from tests.lab.gce.catalog import BASE, public_image

NAME = "[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?"
REFERENCES = {
    *("network", "subnetwork", "source", "group", "backendService", "target"),
    *("healthCheck", "healthChecks", "instanceTemplate"),
}


def path_of(link: str, project: str = "") -> str:
    """`projects/P/...`, from any of the ways to write a link."""
    found = re.search("(?:^|/)(projects/.*)", link)
    return found[1] if found else f"projects/{project}/{link}"


def project_of(resource: Json) -> str:
    return path_of(resource["selfLink"]).split("/")[1]


def region_of(link: str) -> str:
    return str(re.findall(r"(?:zones|regions)/([a-z]+-[a-z]+\d+)", link)[0])


def last(link: str) -> str:
    return link.rpartition("/")[2]


def invalid(field: str, why: str) -> ApiError:
    return ApiError(400, f"Invalid value for field 'resource.{field}': {why}")


class Store:
    def __init__(self) -> None:
        self._kinds: dict[str, dict[str, Json]] = defaultdict(dict)
        self._ids = itertools.count(4_000_000_000_000_001)
        self.image_release = "20261210"

    def paths(self) -> list[str]:
        return sorted(path for kind in self._kinds.values() for path in kind)

    def all(self, kind: str, below: str = "") -> list[Json]:
        return [resource for path, resource in self._kinds[kind].items() if path.startswith(below)]

    def find(self, link: str, project: str = "") -> Json | None:
        path = path_of(link, project)
        collection, name = path.rsplit("/", 1)
        if "/images/" in path:
            return self._kinds["images"].get(path) or public_image(path, self.image_release)
        if name.isdigit():
            return next((found for found in self.all(last(collection)) if found["id"] == name), None)
        return self._kinds[last(collection)].get(path)

    def get(self, link: str, project: str = "") -> Json:
        if (resource := self.find(link, project)) is None:
            raise ApiError(404, f"The resource '{path_of(link, project)}' was not found")
        return resource

    def new(self, collection: str, body: Json) -> Json:
        """A checked resource with the fields that all have. It is not stored until `add`."""
        name, (_, project, scope, place, *_) = body.get("name", ""), collection.split("/")
        if not re.fullmatch(NAME, name):
            raise invalid("name", f"'{name}'. Must be a match of regex '{NAME}'")
        if self.find(f"{collection}/{name}"):
            raise ApiError(409, f"The resource '{collection}/{name}' already exists")
        resource = stated(body) | {
            "id": str(next(self._ids)),
            "creationTimestamp": now(),
            "selfLink": f"{BASE}{collection}/{name}",
        }
        resource |= {"fingerprint": fingerprint(), "labelFingerprint": fingerprint()}
        if scope != "global":
            resource[scope.removesuffix("s")] = f"{BASE}projects/{project}/{scope}/{place}"
        return self.checked(resource)

    def checked(self, resource: Json) -> Json:
        """Make its references full links to things that exist, and check its labels."""
        for holder, key in _references(resource):
            holder[key] = self.get(holder[key], project_of(resource))["selfLink"]
        for key, value in (resource.get("properties", resource).get("labels") or {}).items():
            if not (re.fullmatch(r"[a-z][-a-z0-9_]{0,62}", key) and re.fullmatch(r"[-a-z0-9_]{0,63}", value)):
                raise invalid("labels", f"Label '{key}': '{value}' violates format constraints.")
        return resource

    def add(self, resource: Json) -> Json:
        path = path_of(resource["selfLink"])
        self._kinds[path.split("/")[-2]][path] = resource
        return resource

    def remove(self, resource: Json) -> None:
        path = path_of(resource["selfLink"])
        del self._kinds[path.split("/")[-2]][path]

    def require_unused(self, resource: Json) -> None:
        link = resource["selfLink"]
        others = (
            other
            for kind, all_ in self._kinds.items()
            if kind != "instanceTemplates"
            for other in all_.values()
        )
        users = (
            other["selfLink"] for other in others if any(at[key] == link for at, key in _references(other))
        )
        if user := next(itertools.chain(resource.get("users", ()), users), None):
            raise in_use(resource, user)


def in_use(resource: Json, user: str) -> ApiError:
    message = f"The resource '{path_of(resource['selfLink'])}' is already being used by '{path_of(user)}'"
    return ApiError(400, message, "resourceInUseByAnotherResource")


def stated(value: Any) -> Any:
    """A request without its nulls and empty strings, which the API reads as unset."""
    if isinstance(value, list):
        return [stated(item) for item in value if item is not None]
    if isinstance(value, dict):
        kept = {key: item for key, item in value.items() if item not in (None, "")}
        return {key: item if key == "labels" else stated(item) for key, item in kept.items()}
    return value


def fingerprint() -> str:
    return secrets.token_urlsafe(8) + "="


def _references(value: Any) -> Iterator[tuple[Any, Any]]:
    """Each container and key that holds a link to another resource."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if key in REFERENCES and item and isinstance(item, str):
            yield value, key
        elif key in REFERENCES and isinstance(item, list):
            yield from ((item, index) for index in range(len(item)))
        elif isinstance(item, dict | list) and key not in ("labels", "metadata", "rawDisk"):
            yield from _references(item)
