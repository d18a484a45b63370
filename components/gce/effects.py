"""What a change of settings does to a GCE cluster, in the operator's words."""

from collections.abc import Iterator
from ipaddress import IPv4Network, collapse_addresses

import yaml

from kubeup.gce import boot, kubeadm, plan
from kubeup.gce.addons import render
from kubeup.gce.config import GceConfig, Pool
from kubeup.gce.openings import Opening, openings
from kubeup.gce.talos import effects as talos
from kubeup.gce.talos import plan as talos_plan
from kubeup.step.wait import some
from kubeup.topologies import Effect

_WORLD = 2**24  # public addresses: a /8, however it is split up


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _size(pool: Pool) -> str:
    return f"{pool.smallest} to {pool.largest} nodes" if pool.autoscale else _count(pool.largest, "node")


def _build(config: GceConfig) -> dict[str, str]:
    """By its folder's name: the build's files are not in the repository."""
    return {"kubelet": config.release} if config.release else {}


def _pool_digest(config: GceConfig, name: str) -> str:
    return (
        talos_plan.pool_digest(config, name) if config.os else boot.pool_digest(config, name, _build(config))
    )


def _masters(old: GceConfig, new: GceConfig) -> Iterator[Effect]:
    before, after = old.masters, new.masters
    pace = "one at a time" if before.count > 1 else "with the API down meanwhile"
    if new.restore and new.restore != old.restore:
        yield Effect("cluster", f"all data replaced by the snapshot {new.restore}", loses_data=True)
    if old.kubernetes != new.kubernetes:
        upgrade = f"{before.count} upgraded in place from {old.kubernetes} to {new.kubernetes}"
        yield Effect("masters", f"etcd snapshot, then {upgrade}, {pace}")
    elif boot.control_plane_digest(old, _build(old)) != boot.control_plane_digest(new, _build(new)):
        yield Effect("masters", f"{before.count} control planes restarted, {pace}")
    if (before.image, before.disk_type, before.disk_size) != (after.image, after.disk_type, after.disk_size):
        yield Effect("masters", f"{_count(before.count, 'VM')} replaced on the same etcd disks, {pace}")
    elif (before.machine_type, before.secure_boot) != (after.machine_type, after.secure_boot):
        yield Effect("masters", f"{_count(before.count, 'VM')} restarted as {after.machine_type}, {pace}")
    if after.count > before.count:
        yield Effect("masters", f"{after.count - before.count} added to etcd, behind the same endpoint")
    if after.etcd_disk_size > before.etcd_disk_size:
        yield Effect("masters", f"etcd disks grown to {after.etcd_disk_size} GB")
    if new.backups.keep < old.backups.keep:
        yield Effect("snapshots", f"all but the newest {new.backups.keep} deleted", loses_data=True)
    if new.backups.every_hours != old.backups.every_hours:
        hours = new.backups.every_hours
        yield Effect("snapshots", f"taken every {_count(hours, 'hour')}" if hours else "no longer taken")
    if new.backups.on_destroy != old.backups.on_destroy:
        yield Effect(
            "snapshots", "kept on destroy" if new.backups.on_destroy == "keep" else "deleted on destroy"
        )


def _pool(old: GceConfig, new: GceConfig, name: str) -> Iterator[str]:
    before, after = old.pools.get(name), new.pools.get(name)
    if before is None or after is None:
        yield from [f"{_size(after)} created"] if after else []
        yield from [f"{_size(before)} drained and deleted"] if before else []
        return
    pace = f"{after.max_unavailable} at a time"
    had, has = ({group.zone: group.largest for group in plan.groups(config, name)} for config in (old, new))
    staying = sum(min(size, has.get(zone, 0)) for zone, size in had.items())
    if before.autoscale or after.autoscale:
        yield from [f"{_size(after)} instead of {_size(before)}"] if _size(before) != _size(after) else []
        yield from [f"nodes in {zone} drained and deleted" for zone in had.keys() - has.keys()]
    else:
        yield from [f"{_count(after.largest - staying, 'node')} added"] if after.largest > staying else []
        if before.largest > staying:
            yield f"{_count(before.largest - staying, 'node')} drained and deleted, {pace}"
    if staying and _pool_digest(old, name) != _pool_digest(new, name):
        yield f"{'up to ' * bool(after.autoscale)}{_count(staying, 'node')} drained and replaced, {pace}"
    if before.autohealing != after.autohealing:
        yield f"autohealing turned {'on' if after.autohealing else 'off'}"


def _is_world(opening: Opening | None) -> bool:
    ranges = collapse_addresses(map(IPv4Network, opening.ranges if opening else []))
    return sum(r.num_addresses for r in ranges if not r.subnet_of(IPv4Network("10.0.0.0/8"))) >= _WORLD


def _firewall(old: GceConfig | None, new: GceConfig) -> Iterator[Effect]:
    before, after = openings(old) if old else {}, openings(new)
    for name, opening in after.items():
        goes_public = old is not None and old.private and not new.private and name == "api"
        chosen = name == "api" or name.startswith("open-")
        if chosen and (opening != before.get(name) or goes_public):
            ports = ", ".join(
                f"{protocol} {' '.join(numbers)}" for protocol, numbers in opening.ports.items()
            )
            world = _is_world(opening)
            text = f"{opening.purpose}: {ports} open to {'the world: ' * world}{some(opening.ranges)}"
            yield Effect("firewall", text, opens_to_world=world)
    for name in sorted(before.keys() - after.keys()):
        yield Effect("firewall", f"{before[name].purpose}: closed")


def _rest(old: GceConfig, new: GceConfig) -> Iterator[Effect]:
    for role in ("masters", "nodes"):
        had, has = (set(getattr(config.roles, role)) for config in (old, new))
        yield from (Effect(role, f"granted {name}") for name in sorted(has - had))
        yield from (Effect(role, f"lose {name}") for name in sorted(had - has))
    if old.addons != new.addons:
        yield Effect("add-ons", "applied again; those turned off are removed")
    if old.manifests != new.manifests:
        yield Effect("manifests", "applied again; objects no longer listed are deleted")
    if old.network.nodes != new.network.nodes:
        yield Effect("network", f"subnet widened to {new.network.nodes}")
    if old.reconcile != new.reconcile:
        yield Effect("cluster", "every machine checked, and drift undone")


def effects(old: GceConfig | None, new: GceConfig) -> list[Effect]:
    if old is None:
        system = f"Kubernetes {new.kubernetes}{f' on Talos {new.talos}' if new.os else ''}"
        created = [Effect("masters", f"{new.masters.count} created, with {system}")]
        created += [Effect(f"pool {name}", f"{_size(pool)} created") for name, pool in new.pools.items()]
        return [*created, *_firewall(None, new)]
    pools = [
        Effect(f"pool {name}", text)
        for name in sorted(old.pools | new.pools)
        for text in _pool(old, new, name)
    ]
    masters = talos.masters if new.os else _masters
    return [*masters(old, new), *pools, *_firewall(old, new), *_rest(old, new)]


def rendered(config: GceConfig) -> dict[str, str]:
    """GCE picks the addresses, so they appear by name."""
    if config.os:
        return talos.rendered(config)
    public = None if config.private else "PUBLIC_ADDRESS"
    documents = {"masters": kubeadm.master(config, "MASTER_ADDRESS", "INTERNAL_ADDRESS", public)}
    for name, pool in config.pools.items():
        documents[f"pool {name}"] = [*kubeadm.node(pool), {"labels": pool.labels}]
    documents["add-ons and manifests"] = render.without_secrets(render.objects(config, "NETWORK", "SUBNET"))
    return {title: yaml.dump_all(found, Dumper=yaml.CSafeDumper) for title, found in documents.items()}
