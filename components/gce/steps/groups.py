"""Managed instance groups."""

from dataclasses import dataclass

from kubeup.gce.steps.site import Site, Vm


@dataclass(frozen=True)
class Member:
    vm: Vm
    action: str
    status: str
    errors: list[str]

    @property
    def settled(self) -> bool:
        # VERIFYING waits only for the autohealing check, which is slower than Kubernetes' own.
        return self.status == "RUNNING" and self.action in ("NONE", "VERIFYING")


@dataclass(frozen=True)
class ManagedGroup:
    site: Site
    name: str
    zone: str

    @property
    def path(self) -> str:
        return f"zones/{self.zone}/instanceGroupManagers/{self.name}"

    def members(self) -> list[Member]:
        """Those that are staying."""
        return [
            Member(
                Vm.at(item["instance"]),
                item["currentAction"],
                item.get("instanceStatus", ""),
                [
                    error["message"]
                    for error in item.get("lastAttempt", {}).get("errors", {}).get("errors", [])
                ],
            )
            for item in self.site.google.list(f"{self.path}/listManagedInstances", "managedInstances", "POST")
            if item["currentAction"] not in ("DELETING", "ABANDONING")
        ]

    def resize(self, size: int) -> None:
        self.site.google.change("POST", f"{self.path}/resize", size=str(size))

    def delete(self, vm: Vm) -> None:
        """Also lowers the group's size by one."""
        body = {"instances": [vm.path], "skipInstancesOnValidationError": True}
        self.site.google.change("POST", f"{self.path}/deleteInstances", body)

    def recreate(self, vm: Vm) -> None:
        """From the group's current template, under the same name."""
        body = {"instances": [vm.path], "minimalAction": "REPLACE", "mostDisruptiveAllowedAction": "REPLACE"}
        self.site.google.change("POST", f"{self.path}/applyUpdatesToInstances", body)
