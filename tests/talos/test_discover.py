"""`kubeup discover`."""

import pytest

from kubeup.errors import KubeupError
from kubeup.talos import discovery, online
from tests.lab.talos import Disk, rack_in
from tests.talos.site import keys

STACK = """\
# The rack in the basement.
config:
  kubeup:topology: talos
  kubeup:talos: 1.12.6  # keep in step with the ISO
  kubeup:configFormat: v1.12
  kubeup:kubernetes: 1.34.3
  kubeup:defaults:
    gateway: 192.0.2.1
"""


def test_from_a_scan_to_a_cluster(lab):
    rack = rack_in(lab, "192.0.2.0/24")
    lab.run("ip", "address", "add", "192.0.2.2/24", "dev", "lo")
    first, _ = rack.add("192.0.2.101", "192.0.2.102")
    rack.add(
        "192.0.2.103",
        disks=[Disk("sda", filesystem="zfs"), Disk("sdb", 10**12, serial="1e5"), Disk("zd0"), Disk("drbd1")],
    )
    lab.select("basement")
    lab.stack_file().write_text(lab.stack_file().read_text() + STACK, newline="\r\n")

    shown = lab.kubeup("discover", "--add", stdin="controlplane\nskip\nskip\n").stdout.splitlines()
    assert " ".join(shown[1].split()) == (
        "192.0.2.101 maintenance talos-001 02:00:00:00:00:01 8 x Stand-in 16 GiB nvme0n1 500 GB, sda 64 GB "
        "eth0, eth1"
    )
    assert "sda 64 GB (in use), sdb 1000 GB  " in shown[3]
    lab.kubeup("discover", "192.0.2.96/27", "--add", "--worker", "db=02:00:00:00:00:03", "--worker", "rest")

    text, nodes = lab.stack_file().read_bytes(), lab.config()["nodes"]
    assert b"# The rack in the basement.\r\n" in text and b"1.12.6  # keep in step with the ISO\r\n" in text
    assert nodes["cp1"] == {
        "role": "controlplane",
        "disk": {"wwid": first.disks["sda"].wwid},
        "interface": "eth0",
        "addresses": ["192.0.2.101/24"],
        "nameservers": ["192.0.2.53"],
    }
    assert (list(nodes), nodes["db"]["disk"]) == (["cp1", "db", "worker1"], {"serial": "1e5"})
    lab.up()
    members = lab.kubeup("discover", "192.0.2.96/27", "--json").json()
    assert [(found["hostname"], found["state"]) for found in members] == [
        (n, "member") for n in ("cp1", "worker1", "db")
    ]


def test_a_machine_with_several_addresses_is_listed_once_with_its_bond(site):
    site.add("cp1", "w1")
    bond = {
        "links": ["eth0", "eth1"],
        "mode": "802.3ad",
        "lacpRate": "fast",
        "xmitHashPolicy": "layer3+4",
        "miimon": 50,
    }
    network = {
        "interface": "bond0",
        "bond": bond,
        "addresses": [site.at("11/24"), site.at("12/24")],
        "gateway": site.at(1),
    }
    site.nodes["cp1"] |= network
    site.up()
    hosts = discovery.hosts([site.at("0/27")])
    control_plane, _ = discovery.merged(discovery.scan(hosts, site.keys))
    assert control_plane.addresses == [site.at(11), site.at(12)]
    assert control_plane.network == network | {"nameservers": [site.at(53)]}
    assert {found.state for found in discovery.scan(hosts, keys("other"))} == {"other cluster"}


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        (["127.0.0.0/15"], "wider than a /16"),
        (["127.0.0.0/16", "127.2.0.0/24"], "wider than a /16"),
        (["2001:db8::/64"], "wider than a /16"),
        (["127.0.0.300/24"], "is not a network"),
    ],
)
def test_bad_ranges_are_refused(ranges, message):
    with pytest.raises(KubeupError, match=message):
        discovery.hosts(ranges)


def test_the_online_check_gives_each_failure_its_fix(site):
    site.add("cp1")
    site.add("w1", disks=[Disk("sda", filesystem="ext4")])
    site.declare("w2")
    fixes = {finding.subject: finding.fix for finding in online.findings(site.config)}
    assert (fixes["talosctl"], fixes["cp1"]) == (None, None)
    assert "holds ext4" in fixes["w1"] and "port 50000" in fixes["w2"]
