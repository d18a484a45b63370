"""On destroy, deletes what Kubernetes made in the cloud. It would block the network, or go on billing.

It runs once the VMs are gone, so it asks only Google, and nothing is made again behind it.
"""

import json
import re
import shlex
from collections import defaultdict
from contextlib import suppress

from kubeup.gce.addons import marks
from kubeup.gce.steps.google import Google, GoogleRefusal, Object, last_part
from kubeup.gce.steps.site import Site
from kubeup.rollout import each
from kubeup.step.call import Call
from kubeup.step.wait import notice, progress

# A balancer's parts are named for its Service's UID, and those that balancers share for the cluster's ID.
_BALANCER = "a[0-9a-f]{31}"
_BALANCER_FIREWALL = re.compile(f"(?:k8s-fw-|k8s-)?({_BALANCER})(?:-deny|-http-hc|-hc)?")
_SHARED_FIREWALL = re.compile("k8s-([0-9a-f]{16})-node(?:-http)?-hc")
_ROUTE_SUFFIX = "-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def _path(url: str) -> str:
    return "/".join(url.split("/")[-4:])


def _leftovers(site: Site, tags: set[str], network: str) -> list[list[str]]:
    """Paths to delete, in stages. What shows that others are ours goes after them, for a rerun's sake."""
    google, region = site.google, f"regions/{site.facts['region']}"
    listings = [
        google.list("global/firewalls"),
        google.list("global/routes", filter='description = "k8s-node-route"'),
        google.list(f"{region}/targetPools"),
        google.list(f"{region}/backendServices"),
        google.everywhere("instanceGroups", filter="name eq k8s-ig--.*"),
    ]
    all_firewalls, all_routes, pools, services, all_groups = each(list, listings)

    firewalls = [
        rule["name"]
        for rule in all_firewalls
        if last_part(rule["network"]) == network and rule.get("targetTags") and tags >= {*rule["targetTags"]}
    ]
    by_balancer = [match for name in firewalls if (match := _BALANCER_FIREWALL.fullmatch(name))]
    by_cluster = [match for name in firewalls if (match := _SHARED_FIREWALL.fullmatch(name))]
    # Our VMs are gone, so a group with members is that of another cluster: one that ours was restored from.
    in_use = {group["name"].removeprefix("k8s-ig--") for group in all_groups if group.get("size")}
    ids = {marks.cluster_id(google.project, site.name)} | ({match[1] for match in by_cluster} - in_use)
    groups = [_path(g["selfLink"]) for g in all_groups if g["name"] in {f"k8s-ig--{id_}" for id_ in ids}]
    checks = {f"k8s-{id_}-node" for id_ in ids}

    # A balancer that was being made or removed has no firewall rule, but uses the cluster's shared parts.
    users = [p["name"] for p in pools if checks & set(map(last_part, p.get("healthChecks", [])))]
    users += [s["name"] for s in services if any(_path(b["group"]) in groups for b in s.get("backends", []))]
    balancers = {match[1] for match in by_balancer} | {n for n in users if re.fullmatch(_BALANCER, n)}
    shared_services = {name for name in users if name.startswith(tuple(f"k8s-{id_}-" for id_ in ids))}
    routes = [
        route["name"]
        for route in all_routes
        if last_part(route["network"]) == network
        and route.get("description") == "k8s-node-route"
        and re.fullmatch(site.name + _ROUTE_SUFFIX, route["name"])
    ]

    def paths(names: set[str] | list[str], *collections: str) -> list[str]:
        return [f"{collection}/{name}" for collection in collections for name in sorted(names)]

    return [
        paths(balancers, f"{region}/forwardingRules") + paths(routes, "global/routes"),
        paths(balancers, f"{region}/addresses"),
        paths(balancers, f"{region}/targetPools")
        + paths(balancers | shared_services, f"{region}/backendServices"),
        paths(balancers | checks, "global/httpHealthChecks", "global/healthChecks") + groups,
        paths([match[0] for match in by_balancer + by_cluster], "global/firewalls"),
    ]


def _delete(google: Google, path: str) -> None:
    try:
        google.change("DELETE", path)
    except GoogleRefusal as refusal:
        if refusal.status != 404:
            raise
    else:
        progress(f"deleted {path}")


def _claim(disk: Object) -> str:
    with suppress(ValueError, KeyError, TypeError):
        made_for = json.loads(disk["description"])
        namespace, name = (made_for[f"kubernetes.io/created-for/pvc/{key}"] for key in ("namespace", "name"))
        return f", for {namespace}/{name}"
    return ""


def _kept_volumes(site: Site) -> list[str]:
    """A notice of the disks that claims made, which are the user's data."""
    label = f"labels.{marks.VOLUME_LABEL} = {site.name}"
    disks = [
        disk
        for disk in site.google.everywhere("disks", filter=label)
        if disk.get("labels", {}).get(marks.VOLUME_LABEL) == site.name
    ]
    if not disks:
        return []
    by_place = defaultdict(list)
    for disk in disks:
        scope = "zone" if "zone" in disk else "region"
        by_place[f"--{scope}={last_part(disk[scope])}"].append(disk["name"])
    delete = ["gcloud", "compute", "disks", "delete", f"--project={site.google.project}"]
    return [
        f"These volumes of {site.name} are kept, and still billed:",
        *(f"  {disk['name']}: {disk['sizeGb']} GB{_claim(disk)}" for disk in disks),
        "To delete them and their data:",
        *(
            f"  {shlex.join([*delete, place, *names[start : start + 10]])}"
            for place, names in sorted(by_place.items())
            for start in range(0, len(names), 10)
        ),
    ]


def sweep(call: Call) -> None:
    site = Site(call)
    stages = _leftovers(site, set(call.settings["tags"]), call.settings["network"])
    for paths in stages:
        each(lambda path: _delete(site.google, path), paths, threads=16)
    notice(_kept_volumes(site))
