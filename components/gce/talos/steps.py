"""The steps around the machines: keys, the guard, credentials, and the last wait."""

from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any

import yaml

from kubeup import pki
from kubeup.errors import ConfigError, NotYet
from kubeup.gce.steps import diagnosis, iap, ready
from kubeup.gce.steps.google import GoogleRefusal
from kubeup.gce.steps.site import Site, Vm
from kubeup.gce.talos.configs import FENCE
from kubeup.kube import kubeconfig, nodes
from kubeup.step import guard
from kubeup.step.call import Call
from kubeup.step.wait import some
from kubeup.talosctl import documents, machineconfig
from kubeup.talosctl.keys import Keys
lazy from kubeup.gce.talos.tunnels import Tunnels  # gRPC, which the other steps here do without

_YEAR = timedelta(days=365)
_VERSIONS = ("talos", "kubernetes")


def keys(call: Call) -> dict[str, Any]:
    """Made once. So are the templates, so that another talosctl changes no config."""
    imported = Keys.checked(call.secrets["keys"]) if call.secrets else None
    if call.previous:
        if imported and documents.parse(imported.text) != documents.parse(call.previous["keys"]):
            reason = "would replace the running cluster's CA; run `pulumi config rm keys`, or use a new stack"
            raise ConfigError([("keys", reason)])
        return call.previous
    bundle, name, config_format = imported or Keys.generate(), call.settings["name"], call.settings["format"]
    made = {str(r): machineconfig.template(bundle, name, r, config_format) for r in machineconfig.ROLES}
    return {"keys": bundle.text, "ca": bundle.authority("k8s"), **made}


def _running_versions(call: Call, saved: dict[str, Any]) -> list[dict[str, str]]:
    masters = [Vm(f"{saved['name']}-master-{index}", zone) for index, zone in enumerate(saved["zones"])]
    found = []
    with suppress(GoogleRefusal):  # the first `up` may have failed before it enabled the API
        for node in Tunnels(Site(call), masters, Keys(call.secrets["keys"])).nodes.values():
            with suppress(NotYet):
                facts = node.facts()
                running = machineconfig.kubernetes_versions(documents.parse(facts.config))
                found += [{"talos": facts.talos, "kubernetes": version} for version in running]
    return found


def check(call: Call) -> dict[str, Any]:
    """Judges versions by what the masters run: after a failed upgrade, going back must stay possible."""
    saved, wanted = call.previous, call.settings["facts"]
    iap.gcloud(Site(call).google, Vm("", ""))  # now, and not when the VMs are already there
    if saved is not None:
        versions = {key: wanted[key] for key in _VERSIONS}
        guard.check(replace(call, previous=saved | versions))
        for running in _running_versions(call, saved) if saved | versions != saved else ():
            guard.check(replace(call, previous=saved | running))
    # Pulumi forgets a failed update, so without this count, undoing the edit would look like no change.
    return {**wanted, "inOrder": saved is not None, "edits": saved["edits"] + 1 if saved else 0}


def credentials(call: Call) -> dict[str, Any]:
    site, bundle, epoch = Site(call), Keys(call.secrets["keys"]), call.settings["epoch"]
    endpoint, ca = site.facts["endpoint"], bundle.authority("k8s")
    if call.previous and call.previous["epoch"] >= epoch and call.previous["endpoint"] == endpoint:
        return call.previous
    admin = pki.client(ca, "admin", ["system:masters"], _YEAR)
    return {
        "epoch": epoch,
        "endpoint": endpoint,
        "expires": pki.expiry(admin["crt"]).isoformat(),
        "kubeconfig": yaml.safe_dump(kubeconfig.document(site.name, endpoint, ca["crt"], admin)),
        "talosconfig": bundle.talosconfig(site.name, ["127.0.0.1"], _YEAR),  # the user's IAP tunnel
    }


def fenced(site: Site) -> set[str]:
    """The Nodes on which the metadata server is fenced off. On the others, no pod can start."""
    pods = site.kube.list("/api/v1/namespaces/kube-system/pods", labelSelector=f"k8s-app={FENCE}")
    return {pod["spec"]["nodeName"] for pod in pods if nodes.is_ready(pod)}


def wait(call: Call) -> dict[str, Any]:
    site = Site(call)

    def all_ready() -> dict[str, Any]:
        nodes.require_ready(site.kube, [master.name for master in site.masters])
        found = ready.require_all(site, list(call.settings["groups"].values()))
        if late := sorted(found["nodes"].keys() - fenced(site)):
            look = f"kubectl -n kube-system describe pod {FENCE}-{late[0]}"
            raise NotYet(f"no pod can start on {some(late)} until its fence is up (see `{look}`)")
        return found

    return diagnosis.wait(site, all_ready, "the cluster", call.settings["timeouts"]["ready"], {})
