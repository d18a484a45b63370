"""What masters and nodes have in common as VMs."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import pulumi
from pulumi_gcp import compute

from kubeup.gce import boot, machines, plan
from kubeup.gce.access import Access
from kubeup.gce.balancer import ApiBalancer
from kubeup.gce.config import GceConfig, Machine
from kubeup.gce.context import Context
from kubeup.gce.network import POD_MASK, Network
from kubeup.step.resource import Step

ALL_ZONES = ""


@dataclass(frozen=True)
class Ground:
    """Everything that exists before the first VM boots."""

    context: Context
    network: Network
    access: Access
    resources: list[pulumi.Resource]

    def reserve(self, name: str, master: plan.Master, opts: pulumi.ResourceOptions) -> pulumi.Output[str]:
        config = self.context.config
        return compute.Address(
            name,
            name=master.name,
            project=config.project,
            region=config.region,
            address_type="INTERNAL",
            subnetwork=self.network.subnet,
            opts=opts,
        ).address

    def interface(self, machine: Machine, **own: Any) -> Any:
        arm = machines.architecture(machine.machine_type) == "arm64"
        pods = {"ip_cidr_range": POD_MASK, "subnetwork_range_name": self.network.pod_range}
        return {
            "subnetwork": self.network.subnet,
            "alias_ip_ranges": None if self.context.config.os else [pods],  # Talos has an overlay
            "nic_type": "GVNIC" if arm else None,
            **own,
        }

    def service_account(self, role: str) -> Any:
        # Roles alone limit a VM; scopes are the older mechanism.
        scopes = ["https://www.googleapis.com/auth/cloud-platform"]
        return {"email": self.access.accounts[role].email, "scopes": scopes}


@dataclass(frozen=True)
class Foundation(Ground):
    """With what the boot scripts need."""

    cloud: pulumi.Output[boot.Cloud]
    build: dict[str, str]


@dataclass(frozen=True)
class Software:
    """What a pool's VMs boot. They are replaced when `digest` changes."""

    digest: str
    image: pulumi.Input[str]
    metadata: Mapping[str, Mapping[str, pulumi.Input[str]]]  # by zone, or under ALL_ZONES
    secret: bool = False  # whether the metadata holds one


class System(Protocol):
    """What depends on `os`. A cluster calls these in this order."""

    guard: Step
    gates: list[Step]  # each has a new stdout when it has run

    def declare_masters(
        self,
        ground: Ground,
        balancer: ApiBalancer,
        apis: Sequence[pulumi.Resource],
        firewall_rules: Sequence[pulumi.Resource],
    ) -> Ground:
        """Returns the ground for the pools, on which steps can call Kubernetes."""

    def masters_changed(self) -> pulumi.Output[list[pulumi.Resource]]:
        """What a new template waits for: nothing, while the cluster is first made."""

    def software(self, pool_name: str) -> Software: ...

    def ready(self, settings: dict[str, Any]) -> Step: ...

    def credentials(self, endpoint: pulumi.Output[str]) -> dict[str, pulumi.Output[str]]:
        """Secret outputs, by name."""


def shielding(machine: Machine) -> Any:
    return {
        "enable_secure_boot": machine.secure_boot,
        "enable_vtpm": True,
        "enable_integrity_monitoring": True,
    }


def metadata(
    config: GceConfig, role: str, settings: pulumi.Output[dict[str, Any]]
) -> dict[str, pulumi.Input[str]]:
    return {
        "enable-oslogin": "TRUE",
        "block-project-ssh-keys": "TRUE",
        "enable-guest-attributes": "TRUE",
        # Not `metadata_startup_script`, whose every change replaces the VM.
        "startup-script": boot.script(role, config.metadata_url),
        boot.SETTINGS_KEY: settings.apply(lambda value: json.dumps(value, sort_keys=True)),
    }
