"""One Talos cluster's life on the lab's cloud, by the real engine and talosctl. The tests run in order."""

import base64
import socket

import pytest
import yaml

from tests.lab.gce.store import last
from tests.lab.gce_talos.stack import Stack
from tests.lab.process import eventually

WEB = {"size": 3, "labels": {"tier": "web"}, "taints": ["tier=web:NoSchedule"], "spot": True}
MASTERS = ["master-0", "master-1", "master-2"]


@pytest.fixture(scope="module")
def stack(module_lab):
    stack = Stack(module_lab, zones=["us-central1-a", "us-central1-b"], pools={"web": WEB})
    stack.up()
    stack.first = module_lab.outputs()
    return stack


def connects(stack, source, address, port, patience=30):
    try:
        stack.lab.call(lambda: socket.create_connection((address, port), patience), source.link).close()
    except OSError:
        return False
    return True


def test_up_gives_a_cluster_that_its_outputs_reach(stack):
    lab, cloud = stack.lab, stack.cloud
    assert stack.names("bootstrap") == ["master-0"]
    assert stack.first["nodes"] == {
        vm.name: {"role": vm.name.split("-")[2], "zone": last(vm.instance["zone"]), "address": vm.address}
        for vm in cloud.vms()
    }
    worker = cloud.vms("web")[0]
    node = lab.kubectl("get", "--raw", f"/api/v1/nodes/{worker.name}").json()
    assert (node["metadata"]["labels"]["tier"], node["spec"]["taints"][0]["key"]) == ("web", "tier")
    assert any(
        path.endswith("daemonsets/cloud-controller-manager") for path in stack.rack.objects[stack.cluster]
    )

    master = cloud.vm("gce-dev-master-0")
    (lab.dir / "etc/talosconfig").write_text(stack.first["talosconfig"])
    where = ("--project=example-project", "--zone=us-central1-a", "--local-host-port=127.0.0.1:50000")
    tunnel = lab.start("gcloud", "compute", "start-iap-tunnel", master.name, "50000", *where)
    tunnel.wait_for("Listening")
    talosctl = ("talosctl", f"--talosconfig={lab.dir}/etc/talosconfig", "--nodes", worker.address)
    assert "v1.11.6" in lab.run(*talosctl, "version").stdout.partition("Server")[2]
    tunnel.kill()


def test_workers_reach_the_api_but_not_a_masters_talos_api(stack):
    worker, master = stack.cloud.vms("web")[0], stack.cloud.vm("gce-dev-master-0")
    internal = yaml.safe_load(worker.metadata["user-data"])["cluster"]["controlPlane"]["endpoint"][8:-5]
    for balancer in (internal, stack.first["endpoint"][8:-5]):
        eventually(
            lambda balancer=balancer: stack.cloud.healthy(balancer) == [master.name], "a healthy backend"
        )
    assert connects(stack, worker, internal, 6443)
    assert connects(stack, master, worker.address, 50000)
    assert not connects(stack, worker, master.address, 50000, patience=1)


def test_only_workers_metadata_holds_secrets_and_only_those_for_joining(stack):
    bundle, exposed = stack.keys(), stack.cloud.exposed()
    private = [base64.b64decode(pair["key"]).decode() for pair in bundle["certs"].values()]
    private += [pair["key"] for pair in bundle["certs"].values()]
    assert stack.lab.leaks([*private, bundle["secrets"]["secretboxencryptionsecret"]], exposed) == []
    joining = [
        bundle["secrets"]["bootstraptoken"],
        bundle["trustdinfo"]["token"],
        bundle["cluster"]["secret"],
    ]
    assert stack.lab.leaks(joining) == []
    places = stack.lab.leaks(joining, exposed)
    assert places
    assert all(place.startswith(("metadata of gce-dev-web-", "template gce-dev-web-")) for place in places)
    assert stack.cloud.vm("gce-dev-master-0").metadata == {}


def test_names_in_users_state_last(stack):
    steps = {
        resource["urn"].rpartition("::")[2]: resource["inputs"]["create"]
        for resource in stack.lab.state()
        if ".talos." in str(resource.get("inputs", {}).get("create"))
    }
    assert steps == {
        "cluster-talos-keys": "kubeup.gce.talos.steps:keys",
        "cluster-guard": "kubeup.gce.talos.steps:check",
        "cluster-credentials": "kubeup.gce.talos.steps:credentials",
        "cluster-images-talos-1-11-6-amd64-376567988ad3": "kubeup.gce.talos.staging:copy",
        "cluster-master-converge": "kubeup.gce.talos.masters:converge",
        "cluster-ready": "kubeup.gce.talos.steps:wait",
    }
    assert "gce-dev-master-0-etcd" in [disk["name"] for disk in stack.cloud.resources("disks")]


def test_a_skipped_talos_version_is_refused_before_anything_changes(stack):
    before = stack.cloud.inventory()
    assert "upgrade to 1.12 first" in stack.up(talos="1.13.0", check=False).output
    assert (stack.rack.journal, stack.cloud.inventory()) == ([], before)
    stack.lab.configure({"talos": "1.11.6"})


def test_one_master_grows_to_three_and_is_then_resized_while_a_pool_shrinks(stack):
    cluster, disk = stack.cluster, stack.machines("master-0")
    cluster.pods |= {f"app{index}-x": vm.name for index, vm in enumerate(stack.cloud.vms())}
    stack.up(masters={"count": 3, "machineType": "e2-standard-4"}, pools={"web": WEB | {"size": 2}})
    order = stack.names("joined etcd", "powered off")
    assert (sorted(order[:2]), order[2], len(order)) == (MASTERS[1:], "master-0", 4)
    assert (stack.cluster, stack.machines("master-0")) == (cluster, disk)
    assert {last(vm.instance["machineType"]) for vm in stack.cloud.vms("master")} == {"e2-standard-4"}
    assert (len(cluster.members), len(cluster.nodes), len(cluster.pods)) == (3, 5, 4)
    assert stack.names("stopped with pods", "bootstrap") == []


def test_talos_and_kubernetes_upgrade_masters_in_place_then_replace_workers(stack):
    workers = [vm.id for vm in stack.cloud.vms("web")]
    stack.up(talos="1.12.6", kubernetes="1.34.3")
    assert stack.versions() == {("1.12.6", "1.34.3")}
    order = stack.names("upgrade", "kube-apiserver", "kubelet", "powered off")
    assert order[:9] == MASTERS * 3
    assert [name[:4] for name in order[9:]] == ["web-", "web-"]
    assert not {vm.id for vm in stack.cloud.vms()} & set(workers)
    assert (stack.rack.most_down, len(stack.cluster.pods), stack.names("stopped with pods")) == (1, 4, [])
    assert [image["name"] for image in stack.cloud.resources("images")] == [
        "gce-dev-talos-1-12-6-amd64-376567988ad3"
    ]
    outputs = stack.lab.outputs()
    assert all(outputs[name] == stack.first[name] for name in ("endpoint", "kubeconfig", "talosconfig"))


def test_nothing_is_left_to_change_and_status_sees_trouble(stack):
    lab = stack.lab
    assert lab.changes(cwd=lab.checkout("teammate")) == {}
    assert lab.kubeup("status").stdout.count("talos 1.12.6") == 5

    stack.machines("master-1")[0].version = "1.12.5"
    stack.machines("master-2")[0].etcd = None
    stack.rack.without_static_pods.add(stack.cloud.vms("web")[0].name)
    result = lab.kubeup("status", "--json", check=False)
    said = [" ".join(m["problems"] + m["drift"]) for m in result.json()["machines"]]
    assert result.returncode == 1
    assert said[0] == said[4] == ""
    assert ":v1.12.6" in said[1]
    assert "etcd is not healthy" in said[2]
    assert "metadata fence" in said[3]
    assert "Talos has no SSH" in lab.kubeup("ssh", "master-0", check=False).output


def test_destroy_leaves_nothing(stack):
    stack.lab.destroy()
    assert (stack.cloud.inventory(), stack.cloud.hosts()) == ([], [])
