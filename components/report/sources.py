"""The files that a stack is made from: its own, those it names, and the program."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import kubeup
from kubeup.config.stackfile import RawConfig

_LONGEST_PATH = 1024
_PROJECT_FILES = ("Pulumi.yaml", "pyproject.toml", "requirements*.txt", "*.lock")


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def paths_in(value: Any, root: Path) -> set[Path]:
    """Any text in the settings, taken as a path: so no topology has to list the keys that name files."""
    names = {text.strip().removeprefix("@") for text in _texts(value) if len(text) < _LONGEST_PATH}
    usable = (name for name in names if name and name.isprintable() and not name.startswith("/"))
    return {Path(os.path.normpath(root / name)) for name in usable} - {root, *root.parents}


def named_by(raw: RawConfig, root: Path) -> set[Path]:
    values: list[Any] = list(raw.values.values())
    for text in raw.values.values():
        with suppress(ValueError, RecursionError):
            values.append(json.loads(text))
    return paths_in(values, root)


def is_program(file: Path, root: Path) -> bool:
    """Whether a change to `file` can change every stack."""
    if file.is_relative_to(Path(kubeup.__file__).resolve().parent):
        return file.suffix != ".pyc"
    if not file.is_relative_to(root) or file.relative_to(root).parts[0] in ("tests", "venv", ".venv"):
        return False
    return file.suffix in (".py", ".whl") or (file.parent == root and any(map(file.match, _PROJECT_FILES)))
