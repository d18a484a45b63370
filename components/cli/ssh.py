"""`kubeup ssh`."""

import sys

import click

from kubeup import topologies
from kubeup.cli.stack import Stack, stack_option


@click.command(context_settings={"allow_interspersed_args": False})
@stack_option
@click.argument("node")
@click.argument("command", nargs=-1)
def ssh(stack: Stack, node: str, command: tuple[str, ...]) -> None:
    """Open a shell on NODE, or run COMMAND there. As with ssh, NODE's shell reads COMMAND.

    \b
    Examples:
      kubeup ssh master-0
      kubeup ssh --stack prod app1 sudo journalctl -u kubelet
    """
    words = list(command[1:] if command[:1] == ("--",) else command)
    sys.exit(topologies.part(stack.topology, "ssh").ssh(stack, node, words))
