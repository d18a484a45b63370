"""Whether the stack fits the project's quotas, beside what others use."""

from collections import Counter
from collections.abc import Iterator

from kubeup.gce import quota
from kubeup.gce.online.project import COMPUTE, Project
from kubeup.gce.steps.google import last_part
from kubeup.topologies import Finding


def _held(project: Project, cpus: dict[str, int], limits: dict[str, float]) -> Counter[str]:
    """What this cluster takes already, and so is part of the project's usage."""
    config = project.config
    has_nat = not config.network.existing and project.google.get(f"{project.region}/routers/{config.name}")
    held = Counter({quota.ADDRESSES: bool(project.public_address) + bool(has_nat and project.running)})
    for vm in project.running:
        if vm["status"] != "TERMINATED":
            shape = quota.Shape(
                last_part(vm["machineType"]),
                vm.get("scheduling", {}).get("provisioningModel") == "SPOT",
                bool(vm["networkInterfaces"][0].get("accessConfigs")),
                [
                    (last_part(g["acceleratorType"]), g["acceleratorCount"])
                    for g in vm.get("guestAccelerators", [])
                ],
            )
            held += quota.of_vm(shape, cpus, limits)
    boot_disks = {disk["source"] for vm in project.running for disk in vm["disks"] if disk.get("boot")}
    for disk in project.google.everywhere("disks", filter=f"name eq {config.name}-.*"):
        if disk["selfLink"] in boot_disks or disk.get("labels", {}).get("kubeup-cluster") == config.name:
            held += quota.of_disk(last_part(disk["type"]), int(disk["sizeGb"]))
    return held


def quotas(project: Project) -> Iterator[Finding]:
    config = project.config
    if not project.zones:
        return
    overall = project.google.get(f"{COMPUTE}projects/{config.project}") or {}
    everywhere = [entry for entry in overall.get("quotas", []) if entry["metric"].endswith("_ALL_REGIONS")]
    quotas = {entry["metric"]: entry for entry in everywhere + project.region_facts.get("quotas", [])}
    limits = {metric: entry["limit"] for metric, entry in quotas.items()}
    places = {machine.machine_type: min(zones) for _, machine, zones in project.machines()}
    cpus = {
        name: (project.google.get(f"zones/{zone}/machineTypes/{name}") or {}).get("guestCpus", 0)
        for name, zone in places.items()
        if zone in project.zones
    }
    held, most = _held(project, cpus, limits), quota.needs(config, cpus, limits, largest=True)
    least = quota.needs(config, cpus, limits)
    for metric in sorted(most.keys() & quotas.keys()):
        limit, needed = int(limits[metric]), least[metric]
        others = max(int(quotas[metric]["usage"]) - held[metric], 0)
        text = f"the stack needs {needed}, others use {others}, and the limit is {limit}"
        if needed + others <= limit < most[metric] + others:
            text += f"; autoscaling will stop short of its {most[metric]}"
        console = f"https://console.cloud.google.com/iam-admin/quotas?project={config.project}"
        fits = needed <= held[metric] or needed + others <= limit
        fix = None if fits else f"make the stack smaller, or ask for {needed + others} at {console}"
        yield Finding(f"quota {metric}", text, fix)
    # A project that has no limit across regions lists none.
    if unlisted := sorted(m for m in most.keys() - quotas.keys() if not m.endswith("_ALL_REGIONS")):
        yield Finding("quota", f"not checked, as Compute Engine does not list them: {', '.join(unlisted)}")
