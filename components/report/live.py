"""What the backend and the engine say about a stack. Nothing here writes to either."""

import json
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from kubeup.cli.stack import Stack
from kubeup.errors import KubeupError
from kubeup.report.model import Hazard, ResourceChange
from kubeup.step.call import Call, gather

PREVIEW_SECONDS = 1800
_ACTIONS = ("create", "update", "replace", "delete", "import")
_HOLDS_DATA = {
    "gcp:compute/disk:Disk": "disk",
    "gcp:compute/regionDisk:RegionDisk": "disk",
    "gcp:storage/bucket:Bucket": "bucket",
}


@dataclass(frozen=True)
class Observation:
    exists: bool  # whether the state holds any resource
    saved: dict[str, Call]  # steps, by name
    planned: list[dict[str, Any]] = field(default_factory=list)  # the preview's steps
    errors: list[str] = field(default_factory=list)


def without_logins(message: str) -> str:
    """A backend's URL can hold a password or a signed query, and Pulumi's errors quote it."""
    return re.sub(
        r"://[^\s\"']*", lambda url: "://" + url[0][3:].partition("?")[0].rpartition("@")[2], message
    )


def backend_stacks(root: Path) -> dict[str, str]:
    """The name that the backend uses for each stack. Raises KubeupError without a login."""
    listed = [entry["name"] for entry in json.loads(Stack(None, root).pulumi("stack", "ls", "--json"))]
    # Pulumi Cloud adds the organization to names outside the default one, which comes last here and wins.
    return {name.rsplit("/", 1)[-1]: name for name in sorted(listed, key=lambda name: "/" not in name)}


def _preview(stack: Stack, file: Path) -> tuple[list[dict[str, Any]], list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copy(file, folder)  # the engine adds encryption settings to a file that lacks them
        argv = ["pulumi", "preview", "--json", f"--stack={stack.given_name}", f"--config-file={copy}"]
        try:
            done = subprocess.run(
                argv, cwd=stack.root, input="", text=True, capture_output=True, timeout=PREVIEW_SECONDS
            )
        except subprocess.TimeoutExpired:
            return [], [
                f"gave up on `pulumi preview` after {PREVIEW_SECONDS} s; run it to see what it waits for"
            ]
    start = re.search(r"^\{$", done.stdout, re.MULTILINE)  # an installer may have printed first
    digest = json.JSONDecoder().raw_decode(done.stdout, start.start())[0] if start else {}
    if done.returncode or not digest:
        said = [entry["message"] for entry in digest.get("diagnostics", []) if entry["severity"] == "error"]
        # The steps of a failed preview are a part of the plan at best.
        return [], without_logins("\n".join(said) or done.stderr or "pulumi preview failed").splitlines()
    return digest.get("steps", []), []


def observe(name: str, root: Path, file: Path | None) -> Observation:
    """Reads the state, and previews `file`. Raises KubeupError if the state cannot be read."""
    stack = Stack(name, root)
    saved = stack.steps
    planned, errors = _preview(stack, file) if file else ([], [])
    return Observation(len(stack.resources) > 1, saved, planned, [line for line in errors if line.strip()])


def _kind_and_name(step: dict[str, Any]) -> tuple[str, str]:
    _, _, kinds, name = step["urn"].split("::", 3)
    return kinds.rpartition("$")[2], name


def resources(planned: list[dict[str, Any]]) -> list[ResourceChange]:
    changes = []
    for step in planned:
        kind, name = _kind_and_name(step)
        if step["op"] in _ACTIONS and not kind.startswith("pulumi:"):
            properties = step.get("replaceReasons") or step.get("diffReasons") or []
            changes.append(ResourceChange(step["op"], kind, name, sorted(properties)))
    return sorted(changes, key=lambda change: (-_ACTIONS.index(change.action), change.type, change.name))


def hazards(planned: list[dict[str, Any]]) -> Iterator[Hazard]:
    """Data that the engine would delete, for any reason: a setting, a new provider, an edited program."""
    for step in planned:
        kind, name = _kind_and_name(step)
        old = step.get("oldState", {})
        if kind in _HOLDS_DATA and step["op"] in ("replace", "delete") and not old.get("retainOnDelete"):
            fate = "deleted" if step["op"] == "delete" else "replaced by an empty one"
            subject = f"{_HOLDS_DATA[kind]} {old.get('inputs', {}).get('name', name)}"
            yield Hazard("data-loss", subject, f"{fate}, and all on it is lost")


def refusals(seen: Observation) -> Iterator[tuple[str, str]]:
    """A preview runs no step, so this asks each guard's rules what `up` would."""
    for step in seen.planned:
        _, name = _kind_and_name(step)
        saved = seen.saved.get(name)
        if step["op"] == "update" and saved and saved.previous and re.fullmatch("topology|.*-guard", name):
            try:
                new = gather(step["newState"]["inputs"]["environment"])
            except ValueError:
                raise KubeupError(f"the verdict of {name} depends on values that only `up` knows") from None
            yield from resolve_name(new["rules"])(saved.previous, new["facts"])
