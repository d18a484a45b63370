"""`kubeup status`."""

import json
import sys
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta

import click

from kubeup import topologies
from kubeup.cli.stack import Stack, stack_option
from kubeup.cli.table import table
from kubeup.topologies import Status

_RENEW_WITHIN = timedelta(days=30)


def _expiring(found: Status) -> list[str]:
    soon = datetime.now(UTC) + _RENEW_WITHIN
    return [
        f"certificate {name} expires on {expiry[:10]}; run `pulumi up`"
        for name, expiry in found.certificates.items()
        if datetime.fromisoformat(expiry).astimezone(UTC) < soon
    ]


def _unapplied(stack: Stack) -> list[str]:
    if (applied := stack.applied) is None:
        return ["no `pulumi up` has finished yet; run it again"]
    old, new = applied.understood(), stack.settings.understood()
    changed = sorted(key for key in old | new if old.get(key) != new.get(key))
    return [f"the stack file has changes to {', '.join(changed)}; run `pulumi up`"] if changed else []


def _as_text(found: Status) -> str:
    rows = [["MACHINE", "ROLE", "ADDRESS", "VERSIONS", "HEALTH", "DRIFT"]]
    for machine in found.machines:
        versions = ", ".join(f"{name} {version}" for name, version in machine.versions.items())
        health, drift = "; ".join(machine.problems) or "ok", "; ".join(machine.drift) or "none"
        rows.append([machine.name, machine.role, machine.address, versions or "-", health, drift])
    expiries = [[name, expiry[:10]] for name, expiry in found.certificates.items()]
    problems = [f"Problem: {problem}" for problem in found.problems]
    if any(machine.drift for machine in found.machines):
        problems.append('To undo drift: pulumi config set reconcile "$(date +%s)" && pulumi up --refresh')
    sections = [table(rows), expiries and table([["CERTIFICATE", "EXPIRES"], *expiries]), "\n".join(problems)]
    return "\n\n".join(section for section in sections if section)


@click.command()
@stack_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def status(stack: Stack, as_json: bool) -> None:
    """Show each machine's health and versions, certificate expiry and drift. Exits 1 on trouble.

    \b
    Examples:
      kubeup status
      kubeup status --stack prod --json
    """
    found: Status = topologies.part(stack.topology, "status").status(stack)
    found = replace(found, problems=[*found.problems, *_expiring(found), *_unapplied(stack)])
    healthy = not found.problems and not any(m.problems or m.drift for m in found.machines)
    click.echo(json.dumps({"healthy": healthy, **asdict(found)}, indent=2) if as_json else _as_text(found))
    sys.exit(not healthy)
