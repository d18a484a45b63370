"""What the add-ons need from the cloud's side: roles, metadata, and marks on what they create."""

import json

from kubeup.config.fields import split_taint
from kubeup.gce import machines
from kubeup.gce.config import GceConfig


def autoscales(config: GceConfig) -> bool:
    return any(pool.autoscale for pool in config.pools.values())


def master_roles(config: GceConfig) -> list[str]:
    """Predefined roles only: a custom role's ID cannot be used again for weeks after a destroy."""
    roles: set[str] = set()
    if config.addons.cloud_controller:
        roles |= {"viewer", "loadBalancerAdmin", "securityAdmin"}  # the last, for firewall rules
    if config.addons.disks or autoscales(config):
        roles.add("instanceAdmin.v1")  # disks, attaching them, and resizing groups
    return [f"roles/compute.{role}" for role in sorted(roles)]


def template_metadata(config: GceConfig, pool_name: str) -> dict[str, str]:
    """How cluster-autoscaler pictures a node of an empty group.

    A pool of fixed size has it too, so that turning `autoscale` on replaces no node.
    """
    pool = config.pools[pool_name]
    labels = {**pool.labels, "kubeup.io/pool": pool_name}
    facts = {
        "os": "linux",
        "os_distribution": "ubuntu",  # it knows no Debian, and only guesses the system's memory from this
        "arch": machines.architecture(pool.machine_type),
        "kube_reserved": "cpu=0",  # without the key, it ignores the kubelet's eviction threshold
        "node_labels": ",".join(f"{key}={value}" for key, value in sorted(labels.items())),
        "node_taints": ",".join("{}={}:{}".format(*split_taint(taint)) for taint in sorted(pool.taints)),
    }
    variables = ";".join(f"{key}={value}" for key, value in facts.items())
    return {"kube-env": f"AUTOSCALER_ENV_VARS: {json.dumps(variables)}\n"}
