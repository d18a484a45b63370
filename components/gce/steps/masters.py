"""The gates on either side of a change to one master. Both decide from the live cluster."""

import secrets
from contextlib import suppress
from typing import Any

from kubeup.errors import ConfigError, NotYet
from kubeup.gce.steps import bucket, diagnosis, health
from kubeup.gce.steps.google import Object, last_part, object_url
from kubeup.gce.steps.site import Site, Vm, boot_variables
from kubeup.kube import nodes
from kubeup.rollout import keeps_quorum
from kubeup.step.call import Call
from kubeup.step.wait import DeadlinePassed, wait_until

_FAILED_AFTER = 20  # seconds without a good answer


def _master(site: Site, call: Call) -> Vm:
    return next(master for master in site.masters if master.name == call.settings["master"])


def _check_snapshot(site: Site, url: str, keys_id: str) -> None:
    if not url.endswith(f"-{keys_id}.db"):
        fix = "run `kubeup secrets import` with that cluster's keys in a new stack, before its first `up`"
        raise ConfigError([("restore", f"{url} was encrypted with other keys; {fix}")])
    if site.google.get(object_url(*url.removeprefix("gs://").split("/", 1))) is None:
        raise ConfigError([("restore", f"{url} does not exist; `gcloud storage ls` lists the snapshots")])
    # Both would manage the same volumes, balancers and groups.
    twins = site.google.everywhere("instances", filter=f"labels.kubeup-keys = {keys_id}")
    for name in {vm["labels"]["kubeup-cluster"] for vm in twins} - {site.name}:
        vms = site.google.everywhere("instances", filter=f"labels.kubeup-cluster = {name}")
        if any(vm["status"] != "TERMINATED" for vm in vms):
            fix = "destroy it first, or restore into another project"
            raise ConfigError([("restore", f"cluster {name}, which has the same keys, is running; {fix}")])


def _declared_members(instance: Object) -> int:
    """How many masters this VM was last told about."""
    return int(boot_variables(instance)["LAST_INDEX"]) + 1


def _has_failed(site: Site, master: Vm, members: list[Vm]) -> bool:
    """Then stopping it loses nothing, and the change may be its cure. In doubt, it has not."""
    try:
        wait_until(lambda: health.require_serving(site, master), master.name, _FAILED_AFTER)
    except DeadlinePassed:
        with suppress(NotYet):
            return not health.serves(site, master)
        # No API answers: the cluster is down, or we are shut out. A lone master has no quorum to protect.
        reports = [diagnosis.report(site, member) for member in members]
        return len(members) == 1 or all(found and found.state != "ready" for found in reports)
    return False


def _make_way(site: Site, master: Vm, members: list[Vm], timeouts: dict[str, int]) -> None:
    def wait_for_cover() -> None:
        what = f"every master to be healthy before {master.name} changes"
        diagnosis.wait(site, lambda: health.require(site, members, {}), what, timeouts["ready"], {})

    if not _has_failed(site, master, members):
        wait_for_cover()
        nodes.drain(site.kube, master.name, timeouts["drain"])
        wait_for_cover()


def before_change(call: Call) -> dict[str, str]:
    site, settings = Site(call), call.settings
    master, recorded = _master(site, call), bucket.founding(site, settings["bucket"])
    instance = site.google.get(master.path)
    if bucket.is_founded(recorded, settings["restore"]):
        changes = instance and instance["labels"].get("kubeup-digest") != settings["digest"]
        if instance and changes and instance["status"] == "RUNNING":
            _make_way(site, master, site.masters[: _declared_members(instance)], settings["timeouts"])
    elif settings["restore"]:
        _check_snapshot(site, settings["restore"], settings["keysId"])
    elif instance and _declared_members(instance) != len(site.masters):
        # The new masters would found a second etcd beside this one's.
        raise ConfigError([("masters.count", "the cluster never came up; run `pulumi destroy`, then `up`")])
    return {"run": secrets.token_hex(4)}


def join_balancer(site: Site, master: Vm, group: str) -> None:
    path = f"zones/{master.zone}/instanceGroups/{group}"
    members = site.google.list(f"{path}/listInstances", method="POST")
    if master.name not in {last_part(member["instance"]) for member in members}:
        link = f"https://www.googleapis.com/compute/v1/projects/{site.google.project}/{master.path}"
        site.google.change("POST", f"{path}/addInstances", {"instances": [{"instance": link}]})


def _can_have_quorum(site: Site) -> bool:
    names = [master.name for master in site.masters]
    return keeps_quorum(names, [master.name for master in site.masters if site.google.get(master.path)], ())


def after_change(call: Call) -> dict[str, Any]:
    site, settings = Site(call), call.settings
    master, seconds = _master(site, call), settings["timeouts"]["ready"]
    join_balancer(site, master, settings["group"])
    _start_if_stopped(site, master)
    # A new VM cannot turn healthy while the others are still to be made; the last step waits for all.
    is_new = (call.previous or {}).get("instance") != settings["instance"]
    founded = bucket.is_founded(bucket.founding(site, settings["bucket"]), settings["restore"])
    ends_restore = settings["restore"] and master == site.masters[-1]  # pools then see the restored data
    if ends_restore or (founded and (not is_new or _can_have_quorum(site))):
        revisions = {master.name: settings["revision"]}

        def healthy() -> None:
            health.require(site, [master], revisions)
            nodes.uncordon(site.kube, master.name)

        diagnosis.wait(site, healthy, master.name, seconds, revisions)
    return {"instance": settings["instance"], "run": secrets.token_hex(4)}


def _start_if_stopped(site: Site, master: Vm) -> None:
    """Pulumi leaves a stopped VM stopped, also one that an interrupted resize stopped."""
    if (site.google.get(master.path) or {}).get("status") == "TERMINATED":
        site.google.change("POST", f"{master.path}/start")
