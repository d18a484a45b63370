"""The command's entry point. Subcommands load only when called, so `--help` is quick."""

from pkgutil import resolve_name
from typing import Any

import click
from click.shell_completion import CompletionItem

from kubeup.errors import KubeupError

_COMMANDS = {
    "init": ("init:init", "Write a new Pulumi project for one topology."),
    "check": ("check:check", "Validate stack files."),
    "report": ("report:report", "Say what a change will do to each cluster."),
    "status": ("status:status", "Show each machine's health, versions and drift."),
    "kubeconfig": ("kubeconfig:kubeconfig", "Print, merge or remove the cluster's context."),
    "secrets": ("secrets:secrets", "Back up or import the cluster's keys."),
    "ssh": ("ssh:ssh", "Open a shell or run a command on a machine (GCE, ACK)."),
    "restart": ("restart:restart", "Restart an API server or kube-proxy (GCE)."),
    "discover": ("discover:discover", "Find machines on the network (Talos)."),
    "import": ("adopt:adopt", "Adopt a talos-bootstrap folder (Talos)."),
    "reboot": ("power:reboot", "Reboot a node (Talos)."),
    "shutdown": ("power:shutdown", "Shut a node down (Talos)."),
    "reset": ("power:reset", "Wipe a node (Talos)."),
    "dashboard": ("power:dashboard", "Open a node's dashboard (Talos)."),
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return resolve_name(f"kubeup.cli.{_COMMANDS[cmd_name][0]}") if cmd_name in _COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = [name for name in _COMMANDS if name.startswith(incomplete)]
        commands = [CompletionItem(name, help=_COMMANDS[name][1]) for name in names]
        return commands + click.Command.shell_complete(self, ctx, incomplete)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KubeupError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="kubeup")
def main() -> None:
    """Companion to `pulumi up` for kubeup clusters.

    \b
    Examples:
      kubeup check stacks/*.yaml
      kubeup report --base origin/main
      kubeup kubeconfig --merge
      eval "$(_KUBEUP_COMPLETE=bash_source kubeup)"   # completion; also zsh_source, fish_source
    """
