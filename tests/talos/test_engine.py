"""The example stack under the real Pulumi engine. The tests share one cluster, and the last destroys it."""

import base64

import pytest
import yaml

from kubeup.talos.config import TalosConfig
from kubeup.talos.settings import TalosNode
from kubeup.talosctl.keys import Keys
from tests.lab import tools
from tests.lab.process import eventually

NODES = ["cp1", "cp2", "cp3", "worker1", "worker2"]
PASSWORD, TOKEN = "registry-password-4711", "annotation-token-0815"
PLAIN = {"machine": {"sysctls": {"vm.max_map_count": "262144"}}}


@pytest.fixture(scope="module")
def lab(module_lab):
    lab, login = module_lab, {"registries": {"config": {"r.example.com": {"auth": {"username": "u"}}}}}
    lab.use("talos", {"patches": [PLAIN, {"machine": login}]})
    lab.set_secret('patches[1].machine.registries.config["r.example.com"].auth.password', PASSWORD)
    lab.set_secret("nodes.cp1.patches[0]", f"machine:\n  nodeAnnotations:\n    token: {TOKEN}\n")
    lab.add_program("talosctl", f'#!/bin/sh\necho "$@" >> {lab.dir}/argv\nexec {tools.BIN}/talosctl "$@"\n')
    lab.up()
    return lab


@pytest.fixture
def rack(lab):
    lab.stand_ins["talos"].journal.clear()
    original = lab.stack_file().read_text()
    yield lab.stand_ins["talos"]
    lab.stack_file().write_text(original)


def test_a_second_up_changes_nothing_here_or_in_a_teammates_checkout(lab, rack):
    lab.up("--expect-no-changes", cwd=lab.checkout("teammate"))
    assert rack.journal == []
    assert lab.kubeup("status", "--json").json()["healthy"]
    online = lab.kubeup("check", "--online", str(lab.stack_file())).output
    assert "cp1: 192.0.2.11 is installed" in online


def test_names_in_state_are_stable(lab):
    steps = {
        resource["urn"].rpartition("::")[2]: (
            resource["inputs"].get("create"),
            resource["inputs"].get("delete"),
        )
        for resource in lab.state()
        if "TalosCluster$" in resource["urn"]
    }
    assert steps == {
        "cluster-guard": ("kubeup.step.guard:check", None),
        "cluster-keys": ("kubeup.talos.steps:keys", None),
        "cluster-machines": ("kubeup.talos.steps:record_machines", "kubeup.talos.steps:reset_machines"),
        "cluster-templates": ("kubeup.talos.steps:templates", None),
        "cluster-edits": ("kubeup.step.edits:count", None),
        "cluster-converge": ("kubeup.talos.steps:converge", None),
        "cluster-credentials": ("kubeup.talos.steps:credentials", None),
        **{f"cluster-node-{name}": (None, None) for name in NODES},
    }


def test_the_outputs_work_with_kubectl_and_talosctl(lab):
    outputs = lab.outputs()
    assert (outputs["endpoint"], list(outputs["nodes"])) == ("https://192.0.2.10:6443", NODES)
    listed = lab.kubectl("get", "--raw", "/api/v1/nodes").json()
    assert [node["metadata"]["name"] for node in listed["items"]] == NODES
    members = lab.run(
        "talosctl",
        "--talosconfig=/dev/stdin",
        "-n",
        "192.0.2.12",
        "etcd",
        "members",
        stdin=outputs["talosconfig"],
    )
    assert all(name in members.stdout for name in NODES[:3])
    assert yaml.safe_load(outputs["talosconfig"])["contexts"]["talos"]["endpoints"] == [
        f"192.0.2.1{n}" for n in (1, 2, 3)
    ]


def test_a_preview_names_the_node_and_the_setting(lab, rack):
    config = lab.config()
    config["nodes"]["worker1"]["nameservers"] = ["192.0.2.54"]
    config["patches"][0] = {"machine": {"sysctls": {"vm.max_map_count": "524288"}}}
    lab.configure({"nodes": config["nodes"], "patches": config["patches"]})
    shown = lab.pulumi("preview", "--diff").stdout
    assert "192.0.2.54" in shown.partition("cluster-node-worker1")[2]
    assert any("vm.max_map_count" in line for line in shown.splitlines()) and "524288" in shown


def test_secrets_reach_the_nodes_and_nowhere_else(lab, rack):
    assert PASSWORD in rack["worker1"].config.text and TOKEN in rack["cp1"].config.text
    exported = lab.kubeup("secrets", "export", "-").stdout
    bundle, keys = yaml.safe_load(exported), Keys.checked(exported)
    user = yaml.safe_load(lab.outputs()["kubeconfig"])["users"][0]["user"]
    secrets = [
        PASSWORD,
        TOKEN,
        bundle["trustdinfo"]["token"],
        *bundle["secrets"].values(),
        *(keys.authority(name)["key"] for name in ("k8s", "etcd")),
        bundle["certs"]["os"]["key"][64:100],
        base64.b64decode(user["client-key-data"]).decode(),
    ]
    written = {
        str(file): file.read_text(errors="replace")
        for file in lab.dir.rglob("*")
        if file.is_file() and file.parent.name not in ("logs", "etc") and file.stat().st_size < 2**22
    }
    assert "apply-config" in written[f"{lab.dir}/argv"]
    assert lab.leaks(secrets, also=written) == []


EVERY_NODE = {f"node-{name}" for name in NODES}
APPLIES = {"edits", "converge"}
# What an edit updates. Nothing is ever replaced, and only nodes are created or deleted.
CLUSTER_EDITS = {
    "name": ("other", {"guard", "templates", "credentials"} | APPLIES),
    "reconcile": ("1", APPLIES),
    "talos": ("1.12.7", APPLIES | EVERY_NODE),
    "configFormat": ("v1.11", {"templates"} | APPLIES | EVERY_NODE),
    "kubernetes": ("1.35.0", APPLIES | EVERY_NODE),
    "schematic": ("ab" * 32, APPLIES | EVERY_NODE),
    "vip": ("192.0.2.9", {"machines", "credentials"} | APPLIES | EVERY_NODE),
    "endpoint": ("https://k8s.example.com:6443", {"machines", "credentials"} | APPLIES | EVERY_NODE),
    "defaults": ({"disk": "/dev/sda", "interface": "eth0"}, APPLIES | EVERY_NODE),
    "patches": ([], APPLIES),
    "controlPlanePatches": ([PLAIN], APPLIES),
    "workerPatches": ([PLAIN], APPLIES),
    "maxUnavailable": (2, APPLIES),
    "upgrade": ({"rebootMode": "powercycle", "force": True, "stage": True, "configOnly": True}, APPLIES),
    "timeout": (600, {"machines"} | APPLIES),
    "onDestroy": ("keep", {"machines", "converge"}),
    "keys": (Keys.throwaway().text, {"keys", "machines", "templates", "converge", "credentials"}),
}
# Keys with the same effect share a preview, each on a node of its own.
NODE_EDITS = [
    (
        {
            "disk": "/dev/sdb",
            "overwriteDisk": True,
            "interface": "eth1",
            "gateway": "192.0.2.2",
            "bond": {"links": ["eth0"]},
        },
        set(),
    ),
    (
        {
            "dhcp": True,
            "mtu": 9000,
            "vlans": [{"id": 7}],
            "nameservers": ["192.0.2.54"],
            "labels": {"a": "b"},
        },
        set(),
    ),
    (
        {
            "taints": ["a:NoSchedule"],
            "schematic": "ab" * 32,
            "fingerprint": "A" * 43 + "=",
            "patches": [PLAIN],
        },
        set(),
    ),
    ({"hostname": "other"}, {"machines"}),
    ({"role": "worker"}, {"machines", "credentials"}),
    ({"addresses": ["192.0.2.31/24"]}, {"machines", "credentials"}),
    ({"maintenanceAddress": "192.0.2.111"}, {"machines"}),
    ({"wipeDisks": ["/dev/sdb"]}, {"machines"}),
]


def planned(lab):
    changes = {name.removeprefix("Command:cluster-"): op for name, op in lab.changes().items()}
    changes.pop("Command:settings", None)
    return changes


def test_the_edit_table_has_every_key():
    assert {*CLUSTER_EDITS, "nodes"} == {field.alias for field in TalosConfig.model_fields.values()}
    assert {key for edits, _ in NODE_EDITS for key in edits} == {
        f.alias for f in TalosNode.model_fields.values()
    }


@pytest.mark.parametrize("key", CLUSTER_EDITS)
def test_what_a_cluster_edit_changes(lab, rack, key):
    value, updated = CLUSTER_EDITS[key]
    lab.configure({key: value})
    assert planned(lab) == dict.fromkeys(updated, "update")


@pytest.mark.parametrize(("edits", "also"), NODE_EDITS, ids=[",".join(edits) for edits, _ in NODE_EDITS])
def test_what_a_node_edit_changes(lab, rack, edits, also):
    nodes = lab.config()["nodes"]
    for name, (key, value) in zip(NODES, edits.items(), strict=False):
        nodes[name][key] = value
    lab.configure({"nodes": nodes})
    assert planned(lab) == dict.fromkeys(
        APPLIES | also | {f"node-{name}" for name in NODES[: len(edits)]}, "update"
    )


def test_adding_and_removing_show_as_such(lab, rack):
    nodes = lab.config()["nodes"]
    nodes["worker3"] = nodes.pop("worker1") | {"addresses": ["192.0.2.23/24"]}
    lab.configure({"nodes": nodes})
    updated = dict.fromkeys({"machines"} | APPLIES, "update")
    assert planned(lab) == updated | {"node-worker3": "create", "node-worker1": "delete"}


def test_a_secret_that_previews_would_show_is_refused(lab, rack):
    lab.set_secret("nodes.cp2.labels.owner", "private")
    for refused in (lab.pulumi("preview", check=False), lab.kubeup("check", lab.stack_file(), check=False)):
        assert "kubeup:nodes.cp2.labels.owner: would be stored in plain state" in refused.output


def test_other_keys_and_another_name_are_refused(lab, rack):
    lab.configure({"name": "other"})
    assert "kubeup:name: cannot change" in lab.up(check=False).output
    lab.configure({"name": None})
    lab.kubeup("secrets", "import", "-", stdin=Keys.throwaway().text)
    assert "belongs to a cluster with other keys" in lab.up(check=False).output
    assert rack.journal == []


def test_lost_state_is_recovered_from_the_exported_keys_and_destroy_resets_all(lab, rack):
    backup = lab.kubeup("secrets", "export", "-").stdout
    lab.run(
        "talosctl",
        "gen",
        "config",
        "a",
        "https://a:6443",
        "--with-secrets=/dev/stdin",
        "-o",
        f"{lab.dir}/logs/a",
        stdin=backup,
    )
    lab.pulumi("stack", "rm", "--force", "--yes", "--preserve-config")
    lab.select("talos")
    assert "kubeup secrets import" in lab.up(check=False).output
    lab.kubeup("secrets", "import", "-", stdin=backup)
    lab.up()
    assert rack.journal == []

    lab.destroy()
    eventually(lambda: {machine.stage for machine in rack.machines} == {"maintenance"}, "maintenance mode")
    assert lab.state() == []
