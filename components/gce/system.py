"""What a GCE cluster declares because it runs kubeadm."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pulumi
import yaml

from kubeup.gce import boot, keys, machines, rules, vm
from kubeup.gce.addons.access import template_metadata
from kubeup.gce.balancer import ApiBalancer
from kubeup.gce.context import Context, Part
from kubeup.gce.control_plane import ControlPlane, Vault
from kubeup.gce.storage import Storage
from kubeup.kube import kubeconfig
from kubeup.step.resource import Step, epoch


class Kubeadm:
    """See `kubeup.gce.vm.System`."""

    def __init__(self, name: str, cluster: Part, context: Context, build: dict[str, str]) -> None:
        self._name, self._cluster, self._config, self._build = name, cluster, context.config, build
        config, child = context.config, cluster.child
        self.guard = context.step(
            f"{name}-guard",
            "kubeup.gce.steps.guard:check",
            settings={
                "rules": "kubeup.gce.rules:refusals",
                "facts": rules.facts(config),
                "masters": boot.master_digest(config, build),  # so that it runs before any disruption
            },
            remember=True,
            opts=child(),
        )

    def declare_masters(
        self,
        ground: vm.Ground,
        balancer: ApiBalancer,
        apis: Sequence[pulumi.Resource],
        firewall_rules: Sequence[pulumi.Resource],
    ) -> vm.Ground:
        name, config, build, child = self._name, self._config, self._build, self._cluster.child
        context, access = ground.context, ground.access
        storage = Storage(f"{name}-storage", context, access, build, child(apis))
        bundle = Step(
            f"{name}-keys",
            "kubeup.gce.steps.keys:make",
            secrets={"keys": config.keys.get_secret_value()} if config.keys else None,
            remember=True,
            secret_result=True,
            opts=child([self.guard]),
        ).result
        context = replace(context, endpoint=balancer.endpoint, ca=bundle["ca"])
        self._issued = context.step(
            f"{name}-credentials",
            "kubeup.gce.steps.keys:issue",
            settings={"epoch": epoch()},
            remember=True,
            secret_result=True,
            opts=child(firewall_rules),
        ).result
        vault = Vault(
            secret=access.secret("keys", bundle.apply(keys.master_files), ["master"]),
            keys_id=pulumi.Output.unsecret(bundle.apply(keys.identifier)),
            bucket=storage.snapshots,
        )
        join_secret = access.secret("join", self._issued["join"].apply(json.dumps), ["master", "node"])

        cloud = pulumi.Output.all(balancer.internal, join_secret, storage.release).apply(
            lambda v: boot.Cloud(*v)
        )
        before_boot = [*ground.resources, *access.grants, *storage.grants]
        self._base = vm.Foundation(context, ground.network, access, before_boot, cloud, build)
        self._masters = ControlPlane(
            f"{name}-master", self._base, balancer, vault, self.guard.result["inOrder"], child(apis)
        )
        self.gates = self._masters.gates
        return self._base

    def masters_changed(self) -> pulumi.Output[list[pulumi.Resource]]:
        return self._masters.after()

    def software(self, pool_name: str) -> vm.Software:
        config, pool, build = self._config, self._config.pools[pool_name], self._build
        settings = self._base.cloud.apply(lambda cloud: boot.node_settings(config, pool_name, cloud, build))
        return vm.Software(
            boot.pool_digest(config, pool_name, build),
            machines.image(pool.image, pool.machine_type),
            {vm.ALL_ZONES: vm.metadata(config, "node", settings) | template_metadata(config, pool_name)},
        )

    def ready(self, settings: dict[str, Any]) -> Step:
        return self._base.context.step(
            f"{self._name}-ready",
            "kubeup.gce.steps.ready:wait",
            delete="kubeup.gce.steps.ready:announce_destroy",
            settings=settings | {"masters": self._masters.revisions},
            secrets={"token": self._issued["join"]["token"]},
            opts=self._cluster.child(),
        )

    def credentials(self, endpoint: pulumi.Output[str]) -> dict[str, pulumi.Output[str]]:
        def document(server: str, issued: dict[str, Any]) -> str:
            return yaml.safe_dump(
                kubeconfig.document(self._config.name, server, issued["join"]["ca"], issued["admin"])
            )

        return {"kubeconfig": pulumi.Output.all(endpoint, self._issued).apply(lambda known: document(*known))}
