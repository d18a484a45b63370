"""A stand-in for the cluster's API server, as kubelets see it: /version, their Node, their pods."""

import io
import json
import re
import secrets
import ssl
import tarfile
import threading
from base64 import b64encode
from datetime import timedelta

from kubeup import pki
from tests.lab.authority import Authority
from tests.lab.merge_patch import merge
from tests.lab.web import Response, Server

ADDRESS, NAME = "198.51.100.22", "apiserver.cn-hangzhou.cs.aliyuncs.com"
_CLIENT_PEM = "var/lib/kubelet/pki/kubelet-client-current.pem"
_peer = threading.local()


class _Server(Server):
    def finish_request(self, request, client_address):
        request.do_handshake()
        subject = dict(pair for part in (request.getpeercert() or {}).get("subject", ()) for pair in part)
        _peer.name = subject.get("commonName", "")
        super().finish_request(request, client_address)


def tar(files, mode="w"):
    """Each value is a file's text, or a TarInfo."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, content in files.items():
            if isinstance(content, tarfile.TarInfo):
                archive.addfile(content)
                continue
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content.encode()), 0o755
            archive.addfile(entry, io.BytesIO(content.encode()))
    return buffer.getvalue()


def kubelet_files(server, ca, identity):
    """As kubeadm leaves them."""
    kubeconfig = f"""\
apiVersion: v1
clusters:
- cluster:
    certificate-authority-data: {b64encode(ca.encode()).decode()}
    server: {server}
  name: default-cluster
kind: Config
users:
- name: default-auth
  user:
    client-certificate: /{_CLIENT_PEM}
    client-key: /{_CLIENT_PEM}
"""
    return {"etc/kubernetes/kubelet.conf": kubeconfig, _CLIENT_PEM: identity["crt"] + identity["key"]}


def _status(code, message):
    return Response({"kind": "Status", "message": message, "code": code}, code)


class Cluster:
    def __init__(self, lab, cloud):
        self._cloud = cloud
        self.version, self.pretty = "v1.30.1-aliyun.1", True
        self.bootstrap_token = f"{secrets.token_hex(3)}.{secrets.token_hex(8)}"
        self.nodes, self.hosts = {}, {}  # both by node name
        self.pods = {}  # name to node name
        self.budgeted = set()  # pods that a disruption budget holds
        self.never_ready = set()  # host names
        (lab.dir / "ack-cluster").mkdir()
        authority = Authority(lab.dir / "ack-cluster/ca.crt")
        self.ca, self._client_ca = authority.file.read_text(), pki.new_ca("kubernetes")
        tls = authority.server_context(NAME, ADDRESS)
        tls.load_verify_locations(cadata=self._client_ca["crt"])
        tls.verify_mode = ssl.CERT_OPTIONAL
        lab.add_address(ADDRESS)
        lab.add_name(ADDRESS, NAME)
        for port in (6443, 8443):
            lab.serve(lambda port=port: _Server((ADDRESS, port), self._answer, tls))

    def name_of(self, host):
        return next((name for name, owner in list(self.hosts.items()) if owner is host), None)

    def node_of(self, host):
        return self.nodes.get(self.name_of(host))

    def is_ready(self, host):
        running = host.on and host.path("/lab/running/kubelet").exists()
        return running and self.name_of(host) is not None and host.name not in self.never_ready

    def forget(self, host):
        name = self.name_of(host)
        self.nodes.pop(name, None)
        self.hosts.pop(name, None)

    def register(self, host, labels="", taints=""):
        """Returns the host's kubelet files."""
        name = f"cn-hangzhou.{host.address}"
        self.forget(host)
        self.nodes[name] = {
            "kind": "Node",
            "metadata": {"name": name, "labels": dict(re.findall(r"([^,=]+)=([^,]*)", labels))},
            "spec": {
                "taints": [
                    {"key": key, **({"value": value} if value else {}), "effect": effect}
                    for key, value, effect in re.findall(r"([^,=:]+)=?([^,:]*):(\w+)", taints)
                ]
            },
        }
        self.hosts[name] = host
        identity = pki.client(self._client_ca, f"system:node:{name}", ["system:nodes"], timedelta(days=1))
        return kubelet_files(f"https://{ADDRESS}:6443", self.ca, identity)

    def _json(self, value):
        # The real server indents for curl.
        text = json.dumps(value, indent=2) if self.pretty else json.dumps(value, separators=(",", ":"))
        return Response(text, headers={"Content-Type": "application/json"})

    def _answer(self, request):
        if request.path == "/version":
            version = {"major": "1", "minor": "30+", "gitVersion": self.version, "platform": "linux/amd64"}
            return self._cloud.through("version", request, lambda _: self._json(version))
        if request.path == "/lab/join":  # all that kubeadm join and a kubelet's first start do
            if request.headers["Authorization"] != f"Bearer {self.bootstrap_token}":
                return _status(401, "Unauthorized")
            host = self._cloud.host_at(request.client)
            return Response(
                tar(self.register(host, request.headers["Labels"] or "", request.headers["Taints"] or ""))
            )
        if not _peer.name.startswith("system:node:"):
            return _status(403, 'User "system:anonymous" cannot get resources')
        return self._cloud.through(
            "kube", request, lambda _: self._as_node(request, _peer.name.split(":")[2])
        )

    def _as_node(self, request, name):
        if request.path == f"/api/v1/nodes/{name}" and request.method in ("GET", "PATCH"):
            return self._node(request, name)
        if request.path == "/api/v1/pods" and request.query.get("fieldSelector") == f"spec.nodeName={name}":
            own = [pod for pod, node in self.pods.items() if node == name]
            return self._json({"items": [{"metadata": {"namespace": "default", "name": pod}} for pod in own]})
        evicted = re.fullmatch(r"/api/v1/namespaces/default/pods/(.+)/eviction", request.path)
        if request.method != "POST" or not evicted or self.pods.get(evicted[1]) != name:
            return _status(403, f'User "system:node:{name}" cannot {request.method} {request.path}')
        if evicted[1] in self.budgeted:
            return _status(429, "Cannot evict pod as it would violate the pod's disruption budget.")
        del self.pods[evicted[1]]
        return _status(201, "Success")

    def _node(self, request, name):
        if name not in self.nodes:
            return _status(404, f'nodes "{name}" not found')
        if request.method == "PATCH":
            if request.headers["Content-Type"] != "application/merge-patch+json":
                return _status(415, "the body of the request was in an unknown format")
            if "taints" in request.json().get("spec", {}):
                return _status(403, f'node "{name}" is not allowed to modify taints')
            merge(self.nodes[name], request.json())
        ready = str(self.is_ready(self.hosts[name]))
        status = {
            "conditions": [{"type": "MemoryPressure", "status": "False"}, {"type": "Ready", "status": ready}],
            "nodeInfo": {"kubeletVersion": self.version, "containerRuntimeVersion": "containerd://1.6.36"},
        }
        return self._json(self.nodes[name] | {"status": status})
