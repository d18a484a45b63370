"""Commands on a VM, through IAP and OS Login."""

import subprocess

from kubeup.cli.stack import Stack
from kubeup.config.explain import suggestion
from kubeup.errors import KubeupError
from kubeup.gce.steps.iap import gcloud
from kubeup.gce.steps.site import Site, Vm


def site_of(stack: Stack) -> Site:
    """From a step that exists before any VM, so that a first `up` that failed can be looked into."""
    return Site(stack.step("cluster-credentials"))


def find(stack: Stack, node: str) -> Vm:
    """By its name, with or without the cluster's in front."""
    site = site_of(stack)
    zones = {step.settings["zone"] for step in stack.steps.values() if "zone" in step.settings}
    vms = {
        name: Vm(name, zone)
        for zone in zones | {vm.zone for vm in site.masters}
        for name in site.instances(zone)
    }
    if found := vms.get(node) or vms.get(f"{site.name}-{node}"):
        return found
    raise KubeupError(f"the cluster has no VM {node}; {suggestion(f'{site.name}-{node}', sorted(vms)[:50])}")


def ssh(stack: Stack, node: str, command: list[str]) -> int:
    if site_of(stack).facts.get("os"):
        raise KubeupError("Talos has no SSH; use talosctl through IAP, with the stack's talosconfig output")
    vm, google = find(stack, node), site_of(stack).google
    options = ["--tunnel-through-iap", *([f"--command={' '.join(command)}"] if command else [])]
    return subprocess.run(gcloud(google, vm, "ssh", vm.name, *options)).returncode
