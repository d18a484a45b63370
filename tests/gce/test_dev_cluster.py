"""The life of `gce-dev`, by the real engine and real Kubernetes. The tests share it, in order."""

import base64

import pytest

from tests.gce import probes
from tests.gce.examples import THREE_ZONES
from tests.lab.gce.addresses import METADATA
from tests.lab.process import eventually


@pytest.fixture(scope="module")
def cloud(module_lab):
    cloud = module_lab.use("gce-dev", {"timeouts": {"ready": 400, "drain": 200}})
    module_lab.up()
    return cloud


@pytest.fixture
def lab(module_lab, cloud):
    return module_lab


def test_every_node_is_ready_when_up_returns(lab, cloud):
    assert probes.ready_nodes(lab) == {vm.name: "1.34.3" for vm in cloud.vms()}
    assert len(cloud.vms()) == 3
    assert {name: node["address"] for name, node in lab.outputs()["nodes"].items()} == {
        vm.name: vm.address for vm in cloud.vms()
    }


def test_vms_are_private_and_shielded(cloud):
    for vm in cloud.vms():
        assert vm.public_address is None
        assert vm.instance["shieldedInstanceConfig"]["enableSecureBoot"]
        assert vm.metadata["enable-oslogin"] == "TRUE"


def test_a_pod_reaches_a_pod_on_another_node_by_service_name(lab, cloud):
    probes.assert_service_works_across_nodes(lab, *(vm.name for vm in cloud.vms("default")))


def test_pods_get_dns_from_the_metadata_server_but_no_credentials(lab, cloud):
    ask = f"timeout 3 wget -qO- --header 'Metadata-Flavor: Google' http://{METADATA}/computeMetadata/v1/instance/name"
    node = cloud.vms("default")[1]
    assert probes.in_pod(lab, "client", ask).returncode != 0
    assert probes.in_pod(lab, "client", "nslookup -type=a dl.k8s.io.").returncode == 0
    node.run("iptables -t mangle -S FORWARD | grep DROP > /run/rules; iptables -t mangle -F FORWARD")
    assert probes.in_pod(lab, "client", ask).stdout == node.name  # so it was the rule that stopped it
    node.run("xargs -L1 iptables -t mangle < /run/rules")


def test_a_node_can_read_only_the_join_token_and_cannot_reach_etcd(cloud):
    node, master = cloud.vms("default")[0], cloud.vms("master")[0]

    def status(url):
        account = f"http://{METADATA}/computeMetadata/v1/instance/service-accounts/default/token"
        token = f"$(curl -sH 'Metadata-Flavor: Google' {account} | jq -r .access_token)"
        return node.run(
            f'curl -so /dev/null -w %{{http_code}} -H "Authorization: Bearer {token}" {url}'
        ).stdout

    secrets = "https://secretmanager.googleapis.com/v1/projects/example-project/secrets"
    (bucket,) = cloud.storage.buckets
    assert status(f"{secrets}/gce-dev-join/versions/latest:access") == "200"
    assert status(f"{secrets}/gce-dev-keys/versions/latest:access") == "403"
    assert status(f"https://storage.googleapis.com/storage/v1/b/{bucket}/o") == "403"
    timed_out = 28
    assert (
        node.run(f"curl -k --connect-timeout 2 https://{master.address}:2379", check=False).returncode
        == timed_out
    )


def test_secrets_are_encrypted_in_etcd(lab, cloud):
    probes.write(lab, "before")
    key = base64.b64encode(b"/registry/secrets/default/before").decode()
    stored = base64.b64decode(
        probes.etcd(cloud.vms("master")[0], "kv/range", {"key": key})["kvs"][0]["value"]
    )
    assert stored.startswith(b"k8s:enc:secretbox:")
    assert b"plain-before" not in stored


def test_a_second_up_and_another_checkout_show_no_change(lab):
    lab.up("--expect-no-changes")
    assert lab.changes("--stack", "gce-dev", cwd=lab.checkout("teammate")) == {}


def test_status_ssh_and_restart(lab, cloud):
    status = lab.kubeup("status", "--json").json()
    assert status["healthy"]
    assert set(status["certificates"]) == {"CA", "kubeconfig", "gce-dev-master-0"}
    assert lab.kubeup("ssh", "master-0", "hostname").stdout.strip() == "gce-dev-master-0"
    assert "did you mean gce-dev-master-0" in lab.kubeup("ssh", "mastr-0", "true", check=False).output

    master, node = cloud.vms("master")[0], cloud.vms("default")[0]
    before = master.run("pidof kube-apiserver").stdout, node.run("pidof kube-proxy").stdout
    lab.kubeup("restart", "kube-proxy", node.name)
    lab.kubeup("restart", "apiserver", "master-0")
    after = master.run("pidof kube-apiserver").stdout, node.run("pidof kube-proxy").stdout
    assert before[0] != after[0] and before[1] != after[1]


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        ({"kubernetes": "1.36.0"}, "skips a minor version"),
        ({"zones": ["us-central1-b"]}, "delete its etcd disk"),
    ],
)
def test_a_harmful_edit_is_refused_before_anything_changes(lab, cloud, edit, reason):
    saved, before = lab.stack_file().read_text(), (cloud.inventory(), [vm.metadata for vm in cloud.vms()])
    lab.configure(edit)
    result = lab.up(check=False)
    lab.stack_file().write_text(saved)
    assert result.returncode != 0 and reason in result.output
    assert (cloud.inventory(), [vm.metadata for vm in cloud.vms()]) == before


def test_one_master_grows_to_three_while_the_pool_shrinks(lab, cloud):
    endpoint, (first,) = lab.outputs()["endpoint"], cloud.vms("master")
    running = first.run("pidof etcd kube-apiserver").stdout
    pools = {"default": {"size": 1, "zones": THREE_ZONES[:1]}}
    lab.configure({"zones": THREE_ZONES, "masters": {"count": 3}, "pools": pools})
    lab.up()
    assert lab.outputs()["endpoint"] == endpoint
    assert probes.has(lab, "before")
    assert first.run("pidof etcd kube-apiserver").stdout == running
    probes.assert_one_etcd(cloud, 3)
    assert {node["metadata"]["name"] for node in probes.get(lab, "nodes")["items"]} == {
        vm.name for vm in cloud.vms()
    }
    assert len(cloud.vms("default")) == 1
    assert len(probes.get(lab, "pods")["items"]) == 1  # the other was evicted


def test_a_due_snapshot_is_taken_once_and_old_ones_are_pruned(lab, cloud):
    lab.configure({"backups": {"keep": 1, "onDestroy": "delete"}})
    lab.up()
    taken = []
    for _ in range(2):
        for vm in cloud.vms("master"):
            vm.run("touch -d '7 hours ago' /var/lib/kubeup-etcd/last-snapshot; kubeup-boot boot")
        taken += eventually(lambda: probes.snapshots(cloud), "a snapshot")
    assert len(set(taken)) == len(taken) == 2


def test_no_secret_leaks(lab, cloud):
    probes.assert_nothing_leaked(lab, cloud)


def test_a_teammate_can_destroy_it_and_nothing_is_left(lab, cloud):
    other = lab.checkout("another")
    lab.pulumi("stack", "select", "gce-dev", cwd=other)
    probes.assert_destroy_leaves_nothing(lab, cloud, cwd=other)
