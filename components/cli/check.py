"""`kubeup check`."""

import json
import sys
from pathlib import Path

import click

from kubeup import topologies
from kubeup.config import stackfile
from kubeup.config.load import Settings, load
from kubeup.errors import KubeupError
lazy from kubeup.cli.online import examine


def checked(raw: stackfile.RawConfig) -> Settings:
    """Everything that `pulumi preview` would refuse without seeing state."""
    settings = load(raw)
    if topologies.provides(settings.topology, "validate"):
        topologies.part(settings.topology, "validate").validate(settings.config)
    return settings


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print the settings as understood, secrets masked.")
@click.option("--online", is_flag=True, help="Also check tools, credentials, APIs, quota and machines.")
def check(files: tuple[Path, ...], as_json: bool, online: bool) -> None:
    """Validate stack files. Needs no credentials, backend or network, except with --online.

    \b
    Examples:
      kubeup check stacks/*.yaml
      kubeup check --json stacks/Pulumi.gce-dev.yaml
      kubeup check --online stacks/Pulumi.gce-dev.yaml
    """
    failed = False
    for file in files:
        try:
            raw = stackfile.read(file)
            settings = checked(raw)
            if online:
                examine(raw, settings)
        except KubeupError as error:
            failed = True
            click.echo("\n".join(f"{file}: {line}" for line in str(error).splitlines()), err=True)
        else:
            click.echo(json.dumps(settings.understood(), indent=2) if as_json else f"{file}: ok")
    sys.exit(failed)
