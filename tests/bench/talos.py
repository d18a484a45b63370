"""Talos against what one would write by hand. Machines are stand-ins, and their install time is simulated."""

import json
import time
from ipaddress import ip_address

from tests.bench.ack import PEAK_MEMORY
from tests.lab import tools
from tests.lab.lab import Lab
from tests.lab.talos import rack_in

# One waiting Command a node. Workers answer only once a control plane does, so those start first.
PLAIN_PROGRAM = """
import json
import pulumi
from pulumi_command import local

nodes = json.load(open("nodes.json"))
first = next(iter(nodes.values()))["address"]
GEN = "talosctl gen config bench https://10.77.0.10:6443 --with-secrets secrets.yaml"
secrets = local.Command("secrets", create=f"talosctl gen secrets && {GEN} -t talosconfig -o talosconfig")


def command(name, script, *after):
    options = pulumi.ResourceOptions(depends_on=list(after))
    return local.Command(name, create=script, environment={"TALOSCONFIG": "talosconfig"}, opts=options)


def apply(name, node):
    config = f"{GEN} --kubernetes-version 1.34.3 -t {node['role']} --config-patch @{name}.patch -o -"
    return f"{config} | talosctl apply-config --insecure -n {node['address']} -f /dev/stdin"


def wait(node):
    at = node["address"]
    stage = f"talosctl -e {at} -n {at} get machinestatus -o 'jsonpath={{.spec.stage}}'"
    return f"until {stage} 2>/dev/null | grep -qE 'booting|running'; do sleep 1; done"


planes = {name: node for name, node in nodes.items() if node["role"] == "controlplane"}
started = command("start", " && ".join(apply(*item) for item in planes.items()), secrets)
up = {
    name: command(name, wait(node) if name in planes else f"{apply(name, node)} && {wait(node)}", started)
    for name, node in nodes.items()
}
on_first = f"talosctl -e {first} -n {first}"
etcd = command("etcd", f"until {on_first} bootstrap; do sleep 1; done", *(up[name] for name in planes))
count = "kubectl --kubeconfig kubeconfig get --raw /api/v1/nodes | grep -o KubeletReady | wc -l"
ready = f'{on_first} kubeconfig kubeconfig && until [ "$({count})" = {len(nodes)} ]; do sleep 1; done'
command("ready", ready, etcd, *up.values())
"""
VALIDATE_IN_TURN = """
talosctl gen secrets
while read -r name role; do
  talosctl gen config bench https://10.77.0.10:6443 --with-secrets secrets.yaml --kubernetes-version 1.34.3 \\
    -t "$role" --config-patch "@$name.patch" -o "$name.yaml"
  talosctl validate --mode metal -c "$name.yaml"
done
"""
DISCOVER_IN_TURN = """
for node in $(nmap -Pn -n -p 50000 10.77.0.0/24 -vv | awk '/Discovered open port/ {print $NF}'); do
  for kind in machinestatus 'hardwareaddresses first' hostname cpu cpu ram disks; do
    talosctl -e "$node" -n "$node" get $kind --insecure -o json
  done
done
"""


def _seconds(action, *args, **options):
    start = time.perf_counter()
    action(*args, **options)
    return time.perf_counter() - start


def _nodes(count):
    roles = {f"cp{n}": "controlplane" for n in (1, 2, 3)} | {f"worker{n}": "worker" for n in range(count - 3)}
    first = ip_address("10.77.0.11")
    return {
        name: {"role": role, "addresses": [f"{first + n}/16"]} for n, (name, role) in enumerate(roles.items())
    }


def _stack(lab, count, **options):
    settings = {
        "vip": "10.77.0.10",
        "defaults": {"disk": "/dev/sda", "interface": "eth0"},
        "nodes": _nodes(count),
    }
    return lab.use("talos", settings, **options)


def _write_patches(lab, nodes):
    for name, node in nodes.items():
        documents = [
            {"kind": "HostnameConfig", "hostname": name, "auto": "off"},
            {"kind": "LinkConfig", "name": "eth0", "addresses": [{"address": node["addresses"][0]}]},
            *[{"kind": "Layer2VIPConfig", "name": "10.77.0.10", "link": "eth0"}]
            * (node["role"] == "controlplane"),
        ]
        text = "\n---\n".join(json.dumps({"apiVersion": "v1alpha1", **document}) for document in documents)
        (lab.project / f"{name}.patch").write_text(text)


def up(count=100, plain=False):
    with Lab() as lab:
        rack = _stack(lab, count, install_seconds=20)
        if plain:
            _write_patches(lab, nodes := _nodes(count))
            listed = {name: node | {"address": node["addresses"][0][:-3]} for name, node in nodes.items()}
            (lab.project / "nodes.json").write_text(json.dumps(listed))
            lab.write_program(PLAIN_PROGRAM)
        seconds = _seconds(lab.up)
        (cluster,) = rack.clusters
        assert (len(cluster.members), len(cluster.nodes)) == (3, count)
        return seconds


def preview():
    with Lab() as lab:
        _stack(lab, 200, machines=False)
        _write_patches(lab, nodes := _nodes(200))
        roles = "".join(f"{name} {node['role']}\n" for name, node in nodes.items())
        return _seconds(lab.pulumi, "preview"), _seconds(lab.run, "sh", "-ec", VALIDATE_IN_TURN, stdin=roles)


def discover():
    tools.apt_install("nmap")
    with Lab() as lab:
        rack_in(lab, "10.77.0.0/24").add(*(f"10.77.0.{host}" for host in range(101, 121)))
        ours = _seconds(lab.kubeup, "discover", "10.77.0.0/24")
        assert lab.jobs[-1].output.count("maintenance") == 20
        baseline = _seconds(lab.run, "sh", "-ec", DISCOVER_IN_TURN)
        assert lab.jobs[-1].output.count('"maintenance"') == 20
        return ours, baseline


def scale(machines):
    with Lab() as lab:
        rack, nodes = _stack(lab, machines), _nodes(machines)
        lab.write_program(PEAK_MEMORY)
        figures = {"first_up_s": _seconds(lab.up)}
        figures["state_bytes"] = next(lab.backend.glob(".pulumi/stacks/*/talos.json")).stat().st_size
        figures["preview_s"] = _seconds(lab.pulumi, "preview")
        figures["noop_up_s"] = _seconds(lab.up)
        figures["peak_mb"] = int((lab.project / "peak-kb").read_text()) / 1024
        lab.configure({"nodes": nodes | {"worker0": nodes["worker0"] | {"labels": {"edited": "yes"}}}})
        figures["edit_s"] = _seconds(lab.up)
        assert rack.events("applied") == [("worker0", "applied live")]
        figures["check_s"] = _seconds(lab.kubeup, "check", lab.stack_file())
        figures["status_s"] = _seconds(lab.kubeup, "status")
        figures["destroy_s"] = _seconds(lab.destroy)
        assert not any(machine.stored for machine in rack.machines)
        return figures


PAIRS = {"talos-up": lambda: (up(), up(plain=True)), "discover": discover, "talos-preview": preview}
