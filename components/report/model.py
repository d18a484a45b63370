"""A report's content. `--format json` prints these fields."""

from dataclasses import dataclass, field
from typing import Any, Literal

from kubeup.topologies import Effect

Status = Literal["unchanged", "changed", "new", "removed", "refused", "invalid", "failed"]
HazardKind = Literal["data-loss", "exposure", "orphan"]

EXIT_BROKEN, EXIT_HAZARD = 1, 3  # 2 is click's, for a wrong command line


@dataclass(frozen=True)
class Hazard:
    kind: HazardKind
    subject: str
    text: str


@dataclass(frozen=True)
class SettingChange:
    key: str
    old: Any  # None is unset
    new: Any


@dataclass(frozen=True)
class ResourceChange:
    action: str  # create, update, replace, delete or import
    type: str
    name: str
    properties: list[str]  # names only: values can be long, or secret


@dataclass(frozen=True)
class RenderedChange:
    titles: list[str]  # files that change in the same way
    diff: list[str]


@dataclass
class StackReport:
    name: str
    status: Status = "unchanged"
    live: bool = False
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    hazards: list[Hazard] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)
    settings: list[SettingChange] = field(default_factory=list)
    resources: list[ResourceChange] = field(default_factory=list)
    rendered: list[RenderedChange] = field(default_factory=list)

    @property
    def broken(self) -> bool:
        return self.status in ("refused", "invalid", "failed")


@dataclass(frozen=True)
class Report:
    stacks: list[StackReport]
    notes: list[str]
    allowed: list[str]  # kinds of hazard

    @property
    def exit_code(self) -> int:
        if any(stack.broken for stack in self.stacks):
            return EXIT_BROKEN
        kinds = {hazard.kind for stack in self.stacks for hazard in stack.hazards}
        return EXIT_HAZARD if kinds - set(self.allowed) else 0
