"""The Pulumi program: stack config in, one topology's component and its outputs out."""

import gc
import json
import os
import sys
from pathlib import Path
from typing import Any

import pulumi

from kubeup import topologies
from kubeup.config.load import Settings, load
from kubeup.config.stackfile import RawConfig
from kubeup.errors import KubeupError
from kubeup.step import identity
from kubeup.step.resource import Step, guard

# Tells the Python language host that the error has been reported, so that it adds nothing.
_EXIT_AFTER_MESSAGE = 32


def _raw_config() -> RawConfig:
    # pulumi.Config cannot list keys, and a misspelt one must not pass unnoticed.
    return RawConfig(
        stack=pulumi.get_stack(),
        values=json.loads(os.environ.get("PULUMI_CONFIG", "{}")),
        secret_keys=frozenset(json.loads(os.environ.get("PULUMI_CONFIG_SECRET_KEYS", "[]"))),
        root=Path.cwd(),
    )


def _declare(settings: Settings) -> dict[str, Any]:
    # Outside the component, whose own guard would vanish with it when the topology changes.
    same_topology = guard("topology", identity.RULES, {"topology": settings.topology})
    cluster = topologies.component(settings.topology)(
        "cluster", settings.config, pulumi.ResourceOptions(depends_on=[same_topology])
    )
    # Saved last, so it holds the settings of the last `up` that finished.
    Step(identity.APPLIED, settings=settings.given(), opts=pulumi.ResourceOptions(depends_on=[cluster.done]))
    outputs: dict[str, Any] = cluster.outputs
    return outputs


def run() -> None:
    gc.disable()  # importing the SDKs makes many objects and no garbage
    try:
        outputs = _declare(load(_raw_config()))
    except KubeupError as error:
        pulumi.log.error(str(error))
        sys.exit(_EXIT_AFTER_MESSAGE)
    finally:
        gc.freeze()
        gc.enable()
    for name, value in outputs.items():
        pulumi.export(name, value)
