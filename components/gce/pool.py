"""A node pool: a template, and a managed instance group in each zone."""

from dataclasses import asdict
from typing import Any

import pulumi
from pulumi_gcp import compute

from kubeup.gce import machines, plan, vm
from kubeup.gce.config import Pool
from kubeup.gce.context import Part
from kubeup.step.resource import edits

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
        base: vm.Ground,
        software: vm.Software,
        health_check: pulumi.Input[str],
        masters_changed: pulumi.Output[list[pulumi.Resource]],
        rolls_after: list[pulumi.Resource],
        opts: pulumi.ResourceOptions,
    ) -> None:
        super().__init__(name, opts)
        config = base.context.config
        pool = config.pools[pool_name]
        templates = {
            zone: self._template(f"{name}-{zone}" if zone else name, pool_name, base, software, zone)
            for zone in software.metadata
        }
        self.groups = plan.groups(config, pool_name)
        retirements: list[pulumi.Resource] = []
        for group in self.groups:
            template = templates.get(group.zone) or templates[vm.ALL_ZONES]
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
                # Otherwise a repair uses the VM's first template, which Pulumi may have deleted.
                instance_lifecycle_policy={"force_update_on_repair": "YES"},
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
        wanted = {"groups": {group.name: asdict(group) for group in self.groups}, "digest": software.digest}
        self.rolled = base.context.step(
            f"{name}-roll",
            "kubeup.gce.steps.pools:converge",
            settings={
                "pool": pool_name,
                **wanted,
                "edits": edits(f"{name}-edits", wanted, self.child()),
                "maxUnavailable": pool.max_unavailable,
                "restore": config.restore,
                "reconcile": config.reconcile,
                "timeouts": dict(config.timeouts),
            },
            opts=self.child(retirements),
        )
        self.register_outputs({})

    def _template(
        self, name: str, pool_name: str, base: vm.Ground, software: vm.Software, zone: str
    ) -> compute.InstanceTemplate:
        config = base.context.config
        pool = config.pools[pool_name]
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
                    "source_image": software.image,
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
            labels=plan.labels(config) | {"kubeup-pool": pool_name, "kubeup-digest": software.digest},
            metadata=software.metadata[zone],
            opts=self.child(
                base.resources, additional_secret_outputs=["metadata"] if software.secret else None
            ),
        )
