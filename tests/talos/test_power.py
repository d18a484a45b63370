"""`kubeup reboot`, `shutdown`, `reset` and `dashboard`."""

import pytest
from click.testing import CliRunner

from kubeup.cli.main import main
from kubeup.cli.stack import Stack
from kubeup.step.call import Call
from kubeup.talos import steps
from kubeup.talosctl import cli
from tests.lab.process import eventually


@pytest.fixture
def kubeup(site, monkeypatch):
    """The command, with the site's saved steps in place of a Pulumi backend."""
    topology = Call({"facts": {"topology": "talos"}})
    saved = property(lambda _: {"topology": topology, "cluster-machines": site.saved[steps.record_machines]})
    monkeypatch.setattr(Stack, "steps", saved)
    return lambda *arguments, typed=None: CliRunner().invoke(
        main, arguments, input=typed, catch_exceptions=False
    )


def test_each_asks_first_and_keeps_quorum_unless_forced(site, kubeup):
    site.running("cp1", "cp2", "cp3")
    for command in ("reboot", "shutdown", "reset"):
        declined = kubeup(command, "cp1", typed="n\n")
        assert declined.exit_code == 1 and f"cp1 ({site.at(11)})?" in declined.output
    assert site.rack.journal == []

    assert kubeup("shutdown", "-n", site.at(13), typed="y\n").exit_code == 0
    for command in ("reboot", "shutdown", "reset"):
        assert "no quorum without cp1 (cp3 down)" in kubeup(command, "cp1", "--yes").output
    kubeup("reboot", "cp1", "--yes", "--force", "--mode", "PowerCycle")
    kubeup("shutdown", "cp1", "--yes", "--force")
    assert site.rack.journal == [("cp3", "shutdown"), ("cp1", "reboot powercycle"), ("cp1", "shutdown force")]


def test_reboot_and_reset_drain_first_and_up_takes_the_nodes_back(site, kubeup):
    site.running("cp1", "cp2", "cp3", "w1", "w2")
    site.cluster.pods["web-1"] = "w1"
    assert kubeup("reboot", "w1", "-y").exit_code == 0
    assert not site.cluster.nodes["w1"]["spec"]["unschedulable"]
    kubeup("reset", "w2", "-y")
    kubeup("reset", "cp1", "-y")
    kubeup("reset", "cp2", "-y")
    assert "no quorum without cp3" in kubeup("reset", "cp3", "-y").output
    assert site.names("stopped with pods") == []
    assert (site.members, sorted(site.cluster.nodes)) == (["cp3"], ["cp3", "w1"])
    site.up(reconcile="1")
    assert (site.members, site.names("bootstrap"), len(site.cluster.nodes)) == (["cp1", "cp2", "cp3"], [], 5)


def test_reset_wipes_only_what_is_named(site, kubeup):
    site.running("cp1", "w1", "w2", "w3")
    machines = [site.rack[name] for name in ("w1", "w2", "w3")]
    for machine in machines:
        machine.disks["nvme0n1"].filesystem = "zfs"
    assert "only when named" in kubeup("reset", "w1", "-y", "--wipe", "user-disks").output
    assert "lacks one of those" in kubeup("reset", "w1", "-y", "--wipe", "all", "--disk", "/dev/sda").output
    kubeup("reset", "w1", "-y", "--wipe", "user-disks", "--disk", "/dev/nvme0n1")
    kubeup("reset", "w2", "-y", "--wipe", "system-disk", "--shutdown", "--force")
    kubeup("reset", "w3", "-y", "--wipe", "all", "--disk", "/dev/nvme0n1")
    eventually(
        lambda: [machine.stage for machine in machines] == ["running", "off", "maintenance"], "the resets"
    )
    left = [(machine.disks["sda"].holds_talos, machine.disks["nvme0n1"].filesystem) for machine in machines]
    assert left == [(True, ""), (False, "zfs"), (False, "")]


def test_only_members_are_addressed(site, kubeup, monkeypatch):
    site.running("cp1")
    site.rack.add(site.at(50))
    assert "did you mean cp1?" in kubeup("reboot", "cp-1", "-y").output
    assert "is in maintenance mode, and was left alone" in kubeup("reset", "-n", site.at(50), "-y").output
    calls = []
    monkeypatch.setattr(cli, "run", lambda *arguments, **options: calls.append((arguments, options)))
    kubeup("dashboard", "cp1")
    ((arguments, options),) = calls
    assert (arguments[0], arguments[-1], options["attended"]) == ("dashboard", site.at(11), True)
