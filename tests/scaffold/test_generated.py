"""The JSON Schema and the configuration reference."""

import pytest
from jsonschema import Draft7Validator

from kubeup import topologies
from kubeup.config import goyaml
from kubeup.scaffold import reference, schema
from tests.lab.tools import REPO

VALIDATOR = Draft7Validator(schema.stack_schema())


def complaints(stack, changes):
    document = goyaml.load((REPO / f"stacks/Pulumi.{stack}.yaml").read_bytes())
    document["config"] |= changes
    return " ".join(error.message for error in VALIDATOR.iter_errors(document))


def test_the_schema_is_one():
    Draft7Validator.check_schema(VALIDATOR.schema)


@pytest.mark.parametrize(
    ("stack", "changes"),
    [
        ("gce-dev", {"kubeup:masters": {"count": "3"}, "kubeup:reconcile": 17, "gcp:region": "x"}),
        ("gce-ha", {}),
        ("talos", {"kubeup:patches": ["a.yaml", {"machine": {}}, {"secure": "v1:x"}]}),
        ("ack", {"kubeup:sshPrivateKey": {"secure": "v1:x"}}),
    ],
)
def test_the_schema_takes_valid_stacks(stack, changes):
    assert complaints(stack, changes) == ""


@pytest.mark.parametrize(
    ("stack", "changes", "named"),
    [
        ("gce-dev", {"kubeup:pool": {}}, "kubeup:pool"),
        ("gce-dev", {"kubeup:pools": {"a": {"sise": 1}}}, "sise"),
        ("gce-dev", {"kubeup:masters": {"count": "three"}}, "three"),
        ("gce-dev", {"kubeup:topology": "gke"}, "gke"),
        ("talos", {"kubeup:zones": []}, "kubeup:zones"),
        ("ack", {"kubeup:hosts": {"a": {}}}, "address"),
    ],
)
def test_the_schema_flags_mistakes(stack, changes, named):
    assert named in complaints(stack, changes)


@pytest.mark.parametrize("topology", topologies.NAMES)
def test_every_key_is_described(topology):
    top = schema.of_model(topology)
    models = [top, *top["definitions"].values()]
    keys = [(key, field) for model in models for key, field in model.get("properties", {}).items()]
    assert [key for key, field in keys if not field.get("description")] == []
    page = reference.as_text()
    assert [key for key, _ in keys if f"`{key}`" not in page] == []


def test_the_reference_is_current():
    current = (REPO / "docs/configuration.md").read_text() == reference.as_text()
    assert current, "run: venv/bin/python -m kubeup.scaffold.reference > docs/configuration.md"
