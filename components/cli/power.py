"""`kubeup reboot`, `shutdown`, `reset` and `dashboard`."""

from collections.abc import Callable
from typing import Any

import click

from kubeup.cli.stack import Stack, stack_option
from kubeup.errors import KubeupError
from kubeup.talos.power import Target

_yes = click.option("--yes", "-y", is_flag=True, help="Do not ask for confirmation.")


def _node_options[F: Callable[..., Any]](command: F) -> F:
    command = click.option(
        "--node", "-n", "address", metavar="ADDRESS", help="The node's address, instead of NAME."
    )(command)
    return stack_option(click.argument("name", required=False)(command))


def _target(stack: Stack, name: str | None, address: str | None) -> Target:
    if bool(name) == bool(address):
        raise click.UsageError("name one node, by NAME or with -n ADDRESS")
    if stack.topology != "talos":
        raise KubeupError(f"this works on Talos stacks, and {stack.name} is {stack.topology}")
    return Target.find(stack.step("cluster-machines"), name, address)


def _confirm(yes: bool, question: str) -> None:
    if not yes:
        click.confirm(question, abort=True, err=True)


@click.command()
@_node_options
@click.option(
    "--mode",
    type=click.Choice(["default", "powercycle"], case_sensitive=False),
    default="default",
    help="powercycle goes through the firmware, where default uses kexec.",
)
@click.option("--force", is_flag=True, help="Do not drain, and go ahead even if etcd loses quorum.")
@_yes
def reboot(stack: Stack, name: str | None, address: str | None, mode: str, force: bool, yes: bool) -> None:
    """Drain a node, reboot it, and wait until it is back.

    \b
    Examples:
      kubeup reboot worker1
      kubeup reboot -n 192.0.2.11 --mode powercycle --yes
    """
    target = _target(stack, name, address)
    target.require_spare(force)
    _confirm(yes, f"Reboot {target}?")
    target.reboot(mode, force)
    click.echo(f"{target} is back.")


@click.command()
@_node_options
@click.option("--force", is_flag=True, help="Do not drain, and go ahead even if etcd loses quorum.")
@_yes
def shutdown(stack: Stack, name: str | None, address: str | None, force: bool, yes: bool) -> None:
    """Have a node drain itself and power off.

    \b
    Example:
      kubeup shutdown worker1
    """
    target = _target(stack, name, address)
    target.require_spare(force)
    _confirm(yes, f"Shut down {target}?")
    target.shut_down(force)
    click.echo(f"{target} is off.")


_WIPES = {
    "state": "its config and all its data, keeping Talos installed",
    "system-disk": "its system disk, Talos included",
    "user-disks": "no system disk",
    "all": "its system disk, Talos included",
}


@click.command()
@_node_options
@click.option(
    "--wipe",
    type=click.Choice(list(_WIPES), case_sensitive=False),
    default="state",
    help="state (the default) returns it to maintenance mode; system-disk and all erase Talos too.",
)
@click.option(
    "--disk",
    "disks",
    multiple=True,
    metavar="PATH",
    help="A user disk for `all` or `user-disks`. Default: its wipeDisks.",
)
@click.option("--reboot/--shutdown", "again", default=True, help="What it does afterwards. Default: reboot.")
@click.option(
    "--force", is_flag=True, help="Do not drain or leave etcd, and go ahead even if etcd loses quorum."
)
@_yes
def reset(
    stack: Stack,
    name: str | None,
    address: str | None,
    wipe: str,
    disks: tuple[str, ...],
    again: bool,
    force: bool,
    yes: bool,
) -> None:
    """Drain a node, take it out of etcd, and wipe it. To remove it for good, edit the stack file.

    \b
    Examples:
      kubeup reset worker1
      kubeup reset worker1 --wipe all --disk /dev/sdb --shutdown
    """
    if disks and wipe not in ("all", "user-disks"):
        raise click.UsageError("--disk needs --wipe all or --wipe user-disks")
    target = _target(stack, name, address)
    paths = target.user_disks(disks) if wipe in ("all", "user-disks") else []
    if wipe == "user-disks" and not paths:
        raise KubeupError("user disks are wiped only when named; add --disk PATH")
    target.require_spare(force, leaves=wipe != "user-disks")
    _confirm(yes, f"Reset {target}? This erases {_WIPES[wipe]}{''.join(f'; {path}' for path in paths)}.")
    target.reset(wipe, paths, again, force)
    click.echo(f"{target} was reset.")
    if wipe != "user-disks":
        click.echo('To install it again: pulumi config set reconcile "$(date +%s)" && pulumi up')


@click.command()
@_node_options
def dashboard(stack: Stack, name: str | None, address: str | None) -> None:
    """Open Talos's dashboard for a node.

    \b
    Example:
      kubeup dashboard cp1
    """
    _target(stack, name, address).node.talosctl("dashboard", attended=True, timeout=None)
