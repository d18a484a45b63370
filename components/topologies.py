"""What a topology provides, and where. Each part is imported only when it is used.

In `kubeup.<topology>`:

| Module     | Name       | Signature                                                                   |
|------------|------------|-----------------------------------------------------------------------------|
| `validate` | `validate` | `(config) -> None`: deeper offline checks; raises ConfigError. Optional     |
| `effects`  | `effects`  | `(old: config or None, new: config) -> list[Effect]`. Pure                  |
| `effects`  | `rendered` | `(config) -> dict[str, str]`: what machines receive, by title; no secrets   |
| `rules`    | `facts`    | `(config) -> dict`: what the guard saves                                    |
| `rules`    | `refusals` | `(old_facts, new_facts) -> Iterable[tuple[str, str]]`: key and reason. Pure |
| `status`   | `status`   | `(stack: Stack) -> Status`                                                  |
| `online`   | `findings` | `(config) -> Iterable[Finding]`                                             |
| `ssh`      | `ssh`      | `(stack: Stack, node: str, command: list[str]) -> int`. Optional            |
| `keys`     | `export`   | `(stack: Stack) -> str`: the cluster's keys, as a file. Optional            |
| `keys`     | `checked`  | `(text: str) -> str`: that file as the value of `kubeup:keys`               |

Its component takes `(name, config, opts)`, and has `outputs` (by name) and `done` (its last resource).
"""

from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import kubeup
from kubeup.errors import KubeupError
lazy from kubeup.config.model import ClusterConfig

_CLASSES = {
    "gce": ("GceConfig", "GceCluster"),
    "talos": ("TalosConfig", "TalosCluster"),
    "ack": ("AckConfig", "AckNodes"),
}
NAMES = tuple(_CLASSES)


@dataclass(frozen=True)
class Effect:
    """What a change does, in the operator's words: "pool web", "6 nodes drained and replaced"."""

    subject: str
    text: str
    loses_data: bool = False
    opens_to_world: bool = False


@dataclass(frozen=True)
class Machine:
    name: str
    role: str
    address: str
    versions: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)  # none means healthy
    drift: list[str] = field(default_factory=list)  # how it differs from the last `up`


@dataclass(frozen=True)
class Status:
    machines: list[Machine]
    certificates: dict[str, str] = field(default_factory=dict)  # name to expiry, in ISO 8601
    problems: list[str] = field(default_factory=list)  # those of no single machine


@dataclass(frozen=True)
class Finding:
    """One result of `kubeup check --online`. It failed if it has a fix."""

    subject: str
    text: str
    fix: str | None = None


def model(topology: str) -> type[ClusterConfig]:
    found: type[ClusterConfig] = getattr(kubeup, _CLASSES[topology][0])
    return found


def component(topology: str) -> Any:
    return getattr(kubeup, _CLASSES[topology][1])


def provides(topology: str, module: str) -> bool:
    return find_spec(f"kubeup.{topology}.{module}") is not None


def part(topology: str, module: str) -> Any:
    if not provides(topology, module):
        raise KubeupError(f"a stack with topology {topology} has no {module}")
    return import_module(f"kubeup.{topology}.{module}")
