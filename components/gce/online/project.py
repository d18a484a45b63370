"""The project, as the checks share it. Each fact is asked for once."""

from collections.abc import Iterator

from kubeup.errors import KubeupError
from kubeup.gce import plan
from kubeup.gce.config import GceConfig, Machine
from kubeup.gce.steps.google import LOG_IN, Google, GoogleRefusal, Object, last_part
from kubeup.once import once

COMPUTE = "https://compute.googleapis.com/compute/v1/"


def reason(refusal: KubeupError) -> str:
    """Without the advice to run this very check."""
    return str(refusal).partition("; whoever runs")[0].partition(f"; {LOG_IN}")[0]


class Project:
    def __init__(self, config: GceConfig, google: Google) -> None:
        self.config, self.google = config, google
        self.region = f"regions/{config.region}"

    def enable(self, *apis: str) -> str:
        return f"gcloud services enable {' '.join(apis)} --project={self.config.project}"

    @once
    def region_facts(self) -> Object:
        try:
            return self.google.get(self.region) or {}
        except GoogleRefusal as refusal:
            if refusal.status != 400:  # "Unknown region"
                raise
            return {}

    @once
    def zones(self) -> list[str]:
        return sorted(map(last_part, self.region_facts.get("zones", [])))

    def machines(self) -> Iterator[tuple[str, Machine, set[str]]]:
        """Each kind of VM, with its key and zones."""
        config = self.config
        yield "masters", config.masters, {master.zone for master in plan.masters(config)}
        for name, pool in config.pools.items():
            yield f"pools.{name}", pool, {group.zone for group in plan.groups(config, name)}

    @once
    def running(self) -> list[Object]:
        found = self.google.everywhere("instances", filter=f"labels.kubeup-cluster = {self.config.name}")
        return [vm for vm in found if last_part(vm["zone"]) in self.zones]

    @once
    def public_address(self) -> Object | None:
        return self.google.get(f"{self.region}/addresses/{self.config.name}-api-public")
