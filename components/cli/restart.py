"""`kubeup restart`."""

import click

from kubeup import topologies
from kubeup.cli.stack import Stack, stack_option


@click.command()
@stack_option
@click.argument("component", type=click.Choice(["apiserver", "kube-proxy"], case_sensitive=False))
@click.argument("node")
def restart(stack: Stack, component: str, node: str) -> None:
    """Restart a master's API server or a machine's kube-proxy, and wait until it is back.

    \b
    Examples:
      kubeup restart apiserver master-0
      kubeup restart kube-proxy gce-dev-default-a-x7k2
    """
    getattr(topologies.part(stack.topology, "restart"), component.replace("-", "_"))(stack, node)
    click.echo(f"Restarted {component} on {node}")
