"""The steps of a Talos cluster. Their names are saved in users' state."""

import hashlib
import json
from datetime import timedelta
from pathlib import Path
from typing import Any

import yaml

from kubeup import pki
from kubeup.kube import kubeconfig
from kubeup.step import edits
from kubeup.step.call import Call
from kubeup.talosctl import machineconfig
from kubeup.talosctl.keys import Keys

# Most steps need neither pydantic nor gRPC.
lazy from kubeup.config.load import from_given
lazy from kubeup.talos import inventory, removal
lazy from kubeup.talos.config import TalosConfig
lazy from kubeup.talos.converge import Desired
lazy from kubeup.talos.converge import converge as converge_machines
lazy from kubeup.talos.render import Renderer
lazy from kubeup.talosctl.node import api_url

_YEAR = timedelta(days=365)


def _digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def keys(call: Call) -> dict[str, Any]:
    """Made once, and never replaced."""
    return call.previous or {"keys": call.secrets.get("keys") or Keys.generate().text}


def templates(call: Call) -> dict[str, Any]:
    """Kept until the format changes, so that another talosctl changes no config."""
    name, config_format = call.settings["name"], call.settings["configFormat"]
    made_for = _digest(name, config_format, call.secrets["keys"])
    if call.previous and call.previous["for"] == made_for:
        return call.previous
    bundle = Keys(call.secrets["keys"])
    return {"for": made_for} | {
        r: machineconfig.template(bundle, name, r, config_format) for r in machineconfig.ROLES
    }


def record_machines(call: Call) -> dict[str, Any]:
    previous, declared = call.previous or {}, inventory.declared(call.settings["nodes"])
    found = inventory.updated(declared, previous, Keys(call.secrets["keys"]), call.settings["timeout"])
    # A new endpoint voids every service account token, so the default one stays for as long as it can.
    candidates = [api_url(entry.address) for entry in declared if entry.control_plane]
    default = previous["endpoint"] if previous.get("endpoint") in candidates else candidates[0]
    owner = previous.get("owner") or call.settings["owner"]
    return found | {"endpoint": call.settings["endpoint"] or default, "owner": owner} | edits.count(call)


def reset_machines(call: Call) -> None:
    if call.settings["onDestroy"] == "reset" and (saved := call.previous):
        declared, former = inventory.entries(saved["declared"]), inventory.entries(saved["former"])
        removal.destroy(
            declared, former, Keys(call.secrets["keys"]), saved["owner"], call.settings["timeout"]
        )


def desired(call: Call) -> Desired:
    """What a call of `converge` asks for."""
    given = {"topology": "talos", **call.settings["cluster"], "nodes": call.settings["nodes"]}
    config, saved = from_given(given, Path.cwd()).config, call.secrets["machines"]
    assert isinstance(config, TalosConfig)
    renderer = Renderer(
        config, call.secrets["templates"], call.secrets["patches"], saved["endpoint"], saved["owner"]
    )
    return Desired(
        config, Keys(call.secrets["keys"]), renderer, saved["endpoint"], inventory.entries(saved["declared"])
    )


def converge(call: Call) -> dict[str, Any]:
    wanted, machines = desired(call), call.secrets["machines"]
    removed = call.previous and call.previous["machines"] == machines["edits"]
    converge_machines(wanted, [] if removed else inventory.entries(machines["former"]), call.previous)
    hostnames = [entry.hostname for entry in wanted.declared]
    return {"hostnames": hostnames, "kubernetes": wanted.config.kubernetes, "machines": machines["edits"]}


def credentials(call: Call) -> dict[str, Any]:
    bundle, name = Keys(call.secrets["keys"]), call.settings["name"]
    ca = bundle.authority("k8s")
    admin = pki.client(ca, "admin", ["system:masters"], _YEAR)
    return {
        "kubeconfig": yaml.safe_dump(kubeconfig.document(name, call.settings["endpoint"], ca["crt"], admin)),
        # Never the VIP, which is gone when etcd is.
        "talosconfig": bundle.talosconfig(name, call.settings["controlPlanes"], _YEAR),
    }
