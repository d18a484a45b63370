"""Our reading of a node against talosctl's, and the commands of talosctl versions that are not at hand."""

import json

import pytest

from kubeup.errors import KubeupError
from kubeup.talosctl import cli, etcd, machineconfig, node, releases
from kubeup.talosctl.keys import Keys
from kubeup.talosctl.node import Node, State
from tests.talos.site import keys


def test_we_read_what_talosctl_reads(site):
    site.running("cp1", schematic="ab" * 32)
    member = Node(site.at(11), site.keys)
    for kind in node._KINDS:
        printed = member.talosctl("get", kind, "--output=json")[0].replace("}\n{", "},{")
        theirs = {str(item["metadata"]["id"]): list(item["spec"]) for item in json.loads(f"[{printed}]")}
        assert theirs == {name: list(spec) for name, spec in member.get(kind)[0].items()} != {}
    (listed,) = etcd.view({"cp1": member}).members.values()
    assert f"{listed.id}   cp1" in member.talosctl("etcd", "members")[0]
    assert (
        member.facts().config.strip() in member.talosctl("get", "mc", "v1alpha1", "-o", "jsonpath={.spec}")[0]
    )


def test_a_handshake_tells_the_states_apart(site):
    site.running("cp1")
    site.rack.add(site.at(50))
    found = [
        Node(site.at(host), held).state()
        for host, held in [(11, keys()), (11, keys("other")), (50, keys()), (9, None)]
    ]
    assert found == [State.OURS, State.FOREIGN, State.MAINTENANCE, State.SILENT]


@pytest.mark.parametrize(("version", "drain"), [("1.12.6", False), ("1.13.9", True), ("1.14.0", True)])
def test_newer_talosctl_is_told_not_to_drain(monkeypatch, version, drain):
    calls = []
    monkeypatch.setattr(cli, "version", lambda: version)
    monkeypatch.setattr(cli, "run", lambda *arguments, **_: calls.append(arguments))
    Node("192.0.2.11", keys()).upgrade("image", mode="default", force=False, stage=False, timeout=1)
    assert ("--drain=false" in calls[0]) == drain


def test_from_1_14_the_installer_comes_from_the_factory():
    image = releases.installer("1.14.0", None)
    assert image.startswith("factory.talos.dev/metal-installer/3765")
    assert releases.delivers(image, "1.14.0", None) and not releases.delivers(image, "1.14.0", "ab" * 32)


def test_a_refusal_does_not_quote_the_config(site):
    site.running("cp1")
    changed = machineconfig.patched(site.rack["cp1"].config.text, ["machine: {env: {A: hunter2}}"])
    with pytest.raises(cli.Refused, match=r"immediate mode$"):
        Node(site.at(11), site.keys).apply(changed)


@pytest.mark.parametrize(
    "damage", [lambda t: t[:900], lambda t: "[]", lambda t: t.replace("key: L", "key: ''\n        x: L")]
)
def test_damaged_keys_are_refused_unquoted(damage):
    with pytest.raises(KubeupError, match=r"^this is not a whole Talos secrets.yaml"):
        Keys.checked(damage(keys().text))
