"""Day two: changed settings, and upgrades of Talos and Kubernetes."""

import pytest

from kubeup.errors import KubeupError
from kubeup.talos import status, steps
from kubeup.talosctl import cli, machineconfig
from kubeup.talosctl.node import Node

LIVE = {"machine": {"sysctls": {"vm.max_map_count": "262144"}}}
REBOOT = {"machine": {"env": {"GRPC_GO_LOG_SEVERITY_LEVEL": "info"}}}
SCHEMATIC = "ab" * 32
ALL = ["cp1", "cp2", "cp3", "w1", "w2"]


def test_a_change_is_live_where_talos_allows_and_else_drained_and_rebooted_in_order(site):
    site.running(*ALL)
    site.cluster.pods |= {"web-1": "w1", "web-2": "w2"}
    site.up(patches=[LIVE])
    assert site.rack.journal == [(name, "applied live") for name in ALL]

    site.rack.journal.clear()
    site.up(patches=[LIVE, REBOOT])
    assert site.rack.journal == [(name, event) for name in ALL for event in ("staged", "reboot default")]
    assert (site.rack.most_down, len(site.cluster.pods)) == (1, 2)
    assert not any(node["spec"].get("unschedulable") for node in site.cluster.nodes.values())


def test_workers_go_max_unavailable_at_a_time(site):
    site.running("cp1", "w1", "w2", "w3", "w4")
    cordoned = []
    site.rack.observers.append(
        lambda *_: cordoned.append(
            {name for name, n in site.cluster.nodes.items() if n["spec"].get("unschedulable")}
        )
    )
    site.rack.boot_seconds = 0.6
    site.up(workerPatches=[REBOOT], maxUnavailable=2)
    assert all(names <= {"w1", "w2"} or names <= {"w3", "w4"} for names in cordoned)
    assert max(map(len, cordoned)) == 2


def test_talos_and_kubernetes_upgrade_in_one_up_and_a_new_node_never_leads(site):
    site.running(*ALL[:4], talos="1.11.5", configFormat="v1.11", kubernetes="1.33.4")
    site.add("w2", version="1.12.6")
    site.up(talos="1.12.6", kubernetes="1.34.3", configFormat="v1.12")
    order = site.rack.events("upgrade", "kube-apiserver", "kubelet")
    assert order == [
        *((name, "upgrade default") for name in ALL[:4]),
        *((name, "kube-apiserver v1.34.3") for name in ALL[:3]),
        *((name, "kubelet v1.34.3") for name in ALL),
    ]
    assert {machine.version for machine in site.rack.machines} == {"1.12.6"}
    assert site.rack.most_down == 1
    found = status.examine(steps.desired(site.saved[steps.converge]))
    assert (found.problems, [m.problems + m.drift for m in found.machines]) == ([], [[]] * 5)


def test_kubernetes_goes_first_when_the_new_talos_cannot_run_the_old_one(site):
    site.running("cp1", talos="1.11.5", configFormat="v1.11", kubernetes="1.29.9")
    site.up(talos="1.12.6", kubernetes="1.30.9")
    assert [event for _, event in site.rack.events("upgrade", "kubelet")] == [
        "kubelet v1.30.9",
        "upgrade default",
    ]


@pytest.mark.parametrize(
    ("upgrade", "events"),
    [
        ({"rebootMode": "powercycle"}, ["upgrade powercycle"]),
        ({"force": True, "stage": True}, ["upgrade default force stage"]),
        ({"configOnly": True}, []),
    ],
)
def test_upgrade_choices_reach_the_node(site, upgrade, events):
    site.running("cp1")
    site.up(schematic=SCHEMATIC, upgrade=upgrade)
    machine = site.rack["cp1"]
    assert [event for _, event in site.rack.events("upgrade")] == events
    assert (
        machine.config.machine["install"]["image"] == f"factory.talos.dev/metal-installer/{SCHEMATIC}:v1.12.6"
    )
    assert machine.schematic == (SCHEMATIC if events else None)


def test_an_upgrade_that_rolls_back_stops_there_and_can_be_taken_back(site):
    site.running(*ALL[:3], talos="1.11.5", configFormat="v1.11")
    site.rack.unbootable.add("1.12.6")
    with pytest.raises(KubeupError, match=r"cp1 came back with Talos 1.11.5.*rolled back"):
        site.up(talos="1.12.6")
    site.up(talos="1.11.5")
    assert (site.names("upgrade"), site.rack.most_down) == (["cp1"], 1)
    assert not site.cluster.nodes["cp1"]["spec"]["unschedulable"]


def test_a_control_plane_that_never_returns_stops_the_upgrade(site):
    site.running(*ALL[:3])
    site.rack["cp1"].boots = False
    with pytest.raises(KubeupError, match="gave up waiting for cp1 to come back"):
        site.up(talos="1.12.7", timeout=3)
    with pytest.raises(KubeupError, match="No machine was changed: no answer from cp1"):
        site.up()
    assert (site.names("upgrade"), site.rack.most_down) == (["cp1"], 1)


def test_our_own_etcd_check_holds_a_forced_upgrade_when_another_member_dies(site):
    site.running(*ALL[:3])
    third = site.rack["cp3"]

    def fail_third_once_first_is_back(first):
        async def later():
            await first.sequence
            await site.rack.cut_power(third)

        site.rack.loop.call_soon(site.rack.loop.create_task, later())

    site.when("cp1", "upgrade", fail_third_once_first_is_back)
    with pytest.raises(KubeupError, match=r"etcd, before changing cp2.*not healthy on cp3"):
        site.up(talos="1.12.7", upgrade={"force": True}, timeout=5)
    assert (site.names("upgrade"), site.rack.most_down) == (["cp1"], 1)


def test_one_of_two_control_planes_restarts_only_by_force(site):
    site.running("cp1", "cp2")
    with pytest.raises(KubeupError, match="would stop etcd, which has two members"):
        site.up(talos="1.12.7")
    assert site.rack.journal == []
    site.up(upgrade={"force": True})
    assert site.names("upgrade") == ["cp1", "cp2"]


def test_a_broken_api_server_stops_at_the_first_node_and_the_fix_gets_through(site):
    site.running(*ALL[:3], controlPlanePatches=[])
    with pytest.raises(KubeupError, match=r"cp1.*API server is not ready"):
        site.up(controlPlanePatches=[{"cluster": {"apiServer": {"extraArgs": {"fail": "1"}}}}], timeout=2)
    site.up(controlPlanePatches=[], timeout=120)
    assert site.names("applied") == ["cp1", "cp1"]


def test_unsafe_steps_are_refused_before_anything_changes(site):
    site.running("cp1", talos="1.10.7", configFormat="v1.10", kubernetes="1.31.4")
    site.add("w1")
    for change, message in [
        ({"talos": "1.12.6"}, "kubeup:talos: .*skips a minor version"),
        ({"kubernetes": "1.33.4"}, "kubeup:kubernetes: .*skips a minor version"),
        ({"kubernetes": "1.30.9"}, "kubeup:kubernetes: .*lowers the minor version"),
        (
            {"patches": [{"cluster": {"secretboxEncryptionSecret": "eA=="}}]},
            "would replace cluster.secretbox",
        ),
    ]:
        with pytest.raises(KubeupError, match=message):
            site.up(**{"talos": "1.10.7", "kubernetes": "1.31.4"} | change)
    assert site.rack.journal == []


def test_talos_1_14_is_rebooted_though_it_asks_for_no_reboot(site):
    site.running("cp1", talos="1.14.0")
    site.up(patches=[REBOOT])
    assert [event for _, event in site.rack.journal] == ["staged", "reboot default"]


def test_another_talosctl_changes_no_config(site, monkeypatch):
    site.running("cp1")
    monkeypatch.setattr(machineconfig, "template", lambda *_: pytest.fail("generated again"))
    saved = site.saved[steps.templates]
    assert steps.templates(saved) == saved.previous
    site.up(reconcile="1")
    assert site.rack.journal == []


def test_status_shows_trouble_and_drift_and_reconcile_undoes_it(site):
    site.running("cp1", "w1", "w2")
    edited = machineconfig.patched(
        site.rack["w1"].config.text, ['{"machine": {"sysctls": {"a.b": "hunter2"}}}']
    )
    Node(site.at(21), site.keys).talosctl("apply-config", "--file", cli.Piped(edited))
    site.rack["w1"].version = "1.12.5"
    site.rack.power_off(site.rack["w2"])

    control_plane, drifted, dead = status.examine(steps.desired(site.saved[steps.converge])).machines
    assert (control_plane.versions, control_plane.problems) == ({"talos": "1.12.6", "kubelet": "1.34.3"}, [])
    assert drifted.drift == [
        "does not run ghcr.io/siderolabs/installer:v1.12.6",
        "config differs in machine.sysctls.a.b",
    ]
    assert dead.problems == ["does not answer", "not Ready"]

    site.rack.power_on(site.rack["w2"])
    site.up(reconcile="1")
    assert not any(
        m.problems or m.drift for m in status.examine(steps.desired(site.saved[steps.converge])).machines
    )
