import pytest

from kubeup.gce import online
from kubeup.topologies import Finding
from tests.gce.examples import config
from tests.lab.gce.cloud import PROJECT, Cloud
from tests.lab.web import Response, Server

EXISTING = {"existing": {"network": "shared", "subnet": "shared"}}


def examine(cloud, **changes):
    """The findings by subject, with the lab's environment."""
    with pytest.MonkeyPatch.context() as patch:
        for variable in ("GOOGLE_CREDENTIALS", "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT"):
            patch.delenv(variable, raising=False)
        for variable, value in cloud.lab.env.items():
            patch.setenv(variable, value)
        found = cloud.lab.call(lambda: list(online.findings(config(**changes))))
    return {finding.subject: finding for finding in found}


def failures(cloud, **changes):
    return {subject: f"{f.text}. {f.fix}" for subject, f in examine(cloud, **changes).items() if f.fix}


@pytest.fixture
def cloud(lab):
    cloud = lab.stand_ins["gce"] = Cloud(lab, boot=False)
    cloud.enable("cloudresourcemanager", "compute")
    cloud.compute.instances.quotas |= {"CPUS": 8, "IN_USE_ADDRESSES": 4, "SSD_TOTAL_GB": 250}
    return cloud


def test_the_example_passes_in_a_new_project(cloud, lab):
    lab.use("gce-dev", boot=False)
    output = lab.kubeup("check", "--online", str(lab.stack_file())).output
    assert "quota CPUS: the stack needs 6, others use 0, and the limit is 8" in output
    assert "`pulumi up` will enable iam.googleapis.com" in output


def test_what_cannot_be_checked_before_compute_is_on_is_said(cloud):
    cloud.iam.services.clear()
    found = examine(cloud)
    assert (
        found["permissions"].fix
        == f"gcloud services enable cloudresourcemanager.googleapis.com --project={PROJECT}"
    )
    assert "not checked" in found["quota"].text


@pytest.mark.parametrize("changes", [{}, {"gcp:credentials": "{not a key"}])
def test_bad_credentials_end_the_check(cloud, changes):
    cloud.iam.tokens.clear()
    found = examine(cloud, **changes)
    assert list(found) == ["gcloud", "credentials"]
    assert "gcloud auth application-default login" in found["credentials"].fix


def test_a_project_that_cannot_be_read_is_named(cloud):
    cloud.fault("serviceusage", status=403)
    assert "check gcp:project" in failures(cloud)["project"]


def test_a_missing_permission_gives_the_role_to_grant(cloud):
    cloud.project.denied = {"iam.serviceAccounts.actAs"}
    assert failures(cloud)["permissions"].endswith("--role=roles/iam.serviceAccountUser")


def test_only_a_private_cluster_needs_gcloud_and_iap(cloud, lab):
    cloud.project.denied = {"iap.tunnelInstances.accessViaIAP"}
    lab.env["PATH"] = "/nowhere"
    assert failures(cloud) == {}
    assert set(failures(cloud, private=True)) == {"gcloud", "permissions"}


@pytest.mark.parametrize(
    ("pool", "subject", "text"),
    [
        ({"zones": ["us-central1-d"]}, "zones", "no us-central1-d. use us-central1-a, us-central1-b"),
        (
            {"machineType": "e2-standrad-2"},
            "pools.a.machineType",
            "machine-types list --filter=zone:us-central1-a",
        ),
        ({"accelerators": [{"type": "nvidia-t4"}]}, "pools.a.accelerators", "acceleratorTypes/nvidia-t4"),
        ({"image": f"projects/{PROJECT}/global/images/gone"}, "pools.a.image", "images/gone"),
        ({"size": 4, "diskSize": 20}, "quota CPUS", "needs 10, others use 0, and the limit is 8"),
        ({"size": 3, "publicAddresses": True}, "quota IN_USE_ADDRESSES", "ask for 5 at https://"),
    ],
)
def test_a_pool_that_the_cloud_would_refuse_fails_alone(cloud, pool, subject, text):
    found = failures(cloud, pools={"a": {"size": 1, **pool}})
    assert list(found) == [subject]
    assert text in found[subject]


def test_an_unknown_region_is_no_crash(cloud):
    cloud.fault("regions/ua-central1$", status=400)
    assert list(failures(cloud, zones=["ua-central1-a"])) == ["zones"]


def test_autoscaling_past_the_quota_is_told_but_passes(cloud):
    finding = examine(cloud, pools={"a": {"autoscale": {"min": 1, "max": 9}}})["quota CPUS"]
    assert (finding.fix, "stop short of its 20" in finding.text) == (None, True)


@pytest.mark.parametrize(
    ("nodes", "secondary", "nat", "expected"),
    [
        ("10.240.0.0/20", {"pods": "10.244.0.0/16"}, True, {}),
        ("10.1.0.0/20", {"pods": "10.244.0.0/16"}, True, {"network.nodes": "network.nodes to 10.1.0.0/20"}),
        ("10.240.0.0/20", {"pods": "10.2.0.0/16"}, True, {"network.pods": "network.pods to 10.2.0.0/16"}),
        (
            "10.240.0.0/20",
            {},
            True,
            {"network.existing.podRange": "--add-secondary-ranges=pods=10.244.0.0/16"},
        ),
        ("10.240.0.0/20", {"pods": "10.244.0.0/16"}, False, {"network.existing": "add Cloud NAT"}),
    ],
)
def test_an_existing_subnet_must_match_the_stack(cloud, nodes, secondary, nat, expected):
    assert "has no subnet shared" in failures(cloud, network=EXISTING)["network.existing"]
    cloud.add_network("shared", "us-central1", nodes, secondary, nat)
    found = failures(cloud, network=EXISTING)
    assert found.keys() == expected.keys()
    assert all(expected[subject] in text for subject, text in found.items())


def add_vm(cloud, name, cluster):
    image = "projects/debian-cloud/global/images/family/debian-13"
    disk = {"sourceImage": image, "diskSizeGb": "50", "diskType": "zones/us-central1-a/diskTypes/pd-balanced"}
    vm = {
        "name": name,
        "machineType": "zones/us-central1-a/machineTypes/e2-standard-2",
        "labels": {"kubeup-cluster": cluster},
        "disks": [{"boot": True, "autoDelete": True, "initializeParams": disk}],
        "networkInterfaces": [{"subnetwork": "regions/us-central1/subnetworks/shared"}],
    }
    cloud.insert("zones/us-central1-a/instances", vm)


@pytest.fixture
def running(cloud):
    """The public address of a cluster whose VMs run."""
    cloud.add_network("shared", "us-central1", "10.240.0.0/20", {})
    for name in ("demo-master-0", "demo-web-a-1", "demo-web-a-2"):
        add_vm(cloud, name, "demo")
    address = cloud.insert("regions/us-central1/addresses", {"name": "demo-api-public"})["address"]
    cloud.lab.add_address(address)
    return address


def test_a_running_cluster_counts_once_and_its_neighbour_too(cloud, running):
    add_vm(cloud, "demo-2-master-0", "demo-2")
    found = examine(cloud)
    assert (found["quota CPUS"].text, found["quota CPUS"].fix) == (
        "the stack needs 6, others use 2, and the limit is 8",
        None,
    )
    assert found["quota SSD_TOTAL_GB"].text == "the stack needs 170, others use 50, and the limit is 250"
    assert "ask for 10" in failures(cloud, pools={"web": {"size": 3}})["quota CPUS"]


def test_the_api_of_a_running_cluster_must_answer(cloud, lab, running):
    assert "kubeup:apiAccess" in failures(cloud)["Kubernetes API"]
    lab.serve(lambda: Server((running, 6443), lambda _: Response(), lab.authority.server_context("api")))
    assert examine(cloud)["Kubernetes API"] == Finding("Kubernetes API", f"answers at {running}")
