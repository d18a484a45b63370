"""The files that a stack is made from: its own, those it names, and the program."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import kubeup
from kubeup.config.stackfile import RawConfig

_NAMES_FILES = re.compile(r"manifests|release|\w*[pP]atches")
_PROJECT_FILES = ("Pulumi.yaml", "pyproject.toml", "requirements*.txt", "*.lock")


def _file_names(value: Any, naming: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _file_names(item, bool(_NAMES_FILES.fullmatch(key)) or (naming and key == "file"))
    elif isinstance(value, list):
        for item in value:
            yield from _file_names(item, naming)
    elif naming and isinstance(value, str) and value.strip().isprintable():
        yield value.strip().removeprefix("@")


def paths_in(settings: dict[str, Any], root: Path) -> set[Path]:
    """The files and folders that settings name. It needs no valid stack."""
    return {Path(os.path.normpath(root / name)) for name in _file_names(settings) if name}


def named_by(raw: RawConfig, root: Path) -> set[Path]:
    settings: dict[str, Any] = {key.removeprefix("kubeup:"): text for key, text in raw.values.items()}
    for key, text in settings.items():
        with suppress(ValueError, RecursionError):
            settings[key] = json.loads(text)
    return paths_in(settings, root)


def is_program(file: Path, root: Path) -> bool:
    """Whether a change to `file` can change every stack."""
    if file.is_relative_to(Path(kubeup.__file__).resolve().parent):
        return file.suffix != ".pyc"
    if not file.is_relative_to(root) or file.relative_to(root).parts[0] in ("tests", "venv", ".venv"):
        return False
    return file.suffix in (".py", ".whl") or (file.parent == root and any(map(file.match, _PROJECT_FILES)))
