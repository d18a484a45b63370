"""Somewhere for applied objects to go. The add-ons' own tests have the real API server judge them."""

from aiohttp import web

KINDS = {  # by API root: kind, and whether it has a namespace
    "/api/v1": {"ConfigMap": True, "ServiceAccount": True},
    "/apis/apps/v1": {"DaemonSet": True},
    "/apis/rbac.authorization.k8s.io/v1": {
        "ClusterRole": False,
        "ClusterRoleBinding": False,
        "Role": True,
        "RoleBinding": True,
    },
}


class Objects:
    def __init__(self, store):
        self._store = store

    def routes(self):
        routes = [web.get("/api/v1/namespaces/{name:default|kube-system}", self._namespace)]
        for root, kinds in KINDS.items():
            routes.append(web.get(root, self._discovery))
            for kind, namespaced in kinds.items():
                scope = "/namespaces/{namespace}" * namespaced
                routes.append(web.route("*", f"{root}{scope}/{kind.lower()}s/{{name}}", self._object))
        return routes

    async def _namespace(self, request):
        return web.json_response({"metadata": dict(request.match_info)})

    async def _discovery(self, request):
        kinds = KINDS[request.path].items()
        resources = [
            {"kind": kind, "name": f"{kind.lower()}s", "namespaced": scoped} for kind, scoped in kinds
        ]
        return web.json_response({"resources": resources})

    async def _object(self, request):
        store = {} if "dryRun" in request.query else self._store()
        if request.method == "PATCH":
            store[request.path] = await request.json()
        found = store.pop(request.path, None) if request.method == "DELETE" else store.get(request.path)
        return web.json_response(found or {"message": "not found"}, status=200 if found else 404)
