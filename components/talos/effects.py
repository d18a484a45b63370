"""What an edit does to each node, in the operator's words."""

from collections.abc import Iterator

from kubeup.step.wait import some
from kubeup.talos import inputs, render
from kubeup.talos.config import TalosConfig
from kubeup.talos.settings import TalosNode
from kubeup.talosctl import documents, releases
from kubeup.talosctl.node import api_url
from kubeup.topologies import Effect

_MOST_NAMED = 8  # more nodes than this with the same effect share a line


def _settings(config: TalosConfig, node: TalosNode) -> dict[str, str]:
    patched = inputs.shown([*config.role_patches(node.role).values(), *node.patches])
    own = documents.settings(render.own_settings(config, node, config.name))
    hidden = sum(not patch.sets for patch in (*config.role_patches(node.role).values(), *node.patches))
    shared = {
        "cluster.controlPlane.endpoint": render.chosen_endpoint(config) or "",
        "secret patches": str(hidden),
    }
    return patched | own | shared | {f"label {key}": value for key, value in node.labels.items()}


def _changes(old: TalosConfig, before: TalosNode, new: TalosConfig, node: TalosNode) -> Iterator[str]:
    paths = documents.changed(_settings(old, before), _settings(new, node))
    # The formats differ in `machine.features` only across v1.12.
    reformats = (releases.minor(old.config_format) < 12) != (releases.minor(new.config_format) < 12)
    reboots = reformats or any(map(documents.needs_reboot, paths))
    new_image = (old.talos, before.schematic or old.schematic) != (new.talos, node.schematic or new.schematic)
    upgrades = (new_image or old.upgrade.config_only) and not new.upgrade.config_only
    if before.hostname != node.hostname:
        yield f"drained and renamed from {before.hostname}"
    if before.address != node.address:
        yield f"moved from {before.address} to {node.address}"
    if paths or (new_image and not upgrades) or old.config_format != new.config_format:
        may = ", reboot if a secret patch needs it" if "secret patches" in paths else " live"
        yield "config applied" + (", reboot" if reboots and not upgrades else "" if upgrades else may)
    if upgrades:
        target = (
            f"Talos {new.talos}"
            if old.talos != new.talos
            else "its schematic"
            if new_image
            else f"Talos {new.talos} if it lags"
        )
        yield f"drained and upgraded to {target}, reboot"


def _pairs(old: TalosConfig, new: TalosConfig) -> dict[str, str]:
    """The old key of each node that stays: by hostname, else by address, as `up` finds its machine."""
    hostnames = {node.hostname for node in new.machines.values()}
    by_name = {node.hostname: key for key, node in old.machines.items()}
    by_address = {node.address: key for key, node in old.machines.items() if node.hostname not in hostnames}
    found = {
        key: by_name.get(node.hostname)
        or by_address.get(node.address)
        or by_address.get(node.maintenance_address or "")
        for key, node in new.machines.items()
    }
    return {key: before for key, before in found.items() if before}


def effects(old: TalosConfig | None, new: TalosConfig) -> list[Effect]:
    pairs = _pairs(old, new) if old else {}
    by_text: dict[tuple[str, bool], list[str]] = {}
    for key, node in new.machines.items():
        if old and key in pairs:
            text, loses = "; ".join(_changes(old, old.machines[pairs[key]], new, node)), False
        else:
            text = f"installed as {node.role}" + (", erasing whatever its disk holds" * node.overwrite_disk)
            loses = node.overwrite_disk
        if text:
            by_text.setdefault((text, loses), []).append(key)
    staying = set(pairs.values())
    for key, node in old.machines.items() if old else ():
        if key not in staying:
            wiped = f", wiping {', '.join(map(str, node.wipe_disks))}" if node.wipe_disks else ""
            by_text.setdefault((f"reset{wiped}", True), []).append(key)
    found = [
        Effect(subject, text, loses_data=loses)
        for (text, loses), keys in by_text.items()
        for subject in (keys if len(keys) <= _MOST_NAMED else [some(keys)])
    ]
    return found + list(_cluster_effects(old, new)) if old else found


def _cluster_effects(old: TalosConfig, new: TalosConfig) -> Iterator[Effect]:
    if old.kubernetes != new.kubernetes:
        yield Effect("Kubernetes", f"upgraded from {old.kubernetes} to {new.kubernetes}, one node at a time")
    before, still = render.offline_endpoint(old), [api_url(n.address) for n in new.control_planes.values()]
    now = render.chosen_endpoint(new) or (before if before in still else still[0])
    if now != before:
        yield Effect("endpoint", f"moves to {now}; pods' API tokens are void until they renew or restart")
    if old.on_destroy != new.on_destroy:
        yield Effect(
            "destroy",
            "will reset every node" if new.on_destroy == "reset" else "will leave the nodes running",
        )
    if old.reconcile != new.reconcile:
        yield Effect("every node", "examined, and any drift undone")


def rendered(config: TalosConfig) -> dict[str, str]:
    """kubeup's part of each machine config. The rest is Talos's defaults and the keys."""
    found = {}
    for key, node in config.machines.items():
        patched = inputs.shown([*config.role_patches(node.role).values(), *node.patches])
        versions = {
            "configFormat": config.config_format,
            "installer": releases.installer(config.talos, node.schematic or config.schematic),
            "kubernetes": config.kubernetes,
        }
        notes = "".join(
            f"# {path}: {' '.join(value.split())}\n" for path, value in (versions | patched).items()
        )
        found[f"node {key}"] = notes + documents.dump(render.own_settings(config, node, config.name))
    return found
