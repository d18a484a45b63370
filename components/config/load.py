"""From a stack's raw config to its topology's validated model: one path for the engine and the CLI."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, SecretStr, ValidationError

from kubeup import topologies
from kubeup.config.explain import explain, keys_of, leaves, suggestion
from kubeup.config.model import ClusterConfig
from kubeup.config.stackfile import RawConfig
from kubeup.errors import ConfigError


@dataclass(frozen=True)
class Settings:
    topology: str
    config: ClusterConfig

    def understood(self) -> dict[str, Any]:
        """Every setting, defaults filled in and secrets masked."""
        return {"topology": self.topology, **self.config.model_dump(mode="json")}

    def given(self) -> dict[str, Any]:
        """What the stack sets, secrets masked; `from_given` reads it back."""
        return {"topology": self.topology, **self.config.model_dump(mode="json", exclude_unset=True)}


def _takes_text(annotation: Any) -> bool:
    if get_origin(annotation) in (list, tuple, dict):
        return False
    return annotation in (str, SecretStr) or any(map(_takes_text, get_args(annotation)))


def _decoded(text: str, annotation: Any) -> Any:
    if text.lstrip().startswith(("{", "[")) and not _takes_text(annotation):
        with suppress(ValueError):
            return json.loads(text)
    return text


def _keeps_secrets(annotation: Any) -> bool:
    return any(
        any(map(_keeps_secrets, keys_of(leaf).values()))
        if isinstance(leaf, type) and issubclass(leaf, BaseModel)
        else leaf is SecretStr
        for leaf in leaves(annotation)
    )


def _topology(name: str) -> str:
    topology = name.strip().lower()
    if topology not in topologies.NAMES:
        problem = f"{json.dumps(name)} is unknown" if name else "is required"
        raise ConfigError([("topology", f"{problem}; {suggestion(topology, topologies.NAMES)}")])
    return topology


def _validated(topology: str, data: dict[str, Any], **context: Any) -> Settings:
    model = topologies.model(topology)
    try:
        return Settings(topology, model.model_validate(data, by_name=False, context=context))
    except ValidationError as failure:
        raise ConfigError(explain(model, failure)) from None


def from_given(given: dict[str, Any], root: Path) -> Settings:
    return _validated(given["topology"], {k: v for k, v in given.items() if k != "topology"}, root=root)


def load(raw: RawConfig) -> Settings:
    """Validators find the project's folder in `info.context["root"]`; library users give no context."""
    topology = _topology(raw.values.get("kubeup:topology", ""))
    model = topologies.model(topology)
    known = keys_of(model)
    data: dict[str, Any] = {"name": raw.stack}
    mistakes = []
    for full_key, text in raw.values.items():
        namespace, _, key = full_key.partition(":")
        if full_key in known:  # another provider's key, such as gcp:project
            key = full_key
        elif namespace != "kubeup" or key == "topology":
            if key in known and namespace not in ("gcp", "alicloud", "pulumi"):
                mistakes.append((full_key, f"unknown key; did you mean kubeup:{key}?"))
            continue
        if full_key in raw.secret_keys and key in known and not _keeps_secrets(known[key]):
            mistakes.append((key, "would be stored in plain state; set it without --secret"))
        elif text or key not in known:
            data[key] = _decoded(text, known.get(key))
    try:
        settings = _validated(topology, data, root=raw.root, raw=raw)
    except ConfigError as error:
        named = {key for key, _ in mistakes}
        raise ConfigError(mistakes + [m for m in error.mistakes if m[0] not in named]) from None
    if mistakes:
        raise ConfigError(mistakes)
    return settings
