"""`kubeup init`, short of installing and running what it writes (see tests/drills/test_install.py)."""

import json
import subprocess

import jsonschema
import pytest
from click.testing import CliRunner

from kubeup import topologies
from kubeup.cli.main import main
from kubeup.config import goyaml
from kubeup.scaffold import project
from tests.lab.tools import REPO


def kubeup(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("topology", topologies.NAMES)
def test_the_new_project_is_valid(tmp_path, topology):
    folder = tmp_path / "my clusters"
    assert kubeup("init", folder, "--topology", topology.upper(), "--stack", "prod").exit_code == 0
    stack = folder / "stacks/Pulumi.prod.yaml"
    settings = json.loads(kubeup("check", "--json", stack).output)
    assert (settings["topology"], settings["name"]) == (topology, "prod")
    schema = stack.parent / stack.read_text().splitlines()[0].partition("$schema=")[2]
    jsonschema.validate(goyaml.load(stack.read_bytes()), json.loads(schema.read_text()))
    subprocess.run(["actionlint", folder / ".github/workflows/preview.yml"], check=True)


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "requirements.txt").write_text("mine\n")
    done = kubeup("init", tmp_path, "--topology", "gce")
    assert done.exit_code == 1
    assert "already has requirements.txt" in done.output
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("requirements.txt", "mine\n")]


def test_a_repository_keeps_its_ignores_and_can_gain_a_stack(tmp_path):
    (tmp_path / ".gitignore").write_text("*.log")
    assert kubeup("init", tmp_path, "--topology", "gce").exit_code == 0
    assert kubeup("init", tmp_path, "--topology", "ack", "--stack", "edge").exit_code == 0
    assert (tmp_path / ".gitignore").read_text() == "*.log\n" + project.template("gitignore.in")
    assert len(list(tmp_path.glob("stacks/*"))) == 2


@pytest.mark.parametrize("name", ["../x", "Prod", "", "a" * 24])
def test_a_bad_stack_name_writes_nothing(tmp_path, name):
    assert "lower-case letters" in kubeup("init", tmp_path, "--topology", "gce", "--stack", name).output
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("origin", "line", "portable"),
    [
        (None, "kubeup==1.2", False),
        ({"url": "file:///src/kubeup", "dir_info": {"editable": True}}, "kubeup @ file:///src/kubeup", False),
        (
            {"url": "https://example.com/k.whl", "archive_info": {}},
            "kubeup @ https://example.com/k.whl",
            True,
        ),
        (
            {
                "url": "ssh://git@example.com/k",
                "vcs_info": {"vcs": "git", "commit_id": "abc"},
                "subdirectory": "k",
            },
            "git+ssh://git@example.com/k@abc#subdirectory=k",
            True,
        ),
    ],
)
def test_the_requirement_follows_the_install(origin, line, portable):
    assert project.requirement(origin and json.dumps(origin), "1.2") == (line, None)
    assert project.is_portable(line) == portable


@pytest.mark.parametrize(
    ("ours", "template"),
    [("__main__.py", "main.py.in"), (".github/workflows/preview.yml", "workflows/preview.yml")],
)
def test_this_repository_uses_what_it_hands_out(ours, template):
    assert (REPO / ours).read_text() == project.template(template)
