import pytest
import yaml
from click.testing import CliRunner

from kubeup.cli.main import main
from kubeup.cli.stack import Stack
from kubeup.kube import kubeconfig

THEIRS = """\
# my clusters
apiVersion: v1
kind: Config
clusters:
- name: work
  cluster: {server: "https://192.0.2.1"}
users:
- name: work
  user: {token: abc}
contexts:
- name: work
  context: {cluster: work, user: work}
current-context: work
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    ours = kubeconfig.document("demo", "https://192.0.2.2:6443", "ca", {"crt": "crt", "key": "key"})
    monkeypatch.setattr(Stack, "output", lambda self, name: yaml.safe_dump(ours))
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path}/kube/config:{tmp_path}/second")
    return lambda *flags: CliRunner().invoke(
        main, ["kubeconfig", "-s", "org/demo", *flags], catch_exceptions=False
    )


def test_merge_creates_a_private_file(run, tmp_path):
    assert run("--merge").exit_code == 0
    file = tmp_path / "kube/config"
    assert file.stat().st_mode & 0o777 == 0o600
    assert yaml.safe_load(file.read_text())["current-context"] == "kubeup-demo"


def test_merging_twice_then_removing_leaves_other_contexts_as_they_were(run, tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_text(THEIRS)
    link.symlink_to(real)
    run("--merge", "--file", str(link))
    run("--merge", "--file", str(link))
    assert [user["name"] for user in yaml.safe_load(real.read_text())["users"]] == ["work", "kubeup-demo"]
    assert real.stat().st_mode & 0o777 == 0o600
    run("--remove", "--file", str(link))
    assert real.read_text() == THEIRS.replace("current-context: work", "current-context: ''")


def test_a_broken_file_is_left_alone_and_not_quoted(run, tmp_path):
    file = tmp_path / "broken"
    file.write_text("users: [{token: hunter2")
    result = run("--merge", "--file", str(file))
    assert (result.exit_code, file.read_text()) == (1, "users: [{token: hunter2")
    assert "hunter2" not in result.output
