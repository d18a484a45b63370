"""A sandbox that holds a scratch copy of the project, ready for `pulumi` and `kubeup`."""

import base64
import importlib
import json
import re
import shutil
import sys
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol, cast

from ruamel.yaml import YAML

from tests.lab import tools
from tests.lab.process import Result
from tests.lab.sandbox import Sandbox

PROJECT_FILES = ("Pulumi.yaml", "__main__.py", "requirements.txt", "stacks")
MAY_SHOW_SECRETS = r"--show-secrets|^kubeup (kubeconfig|secrets)|^nsenter --target"


class Topology(Protocol):
    """What tests/lab/TOPOLOGY/__init__.py provides."""

    def start(self, lab: Lab, stack: str, **options: Any) -> Any:
        """Start this stack's stand-ins, adapt its scratch file, and return the tests' handle on them."""

    def show_nodes(self, lab: Lab, stack: str) -> str:
        """After `up`: the cluster's nodes, as text for people."""


class Lab(Sandbox):
    """Pulumi and stack methods act on the selected stack."""

    def _open(self) -> None:
        tools.install()
        super()._open()
        self.project = self.cwd = _copy_project(tools.REPO, self.dir / "project")
        self.stack = ""
        self.stand_ins: dict[str, Any] = {}  # by topology, for those that several stacks share
        self.backend = self.dir / "backend"
        self.backend.mkdir()
        self.env |= {
            "PULUMI_HOME": f"{self.dir}/home/.pulumi",
            "PULUMI_BACKEND_URL": self.backend.as_uri(),
            "PULUMI_CONFIG_PASSPHRASE": "kubeup-lab-passphrase",
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
            # Cloud SDKs otherwise look for a metadata server when they find no credentials.
            "NO_GCE_CHECK": "true",
            "GCE_METADATA_HOST": "127.0.0.1:1",
            "GCE_METADATA_IP": "127.0.0.1:1",
            "ALIBABA_CLOUD_ECS_METADATA_DISABLED": "true",
        }
        # The environment's other programs stay off PATH, as they are for a user who never activates it.
        (self.dir / "bin/kubeup").symlink_to(Path(sys.prefix, "bin/kubeup"))
        self.add_program("gcloud", "#!/bin/sh\necho 'gcloud: this lab has no Google cloud' >&2\nexit 127\n")
        for plugin in ("command", "gcp"):
            folder = self.dir / f"home/.pulumi/plugins/resource-{plugin}-v{version(f'pulumi_{plugin}')}"
            folder.mkdir(parents=True)
            program = self.add_python_program(f"pulumi-resource-{plugin}", f"tests.lab.plugins.{plugin}")
            program.rename(folder / program.name)

    def checkout(self, name: str) -> Path:
        """A copy of the project at another path, as a teammate has. Pass it to a command as `cwd`."""
        copy = _copy_project(self.project, self.dir / name)
        if self.stack:
            self.pulumi("stack", "select", self.stack, cwd=copy)
        return copy

    def write_program(self, code: str) -> None:
        """Replace the scratch project's __main__.py."""
        (self.project / "__main__.py").write_text(code)

    def select(self, stack: str) -> None:
        """Select a stack, creating it in the backend if need be."""
        self.pulumi("stack", "select", "--create", stack)
        self.stack = stack

    def use(self, stack: str, config: Mapping[str, Any] | None = None, **options: Any) -> Any:
        """Select a stack, apply `config` to its file, start its topology's stand-ins and return them."""
        self.configure(config or {}, stack)
        self.select(stack)
        return self.topology(stack).start(self, stack, **options)

    def topology(self, stack: str | None = None) -> Topology:
        return cast(Topology, importlib.import_module(f"tests.lab.{self.config(stack)['topology']}"))

    def stack_file(self, stack: str | None = None) -> Path:
        return self.project / "stacks" / f"Pulumi.{stack or self.stack}.yaml"

    def config(self, stack: str | None = None) -> dict[str, Any]:
        """The stack file's settings, with `kubeup:` left off the keys."""
        settings = YAML(typ="safe").load(self.stack_file(stack))["config"]
        return {key.removeprefix("kubeup:"): value for key, value in settings.items()}

    def configure(self, changes: Mapping[str, Any], stack: str | None = None) -> None:
        """Set whole keys in the stack file, which need not exist. `kubeup:` is implied, and None removes."""
        file, yaml = self.stack_file(stack), YAML()
        yaml.preserve_quotes = True
        document = (yaml.load(file) if file.exists() else None) or {}
        settings = document.setdefault("config", {})
        for name, value in changes.items():
            key = name if ":" in name else f"kubeup:{name}"
            if value is None:
                settings.pop(key, None)
            else:
                settings[key] = json.loads(json.dumps(value))  # a copy, so that YAML needs no anchors
        file.parent.mkdir(exist_ok=True)
        yaml.dump(document, file)

    def set_secret(self, key: str, value: str) -> None:
        """`pulumi config set --secret --path`, so `key` may be `hosts.app1.password`."""
        self.pulumi("config", "set", "--secret", "--path", key, stdin=value)

    def pulumi(self, *args: str, **options: Any) -> Result:
        return self.run("pulumi", "--non-interactive", *args, **options)

    def kubeup(self, *args: str, **options: Any) -> Result:
        return self.run("kubeup", *args, **options)

    def up(self, *args: str, **options: Any) -> Result:
        return self.pulumi("up", "--yes", "--skip-preview", *args, **options)

    def destroy(self, *args: str, **options: Any) -> Result:
        return self.pulumi("destroy", "--yes", "--skip-preview", *args, **options)

    def changes(self, *args: str, **options: Any) -> dict[str, str]:
        """What a preview would do: create, update, replace or delete, by `Type:name`."""
        steps = self.pulumi("preview", "--json", *args, **options).json().get("steps", [])
        changed = [step for step in steps if step["op"] in ("create", "update", "replace", "delete")]
        return {_label(step["urn"]): step["op"] for step in changed}

    def outputs(self) -> dict[str, Any]:
        """The stack's outputs, secrets included."""
        return dict(self.pulumi("stack", "output", "--json", "--show-secrets").json())

    def state(self, show_secrets: bool = False) -> list[dict[str, Any]]:
        """The resources of `pulumi stack export`."""
        export = self.pulumi("stack", "export", *["--show-secrets"] * show_secrets).json()
        return list((export["deployment"] or {}).get("resources") or [])

    def kubectl(self, *args: str, **options: Any) -> Result:
        """kubectl with the stack's `kubeconfig` output, as it was on the first call."""
        file = self.dir / "etc" / f"{self.stack}.kubeconfig"
        if not file.exists():
            file.write_text(self.outputs()["kubeconfig"])
        return self.run("kubectl", f"--kubeconfig={file}", *args, **options)

    def leaks(self, secrets: Iterable[str], also: Mapping[str, str] | None = None) -> list[str]:
        """Where any secret shows, plain or in base64: in state, stack files, commands run so far, or `also`.

        Commands that were asked for secrets don't count, nor those that a test ran on a host.
        """
        files = [*self.backend.rglob("*.json"), *self.project.glob("stacks/*")]
        places = {str(file.relative_to(self.dir)): file.read_text() for file in files if file.is_file()}
        for job in self.jobs:
            if not re.search(MAY_SHOW_SECRETS, typed := " ".join(job.argv)):
                places[f"{job.stdout.stem}: {typed[:80]}"] = typed + job.output
        places |= also or {}
        needles = {needle for secret in secrets for needle in _spellings(secret)}
        assert needles, "no secrets to search for"
        return [place for place, text in places.items() if any(needle in text for needle in needles)]


def _copy_project(source: Path, copy: Path) -> Path:
    copy.mkdir()
    for file in PROJECT_FILES:
        if (source / file).is_dir():
            shutil.copytree(source / file, copy / file)
        elif (source / file).exists():
            shutil.copy(source / file, copy / file)
    (copy / "venv").symlink_to(sys.prefix)
    return copy


def _label(urn: str) -> str:
    _, _, kind, name = urn.split("::", 3)
    return f"{kind.rpartition(':')[2]}:{name}"


def _spellings(secret: str) -> list[str]:
    """Parts of a secret that survive quoting, indenting, and base64 at any offset."""
    lines = [line for line in secret.strip().splitlines() if not line.startswith("-----")]
    # A PEM key's first line can be mostly structure, which every key of its kind shares.
    telling = lines[1] if len(lines) > 2 else max(lines, key=len)
    encoded = [base64.b64encode(telling.encode()[skip:]).decode()[:-4] for skip in range(3)]
    return [telling, *(text for text in encoded if len(text) >= 12)]
