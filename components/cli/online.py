"""`kubeup check --online`."""

import shutil
import subprocess
from itertools import chain

import click

from kubeup import topologies
from kubeup.cli.stack import Stack
from kubeup.config.load import Settings
from kubeup.config.stackfile import RawConfig
from kubeup.errors import KubeupError
from kubeup.topologies import Finding
from kubeup.versions import numbers

_OLDEST_PULUMI = "3.125.0"


def _pulumi() -> Finding:
    fix = f"install {_OLDEST_PULUMI} or later: https://www.pulumi.com/docs/install/"
    if not shutil.which("pulumi"):
        return Finding("pulumi", "not on PATH", fix)
    version = subprocess.run(["pulumi", "version"], text=True, capture_output=True).stdout.strip()
    return Finding(
        "pulumi", version, None if version and numbers(version) >= numbers(_OLDEST_PULUMI) else fix
    )


def examine(raw: RawConfig, settings: Settings) -> None:
    """Prints each finding as it comes, and fails if any has a fix."""
    if raw.secret_keys:  # credentials among them, which only Pulumi can decrypt
        settings = Stack(raw.stack, raw.root).settings
    failures = 0
    for finding in chain([_pulumi()], topologies.part(settings.topology, "online").findings(settings.config)):
        click.echo(f"{'FAIL' if finding.fix else 'ok':4}  {finding.subject}: {finding.text}", err=True)
        if finding.fix:
            failures += 1
            click.echo(f"      fix: {finding.fix}", err=True)
    if failures:
        raise KubeupError(f"{failures} of the online checks failed")
