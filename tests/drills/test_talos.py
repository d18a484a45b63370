"""Faults during create, upgrade, scale-down and destroy. Each drill ends converged, or stops and says why."""

import random
import threading
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from grpclib import Status

from kubeup import pki
from kubeup.kube import kubeconfig
from tests.lab.process import eventually

OLD = {"talos": "1.11.5", "configFormat": "v1.11", "kubernetes": "1.33.4", "timeout": 150}
NEW = {"talos": "1.12.6", "kubernetes": "1.34.3"}
NAMES = ["cp1", "cp2", "cp3", "worker1", "worker2"]
REMOVED = ["cp3", "worker1"]
quick = pytest.mark.quick


class Drill:
    """The example cluster, just before one operation."""

    def __init__(self, lab, operation):
        self.lab, self.operation = lab, operation
        self.rack = lab.use("talos", OLD)
        self.machines = dict(zip(NAMES, self.rack.machines, strict=True))
        if operation != "create":
            lab.up()
            self.rack.clusters[0].pods |= {"web-1": "worker1", "web-2": "worker2"}
            self.rack.journal.clear()
        if operation == "upgrade":
            lab.configure(NEW)
        if operation == "scale-down":
            lab.configure(
                {"nodes": {n: node for n, node in lab.config()["nodes"].items() if n not in REMOVED}}
            )

    def start(self):
        action = "destroy" if self.operation == "destroy" else "up"
        return self.lab.start("pulumi", "--non-interactive", action, "--yes", "--skip-preview")

    def at(self, name, event, action):
        """Runs `action` in the test's thread while every machine stands still, right after that event."""
        reached, resume = threading.Event(), threading.Event()

        def observe(machine, seen):
            if machine is self.machines[name] and seen.startswith(event) and not reached.is_set():
                reached.set()
                resume.wait(120)

        self.rack.observers.append(observe)
        job = self.start()
        try:
            eventually(lambda: reached.is_set() or not job.running, f"{name}: {event}", timeout=300)
            assert reached.is_set(), job.output
            action(job)
        finally:
            resume.set()
        return job

    def finish(self, timeout=150):
        if self.operation != "destroy":
            self.lab.configure({"timeout": timeout})
        self.start().wait()
        self.verify()

    def verify(self):
        rack = self.rack
        (cluster,) = rack.clusters
        gone = {"destroy": NAMES, "scale-down": REMOVED}.get(self.operation, [])
        assert {name for name, _ in rack.events("reset")} == set(gone)
        eventually(
            lambda: all(self.machines[name].stage == "maintenance" for name in gone), "maintenance mode"
        )
        if self.operation == "destroy":
            assert self.lab.state() == []
            return
        staying = [name for name in NAMES if name not in gone]
        assert (sorted(cluster.nodes), len(cluster.members)) == (
            staying,
            sum("cp" in name for name in staying),
        )
        assert rack.most_down <= 1
        assert rack.events("stopped with pods") == []
        assert len(cluster.pods) == (0 if self.operation == "create" else 2)
        assert self.lab.kubeup("status", "--json").json()["healthy"]
        config = self.machines["cp1"].config
        assert (
            self.lab.leaks([config.machine["token"], config.cluster["token"], config.cluster["secret"]]) == []
        )


STAGES = [
    pytest.param("create", "cp2", "installing", marks=quick),
    ("create", "worker1", "installing"),
    ("create", "cp1", "bootstrap"),
    ("create", "cp3", "joined etcd"),
    ("upgrade", "cp1", "applied live"),
    pytest.param("upgrade", "cp2", "upgrade", marks=quick),
    ("upgrade", "worker1", "upgrade"),
    ("upgrade", "cp2", "kube-apiserver"),
    ("upgrade", "worker2", "kubelet"),
    ("scale-down", "cp3", "left etcd"),
    ("scale-down", "cp3", "reset"),
    ("scale-down", "worker1", "reset"),
    ("destroy", "worker1", "reset"),
    ("destroy", "cp2", "reset"),
]


@pytest.mark.parametrize(("operation", "name", "event"), STAGES)
def test_killed_then_run_again(lab, operation, name, event):
    drill = Drill(lab, operation)
    drill.rack.boot_seconds = 1.5 if event == "upgrade" else 0.2  # still down when the next run starts
    drill.at(name, event, lambda job: job.kill())
    lab.pulumi("cancel", "--yes")
    drill.rack.observers.append(lambda *_: setattr(drill.rack, "boot_seconds", 0.2))
    drill.finish()


@pytest.mark.parametrize(
    ("operation", "name", "event"),
    [
        ("create", "cp3", "installing"),
        ("upgrade", "cp1", "upgrade"),
        ("scale-down", "cp3", "left"),
        ("destroy", "worker2", "reset"),
    ],
)
def test_interrupted_then_run_again(lab, operation, name, event):
    drill = Drill(lab, operation)
    drill.at(name, event, lambda job: job.interrupt()).wait(check=False)
    drill.finish()


def test_killed_while_installing_then_destroyed(lab):
    drill = Drill(lab, "create")
    drill.rack.install_seconds = 4
    drill.at("worker2", "installing", lambda job: job.kill())
    lab.pulumi("cancel", "--yes")
    lab.destroy()
    assert [machine.stored for machine in drill.rack.machines] == [None] * 5


@pytest.mark.parametrize("cut", ["power", "network"])
@pytest.mark.parametrize(
    ("operation", "name", "event", "victim"),
    [
        ("create", "worker1", "installing", "cp2"),
        ("upgrade", "cp2", "upgrade", "cp2"),
        ("upgrade", "worker1", "upgrade", "worker1"),
        ("scale-down", "cp3", "reset", "worker2"),
    ],
)
def test_a_machine_is_cut_off_midway(lab, cut, operation, name, event, victim):
    drill = Drill(lab, operation)
    rack, machine = drill.rack, drill.machines[victim]
    lab.configure({"timeout": 15})

    async def cut_off():
        machine.plugged = cut == "power"
        await (rack.cut_power(machine) if cut == "power" else rack.settle(machine))

    stopped = drill.at(
        name, event, lambda _: rack.loop.call_soon_threadsafe(rack.loop.create_task, cut_off())
    )
    error = stopped.wait(check=False).output.rpartition("gave up waiting")[2]
    assert victim in error.splitlines()[0], stopped.output
    rack.power_on(machine) if cut == "power" else rack.plug(machine)
    drill.finish()


def test_a_control_plane_never_comes_back_and_is_replaced(lab):
    drill = Drill(lab, "upgrade")
    drill.machines["cp2"].boots = False
    lab.configure({"timeout": 15})
    assert "gave up waiting for cp2 to come back" in drill.start().wait(check=False).output
    assert [name for name, _ in drill.rack.events("upgrade")] == ["cp1", "cp2"]
    (drill.machines["cp2"],) = drill.rack.add("192.0.2.102")
    drill.finish()


def test_destroy_names_a_machine_that_is_off(lab):
    drill = Drill(lab, "destroy")
    drill.rack.power_off(drill.machines["cp2"])
    assert "NOT reset, as they did not answer: cp2" in drill.start().wait().output
    assert [name for name, machine in drill.machines.items() if machine.stored] == ["cp2"]


@pytest.mark.parametrize("operation", ["create", "upgrade", "scale-down", "destroy"])
def test_services_that_are_busy_or_slow(lab, operation):
    drill, chance = Drill(lab, operation), random.Random(7)
    faults = [Status.UNAVAILABLE, Status.RESOURCE_EXHAUSTED, Status.INTERNAL, 2.0]
    methods = [
        "StateList",
        "Read",
        "List",
        "ApplyConfiguration",
        "Bootstrap",
        "EtcdStatus",
        "EtcdLeaveCluster",
        "Upgrade",
        "Reset",
    ]
    for machine in drill.machines.values():
        for method in methods:
            machine.faults[method] += [chance.choice(faults)]
    drill.rack.kubernetes_faults += [429, 500, 503, 429, 502] * 2
    drill.finish()


@pytest.mark.parametrize(
    ("operation", "method"),
    [("create", "ApplyConfiguration"), ("upgrade", "Upgrade"), ("scale-down", "Reset"), ("destroy", "Reset")],
)
def test_a_node_says_forbidden(lab, operation, method):
    drill = Drill(lab, operation)
    drill.machines["cp3"].faults[method].append(Status.PERMISSION_DENIED)
    said = drill.start().wait(check=False).output
    assert any("cp3" in line and "PermissionDenied" in line for line in said.splitlines()), said
    drill.finish()


@pytest.mark.parametrize("operation", ["upgrade", "scale-down"])
def test_a_disruption_budget_holds_a_drain(lab, operation):
    drill = Drill(lab, operation)
    drill.rack.clusters[0].protected.add("web-1")
    lab.configure({"timeout": 15})
    assert "default/web-1 is held by a disruption budget" in drill.start().wait(check=False).output
    assert "worker1" not in [name for name, _ in drill.rack.events("upgrade", "reset")]
    drill.rack.clusters[0].protected.clear()
    drill.finish()


@quick
def test_credentials_are_renewed_long_before_they_expire(lab):
    rack = lab.use("talos", {"nodes": {"cp1": lab.config("talos")["nodes"]["cp1"]}})
    lab.up()
    before, _ = lab.outputs(), rack.journal.clear()
    expiry = pki.expiry(kubeconfig.client_certificate(yaml.safe_load(before["kubeconfig"])))
    assert expiry > datetime.now(UTC) + timedelta(days=360)
    later = "import time\nnow = time.time()\ntime.time = lambda: now + 91 * 86400\n"
    lab.write_program(later + (lab.project / "__main__.py").read_text())
    lab.up()
    after = lab.outputs()
    assert all(before[name] != after[name] for name in ("kubeconfig", "talosconfig"))
    assert rack.journal == [] and lab.kubectl("get", "--raw", "/readyz").stdout == "ok"
