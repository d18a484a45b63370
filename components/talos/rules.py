"""Edits that are refused.

Only the name is guarded by saved state. An `up` judges versions and roles by what the nodes run, so
that going back after a failed upgrade is no downgrade; a report, which sees no node, uses all the rules.
"""

from collections.abc import Iterator
from typing import Any

from kubeup.talos.config import TalosConfig
from kubeup.versions import refused_step

Facts = dict[str, Any]


def identity_facts(config: TalosConfig) -> Facts:
    return {"name": config.name}


def identity(old: Facts, new: Facts) -> Iterator[tuple[str, str]]:
    if old["name"] != new["name"]:
        yield "name", f"cannot change; set it to {old['name']}, or use a new stack"


def facts(config: TalosConfig) -> Facts:
    roles = {node.address: [name, node.role] for name, node in config.machines.items()}
    return identity_facts(config) | {"talos": config.talos, "kubernetes": config.kubernetes, "roles": roles}


def refusals(old: Facts, new: Facts) -> Iterator[tuple[str, str]]:
    yield from identity(old, new)
    for key in ("talos", "kubernetes"):
        if reason := refused_step(old[key], new[key]):
            yield key, reason
    for address, (name, role) in new["roles"].items():
        if old["roles"].get(address, [name, role])[1] != role:
            yield f"nodes.{name}.role", "a running node cannot change its role; remove it, `up`, then add it"
