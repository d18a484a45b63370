"""`kubeup import`."""

from pathlib import Path

import click

from kubeup.cli.stack import Stack, stack_option
from kubeup.errors import KubeupError
from kubeup.talos import adoption
from kubeup.talos.stackedit import compact, editing


@click.command("import")
@stack_option
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path), metavar="DIR")
@click.option(
    "--node", "-n", multiple=True, metavar="ADDRESS", help="A node. Default: all that Kubernetes lists."
)
@click.option("--yes", "-y", is_flag=True, help="Replace the stack file's settings without asking.")
def adopt(stack: Stack, folder: Path, node: tuple[str, ...], yes: bool) -> None:
    """Adopt the running cluster of a talos-bootstrap folder into a new stack. No node is changed.

    \b
    Examples:
      pulumi stack init prod && kubeup import ../my-cluster
      kubeup import ../my-cluster -n 192.0.2.11 -n 192.0.2.21
    """
    if stack.steps:
        raise KubeupError(
            f"stack {stack.name} already has resources; make a new one with `pulumi stack init`"
        )
    found = adoption.adopt(folder.absolute(), stack.root, node)
    with editing(stack.file) as config:
        if (old := [key for key in config if key.startswith("kubeup:")]) and not yes:
            click.confirm(f"Replace the settings in {stack.file}?", abort=True, err=True)
        for key in old:
            del config[key]
        for key, value in found.settings.items():
            config[f"kubeup:{key}"] = compact(value, 2 if key == "nodes" else 1)
    stack.set_secret("kubeup:keys", found.keys.text)
    click.echo(f"Wrote {len(found.settings['nodes'])} nodes and the encrypted keys to {stack.file}.")
    click.echo("\n".join([*found.notes, "Next: pulumi up"]))
