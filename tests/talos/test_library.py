"""TalosCluster in somebody's own program."""

from tests.lab.talos import rack_in

PROGRAM = """
import sys

import pulumi
from pulumi_command import local

from kubeup import TalosCluster, TalosConfig

for name, host in (("east", 101), ("west", 102)):
    machine = local.Command(f"{name}-vm", create=f"echo 192.0.2.{host}")
    node = {"role": "controlplane", "disk": "/dev/sda", "maintenance_address": machine.stdout}
    if name == "east":
        node |= {"interface": "eth0", "addresses": ["2001:db8::11/64"]}
    config = TalosConfig(
        name=name, talos="1.12.6", config_format="v1.12", kubernetes="1.34.3", nodes={"cp1": node}
    )
    pulumi.export(name, TalosCluster(name, config).endpoint)
assert "pulumi_gcp" not in sys.modules
"""


def test_two_clusters_in_one_stack_with_outputs_as_addresses(lab):
    rack = rack_in(lab, "192.0.2.0/24")
    lab.run("ip", "address", "add", "2001:db8::11/128", "dev", "lo")
    rack.add("192.0.2.101", "192.0.2.102")
    lab.write_program(PROGRAM)
    lab.select("own")
    lab.pulumi("up", "--yes")
    assert lab.outputs() == {"east": "https://[2001:db8::11]:6443", "west": "https://192.0.2.102:6443"}
    assert len({cluster.ca for cluster in rack.clusters}) == 2
    assert lab.changes() == {}
    lab.destroy()
    assert [machine.stored for machine in rack.machines] == [None, None]
