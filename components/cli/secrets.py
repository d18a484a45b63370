"""`kubeup secrets`."""

from pathlib import Path
from typing import TextIO

import click

from kubeup import topologies
from kubeup.cli.files import write_private
from kubeup.cli.stack import Stack, stack_option
from kubeup.errors import KubeupError

_MAX_CHARACTERS = 2**16


@click.group()
def secrets() -> None:
    """Back up the cluster's keys, so that lost Pulumi state does not lock you out.

    \b
    Examples:
      kubeup secrets export secrets.yaml
      kubeup secrets import secrets.yaml --stack restored
    """


@secrets.command("export")
@stack_option
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
def export_keys(stack: Stack, file: Path) -> None:
    """Write the keys to a new FILE with mode 0600, or to stdout for `-`."""
    text = topologies.part(stack.topology, "keys").export(stack)
    if str(file) == "-":
        click.echo(text, nl=False)
    elif file.exists():
        raise KubeupError(f"{file} exists, and may be another cluster's only backup; name a new file")
    else:
        write_private(file, text)
        click.echo(f"Wrote {file}. It gives full control of the cluster: keep it in a vault.")


@secrets.command("import")
@stack_option
@click.argument("file", type=click.File(encoding="utf-8-sig", errors="replace"))
def import_keys(stack: Stack, file: TextIO) -> None:
    """Store the keys in FILE as the stack's secret `kubeup:keys`, for its next `up` to use."""
    text = file.read(_MAX_CHARACTERS + 1)
    if len(text) > _MAX_CHARACTERS:
        raise KubeupError(f"{file.name} is over 64 KiB; give a file written by `kubeup secrets export`")
    stack.set_secret("kubeup:keys", topologies.part(stack.settings.topology, "keys").checked(text))
    click.echo(f"Stored the keys in {stack.file}, encrypted.")
