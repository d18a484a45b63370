"""Takes machines from maintenance mode into the cluster."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from kubeup.errors import ConfigError, KubeupError, NotYet
from kubeup.rollout import each
from kubeup.step.wait import progress, some, wait_until
from kubeup.talos import inventory
from kubeup.talos.settings import TalosNode, is_mac
from kubeup.talosctl import cli, hardware
from kubeup.talosctl.node import Node, Resources, State

HARDWARE = ("disks", "discoveredvolumes", "links")


@dataclass(frozen=True)
class Installation:
    key: str  # in the stack's `nodes`
    settings: TalosNode
    node: Node  # in maintenance mode
    config: str


def _disk_mistakes(settings: TalosNode, found: Resources, volumes: Resources) -> Iterator[tuple[str, str]]:
    assert settings.disk
    listed = ", ".join(hardware.describe(*item) for item in hardware.usable(found).items()) or "none"
    system = hardware.matching(found, settings.disk.given)
    for key, choice in (("disk", settings.disk), *(("wipeDisks", disk) for disk in settings.wipe_disks)):
        names = hardware.matching(found, choice.given)
        if len(names) != 1:
            yield key, f"{choice} matches {len(names)} of its disks; choose one of: {listed}"
        elif key == "wipeDisks" and names == system:
            yield key, f"{choice} is the install disk; list only other disks"
    if (
        len(system) == 1
        and not settings.overwrite_disk
        and (data := hardware.foreign_data(system[0], volumes))
    ):
        yield (
            "disk",
            (
                f"{system[0]} holds {some(data)}. Device names can swap between boots: choose the disk by "
                "serial or wwid (`kubeup discover --json`), or erase it with `overwriteDisk: true`"
            ),
        )


def _link_mistakes(settings: TalosNode, links: Resources) -> Iterator[tuple[str, str]]:
    ports = hardware.ports(links)
    known = {other for name in ports for other in (name, *links[name].get("altNames", []))}
    addresses = {links[name].get("permanentAddr", "") for name in ports} - {""}  # what Talos selects by
    key, wanted = (
        ("bond.links", settings.bond.links) if settings.bond else ("interface", [settings.interface])
    )
    for link in filter(None, wanted):
        if link not in (addresses if is_mac(link) else known):
            yield (
                key,
                f"it has no link {link}; choose from "
                f"{', '.join(sorted(addresses if is_mac(link) else ports))}",
            )
    if settings.bond and settings.interface in ports:
        yield (
            "interface",
            f"{settings.interface} is one of its ports, but must name the bond itself; write bond0",
        )


def misfits(
    settings: TalosNode, found: Resources, volumes: Resources, links: Resources
) -> list[tuple[str, str]]:
    """Where a node's settings do not fit the machine's HARDWARE."""
    if settings.disk and (pending := set(hardware.matching(found, settings.disk.given)) - volumes.keys()):
        raise NotYet(f"it has not examined {some(sorted(pending))} yet")
    return [*_disk_mistakes(settings, found, volumes), *_link_mistakes(settings, links)]


def preflight(jobs: list[Installation], timeout: float) -> None:
    """Refuses all unless every machine fits its settings and accepts its config in a dry run."""
    machines: dict[frozenset[str], str] = {}

    def mistakes(job: Installation) -> list[tuple[str, str]]:
        found, volumes, links = job.node.get(*HARDWARE)
        problems = misfits(job.settings, found, volumes, links)
        macs = frozenset(hardware.ports(links).values())
        if (twin := machines.setdefault(macs, job.key)) != job.key:
            problems.append(("", f"{job.node.address} is the same machine as {twin}; remove one"))
        try:
            if not problems:
                job.node.install(job.config, job.settings.fingerprint, dry_run=True)
        except KubeupError as error:
            if "fingerprint" in str(error):
                problems.append(
                    ("fingerprint", f"is not that of {job.node.address}; copy it from the console")
                )
            elif isinstance(error, cli.Refused):
                problems.append(
                    ("", f"refuses its config: {error}. Is its boot medium older than configFormat?")
                )
            else:
                raise
        return [(f"nodes.{job.key}.{key}".rstrip("."), text) for key, text in problems]

    results = each(lambda job: wait_until(lambda: mistakes(job), job.key, inventory.patience(timeout)), jobs)
    if found := [mistake for result in results for mistake in result]:
        raise KubeupError(f"No machine was changed:\n{ConfigError(found)}")


def start(jobs: list[Installation], timeout: float) -> None:
    """Control planes first: a worker's API stays silent until one of them is up."""

    def give_config(job: Installation) -> None:
        tried = False

        def attempt() -> None:
            nonlocal tried
            if not tried or job.node.state() is State.MAINTENANCE:  # else only the reply was lost
                tried = True
                job.node.install(job.config, job.settings.fingerprint)

        try:
            wait_until(attempt, f"{job.key} to take its config", inventory.patience(timeout))
        except cli.Refused as refusal:
            raise KubeupError(f"{job.key} refuses its config: {refusal}") from None

    for role in ("controlplane", "worker"):
        if batch := [job for job in jobs if job.settings.role == role]:
            progress(f"installing {some([job.key for job in batch])}")
            each(give_config, batch)


def follow(members: Mapping[str, Node], timeout: float) -> None:
    """Waits until each has installed and answers as a member at its own address."""
    waiting = dict(members)

    def stage(node: Node) -> str:
        with suppress(NotYet):
            if node.state() is State.OURS:
                return str(node.get("machinestatus")[0].get("machine", {}).get("stage"))
        return "silent"

    def arrived() -> None:
        for name, now in zip(list(waiting), each(stage, list(waiting.values()), threads=128), strict=True):
            if now in ("booting", "running"):
                del waiting[name]
        if waiting:
            names = some([f"{name} ({node.address})" for name, node in waiting.items()], 3)
            raise NotYet(
                f"{len(members) - len(waiting)} of {len(members)} are up; if it lasts, see the console of "
                f"{names}"
            )

    wait_until(arrived, "machines to install", timeout)
