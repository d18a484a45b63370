"""The little of the Kubernetes API that drains, health checks and `talosctl upgrade-k8s` use."""

import asyncio
import json

from aiohttp import web

from .machineconfig import COMPONENTS

PAGE = 100  # a server may return fewer items than were asked for


def server(machine):
    """A coroutine function that gives a factory of connections to the machine's API server."""
    runner = None

    @web.middleware
    async def guard(request, handler):
        if machine.rack.kubernetes_faults:
            return _status(machine.rack.kubernetes_faults.pop(0), "the lab was told to fail this call")
        if not machine.cluster or not machine.cluster.quorum:
            return _status(500, "etcdserver: request timed out")
        return await handler(request)

    async def factory():
        nonlocal runner
        if not runner:
            api, app = Api(machine), web.Application(middlewares=[guard])
            node, pod = "/api/v1/nodes/{name}", "/api/v1/namespaces/{namespace}/pods/{name}"
            app.add_routes(
                [
                    web.get("/readyz", api.ready),
                    web.get("/version", api.version),
                    web.get("/api", api.versions),
                    web.get("/apis", api.groups),
                    web.get("/api/v1/nodes", api.nodes),
                    web.get(node, api.node),
                    web.patch(node, api.patch_node),
                    web.delete(node, api.delete_node),
                    web.get("/api/v1/pods", api.pods),
                    web.get("/api/v1/namespaces/{namespace}/pods", api.pods),
                    web.get(pod, api.pod),
                    web.post(pod + "/eviction", api.evict),
                    *machine.routes(),
                ]
            )
            runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
            await runner.setup()
        return runner.server

    return factory


def _status(code, message):
    status = "Success" if code < 300 else "Failure"
    return web.json_response(
        {"kind": "Status", "apiVersion": "v1", "status": status, "message": message, "code": code},
        status=code,
    )


def _page(request, kind, items):
    start = int(request.query.get("continue", 0))
    end = start + min(int(request.query["limit"]), PAGE) if "limit" in request.query else len(items)
    metadata = {"resourceVersion": "1", **({"continue": str(end)} if end < len(items) else {})}
    return web.json_response(
        {"apiVersion": "v1", "kind": kind, "metadata": metadata, "items": items[start:end]}
    )


def _merge(target, patch):
    for key, value in patch.items():
        if value is None:
            target.pop(key, None)
        elif isinstance(value, dict):
            _merge(target.setdefault(key, {}), value)
        else:
            target[key] = value


class Api:
    def __init__(self, machine):
        self.machine = machine

    @property
    def cluster(self):
        return self.machine.cluster

    async def ready(self, _):
        return web.Response(text="ok")

    async def version(self, _):
        return web.json_response(
            {"gitVersion": self.machine.config.image("kube-apiserver").rpartition(":")[2]}
        )

    async def versions(self, _):
        return web.json_response({"kind": "APIVersions", "versions": ["v1"]})

    async def groups(self, _):
        return web.json_response({"kind": "APIGroupList", "apiVersion": "v1", "groups": []})

    async def nodes(self, request):
        return _page(request, "NodeList", [self.cluster.node(name) for name in sorted(self.cluster.nodes)])

    async def node(self, request):
        name = request.match_info["name"]
        return (
            web.json_response(self.cluster.node(name))
            if name in self.cluster.nodes
            else _status(404, "node not found")
        )

    async def patch_node(self, request):
        if "merge-patch" not in request.content_type:
            return _status(415, "the body of the request was in an unknown format")
        if node := self.cluster.nodes.get(request.match_info["name"]):
            _merge(node, await request.json())
        return await self.node(request)

    async def delete_node(self, request):
        name = request.match_info["name"]
        self.cluster.pods = {pod: node for pod, node in self.cluster.pods.items() if node != name}
        return (
            _status(200, "deleted") if self.cluster.nodes.pop(name, None) else _status(404, "node not found")
        )

    def all_pods(self):
        def pod(namespace, name, node, owner, **metadata):
            owners = [{"apiVersion": "v1", "kind": owner, "name": name, "uid": owner, "controller": True}]
            return {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {
                    "namespace": namespace,
                    "name": name,
                    "uid": name,
                    "ownerReferences": owners,
                    **metadata,
                },
                "spec": {"nodeName": node},
                "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
            }

        for name, node in self.cluster.pods.items():
            yield pod("default", name, node, "ReplicaSet")
        for node in self.cluster.nodes:
            for spec in machine.static_pods() if (machine := self.cluster.kubelet(node)) else ():
                own, notes = spec["metadata"], {"kubernetes.io/config.mirror": "1"}
                name, labels = f"{own['name']}-{node}", own.get("labels", {})
                yield pod(
                    own.get("namespace", "default"), name, node, "Node", annotations=notes, labels=labels
                )
        for machine in self.cluster.running():
            for app in COMPONENTS:
                notes = {
                    "talos.dev/config-version": str(1 + machine.revisions[app]),
                    "kubernetes.io/config.mirror": "1",
                }
                static = pod(
                    "kube-system", f"{app}-{machine.hostname}", machine.hostname, "Node", annotations=notes
                )
                static["metadata"]["labels"] = {"k8s-app": app}
                static["spec"]["containers"] = [{"name": app, "image": machine.config.image(app)}]
                static["status"]["hostIP"] = machine.address
                if "fail" in machine.config.cluster[COMPONENTS[app]].get("extraArgs", {}):  # an unknown flag
                    static["status"]["conditions"][0]["status"] = "False"
                yield static

    def selected(self, request):
        def holds(selector, values):
            terms = (
                term.replace(" ", "").partition("=")
                for term in request.query.get(selector, "").split(",")
                if term
            )
            return all(values.get(key) == value for key, _, value in terms)

        return [
            pod
            for pod in self.all_pods()
            if request.match_info.get("namespace") in (None, pod["metadata"]["namespace"])
            and request.match_info.get("name") in (None, pod["metadata"]["name"])
            and holds("fieldSelector", {"spec.nodeName": pod["spec"]["nodeName"]})
            and holds("labelSelector", pod["metadata"].get("labels", {}))
        ]

    async def pods(self, request):
        if "watch" not in request.query:
            return _page(request, "PodList", self.selected(request))
        if (
            "sendInitialEvents" in request.query
        ):  # as with the WatchList feature off: clients then list and watch
            return _status(422, "sendInitialEvents is forbidden for watch")
        response, sent = web.StreamResponse(headers={"Content-Type": "application/json"}), []
        await response.prepare(request)
        while self.cluster:
            for pod in self.selected(request):
                if pod not in sent:
                    sent.append(pod)
                    await response.write(json.dumps({"type": "MODIFIED", "object": pod}).encode() + b"\n")
            await asyncio.sleep(0.05)
        return response

    async def pod(self, request):
        found = self.selected(request)
        return web.json_response(found[0]) if found else _status(404, "pod not found")

    async def evict(self, request):
        name = request.match_info["name"]
        if name not in self.cluster.pods:
            return _status(404, "pod not found")
        if name in self.cluster.protected:
            return _status(429, "Cannot evict pod as it would violate the pod's disruption budget.")
        self.cluster.evict(name)
        return _status(201, "evicted")
