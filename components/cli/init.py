"""`kubeup init`."""

import re
import shlex
from pathlib import Path

import click

from kubeup import topologies
from kubeup.scaffold import project


def _stack_name(_context: click.Context, _option: click.Parameter, name: str) -> str:
    # It names the cluster too, so it must suit every topology.
    if not re.fullmatch(r"[a-z]([-a-z0-9]{0,21}[a-z0-9])?", name):
        raise click.BadParameter(
            "use up to 23 lower-case letters, digits and hyphens, starting with a letter"
        )
    return name


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--topology", required=True, type=click.Choice(topologies.NAMES, case_sensitive=False))
@click.option(
    "--stack",
    default="dev",
    show_default=True,
    callback=_stack_name,
    help="The first stack, and its cluster.",
)
@click.option(
    "--requirement",
    metavar="LINE",
    help="How requirements.txt installs kubeup. Default: the way this one was installed.",
)
def init(folder: Path, topology: str, stack: str, requirement: str | None) -> None:
    """Write a Pulumi project in DIR, with a stack file, a preview workflow and a JSON Schema.

    \b
    Examples:
      kubeup init clusters --topology gce
      kubeup init . --topology talos --stack home
    """
    files = project.contents(topology, stack, requirement)
    project.write(folder, files)
    click.echo(f"Wrote {', '.join(files)}.")
    line = files["requirements.txt"].decode().strip()
    if not requirement and not project.is_portable(line):
        click.echo(f"requirements.txt says `{line}`. For teammates and CI, put your git URL of kubeup there.")
    steps = [
        f"cd {shlex.quote(str(folder))}",
        "python3 -m venv venv && venv/bin/pip install -r requirements.txt",
        f"$EDITOR stacks/Pulumi.{stack}.yaml",
        f"pulumi stack init {stack}",
        f"venv/bin/kubeup check --online stacks/Pulumi.{stack}.yaml",
        "pulumi up",
    ]
    click.echo("\nNext:\n" + "\n".join(f"  {step}" for step in steps))
