"""Whether this machine reaches a running cluster's API."""

import shutil
import ssl
from collections.abc import Iterator

from kubeup.gce import plan
from kubeup.gce.config import GceConfig
from kubeup.gce.online.project import Project
from kubeup.gce.steps.iap import Tunnel
from kubeup.gce.steps.site import Vm
from kubeup.topologies import Finding


def gcloud(config: GceConfig) -> Finding:
    if path := shutil.which("gcloud"):
        return Finding("gcloud", path)
    if config.private:
        fix = "install it: https://cloud.google.com/sdk/docs/install"
        return Finding("gcloud", "not on PATH, and a private cluster is reached through it", fix)
    return Finding("gcloud", "not on PATH; only `kubeup ssh` and `kubeup restart` need it")


def api(project: Project) -> Iterator[Finding]:
    names = {master.name for master in plan.masters(project.config)}
    masters = [vm for vm in project.running if vm["name"] in names and vm["status"] == "RUNNING"]
    if not masters:
        yield Finding("Kubernetes API", "not tried, as no master is running")
    elif project.public_address:
        address = project.public_address["address"]
        fix = "add this machine's public address to kubeup:apiAccess; if it is there, see `kubeup status`"
        yield _reach(address, plan.API_PORT, f"at {address}", fix)
    elif shutil.which("gcloud"):
        vm = Vm.at(masters[0]["selfLink"])
        tunnel = Tunnel(project.google, vm, plan.API_PORT)
        try:
            fix = f"see `gcloud compute start-iap-tunnel {vm.name} {plan.API_PORT} --zone={vm.zone}`"
            yield _reach("127.0.0.1", tunnel.port, f"on {vm.name}, through IAP", fix)
        finally:
            tunnel.close()


def _reach(host: str, port: int, where: str, fix: str) -> Finding:
    try:
        ssl.get_server_certificate((host, port), timeout=10)
    except OSError:
        return Finding("Kubernetes API", f"does not answer {where}", fix)
    return Finding("Kubernetes API", f"answers {where}")
