"""Reaches private addresses through Identity-Aware Proxy, with gcloud."""

import atexit
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import requests

from kubeup import pki
from kubeup.errors import KubeupError, NotYet
from kubeup.gce.plan import API_PORT
from kubeup.gce.steps.google import Google
from kubeup.gce.steps.site import Vm
from kubeup.kube.client import ApiUnreachable, Kube
from kubeup.step.wait import wait_until


def gcloud(google: Google, vm: Vm, *arguments: str) -> list[str]:
    if not shutil.which("gcloud"):
        raise KubeupError(
            "gcloud is not on PATH, and IAP needs it: https://cloud.google.com/sdk/docs/install"
        )
    return ["gcloud", "compute", *arguments, f"--project={google.project}", f"--zone={vm.zone}"]


class Tunnel:
    """A local port that leads to a VM's, as the provider's identity. It closes when this process ends."""

    def __init__(self, google: Google, vm: Vm, port: int) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port: int = probe.getsockname()[1]
        self._vm = vm
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        options = [f"--local-host-port=127.0.0.1:{self.port}", "--iap-tunnel-disable-connection-check"]
        self._process = subprocess.Popen(
            gcloud(google, vm, "start-iap-tunnel", vm.name, str(port), *options),
            env=os.environ | {"CLOUDSDK_AUTH_ACCESS_TOKEN": google.access_token()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=self._errors,
        )
        atexit.register(self.close)
        wait_until(self._listening, f"a tunnel to {vm.name}", 60, interval=0.4)

    def _listening(self) -> None:
        if self._process.poll() is None:
            try:
                socket.create_connection(("127.0.0.1", self.port), 1).close()
            except OSError:
                raise NotYet("gcloud is starting") from None

    def close(self) -> str:
        """Returns gcloud's last complaint."""
        self._process.terminate()
        self._process.wait()
        self._errors.seek(0)
        return next((line for line in reversed(self._errors.read().splitlines()) if "ERROR" in line), "")


class TunnelledKube(Kube):
    """Uses one master until it fails, and then the next."""

    def __init__(self, google: Google, masters: Sequence[Vm], ca: pki.Pair) -> None:
        super().__init__("", ca["crt"], self.admin_identity(ca))
        self._google, self._masters, self._tries = google, cycle(masters), len(masters)
        self._tunnel: Tunnel | None = None
        self._lock = threading.Lock()

    def request(self, method: str, path: str, **options: Any) -> requests.Response:
        complaint = ""
        with self._lock:
            for _ in range(self._tries + (self._tunnel is not None)):
                self._tunnel = self._tunnel or Tunnel(self._google, next(self._masters), API_PORT)
                self.server = f"https://127.0.0.1:{self._tunnel.port}"
                try:
                    return super().request(method, path, **options)
                except ApiUnreachable:
                    complaint, self._tunnel = self._tunnel.close(), None
        raise ApiUnreachable(f"no master answers through IAP. {complaint}".strip())
