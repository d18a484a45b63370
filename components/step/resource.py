"""Declares steps as Pulumi resources."""

import json
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pulumi
from pulumi_command import local

from kubeup.step.call import spread

_EPOCH_SECONDS = 90 * 86400


def epoch() -> int:
    """Changes every 90 days. As a setting, it makes `up` renew credentials that last a year."""
    return int(time.time()) // _EPOCH_SECONDS


def _interpreter() -> list[str]:
    """Names this Python in a way that holds in a teammate's checkout too."""
    executable, project = Path(sys.executable), Path.cwd()
    inside = executable.is_relative_to(project)
    python = f"{executable.parent.relative_to(project)}/python" if inside else "python3"
    return [python, "-P", "-m", "kubeup.step"]


def as_json(value: Any) -> pulumi.Input[str]:
    """JSON text of a value that may hold Outputs."""
    try:
        return json.dumps(value, sort_keys=True)  # far cheaper than an Output, and most values are plain
    except TypeError:
        return pulumi.Output.json_dumps(value, sort_keys=True)


class Step(local.Command):
    """Calls `run` on create and whenever an input changes, and `delete` (with saved inputs) on delete.

    `settings` show in previews, so nothing in them may come from a secret Output (see `Output.unsecret`).
    `secrets` go by stdin. With `remember`, a call gets its last result, which must stay under 128 KiB.
    """

    def __init__(
        self,
        name: str,
        run: str | None = None,
        *,
        delete: str | None = None,
        settings: Mapping[str, Any] | None = None,
        secrets: Mapping[str, Any] | None = None,
        remember: bool = False,
        secret_result: bool = False,
        triggers: Sequence[Any] | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        hidden = pulumi.ResourceOptions(additional_secret_outputs=["stdout"] if secret_result else None)
        super().__init__(
            name,
            create=run,
            delete=delete,
            interpreter=_interpreter() if run or delete else None,
            environment={key: as_json(value) for key, value in spread(settings or {}).items()},
            stdin=pulumi.Output.secret(as_json(secrets)) if secrets else None,
            add_previous_output_in_env=remember,
            logging=local.Logging.STDERR,
            triggers=triggers,
            opts=pulumi.ResourceOptions.merge(opts, hidden),
        )

    @property
    def result(self) -> pulumi.Output[dict[str, Any]]:
        return self.stdout.apply(json.loads)


def guard(name: str, rules: str, facts: dict[str, Any], opts: pulumi.ResourceOptions | None = None) -> Step:
    """Fails when `rules(saved facts, new facts)` yields a refusal. Everything else must depend on it."""
    settings = {"rules": rules, "facts": facts}
    return Step(name, "kubeup.step.guard:check", settings=settings, remember=True, opts=opts)


def edits(name: str, watched: Any, opts: pulumi.ResourceOptions | None = None) -> pulumi.Output[int]:
    """A number that grows whenever `watched` changes, for the settings of a step that can fail midway.

    Pulumi forgets a failed update, so undoing the edit would look like no change, and undo nothing.
    """
    step = Step(name, "kubeup.step.edits:count", secrets={"watched": watched}, remember=True, opts=opts)
    return step.result["edits"]
