"""`kubeup kubeconfig`."""

import io
import os
from pathlib import Path
from typing import Any

import click
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from kubeup.cli.files import write_private
from kubeup.cli.stack import Stack, stack_option
from kubeup.errors import KubeupError
from kubeup.kube import kubeconfig as contexts


def _default_file() -> Path:
    listed = [entry for entry in os.environ.get("KUBECONFIG", "").split(os.pathsep) if entry]
    return Path(listed[0]) if listed else Path.home() / ".kube" / "config"


def _read(editor: YAML, file: Path) -> dict[str, Any]:
    try:
        content = (editor.load(file) if file.exists() else None) or {}
    except YAMLError:
        content = None  # the parser's message would quote the file, keys included
    if not isinstance(content, dict):
        raise KubeupError(f"{file} is not a kubeconfig, and was left alone; repair it or pass --file")
    return content


@click.command()
@stack_option
@click.option("--merge", is_flag=True, help="Add the context to your kubeconfig, and switch to it.")
@click.option("--remove", is_flag=True, help="Remove the context; works after destroy too.")
@click.option("--context", metavar="NAME", help="The context's name. Default: kubeup-STACK.")
@click.option(
    "--file",
    type=click.Path(dir_okay=False, path_type=Path),
    default=_default_file,
    help="The file to edit. Default: the first in KUBECONFIG, else ~/.kube/config.",
)
def kubeconfig(stack: Stack, merge: bool, remove: bool, context: str | None, file: Path) -> None:
    """Print the cluster's kubeconfig, or merge or remove its context. Other contexts stay as they are.

    \b
    Examples:
      kubeup kubeconfig --merge
      kubeup kubeconfig --stack gce-dev --remove
    """
    if merge and remove:
        raise click.UsageError("choose one of --merge and --remove")
    if not (merge or remove):
        click.echo(stack.output("kubeconfig").rstrip())
        return
    name = context or f"kubeup-{stack.name}"
    editor = YAML()
    editor.preserve_quotes, editor.width = True, 2**20
    content = _read(editor, file)
    if merge:
        contexts.merge(content, contexts.renamed(YAML(typ="safe").load(stack.output("kubeconfig")), name))
    elif any(entry.get("name") == name for entry in content.get("contexts") or []):
        contexts.remove(content, name)
    else:
        click.echo(f"{file} has no context {name}")
        return
    text = io.StringIO()
    editor.dump(content, text)
    write_private(file, text.getvalue())
    click.echo(f"{'Merged' if merge else 'Removed'} context {name} in {file}")
