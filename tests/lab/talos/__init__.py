"""Stand-in Talos machines that the real talosctl talks to. They model the API, not the operating system."""

import ipaddress

from .hardware import Disk
from .rack import Rack

__all__ = ["Disk", "Rack", "leases", "show_nodes", "start"]


def leases(nodes):
    """Where DHCP puts each of a stack's nodes in maintenance mode."""
    return [node.get("maintenanceAddress") or node["addresses"][0] for node in nodes.values()]


def rack_in(lab, *networks, **timings):
    """The lab's one rack, with every address of these networks free for its machines to take."""
    if "talos" not in lab.stand_ins:
        # Clients share the machines' addresses. One that drew this port would keep a machine from listening.
        lab.run("sh", "-c", "echo 50000 > /proc/sys/net/ipv4/ip_local_reserved_ports")
        lab.stand_ins["talos"] = lab.cleanup.enter_context(lab.call(lambda: Rack(**timings)))
    for network in networks:
        lab.run("ip", "route", "replace", "local", network, "dev", "lo")
    return lab.stand_ins["talos"]


def start(lab, stack, machines=True, **timings):
    """Power on a machine in maintenance mode for each of the stack's nodes, and return their rack."""
    config = lab.config(stack)
    nodes = config.get("nodes") or {}
    addresses = [
        *leases(nodes),
        *(address for node in nodes.values() for address in node.get("addresses", [])),
    ]
    networks = {
        ipaddress.ip_interface(address if "/" in address else f"{address}/24").network
        for address in addresses
    }
    rack = rack_in(lab, *map(str, networks), **timings)
    if machines:
        taken = {machine.lease.partition("/")[0] for machine in rack.machines}
        rack.add(
            *(lease for lease in leases(nodes) if lease.partition("/")[0] not in taken),
            version=str(config["talos"]),
        )
    return rack


def show_nodes(lab, stack):
    return lab.kubeup("status", "--stack", stack).stdout
