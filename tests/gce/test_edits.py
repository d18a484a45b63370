"""What an edit to each key creates, updates and replaces, by the real engine and Google's provider."""

import json
from hashlib import sha256
from pathlib import Path

import pytest
from pydantic import BaseModel

from kubeup.config.explain import keys_of, leaves
from kubeup.gce import keys
from kubeup.gce.config import GceConfig
from tests.gce.examples import SNAPSHOT

OPEN = [{"ports": [80], "from": ["192.0.2.0/24"]}]
ROLLED = {"InstanceTemplate:": "replace", "InstanceGroupManager:-us-central1-a": "update"}
MASTER = {"Instance:cluster-master-0": "update"}
NEW_MASTER = {"Instance:cluster-master-0": "replace"}
TEMPLATE = {
    "InstanceTemplate:cluster-pool-a": "replace",
    "InstanceGroupManager:cluster-pool-a-us-central1-a": "update",
}
ROLL = {"Command:cluster-pool-a-roll": "update"}
ADDONS = {"Command:cluster-addons": "update"}

# For each pool key: its new value, the changes (without the pool's name), and whether nodes are replaced.
POOL_EDITS = {
    "machineType": ("t2a-standard-2", ROLLED, True),
    "image": ("debian", ROLLED, True),
    "diskType": ("pd-ssd", ROLLED, True),
    "diskSize": (60, ROLLED, True),
    "secureBoot": (False, ROLLED, True),
    "spot": (True, ROLLED, True),
    "accelerators": ([{"type": "nvidia-tesla-t4"}], ROLLED, True),
    "publicAddresses": (True, ROLLED, True),
    "labels": ({"a": "b"}, ROLLED, True),
    "taints": (["a:NoSchedule"], ROLLED, True),
    "size": (1, {}, False),
    "autoscale": ({"min": 0, "max": 1}, {}, False),
    "maxUnavailable": (2, {}, False),
    "autohealing": (False, {"InstanceGroupManager:-us-central1-a": "update"}, False),
    "openPorts": (OPEN, {}, False),
    "zones": (
        ["us-central1-b"],
        {"InstanceGroupManager:-us-central1-a": "delete", "InstanceGroupManager:-us-central1-b": "create"},
        False,
    ),
}


def each_master(kind, suffix=""):
    return {f"{kind}:cluster-master-{index}{suffix}": "create" for index in (1, 2)}


def grants(op, *names):
    return {f"IAMMember:cluster-access-{name}": op for name in names}


# Every change to Google's resources, and the steps that must be among those that run.
EDITS = {
    "kubernetes": ("1.35.0", MASTER | TEMPLATE | ROLL),
    "reconcile": ("1", MASTER | ROLL | ADDONS),
    "zones": (
        ["us-central1-a", "us-central1-b"],
        {"InstanceGroupManager:cluster-pool-a-us-central1-b": "create"},
    ),
    "apiAccess": (["203.0.113.0/25"], {"Firewall:cluster-firewall-api": "update"}),
    "network.nodes": (
        "10.240.0.0/19",
        {f"Firewall:cluster-firewall-internal-{role}": "update" for role in ("nodes", "masters")}
        | {"Subnetwork:cluster-network": "update"}
        | MASTER
        | TEMPLATE,
    ),
    "masters.count": (
        3,
        MASTER
        | each_master("Instance")
        | each_master("Address")
        | each_master("Disk", "-etcd")
        | {"SecretVersion:cluster-access-join": "replace"},  # a preview cannot know that the token stays
    ),
    "masters.machineType": ("e2-standard-4", MASTER),
    "masters.secureBoot": (False, MASTER),
    "masters.image": ("debian", NEW_MASTER),
    "masters.diskType": ("pd-ssd", NEW_MASTER),
    "masters.diskSize": (60, NEW_MASTER),
    "masters.etcdDiskSize": (30, MASTER | {"Disk:cluster-master-0-etcd": "update"}),
    "roles.masters": (["roles/logging.logWriter"], grants("create", "master-roles/logging.logWriter")),
    "roles.nodes": (["roles/logging.logWriter"], grants("create", "node-roles/logging.logWriter")),
    "addons.cloudController": (
        False,
        ADDONS
        | grants(
            "delete", *(f"master-roles/compute.{r}" for r in ("loadBalancerAdmin", "securityAdmin", "viewer"))
        ),
    ),
    "addons.disks": (
        False,
        ADDONS | grants("delete", "acts-as-master", "acts-as-node", "master-roles/compute.instanceAdmin.v1"),
    ),
    "addons.images": ({"cloud-controller-manager": "example.com/own:1"}, ADDONS),
    "manifests": (["one.yaml"], ADDONS),
    "backups.everyHours": (1, MASTER),
    "backups.keep": (1, MASTER),
    "backups.onDestroy": ("delete", {"Command:cluster-storage-tidy": "update"}),
    "restore": (SNAPSHOT, MASTER | ROLL | {"BucketIAMMember:cluster-storage-restore-a-bucket": "create"}),
    "release": (
        "build",
        MASTER
        | TEMPLATE
        | {f"BucketIAMMember:cluster-storage-release-{role}": "create" for role in ("master", "node")}
        | {"Bucket:cluster-storage-release": "create"}
        | {f"BucketObject:cluster-storage-{sha256().hexdigest()}": "create"},
    ),
    "mirror": ("https://mirror.example.com", MASTER | TEMPLATE),
    "imageRepository": ("registry.example.com", MASTER | TEMPLATE),
    "metadataUrl": ("http://192.0.2.1", MASTER | TEMPLATE),
    "timeouts.ready": (99, ROLL),
    "timeouts.drain": (99, ROLL),
}
REFUSED = {
    "name": "other",
    "gcp:project": "other-project",
    "private": True,
    "network.pods": "10.244.0.0/15",
    "network.services": "10.97.0.0/16",
    "network.existing": {"network": "shared", "subnet": "shared"},
    "masters.etcdDiskType": "pd-balanced",
}
# The provider's own keys, and those of `os: talos`, whose tests pin them.
ELSEWHERE = {key for key in keys_of(GceConfig) if key.startswith("gcp:")} | {"os", "talos", "schematic"}


def pool_name(key):
    return key.lower()


@pytest.fixture(scope="module")
def deployed(module_lab):
    """With a pool for each pool key, so that one preview shows them all."""
    pools = {pool_name(key): {"size": 0} for key in POOL_EDITS}
    cloud = module_lab.use("gce-dev", {"pools": pools | {"a": {"size": 0}}, "timeouts": {"ready": 400}})
    module_lab.up()
    (module_lab.project / "one.yaml").write_text("{apiVersion: v1, kind: Namespace, metadata: {name: one}}")
    (module_lab.project / "build").mkdir()
    (module_lab.project / "build/kubelet").touch()
    return cloud


@pytest.fixture
def lab(module_lab, deployed):
    saved = module_lab.stack_file().read_text()
    yield module_lab
    module_lab.stack_file().write_text(saved)


@pytest.fixture(scope="module")
def one_pool(module_lab, deployed):
    module_lab.configure({"pools": {"a": {"size": 0}}})
    module_lab.up()
    deployed.power_off(deployed.vms()[0])  # a preview never asks it


def edit(lab, key, value):
    top, _, below = key.partition(".")
    lab.configure({top: lab.config().get(top, {}) | {below: value} if below else value})


def is_step(name):
    return name.startswith("Command:")


def test_the_tables_cover_every_key():
    wanted = set()
    for key, annotation in keys_of(GceConfig).items():
        models = [
            leaf for leaf in leaves(annotation) if isinstance(leaf, type) and issubclass(leaf, BaseModel)
        ]
        if key not in ELSEWHERE:
            wanted |= {f"{key}.{below}" for model in models for below in keys_of(model)} or {key}
    assert wanted == {*EDITS, *REFUSED, *(f"pools.{key}" for key in POOL_EDITS), "keys"} - ELSEWHERE


def test_each_pool_key_changes_its_own_pool_only(lab):
    pools = {pool_name(key): {"size": 0, key: value} for key, (value, _, _) in POOL_EDITS.items()}
    del pools["autoscale"]["size"]
    lab.configure({"pools": lab.config()["pools"] | pools})
    wanted = {"Firewall:cluster-firewall-open-openports-0": "create"}
    for key, (_, changes, _) in POOL_EDITS.items():
        wanted |= {name.replace(":", f":cluster-pool-{pool_name(key)}"): op for name, op in changes.items()}
    assert {name: op for name, op in lab.changes().items() if not is_step(name)} == wanted

    def digest(step, state):
        return step[state]["inputs"]["environment"]["kubeup.digest"]

    steps = [s for s in lab.pulumi("preview", "--json").json()["steps"] if s["urn"].endswith("-roll")]
    rolled = {s["urn"].split("-")[-2] for s in steps if digest(s, "oldState") != digest(s, "newState")}
    assert rolled == {pool_name(key) for key, (_, _, rolls) in POOL_EDITS.items() if rolls}


@pytest.mark.usefixtures("one_pool")
@pytest.mark.parametrize("key", EDITS)
def test_edit(lab, key):
    value, wanted = EDITS[key]
    edit(lab, key, value)
    changes = lab.changes()
    assert {name: op for name, op in changes.items() if not is_step(name) or name in wanted} == wanted
    assert {op for name, op in changes.items() if is_step(name)} <= {"create", "update"}


@pytest.mark.usefixtures("one_pool")
def test_refused_edits_change_nothing(lab, deployed):
    before = deployed.inventory()
    for key, value in REFUSED.items():
        edit(lab, key, value)
    output = lab.up(check=False).output
    assert [key for key in REFUSED if f"{key}: " not in output] == []
    assert deployed.inventory() == before


@pytest.mark.usefixtures("one_pool")
def test_other_keys_are_refused_and_the_clusters_own_change_nothing(lab, deployed):
    before = json.dumps([deployed.inventory(), list(deployed.secrets.versions.values())], default=str)
    lab.kubeup("secrets", "import", "-", stdin=json.dumps(keys.generate()))
    assert "would replace the running cluster's CA" in lab.up(check=False).output
    lab.kubeup("secrets", "import", "-", stdin=lab.kubeup("secrets", "export", "-").stdout)
    lab.up()
    assert json.dumps([deployed.inventory(), list(deployed.secrets.versions.values())], default=str) == before


@pytest.mark.usefixtures("one_pool")
def test_names_in_the_state_are_pinned(lab):
    state = lab.state()
    names = [
        f"{r['urn'].split('::')[2]} {r['urn'].split('::')[3]}" for r in state if "providers" not in r["type"]
    ]
    steps = [r["inputs"][verb] for r in state for verb in ("create", "delete") if verb in r.get("inputs", {})]
    assert sorted({*names, *steps}) == (Path(__file__).parent / "names.txt").read_text().splitlines()
