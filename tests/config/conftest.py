"""The real engine, with a program that only records the config that it is given."""

import json
import os
import subprocess
import sys

import pytest

from kubeup.config.stackfile import RawConfig

PROJECT = f"name: kubeup\nruntime: {{name: python, options: {{virtualenv: {sys.prefix}}}}}\n"
PROGRAM = """
import json, os, pathlib
seen = [json.loads(os.environ[name]) for name in ("PULUMI_CONFIG", "PULUMI_CONFIG_SECRET_KEYS")]
pathlib.Path("seen.json").write_text(json.dumps(seen))
"""


class Engine:
    def __init__(self, root):
        self.root, self.file = root, root / "Pulumi.dev.yaml"
        (root / "__main__.py").write_text(PROGRAM)
        self.set_project("")
        self.pulumi("stack", "init", "dev").check_returncode()
        self.salt = self.file.read_text()

    def set_project(self, more):
        (self.root / "Pulumi.yaml").write_text(PROJECT + more)

    def pulumi(self, *arguments):
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.root),
            "USER": "test",
            "PULUMI_BACKEND_URL": self.root.as_uri(),
            "PULUMI_CONFIG_PASSPHRASE": "test",
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
        }
        argv = ["pulumi", "--non-interactive", *arguments]
        return subprocess.run(argv, cwd=self.root, env=environment, capture_output=True, text=True)

    def write(self, text, encoding="utf-8"):
        """With the salt last, which the engine would otherwise add by rewriting the file."""
        self.file.write_bytes((text + self.salt).encode(encoding))

    def read(self):
        """What the program gets, or None if the engine refuses the file."""
        if self.pulumi("preview").returncode:
            return None
        values, secret_keys = json.loads((self.root / "seen.json").read_text())
        return RawConfig("dev", values, frozenset(secret_keys), self.root)


@pytest.fixture(scope="module")
def module_engine(tmp_path_factory):
    return Engine(tmp_path_factory.mktemp("engine"))


@pytest.fixture
def engine(module_engine):
    module_engine.set_project("")
    return module_engine
