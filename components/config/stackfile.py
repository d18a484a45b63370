"""Reads a stack file into the strings that the Pulumi engine hands to the program."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kubeup.config import goyaml
from kubeup.config.fields import ENCRYPTED
from kubeup.errors import ConfigError


@dataclass(frozen=True)
class RawConfig:
    """A stack's config, by full key (`kubeup:pools`); maps and lists are JSON text."""

    stack: str
    values: dict[str, str]
    secret_keys: frozenset[str]
    root: Path  # the Pulumi project, which relative paths start from
    ciphertexts: dict[str, str] = field(default_factory=dict)  # by dotted path; only when read from a file


def _document(path: Path, what: str) -> Any:
    try:
        with path.open("rb") as file:
            return goyaml.load(file.read(goyaml.MAX_BYTES + 1), what)
    except OSError as error:
        raise ConfigError([("", f"{what} cannot be read: {error.strerror}")]) from None


def _masked(value: Any, path: str, ciphertexts: dict[str, str]) -> Any:
    if isinstance(value, dict):
        if value.keys() == {"secure"} and isinstance(value["secure"], str):
            ciphertexts[path] = value["secure"]
            return ENCRYPTED
        return {key: _masked(value[key], f"{path}.{key}", ciphertexts) for key in sorted(value)}
    if isinstance(value, list):
        return [_masked(item, f"{path}[{index}]", ciphertexts) for index, item in enumerate(value)]
    return value


def _by_full_key(config: dict[str, Any], project: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for written, value in config.items():
        key = written.replace(":config:", ":") if ":" in written else f"{project}:{written}"
        if key.count(":") > 1:
            # Without the space, the value is part of the key, and may be a secret.
            raise ConfigError([(":".join(key.split(":")[:2]), "has a colon too many, or no space after it")])
        if key in found:
            raise ConfigError([(key, "is set twice, with and without its prefix; keep one")])
        found[key] = value
    return found


def _project(root: Path) -> tuple[str, dict[str, Any]]:
    """The project's name, and the values that its Pulumi.yaml gives every stack."""
    file = root / "Pulumi.yaml"
    project = _document(file, file.name) if file.is_file() else None
    if not isinstance(project, dict):
        return "kubeup", {}
    name, config = str(project.get("name")), project.get("config")
    shared = {
        key: entry.get("value", entry.get("default")) if isinstance(entry, dict) else entry
        for key, entry in (config if isinstance(config, dict) else {}).items()
    }
    return name, _by_full_key({key: value for key, value in shared.items() if value is not None}, name)


def _raw(document: Any, stack: str, root: Path) -> RawConfig:
    project, shared = _project(root)
    top = document if isinstance(document, dict) else {}
    config = top.get("config") or ({} if shared else None)
    if not isinstance(config, dict):
        raise ConfigError([("", "the file has no `config:` map; put the kubeup: keys below one, indented")])
    if stray := [key for key in top if re.fullmatch(r"\s*(kubeup|gcp):\w+", key)]:
        raise ConfigError((key, "is outside `config:`, where Pulumi ignores it; indent it") for key in stray)
    values, secret_keys, ciphertexts = {}, set(), dict[str, str]()
    for key, value in (shared | _by_full_key(config, project)).items():
        before = len(ciphertexts)
        values[key] = goyaml.as_text(_masked(value, key, ciphertexts))
        if len(ciphertexts) > before:
            secret_keys.add(key)
    return RawConfig(stack, values, frozenset(secret_keys), root, ciphertexts)


def parse(content: bytes, stack: str, root: Path) -> RawConfig:
    return _raw(goyaml.load(content), stack, root)


def project_root(start: Path) -> Path:
    """The nearest folder with a Pulumi.yaml, or `start` if there is none."""
    start = start.absolute()
    return next((folder for folder in (start, *start.parents) if (folder / "Pulumi.yaml").is_file()), start)


def stack_name(path: Path) -> str | None:
    """`prod` for Pulumi.prod.yaml."""
    named = re.fullmatch(r"Pulumi\.(.+)\.ya?ml", path.name, re.DOTALL | re.IGNORECASE)
    return named[1] if named else None


def read(path: Path, root: Path | None = None) -> RawConfig:
    if (name := stack_name(path)) and path.name != f"Pulumi.{name}.yaml":
        raise ConfigError([("", f"Pulumi would not find the file; rename it to Pulumi.{name}.yaml")])
    return _raw(_document(path, "the file"), name or "stack", root or project_root(path.parent))
