"""The cluster's firewall rules."""

import pulumi
from pulumi_gcp import compute

from kubeup.gce.config import GceConfig
from kubeup.gce.context import Part
from kubeup.gce.network import Network
from kubeup.gce.openings import openings


class Firewalls(Part):
    def __init__(self, name: str, config: GceConfig, network: Network, opts: pulumi.ResourceOptions) -> None:
        super().__init__(name, opts)
        self.rules = [
            compute.Firewall(
                f"{name}-{suffix}",
                name=f"{config.name}-{suffix}",
                project=config.project,
                description=opening.purpose,
                network=network.vpc,
                direction="INGRESS",
                allows=[
                    compute.FirewallAllowArgs(protocol=protocol, ports=ports or None)
                    for protocol, ports in opening.ports.items()
                ],
                source_ranges=opening.ranges or None,
                source_tags=opening.tags or None,
                target_tags=opening.targets,
                opts=self.child(),
            )
            for suffix, opening in openings(config).items()
        ]
        self.register_outputs({})
