"""What the parts of a GCE cluster share while they are declared."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pulumi

from kubeup.gce import plan
from kubeup.gce.config import GceConfig
from kubeup.step.resource import Step


@dataclass(frozen=True)
class Context:
    config: GceConfig
    endpoint: pulumi.Input[str] | None = None  # with `ca`, lets a step call Kubernetes
    ca: pulumi.Input[Any] | None = None

    def step(
        self,
        name: str,
        run: str | None = None,
        *,
        settings: dict[str, Any] | None = None,
        secrets: dict[str, Any] | None = None,
        **options: Any,
    ) -> Step:
        """A step that can build a `Site`."""
        config = self.config
        site: dict[str, Any] = {
            "name": config.name,
            "project": config.project,
            "region": config.region,
            "impersonate": config.impersonate,
            "delegates": config.delegates,
        }
        site |= {"os": config.os} if config.os else {}
        hidden = dict(secrets or {})
        if config.credentials:
            hidden["credentials"] = config.credentials.get_secret_value()
        if self.ca is not None:
            masters = {master.name: master.zone for master in plan.masters(config)}
            site |= {"endpoint": self.endpoint, "private": config.private, "masters": masters}
            hidden["ca"] = self.ca
        return Step(name, run, settings={"site": site, **(settings or {})}, secrets=hidden, **options)


class Part(pulumi.ComponentResource):
    """A component of a GCE cluster."""

    def __init__(self, name: str, opts: pulumi.ResourceOptions | None) -> None:
        super().__init__(f"kubeup:gce:{type(self).__name__}", name, None, opts)

    def child(
        self, after: pulumi.Input[Sequence[pulumi.Resource]] = (), **options: Any
    ) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(parent=self, depends_on=after or None, **options)
