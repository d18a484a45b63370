"""The edits that an ACK stack refuses."""

from collections.abc import Iterator
from typing import Any

lazy from kubeup.ack.config import AckConfig


def facts(config: AckConfig) -> dict[str, Any]:
    return {"name": config.name, "region": config.region, "clusterId": config.cluster_id}


def refusals(old: dict[str, Any], new: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key in ("region", "clusterId"):
        if old[key] != new[key]:
            yield key, f"was {old[key]}, and nodes cannot move between clusters; run `pulumi destroy` first"
    if old["name"] != new["name"]:
        yield "name", f"cannot change; set it to {old['name']}"
