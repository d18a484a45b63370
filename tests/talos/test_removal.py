"""Removing, renaming, moving and replacing nodes, and destroying the cluster."""

import pytest

from kubeup.errors import KubeupError
from kubeup.talos import steps
from kubeup.talosctl import reading
from tests.talos.site import keys


def test_a_removed_worker_is_drained_reset_and_forgotten(site):
    site.add("cp1", "w1", "w2", "w3")
    site.nodes["w2"]["wipeDisks"] = [{"serial": site.rack.machines[2].disks["nvme0n1"].serial}]
    site.running()
    spared, wiped = site.rack["w1"], site.rack["w2"]
    spared.disks["nvme0n1"].filesystem = wiped.disks["nvme0n1"].filesystem = "zfs"
    site.cluster.pods["web-1"] = "w1"
    del site.nodes["w1"], site.nodes["w2"]
    site.up()
    assert site.rack.journal == [("w1", "reset"), ("w2", "reset")]
    assert (sorted(site.cluster.nodes), list(site.cluster.pods.values())) == (["cp1", "w3"], ["w3"])
    assert (spared.disks["nvme0n1"].filesystem, wiped.disks["nvme0n1"].filesystem) == ("zfs", "")
    assert spared.disks["sda"].holds_talos and spared.stored is None


def test_a_disruption_budget_holds_a_removal_which_is_not_forgotten(site):
    site.running("cp1", "w1")
    site.cluster.pods["db-1"] = "w1"
    site.cluster.protected.add("db-1")
    del site.nodes["w1"]
    with pytest.raises(KubeupError, match=r"w1 to drain.*disruption budget"):
        site.up(timeout=2)
    assert site.rack.journal == []
    site.cluster.protected.clear()
    site.up(timeout=120)
    assert site.rack.journal == [("w1", "reset")]


def test_three_control_planes_become_another_one_on_the_same_data(site):
    del site.settings["vip"]
    site.running("cp1", "cp2", "cp3")
    site.nodes.clear()
    site.add("cp4")
    site.up()
    assert (site.members, list(site.cluster.nodes)) == (["cp4"], ["cp4"])
    assert site.rack.events("left", "reset") == [
        (f"cp{n}", step) for n in (1, 2, 3) for step in ("left etcd", "reset")
    ]
    assert site.rack.most_down == 0


def test_dead_nodes_are_removed_without_reaching_them(site):
    site.running("cp1", "cp2", "cp3", "w1")
    for name in ("cp1", "w1"):
        site.rack.power_off(site.rack[name])
        del site.nodes[name]
    site.up()
    assert site.members == sorted(site.cluster.nodes) == ["cp2", "cp3"]


def test_a_ready_node_that_misses_probes_is_not_taken_for_dead(site, monkeypatch):
    site.running("cp1", "w1")
    address, certificate = site.rack["w1"].address, reading.certificate
    del site.nodes["w1"]
    with monkeypatch.context() as firewall:
        firewall.setattr(reading, "certificate", lambda at, *rest: at != address and certificate(at, *rest))
        with pytest.raises(KubeupError, match="w1 is Ready, but does not answer"):
            site.up(timeout=10)
    assert (sorted(site.cluster.nodes), site.rack.journal) == (["cp1", "w1"], [])
    site.up(timeout=120)
    assert site.rack.journal == [("w1", "reset")]


def test_dead_nodes_are_replaced_under_their_own_names(site):
    site.running("cp1", "cp2", "cp3", "w1")
    for name in ("cp1", "w1"):
        site.rack.power_off(site.rack[name])
    first, _ = site.add("cp1", "w1")
    site.up(reconcile="1")
    assert site.names("bootstrap") == []
    assert site.members == ["cp1", "cp2", "cp3"] and first in site.cluster.running()


def test_a_control_plane_with_broken_etcd_is_replaced_in_one_up(site):
    site.running("cp1", "cp2", "cp3")
    site.rack["cp3"].stage = "starting"  # it answers, but its etcd does not
    del site.nodes["cp3"]
    site.add("cp4")
    site.up()
    assert (site.members, site.names("reset")) == (["cp1", "cp2", "cp4"], ["cp3"])


def test_a_dead_worker_lets_others_be_added_but_nothing_be_wiped(site):
    site.running("cp1", "w1", "w2")
    site.rack.power_off(site.rack["w1"])
    del site.nodes["w2"]
    site.add("w3")
    with pytest.raises(KubeupError, match=r"1 nodes were added.*no answer from w1"):
        site.up()
    assert site.rack.journal == [("w3", "installing")]


def test_renaming_and_moving_never_wipe(site):
    site.running("cp1", "cp2", "cp3", "w1", "w2", "w3")
    machines = [site.rack[name] for name in ("cp1", "cp2", "w1", "w2")]
    site.cluster.pods["web-1"] = "w1"
    site.nodes["zeta"] = site.nodes.pop("cp1")
    site.nodes["cp2"]["addresses"] = [site.at("32/24")]
    site.nodes["w1"] |= {"hostname": "web"}
    site.nodes["both"] = site.nodes.pop("w2") | {
        "addresses": [site.at("42/24")],
        "maintenanceAddress": site.at(22),
    }
    site.up()
    expected = [("zeta", 11), ("cp2", 32), ("web", 21), ("both", 42)]
    assert [(m.hostname, m.address) for m in machines] == [(name, site.at(host)) for name, host in expected]
    assert sorted(site.cluster.nodes) == ["both", "cp2", "cp3", "w3", "web", "zeta"]
    assert len(site.cluster.pods) == 1 and len(site.cluster.running()) == 3
    site.up(reconcile="1")
    assert {event for _, event in site.rack.journal} == {"applied live"}


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ("swap", "another machine answers"),
        ("onto a spare", "give the new machine another name"),
        ("rename and move", "no answer from other"),
        ("role", "cannot change its role"),
    ],
)
def test_an_ambiguous_edit_changes_nothing(site, edit, message):
    site.running("cp1", "w1", "w2")
    first, second = site.nodes["w1"], site.nodes["w2"]
    if edit == "swap":
        site.nodes |= {"w1": second, "w2": first}
    elif edit == "role":
        first["role"] = "controlplane"
    else:
        first["addresses"] = [site.at("50/24")]
        site.rack.add(site.at(50)) if edit == "onto a spare" else site.nodes.update(
            other=site.nodes.pop("w1")
        )
    with pytest.raises(KubeupError, match=message):
        site.up()
    assert site.rack.journal == []


def test_a_removed_node_leaves_the_inventory(site):
    site.running("cp1", "w1")
    del site.nodes["w1"]
    site.up()
    site.up(timeout=121)
    assert site.saved[steps.record_machines].previous["former"] == []


def test_destroy_resets_all_that_answer_despite_budgets_and_a_dead_node(site, capfd):
    site.running("cp1", "cp2", "cp3", "w1", "w2")
    site.cluster.pods["db-1"] = "w1"
    site.cluster.protected.add("db-1")
    site.rack["w1"].disks["nvme0n1"].filesystem = "zfs"
    site.rack.power_off(site.rack["w2"])
    site.destroy()
    assert site.names("reset")[0] == "w1"
    assert [m.hostname for m in site.rack.machines if m.etcd or m.config] == []
    assert site.rack.machines[3].disks["nvme0n1"].filesystem == "zfs"
    assert "NOT reset, as they did not answer: w2" in capfd.readouterr().err


def test_destroy_after_a_failed_first_up_leaves_nothing(site):
    site.add("cp1", "w1")
    with pytest.raises(KubeupError, match="the endpoint"):
        site.up(endpoint=f"https://{site.at(9)}:6443", timeout=5)
    site.destroy()
    assert [machine.stored for machine in site.rack.machines] == [None, None]


def test_destroy_spares_what_it_should(site):
    site.running("cp1", onDestroy="keep")
    site.destroy()

    site.up(onDestroy="reset")
    old = dict(site.saved)
    site.saved, site.owner = {}, "kubeup/restored/cluster"  # another stack adopts the cluster
    site.up()
    steps.reset_machines(old[steps.record_machines])

    old[steps.record_machines].secrets["keys"] = keys("other").text  # the address now has a stranger
    steps.reset_machines(old[steps.record_machines])
    assert site.names("reset") == []

    site.rack.plug(site.rack["cp1"], False)
    with pytest.raises(KubeupError, match=r"no machine answers.*keys were kept"):
        site.destroy()
