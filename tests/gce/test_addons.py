"""No image can be pulled here, so no add-on runs: real API servers judge the objects, and their RBAC."""

import configparser
import json
import re

import pytest
import yaml

from kubeup.gce import plan
from kubeup.gce.addons import access, images, render, validate
from kubeup.gce.fields import NEWEST, OLDEST
from kubeup.kube.apply import converge
from tests.gce.examples import THREE_ZONES, config
from tests.kube.apiserver import ApiServer
from tests.lab.lab import Lab
from tests.lab.process import eventually
from tests.lab.tools import KUBERNETES_VERSIONS

SCALING = {"web": {"size": 2}, "batch": {"autoscale": {"min": 1, "max": 20}}}
NOTHING = {"cloudController": False, "disks": False}
DAEMONS = "/apis/apps/v1/namespaces/kube-system/daemonsets"
DEFAULT = "storageclass.kubernetes.io/is-default-class"


def rendered(kind, **changes):
    objects = render.objects(config(**changes), "vpc", "subnet")
    return {item["metadata"]["name"]: item for item in objects if item["kind"] == kind}


def pods(**changes):
    return {name: item["spec"]["template"] for name, item in rendered("DaemonSet", **changes).items()}


@pytest.fixture(scope="module", params=KUBERNETES_VERSIONS)
def api(request, needs_lab):
    with Lab() as lab:
        yield ApiServer(lab, request.param)


def install(api, **changes):
    settings = config(**{"kubernetes": api.version, "pools": SCALING, **changes})
    return converge(api.kube, render.objects(settings, "vpc", "subnet"), 120)


def test_the_api_takes_every_object_and_admits_every_pod(api):
    install(api)
    daemons = list(api.kube.list(DAEMONS))
    assert len(daemons) == 4
    for daemon in daemons:
        pod = daemon["spec"]["template"]
        api.create("/api/v1/namespaces/kube-system/pods?dryRun=All", "trial", **pod)
    install(api)
    assert list(api.kube.list(DAEMONS)) == daemons


def test_an_add_on_that_is_turned_off_leaves_nothing(api):
    install(api)
    assert install(api, addons=NOTHING, pools={}) == []
    assert not list(api.kube.list(DAEMONS))
    assert not list(api.kube.list("/apis/storage.k8s.io/v1/storageclasses"))
    bindings = api.kube.list("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings")
    assert not [item for item in bindings if item["metadata"]["name"].startswith("kubeup:")]


# Calls that each program makes, from its source, and one that it has no business making.
@pytest.mark.parametrize(
    ("account", "calls"),
    [
        (
            "cloud-controller-manager",
            "delete nodes, watch services, patch services/status, watch configmaps,"
            " get configmaps extension-apiserver-authentication,"
            " update leases.coordination.k8s.io cloud-controller-manager",
        ),
        (
            "cluster-autoscaler",
            "update nodes, create pods/eviction, watch volumeattachments.storage.k8s.io,"
            " watch resourceslices.resource.k8s.io, update configmaps cluster-autoscaler-status,"
            " update leases.coordination.k8s.io cluster-autoscaler",
        ),
        (
            "pd-csi-controller",
            "create persistentvolumes, patch persistentvolumeclaims/status, watch csinodes.storage.k8s.io,"
            " patch volumeattachments.storage.k8s.io/status, update leases.coordination.k8s.io any",
        ),
        ("pd-csi-node", "get nodes"),
    ],
    ids=lambda value: value.partition(" ")[0],
)
def test_each_account_may_do_its_work_and_read_no_secret(api, account, calls):
    def allowed(call):
        verb, resource, group, part, name = re.fullmatch(
            r"(\w+) (\w+)\.?([\w.]*)/?(\w*) ?(.*)", call
        ).groups()
        attributes = {"verb": verb, "resource": resource, "group": group, "subresource": part, "name": name}
        spec = {
            "user": f"system:serviceaccount:kube-system:{account}",
            "resourceAttributes": attributes | {"namespace": "kube-system"},
        }
        review = api.kube.request(
            "POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", json={"spec": spec}
        )
        return review.json()["status"]["allowed"]

    install(api)
    eventually(lambda: all(map(allowed, calls.split(", "))), f"the roles of {account}", timeout=60)
    assert not allowed("list secrets")
    assert not allowed("update configmaps coredns")


PROGRAM = """
import json, pathlib
from kubeup.gce.addons.resource import declare
from kubeup.gce.config import GceConfig
from kubeup.gce.context import Context

config = GceConfig(
    name="dev", project="example-project", kubernetes="1.34.3", zones=["us-central1-a"],
    api_access=["192.0.2.0/24"], manifests=["apps"],
)
endpoint, ca = json.loads(pathlib.Path("../cluster.json").read_text())
declare("addons", Context(config, endpoint, ca), "vpc", "subnet")
"""
APPS = """
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: shop}, stringData: {password: %s}}
"""


@pytest.mark.parametrize("api", KUBERNETES_VERSIONS[:1], indirect=True)
def test_the_engine_applies_edits_to_the_files_and_keeps_no_secret(api):
    lab, secret = api.lab, "/api/v1/namespaces/shop/secrets/db"

    def save(project, text):
        (project / "apps").mkdir(exist_ok=True)
        (project / "apps/shop.yaml").write_text(text, newline="")

    def plain_inputs():
        return lab.state()[-1]["inputs"]["environment"]

    (lab.dir / "cluster.json").write_text(json.dumps([api.url, api.ca]))
    lab.write_program(PROGRAM)
    lab.select("addons")
    save(lab.project, APPS % "first-password")
    lab.up()
    assert api.kube.get(f"{DAEMONS}/pd-csi-node")
    before = api.kube.get(secret)["data"], plain_inputs()

    save(teammate := lab.checkout("teammate"), (APPS % "first-password").replace("\n", "\r\n"))
    assert lab.changes("--stack=addons", cwd=teammate) == {}

    save(lab.project, APPS % "second-password")
    lab.up()
    assert api.kube.get(secret)["data"] != before[0]
    assert plain_inputs() == before[1] | {"kubeup.edits": "2"}  # not even a hash of the password

    save(lab.project, "# nothing left\n")
    assert "kept as they hold data: Namespace shop" in lab.up().stdout.partition("Diagnostics:")[2]
    assert api.kube.get(secret) is None
    assert lab.leaks(["first-password", "second-password"]) == []


def test_whatever_needs_credentials_runs_on_the_masters_own_network():
    specs = {name: pod["spec"] for name, pod in pods(pools=SCALING).items()}
    assert all(spec["hostNetwork"] for spec in specs.values())  # other pods cannot reach metadata
    anywhere = [
        n
        for n, s in specs.items()
        if "node-role.kubernetes.io/control-plane" not in s.get("nodeSelector", {})
    ]
    assert anywhere == ["pd-csi-node"]


def test_the_cloud_controller_knows_the_network_and_restarts_when_that_changes():
    settings = configparser.ConfigParser()
    settings.read_string(rendered("ConfigMap", name="no")["cloud-controller-manager"]["data"]["gce.conf"])
    assert dict(settings["global"]) == {
        "project-id": "example-project",
        "network-name": "vpc",
        "subnetwork-name": "subnet",
        "node-tags": plan.node_tag(config(name="no")),
        "node-instance-prefix": "no-",
        "multizone": "true",
    }
    one, other = (pods(name=name)["cloud-controller-manager"]["metadata"] for name in ("one", "other"))
    assert one != other


def test_the_autoscaler_gets_each_zones_share_of_the_pools_that_scale():
    assert "cluster-autoscaler" not in pods()
    arguments = pods(pools=SCALING, zones=THREE_ZONES)["cluster-autoscaler"]["spec"]["containers"][0]["args"]
    zones = "https://www.googleapis.com/compute/v1/projects/example-project/zones"
    assert [argument for argument in arguments if argument.startswith("--nodes")] == [
        f"--nodes={bounds}:{zones}/us-central1-{letter}/instanceGroups/demo-batch-{letter}"
        for letter, bounds in zip("abc", ("1:7", "0:7", "0:6"), strict=True)
    ]


def test_a_template_describes_its_nodes_whether_or_not_the_pool_scales():
    node = {
        "machineType": "t2a-standard-2",
        "labels": {"tier": ""},
        "taints": ["a:NoSchedule", "b=c:NoExecute"],
    }
    fixed, scaled = (
        access.template_metadata(config(pools={"arm": node | size}), "arm")
        for size in ({"size": 1}, {"autoscale": {"min": 0, "max": 1}})
    )
    assert fixed == scaled
    variables = yaml.safe_load(scaled["kube-env"])["AUTOSCALER_ENV_VARS"]
    facts = dict(entry.split("=", 1) for entry in variables.split(";"))
    assert (facts["os"], facts["arch"]) == ("linux", "arm64")
    assert facts["node_labels"] == "kubeup.io/pool=arm,tier="
    assert facts["node_taints"] == "a=:NoSchedule,b=c:NoExecute"  # it refuses a taint with no `=`


@pytest.mark.parametrize(
    ("changes", "roles"),
    [
        ({}, ["instanceAdmin.v1", "loadBalancerAdmin", "securityAdmin", "viewer"]),
        ({"addons": {"disks": False}}, ["loadBalancerAdmin", "securityAdmin", "viewer"]),
        ({"addons": NOTHING, "pools": SCALING}, ["instanceAdmin.v1"]),
        ({"addons": NOTHING}, []),
    ],
)
def test_masters_get_only_the_roles_of_the_add_ons_that_run(changes, roles):
    assert access.master_roles(config(**changes)) == [f"roles/compute.{role}" for role in roles]


def defaults(objects):
    return [
        item["metadata"]["name"] for item in objects if DEFAULT in item["metadata"].get("annotations", {})
    ]


@pytest.mark.parametrize(
    ("machine", "name"), [("e2-medium", "pd-balanced"), ("n4-standard-2", "hyperdisk-balanced")]
)
def test_the_default_class_is_one_that_the_nodes_can_attach(machine, name):
    assert defaults(rendered("StorageClass", pools={"a": {"size": 1, "machineType": machine}}).values()) == [
        name
    ]


def test_the_users_objects_win_over_ours():
    metadata = {"name": "pd-ssd", "annotations": {DEFAULT: "true"}}
    theirs = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": metadata}
    objects = render.combined(render.choices(config(), "vpc", "subnet"), [theirs])
    assert defaults(objects) == ["pd-ssd"]
    assert [item for item in objects if item["metadata"]["name"] == "pd-ssd"] == [theirs]


@pytest.mark.parametrize("minor", range(OLDEST[1], NEWEST[1] + 1))
def test_no_controller_is_newer_than_the_cluster_or_over_two_minors_older(minor):
    chosen = images.by_container(config(kubernetes=f"1.{minor}.1"))
    for name in ("cloud-controller-manager", "cluster-autoscaler"):
        assert minor - 2 <= int(re.search(r":v(?:1\.)?(\d+)", chosen[name])[1]) <= minor


def test_images_follow_the_repository_unless_they_are_named():
    changes = {
        "imageRepository": "example.com/k8s",
        "addons": {"images": {"csi-attacher": "example.org/a:1"}},
    }
    found = {
        c["name"]: c["image"]
        for pod in pods(pools=SCALING, **changes).values()
        for c in pod["spec"]["containers"]
    }
    assert set(found) == set(images.CONTAINERS)
    assert found.pop("csi-attacher") == "example.org/a:1"
    assert all(image.startswith("example.com/k8s/") for image in found.values())


def test_mistakes_name_their_keys():
    wrong = {"csi-atacher": "example.com/a:1", "csi-resizer": "v2.0.0"}
    found = dict(validate.mistakes(config(addons={"images": wrong}, manifests=["absent.yaml"])))
    assert "did you mean csi-attacher?" in found.pop("addons.images.csi-atacher")
    assert "v2.0.0 is not an image" in found.pop("addons.images.csi-resizer")
    assert "absent.yaml does not exist" in found.pop("manifests")
    assert not found
