"""A Kubernetes cluster on GCE."""

import json
from dataclasses import asdict, replace
from typing import Any

import pulumi
import yaml
from pulumi_gcp import compute, projects

from kubeup.gce import boot, keys, plan, rules, services, vm
from kubeup.gce.access import Access
from kubeup.gce.addons import resource as addons
from kubeup.gce.balancer import ApiBalancer
from kubeup.gce.config import GceConfig
from kubeup.gce.context import Context, Part
from kubeup.gce.control_plane import ControlPlane, Vault
from kubeup.gce.firewalls import Firewalls
from kubeup.gce.network import Network
from kubeup.gce.openings import KUBE_PROXY_HEALTH_PORT
from kubeup.gce.pool import NodePool
from kubeup.gce.storage import Storage
from kubeup.gce.validate import validate
from kubeup.kube import kubeconfig
from kubeup.step.resource import Step, epoch


class GceCluster(Part):
    """`endpoint`, `kubeconfig` and `nodes` resolve once every node is Ready."""

    def __init__(self, name: str, config: GceConfig, opts: pulumi.ResourceOptions | None = None) -> None:
        build = validate(config)
        super().__init__(name, opts)
        self._config = config
        context = Context(config)
        guard = context.step(
            f"{name}-guard",
            "kubeup.gce.steps.guard:check",
            settings={
                "rules": "kubeup.gce.rules:refusals",
                "facts": rules.facts(config),
                "masters": boot.master_digest(config, build),  # so that it runs before any disruption
            },
            remember=True,
            opts=self.child(),
        )
        apis = [
            projects.Service(
                f"{name}-{api}",
                project=config.project,
                service=api,
                disable_on_destroy=False,
                opts=self.child([guard]),
            )
            for api in services.required(config)
        ]
        network = Network(f"{name}-network", config, self.child(apis))
        firewalls = Firewalls(f"{name}-firewall", config, network, self.child(apis))
        balancer = ApiBalancer(f"{name}-api", config, network, self.child(apis))
        access = Access(f"{name}-access", config, self.child(apis))
        storage = Storage(f"{name}-storage", context, access, build, self.child(apis))
        # Made before the VMs, so deleted after them and before the network.
        sweep = context.step(
            f"{name}-sweep",
            delete="kubeup.gce.steps.sweep:sweep",
            settings={"tags": [plan.master_tag(config), plan.node_tag(config)], "network": network.vpc_name},
            opts=self.child([*apis, *network.way_out]),
        )

        bundle = Step(
            f"{name}-keys",
            "kubeup.gce.steps.keys:make",
            secrets={"keys": config.keys.get_secret_value()} if config.keys else None,
            remember=True,
            secret_result=True,
            opts=self.child([guard]),
        ).result
        context = replace(context, endpoint=balancer.endpoint, ca=bundle["ca"])
        issued = context.step(
            f"{name}-credentials",
            "kubeup.gce.steps.keys:issue",
            settings={"epoch": epoch()},
            remember=True,
            secret_result=True,
            opts=self.child(firewalls.rules),
        ).result
        vault = Vault(
            secret=access.secret("keys", bundle.apply(keys.master_files), ["master"]),
            keys_id=pulumi.Output.unsecret(bundle.apply(keys.identifier)),
            bucket=storage.snapshots,
        )
        join_secret = access.secret("join", issued["join"].apply(json.dumps), ["master", "node"])

        cloud = pulumi.Output.all(balancer.internal, join_secret, storage.release).apply(
            lambda v: boot.Cloud(*v)
        )
        before_boot = [*network.way_out, *firewalls.rules, *access.grants, *storage.grants, sweep]
        base = vm.Foundation(context, network, access, cloud, build, before_boot)
        masters = ControlPlane(
            f"{name}-master", base, balancer, vault, guard.result["inOrder"], self.child(apis)
        )
        pools = self._pools(name, base, masters, apis)

        ready = context.step(
            f"{name}-ready",
            "kubeup.gce.steps.ready:wait",
            delete="kubeup.gce.steps.ready:announce_destroy",
            settings={
                "masters": masters.revisions,
                "groups": {group.name: asdict(group) for pool in pools for group in pool.groups},
                "changes": [step.stdout for step in (*masters.gates, *(pool.rolled for pool in pools))],
                "timeouts": dict(config.timeouts),
            },
            secrets={"token": issued["join"]["token"]},
            opts=self.child(),
        )
        self.done = addons.declare(
            f"{name}-addons", context, network.vpc_name, network.subnet_name, self.child([ready])
        )
        self.nodes: pulumi.Output[dict[str, Any]] = ready.result["nodes"]
        self.endpoint = pulumi.Output.all(balancer.endpoint, ready.id).apply(lambda known: str(known[0]))
        self.kubeconfig = pulumi.Output.all(self.endpoint, issued).apply(
            lambda known: self._kubeconfig(*known)
        )
        self.outputs = {"endpoint": self.endpoint, "nodes": self.nodes, "kubeconfig": self.kubeconfig}
        self.register_outputs(self.outputs)

    def _pools(
        self, name: str, base: vm.Foundation, masters: ControlPlane, apis: list[projects.Service]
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
            earlier: list[pulumi.Resource] = [pools[-1].rolled] if pools else list(masters.gates)
            pools.append(
                NodePool(
                    f"{name}-pool-{pool}", pool, base, health.id, masters.after(), earlier, self.child(apis)
                )
            )
        return pools

    def _kubeconfig(self, endpoint: str, issued: dict[str, Any]) -> str:
        document = kubeconfig.document(self._config.name, endpoint, issued["join"]["ca"], issued["admin"])
        return yaml.safe_dump(document)
