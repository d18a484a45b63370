"""The lab's ACK: hosts with a real sshd, and stand-ins for Alibaba Cloud and the vendor's package."""

from kubeup.cli.table import table
from tests.lab.ack.cloud import METADATA_URL, Cloud


def start(lab, stack, key=True):
    """Boots each host of the stack, and gives the stack their host keys and the lab's addresses."""
    config = lab.config(stack)
    if "ack" not in lab.stand_ins:
        lab.stand_ins["ack"] = Cloud(lab, config["region"], config["clusterId"])
    cloud = lab.stand_ins["ack"]
    entries = config.get("hosts", {})
    for name, entry in entries.items():
        host = cloud.hosts.get(name) or cloud.add_host(name, entry["address"], port=entry.get("port", 22))
        entry["hostKey"] = host.host_key
    endpoints = config.get("endpoints", {}) | {"metadata": METADATA_URL, "ca": lab.ca_file.read_text()}
    lab.configure({"hosts": entries, "endpoints": endpoints}, stack)
    if key:
        lab.set_secret("sshPrivateKey", cloud.private_key)
    return cloud


def show_nodes(lab, stack):
    """As the cluster has them, not as the stack believes."""
    cluster, rows = lab.stand_ins["ack"].cluster, [["NODE", "HOST", "STATUS", "LABELS", "TAINTS"]]
    for name, node in sorted(cluster.nodes.items()):
        host = cluster.hosts[name]
        labels = ",".join(f"{key}={value}" for key, value in node["metadata"]["labels"].items())
        taints = ",".join(f"{taint['key']}:{taint['effect']}" for taint in node["spec"]["taints"])
        rows.append([name, host.name, "Ready" if cluster.is_ready(host) else "NotReady", labels, taints])
    return table(rows)


def new_stack(lab, **config):
    """Selects an ACK stack with no hosts yet. Its SSH key is not encrypted."""
    cloud = lab.use("ack", {"hosts": {}, "defaults": None}, key=False)
    lab.configure({"sshPrivateKey": cloud.private_key, **config})
    return cloud


def entries(*hosts, **settings):
    """The `hosts` key of a stack with these hosts."""
    return {"hosts": {host.name: host.entry(**settings) for host in hosts}}
