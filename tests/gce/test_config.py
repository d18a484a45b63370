import json

import pytest
import yaml
from click.testing import CliRunner

from kubeup.cli.main import main
from tests.gce.examples import MINIMAL, config

PROJECT_VARIABLES = ("GOOGLE_PROJECT", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT", "CLOUDSDK_CORE_PROJECT")


def pool(**settings):
    return {"pools": {"web": {"size": 1, **settings}}}


def opened(port):
    return pool(openPorts=[{"ports": [port], "from": ["192.0.2.0/24"]}])


# The change, and what its message must hold: the key, the value and the fix.
BAD_INPUT = [
    ({"zone": ["us-central1-a"]}, ["kubeup:zone:", "did you mean zones?"]),
    (pool(machinetype="e2-medium"), ["kubeup:pools.web.machinetype:", "did you mean machineType?"]),
    ({"gcp:project": None}, ["gcp:project:", "pulumi config set gcp:project"]),
    ({"masters": {"count": 2}}, ["kubeup:masters.count:", "2", "use 1, or 3"]),
    ({"network": {"pods": "10.240.0.0/16"}}, ["kubeup:network.pods:", "10.240.0.0/16", "separate ranges"]),
    (
        {"network": {"pods": "10.244.0.0/20"}, "pools": {"web": {"autoscale": {"min": 1, "max": 16}}}},
        ["kubeup:network.pods:", "10.244.0.0/20", "17 VMs", "/19"],
    ),
    ({"zones": ["us-central1-a", "us-east1-b"]}, ["kubeup:zones:", "us-east1-b", "one region"]),
    ({"name": "Prod_1"}, ["kubeup:name:", "Prod_1", "lower-case"]),
    ({"kubernetes": 1.34}, ["kubeup:kubernetes:", "1.34", "x.y.z"]),
    (opened(99999), ["kubeup:pools.web.openPorts[0].ports[0]:", "99999", "1 to 65535"]),
    (pool(labels={"a b": "c"}), ["kubeup:pools.web.labels.a b:", "without spaces"]),
    (pool(taints=["a=b:Never"]), ["kubeup:pools.web.taints[0]:", "a=b:Never", "NoSchedule"]),
    (pool(size=5000), ["kubeup:pools:", "5001", "lower the sizes"]),
]
MORE_BAD_INPUT = [
    ({"apiAccess": None}, ["kubeup:apiAccess:", "is required"]),
    ({"apiAccess": []}, ["kubeup:apiAccess:", "is required"]),
    ({"apiAccess": ["203.0.113.7/24"]}, ["kubeup:apiAccess[0]:", "write 203.0.113.0/24"]),
    ({"kubernetes": "1.32.9"}, ["kubeup:kubernetes:", "1.32.9", "1.33 to 1.37"]),
    ({"kubernetes": "1.38.0"}, ["kubeup:kubernetes:", "1.38.0", "1.33 to 1.37"]),
    ({"name": "a" * 24}, ["kubeup:name:", "up to 23"]),
    ({"pools": {"Web": {"size": 1}}}, ["kubeup:pools.Web:", "lower-case"]),
    ({"pools": {"web": None}}, ["kubeup:pools.web.size:", "exactly one"]),
    (pool(autoscale={"min": 1, "max": 2}), ["kubeup:pools.web.size:", "exactly one"]),
    ({"pools": {"web": {"autoscale": {"min": 3, "max": 2}}}}, ["pools.web.autoscale.max:", "at least 3"]),
    (pool(size=True), ["kubeup:pools.web.size:", "not a number"]),
    (pool(labels={"rack": 7}), ["kubeup:pools.web.labels.rack:", "quotes"]),
    (pool(labels={"a": "$(reboot)"}), ["kubeup:pools.web.labels.a:", "not a label value"]),
    (pool(labels={"node-role.kubernetes.io/web": ""}), ["node-role.kubernetes.io/web", "reserved"]),
    (pool(taints=["a=b:NoSchedule", "a=c:NoSchedule"]), ["kubeup:pools.web.taints:", "twice"]),
    (pool(machineType="c4-standard-2", diskType="pd-ssd"), ["pools.web.diskType:", "hyperdisk-balanced"]),
    (opened("90-80"), ["90-80", "not a port"]),
    ({"masters": {"machineType": "e2-micro"}}, ["kubeup:masters.machineType:", "too small"]),
    ({"network": {"nodes": "10.240.0.0/30"}}, ["kubeup:network.nodes:", "too small", "/29"]),
    ({"mirror": "https://user:word@example.com"}, ["kubeup:mirror:", "without a login"]),
    ({"release": "nowhere"}, ["kubeup:release:", "nowhere", "kubelet"]),
    ({"restore": "gs://bucket/other.db"}, ["kubeup:restore:", "not a kubeup snapshot"]),
    ({"keys": "{}"}, ["kubeup:keys:", "kubeup secrets export"]),
]


def stack_keys(changes):
    return {key if ":" in key else f"kubeup:{key}": value for key, value in (MINIMAL | changes).items()}


@pytest.fixture
def check(tmp_path, monkeypatch):
    for name in PROJECT_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))

    def run(changes):
        file = tmp_path / "Pulumi.demo.yaml"
        file.write_text(yaml.safe_dump({"config": stack_keys(changes)}))
        return CliRunner().invoke(main, ["check", "--json", str(file)], catch_exceptions=False)

    return run


@pytest.mark.parametrize(("changes", "words"), BAD_INPUT + MORE_BAD_INPUT)
def test_check_names_the_key_the_value_and_the_fix(check, changes, words):
    result = check(changes)
    assert result.exit_code == 1
    assert [word for word in words if word not in result.stderr] == [], result.stderr


def test_preview_stops_with_the_same_message(lab):
    lab.select("bad")
    for changes, words in BAD_INPUT:
        lab.configure(dict.fromkeys(["zone", "masters", "network"]) | stack_keys(changes))
        result = lab.pulumi("preview", check=False)
        assert result.returncode != 0
        assert [word for word in words if word not in result.output] == [], result.output
        assert "Traceback" not in result.output


def test_mistakes_are_reported_together(check):
    result = check({"kubernetes": "latest", "masters": {"count": 2}, "poools": {}})
    assert len(result.stderr.splitlines()) == 3


def test_project_comes_from_the_stack_then_the_environment_then_gcloud(check, tmp_path, monkeypatch):
    def project(changes):
        return json.loads(check(changes).stdout)["gcp:project"]

    gcloud = tmp_path / "gcloud"
    gcloud.write_text('#!/bin/sh\n[ "$*" = "config get project" ] && echo from-gcloud\n')
    gcloud.chmod(0o755)
    assert project({"gcp:project": None}) == "from-gcloud"
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "from-environment")
    assert project({"gcp:project": None}) == "from-environment"
    assert project({}) == "example-project"


def test_values_as_people_type_them():
    typed = config(
        kubernetes=" V1.34.3 ",
        zones=["US-Central1-A "],
        apiAccess=["203.0.113.7"],
        pools={"web": {"size": "2", "diskType": "PD-SSD", "taints": ["a=b: noschedule"], "spot": "yes"}},
    )
    clean = config(
        apiAccess=["203.0.113.7/32"],
        pools={"web": {"size": 2, "diskType": "pd-ssd", "taints": ["a=b:NoSchedule"], "spot": True}},
    )
    assert typed == clean
