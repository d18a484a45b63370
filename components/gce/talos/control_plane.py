"""Talos masters. Each boots in maintenance mode; one step configures them all, and changes them in order."""

from typing import Any

import pulumi
from pulumi_gcp import compute

from kubeup.gce import machines, plan, vm
from kubeup.gce.balancer import ApiBalancer
from kubeup.gce.context import Part
from kubeup.gce.talos import plan as talos


class TalosControlPlane(Part):
    def __init__(
        self,
        name: str,
        ground: vm.Ground,
        balancer: ApiBalancer,
        image: pulumi.Output[str],
        keys: pulumi.Output[dict[str, Any]],
        edits: pulumi.Output[int],
        opts: pulumi.ResourceOptions,
    ) -> None:
        super().__init__(name, opts)
        self._ground, self._balancer, self._image = ground, balancer, image
        config = ground.context.config
        self.converged = ground.context.step(
            f"{name}-converge",
            "kubeup.gce.talos.masters:converge",
            settings={
                "masters": {m.name: self._declare(f"{name}-{m.index}", m) for m in plan.masters(config)},
                "blanks": balancer.internal.apply(lambda internal: talos.blanks(config, internal)),
                "shared": talos.shared(config),
                "kubernetes": config.kubernetes,
                "machineType": config.masters.machine_type,
                "edits": edits,
                "reconcile": config.reconcile,
                "timeouts": dict(config.timeouts),
            },
            secrets={"keys": keys["keys"], "template": keys["controlplane"]},
            remember=True,
            opts=self.child(balancer.rules),
        )
        self.register_outputs({})

    def _declare(self, name: str, master: plan.Master) -> dict[str, Any]:
        ground, config = self._ground, self._ground.context.config
        machine = config.masters
        address = ground.reserve(name, master, self.child())
        # Talos keeps etcd beside the system, so this disk outlives its VM and is upgraded in place.
        disk = compute.Disk(
            f"{name}-etcd",
            name=f"{master.name}-etcd",
            project=config.project,
            zone=master.zone,
            image=self._image,
            type=machines.disk_type(machine.etcd_disk_type, machine.machine_type, "pd-ssd"),
            size=machine.etcd_disk_size,
            labels=plan.labels(config),
            opts=self.child(ignore_changes=["image"]),
        )
        instance = compute.Instance(
            name,
            name=master.name,
            project=config.project,
            zone=master.zone,
            machine_type=machine.machine_type,
            boot_disk={"source": disk.self_link, "auto_delete": False},
            network_interfaces=[ground.interface(machine, network_ip=address)],
            service_account=ground.service_account("master"),
            shielded_instance_config=vm.shielding(machine),
            tags=[plan.master_tag(config)],
            labels=plan.labels(config),
            # The provider would resize all masters at once; the step asks etcd before each.
            opts=self.child(ground.resources, delete_before_replace=True, ignore_changes=["machineType"]),
        )
        balancers = [self._balancer.internal, *([] if config.private else [self._balancer.public])]
        return {
            "address": address,
            "instance": instance.instance_id,
            "group": self._balancer.groups[master.zone].name,
            "config": pulumi.Output.all(address, *balancers).apply(
                lambda known: talos.master(config, master.zone, known[0], known[1:])
            ),
        }
