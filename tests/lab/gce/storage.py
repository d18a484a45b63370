"""storage.googleapis.com, JSON API."""

import base64
import hashlib
import json
import re
import time
from dataclasses import dataclass, field

from tests.lab.gce.api import ApiError, Json, merge, now, page, route
from tests.lab.gce.iam import Caller, Iam
from tests.lab.web import Request, Response

BUCKET = "/storage/v1/b/([^/]+)"


@dataclass
class Bucket:
    project: str
    settings: Json
    objects: dict[str, tuple[Json, bytes]] = field(default_factory=dict)


class Storage:
    def __init__(self, iam: Iam) -> None:
        self._iam = iam
        self.buckets: dict[str, Bucket] = {}
        self._uploads: list[tuple[Json, bytearray]] = []

    def __call__(self, request: Request, caller: Caller) -> Response:
        routes = {
            "POST /storage/v1/b": self._create,
            f"(GET|PATCH|DELETE) {BUCKET}": self._bucket,
            f"GET {BUCKET}/anywhereCaches/?": lambda *_: {},
            f"GET {BUCKET}/o": self._list,
            f"(GET|DELETE) (?:/download)?{BUCKET}/o/([^/]+)": self._object,
            f"(?:POST|PUT) /upload{BUCKET}/o": self._upload,
            "GET /(?!storage/)([^/]+)/(.+)": self._download,
        }
        return route(request, routes, caller)

    def _find(self, caller: Caller, name: str, permission: str) -> Bucket:
        if name not in self.buckets:
            raise ApiError(404, "The specified bucket does not exist.")
        self._iam.require(caller, permission, self.buckets[name].project, f"b/{name}")
        return self.buckets[name]

    def _create(self, request: Request, caller: Caller) -> Json:
        settings, project = request.json(), request.query["project"]
        name = settings["name"]
        self._iam.require(caller, "storage.buckets.create", project)
        if not re.fullmatch(r"(?!goog)[a-z0-9][-\w.]{1,61}[a-z0-9]", name) or "google" in name:
            raise ApiError(400, f"Invalid bucket name: '{name}'")
        if name in self.buckets:
            message = "Your previous request to create the named bucket succeeded and you already own it."
            raise ApiError(409, message, "conflict")
        settings |= {
            "id": name,
            "location": settings["location"].upper(),
            "timeCreated": now(),
            "updated": now(),
        }
        settings |= {"projectNumber": self._iam.number(project), "metageneration": "1"}
        settings["selfLink"] = f"https://www.googleapis.com/storage/v1/b/{name}"
        self.buckets[name] = Bucket(project, settings)
        return dict(settings)

    def _bucket(self, request: Request, caller: Caller, method: str, name: str) -> Json | Response:
        bucket = self._find(caller, name, "storage.buckets.admin")
        if method != "DELETE":
            return merge(bucket.settings, request.json())
        if bucket.objects:
            raise ApiError(409, "The bucket you tried to delete is not empty.", "conflict")
        del self.buckets[name]
        self._iam.forget(f"b/{name}")
        return Response(status=204)

    def _list(self, request: Request, caller: Caller, bucket: str) -> Json:
        objects, prefix = (
            self._find(caller, bucket, "storage.objects.list").objects,
            request.query.get("prefix", ""),
        )
        return page(
            request, "items", [objects[name][0] for name in sorted(objects) if name.startswith(prefix)]
        )

    def _object(self, request: Request, caller: Caller, method: str, bucket: str, name: str) -> Response:
        objects = self._find(caller, bucket, f"storage.objects.{method.lower()}").objects
        if name not in objects:
            raise ApiError(404, f"No such object: {bucket}/{name}")
        if method == "DELETE":
            del objects[name]
            return Response(status=204)
        return Response(objects[name][request.query.get("alt") == "media"])

    def _download(self, request: Request, caller: Caller, bucket: str, name: str) -> Response:
        request.query["alt"] = "media"
        return self._object(request, caller, "GET", bucket, name)

    def _upload(self, request: Request, caller: Caller, bucket: str) -> Json | Response:
        objects = self._find(caller, bucket, "storage.objects.create").objects
        details, data = {"name": request.query.get("name")}, request.body
        if "upload_id" in request.query:
            details, received = self._uploads[int(request.query["upload_id"])]
            received += data
            if request.headers.get("Content-Range", "").endswith("/*"):
                return Response(headers={"X-Http-Status-Code-Override": "308"})  # as Google's Go client asks
            data = bytes(received)
            received.clear()
        elif request.query.get("uploadType") == "resumable":
            self._uploads.append((details | request.json(), bytearray()))
            url = f"https://{request.host}{request.path}?upload_id={len(self._uploads) - 1}"
            return Response(headers={"Location": url})
        elif request.query.get("uploadType") == "multipart":
            parts = (b"\r\n" + data).split(f"\r\n--{request.headers.get_boundary()}".encode())
            described, data = (part.partition(b"\r\n\r\n")[2] for part in parts[1:3])
            details |= json.loads(described)
        if not (name := details["name"]):
            raise ApiError(400, "Required parameter: name", "required")
        if name in objects:
            if request.query.get("ifGenerationMatch") == "0":
                raise ApiError(412, "At least one of the pre-conditions you specified did not hold.")
            self._find(caller, bucket, "storage.objects.delete")
        details = {"contentType": "application/octet-stream", "storageClass": "STANDARD"} | details
        details |= {"bucket": bucket, "size": str(len(data)), "timeCreated": now(), "updated": now()}
        details["generation"] = str(time.time_ns() // 1000)
        details["md5Hash"] = base64.b64encode(hashlib.md5(data).digest()).decode()
        objects[name] = details, data
        return details
