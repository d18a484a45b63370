"""`make lab` and `make demo`."""

import os
import signal
import sys

import click

from tests.lab.lab import Lab
from tests.lab.sandbox import unavailable


@click.group()
def main() -> None:
    """Run kubeup against stand-ins, with no cloud account."""
    if reason := unavailable():
        raise click.ClickException(reason)


@main.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.option("--stack", "stacks", multiple=True, help="Start only this stack, not every example.")
@click.argument("command", nargs=-1)
def shell(stacks: tuple[str, ...], command: tuple[str, ...]) -> None:
    """Open a shell in a new lab, or run one shell COMMAND there."""
    with Lab() as lab:
        examples = [file.name.split(".")[1] for file in sorted(lab.project.glob("stacks/Pulumi.*.yaml"))]
        names = stacks or sorted(examples, key=lambda name: name != "gce-dev")
        for stack in reversed(names):
            lab.use(stack)
        if script := " ".join(command).strip():
            sys.exit(_attend(lab, "bash", "-c", script))
        click.echo(
            f"Stacks: {', '.join(names)}; {lab.stack} is selected. Try `pulumi up`; `exit` removes it all."
        )
        lab.env["PS1"] = r"lab:\W\$ "
        # The shell cannot see our process group, so it gets a terminal of its own for job control.
        sys.exit(_attend(lab, "script", "--quiet", "--return", "--command", "bash --norc", "/dev/null"))


@main.command()
@click.argument("stack", default="gce-dev")
def demo(stack: str) -> None:
    """Bring STACK up, show its nodes, and destroy it."""
    with Lab() as lab:
        if not lab.stack_file(stack).exists():
            raise click.ClickException(f"There is no stacks/{lab.stack_file(stack).name}.")
        lab.use(stack)
        _pulumi(lab, "up")
        click.echo(f"\n{lab.topology().show_nodes(lab, stack)}")
        _pulumi(lab, "destroy")


def _pulumi(lab: Lab, action: str) -> None:
    click.secho(f"$ pulumi {action}", bold=True)
    if status := _attend(lab, "pulumi", action, "--yes", "--skip-preview"):
        sys.exit(status)


def _attend(lab: Lab, *argv: str) -> int:
    """Run a command on our terminal. Ctrl-C is the command's to handle."""
    job = lab.start(*argv, terminal=True, env={"TERM": os.environ.get("TERM")})
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        return job.process.wait()
    finally:
        signal.signal(signal.SIGINT, previous)


main()
