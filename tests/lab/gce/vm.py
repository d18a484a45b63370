"""One VM, from its creation to its deletion. A recreated VM of the same name is another one."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tests.lab.gce.api import ApiError, Json
from tests.lab.gce.instances import metadata_of, nic_of, public_address
from tests.lab.process import Result

SERIAL_BUFFER = 1 << 20


@dataclass(eq=False)
class Vm:
    instance: Json  # live, as the Compute API shows it
    number: int  # its packet mark and routing table, kept when a VM is recreated under its name
    serial_file: Path
    exists: bool = True
    cut: bool = False
    system: Any = None  # what runs on it while it has power, usually a Host
    boots: list[float] = field(default_factory=list)  # time.monotonic() of each
    guest_attributes: dict[str, str] = field(default_factory=dict)
    guest_writes: list[float] = field(default_factory=list)

    @property
    def name(self) -> str:
        return str(self.instance["name"])

    @property
    def id(self) -> str:
        return str(self.instance["id"])

    @property
    def link(self) -> str:
        """The name of its network namespace, and of its port on the router."""
        return f"vm{self.number}"

    @property
    def address(self) -> str:
        return str(nic_of(self.instance)["networkIP"])

    @property
    def public_address(self) -> str | None:
        return public_address(self.instance)

    @property
    def aliases(self) -> list[str]:
        return [alias["ipCidrRange"] for alias in nic_of(self.instance).get("aliasIpRanges") or []]

    @property
    def metadata(self) -> dict[str, str]:
        return metadata_of(self.instance)

    @property
    def serial(self) -> str:
        return self.serial_file.read_bytes().decode(errors="replace") if self.serial_file.exists() else ""

    def run(self, script: str, **options: Any) -> Result:
        """Run a shell command as root. Takes the options of `Lab.run`."""
        assert self.system, f"{self.name} is not running"
        result: Result = self.system.run(script, **options)
        return result

    def read(self, verb: str, query: dict[str, str]) -> Json:
        """The Compute API's getGuestAttributes and serialPort."""
        if verb == "serialPort":
            text, asked = self.serial, int(query.get("start", 0))
            start = max(asked if asked >= 0 else len(text) + asked, len(text) - SERIAL_BUFFER, 0)
            if self.instance["status"] != "RUNNING":
                raise ApiError(400, f"The resource '{self.name}' is not ready", "resourceNotReady")
            return {"contents": text[start:], "start": str(start), "next": str(len(text))}
        if verb == "getGuestAttributes":
            prefix, key = query.get("queryPath", ""), query.get("variableKey")
            if key in self.guest_attributes:
                return {"variableKey": key, "variableValue": self.guest_attributes[key]}
            found = [
                (*path.split("/"), value)
                for path, value in self.guest_attributes.items()
                if path.startswith(prefix)
            ]
            if found and not key:
                items = [dict(zip(("namespace", "key", "value"), entry, strict=True)) for entry in found]
                return {"queryPath": prefix, "queryValue": {"items": items}}
        raise ApiError(404, f"The resource '{verb}' of '{self.name}' was not found")
