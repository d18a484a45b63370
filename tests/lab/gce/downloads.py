"""dl.k8s.io and registry.k8s.io."""

from pathlib import Path

from tests.lab.gce.api import ApiError, route
from tests.lab.gce.images import OCI
from tests.lab.web import Request, Response

NAMES = ["dl.k8s.io", "registry.k8s.io"]


class Downloads:
    def __init__(self, site: Path) -> None:
        self._site = site

    def __call__(self, request: Request) -> Response:
        routes = {
            r"(?:GET|HEAD) /release/(v[\d.]+)/bin/linux/amd64/(\w+(?:\.sha256)?)": self._release,
            "GET /v2/?": lambda _: {},
            r"(?:GET|HEAD) /v2/([\w/-]+)/(manifests|blobs)/(\w[\w.:-]*)": self._registry,
        }
        return route(request, routes)

    def _release(self, request: Request, version: str, name: str) -> Response:
        return Response(self._file(f"release/{version}/{name}"))

    def _registry(self, request: Request, repository: str, kind: str, name: str) -> Response:
        digest = name if name.startswith("sha256:") else self._file(f"tags/{repository}/{name}").read_text()
        media_type = {"Content-Type": f"{OCI}.manifest.v1+json"} if kind == "manifests" else {}
        return Response(self._file(f"blobs/{digest}"), headers={"Docker-Content-Digest": digest} | media_type)

    def _file(self, path: str) -> Path:
        if not (self._site / path).is_file():
            raise ApiError(404, f"lab: there is no {path}")
        return self._site / path
