"""The arguments that one host's kubernetes.sh gets: the attach command's, then the stack's."""

import base64
import json
from collections.abc import Iterator

from kubeup.ack.command import DISK_FLAGS, Flags, read_flags
from kubeup.config.fields import split_taint
lazy from kubeup.ack.config import AckConfig, Host


def _listed(flags: Flags, flag: str) -> list[str]:
    return [item for item in flags[flag].split(",") if item]


def flags_for(config: AckConfig, host: Host, command: Flags) -> Flags:
    extra = read_flags(host.extra_args or [])
    own = {
        "--runtime": host.runtime,
        "--runtime-version": host.runtime_version,
        "--node-name-mode": host.node_name_mode,
        "--ip-stack": host.ip_stack,
        "--instance-id": host.instance_id,
        "--instance-type": host.instance_type,
        "--instance-metadata": host.instance_metadata,
    }
    if host.node_config is not None:
        text = json.dumps(host.node_config, sort_keys=True, separators=(",", ":"))
        own["--node-config"] = base64.b64encode(text.encode()).decode()
    if host.node_type != "ecs":
        own[f"--is-{host.node_type}-node"] = "true"
    if host.node_type != "ecs" or (command + extra).node_type():
        own["--region-id"] = config.region
    # The last repeat of a flag wins, so ours must carry the node pool's labels and taints too.
    if host.labels:
        pool = [
            item for item in _listed(command + extra, "--labels") if item.split("=")[0] not in host.labels
        ]
        own["--labels"] = ",".join(pool + [f"{key}={value}" for key, value in sorted(host.labels.items())])
    if host.taints:
        taints = [taint for taint in _listed(command + extra, "--taints") if ":" in taint] + host.taints
        own["--taints"] = ",".join({split_taint(taint)[::2]: taint for taint in taints}.values())
    given = {flag: value for flag, value in own.items() if value}
    if host.runtime and command["--runtime"] not in ("", host.runtime):
        # The pool's version is that of another runtime.
        command = command.without("--runtime-version", "--docker-version")
    return (command + extra).without("--kube-version", *given) + Flags(tuple(given.items()))


def flag_mistakes(config: AckConfig, host: Host, command: Flags) -> Iterator[tuple[str, str]]:
    """By the host's key."""
    flags = flags_for(config, host, command)
    if not host.format_disk and (risky := [flag for flag in DISK_FLAGS if flag in flags]):
        yield (
            "formatDisk",
            f"is not set, but {risky[0]} in the attach command or extraArgs may format a data disk; "
            "remove that flag, or set formatDisk: true",
        )
    kind = flags.node_type()
    if kind and not flags["--instance-id"]:
        yield (
            "instanceId",
            f"is required for a {kind} node, which has no metadata service; copy it from the console",
        )
    elif kind and flags["--instance-id"] != flags["--instance-id"].lower():
        yield (
            "instanceId",
            f"has capitals in the attach command, which a {kind} node's ID may not; set it here",
        )
    elif not kind and host.instance_id:
        yield "instanceId", "is only for Lingjun and bmcp nodes; remove it, or set nodeType"
    if kind == "lingjun" and not flags["--instance-type"]:
        yield "instanceType", "is required for a Lingjun node; copy it from the console"
    if host.runtime and command["--runtime"] not in ("", host.runtime) and not flags["--runtime-version"]:
        yield "runtimeVersion", "is required when the runtime is not the node pool's; add it"
