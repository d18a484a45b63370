"""Kubernetes on Talos: reaching its API, judging its Nodes, and upgrading it."""

from collections.abc import Collection, Sequence
from typing import Any

import requests

from kubeup import pki
from kubeup.errors import KubeupError, NotYet
from kubeup.kube import nodes
from kubeup.kube.client import ApiBusy, Kube, Object
from kubeup.step.wait import some
from kubeup.talosctl import cli, documents, machineconfig, releases
from kubeup.talosctl.documents import Document
from kubeup.talosctl.node import Node


class AnyServer(Kube):
    """Asks each control plane in turn. A VIP or a balancer may be just what is moving."""

    def __init__(self, servers: Sequence[str], ca: pki.Pair) -> None:
        self._clients = [Kube.as_admin(server, ca) for server in servers]

    @property
    def server(self) -> str:  # type: ignore[override]
        return self._clients[0].server

    def request(self, method: str, path: str, **options: Any) -> requests.Response:
        clients, failure = self._clients, NotYet("no control plane answers")
        for index, client in enumerate(clients):
            try:
                reply = client.request(method, path, **options)
            except NotYet as error:
                if isinstance(error, ApiBusy) and error.status == 429:
                    raise
                failure = error
            else:
                self._clients = clients[index:] + clients[:index]
                return reply
        raise failure


def brings_own_cni(config: Sequence[Document]) -> bool:
    return bool(documents.find(config, "cluster", "network", "cni", "name") == "none")


def _lacks_only_cni(node: Object) -> bool:
    conditions = node.get("status", {}).get("conditions", [])
    return any(c["type"] == "Ready" and "NetworkPluginNotReady" in c.get("message", "") for c in conditions)


def unready(found: dict[str, Object], names: Collection[str], *, own_cni: bool) -> list[str]:
    """Until the user has installed their CNI no Node can be Ready, and one that lacks only that will do."""
    excused = own_cni and not any(map(nodes.is_ready, found.values()))
    return [
        n
        for n in names
        if not nodes.is_ready(found.get(n)) and not (excused and _lacks_only_cni(found.get(n, {})))
    ]


def require_ready(kube: Kube, names: Collection[str], *, own_cni: bool) -> None:
    if waiting := unready(nodes.by_name(kube), names, own_cni=own_cni):
        raise NotYet(f"not Ready: {some(waiting)} (see `kubectl describe node {waiting[0]}`)")


def require_api_server(kube: Kube, name: str, node: Node) -> None:
    """That this control plane's API server has restarted with its current settings."""
    pod = kube.get(f"/api/v1/namespaces/kube-system/pods/kube-apiserver-{name}") or {"metadata": {}}
    revision = pod["metadata"].get("annotations", {}).get("talos.dev/config-version")
    if revision != node.api_server_revision() or not nodes.is_ready(pod):
        raise NotYet(f"its API server is not ready (see `talosctl -n {node.address} containers -k`)")


def upgrade(
    node: Node, server: str, config: Sequence[Document], old: str, new: str, seconds: float, *, kubelets: bool
) -> None:
    """Talos's own procedure: checks, control-plane pods one by one, kubelets, then its built-in manifests.

    `config` is a control plane's, and names the image repositories.
    """
    images = [
        f"--{name}-image={releases.split_image(i)[0]}" for name, i in machineconfig.images(config).items()
    ]
    options = ["--from", old, "--to", new, "--endpoint", server, "--with-docs=false", "--with-examples=false"]
    options.append(f"--upgrade-kubelet={kubelets}")
    try:
        node.talosctl("upgrade-k8s", *options, *images, timeout=seconds)
    except (cli.Refused, cli.Unavailable) as error:
        raise KubeupError(f"Kubernetes {old} to {new} stopped: {error}. The next `up` resumes it") from None
