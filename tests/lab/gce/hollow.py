"""Pool VMs with no host behind them, whose Nodes are Ready all the same: for stacks too large to boot."""

import base64
import json
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from threading import Event, Thread

import requests
from requests.adapters import HTTPAdapter
from ruamel.yaml import YAML

from tests.lab.gce.api import Json, now
from tests.lab.gce.cloud import Cloud
from tests.lab.gce.store import last, project_of
from tests.lab.gce.vm import Vm

HEARTBEAT, AT_ONCE = 25, 32


class HollowNodes:
    """Call before `up`. Masters still boot; a thread plays the kubelet of every VM that a group makes."""

    def __init__(self, cloud: Cloud) -> None:
        self._cloud, self._session, self._server = cloud, requests.Session(), ""
        self._session.trust_env = False
        self._session.mount("https://", HTTPAdapter(pool_maxsize=AT_ONCE))
        self._renewed: dict[str, float] = {}
        cloud.fleet.boots = lambda vm: "created-by" not in vm.metadata
        stopped = Event()
        cloud.lab.cleanup.callback(stopped.set)
        cloud.lab.call(Thread(target=self._run, args=(stopped,), daemon=True).start)

    def _run(self, stopped: Event) -> None:
        with self._session, ThreadPoolExecutor(AT_ONCE) as pool:
            while not stopped.wait(0.5):
                with suppress(AssertionError):  # the master lost power meanwhile
                    if self._server or self._log_in():
                        hollow = [vm for vm in self._cloud.vms() if "created-by" in vm.metadata]
                        overdue = time.monotonic() - HEARTBEAT
                        due = [vm for vm in hollow if self._renewed.get(vm.id, overdue) <= overdue]
                        wait([pool.submit(self._tend, vm) for vm in due])  # a failure is tried again

    def _log_in(self) -> bool:
        """With the first master's own admin credentials, at the public API address."""
        public = [rule for rule in self._cloud.resources("forwardingRules") if not rule.get("subnetwork")]
        masters = [vm for vm in self._cloud.vms() if vm.system]
        if not (public and masters):
            return False
        text = masters[0].run("cat /etc/kubernetes/super-admin.conf", check=False).stdout
        if not text:
            return False
        config, folder = YAML(typ="safe").load(text), self._cloud.lab.dir / "etc"
        user, authority = (
            config["users"][0]["user"],
            config["clusters"][0]["cluster"]["certificate-authority-data"],
        )
        identity = b"".join(base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key"))
        (folder / "hollow.pem").write_bytes(identity)
        (folder / "hollow-ca.crt").write_bytes(base64.b64decode(authority))
        self._session.cert, self._session.verify = str(folder / "hollow.pem"), str(folder / "hollow-ca.crt")
        self._server = f"https://{public[0]['IPAddress']}:6443"
        return True

    def _tend(self, vm: Vm) -> None:
        if vm.id not in self._renewed:
            self._send("POST", "/api/v1/nodes", _node(vm))
        else:
            self._send("PATCH", f"/api/v1/nodes/{vm.name}/status", {"status": _node(vm)["status"]})
        self._renewed[vm.id] = time.monotonic()

    def _send(self, method: str, path: str, body: Json) -> None:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        reply = self._session.request(
            method, self._server + path, json=body, headers={"Content-Type": kind}, timeout=10
        )
        if reply.status_code != 409:
            reply.raise_for_status()


def _node(vm: Vm) -> Json:
    settings, zone = json.loads(vm.metadata["kubeup-settings"])["variables"], last(vm.instance["zone"])
    labels = dict(label.split("=") for label in settings["NODE_LABELS"].split(","))
    return {
        "metadata": {"name": vm.name, "labels": labels | {"topology.kubernetes.io/zone": zone}},
        # It offers no capacity, so the scheduler puts no pod here that a drain would wait for.
        "spec": {"providerID": f"gce://{project_of(vm.instance)}/{zone}/{vm.name}"},
        "status": {
            "addresses": [{"type": "InternalIP", "address": vm.address}],
            "conditions": [
                {"type": "Ready", "status": "True", "lastHeartbeatTime": now(), "lastTransitionTime": now()}
            ],
            "nodeInfo": {
                "bootID": vm.id,
                "kubeletVersion": f"v{settings['VERSION']}",
                "containerRuntimeVersion": "hollow://0",
            },
        },
    }
