"""A node pool: one template, and a managed instance group in each zone."""

from dataclasses import asdict
from typing import Any

import pulumi
from pulumi_gcp import compute

from kubeup.gce import boot, machines, plan, vm
from kubeup.gce.addons.access import template_metadata
from kubeup.gce.config import Pool
from kubeup.gce.context import Part

_SECONDS_TO_JOIN = 900  # before autohealing may recreate a VM; new IAM grants can take ten minutes


def _scheduling(pool: Pool) -> Any:
    if pool.spot:
        return {
            "provisioning_model": "SPOT",
            "preemptible": True,
            "automatic_restart": False,
            "on_host_maintenance": "TERMINATE",
            "instance_termination_action": "STOP",  # groups refuse DELETE
        }
    cannot_migrate = pool.accelerators or machines.has_gpus(pool.machine_type)
    return {"automatic_restart": True, "on_host_maintenance": "TERMINATE" if cannot_migrate else "MIGRATE"}


class NodePool(Part):
    def __init__(
        self,
        name: str,
        pool_name: str,
        base: vm.Foundation,
        health_check: pulumi.Input[str],
        masters_changed: pulumi.Output[list[pulumi.Resource]],
        rolls_after: list[pulumi.Resource],
        opts: pulumi.ResourceOptions,
    ) -> None:
        super().__init__(name, opts)
        config = base.context.config
        pool = config.pools[pool_name]
        digest = boot.pool_digest(config, pool_name, base.build)
        template = self._template(name, pool_name, base, digest)
        self.groups = plan.groups(config, pool_name)
        retirements: list[pulumi.Resource] = []
        for group in self.groups:
            manager = compute.InstanceGroupManager(
                f"{name}-{group.zone}",
                name=group.name,
                project=config.project,
                zone=group.zone,
                base_instance_name=group.name,
                versions=[{"instance_template": template.self_link}],
                target_size=group.smallest,
                # GCE never drains, so it must never roll or shrink the group by itself; the step below does.
                update_policy={
                    "type": "OPPORTUNISTIC",
                    "minimal_action": "REPLACE",
                    "replacement_method": "RECREATE",
                    "max_surge_fixed": 0,
                    "max_unavailable_fixed": 1,
                },
                auto_healing_policies=(
                    {"health_check": health_check, "initial_delay_sec": _SECONDS_TO_JOIN}
                    if pool.autohealing
                    else None
                ),
                # A kubelet must not be newer than the masters.
                opts=self.child(masters_changed, ignore_changes=["targetSize"]),
            )
            retirements.append(
                base.context.step(
                    f"{name}-{group.zone}-retire",
                    delete="kubeup.gce.steps.pools:retire",
                    settings={"group": group.name, "zone": group.zone, "timeouts": dict(config.timeouts)},
                    opts=self.child([manager, *rolls_after]),
                )
            )
        self.rolled = base.context.step(
            f"{name}-roll",
            "kubeup.gce.steps.pools:converge",
            settings={
                "pool": pool_name,
                "groups": {group.name: asdict(group) for group in self.groups},
                "digest": digest,
                "maxUnavailable": pool.max_unavailable,
                "restore": config.restore,
                "reconcile": config.reconcile,
                "timeouts": dict(config.timeouts),
            },
            opts=self.child(retirements),
        )
        self.register_outputs({})

    def _template(
        self, name: str, pool_name: str, base: vm.Foundation, digest: str
    ) -> compute.InstanceTemplate:
        config = base.context.config
        pool = config.pools[pool_name]
        settings = base.cloud.apply(lambda cloud: boot.node_settings(config, pool_name, cloud, base.build))
        return compute.InstanceTemplate(
            name,
            # Templates cannot change, so each needs a new name while the old one is still in use.
            name_prefix=f"{config.name}-{pool_name}-",
            project=config.project,
            region=config.region,
            machine_type=pool.machine_type,
            disks=[
                {
                    "boot": True,
                    "auto_delete": True,
                    "source_image": machines.image(pool.image, pool.machine_type),
                    "disk_type": machines.disk_type(pool.disk_type, pool.machine_type, "pd-balanced"),
                    "disk_size_gb": pool.disk_size,
                }
            ],
            network_interfaces=[base.interface(pool, access_configs=[{}] if pool.public_addresses else None)],
            guest_accelerators=[{"type": gpu.type, "count": gpu.count} for gpu in pool.accelerators] or None,
            scheduling=_scheduling(pool),
            service_account=base.service_account("node"),
            shielded_instance_config=vm.shielding(pool),
            tags=[plan.node_tag(config), plan.pool_tag(config, pool_name)],
            labels=plan.labels(config) | {"kubeup-pool": pool_name, "kubeup-digest": digest},
            metadata=vm.metadata(config, "node", settings) | template_metadata(config, pool_name),
            opts=self.child(base.resources),
        )
