"""Whether an existing subnet is the one that the stack describes."""

from collections.abc import Iterator

from kubeup.gce.online.project import Project
from kubeup.gce.steps.google import Object, last_part
from kubeup.topologies import Finding


def subnet(project: Project) -> Iterator[Finding]:
    network, region = project.config.network, project.config.region
    if not (existing := network.existing):
        return
    subnet = project.google.get(f"{project.region}/subnetworks/{existing.subnet}")
    if not subnet or last_part(subnet["network"]) != existing.network:
        text = f"network {existing.network} has no subnet {existing.subnet} in {region}"
        yield Finding("network.existing", text, "choose from `gcloud compute networks subnets list`")
        return
    secondary = {entry["rangeName"]: entry["ipCidrRange"] for entry in subnet.get("secondaryIpRanges", [])}
    for key, actual in (("nodes", subnet["ipCidrRange"]), ("pods", secondary.get(existing.pod_range))):
        if actual is None:
            add = f"--region={region} --add-secondary-ranges={existing.pod_range}={network.pods}"
            fix = f"gcloud compute networks subnets update {existing.subnet} {add}"
            yield Finding("network.existing.podRange", f"the subnet has no range {existing.pod_range}", fix)
        else:
            fix = f"set kubeup:network.{key} to {actual}"
            matches = actual == str(getattr(network, key))
            yield Finding(f"network.{key}", f"the subnet has {actual}", None if matches else fix)
    if not _has_way_out(project, subnet):
        fix = f"add Cloud NAT for subnet {existing.subnet}: https://cloud.google.com/nat/docs/overview"
        yield Finding("network.existing", "VMs would have no way to download Kubernetes", fix)


def _has_way_out(project: Project, subnet: Object) -> bool:
    def in_network(collection: str) -> list[Object]:
        name = last_part(subnet["network"])
        return [item for item in project.google.list(collection) if last_part(item["network"]) == name]

    return any(
        nat["sourceSubnetworkIpRangesToNat"] != "LIST_OF_SUBNETWORKS"
        or subnet["name"] in {last_part(listed["name"]) for listed in nat.get("subnetworks", [])}
        for router in in_network(f"{project.region}/routers")
        for nat in router.get("nats", [])
    ) or any(
        route["destRange"] == "0.0.0.0/0" and "nextHopGateway" not in route  # a gateway of the user's own
        for route in in_network("global/routes")
    )
