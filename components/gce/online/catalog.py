"""Whether the stack's zones, machine types, accelerators and images exist."""

from collections.abc import Iterator

from kubeup.gce.online.project import COMPUTE, Project
from kubeup.rollout import each
from kubeup.topologies import Finding


def zones(project: Project) -> Iterator[Finding]:
    used = {zone for _, _, zones in project.machines() for zone in zones}
    if unknown := sorted(used - set(project.zones)):
        fix = f"use {', '.join(project.zones) or 'those of `gcloud compute zones list`'}"
        yield Finding("zones", f"there is no {', '.join(unknown)}", fix)
    else:
        yield Finding("zones", ", ".join(sorted(used)))


def offers(project: Project) -> Iterator[Finding]:
    wanted: dict[str, tuple[str, str]] = {}  # by path: the key that asks for it, and the fix
    for key, machine, zones in project.machines():
        kinds = [("machineType", "machine", machine.machine_type)]
        kinds += [("accelerators", "accelerator", gpu.type) for gpu in getattr(machine, "accelerators", ())]
        for zone in sorted(zones.intersection(project.zones)):
            for field, kind, name in kinds:
                fix = f"choose from `gcloud compute {kind}-types list --filter=zone:{zone}`"
                wanted[f"zones/{zone}/{kind}Types/{name}"] = f"{key}.{field}", fix
        if "/" in machine.image:
            wanted[COMPUTE + machine.image] = f"{key}.image", "choose from `gcloud compute images list`"
    found = each(project.google.get, list(wanted))
    absent = [path for path, answer in zip(wanted, found, strict=True) if answer is None]
    for path in absent:
        yield Finding(wanted[path][0], f"there is no {path.removeprefix(COMPUTE)}", wanted[path][1])
    if wanted and not absent:
        yield Finding("machine types", "offered in their zones")
