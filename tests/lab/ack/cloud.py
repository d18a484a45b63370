"""Stand-ins for what a host asks of Alibaba Cloud: metadata, node info, the callback and the package."""

import re
import secrets
import time
import uuid
from collections import Counter
from email.utils import parsedate_tz

from tests.lab.ack import cluster, hosts
from tests.lab.ack.hosts import GATEWAY, Host
from tests.lab.ack.openapi import KEY_ID, KEY_SECRET, OpenApi
from tests.lab.web import Response, Server

METADATA_ADDRESS = "198.51.100.21"
METADATA_URL = f"http://{METADATA_ADDRESS}"
POOL_FLAGS = (
    "--node-name-mode nodeip --cms-enabled --cms-version 1.3.7 --runtime containerd --runtime-version 1.6.36"
)
INSTALLER = "pkg/run/1.30/bin/kubernetes.sh"


def page(status):
    return Response(
        f"<html><head><title>{status}</title></head></html>", status, {"Content-Type": "text/html"}
    )


def xml_error(code, status):
    return Response(f"<?xml version='1.0'?><Error><Code>{code}</Code></Error>", status)


def package(files=None):
    return cluster.tar({INSTALLER: (hosts.HERE / "kubernetes.sh").read_text()} | (files or {}), "w:gz")


class Cloud:
    """One region with one cluster. Services go by the names that `through` is given."""

    def __init__(self, lab, region, cluster_id):
        self.lab, self.region, self.cluster_id = lab, region, cluster_id
        self.hosts = {}
        self.requests = Counter()  # by (service, client address)
        self.tokens, self.expired = {}, set()  # each token's node pool
        self.node_info = {}  # overrides; None leaves a key out
        self.package, self.package_paths = package(), []
        self.callbacks = {}  # each one-time ID's instance, until it is used
        self.private_key, self.public_key = hosts.key_pair()
        self._faults, self._sessions, self._packages = {}, set(), hosts.packages()
        self.cluster, self.api = cluster.Cluster(lab, self), OpenApi(self)
        self.bucket = f"aliacs-k8s-{region}.oss-{region}-internal.aliyuncs.com"
        names = [f"{service}.{region}.aliyuncs.com" for service in ("cs", "cs-anony", "cs-anony-vpc")]
        lab.serve_https(GATEWAY, [*names, self.bucket], self._route)
        lab.serve(lambda: Server((GATEWAY, 80), lambda request: self.through("http", request, self._route)))
        lab.add_address(METADATA_ADDRESS)
        lab.serve(
            lambda: Server((METADATA_ADDRESS, 80), lambda r: self.through("metadata", r, self._metadata))
        )
        lab.env |= {"ALIBABA_CLOUD_ACCESS_KEY_ID": KEY_ID, "ALIBABA_CLOUD_ACCESS_KEY_SECRET": KEY_SECRET}

    def add_host(self, name=None, address=None, files=None, port=22, wait=True):
        number = len(self.hosts)
        name, address = name or f"host{number}", address or f"10.200.{number // 200}.{number % 200 + 10}"
        files = {"/etc/ssh/authorized_keys": self.public_key} | (files or {})
        host = self.hosts[name] = Host(self.lab, name, address, self._packages, files, port)
        host.boot() if wait else host.power_on()
        return host

    def add_hosts(self, count, files=None):
        added = [self.add_host(files=files, wait=False) for _ in range(count)]
        for host in added:
            host.await_ssh()
        return added

    def host_at(self, address):
        return next(host for host in list(self.hosts.values()) if host.address == address and host.on)

    def host_of(self, instance):
        return next(host for host in list(self.hosts.values()) if host.instance == instance)

    def attached(self):
        """The names of the hosts that are Ready nodes, and that ACK knows of."""
        return {
            n
            for n, host in self.hosts.items()
            if self.cluster.is_ready(host) and host.instance in self.api.pools
        }

    def attach_command(self, *more, pool=None):
        """As the console shows it, with a new token."""
        token = secrets.token_hex(20)
        self.tokens[token] = pool or "npdefault"
        url = f"http://{self.bucket}/public/pkg/run/attach/1.30.1-aliyun.1/attach_node.sh"
        return " ".join([f"curl {url} | bash -s -- --openapi-token {token} {POOL_FLAGS}", *more])

    def expire_tokens(self):
        self.expired |= set(self.tokens)

    def secrets(self):
        return [*self.tokens, self.cluster.bootstrap_token.split(".")[1], self.private_key, KEY_SECRET]

    def leaks(self):
        logs = {name: text for host in self.hosts.values() for name, text in host.logs().items()}
        return self.lab.leaks(self.secrets(), also=logs)

    def fault(self, service, answer, times=float("inf")):
        """Answers with a Response, or with `answer(request, the real service)`."""
        self._faults[service] = [answer, times]

    def mend(self):
        self._faults.clear()

    def through(self, service, request, real):
        self.requests[service, request.client] += 1
        fault = self._faults.get(service)
        if not fault or fault[1] <= 0:
            return real(request)
        fault[1] -= 1
        return fault[0](request, real) if callable(fault[0]) else fault[0]

    def _route(self, request):
        if request.host.startswith("cs."):
            return self.api(request)
        if request.host == self.bucket:
            return self.through("package", request, self._package)
        if request.path.endswith("/callback"):
            return self.through("callback", request, self._callback)
        return self.through("node_info", request, self._node_info)

    def _metadata(self, request):
        host = self.host_at(request.client)
        if host.metadata == "disabled":
            return page(403)
        if request.path == "/latest/api/token" and host.metadata != "legacy":
            if request.method != "PUT" or not request.headers["X-aliyun-ecs-metadata-token-ttl-seconds"]:
                return page(400)
            self._sessions.add(session := secrets.token_urlsafe())
            return Response(session)
        session = request.headers["X-aliyun-ecs-metadata-token"]
        if session not in self._sessions and (session or host.metadata == "hardened"):
            return page(403)
        values = {"region-id": self.region, "instance-id": host.instance, "image-id": "aliyun_3_x64_20G.vhd"}
        value = values.get(request.path.removeprefix("/latest/meta-data/"))
        return Response(value) if value and request.method == "GET" else page(404)

    def _node_info(self, request):
        found = re.fullmatch(r"/token/(\w+)/instance/([-\w]+)/node_info", request.path)
        if not found or not parsedate_tz(request.headers["Date"] or ""):
            return xml_error("MissingDate", 400)
        token, instance = found.groups()
        if token not in self.tokens or token in self.expired:
            return xml_error("InvalidToken", 403)
        if instance != self.host_at(request.client).instance:
            return xml_error("InstanceNotFound", 404)
        self.callbacks[once := str(uuid.uuid4())] = instance
        info = {
            "callback_url": f"http://cs-anony.{self.region}.aliyuncs.com/token/{token}/req_once/{once}/callback",
            "token": self.cluster.bootstrap_token,
            "name_mode": "nodeip",
            "network": "terway-eniip",
            "docker_version": "19.03.15",
            "cluster_dns": "172.21.0.10",
            "endpoint": "203.0.113.250:6443",
            "internal_endpoint": f"{cluster.ADDRESS}:6443",
        } | self.node_info
        return Response("".join(f"{key}={value}\n" for key, value in info.items() if value is not None))

    def _callback(self, request):
        found = re.fullmatch(r"/token/(\w+)/req_once/([-\w]+)/callback", request.path)
        if not found or request.method != "POST" or request.body or not request.headers["Date"]:
            return xml_error("BadRequest", 400)
        if found[1] in self.expired or not (instance := self.callbacks.pop(found[2], None)):
            return xml_error("InvalidToken", 403)
        self.api.pools[instance] = self.tokens[found[1]]
        return Response()

    def _package(self, request):
        self.package_paths.append(request.path)
        folder = r"(/beta\w*)?/public|/static/k8s/private"
        exists = re.fullmatch(
            rf"({folder})/pkg/run/run-1\.30-linux-(amd64|arm64|sw64)\.tar\.gz", request.path
        )
        return Response(self.package) if exists else xml_error("NoSuchKey", 404)


def slowly(seconds):
    def answer(request, real):
        time.sleep(seconds)
        return real(request)

    return answer


def truncated(request, real):
    response = real(request)
    response.truncated = True
    return response
