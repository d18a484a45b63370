"""The program in docs/library.md, and what each topology makes the program import."""

import pytest

from tests.lab import gce
from tests.lab.gce.addresses import METADATA
from tests.lab.tools import REPO
from tests.manual.pages import write_files
from tests.report import unbooted


def test_two_gce_clusters_on_a_network_of_the_programs_own(lab):
    gce.cloud_of(lab, boot=False)
    write_files(REPO / "docs/library.md", lab.project)
    program = (lab.project / "__main__.py").read_text()
    lab.write_program(program.replace("GceConfig(", f"GceConfig(metadata_url='http://{METADATA}',"))
    lab.configure({"gcp:project": "example-project"}, "own")
    lab.select("own")
    assert set(lab.changes().values()) == {"create"}  # a preview, with the network's names unknown
    unbooted.up(lab)
    state = lab.state()
    assert [each["inputs"]["name"] for each in state if each["type"].endswith("/network:Network")] == [
        "shared"
    ]
    masters = {each["inputs"]["name"]: each["inputs"] for each in state if each["type"].endswith(":Instance")}
    for name in ("blue", "green"):
        assert masters[f"{name}-master-0"]["networkInterfaces"][0]["subnetwork"].endswith(name)
    assert lab.outputs()["blue-endpoint"] != lab.outputs()["green-endpoint"]


@pytest.mark.parametrize("stack", ["talos", "ack"])
def test_other_topologies_never_import_pulumi_gcp(lab, stack):
    program = (lab.project / "__main__.py").read_text()
    lab.write_program(f"import sys\nsys.modules['pulumi_gcp'] = None  # importing it now fails\n{program}")
    lab.select(stack)
    assert lab.changes()["Command:cluster-guard"] == "create"
    imports = lab.kubeup("report", stack, "--offline", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert f"kubeup.{stack}." in imports
    assert "pulumi_gcp" not in imports
