"""Waits for VMs, and explains them: by what their boot scripts report, or by their serial consoles."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kubeup.errors import KubeupError, NotYet
from kubeup.gce.steps.google import GoogleRefusal
from kubeup.gce.steps.site import Site, Vm
from kubeup.kube.client import ApiUnreachable
from kubeup.step.wait import DeadlinePassed, progress, some, wait_until

_LOOK_EVERY = 15  # seconds; GCE allows about ten looks a minute at a VM's guest attributes
_MOST_EXPLAINED = 5
_BLOCKED_FOR = 240  # seconds; a new balancer takes a few minutes to pass traffic


@dataclass(frozen=True)
class Report:
    """Any process on the VM could have written this, so it only ever explains, or stops a run."""

    state: str
    revision: str
    version: str | None
    stage: str
    log: list[str]


class VmsNotReady(NotYet):
    def __init__(self, vms: Sequence[Vm], what: str = "not Ready") -> None:
        super().__init__(f"{what}: {some([vm.name for vm in vms])}")
        self.vms = vms


def report(site: Site, vm: Vm) -> Report | None:
    try:
        found = site.google.get(f"{vm.path}/getGuestAttributes", queryPath="kubeup/") or {}
    except GoogleRefusal:  # an organisation's policy can turn guest attributes off
        return None
    text = next(
        (i["value"] for i in found.get("queryValue", {}).get("items", []) if i["key"] == "status"), ""
    )
    match = re.match(r"(\w+) (\S+) (?:(\d+\.\d+\.\d+)|-)\n(.*)\n?", text)
    return match and Report(match[1], match[2], match[3], match[4], text[match.end() :].splitlines())


def explain(site: Site, vm: Vm) -> str:
    try:
        instance = site.google.get(vm.path)
        if instance is None or instance["status"] != "RUNNING":
            return (
                f"{vm.name} is {instance['status'] if instance else 'not there'}; try `pulumi up --refresh`"
            )
        if found := report(site, vm):
            headline, lines = f"{vm.name} is at stage: {found.stage}", found.log
        else:
            console = site.google.get(f"{vm.path}/serialPort", port="1") or {}
            headline, lines = (
                f"{vm.name} has reported no stage",
                console.get("contents", "").splitlines()[-8:],
            )
    except GoogleRefusal as refusal:
        return f"{vm.name} cannot be looked at: {refusal}"
    more = f"kubeup ssh {vm.name} sudo cat /var/log/kubeup.log"
    if site.facts.get("os"):
        headline = f"{vm.name}'s console ends with:"
        more = f"gcloud compute instances get-serial-port-output {vm.name} --zone {vm.zone}"
    return "\n    ".join([headline, *lines, f"more: {more}"])


class _Watcher:
    def __init__(self, site: Site, revisions: dict[str, str]) -> None:
        self._site, self._revisions = site, revisions
        self._next_look = time.monotonic() + _LOOK_EVERY
        self._blocked_since: float | None = None
        self._said: set[str] = set()
        self.suspects: Sequence[Vm] = ()

    def _say(self, text: str) -> None:
        if text not in self._said and len(self._said) < 100:
            self._said.add(text)
            progress(text)

    def notice(self, reason: NotYet) -> None:
        self.suspects = (reason.vms if isinstance(reason, VmsNotReady) else self._site.masters)[
            :_MOST_EXPLAINED
        ]
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + _LOOK_EVERY
        reports = {vm: report(self._site, vm) for vm in self.suspects}
        for vm, found in reports.items():
            if found is None:
                continue
            if found.state == "fatal" and self._revisions.get(vm.name, found.revision) == found.revision:
                raise KubeupError(explain(self._site, vm))
            trouble = [line for line in found.log[-2:] if "waiting for" in line or found.state == "failed"]
            self._say("; ".join([f"{vm.name}: {found.stage}", *trouble]))
        self._notice_blocked(
            isinstance(reason, ApiUnreachable) and all(r and r.state == "ready" for r in reports.values())
        )

    def _notice_blocked(self, blocked: bool) -> None:
        self._blocked_since = (self._blocked_since or time.monotonic()) if blocked else None
        if self._blocked_since:
            self._say(self.blocked)
            if time.monotonic() - self._blocked_since > _BLOCKED_FOR:
                raise KubeupError(self.blocked)

    @property
    def blocked(self) -> str:
        facts = self._site.facts
        fix = (
            "check that you have roles/iap.tunnelResourceAccessor"
            if facts["private"]
            else "add this machine's public address to kubeup:apiAccess"
        )
        return f"the masters are up, but {facts['endpoint']} cannot be reached from here; {fix}"


def wait[T](site: Site, check: Callable[[], T], what: str, seconds: float, revisions: dict[str, str]) -> T:
    """`revisions` tells a master's failure under the new settings from one under the old."""
    watcher = _Watcher(site, revisions)

    def watched() -> T:
        try:
            return check()
        except NotYet as reason:
            watcher.notice(reason)
            raise

    try:
        return wait_until(watched, what, seconds, interval=0.5)
    except DeadlinePassed as failure:
        details = [explain(site, vm) for vm in watcher.suspects]
        raise KubeupError("\n".join([str(failure), *details, "Run `pulumi up` again to resume."])) from None
