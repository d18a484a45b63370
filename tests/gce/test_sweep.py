"""The leftovers have the names and links that cloud-provider-gcp gives them."""

import itertools
import json
import uuid

import pytest

from kubeup.errors import KubeupError
from kubeup.gce.addons import marks
from kubeup.gce.steps.sweep import sweep
from kubeup.step.call import Call
from tests.lab.gce.api import ApiError
from tests.lab.gce.cloud import PROJECT, Cloud

REGION, ZONE = "regions/us-central1", "zones/us-central1-a"
_uids = (uuid.UUID(int=number << 64) for number in itertools.count(1))


class Controller:
    """Makes in the cloud what one cluster's cloud controller and CSI driver would."""

    def __init__(self, cloud, name, network="shared", cluster_id=None):
        self.cloud, self.name, self.network = cloud, name, f"global/networks/{network}"
        self.id = cluster_id or marks.cluster_id(PROJECT, name)
        self.subnet = f"{REGION}/subnetworks/{network}"

    def make(self, collection, name, **fields):
        path = f"{collection}/{name}"
        if f"projects/{PROJECT}/{path}" not in self.cloud.inventory():
            self.cloud.insert(collection, {"name": name, **fields})
        return path

    def firewall(self, name):
        opening = {"allowed": [{"IPProtocol": "tcp", "ports": ["80"]}], "sourceRanges": ["0.0.0.0/0"]}
        self.make("global/firewalls", name, network=self.network, targetTags=[f"{self.name}-node"], **opening)

    def external(self, local=False, firewalls=True):
        name = f"a{next(_uids).hex[:31]}"
        check = self.make("global/httpHealthChecks", name if local else f"k8s-{self.id}-node")
        pool = self.make(f"{REGION}/targetPools", name, healthChecks=[check])
        self.make(f"{REGION}/addresses", name)
        self.make(f"{REGION}/forwardingRules", name, target=pool, portRange="80-80", IPProtocol="TCP")
        health = f"k8s-{name}-http-hc" if local else f"k8s-{self.id}-node-http-hc"
        for rule in (f"k8s-fw-{name}", f"k8s-fw-{name}-deny", health) if firewalls else ():
            self.firewall(rule)

    def internal(self, local=False, firewalls=True, shared=False, members=0):
        name, inside = f"a{next(_uids).hex[:31]}", {"loadBalancingScheme": "INTERNAL"}
        group = self.make(f"{ZONE}/instanceGroups", f"k8s-ig--{self.id}", network=self.network, size=members)
        probe = {"type": "HTTP", "httpHealthCheck": {"port": 10256}}
        check = self.make("global/healthChecks", name if local else f"k8s-{self.id}-node", **probe)
        service = self.make(
            f"{REGION}/backendServices",
            f"k8s-{self.id}-internal-tcp-nmv1-0123456789abcdef" if shared else name,
            backends=[{"group": group, "balancingMode": "CONNECTION"}],
            healthChecks=[check],
            protocol="TCP",
            **inside,
        )
        where = {"network": self.network, "subnetwork": self.subnet, "ports": ["80"], "IPProtocol": "TCP"}
        self.make(f"{REGION}/forwardingRules", name, backendService=service, **where, **inside)
        for rule in (f"k8s-fw-{name}", f"{name if local else f'k8s-{self.id}-node'}-hc") if firewalls else ():
            self.firewall(rule)

    def route(self, description="k8s-node-route"):
        name = f"{self.name}-{next(_uids)}"
        self.make(
            "global/routes", name, network=self.network, description=description, destRange="10.9.0.0/24"
        )

    def volume(self, name):
        claim = {f"kubernetes.io/created-for/pvc/{k}": v for k, v in (("namespace", "shop"), ("name", "db"))}
        labels = {marks.VOLUME_LABEL: self.name}
        self.make(f"{ZONE}/disks", name, sizeGb="10", labels=labels, description=json.dumps(claim))

    def everything(self):
        for local in (False, True):
            self.external(local)
            self.internal(local)
        self.internal(shared=True)
        self.route()


@pytest.fixture
def cloud(lab, monkeypatch):
    cloud = Cloud(lab, boot=False)
    cloud.add_network("shared", "us-central1", "10.240.0.0/20", {}, nat=False)
    for variable in ("GOOGLE_OAUTH_ACCESS_TOKEN", "REQUESTS_CA_BUNDLE"):
        monkeypatch.setenv(variable, lab.env[variable])
    monkeypatch.setattr("kubeup.gce.steps.sweep.notice", lambda lines: None)
    return cloud


def run(cloud):
    site = {"name": "dev", "project": PROJECT, "region": "us-central1", "impersonate": None, "delegates": []}
    cloud.lab.call(
        lambda: sweep(Call({"site": site, "tags": ["dev-master", "dev-node"], "network": "shared"}))
    )


def test_only_this_clusters_leftovers_go(cloud):
    cloud.add_network("other", "us-central1", "10.250.0.0/20", {}, nat=False)
    Controller(cloud, "dev-2").everything()
    Controller(cloud, "dev", "other", "0" * 16).everything()  # the same tag means nothing in another network
    ours = Controller(cloud, "dev")
    ours.firewall("the-users-own")
    ours.route("the user's own")
    ours.make(f"{REGION}/addresses", "reserved-for-a-service")
    ours.volume("pvc-1")
    others = cloud.inventory()

    ours.everything()
    cloud.fault("GET", page_size=3)
    run(cloud)
    assert cloud.inventory() == others


def test_a_balancer_that_has_no_firewall_rule_yet_is_found(cloud):
    empty, ours = cloud.inventory(), Controller(cloud, "dev")
    ours.external(firewalls=False)
    ours.internal(local=True, firewalls=False)
    run(cloud)
    assert cloud.inventory() == empty


def test_a_controller_of_the_users_own_is_followed_by_its_firewall_rules(cloud):
    empty = cloud.inventory()
    Controller(cloud, "dev", cluster_id="0123456789abcdef").everything()
    run(cloud)
    assert cloud.inventory() == empty


def test_a_rule_never_leads_to_a_cluster_that_still_has_vms(cloud):
    running = Controller(cloud, "prod")
    running.internal(members=2)
    theirs = cloud.inventory()
    Controller(cloud, "dev").firewall(f"k8s-{running.id}-node-http-hc")
    run(cloud)
    assert cloud.inventory() == theirs


@pytest.mark.parametrize(
    "collection",
    ["forwardingRules", "addresses", "backendServices", "healthChecks", "instanceGroups", "firewalls"],
)
def test_a_second_run_finishes_one_that_stopped(cloud, collection):
    empty = cloud.inventory()
    Controller(cloud, "dev", cluster_id="0123456789abcdef").everything()
    with cloud.fault(f"DELETE .*/{collection}/", status=403), pytest.raises(KubeupError, match=collection):
        run(cloud)
    run(cloud)
    assert cloud.inventory() == empty


def test_what_an_interrupted_run_is_still_deleting_is_waited_for(cloud, monkeypatch):
    empty, delete, held = cloud.inventory(), cloud.compute.delete, set()
    Controller(cloud, "dev").external()

    def not_ready_at_first(path):
        if path not in held:
            held.add(path)
            raise ApiError(400, f"The resource '{path}' is not ready", "resourceNotReady")
        return delete(path)

    monkeypatch.setattr(cloud.compute, "delete", not_ready_at_first)
    run(cloud)
    assert cloud.inventory() == empty


PROGRAM = """
from kubeup.gce.config import GceConfig
from kubeup.gce.context import Context

zones = ["us-central1-a"]
config = GceConfig(name="dev", project="example-project", kubernetes="1.34.3", zones=zones, private=True)
settings = {"tags": ["dev-node"], "network": "shared"}
Context(config).step("sweep", delete="kubeup.gce.steps.sweep:sweep", settings=settings)
"""


def test_destroy_ends_with_the_volumes_that_it_keeps(cloud, lab):
    Controller(cloud, "dev").volume("pvc-1")
    Controller(cloud, "dev-2").volume("pvc-2")
    before = cloud.inventory()
    lab.write_program(PROGRAM)
    lab.select("sweep")
    lab.up()
    summary = lab.destroy().stdout.partition("Diagnostics:")[2]
    assert "pvc-1: 10 GB, for shop/db" in summary
    assert f"gcloud compute disks delete --project={PROJECT} --zone=us-central1-a pvc-1\n" in summary
    assert "pvc-2" not in summary
    assert cloud.inventory() == before


def test_the_clusters_marks_never_change():
    assert (marks.VOLUME_LABEL, marks.cluster_id(PROJECT, "dev")) == ("kubeup-volume-of", "0e27fd303e11c2f8")
