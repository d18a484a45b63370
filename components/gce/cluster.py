"""A Kubernetes cluster on GCE."""

from dataclasses import asdict
from typing import Any

import pulumi
from pulumi_gcp import compute, projects

from kubeup.gce import plan, services, vm
from kubeup.gce.access import Access
from kubeup.gce.addons import resource as addons
from kubeup.gce.balancer import ApiBalancer
from kubeup.gce.config import GceConfig
from kubeup.gce.context import Context, Part
from kubeup.gce.firewalls import Firewalls
from kubeup.gce.network import Network
from kubeup.gce.openings import KUBE_PROXY_HEALTH_PORT
from kubeup.gce.pool import NodePool
from kubeup.gce.system import Kubeadm
from kubeup.gce.validate import validate
lazy from kubeup.gce.talos.system import Talos


class GceCluster(Part):
    """`endpoint`, `nodes`, `kubeconfig` and, with Talos, `talosconfig` resolve once every node is Ready."""

    def __init__(self, name: str, config: GceConfig, opts: pulumi.ResourceOptions | None = None) -> None:
        build = validate(config)
        super().__init__(name, opts)
        self._config = config
        context = Context(config)
        system = self._system(name, context, build)
        apis = [
            projects.Service(
                f"{name}-{api}",
                project=config.project,
                service=api,
                disable_on_destroy=False,
                opts=self.child([system.guard]),
            )
            for api in services.required(config)
        ]
        network = Network(f"{name}-network", config, self.child(apis))
        firewalls = Firewalls(f"{name}-firewall", config, network, self.child(apis))
        balancer = ApiBalancer(f"{name}-api", config, network, self.child(apis))
        access = Access(f"{name}-access", config, self.child(apis))
        # Made before the VMs, so deleted after them and before the network.
        sweep = context.step(
            f"{name}-sweep",
            delete="kubeup.gce.steps.sweep:sweep",
            settings={"tags": [plan.master_tag(config), plan.node_tag(config)], "network": network.vpc_name},
            opts=self.child([*apis, *network.way_out]),
        )

        ground = vm.Ground(context, network, access, [*network.way_out, *firewalls.rules, sweep])
        ground = system.declare_masters(ground, balancer, apis, firewalls.rules)
        pools = self._pools(name, ground, system, apis)

        ready = system.ready(
            {
                "groups": {group.name: asdict(group) for pool in pools for group in pool.groups},
                "changes": [step.stdout for step in (*system.gates, *(pool.rolled for pool in pools))],
                "timeouts": dict(config.timeouts),
            }
        )
        self.done = addons.declare(
            f"{name}-addons", ground.context, network.vpc_name, network.subnet_name, self.child([ready])
        )
        self.nodes: pulumi.Output[dict[str, Any]] = ready.result["nodes"]
        self.endpoint = pulumi.Output.all(balancer.endpoint, ready.id).apply(lambda known: str(known[0]))
        credentials = system.credentials(self.endpoint)
        self.kubeconfig, self.talosconfig = credentials["kubeconfig"], credentials.get("talosconfig")
        self.outputs: dict[str, Any] = {"endpoint": self.endpoint, "nodes": self.nodes, **credentials}
        self.register_outputs(self.outputs)

    def _system(self, name: str, context: Context, build: dict[str, str]) -> vm.System:
        if not context.config.os:
            return Kubeadm(name, self, context, build)

        return Talos(name, self, context)

    def _pools(
        self, name: str, ground: vm.Ground, system: vm.System, apis: list[projects.Service]
    ) -> list[NodePool]:
        config = self._config
        health = compute.HealthCheck(
            f"{name}-nodes",
            name=f"{config.name}-nodes",
            project=config.project,
            # Not /healthz, which also fails while cluster-autoscaler drains the node.
            http_health_check={"port": KUBE_PROXY_HEALTH_PORT, "request_path": "/livez"},
            check_interval_sec=30,
            timeout_sec=10,
            unhealthy_threshold=10,
            opts=self.child(apis),
        )
        pools: list[NodePool] = []
        for pool in sorted(config.pools):
            earlier: list[pulumi.Resource] = [pools[-1].rolled] if pools else list(system.gates)
            pools.append(
                NodePool(
                    f"{name}-pool-{pool}",
                    pool,
                    ground,
                    system.software(pool),
                    health.id,
                    system.masters_changed(),
                    earlier,
                    self.child(apis),
                )
            )
        return pools
