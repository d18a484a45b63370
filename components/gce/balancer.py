"""The API's addresses, and the passthrough balancers behind them. Neither changes when masters do."""

import pulumi
from pulumi_gcp import compute

from kubeup.gce import plan
from kubeup.gce.config import GceConfig
from kubeup.gce.context import Part
from kubeup.gce.network import Network


class ApiBalancer(Part):
    def __init__(self, name: str, config: GceConfig, network: Network, opts: pulumi.ResourceOptions) -> None:
        super().__init__(name, opts)
        self._config, self._network = config, network
        self._health = compute.RegionHealthCheck(
            name,
            name=f"{config.name}-api",
            project=config.project,
            region=config.region,
            https_health_check=None if config.os else {"port": plan.API_PORT, "request_path": "/readyz"},
            # On Talos the API answers no anonymous request, not even for /readyz.
            tcp_health_check={"port": plan.API_PORT} if config.os else None,
            # Quicker than the API server's shutdown delay.
            check_interval_sec=2,
            timeout_sec=2,
            healthy_threshold=1,
            unhealthy_threshold=2,
            opts=self.child(),
        )
        # A step adds the members: a recreated VM leaves its group without Pulumi seeing a change.
        self.groups = {
            zone: compute.InstanceGroup(
                f"{name}-{zone}",
                name=f"{config.name}-masters",
                project=config.project,
                zone=zone,
                network=pulumi.Output.concat("https://www.googleapis.com/compute/v1/", network.vpc),
                opts=self.child(),
            )
            for zone in dict.fromkeys(master.zone for master in plan.masters(config))
        }
        self.rules: list[pulumi.Resource] = []
        # VMs use the internal address: through NAT, apiAccess would shut them out of the public one.
        self.internal = self._front(f"{name}-internal", "internal")
        self.public = None if config.private else self._front(f"{name}-public", "public")
        self.endpoint = pulumi.Output.concat("https://", self.public or self.internal, f":{plan.API_PORT}")
        self.register_outputs({})

    def _front(self, name: str, side: str) -> pulumi.Output[str]:
        config, internal = self._config, side == "internal"
        cloud_name, scheme = f"{config.name}-api-{side}", "INTERNAL" if internal else "EXTERNAL"
        subnet = self._network.subnet if internal else None
        address = compute.Address(
            name,
            name=cloud_name,
            project=config.project,
            region=config.region,
            address_type=scheme,
            subnetwork=subnet,
            opts=self.child(),
        )
        service = compute.RegionBackendService(
            name,
            name=cloud_name,
            project=config.project,
            region=config.region,
            load_balancing_scheme=scheme,
            protocol="TCP",
            network=self._network.vpc if internal else None,
            health_checks=self._health.id,
            backends=[
                {"group": group.self_link, "balancing_mode": "CONNECTION"} for group in self.groups.values()
            ],
            opts=self.child(),
        )
        rule = compute.ForwardingRule(
            name,
            name=cloud_name,
            project=config.project,
            region=config.region,
            load_balancing_scheme=scheme,
            ip_address=address.address,
            ip_protocol="TCP",
            ports=[str(plan.API_PORT)],
            backend_service=service.id,
            network=self._network.vpc if internal else None,
            subnetwork=subnet,
            allow_global_access=internal or None,
            opts=self.child(),
        )
        self.rules.append(rule)
        return address.address
