"""Works out the stack that describes a cluster made by talos-bootstrap, as it runs now."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kubeup.config.load import from_given
from kubeup.errors import KubeupError, NotYet
from kubeup.kube import nodes
from kubeup.kube.client import Kube
from kubeup.rollout import each
from kubeup.step.wait import some
from kubeup.talos import discovery, render
from kubeup.talos.config import TalosConfig
from kubeup.talos.validate import offline_renderer, validate
from kubeup.talosctl import cli, documents, machineconfig, releases
from kubeup.talosctl.keys import Keys
from kubeup.talosctl.node import Facts, Node, State
from kubeup.versions import numbers

MAX_CHARACTERS = 2**16
_VARIABLES = ("BOOTSTRAP_ETCD", "CLUSTER_NAME", "KUBERNETES_API_ENDPOINT", "VIP_ADDRESS")
_PATCH_FILES = {
    "patches": "patch.yaml",
    "controlPlanePatches": "patch-controlplane.yaml",
    "workerPatches": "patch-worker.yaml",
}


@dataclass(frozen=True)
class Adoption:
    settings: dict[str, Any]  # by stack key
    keys: Keys
    notes: list[str]


def parse_conf(text: str) -> dict[str, str]:
    """cluster.conf looks like shell, but the script only reads it as KEY=value lines, and so do we."""
    found: dict[str, str] = {}
    for number, line in enumerate(re.split(r"\r\n?|\n", text.removeprefix("\ufeff")), 1):
        key, equals, rest = (part.strip() for part in line.strip().removeprefix("export ").partition("="))
        if not equals or key.upper() not in _VARIABLES:
            continue
        value, after = rest.split(" #")[0].strip(), ""
        if rest[:1] in ("'", '"'):
            value, closed, after = rest[1:].partition(rest[0])
            if not closed or after.strip()[:1] not in ("", "#"):
                raise KubeupError(
                    f"cluster.conf, line {number}: the quotes around {key} do not match; correct them"
                )
        if found.setdefault(key.upper(), value.strip()) != value.strip():
            raise KubeupError(f"cluster.conf, line {number}: {key} is set twice; keep one")
    if missing := [key for key in ("CLUSTER_NAME", "KUBERNETES_API_ENDPOINT") if not found.get(key)]:
        raise KubeupError(
            f"cluster.conf has no {' and no '.join(missing)}; talos-bootstrap writes both after an install"
        )
    if found.get("BOOTSTRAP_ETCD", "").lower() not in ("", "true", "false"):
        raise KubeupError("cluster.conf: BOOTSTRAP_ETCD must be true or false")
    return found


def _read(file: Path) -> str:
    try:
        with file.open(encoding="utf-8") as opened:
            text = opened.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise KubeupError(
            f"{file}: {error.strerror}; give the folder in which talos-bootstrap was run"
        ) from None
    except UnicodeError:
        raise KubeupError(f"{file} is not UTF-8 text; save it as UTF-8") from None
    if len(text) > MAX_CHARACTERS:
        raise KubeupError(f"{file} is over 64 KiB, so talos-bootstrap did not write it")
    return text


def _addresses(endpoint: str, keys: Keys) -> list[str]:
    try:
        found = nodes.by_name(Kube.as_admin(endpoint.rstrip("/"), keys.authority("k8s"))).values()
    except NotYet as error:
        raise KubeupError(f"{error}, so it cannot list the nodes; name every one with -n ADDRESS") from None
    return [
        next(a["address"] for a in node["status"]["addresses"] if a["type"] == "InternalIP") for node in found
    ]


def _examine(node: Node) -> tuple[Facts, dict[str, Any]]:
    if (state := node.state()) is not State.OURS:
        raise KubeupError(f"{node.address} {state.value}; bring it back, or name the nodes to adopt with -n")
    facts, network = node.facts(), discovery.inspect(node, state).network
    config = documents.parse(facts.config)
    written = set(documents.settings(config).values())  # the rest came from DHCP, or is a default
    settings = {"role": str(documents.find(config, "machine", "type")).replace("init", "controlplane")}
    selector = documents.find(config, "machine", "install", "diskSelector")
    disk = (
        {str(k): str(v) for k, v in selector.items()}
        if selector
        else str(documents.find(config, "machine", "install", "disk"))
    )
    for key in ("addresses", "nameservers"):
        network[key] = [value for value in network.get(key, []) if value in written]
    if not network["addresses"] and "vlans" not in network:
        network |= {"maintenanceAddress": node.address, "gateway": None}
    return facts, settings | {"disk": disk} | {key: value for key, value in network.items() if value}


def _config(settings: dict[str, Any], root: Path) -> TalosConfig:
    config = from_given(settings, root).config
    assert isinstance(config, TalosConfig)
    return config


def _differences(config: TalosConfig, keys: Keys, running: dict[str, Facts]) -> dict[str, list[str]]:
    templates = render.templates(keys, config.name, config.config_format)
    renderer = render.Renderer(
        config, templates, render.patch_texts(config), render.offline_endpoint(config), ""
    )
    found = {}
    for name, facts in running.items():
        old, new = (documents.settings(c) for c in (documents.parse(facts.config), renderer.render(name)))
        old, new = ({path: value for path, value in s.items() if value not in ("", "0")} for s in (old, new))
        found[name] = [path for path in documents.changed(old, new) if render.OWNER not in path]
    return found


def _closest_format(
    settings: dict[str, Any], root: Path, keys: Keys, running: dict[str, Facts]
) -> tuple[str, dict[str, list[str]]]:
    """No config says which format it is in, so try each."""
    newest = min(releases.minor(version) for version in (cli.version(), *(f.talos for f in running.values())))
    results, failure = {}, KubeupError("the nodes run a Talos older than 1.8; upgrade them first")
    for candidate in reversed([name for name in releases.FORMATS if releases.minor(name) <= newest]):
        try:
            results[candidate] = _differences(
                _config(settings | {"configFormat": candidate}, root), keys, running
            )
        except cli.Refused as refusal:
            failure = KubeupError(f"talosctl refuses the folder's patches: {refusal}")
    if not results:
        raise failure

    def cost(candidate: str) -> tuple[int, int]:
        paths = [path for paths in results[candidate].values() for path in paths]
        return sum(map(documents.needs_reboot, paths)), len(paths)

    best = min(results, key=cost)
    return best, results[best]


def adopt(folder: Path, root: Path, addresses: Sequence[str]) -> Adoption:
    """Reads the folder and the nodes, and changes neither."""
    conf, keys = parse_conf(_read(folder / "cluster.conf")), Keys.checked(_read(folder / "secrets.yaml"))
    endpoint = conf["KUBERNETES_API_ENDPOINT"]
    found = each(lambda address: _examine(Node(address, keys)), addresses or _addresses(endpoint, keys))
    running = {facts.hostname: facts for facts, _ in found}
    versions = {
        v for f in running.values() for v in machineconfig.kubernetes_versions(documents.parse(f.config))
    }
    if len(versions) != 1:
        raise KubeupError(
            f"the nodes run Kubernetes {some(sorted(versions))}; level them with `talosctl upgrade-k8s`"
        )

    name = re.sub(r"[^a-z0-9]+", "-", conf["CLUSTER_NAME"].lower())[:63].strip("-") or "talos"
    settings: dict[str, Any] = {
        "topology": "talos",
        "name": name,
        "talos": max((facts.talos for facts in running.values()), key=numbers),
        "configFormat": releases.FORMATS[0],
        "kubernetes": versions.pop(),
        "endpoint": endpoint,
        **({"vip": conf["VIP_ADDRESS"]} if conf.get("VIP_ADDRESS") else {}),
        **{
            key: [os.path.relpath(folder / file, root)]
            for key, file in _PATCH_FILES.items()
            if (folder / file).exists()
        },
        "nodes": {facts.hostname: node for facts, node in found},
    }
    if name != conf["CLUSTER_NAME"]:
        settings.setdefault("patches", []).append({"cluster": {"clusterName": conf["CLUSTER_NAME"]}})
    _subtract_patches(settings, _config(settings, root), running)

    settings["configFormat"], differences = _closest_format(settings, root, keys, running)
    if rebooting := {
        n: needed
        for n, paths in differences.items()
        if (needed := list(filter(documents.needs_reboot, paths)))
    }:
        lines = [f"  {node}: {some(paths)}" for node, paths in rebooting.items()]
        raise KubeupError(
            "\n".join(["The first `up` would reboot these nodes; make the patch files match them:", *lines])
        )
    config = _config(settings, root)
    validate(config)
    notes = [
        f"{node}: the first `up` will change, live: {some(paths, 20)}"
        for node, paths in differences.items()
        if paths
    ]
    if _would_upgrade(config, running):
        settings["upgrade"] = {"configOnly": True}
        notes.append(
            "Not every node runs the same Talos, so upgrade.configOnly is set; remove it to level them."
        )
    if conf.get("BOOTSTRAP_ETCD", "").lower() == "true":
        notes.append("BOOTSTRAP_ETCD is true: `up` will start etcd only if no control plane has its data.")
    return Adoption(settings, keys, notes)


def _subtract_patches(settings: dict[str, Any], config: TalosConfig, running: dict[str, Facts]) -> None:
    """Lists add up, so a node must not repeat what the patch files give it."""
    for name, node in settings["nodes"].items():
        texts = [text for _, text in render.patch_texts(config)[node["role"]]]
        patched = {
            path: value for text in texts for path, value in documents.settings(documents.parse(text)).items()
        }
        given = {value for path, value in patched.items() if "nameservers" in path}
        if own := [server for server in node.pop("nameservers", []) if server not in given]:
            node["nameservers"] = own
        if running[name].schematic and "machine.install.image" not in patched:
            node["schematic"] = running[name].schematic
    if (
        len(schematics := {node.get("schematic") for node in settings["nodes"].values()}) == 1
        and None not in schematics
    ):
        settings["schematic"] = schematics.pop()
        for node in settings["nodes"].values():
            del node["schematic"]


def _would_upgrade(config: TalosConfig, running: dict[str, Facts]) -> bool:
    renderer = offline_renderer(config)
    images = {name: documents.find(renderer.render(name), "machine", "install", "image") for name in running}
    return not all(releases.delivers(images[name], f.talos, f.schematic) for name, f in running.items())
