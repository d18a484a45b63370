"""From maintenance mode to a cluster."""

import pytest
from grpclib import Status

from kubeup.errors import KubeupError
from kubeup.talos import steps
from kubeup.talosctl import etcd
from kubeup.talosctl.node import Node
from tests.lab.talos import Disk, tls
from tests.lab.talos.hardware import TALOS_PARTITIONS
from tests.talos.site import keys


@pytest.mark.parametrize(
    ("talos", "config_format"), [("1.8.4", "v1.8"), ("1.12.6", "v1.11"), ("1.12.6", "v1.12")]
)
def test_machines_get_their_settings_and_a_second_look_changes_nothing(site, talos, config_format):
    site.settings |= {"talos": talos, "configFormat": config_format, "kubernetes": "1.31.4"}
    cp, bonded, by_mac, dynamic = site.add("cp1", "w1", "w2", "w3")
    site.nodes["w1"] |= {
        "hostname": "storage",
        "disk": {"serial": bonded.disks["nvme0n1"].serial},
        "interface": "bond0",
        "bond": {"links": ["eth0", "eth1"], "mode": "802.3ad", "lacpRate": "fast", "updelay": 200},
        "mtu": 9000,
        "gateway": site.at(1),
        "nameservers": [site.at(54)],
        "vlans": [{"id": 7, "addresses": [site.at("71/24")]}],
    }
    site.nodes["w2"] |= {"interface": by_mac.macs["eth1"].upper(), "disk": {"wwid": by_mac.disks["sda"].wwid}}
    site.nodes["w3"] = {"role": "worker", "maintenanceAddress": site.at(23)}
    site.up()

    assert sorted(site.cluster.nodes) == ["cp1", "storage", "w2", "w3"]
    assert (cp.address, cp.config.vips) == (site.at(11), [site.at(10)])
    bond, vlan = bonded.links
    assert (bond.name, bond.mtu, bond.gateways, bond.bond["links"]) == (
        "bond0",
        9000,
        [site.at(1)],
        ["eth0", "eth1"],
    )
    assert (bond.bond["mode"], bond.bond["lacpRate"], bond.bond["updelay"]) == ("802.3ad", "fast", 200)
    assert (vlan.name, vlan.addresses) == ("bond0.7", [site.at("71/24")])
    assert (bonded.system_disk.name, bonded.config.nameservers) == ("nvme0n1", [site.at(54)])
    assert [link.name for link in by_mac.links] == ["eth1"]
    assert [link.dhcp for link in dynamic.links] == [True]
    assert {machine.config.image("kubelet") for machine in site.rack.machines} == {
        "ghcr.io/siderolabs/kubelet:v1.31.4"
    }

    before = list(site.rack.journal)
    site.up(reconcile="again")
    assert site.rack.journal == before


UBUNTU = [("EFI", "vfat"), ("", "ext4")]


@pytest.mark.parametrize(
    ("disk", "settings", "message"),
    [
        (Disk("sda", filesystem="zfs"), {}, r"nodes.w1.disk: sda holds zfs.*overwriteDisk"),
        (Disk("sda", partitions=UBUNTU), {}, r"nodes.w1.disk: sda holds vfat on sda1, ext4 on sda2"),
        (Disk("sda", partitions=[("", "")]), {}, r"nodes.w1.disk: sda holds data on sda1"),
        (Disk("sda", partitions=[*TALOS_PARTITIONS, ("u-db", "xfs")]), {}, r"sda holds xfs on sda5\."),
        (Disk("sdb"), {}, r"nodes.w1.disk: /dev/sda matches 0 of its disks; choose one of: sdb 64 GB"),
        (Disk("sda"), {"disk": {"serial": "X"}}, r"nodes.w1.disk: serial X matches 0"),
        (
            Disk("sda", serial="S"),
            {"wipeDisks": [{"serial": "S"}]},
            r"nodes.w1.wipeDisks: .* is the install disk",
        ),
        (
            Disk("sda"),
            {"interface": "eno1"},
            r"nodes.w1.interface: it has no link eno1; choose from eth0, eth1",
        ),
        (
            Disk("sda"),
            {"interface": "bond0", "bond": {"links": ["eth0", "eth7"]}},
            r"nodes.w1.bond.links: .*eth7",
        ),
        (Disk("sda"), {"fingerprint": "A" * 43 + "="}, r"nodes.w1.fingerprint: is not that of"),
    ],
)
def test_one_misfit_stops_every_install(site, disk, settings, message):
    site.add("cp1")
    site.add("w1", disks=[disk])
    site.nodes["w1"] |= settings
    with pytest.raises(KubeupError, match=message):
        site.up()
    assert site.rack.journal == []


def test_consent_and_the_right_fingerprint_let_it_install(site):
    (machine,) = site.add("cp1", disks=[Disk("sda", partitions=UBUNTU)])
    site.nodes["cp1"] |= {"overwriteDisk": True, "fingerprint": tls.fingerprint(machine.maintenance_pair[1])}
    site.up()
    assert machine.disks["sda"].holds_talos


def test_a_boot_medium_older_than_the_format_is_found_by_the_dry_run(site):
    site.add("cp1")
    site.add("w1", version="1.11.5")
    with pytest.raises(KubeupError, match=r"nodes.w1: refuses its config.*boot medium"):
        site.up()
    assert site.rack.journal == []


def test_a_silent_machine_stops_every_install(site):
    site.add("cp1", "w1")
    site.declare("cp2")
    with pytest.raises(KubeupError, match=rf"No machine was changed: no answer from cp2 \({site.at(102)} or"):
        site.up()
    assert site.rack.journal == []


def test_an_address_that_another_machine_has_leased_is_refused(site):
    site.add("cp1")
    site.rack.add(site.at(11))
    with pytest.raises(KubeupError, match="different machines answer"):
        site.up()
    assert site.rack.journal == []


def test_lost_state_touches_nothing_and_the_keys_bring_the_cluster_back(site):
    site.running("cp1", "w1")
    site.saved.clear()
    site.add("w2")
    site.keys = keys("other")
    with pytest.raises(KubeupError, match=r"cp1 .*w1 .*other keys.*kubeup secrets import"):
        site.up()
    assert (site.rack.journal, site.saved) == ([], {})

    site.keys = keys()
    site.up()
    assert site.rack.journal == [("w2", "installing")]


def test_no_bootstrap_while_a_control_plane_is_unreachable(site):
    _, _, third = site.add("cp1", "cp2", "cp3")
    site.when("cp3", "installing", lambda machine: setattr(machine, "boots", False))
    with pytest.raises(KubeupError, match=r"gave up waiting for machines to install.*cp3"):
        site.up(timeout=3)
    control_planes = {f"cp{n}": Node(site.at(10 + n), site.keys) for n in (1, 2, 3)}
    with pytest.raises(KubeupError, match="cp3 must answer first"):
        etcd.bootstrap_once(control_planes, 0.1)
    assert site.rack.clusters == []

    site.rack.power_on(third)
    site.up(timeout=120)
    assert (site.names("bootstrap"), site.members) == (["cp1"], ["cp1", "cp2", "cp3"])


def test_a_disk_that_is_not_mounted_yet_is_not_an_empty_one(site):
    site.running("cp1")
    site.rack["cp1"].stage = "starting"
    with pytest.raises(KubeupError, match="cp1 must answer first"):
        etcd.bootstrap_once({"cp1": Node(site.at(11), site.keys)}, 0.1)


def test_a_new_first_node_joins_and_starts_no_second_cluster(site):
    site.running("cp2")
    site.rack.join_seconds = 1.5  # for so long, it would accept a bootstrap
    site.add("cp1", "cp3")
    site.up()
    assert (site.names("bootstrap"), site.members) == ([], ["cp1", "cp2", "cp3"])


def test_a_cluster_whose_data_is_gone_is_not_started_empty(site):
    site.running("cp1")
    site.rack.power_off(site.rack["cp1"])
    del site.nodes["cp1"]
    site.add("cp2")
    with pytest.raises(KubeupError, match=r"has run before.*--recover-from"):
        site.up()
    assert site.names("bootstrap") == []


def test_busy_nodes_are_asked_again(site):
    cp, worker = site.add("cp1", "w1")
    cp.faults["Bootstrap"] = [Status.FAILED_PRECONDITION]
    worker.faults["ApplyConfiguration"] = [Status.UNAVAILABLE]
    site.up()
    assert sorted(site.cluster.nodes) == ["cp1", "w1"]


def test_a_cluster_with_no_cni_yet_is_healthy_and_can_be_rebooted(site):
    no_cni = {"cluster": {"network": {"cni": {"name": "none"}}}}
    site.running("cp1", "w1", patches=[no_cni])
    assert site.cluster.node("w1")["status"]["conditions"][0]["status"] == "False"
    site.up(workerPatches=[{"machine": {"env": {"A": "b"}}}])
    assert site.names("reboot") == ["w1"]


def test_the_default_endpoint_stays_while_its_control_plane_does(site):
    del site.settings["vip"]
    site.running("cp2")
    site.add("cp1")
    site.up()
    assert site.saved[steps.record_machines].previous["endpoint"] == f"https://{site.at(12)}:6443"
    assert site.names("applied") == []


def test_labels_and_taints_reach_the_node_and_leave_others_alone(site):
    site.add("cp1", "w1")
    labels = {"node-role.kubernetes.io/db": "", "disk": "ssd"}
    site.nodes["w1"] |= {"labels": labels, "taints": ["db=yes:NoSchedule"]}
    site.up()
    node = site.cluster.nodes["w1"]
    assert site.rack["w1"].config.machine["nodeLabels"] == {"disk": "ssd"}  # a worker may not set the other
    assert node["metadata"]["labels"] == labels
    assert node["spec"]["taints"] == [{"key": "db", "value": "yes", "effect": "NoSchedule"}]

    node["spec"]["taints"].append(theirs := {"key": "theirs", "effect": "NoExecute"})
    site.nodes["w1"] |= {"labels": {"disk": "ssd"}, "taints": ["web:NoSchedule"]}
    site.up()
    assert node["metadata"]["labels"] == {"disk": "ssd"}
    assert node["spec"]["taints"] == [theirs, {"key": "web", "effect": "NoSchedule"}]
