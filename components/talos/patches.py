"""A config patch as the stack file gives it, and what of it may be shown."""

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BeforeValidator, Field, ValidationInfo

from kubeup.config import goyaml, stackfile
from kubeup.config.fields import ENCRYPTED, Secret, Text
from kubeup.config.model import Mistakes, Model
from kubeup.errors import ConfigError
from kubeup.talosctl import documents

MAX_BYTES = 2**20
_FILE_NAME = re.compile(r"@?([^\n{}:]+\.(ya?ml|json))", re.IGNORECASE)
# A file may hold passwords. Only these of its values are shown, and so saved in plain state.
_HARMLESS = re.compile(
    r"machine\.(sysctls|sysfs|nodeLabels|nodeTaints|features|time|kernel|certSANs|install\.(image|disk|wipe))"
    r"|cluster\.(network\.(cni\.name|dnsDomain|\w+Subnets)|proxy\.(mode|disabled)|allowScheduling)"
)


class Patch(Model):
    """Written as a file's name, as the patch itself, or as a Pulumi secret."""

    file: Text | None = Field(default=None, description="A patch file, relative to the project.")
    inline: Any = Field(default=None, description="A strategic merge patch, or a list of JSON patch steps.")
    secret: Secret | None = Field(
        default=None, description="A patch's text, kept out of previews and plain state."
    )
    sets: dict[str, str] = Field(
        default={}, description="Filled in by kubeup: what previews show of the patch."
    )

    def mistakes(self) -> Mistakes:
        if (self.inline is None) == (self.secret is None):
            yield "", "must have exactly one of file, inline and secret"

    @property
    def text(self) -> str | None:
        """None where it cannot be decrypted."""
        text = self.secret.get_secret_value() if self.secret else _text(self.inline)
        return None if text == ENCRYPTED else text


def _text(patch: Any) -> str:
    return (
        patch if isinstance(patch, str) else json.dumps(patch, indent=1, ensure_ascii=False, sort_keys=True)
    )


def _settings(text: str) -> dict[str, str]:
    if len(text) > MAX_BYTES:
        raise ConfigError([("", "is larger than 1 MiB; make it smaller")])
    goyaml.load(text.encode(), "the patch")  # refuses endless anchors and nesting
    try:
        return documents.settings(documents.parse(text))
    except yaml.MarkedYAMLError as error:  # its own message would quote the patch
        problem = (
            f"is not valid YAML; correct its line {error.problem_mark.line + 1 if error.problem_mark else 1}"
        )
    except yaml.YAMLError, ValueError, TypeError, AttributeError, LookupError:
        problem = "is not a patch; give a .yaml file's name, a part of a machine config, or JSON patch steps"
    raise ConfigError([("", problem)])


def _read(name: str, root: Path) -> dict[str, Any]:
    try:
        with (root / name).open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(
            [("", f"{name} cannot be read ({error.strerror}); paths start at {root}")]
        ) from None
    except UnicodeError:
        raise ConfigError([("", f"{name} is not UTF-8 text; save it as UTF-8")]) from None
    sets = {
        # Four digits show that a value changed, and are too few to identify it.
        path: value if _HARMLESS.match(path) else f"(hidden {hashlib.sha256(value.encode()).hexdigest()[:4]})"
        for path, value in _settings(text).items()
    }
    return {"file": name, "secret": text, "sets": sets}


def _as_written(context: dict[str, Any]) -> list[stackfile.RawConfig] | None:
    """The stack with its secrets still encrypted; None if it has none that a patch could be.

    The engine says only which top-level keys hold secrets, and hands those over decrypted.
    """
    raw: stackfile.RawConfig | None = context.get("raw")
    if not raw or not raw.secret_keys - {"kubeup:keys"}:
        return None
    if "written" not in context:
        context["written"] = [raw] if raw.ciphertexts else []
        for folder in () if raw.ciphertexts else (raw.root, raw.root / "stacks"):
            with suppress(ConfigError):
                context["written"].append(stackfile.read(folder / f"Pulumi.{raw.stack}.yaml"))
    return list(context["written"])


def _in_clear(context: dict[str, Any]) -> str | None:
    """All that the stack file shows of its maps and lists, if it hides anything."""
    if (written := _as_written(context)) is not None and "clear" not in context:
        values = [value for raw in written for value in raw.values.values() if value.startswith(("[", "{"))]
        context["clear"] = "\n".join(_compact(json.loads(value)) for value in values)
    return context.get("clear")


def only_patches_are_secret(nodes: Any, info: ValidationInfo) -> Any:
    """A node's other settings show in previews."""
    paths = [path for raw in _as_written(info.context or {}) or [] for path in raw.ciphertexts]
    below = [
        path.removeprefix("kubeup:nodes").lstrip(".") for path in paths if path.startswith("kubeup:nodes")
    ]
    if exposed := [path for path in below if not re.match(r"[^.]+\.patches\[", path)]:
        raise ConfigError(
            (path, "would be stored in plain state; set it without --secret") for path in exposed
        )
    return nodes


def _compact(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _understood(value: Any, info: ValidationInfo) -> Any:
    context = info.context if info.context is not None else {}
    if isinstance(value, Patch):
        value = {"file": value.file, "inline": value.inline, "secret": value.secret}
    if not isinstance(value, dict) or not value or value.keys() - Patch.model_fields.keys():
        named = isinstance(value, str) and _FILE_NAME.fullmatch(value.strip())
        value = {"file": named[1]} if named else {"inline": value}
    if (secret := value.get("secret")) is not None:
        text = secret.get_secret_value() if isinstance(secret, Secret) else _text(secret)
        if ENCRYPTED in text:
            return {**value, "secret": ENCRYPTED}
        _settings(text)
        return {**value, "secret": text}
    if (inline := value.get("inline")) is None:
        return _read(str(value["file"]), context.get("root", Path.cwd())) if value.get("file") else value
    if ENCRYPTED in _text(inline):
        return {"secret": ENCRYPTED}
    sets, clear = _settings(_text(inline)), _in_clear(context)
    if clear is not None and _compact(inline) not in clear:
        return {"secret": _text(inline)}
    return {**value, "sets": {path: text[:200] for path, text in sets.items()}}


Patches = list[Annotated[Patch, BeforeValidator(_understood, json_schema_input_type=Any)]]
