"""What masters and nodes have in common as VMs."""

import json
from dataclasses import dataclass
from typing import Any

import pulumi

from kubeup.gce import boot, machines
from kubeup.gce.access import Access
from kubeup.gce.config import GceConfig, Machine
from kubeup.gce.context import Context
from kubeup.gce.network import POD_MASK, Network


@dataclass(frozen=True)
class Foundation:
    """Everything that exists before the first VM boots."""

    context: Context
    network: Network
    access: Access
    cloud: pulumi.Output[boot.Cloud]
    build: dict[str, str]
    resources: list[pulumi.Resource]

    def interface(self, machine: Machine, **own: Any) -> Any:
        arm = machines.architecture(machine.machine_type) == "arm64"
        return {
            "subnetwork": self.network.subnet,
            "alias_ip_ranges": [{"ip_cidr_range": POD_MASK, "subnetwork_range_name": self.network.pod_range}],
            "nic_type": "GVNIC" if arm else None,
            **own,
        }

    def service_account(self, role: str) -> Any:
        # Roles alone limit a VM; scopes are the older mechanism.
        scopes = ["https://www.googleapis.com/auth/cloud-platform"]
        return {"email": self.access.accounts[role].email, "scopes": scopes}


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
