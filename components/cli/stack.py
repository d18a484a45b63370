"""A Pulumi stack, as the `kubeup` command sees it."""

import json
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import yaml

from kubeup.config.load import Settings, from_given, load
from kubeup.config.stackfile import RawConfig, project_root
from kubeup.errors import KubeupError
from kubeup.once import once
from kubeup.step import identity
from kubeup.step.call import Call, gather

_SECRET_SIGNATURE = "4dabf18193072939515e22adb298388d"


def _revealed(value: Any) -> Any:
    if isinstance(value, dict):
        if _SECRET_SIGNATURE in value and "plaintext" in value:
            return _revealed(json.loads(value["plaintext"]))
        return {key: _revealed(item) for key, item in value.items()}
    return [_revealed(item) for item in value] if isinstance(value, list) else value


def stack_folder(root: Path) -> Path:
    project = root / "Pulumi.yaml"
    if not project.is_file():
        raise KubeupError("no Pulumi.yaml here or above; run this in a kubeup project (see `kubeup init`)")
    return root / str(yaml.safe_load(project.read_bytes()).get("stackConfigDir", "."))


@dataclass
class Stack:
    given_name: str | None  # None is the selected stack
    root: Path

    def pulumi(self, *arguments: str, stdin: str | None = None) -> str:
        argv = ["pulumi", *(["--stack", self.given_name] if self.given_name else []), *arguments]
        try:
            done = subprocess.run(argv, cwd=self.root, input=stdin, text=True, capture_output=True)
        except FileNotFoundError:
            raise KubeupError("pulumi is not on PATH; see https://www.pulumi.com/docs/install/") from None
        if done.returncode:
            raise KubeupError(f"pulumi {arguments[0]}: {done.stderr.strip().removeprefix('error: ')}")
        return done.stdout

    @once
    def name(self) -> str:
        return (self.given_name or self.pulumi("stack", "--show-name").strip()).rsplit("/", 1)[-1]

    @property
    def file(self) -> Path:
        return stack_folder(self.root) / f"Pulumi.{self.name}.yaml"

    @once
    def settings(self) -> Settings:
        """The stack file's settings, with their secrets."""
        entries = json.loads(self.pulumi("config", "--json", "--show-secrets"))
        values = {key: entry.get("value", "") for key, entry in entries.items()}
        secret_keys = frozenset(key for key, entry in entries.items() if entry["secret"])
        return load(RawConfig(self.name, values, secret_keys, self.root))

    @once
    def resources(self) -> list[dict[str, Any]]:
        state = json.loads(self.pulumi("stack", "export", "--show-secrets"))
        found: list[dict[str, Any]] = _revealed(state["deployment"].get("resources") or [])
        return found

    def output(self, name: str) -> Any:
        outputs = self.resources[0].get("outputs", {}) if self.resources else {}
        if name not in outputs:
            raise KubeupError(f"stack {self.name} has no {name} output; has `pulumi up` finished?")
        return outputs[name]

    @once
    def steps(self) -> dict[str, Call]:
        """Each saved step by resource name, with its last result as `previous`."""
        return {
            resource["urn"].rsplit("::", 1)[1]: Call(
                gather(resource["inputs"].get("environment", {})),
                json.loads(resource["inputs"].get("stdin") or "{}"),
                json.loads(resource["outputs"].get("stdout") or "null"),
            )
            for resource in self.resources
            if resource["type"] == "command:local:Command" and not resource.get("delete")
        }

    def step(self, name: str) -> Call:
        if name not in self.steps:
            raise KubeupError(f"stack {self.name} is not up; run `pulumi up` first")
        return self.steps[name]

    @property
    def topology(self) -> str:
        """Of the cluster that is up, whatever the stack file says by now."""
        return str(self.step("topology").settings["facts"]["topology"])

    @property
    def applied(self) -> Settings | None:
        """The settings of the last `up` that finished, secrets masked."""
        saved = self.steps.get(identity.APPLIED)
        return from_given(saved.settings, self.root) if saved else None

    def set_secret(self, key: str, value: str) -> None:
        self.pulumi("config", "set", "--secret", key, stdin=value)


def stack_option[F: Callable[..., Any]](command: F) -> F:
    """Adds `--stack`, and passes the command a Stack."""
    return click.option(
        "--stack",
        "-s",
        metavar="NAME",
        help="The stack. Default: the selected one.",
        callback=lambda _context, _option, name: Stack(name, project_root(Path.cwd())),
    )(command)
