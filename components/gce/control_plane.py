"""The masters: made side by side, changed one at a time."""

from dataclasses import dataclass
from typing import Any

import pulumi
from pulumi_gcp import compute

from kubeup.gce import boot, machines, plan, vm
from kubeup.gce.balancer import ApiBalancer
from kubeup.gce.context import Part
from kubeup.step.resource import Step


@dataclass(frozen=True)
class Vault:
    """Where masters find the cluster's keys and keep its snapshots."""

    secret: str
    keys_id: pulumi.Output[str]
    bucket: pulumi.Output[str]


class ControlPlane(Part):
    def __init__(
        self,
        name: str,
        base: vm.Foundation,
        balancer: ApiBalancer,
        vault: Vault,
        in_order: pulumi.Output[bool],
        opts: pulumi.ResourceOptions,
    ) -> None:
        super().__init__(name, opts)
        self._base, self._balancer, self._vault, self._in_order = base, balancer, vault, in_order
        self._config = config = base.context.config
        masters = plan.masters(config)
        self.addresses = [self._address(f"{name}-{master.index}", master) for master in masters]
        self.gates: list[Step] = []
        self.revisions: dict[str, pulumi.Output[str]] = {}
        for master in masters:
            self._declare(f"{name}-{master.index}", master)
        self.register_outputs({})

    def after(self) -> pulumi.Output[list[pulumi.Resource]]:
        """What the next change waits for: the masters so far, except while the cluster is first made."""
        gates: list[pulumi.Resource] = list(self.gates[-1:])
        return self._in_order.apply(lambda ordered: gates if ordered else [])

    def _address(self, name: str, master: plan.Master) -> pulumi.Output[str]:
        return compute.Address(
            name,
            name=master.name,
            project=self._config.project,
            region=self._config.region,
            address_type="INTERNAL",
            subnetwork=self._base.network.subnet,
            opts=self.child(),
        ).address

    def _declare(self, name: str, master: plan.Master) -> None:
        config, base, vault = self._config, self._base, self._vault
        disk = compute.Disk(
            f"{name}-etcd",
            name=f"{master.name}-etcd",
            project=config.project,
            zone=master.zone,
            type=machines.disk_type(config.masters.etcd_disk_type, config.masters.machine_type, "pd-ssd"),
            size=config.masters.etcd_disk_size,
            labels=plan.labels(config),
            opts=self.child(),
        )
        own = pulumi.Output.all(
            public=self._balancer.public,
            addresses=pulumi.Output.all(*self.addresses),
            keys_secret=vault.secret,
            keys_id=vault.keys_id,
            bucket=vault.bucket,
            disk_id=disk.disk_id,
        ).apply(lambda values: boot.MasterCloud(**values))
        settings = pulumi.Output.all(base.cloud, own).apply(
            lambda known: boot.master_settings(config, master.index, known[0], known[1], base.build)
        )
        self.revisions[master.name] = settings.apply(lambda value: value["variables"]["REVISION"])

        gate = {
            "master": master.name,
            "bucket": vault.bucket,
            "restore": config.restore,
            "timeouts": dict(config.timeouts),
        }
        digest = boot.master_digest(config, base.build)
        before = base.context.step(
            f"{name}-before",
            "kubeup.gce.steps.masters:before_change",
            settings=gate | {"digest": digest, "keysId": vault.keys_id},
            opts=self.child(self.after()),
        )
        instance = self._instance(name, master, disk, settings, digest, [before, *base.resources])
        group = self._balancer.groups[master.zone]
        outcome = {
            "revision": self.revisions[master.name],
            "instance": instance.instance_id,
            "group": group.name,
        }
        after = base.context.step(
            f"{name}-after",
            "kubeup.gce.steps.masters:after_change",
            # `before` ties the two together: whenever that gate has run, this one follows.
            settings=gate | outcome | {"before": before.stdout},
            remember=True,
            opts=self.child(self._balancer.rules),
        )
        self.gates.append(after)

    def _instance(
        self,
        name: str,
        master: plan.Master,
        disk: compute.Disk,
        settings: pulumi.Output[dict[str, Any]],
        digest: str,
        after: list[pulumi.Resource],
    ) -> compute.Instance:
        config, base, machine = self._config, self._base, self._config.masters
        return compute.Instance(
            name,
            name=master.name,
            project=config.project,
            zone=master.zone,
            machine_type=machine.machine_type,
            allow_stopping_for_update=True,
            boot_disk={
                "initialize_params": {
                    "image": machines.image(machine.image, machine.machine_type),
                    "type": machines.disk_type(machine.disk_type, machine.machine_type, "pd-balanced"),
                    "size": machine.disk_size,
                }
            },
            attached_disks=[{"source": disk.self_link, "device_name": "etcd"}],
            network_interfaces=[base.interface(machine, network_ip=self.addresses[master.index])],
            service_account=base.service_account("master"),
            shielded_instance_config=vm.shielding(machine),
            tags=[plan.master_tag(config)],
            labels=plan.labels(config) | {"kubeup-digest": digest, "kubeup-keys": self._vault.keys_id},
            metadata=vm.metadata(config, "master", settings),
            opts=self.child(
                after,
                delete_before_replace=True,  # its name, address and disk can belong to only one VM
                replace_on_changes=["bootDisk.initializeParams.size"],  # in place, it could only grow
            ),
        )
