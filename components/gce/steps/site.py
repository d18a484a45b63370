"""A cluster, as a step reaches it: through Google's APIs and through Kubernetes'."""

import json
from dataclasses import dataclass
from typing import Any

from kubeup.gce.steps.google import Google, Object, last_part
from kubeup.kube.client import Kube
from kubeup.once import once
from kubeup.step.call import Call
lazy from kubeup.gce.steps.iap import TunnelledKube


@dataclass(frozen=True)
class Vm:
    name: str
    zone: str

    @property
    def path(self) -> str:
        return f"zones/{self.zone}/instances/{self.name}"

    @classmethod
    def at(cls, url: str) -> Vm:
        return cls(last_part(url), url.split("/")[-3])


def boot_variables(instance: Object) -> dict[str, Any]:
    """What this VM's boot script was last told."""
    metadata = {item["key"]: item["value"] for item in instance["metadata"]["items"]}
    return dict(json.loads(metadata["kubeup-settings"])["variables"])


class Site:
    """Reads the `site` setting and the secrets that `kubeup.gce.context.Context.step` gives a step."""

    def __init__(self, call: Call) -> None:
        self._secrets = call.secrets
        self.facts: dict[str, Any] = call.settings["site"]
        self.name: str = self.facts["name"]

    @once
    def google(self) -> Google:
        facts = self.facts
        return Google(
            facts["project"], self._secrets.get("credentials"), facts["impersonate"], facts["delegates"]
        )

    @property
    def masters(self) -> list[Vm]:
        return [Vm(name, zone) for name, zone in sorted(self.facts["masters"].items())]

    @once
    def kube(self) -> Kube:
        if not self.facts["private"]:
            return Kube.as_admin(self.facts["endpoint"], self._secrets["ca"])

        return TunnelledKube(self.google, self.masters, self._secrets["ca"])

    def instances(self, zone: str, pool: str | None = None) -> dict[str, Object]:
        """This cluster's VMs in a zone, by name."""
        wanted = f"(labels.kubeup-cluster = {self.name})" + (
            f" (labels.kubeup-pool = {pool})" if pool else ""
        )
        return {vm["name"]: vm for vm in self.google.list(f"zones/{zone}/instances", filter=wanted)}
