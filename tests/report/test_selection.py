"""Which stacks a change affects, what they are compared with, and the command's options."""

import shutil

import pytest

from tests.report.repository import Repository

MANIFEST = "apiVersion: v1\nkind: Namespace\nmetadata: {name: %s}\n"


@pytest.fixture
def repository(lab):
    return Repository(lab, "gce-dev", "gce-ha", "ack")


def statuses(repository, *arguments, **options):
    return {name: stack["status"] for name, stack in repository.stacks(*arguments, **options)[1].items()}


def test_other_files_affect_no_stack(repository):
    repository.write("README.md", "words")
    repository.write("tests/test_x.py", "")
    done = repository.report("--base=main", "--format=markdown")
    assert (done.returncode, done.stdout) == (0, "<!-- kubeup-report -->\n## kubeup: no stack is affected\n")


def test_the_program_affects_every_stack(repository):
    repository.write("requirements.txt", "kubeup==2\n")
    found = repository.report("--base=main", "--format=json").json()
    assert len(found["stacks"]) == 3
    assert "The program changed too" in found["notes"][1]


@pytest.mark.parametrize("named", ["apps", "./apps/a b.yaml", "link.yaml"])
def test_a_file_that_a_stack_names(repository, named):
    repository.write("apps/a b.yaml", MANIFEST % "one")
    (repository.lab.project / "link.yaml").symlink_to("apps/a b.yaml")
    repository.lab.configure({"manifests": [named]}, "gce-ha")
    repository.merge()
    repository.write("apps/a b.yaml", MANIFEST % "two")
    _, stacks = repository.stacks()
    assert list(stacks) == ["gce-ha"]
    assert stacks["gce-ha"]["settings"] == [
        {"key": named.removeprefix("./"), "old": None, "new": "(content edited)"}
    ]


@pytest.mark.parametrize("named", ["real/p.yaml", "@linked/p.yaml", "link.yaml"])
def test_a_patch_is_read_as_it_was_at_the_base(lab, named):
    repository = Repository(lab, "talos")
    patch = "machine: {sysctls: {vm.swappiness: '%d'}}\n"
    repository.write("real/p.yaml", patch % 10)
    repository.write("../outside.yaml", "machine: {sysctls: {vm.panic_on_oom: '1'}}\n")
    (lab.project / "linked").symlink_to("real")
    (lab.project / "link.yaml").symlink_to("real/p.yaml")
    lab.configure({"patches": [named, "../outside.yaml"]}, "talos")
    repository.merge()
    repository.write("real/p.yaml", patch % 20)
    [change] = repository.stacks()[1]["talos"]["rendered"]
    edits = [line for line in change["diff"] if line[0] in "+-"]
    assert [(line[0], line[-2:]) for line in edits] == [("-", "10"), ("+", "20")]


def test_the_base_is_where_the_branch_began(repository):
    repository.git("switch", "main")
    repository.lab.configure({"apiAccess": ["198.51.100.0/24"]}, "gce-ha")
    repository.commit()
    repository.git("switch", "change")
    repository.lab.configure({"pools": {}}, "gce-dev")
    repository.commit()
    assert statuses(repository) == {"gce-dev": "changed"}


def test_a_file_saved_differently_is_no_change(repository):
    file = repository.lab.stack_file("gce-ha")
    file.write_text(
        "# note\n" + file.read_text().replace("count: 3", "count: '3'"), "utf-8-sig", newline="\r\n"
    )
    assert statuses(repository) == {"gce-ha": "unchanged"}


def test_a_renamed_file_is_a_new_cluster_and_an_orphan(repository):
    repository.git("mv", "stacks/Pulumi.gce-dev.yaml", "stacks/Pulumi.test.yaml")
    assert statuses(repository) == {"gce-dev": "removed", "test": "new"}
    assert [repository.stacks(*flags)[0] for flags in ((), ("--allow=orphan",))] == [3, 0]


def test_a_destroyed_stack_can_be_deleted(repository):
    repository.lab.select("ack")
    for stack in ("ack", "gce-dev"):  # one is empty, and the backend never had the other
        repository.lab.stack_file(stack).unlink()
    code, stacks = repository.stacks(live=True)
    assert (code, [stack["status"] for stack in stacks.values()]) == (0, ["removed", "removed"])


def test_a_preview_leaves_the_files_and_the_backend_alone(repository):
    repository.lab.select("ack")
    repository.start_over()  # without its salt, which the engine would add again
    before = sorted(repository.lab.backend.rglob("*"))
    _, stacks = repository.stacks("ack", "stacks/Pulumi.gce-dev.yaml", live=True)
    assert (stacks["ack"]["status"], stacks["ack"]["live"], stacks["gce-dev"]["live"]) == ("new", True, False)
    assert {change["action"] for change in stacks["ack"]["resources"]} == {"create"}
    assert repository.git("status", "--porcelain") == ""
    assert sorted(repository.lab.backend.rglob("*")) == before


def test_a_changed_topology_is_refused(repository):
    shutil.copy(repository.lab.stack_file("ack"), repository.lab.stack_file("gce-dev"))
    code, stacks = repository.stacks()
    assert code == 1
    assert "would delete the gce cluster" in stacks["gce-dev"]["problems"][0]


def test_a_repair_of_an_invalid_base(repository):
    repository.lab.configure({"zone": "x"}, "gce-dev")
    repository.merge()
    repository.lab.configure({"zone": None}, "gce-dev")
    code, stacks = repository.stacks()
    assert (code, stacks["gce-dev"]["status"], stacks["gce-dev"]["effects"]) == (0, "changed", [])
    assert "unknown" in stacks["gce-dev"]["notes"][0]


def test_changed_secrets_are_named_but_not_shown(repository):
    def set_secrets(word):
        secrets = {"sshPrivateKey": {"secure": f"v1:{word}"}, "sshPassword": word, "alicloud:secretKey": word}
        repository.lab.configure(secrets, "ack")

    set_secrets("hunter1")
    repository.merge()
    set_secrets("hunter2")
    done = repository.report("--base=main", "--details")
    assert "+ sshPrivateKey: (secret, set again)" in done.stdout
    assert "+ sshPassword: (secret, set again)" in done.stdout
    assert "+ alicloud:secretKey: (new value, not shown)" in done.stdout
    assert "hunter" not in done.output


def test_an_allowed_hazard_stays_on_top(repository):
    repository.lab.configure({"apiAccess": ["0.0.0.0/0"]}, "gce-ha")
    done = repository.report("--allow=exposure")
    assert done.returncode == 0
    assert done.stdout.splitlines()[1].startswith("! Opens to the world (allowed): gce-ha, firewall:")


def test_a_project_in_a_folder_of_its_repository(repository):
    lab = repository.lab
    (lab.project / "infra").mkdir()
    repository.git("mv", "Pulumi.yaml", "stacks", "infra")
    assert set(statuses(repository, cwd=lab.project / "infra").values()) == {"new"}
    repository.merge()
    file = lab.project / "infra/stacks/Pulumi.gce-dev.yaml"
    file.write_text(file.read_text().replace("size: 2", "size: 3"))
    assert statuses(repository, cwd=file.parent) == {"gce-dev": "changed"}


def test_outside_git_every_stack_is_new(lab):
    done = lab.kubeup("report", "gce-dev", "--offline")
    assert "no commit to compare with" in done.stdout
    assert "gce-dev: new cluster" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gce-de"], "did you mean gce-dev?"),
        (["--base=nowhere"], "cannot compare with nowhere"),
        (["--base=--all"], "cannot compare with --all"),
        (["--live"], "--live needs a login"),
    ],
)
def test_mistakes_on_the_command_line(repository, arguments, message):
    done = repository.report(*arguments)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr


def test_a_backend_that_cannot_be_read_is_named_without_its_login(repository):
    url = "file://user:hunter2@localhost/nonexistent?sig=hunter2"
    done = repository.report("ack", env={"PULUMI_BACKEND_URL": url})
    assert done.returncode == 0
    assert "The backend could not be read" in done.stdout
    assert "hunter2" not in done.output
