"""A VPC with NAT, or the user's own."""

import pulumi
from pulumi_gcp import compute

from kubeup.gce import plan
from kubeup.gce.config import VM_POD_PREFIX, GceConfig
from kubeup.gce.context import Part

POD_MASK = f"/{VM_POD_PREFIX}"


def _name_in(reference: pulumi.Input[str]) -> pulumi.Output[str]:
    """Users' programs may pass a name, an ID or a link."""
    return pulumi.Output.from_input(reference).apply(lambda text: text.rpartition("/")[2])


class Network(Part):
    def __init__(self, name: str, config: GceConfig, opts: pulumi.ResourceOptions) -> None:
        super().__init__(name, opts)
        self.way_out: list[pulumi.Resource] = []
        self.pod_range: pulumi.Input[str] = plan.POD_RANGE
        if existing := config.network.existing:
            self.vpc_name, self.subnet_name = _name_in(existing.network), _name_in(existing.subnet)
            self.pod_range = existing.pod_range
        else:
            self._create(name, config)
        project = f"projects/{config.project}"
        self.vpc = pulumi.Output.concat(project, "/global/networks/", self.vpc_name)
        self.subnet = pulumi.Output.concat(
            project, f"/regions/{config.region}/subnetworks/", self.subnet_name
        )
        self.register_outputs({})

    def _create(self, name: str, config: GceConfig) -> None:
        vpc = compute.Network(
            name, name=config.name, project=config.project, auto_create_subnetworks=False, opts=self.child()
        )
        subnet = compute.Subnetwork(
            name,
            name=config.name,
            project=config.project,
            region=config.region,
            network=vpc.id,
            ip_cidr_range=str(config.network.nodes),
            secondary_ip_ranges=[{"range_name": plan.POD_RANGE, "ip_cidr_range": str(config.network.pods)}],
            private_ip_google_access=True,
            opts=self.child(),
        )
        router = compute.Router(
            name,
            name=config.name,
            project=config.project,
            region=config.region,
            network=vpc.id,
            opts=self.child(),
        )
        nat = compute.RouterNat(
            name,
            name=config.name,
            project=config.project,
            region=config.region,
            router=router.name,
            nat_ip_allocate_option="AUTO_ONLY",
            source_subnetwork_ip_ranges_to_nat="ALL_SUBNETWORKS_ALL_IP_RANGES",
            # A VM's pods share its ports, and the fixed default of 64 runs out.
            enable_dynamic_port_allocation=True,
            enable_endpoint_independent_mapping=False,
            opts=self.child([subnet]),
        )
        self.vpc_name, self.subnet_name, self.way_out = vpc.name, subnet.name, [nat]
