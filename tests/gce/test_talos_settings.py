"""`os: talos` without an engine: what is refused, what machines get, and what an edit is said to do."""

import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from kubeup.config.load import Settings, from_given
from kubeup.errors import ConfigError
from kubeup.gce import effects, keys, quota, rules
from kubeup.gce.config import GceConfig, Masters, Pool
from kubeup.gce.openings import openings
from kubeup.gce.talos import configs, limits, plan
from kubeup.gce.validate import validate
from kubeup.talosctl import documents, machineconfig, releases
from kubeup.talosctl.keys import Keys
from tests.gce import examples

SCHEMATIC = "ab" * 32


def config(**changes):
    return examples.config(**{"os": "talos", "talos": "1.12.6", **changes})


def pool(**values):
    return {"pools": {"web": {"size": 2, **values}}}


REFUSED = [
    ({"talos": None}, "talos", "is required"),
    ({"talos": 1.12}, "talos", "x.y.z"),
    ({"talos": "1.7.7"}, "talos", "not supported"),
    ({"talos": "1.10.9"}, "kubernetes", "use 1.28 to 1.33"),
    ({"os": "coreos"}, "os", "talos"),
    ({"os": None}, "talos", "without `os: talos`"),
    ({"os": None, "talos": None, "schematic": SCHEMATIC}, "schematic", "without `os: talos`"),
    ({"schematic": "../x"}, "schematic", "factory.talos.dev"),
    ({"release": "build"}, "release", "remove it"),
    ({"mirror": "https://example.com"}, "mirror", "remove it"),
    ({"imageRepository": "example.com"}, "imageRepository", "remove it"),
    ({"restore": examples.SNAPSHOT}, "restore", "remove it"),
    ({"backups": {"everyHours": 6}}, "backups.everyHours", "talosctl etcd snapshot"),
    ({"backups": {"keep": 3}}, "backups.keep", "talosctl etcd snapshot"),
    ({"backups": {"onDestroy": "keep"}}, "backups.onDestroy", "talosctl etcd snapshot"),
    ({"addons": {"disks": True}}, "addons.disks", "manifests"),
    ({"masters": {"image": "ubuntu"}}, "masters.image", "schematic"),
    ({"masters": {"secureBoot": True}}, "masters.secureBoot", "remove it"),
    ({"masters": {"diskSize": 50}}, "masters.diskSize", "masters.etcdDiskSize"),
    ({"masters": {"diskType": "pd-ssd"}}, "masters.diskType", "masters.etcdDiskType"),
    ({"masters": {"etcdDiskSize": 10}}, "masters.etcdDiskSize", "at least 20"),
    (pool(image="debian"), "pools.web.image", "schematic"),
    (pool(secureBoot=True), "pools.web.secureBoot", "remove it"),
    (pool(diskSize=10), "pools.web.diskSize", "at least 20"),
    (pool(size=None, autoscale={"min": 1, "max": 2}), "pools.web.autoscale", "give `size`"),
]
# By the last part of their key, those that do for Talos what they do for kubeadm.
SHARED = {
    GceConfig: "name reconcile project credentials accessToken impersonateServiceAccount kubernetes zones "
    "impersonateServiceAccountDelegates apiAccess private network masters pools roles addons manifests "
    "backups keys metadataUrl timeouts",
    Masters: "machineType count etcdDiskType",
    Pool: "machineType diskType size zones maxUnavailable spot accelerators publicAddresses openPorts labels "
    "taints autohealing",
}


@pytest.mark.parametrize(("change", "key", "fix"), REFUSED)
def test_a_setting_that_talos_cannot_honour_is_refused(change, key, fix):
    with pytest.raises(ConfigError) as refusal:
        config(**change)
    ((named, text),) = refusal.value.mistakes
    assert named == key
    assert fix in text


@pytest.mark.parametrize(("model", "prefix"), [(GceConfig, ""), (Masters, "masters."), (Pool, "pools.web.")])
def test_a_new_gce_key_must_be_decided_for_talos(model, prefix):
    names = {field.alias.rpartition(":")[2] for field in model.model_fields.values()}
    decided = {key.removeprefix(prefix) for _, key, _ in REFUSED if key.startswith(prefix)}
    assert names - decided - set(SHARED[model].split()) == set()


def test_defaults_say_what_happens_and_are_not_saved_as_the_users():
    typed = config(os=" Talos ", talos="v1.12.6", schematic=SCHEMATIC.upper(), backups={"everyHours": 0})
    assert (typed.os, typed.talos, typed.schematic) == ("talos", "1.12.6", SCHEMATIC)
    understood = Settings("gce", config()).understood()
    assert (understood["backups"]["everyHours"], understood["addons"]["disks"]) == (0, False)
    assert (understood["pools"]["web"]["image"], understood["masters"]["secureBoot"]) == ("talos", False)
    assert from_given(Settings("gce", typed).given(), Path()).config == typed
    assert quota.needs(config())["SSD_TOTAL_GB"] == 150


@pytest.mark.parametrize(
    ("change", "key"),
    [
        ({"os": None, "talos": None}, "os"),
        ({"talos": "1.14.0"}, "talos"),
        ({"talos": "1.11.6"}, "talos"),
        ({"masters": {"machineType": "t2a-standard-2"}}, "masters.machineType"),
        ({"masters": {"etcdDiskSize": 40}}, "masters.etcdDiskSize"),
        ({"masters": {"etcdDiskType": "pd-balanced"}}, "masters.etcdDiskType"),
        ({"zones": ["us-central1-b"]}, "zones"),
        ({"network": {"pods": "10.248.0.0/16"}}, "network.pods"),
    ],
)
def test_an_edit_that_would_lose_etcd_is_refused(change, key):
    ((named, text),) = rules.refusals(rules.facts(config()), rules.facts(config(**change)))
    assert named == key
    assert "snapshot" not in text


def test_a_kubeadm_cluster_cannot_become_talos():
    assert [key for key, _ in rules.refusals(rules.facts(examples.config()), rules.facts(config()))] == ["os"]


def test_keys_must_be_of_the_clusters_kind():
    talos, kubeadm = keys.checked(Keys.throwaway().text), keys.checked(json.dumps(keys.generate()))
    validate(config(keys=talos))
    for wrong in (config(keys=kubeadm), examples.config(keys=talos)):
        with pytest.raises(ConfigError, match="kubeup:keys"):
            validate(wrong)


def test_only_iap_and_masters_may_reach_a_masters_talos_api():
    def admits(opening):
        spans = [[int(port) for port in ports.split("-")] for ports in opening.ports.get("tcp", [])]
        return "all" in opening.ports or any(span[0] <= 50000 <= span[-1] for span in spans)

    (only,) = (o for o in openings(config(private=True)).values() if "demo-master" in o.targets and admits(o))
    assert (only.ranges, only.tags) == (["35.235.240.0/20"], ["demo-master"])


@pytest.fixture(scope="module")
def render():
    bundle = Keys.throwaway()
    made = {
        role: machineconfig.template(bundle, "demo", role, limits.CONFIG_FORMAT)
        for role in machineconfig.ROLES
    }
    return lambda role, chosen, own: configs.render(
        made[role], plan.blanks(chosen, "10.240.0.9"), plan.shared(chosen), own
    )


def test_talosctl_accepts_a_masters_config(render):
    chosen = config(network={"pods": "10.8.0.0/14", "services": "10.4.0.0/20"}, schematic=SCHEMATIC)
    own = plan.master(chosen, "us-central1-a", "10.240.0.2", ["10.240.0.9", "198.51.100.7"])
    found = render("controlplane", chosen, own)
    machineconfig.validate(documents.dump(found), "cloud")
    cluster, machine = found[0]["cluster"], found[0]["machine"]
    assert cluster["network"]["podSubnets"] + cluster["network"]["serviceSubnets"] == [
        "10.8.0.0/14",
        "10.4.0.0/20",
    ]
    assert cluster["controlPlane"]["endpoint"] == "https://10.240.0.9:6443"
    assert cluster["apiServer"]["certSANs"] == ["10.240.0.9", "198.51.100.7"]
    assert (
        cluster["etcd"]["advertisedSubnets"]
        == machine["kubelet"]["nodeIP"]["validSubnets"]
        == ["10.240.0.2/32"]
    )
    assert machine["install"]["image"] == f"factory.talos.dev/gcp-installer/{SCHEMATIC}:v1.12.6"
    # It is what keeps pods off the host's network, where the fence does not hold.
    assert cluster["apiServer"]["admissionControl"][0]["configuration"]["defaults"]["enforce"] == "baseline"


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.sampled_from(["no", "true", "010", "1e3", "null", "0x1f", "1.30", ""]))
def test_labels_and_taints_stay_text_for_talos(render, text):
    chosen = config(**pool(labels={"tier": text}, taints=[f"tier={text}:NoSchedule"]))
    user_data = documents.dump(render("worker", chosen, plan.worker(chosen, "web", "us-central1-a")))
    machineconfig.validate(user_data, "cloud")
    as_talos_reads = machineconfig.patched(user_data, ['{"debug": false}'])
    kubelet = yaml.safe_load(as_talos_reads)["machine"]["kubelet"]
    assert kubelet["extraConfig"]["registerWithTaints"] == [
        {"key": "tier", "value": text, "effect": "NoSchedule"}
    ]
    assert f"tier={text}" in kubelet["extraArgs"]["node-labels"].split(",")


ROLLED = "pool web: 2 nodes drained and replaced, 1 at a time"
DOWN = "with the API down meanwhile"


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({}, []),
        ({"schematic": releases.NO_EXTENSIONS}, []),
        (
            {"talos": "1.13.0"},
            [f"masters: 1 drained and upgraded in place from Talos 1.12.6 to 1.13.0, {DOWN}", ROLLED],
        ),
        (
            {"schematic": SCHEMATIC},
            [f"masters: 1 drained and upgraded in place to the new schematic, {DOWN}", ROLLED],
        ),
        ({"kubernetes": "1.35.0"}, [f"masters: 1 upgraded in place from 1.34.3 to 1.35.0, {DOWN}", ROLLED]),
        (
            {"masters": {"count": 3, "machineType": "e2-standard-4"}},
            [
                "masters: 2 added to etcd, behind the same endpoint",
                "masters: 1 drained and restarted as e2-standard-4, one at a time",
            ],
        ),
        (pool(labels={"a": "b"}), [ROLLED]),
        (pool(size=1), ["pool web: 1 node drained and deleted, 1 at a time"]),
    ],
)
def test_effects(change, said):
    assert [f"{e.subject}: {e.text}" for e in effects.effects(config(), config(**change))] == said


def test_a_report_shows_what_machines_get():
    shown = effects.rendered(config(**pool(labels={"tier": "web"})))
    assert "tier=web" in shown["pool web"]
    assert "MASTER_ADDRESS/32" in shown["masters"]
    assert "gcp-installer" in shown["all machines"]


def test_a_pools_digest_lasts():
    assert plan.pool_digest(config(), "web") == "4211f20977d98fbb"
