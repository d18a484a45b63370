"""Everyday changes, each reported without credentials and against the state of a real `up`."""

import json

import pytest

from tests.lab.lab import Lab
from tests.report import unbooted
from tests.report.repository import Repository

GCE, TALOS = "gce-dev", "talos"
NODES = {
    "cp1": {"role": "controlplane", "addresses": ["192.0.2.11/24"]},
    "worker1": {"role": "worker", "addresses": ["192.0.2.21/24"]},
    "worker2": {"role": "worker", "addresses": ["192.0.2.22/24"]},
}
PATCH = "machine:\n  sysctls:\n    vm.swappiness: '10'\n"


@pytest.fixture(scope="module")
def clusters(needs_lab):
    with Lab() as lab:
        repository = Repository(lab, GCE, TALOS)
        repository.write("patches/swap.yaml", PATCH)
        lab.use(TALOS, {"nodes": NODES, "workerPatches": ["patches/swap.yaml"]})
        lab.up()
        lab.use(GCE, {"kubernetes": "1.33.4"}, boot=False)
        unbooted.up(lab)
        repository.merge()
        yield repository


@pytest.fixture
def repository(clusters):
    clusters.start_over()
    return clusters


@pytest.fixture(params=[False, True], ids=["offline", "live"])
def live(request):
    return request.param


def after(repository, stack, changes, live, *arguments):
    repository.lab.configure(changes, stack)
    code, stacks = repository.stacks(*arguments, live=live)
    assert list(stacks) == [stack]
    assert stacks[stack]["live"] == live, stacks
    return code, stacks[stack]


def effects(report):
    return [f"{effect['subject']}: {effect['text']}" for effect in report["effects"]]


def actions(report):
    return {(change["action"], change["type"].rpartition(":")[2]) for change in report["resources"]}


def test_no_change(repository, live):
    done = repository.report(live=live)
    assert done.returncode == 0
    assert "gce-dev: no change\n" in done.stdout
    assert "talos: no change\n" in done.stdout
    assert ("Live state was not seen" in done.stdout) != live
    assert repository.git("status", "--porcelain") == ""


def test_scale_up(repository, live):
    code, report = after(repository, GCE, {"pools": {"default": {"size": 5}}}, live)
    assert (code, report["status"], effects(report)) == (0, "changed", ["pool default: 3 nodes added"])
    assert report["settings"] == [{"key": "pools.default.size", "old": 2, "new": 5}]
    assert {action for action, _ in actions(report)} == ({"update"} if live else set())


def test_upgrade(repository, live):
    code, report = after(repository, GCE, {"kubernetes": "1.34.3"}, live)
    assert code == 0
    assert "pool default: 2 nodes drained and replaced, 1 at a time" in effects(report)
    assert any("+kubernetesVersion: v1.34.3" in change["diff"] for change in report["rendered"])
    assert (("replace", "InstanceTemplate") in actions(report)) == live


def test_an_upgrade_that_skips_a_version_is_refused(repository, live):
    code, report = after(repository, GCE, {"kubernetes": "1.35.0"}, live)
    assert (code, report["status"], report["effects"]) == (1, "refused", [])
    assert "upgrade to 1.34 first" in report["problems"][0]


def test_removed_talos_node(repository, live):
    fewer = {name: node for name, node in repository.lab.config(TALOS)["nodes"].items() if name != "worker2"}
    code, report = after(repository, TALOS, {"nodes": fewer}, live)
    assert code == 3
    [hazard] = report["hazards"]
    assert (hazard["kind"], hazard["subject"]) == ("data-loss", "worker2")
    assert "reset" in hazard["text"]
    assert len(report["effects"]) == 1
    assert (("delete", "Command") in actions(report)) == live


def test_edited_patch_file(repository, live):
    repository.write("patches/swap.yaml", PATCH.replace("10", "20"))
    code, report = after(repository, TALOS, {}, live)
    assert (code, report["status"]) == (0, "changed")
    assert "worker" in " ".join(effects(report))
    assert "cp1" not in " ".join(effects(report))
    assert any("swappiness" in line and "20" in line for each in report["rendered"] for line in each["diff"])


def test_opened_firewall(repository, live):
    code, report = after(repository, GCE, {"apiAccess": ["0.0.0.0/0"]}, live, "--allow=data-loss")
    assert code == 3
    assert [(hazard["kind"], hazard["subject"]) for hazard in report["hazards"]] == [("exposure", "firewall")]
    assert (("update", "Firewall") in actions(report)) == live


def test_an_invalid_stack_does_not_hide_the_others(repository, live):
    repository.lab.configure({"pool": {}}, GCE)
    repository.lab.configure({"maxUnavailable": 2}, TALOS)
    code, stacks = repository.stacks(live=live)
    assert (code, stacks[GCE]["status"], stacks[TALOS]["status"]) == (1, "invalid", "changed")
    assert stacks[GCE]["problems"] == ["kubeup:pool: unknown key; did you mean pools?"]


def test_deleted_stack_file(repository, live):
    repository.lab.stack_file(TALOS).unlink()
    code, stacks = repository.stacks(live=live)
    assert (code, stacks[TALOS]["status"], stacks[TALOS]["hazards"][0]["kind"]) == (3, "removed", "orphan")


def test_a_disk_that_an_edited_program_would_delete(repository):
    repository.lab.write_program("")
    code, stacks = repository.stacks(GCE, live=True)
    lost = [hazard["subject"] for hazard in stacks[GCE]["hazards"] if hazard["kind"] == "data-loss"]
    assert (code, stacks[GCE]["effects"]) == (3, [])
    assert [subject for subject in lost if subject.startswith("disk gce-dev-")] != []


def test_a_failed_preview_still_shows_the_effects(repository):
    repository.lab.write_program("raise RuntimeError('the program broke')")
    repository.lab.configure({"pools": {"default": {"size": 3}}}, GCE)
    code, stacks = repository.stacks(GCE, live=True)
    assert (code, stacks[GCE]["status"], effects(stacks[GCE])) == (
        1,
        "failed",
        ["pool default: 1 node added"],
    )
    assert "the program broke" in "".join(stacks[GCE]["problems"])


def test_live_state_counts_over_the_base(repository):
    repository.lab.configure({"maxUnavailable": 2}, TALOS)
    repository.commit()  # and never applied
    done = repository.report(TALOS, live=True)
    assert "- maxUnavailable: 1\n    + maxUnavailable: 2" in done.stdout
    assert "talos: no change" in repository.report(TALOS).stdout


@pytest.mark.parametrize(("flags", "code", "status"), [((), 0, "unchanged"), (("--live",), 1, "failed")])
def test_a_login_without_the_passphrase(repository, flags, code, status):
    found, stacks = repository.stacks(TALOS, *flags, env={"PULUMI_CONFIG_PASSPHRASE": ""})
    assert (found, stacks[TALOS]["status"], stacks[TALOS]["live"]) == (code, status, False)
    assert "passphrase" in str(stacks[TALOS])


def test_a_node_that_an_unfinished_up_installed(lab):
    repository = Repository(lab, TALOS)
    lab.use(TALOS, {"nodes": {"cp1": NODES["cp1"]}})
    lab.up()
    [settings] = [each for each in lab.state() if each["urn"].endswith("::settings")]
    lab.use(TALOS, {"nodes": {name: NODES[name] for name in ("cp1", "worker1")}})
    lab.up()
    repository.merge()
    # As if that `up` had failed before its last step.
    state = lab.pulumi("stack", "export").json()
    for each in state["deployment"]["resources"]:
        if each["urn"] == settings["urn"]:
            each |= {"inputs": settings["inputs"], "outputs": settings["outputs"]}
    lab.pulumi("stack", "import", stdin=json.dumps(state))
    code, report = after(repository, TALOS, {"nodes": {"cp1": NODES["cp1"]}}, True)
    assert (code, [hazard["subject"] for hazard in report["hazards"]]) == (3, ["worker1"])


def test_secrets_never_appear(repository):
    lab, secret = repository.lab, "correct-horse-battery-staple"
    lab.select(TALOS)
    patch = f"machine:\n  env:\n    TOKEN: {secret}\n"
    lab.set_secret("patches[0]", patch)
    repository.write("patches/swap.yaml", patch)
    for live in (False, True):
        done = repository.report(TALOS, "--format=json", live=live)
        assert done.json()["stacks"][0]["status"] == "changed"
        assert secret not in done.output
        assert "v1:" not in done.output
