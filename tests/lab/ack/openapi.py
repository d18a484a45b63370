"""A stand-in for ACK's signed API, version 2015-12-15."""

import hashlib
import hmac
import json
import re
import secrets
from dataclasses import dataclass
from threading import Lock
from urllib.parse import quote

from tests.lab.web import Response

KEY_ID, KEY_SECRET = "LTAI5tLabAccessKey", "lab-access-key-secret-0123456789"


def error(status, code, message=""):
    return Response({"code": code, "message": message or code, "requestId": secrets.token_hex(8)}, status)


def _is_signed(request):
    found = re.fullmatch(
        rf"ACS3-HMAC-SHA256 Credential={KEY_ID},SignedHeaders=([^,]+),Signature=(\w+)",
        request.headers["Authorization"] or "",
    )
    required = {
        name.lower() for name in request.headers if re.match("x-acs-|host$|content-type$", name, re.I)
    }
    if not found or not required <= set(found[1].split(";")):
        return False
    canonical = [
        request.method,
        request.path,
        "&".join(f"{key}={quote(value, safe='')}" for key, value in sorted(request.query.items())),
        "".join(f"{name}:{request.headers[name].strip()}\n" for name in sorted(found[1].split(";"))),
        found[1],
        hashlib.sha256(request.body).hexdigest(),
    ]
    text = "ACS3-HMAC-SHA256\n" + hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    return hmac.new(KEY_SECRET.encode(), text.encode(), "sha256").hexdigest() == found[2]


@dataclass
class Removal:
    instances: list[str]
    drain: bool
    release: bool
    state: str = "running"
    looks: int = 0


class OpenApi:
    def __init__(self, cloud):
        self._cloud, self._lock = cloud, Lock()
        self.pools = {}  # instance ID to node pool, for the instances that ACK counts as nodes
        self.removals = {}  # by task ID
        self.drain_fails = False
        self.page_limit = 100

    def __call__(self, request):
        action = request.headers["x-acs-action"] or ""
        if not _is_signed(request):
            return error(400, "SignatureDoesNotMatch")
        cluster = r"/clusters/(?P<cluster>[^/]+)"
        method, path, answer = {
            "DescribeClusterAttachScripts": ("POST", f"{cluster}/attachscript", self._attach_script),
            "DescribeClusterNodes": ("GET", f"{cluster}/nodes", self._nodes),
            "RemoveNodePoolNodes": ("DELETE", f"{cluster}/nodepools/(?P<pool>[^/]+)/nodes", self._remove),
            "DescribeTaskInfo": ("GET", "/tasks/(?P<task>[^/]+)", self._task),
        }.get(action, ("", "", None))
        found = re.fullmatch(path, request.path)
        if not found or request.method != method or request.headers["x-acs-version"] != "2015-12-15":
            return error(404, "InvalidAction.NotFound")
        if found.groupdict().get("cluster", self._cloud.cluster_id) != self._cloud.cluster_id:
            return error(404, "ErrorClusterNotFound")

        def locked(request):
            with self._lock:
                self.advance()
                return answer(request, found)

        return self._cloud.through(action, request, locked)

    def advance(self):
        """A removal runs for a while, and for as long as a disruption budget holds its drain."""
        cluster = self._cloud.cluster
        for removal in (removal for removal in self.removals.values() if removal.state == "running"):
            hosts = [self._cloud.host_of(instance) for instance in removal.instances]
            pods = {pod for pod, node in cluster.pods.items() if node in map(cluster.name_of, hosts)}
            removal.looks += 1
            if removal.drain and self.drain_fails:
                removal.state = "fail"
            elif removal.looks > 1 and not (removal.drain and pods & cluster.budgeted):
                removal.state = "success"
                cluster.pods = {pod: node for pod, node in cluster.pods.items() if pod not in pods}
                for host in hosts:
                    cluster.forget(host)
                    self.pools.pop(host.instance, None)

    def _removing(self, instance):
        return any(instance in r.instances and r.state == "running" for r in self.removals.values())

    def _attach_script(self, request, _):
        body = request.json()
        if not body.get("nodepool_id", "np").startswith("np"):
            return error(404, "ErrorNodePoolNotFound")
        extra = ["--auto-fdisk"] if body.get("format_disk") else []
        return Response(json.dumps(self._cloud.attach_command(*extra, pool=body.get("nodepool_id"))))

    def _nodes(self, request, _):
        size, number = int(request.query.get("pageSize", 10)), int(request.query.get("pageNumber", 1))
        if not 1 <= size <= 100:
            return error(400, "InvalidParameter", "pageSize must be 1 to 100")
        size, wanted = min(size, self.page_limit), request.query.get("instanceIds")
        nodes = [
            {
                "instance_id": instance,
                "nodepool_id": pool,
                "node_status": "Ready"
                if self._cloud.cluster.is_ready(self._cloud.host_of(instance))
                else "Unknown",
                "state": "removing" if self._removing(instance) else "running",
            }
            for instance, pool in sorted(self.pools.items())
            if not wanted or instance in wanted.split(",")
        ]
        page = {"page_number": number, "page_size": size, "total_count": len(nodes)}
        return Response({"nodes": nodes[(number - 1) * size : number * size], "page": page})

    def _remove(self, request, found):
        instances = json.loads(request.query["instance_ids"])
        if any(
            self.pools.get(instance) != found["pool"] or self._removing(instance) for instance in instances
        ):
            return error(400, "InvalidParameter", "an instance is not a running node of this pool")
        # An unset release_node counts against the caller: its default is not documented.
        drain, release = request.query.get("drain_node", "false"), request.query.get("release_node", "true")
        task = f"T-{secrets.token_hex(12)}"
        self.removals[task] = Removal(instances, drain.lower() == "true", release.lower() == "true")
        return Response({"request_id": secrets.token_hex(8), "task_id": task})

    def _task(self, _, found):
        if not (removal := self.removals.get(found["task"])):
            return error(404, "ErrorTaskNotFound")
        status = {"running": "initial", "success": "success", "fail": "failed"}[removal.state]
        answer = {
            "state": removal.state,
            "task_result": [{"data": i, "status": status} for i in removal.instances],
        }
        failure = {"error": {"code": "DrainNodeFailed", "message": "a pod would not stop"}}
        return Response(answer | (failure if removal.state == "fail" else {}))
