"""The life of `gce-ha`, by the real engine and real Kubernetes. The tests share it, in order."""

import pytest

from tests.gce import probes
from tests.lab.process import eventually


@pytest.fixture(scope="module")
def cloud(module_lab):
    cloud = module_lab.use("gce-ha", {"timeouts": {"ready": 400, "drain": 200}})
    module_lab.up()
    return cloud


@pytest.fixture
def lab(module_lab, cloud):
    return module_lab


def test_every_node_is_ready_with_its_pools_settings(lab, cloud):
    assert set(probes.ready_nodes(lab)) == {vm.name for vm in cloud.vms()}
    assert len({vm.instance["zone"] for vm in cloud.vms("master")}) == 3
    probes.assert_one_etcd(cloud, 3)
    (batch,) = probes.get(lab, "nodes", "--selector=kubeup.io/pool=batch")["items"]
    assert {"key": "batch", "value": "true", "effect": "NoSchedule"} in batch["spec"]["taints"]
    assert cloud.vm(batch["metadata"]["name"]).instance["scheduling"]["provisioningModel"] == "SPOT"
    assert len(probes.get(lab, "nodes", "--selector=tier=web")["items"]) == 2


def test_no_vm_waited_for_another(lab):
    vms = [r for r in lab.state() if r["type"].endswith((":Instance", ":InstanceGroupManager", ":Command"))]
    starters = [r for r in vms if not r["type"].endswith(":Command") or r["urn"].endswith("-before")]
    assert len(starters) == 3 + 3 + 6
    assert [urn for r in starters for urn in r.get("dependencies", []) if urn.endswith("-after")] == []


def test_a_pod_reaches_a_pod_on_another_node_by_service_name(lab, cloud):
    probes.assert_service_works_across_nodes(lab, *(vm.name for vm in cloud.vms("web")))


def test_only_open_ports_are_reachable_from_outside(lab, cloud):
    node = cloud.vms("web")[0]

    def curl(port):
        return lab.run(
            "curl", "--connect-timeout", "2", f"http://{node.public_address}:{port}", check=False
        ).returncode

    refused, timed_out = 7, 28
    assert (curl(8080), curl(10256)) == (refused, timed_out)


def test_a_second_up_and_another_checkout_show_no_change(lab):
    lab.up("--expect-no-changes")
    assert lab.changes("--stack", "gce-ha", cwd=lab.checkout("teammate")) == {}


def test_the_api_takes_writes_with_a_master_off_and_it_returns_with_its_data(lab, cloud):
    master = cloud.vms("master")[0]
    member = probes.etcd(master, "cluster/member/list", {})["header"]["member_id"]
    cloud.power_off(master)
    probes.write(lab, "meanwhile")
    status = lab.kubeup("status", check=False)
    assert status.returncode == 1 and "VM is TERMINATED" in status.output
    cloud.power_on(master)
    read = "curl -sf --cacert /etc/kubernetes/pki/ca.crt https://127.0.0.1:6443/readyz"
    eventually(lambda: master.run(read, check=False).returncode == 0, "the master", timeout=300)
    assert probes.etcd(master, "cluster/member/list", {})["header"]["member_id"] == member
    assert probes.has(lab, "meanwhile")


def test_a_deleted_master_comes_back_on_its_disk(lab, cloud):
    master = cloud.vms("master")[1]
    member = probes.etcd(master, "cluster/member/list", {})["header"]["member_id"]
    cloud.delete(master)
    lab.up("--refresh")
    new = cloud.vm(master.name)
    assert (new.id != master.id, new.address) == (True, master.address)
    assert probes.etcd(new, "cluster/member/list", {})["header"]["member_id"] == member
    assert probes.has(lab, "meanwhile")
    address = lab.outputs()["endpoint"].removeprefix("https://").partition(":")[0]
    eventually(lambda: len(cloud.healthy(address)) == 3, "the balancer to have it back")


def test_no_secret_leaks(lab, cloud):
    probes.assert_nothing_leaked(lab, cloud)


def test_destroy_does_not_wait_for_a_disruption_budget_and_leaves_nothing(lab, cloud):
    lab.kubectl("create", "poddisruptionbudget", "all", "--selector=app", "--min-available=100%")
    probes.assert_destroy_leaves_nothing(lab, cloud)
