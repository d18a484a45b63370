"""A project's stack files, now and at the base, and which of them a change can affect."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kubeup.cli.stack import stack_folder
from kubeup.config import stackfile
from kubeup.config.explain import suggestion
from kubeup.config.stackfile import RawConfig
from kubeup.errors import ConfigError, KubeupError
from kubeup.report import sources
from kubeup.report.base import Base


@dataclass
class Versions:
    """One stack's file, now and at the base."""

    name: str
    file: Path | None = None  # None once deleted
    base_file: Path | None = None  # a copy; None for a new stack
    raw: RawConfig | None = None  # these two are None if the file is absent or unreadable
    base_raw: RawConfig | None = None


def _readable(file: Path | None, root: Path) -> RawConfig | None:
    with suppress(ConfigError):
        return stackfile.read(file, root) if file else None
    return None


class Project:
    def __init__(self, root: Path, base: Base | None) -> None:
        self.root, self.base = root, base
        self.base_root = base.place(root) if base else root
        self.stacks: dict[str, Versions] = {}
        folder = stack_folder(root).resolve()
        for file in sorted(folder.glob("*")):
            if (name := stackfile.stack_name(file)) and name not in self.stacks:
                self.stacks[name] = Versions(name, file, raw=_readable(file, root))
        if base:
            self._read_base(base)

    def _read_base(self, base: Base) -> None:
        base.copy([self.root / "Pulumi.yaml"])
        try:
            folder = (self.root / stack_folder(self.base_root).relative_to(self.base_root)).resolve()
        except KubeupError:
            return  # the change adds the project
        files = [file for file in base.files if file.parent == folder and file.match("Pulumi.*.yaml")]
        base.copy(files)
        for file in files:
            name = str(stackfile.stack_name(file))
            stack = self.stacks.setdefault(name, Versions(name))
            stack.base_file = base.place(file)
            stack.base_raw = _readable(stack.base_file, self.base_root)

    def named_files(self, raw: RawConfig | None) -> set[Path]:
        return sources.named_by(raw, self.root) if raw else set()

    def edited_files(self, stack: Versions) -> list[str]:
        """Those that the stack names, before and after the change."""
        both = self.named_files(stack.raw) & self.named_files(stack.base_raw)
        return sorted(
            os.path.relpath(path, self.root) for path in both if self.base and self.base.differs(path)
        )

    def program_changed(self) -> bool:
        return (
            any(sources.is_program(file, self.root) for file in self.base.changed_files)
            if self.base
            else False
        )

    def affected(self) -> list[Versions]:
        if not self.base or self.program_changed():
            return list(self.stacks.values())
        return [
            stack
            for stack in self.stacks.values()
            if not stack.file or any(map(self.base.differs, {stack.file, *self.named_files(stack.raw)}))
        ]

    def named(self, wanted: Sequence[str]) -> list[Versions]:
        names = dict.fromkeys(stackfile.stack_name(Path(word)) or word for word in wanted)
        for name in names:
            if name not in self.stacks:
                hint = suggestion(name, list(self.stacks)) if self.stacks else "see `kubeup init`"
                raise KubeupError(f"there is no Pulumi.{name}.yaml in {stack_folder(self.root)}; {hint}")
        return [self.stacks[name] for name in names]
