"""`kubeup discover`."""

import json
import re
from contextlib import suppress
from dataclasses import asdict
from itertools import count
from typing import Any

import click

from kubeup.cli.stack import Stack, stack_option
from kubeup.cli.table import table
from kubeup.errors import KubeupError
from kubeup.talos import discovery
from kubeup.talos.discovery import Found
from kubeup.talosctl.keys import Keys
lazy from kubeup.talos.stackedit import compact, editing


def _with_members(found: list[Found], stack: Stack) -> list[Found]:
    """A member shows its hardware only to its cluster's keys."""
    if closed := [machine.addresses[0] for machine in found if machine.state == "other cluster"]:
        with suppress(KubeupError):  # no project, or no cluster yet
            keys = Keys(stack.step("cluster-machines").secrets["keys"])
            return [machine for machine in found if machine.state != "other cluster"] + discovery.scan(
                closed, keys
            )
    return found


def _row(found: Found) -> list[str]:
    disks = [
        f"{d['path'].removeprefix('/dev/')} {d['size'] / 10**9:.0f} GB{' (in use)' * bool(d['data'])}"
        for d in found.disks
    ]
    links = [link["name"] + " (down)" * (not link["up"]) for link in found.links]
    memory = f"{found.memory_mib / 1024:.3g} GiB" if found.memory_mib else ""
    cells = [
        " ".join(found.addresses),
        found.state,
        found.hostname,
        found.mac,
        found.cpu,
        memory,
        ", ".join(disks),
        ", ".join(links),
    ]
    return [
        re.sub(r"[^ -~]", "?", cell) or "-" for cell in cells
    ]  # any device on the network may have sent this


def _chosen(free: list[Found], picks: dict[str, tuple[str, ...]]) -> list[tuple[Found, str, str]]:
    """Each machine with its role, and its name if one was given."""
    chosen: list[tuple[Found, str, str]] = []
    for role, words in picks.items():
        for word in words:
            name, _, wanted = word.strip().rpartition("=")
            untaken = [found for found in free if all(found is not other for other, _, _ in chosen)]
            matching = [
                f
                for f in untaken
                if wanted.lower() in ("rest", *f.addresses, *(link["mac"] for link in f.links))
            ]
            if not matching and wanted != "rest":
                raise KubeupError(
                    f"{wanted} is not a machine in maintenance mode that the stack lacks, or is named twice"
                )
            chosen += [(found, role, name) for found in matching]
    return chosen


def _asked(free: list[Found]) -> list[tuple[Found, str, str]]:
    roles = click.Choice(["controlplane", "worker", "skip"], case_sensitive=False)
    answers = [(f, click.prompt(f"{f.addresses[0]} ({f.mac})", "skip", type=roles, err=True)) for f in free]
    return [(found, role, "") for found, role in answers if role != "skip"]


def _name(found: Found, role: str, taken: set[str]) -> str:
    if re.fullmatch(r"(?!talos-)[a-z][-a-z0-9]{0,62}", found.hostname) and found.hostname not in taken:
        return found.hostname  # from DHCP
    numbered = (f"{'cp' if role == 'controlplane' else role}{number}" for number in count(1))
    return next(name for name in numbered if name not in taken)


def _add(stack: Stack, machines: list[Found], picks: dict[str, tuple[str, ...]], disk: str | None) -> None:
    with editing(stack.file) as config:
        if str(config.setdefault("kubeup:topology", "talos")).strip().lower() != "talos":
            raise KubeupError(f"{stack.file} is not a Talos stack; choose one with --stack")
        nodes = config["kubeup:nodes"] = config.get("kubeup:nodes") or compact({}, 1)
        defaults: dict[str, Any] = config.get("kubeup:defaults") or {}
        known = set(re.findall(r"[0-9a-f:.]{3,}", json.dumps(nodes, default=str).lower()))
        free = [
            found for found in machines if found.state == "maintenance" and not known & {*found.addresses}
        ]
        added = []
        for found, role, given in _chosen(free, picks) if any(picks.values()) else _asked(free):
            name = given or _name(found, role, set(nodes))
            if name in nodes or not re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", name):
                raise KubeupError(
                    f"{name} is taken, or is not a hostname; use lower-case letters, digits and hyphens"
                )
            # In maintenance mode, the bond that the defaults ask for does not exist yet.
            network = {
                k: v
                for k, v in found.network.items()
                if k != "interface" or "bond" in found.network or "bond" not in defaults
            }
            settings = {"role": role, "disk": discovery.install_disk(found, disk), **network}
            nodes[name] = compact(
                {key: value for key, value in settings.items() if defaults.get(key) != value}, 1
            )
            added.append(name)
    click.echo(f"Added {', '.join(added) or 'nothing'} to {stack.file}.", err=True)
    if added:
        click.echo(
            "Their addresses are now static: keep DHCP from leasing them again, or change them.", err=True
        )


@click.command()
@stack_option
@click.argument("networks", nargs=-1, metavar="[CIDR]...")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with each disk's serial and WWID.")
@click.option("--add", is_flag=True, help="Write machines into the stack file. Asks which, unless told.")
@click.option(
    "--controlplane",
    multiple=True,
    metavar="[NAME=]MACHINE",
    help="Add this address or MAC as a control plane.",
)
@click.option(
    "--worker",
    multiple=True,
    metavar="[NAME=]MACHINE",
    help="Add this address or MAC, or `rest`, as a worker.",
)
@click.option("--disk", metavar="PATH", help="The disk to install to. Default: the smallest empty one.")
def discover(
    stack: Stack,
    networks: tuple[str, ...],
    as_json: bool,
    add: bool,
    controlplane: tuple[str, ...],
    worker: tuple[str, ...],
    disk: str | None,
) -> None:
    """Find Talos machines, on the given networks or on those that this computer is attached to.

    \b
    Examples:
      kubeup discover 192.0.2.0/24
      kubeup discover --add
      kubeup discover --add --controlplane cp1=192.0.2.101 --worker rest
    """
    if (controlplane or worker or disk) and not add:
        raise click.UsageError("--controlplane, --worker and --disk need --add")
    addresses = discovery.hosts(networks)
    machines = discovery.merged(_with_members(discovery.scan(addresses), stack))
    if as_json:
        click.echo(json.dumps([asdict(found) for found in machines], indent=2))
    elif machines:
        click.echo(
            table(
                [
                    ["ADDRESS", "STATE", "HOSTNAME", "MAC", "CPU", "RAM", "DISKS", "LINKS"],
                    *map(_row, machines),
                ]
            )
        )
    if not machines:
        raise KubeupError(f"no Talos machine answers on port 50000 from {addresses[0]} to {addresses[-1]}")
    if add:
        _add(stack, machines, {"controlplane": controlplane, "worker": worker}, disk)
