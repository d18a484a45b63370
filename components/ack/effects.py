"""What an edit does to the hosts, in the operator's words."""

import json
from collections.abc import Iterator

from pydantic.alias_generators import to_camel

from kubeup.ack.command import Flags
from kubeup.ack.config import AckConfig, Host
from kubeup.ack.flags import flags_for
from kubeup.ack.job import JOIN_KEYS, variables
from kubeup.topologies import Effect


def _former_name(old: AckConfig, new: AckConfig, name: str) -> str | None:
    """A guess from the files. `up` goes by the instance ID."""
    host = new.hosts[name]
    for former, was in old.hosts.items():
        if former not in new.hosts and (was.host_key == host.host_key or was.address == host.address):
            return former
    return None


def _harms(host: Host) -> list[str]:
    harms = {"a data disk is formatted": host.format_disk, "any node on it is wiped": host.take_over}
    return [text for text, happens in harms.items() if happens]


def _attached(name: str, host: Host) -> Effect:
    swap = ["swap turned off"] if host.disable_swap else []
    return Effect(
        f"host {name}", "; ".join(["attached", *swap, *_harms(host)]), loses_data=bool(_harms(host))
    )


def _detached(name: str, new: AckConfig) -> Effect:
    how = "drained, detached and cleaned" if new.drain else "detached without a drain, and cleaned"
    rest = "; without credentials, its node is left to remove in the console" if new.attach_command else ""
    return Effect(f"host {name}", f"{how}; the instance is kept{rest}")


def _edited(old: AckConfig, former: str, new: AckConfig, name: str) -> Iterator[Effect]:
    was, host, subject = old.host(former), new.host(name), f"host {name}"
    if former != name:
        yield Effect(subject, f"renamed from {former}; nothing is detached")
    if was.host_key != host.host_key:
        text = "new host key; if it is another machine, that one is attached and the old one detached"
        yield Effect(subject, "; ".join([text, *_harms(host)]), loses_data=bool(_harms(host)))
    elif (was.address, was.port, was.user) != (host.address, host.port, host.user):
        yield Effect(
            subject, f"reached as {host.user} at {host.address} port {host.port}; nothing is detached"
        )
    if was.labels != host.labels:
        yield Effect(subject, "labels changed on the live node")
    if was.instance_id != host.instance_id and host.take_over:
        yield Effect(subject, "wiped and attached under the new instanceId", loses_data=True)
    elif was.instance_id != host.instance_id:
        yield Effect(subject, "refused if it has joined: its instanceId changes")
    changed = [
        to_camel(key) for key in JOIN_KEYS if (getattr(was, key) or None) != (getattr(host, key) or None)
    ]
    if old.node_pool_id and new.node_pool_id and old.node_pool_id != new.node_pool_id:
        changed.append("nodePoolId")
    if changed and new.allow_rejoin:
        text = f"{'drained, ' * new.drain}detached and attached again for {', '.join(changed)}"
        disk = "; a data disk is formatted" if host.format_disk else ""
        yield Effect(subject, f"{text}, {new.max_unavailable} at a time{disk}", loses_data=bool(disk))
    elif changed:
        yield Effect(
            subject, f"refused if it has joined: changing {', '.join(changed)} needs allowRejoin: true"
        )


def effects(old: AckConfig | None, new: AckConfig) -> list[Effect]:
    found: list[Effect] = []
    kept = set()
    for name in new.hosts:
        former = old and (name if name in old.hosts else _former_name(old, new, name))
        if old and former and former not in kept:
            kept.add(former)
            found += _edited(old, former, new, name)
        else:
            found.append(_attached(name, new.host(name)))
    found += [_detached(name, new) for name in (old.hosts if old else ()) if name not in kept]
    if old and old.reconcile != new.reconcile:
        found.append(
            Effect("all hosts", "checked; labels are restored, and a host that left is attached again")
        )
    if new.endpoints.allow_http and not (old and old.endpoints.allow_http):
        found.append(Effect("endpoints", "tokens travel over plain HTTP"))
    return found


def rendered(config: AckConfig) -> dict[str, str]:
    """What the stack adds to the attach command, which is secret."""
    texts = {}
    for name in config.hosts:
        host = config.host(name)
        flags = flags_for(config, host, Flags())
        arguments = [f"{flag} {json.dumps(value)}" if value else flag for flag, value in flags.pairs]
        environment = [f"{key}={value}" for key, value in sorted(variables(config, host, flags).items())]
        texts[f"host {name}: kubernetes.sh"] = "".join(f"{line}\n" for line in arguments + environment)
    return texts
