"""What a change of settings does to Talos masters, and what machines are given."""

from collections.abc import Iterator

from kubeup.gce.config import GceConfig
from kubeup.gce.talos import plan as talos
from kubeup.talosctl import documents, releases
from kubeup.topologies import Effect


def masters(old: GceConfig, new: GceConfig) -> Iterator[Effect]:
    before, after = old.masters, new.masters
    count = max(before.count, after.count)  # new masters join first
    pace = "one at a time" if count > 1 else "with the API down meanwhile"
    if after.count > before.count:
        yield Effect("masters", f"{after.count - before.count} added to etcd, behind the same endpoint")
    if before.machine_type != after.machine_type:
        yield Effect("masters", f"{before.count} drained and restarted as {after.machine_type}, {pace}")
    if (old.talos, releases.extended(old.schematic)) != (new.talos, releases.extended(new.schematic)):
        goal = f"from Talos {old.talos} to {new.talos}" if old.talos != new.talos else "to the new schematic"
        yield Effect("masters", f"{before.count} drained and upgraded in place {goal}, {pace}")
    if old.kubernetes != new.kubernetes:
        yield Effect(
            "masters", f"{count} upgraded in place from {old.kubernetes} to {new.kubernetes}, {pace}"
        )
    elif old.private != new.private:
        yield Effect("masters", f"{count} API servers restarted, {pace}")
    if after.etcd_disk_size > before.etcd_disk_size:
        yield Effect(
            "masters", f"disks grown to {after.etcd_disk_size} GB, which each uses after its next restart"
        )


def rendered(config: GceConfig) -> dict[str, str]:
    """Without Talos's defaults, which hold the keys. GCE picks the addresses, so they appear by name."""
    balancers = ["INTERNAL_ADDRESS", *([] if config.private else ["PUBLIC_ADDRESS"])]
    found = {
        "all machines": [talos.blanks(config, balancers[0]), talos.shared(config)],
        "masters": [talos.master(config, "ZONE", "MASTER_ADDRESS", balancers)],
        **{f"pool {name}": [talos.worker(config, name, "ZONE")] for name in config.pools},
    }
    return {title: documents.dump(parts) for title, parts in found.items()}
