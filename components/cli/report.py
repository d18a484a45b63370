"""`kubeup report`."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import click

from kubeup.config.stackfile import project_root
from kubeup.report import markdown, text, wording
from kubeup.report.model import Report
from kubeup.report.review import review


def _as_json(found: Report) -> str:
    stacks = [{**asdict(stack), "verdict": wording.verdict(stack)} for stack in found.stacks]
    top = {"exit_code": found.exit_code, "notes": found.notes, "allowed": found.allowed}
    return json.dumps({**top, "stacks": stacks}, indent=2)


@click.command()
@click.argument("stacks", nargs=-1)
@click.option("--base", metavar="REF", help="Report on the stacks that changes since REF can affect.")
@click.option(
    "--format",
    "style",
    type=click.Choice(["text", "markdown", "json"], case_sensitive=False),
    default="text",
    show_default=True,
)
@click.option(
    "--live/--offline",
    default=None,
    help="Fail without live state, or never ask for it. Default: use it if Pulumi is logged in.",
)
@click.option(
    "--allow",
    type=click.Choice(list(wording.HAZARDS), case_sensitive=False),
    multiple=True,
    help="Still show this kind of hazard, but exit 0. Repeat it for several.",
)
@click.option("--details", is_flag=True, help="In text, add the resources and what machines receive.")
@click.option("--jobs", type=click.IntRange(1, 64), default=4, show_default=True, help="Previews at a time.")
def report(
    stacks: tuple[str, ...],
    base: str | None,
    style: str,
    live: bool | None,
    allow: tuple[str, ...],
    details: bool,
    jobs: int,
) -> None:
    """Say what `pulumi up` will do to STACKS (names or files; default: all). Changes nothing.

    Without credentials it compares the stack files with those of --base, or of the last commit.

    \b
    Exit codes:
      0  fine
      1  a stack is invalid, refused, or could not be previewed
      3  a change loses data, opens a cluster to the world, or leaves one behind

    \b
    Examples:
      kubeup report
      kubeup report prod --details
      kubeup report --base origin/main --format markdown --allow data-loss
    """
    found = review(project_root(Path.cwd()), stacks, base, live, allow, jobs)
    if style == "text":
        click.echo(text.render(found, details))
    else:
        click.echo(markdown.render(found) if style == "markdown" else _as_json(found))
    sys.exit(found.exit_code)
