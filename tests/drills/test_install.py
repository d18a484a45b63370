"""Outside the checkout: install into a new environment, `kubeup init`, `pulumi up` and `pulumi destroy`."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.lab.tools import REPO

SMALLEST = {"gce": {"pools": {"default": {"size": 1}}}, "talos": {}, "ack": {}}
MACHINES = {"gce": ["dev-master-0"], "talos": ["cp1", "worker1"], "ack": ["app1"]}
QUICK = [("wheel", "gce"), ("wheel", "ack"), ("git", "talos")]


def run(*argv, cwd=None):
    done = subprocess.run(argv, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def publish(source, folder):
    """What to give to pip."""
    tree = folder / "source"
    shutil.copytree(REPO / "components", tree / "components", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPO / name, tree)
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", f"--wheel-dir={folder}", tree)
        return next(folder.glob("*.whl"))
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgSign=false")
    for arguments in (["init"], ["add", "."], ["commit", "--message=kubeup"]):
        run("git", *identity, *arguments, cwd=tree)
    return f"git+{tree.as_uri()}"


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Gives the new environment for a source, made once."""
    made = {}

    def get(source):
        if source not in made:
            folder = tmp_path_factory.mktemp(source)
            run(sys.executable, "-m", "venv", folder / "venv")
            # Compiling all of pulumi-gcp would take longer than everything else here.
            run(folder / "venv/bin/pip", "install", "--no-compile", publish(source, folder))
            made[source] = folder / "venv"
        return made[source]

    yield get
    for venv in made.values():
        shutil.rmtree(venv)


@pytest.mark.quick
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_package_is_whole_and_a_new_project_pins_it(environment, source, tmp_path):
    def contents(package):
        files = (file for file in package.rglob("*") if file.is_file() and file.suffix != ".pyc")
        return {file.relative_to(package) for file in files}

    venv = environment(source)
    installed = contents(next(venv.glob("lib/*/site-packages/kubeup")))
    assert installed == contents(venv.parent / "source/components")
    assert Path("py.typed") in installed

    run(venv / "bin/kubeup", "init", tmp_path, "--topology=ack")
    line = (tmp_path / "requirements.txt").read_text().strip()
    if source == "git":
        assert line.endswith("@" + run("git", "rev-parse", "HEAD", cwd=venv.parent / "source").strip())
    else:
        assert line.startswith("./vendor/")
    again = ("install", "--dry-run", "--no-deps", "--ignore-installed", "--requirement=requirements.txt")
    assert "Would install kubeup" in run(venv / "bin/pip", *again, cwd=tmp_path)


@pytest.mark.parametrize(
    ("source", "topology"),
    [
        pytest.param(source, topology, marks=[pytest.mark.quick] * ((source, topology) in QUICK))
        for source in ("wheel", "git")
        for topology in SMALLEST
    ],
)
def test_init_up_and_destroy(environment, lab, source, topology):
    venv = environment(source)
    (lab.dir / "bin/kubeup").unlink()
    (lab.dir / "bin/kubeup").symlink_to(venv / "bin/kubeup")
    lab.kubeup("init", "clusters", f"--topology={topology}", cwd=lab.dir)
    lab.project = lab.cwd = lab.dir / "clusters"
    (lab.project / "venv").symlink_to(venv)
    imported = lab.run(lab.project / "venv/bin/python", "-c", "import kubeup; print(kubeup.__file__)").stdout
    assert Path(imported).resolve().is_relative_to(venv.resolve())

    lab.use("dev", SMALLEST[topology])
    lab.up()
    nodes = str(lab.outputs()["nodes"])
    assert [name for name in MACHINES[topology] if name not in nodes] == []
    assert lab.kubeup("status", "--json").json()["healthy"]
    lab.destroy()
    assert lab.state() == []
