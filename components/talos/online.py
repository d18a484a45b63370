"""`kubeup check --online` for Talos."""

from collections.abc import Iterator

from kubeup.errors import KubeupError
from kubeup.rollout import each
from kubeup.talos import install
from kubeup.talos.config import TalosConfig
from kubeup.talosctl import cli, releases
from kubeup.talosctl.keys import Keys
from kubeup.talosctl.node import Node, State
from kubeup.topologies import Finding


def _talosctl(config: TalosConfig) -> Finding:
    version = cli.version()
    return Finding(
        "talosctl", version, None if releases.minor(version) >= releases.minor(config.talos) else cli.INSTALL
    )


def _machine(config: TalosConfig, keys: Keys | None, name: str) -> list[Finding]:
    node = config.machines[name]
    addresses = list(dict.fromkeys(filter(None, (node.address, node.maintenance_address))))
    for address in addresses:
        state = Node(address, keys).state()
        if state is State.MAINTENANCE:
            try:
                problems = install.misfits(node, *Node(address).get(*install.HARDWARE))
            except KubeupError as error:
                return [Finding(name, str(error), "try again")]
            wrong = [Finding(name, f"its {key} does not fit", text) for key, text in problems]
            return wrong or [Finding(name, f"{address} {state.value}; its disk and links fit")]
        if state is State.FOREIGN and keys:
            return [Finding(name, f"{address} {state.value}", "correct the address, or the stack's keys")]
        if state is not State.SILENT:  # whose it is, only the keys in the stack's state can tell
            return [Finding(name, f"{address} is installed; `kubeup status` says more")]
    return [
        Finding(
            name, f"no answer at {' or '.join(addresses)}", "boot it into Talos, and allow TCP port 50000"
        )
    ]


def findings(config: TalosConfig) -> Iterator[Finding]:
    yield _talosctl(config)
    keys = Keys(config.keys.get_secret_value()) if config.keys else None
    for found in each(lambda name: _machine(config, keys, name), list(config.machines), threads=128):
        yield from found
