"""GCE under change and under faults. Each drill ends converged, or stopped with its cause named."""

import shutil
import threading
import time
from itertools import pairwise

import pytest

from tests.gce import probes
from tests.gce.examples import THREE_ZONES
from tests.lab import tools
from tests.lab.process import eventually

HA = {"zones": THREE_ZONES, "masters": {"count": 3}}


def use(lab, nodes=1, stack="gce-dev", **settings):
    basics = {"pools": {"default": {"size": nodes}}, "timeouts": {"ready": 400, "drain": 200}}
    return lab.use(stack, probes.NO_ADDONS | basics | settings)


def up(lab, nodes=1, **settings):
    cloud = use(lab, nodes, **settings)
    lab.up()
    probes.write(lab, "before")
    return cloud


def failure(lab, *flags):
    result = lab.up(*flags, check=False)
    assert result.returncode != 0 and "Traceback" not in result.output, result.output
    return result.output


def kill_at(lab, verb, text):
    job = lab.start("pulumi", "--non-interactive", verb, "--yes", "--skip-preview")
    job.wait_for(text, timeout=400)
    job.kill()
    lab.pulumi("cancel", "--yes")


def assert_converged(lab, cloud, version="1.34.3"):
    assert probes.ready_nodes(lab) == {vm.name: version for vm in cloud.vms()}
    probes.assert_one_etcd(cloud, len(cloud.vms("master")))
    assert lab.changes() == {}
    lab.kubeup("status")


class Client(threading.Thread):
    """Repeats a call until stopped, and notes which attempts succeeded, and when."""

    def __init__(self, call):
        super().__init__(daemon=True)
        self.call, self.stopped, self.successes = call, threading.Event(), {}
        self.start()

    def run(self):
        attempt = 0
        while not self.stopped.wait(0.25):
            attempt += 1
            if self.call(attempt):
                self.successes[attempt] = time.monotonic()

    def longest_gap(self):
        self.stopped.set()
        self.join()
        return max(
            later - earlier for earlier, later in pairwise([*self.successes.values(), time.monotonic()])
        )


def test_an_upgrade_under_load_loses_no_write_and_no_service(lab, capsys):
    cloud = up(lab, 2, kubernetes="1.33.4", **HA)
    probes.deploy_web(lab)
    masters = cloud.vms("master")
    service = probes.get(lab, "service", "web")["spec"]["clusterIP"]

    def write(attempt):
        return not lab.kubectl(
            "create", "configmap", f"w{attempt}", "--request-timeout=3s", check=False
        ).returncode

    def call(_):
        return (
            not masters[0]
            .run(f"curl -sf --max-time 2 --retry 2 --retry-all-errors http://{service}", check=False)
            .returncode
        )

    eventually(lambda: call(0), "the Service")
    writer, caller = Client(write), Client(call)
    lab.configure({"kubernetes": "1.34.3"})
    lab.up(timeout=1500)
    api_gap, service_gap = writer.longest_gap(), caller.longest_gap()

    stored = {item["metadata"]["name"] for item in probes.get(lab, "configmaps")["items"]}
    assert {f"w{attempt}" for attempt in writer.successes} <= stored
    assert list(caller.successes) == list(range(1, len(caller.successes) + 1)), "a call to the Service failed"
    assert cloud.vms("master") == masters and all(len(vm.boots) == 1 for vm in masters)
    assert lab.kubectl("version", "-o", "json").json()["serverVersion"]["gitVersion"].startswith("v1.34.3")
    assert ["-upgrade-" in name for name in probes.snapshots(cloud)] == [True]
    assert_converged(lab, cloud)
    with capsys.disabled():
        print(f"\n{len(writer.successes)} writes, longest gap {api_gap:.1f} s; Service's {service_gap:.1f} s")


def test_an_upgrade_survives_a_missing_version_a_dead_master_and_being_killed(lab):
    cloud = up(lab, kubernetes="1.33.4", **HA)
    lab.configure({"kubernetes": "1.34.99"})
    assert "does not exist; check kubeup:kubernetes" in failure(lab)
    lab.configure({"kubernetes": "1.33.4"})  # no master runs 1.34, so this is no downgrade
    lab.up()
    assert_converged(lab, cloud, "1.33.4")

    dead = cloud.vms("master")[2]
    cloud.cut_network(dead)
    lab.configure({"kubernetes": "1.34.3", "timeouts": {"ready": 30}})
    assert f"ready: {dead.name}" in failure(lab).lower()
    assert all('"VERSION": "1.33.4"' in vm.metadata["kubeup-settings"] for vm in cloud.vms())
    cloud.cut_network(dead, False)

    lab.configure({"timeouts": {"ready": 400}})
    kill_at(lab, "up", "waiting for gce-dev-master-1")
    kill_at(lab, "up", "replacing gce-dev-default")
    lab.up()
    assert probes.has(lab, "before")
    assert_converged(lab, cloud)


def test_masters_change_machine_and_image_in_turn_and_one_that_lost_its_disk_rejoins(lab):
    cloud = up(lab, 0, **HA)
    before, together = cloud.vms("master"), []

    def count_down(_):
        together.append(3 - len(cloud.hosts()))
        return True

    watcher = Client(count_down)
    lab.configure({"masters": {"count": 3, "machineType": "e2-standard-4"}})
    lab.up(timeout=1500)
    assert cloud.vms("master") == before and all(len(vm.boots) == 2 for vm in before)
    lab.configure({"masters": {"count": 3, "machineType": "e2-standard-4", "image": "debian"}})
    lab.up(timeout=1500)
    assert not any(vm.exists for vm in before)
    watcher.longest_gap()
    assert max(together) <= 1

    lost = cloud.vms("master")[0]
    member = probes.etcd(lost, "cluster/member/list", {})["header"]["member_id"]
    cloud.delete(lost)
    cloud.delete(f"zones/{THREE_ZONES[0]}/disks/{lost.name}-etcd")
    lab.up("--refresh")
    assert probes.etcd(cloud.vm(lost.name), "cluster/member/list", {})["header"]["member_id"] != member
    assert probes.has(lab, "before")
    assert_converged(lab, cloud)


def test_two_deleted_masters_come_back_and_a_snapshot_restores_all_three(lab):
    cloud = up(lab, **HA)
    lab.kubeup("ssh", "master-1", "sudo", "kubeup-boot", "snapshot")
    probes.write(lab, "after")
    for vm in cloud.vms("master")[:2]:
        cloud.delete(vm)
    lab.configure({"pools": {"default": {"size": 2}}})  # a node that the snapshot does not know
    lab.up("--refresh")
    assert probes.has(lab, "after")

    def revision():
        return int(probes.get(lab, "node", "gce-dev-master-0")["metadata"]["resourceVersion"])

    used = revision()
    cloud.fault(r"snapshots.*\.db", delay=3, times=1)  # so that the masters' clocks differ as they restore
    lab.configure({"restore": probes.snapshots(cloud)[0]})
    lab.up(timeout=1500)
    assert revision() > used + 10**8
    assert probes.has(lab, "before") and not probes.has(lab, "after")
    assert_converged(lab, cloud)


@pytest.mark.quick
def test_a_lost_disk_never_gives_an_empty_cluster_and_a_snapshot_restores_into_a_new_stack(lab):
    cloud = up(lab, 0)
    lab.kubeup("ssh", "master-0", "sudo", "kubeup-boot", "snapshot")
    lab.kubeup("secrets", "export", "keys.json")
    (snapshot,), (master,) = probes.snapshots(cloud), cloud.vms()
    cloud.wipe_disk(f"{master.name}-etcd")
    eventually(lambda: "set kubeup:restore" in master.serial, "the master to ask for a snapshot", timeout=300)
    assert master.run("pidof etcd", check=False).stdout == ""

    shutil.copy(lab.stack_file(), lab.stack_file("restored"))
    use(lab, 1, "restored", restore=snapshot)
    lab.kubeup("secrets", "import", "keys.json")
    assert "cluster gce-dev, which has the same keys, is running" in failure(lab)
    assert "which holds snapshots" in lab.destroy("--stack", "gce-dev").output
    lab.up()
    assert probes.has(lab, "before")
    assert {node["metadata"]["name"] for node in probes.get(lab, "nodes")["items"]} == set(cloud.hosts())
    probes.assert_nothing_leaked(lab, cloud)
    lab.destroy()
    assert cloud.inventory() == [f"b/{snapshot.split('/')[2]}"]


def test_a_lone_master_upgrades_onto_a_new_vm_and_restores_the_snapshot_taken_there(lab):
    cloud = up(lab, 0, kubernetes="1.33.4")
    lab.configure({"kubernetes": "1.34.3", "masters": {"image": "debian"}})
    lab.up()
    probes.write(lab, "after")
    (snapshot,) = probes.snapshots(cloud)
    lab.configure({"restore": snapshot[:-11] + "0" * 8 + ".db"})
    assert "other keys" in failure(lab)
    assert probes.has(lab, "after")
    lab.configure({"restore": snapshot})
    lab.up()
    assert probes.has(lab, "before") and not probes.has(lab, "after")
    probes.write(lab, "later")
    lab.configure({"reconcile": "again"})
    lab.up()
    assert probes.has(lab, "later")  # restored once, though the key is still set


def test_create_survives_failing_services_and_being_killed(lab):
    cloud = use(lab, 2)
    faults = [
        cloud.fault(r"secretmanager.*:access", status=403, times=6),
        cloud.fault(r"dl.k8s.io.*/kubeadm$", truncate=True, times=2),
        cloud.fault(r"dl.k8s.io.*/kubelet$", corrupt=True, times=2),
        cloud.fault(r"registry.k8s.io", status=503, times=3),
        cloud.fault(r"listManagedInstances", status=429, times=3),
        cloud.fault(r"listManagedInstances", page_size=1),
        cloud.fault(r"addInstances", status=503, times=2),
        cloud.fault(r"o/founded", delay=2, times=2),
    ]
    kill_at(lab, "up", "waiting for the cluster")
    cloud.power_off(master := cloud.vms("master")[0])
    cloud.power_on(master)
    lab.up()
    assert all(fault.hits for fault in faults)
    assert any("does not match its checksum" in vm.serial for vm in cloud.vms())
    assert_converged(lab, cloud)
    probes.assert_nothing_leaked(lab, cloud)

    with cloud.fault(r"compute.*/firewalls$", status=403):
        assert "403" in lab.destroy(check=False).output
    cloud.expire_token()
    probes.assert_destroy_leaves_nothing(lab, cloud)


def test_a_403_and_a_blocked_api_are_explained(lab):
    cloud = use(lab, 0, apiAccess=["192.0.2.0/24"], timeouts={"ready": 30})
    with cloud.fault(r"secretmanager.*:access", status=403):
        output = failure(lab)
    assert "gce-dev-master-0 is at stage: " in output
    eventually(lambda: "a 403 means a missing grant" in cloud.vms()[0].serial, "the explanation")

    lab.configure({"timeouts": {"ready": 400}})
    job = lab.start("pulumi", "--non-interactive", "up", "--yes", "--skip-preview")
    job.wait_for("add this machine's public address to kubeup:apiAccess", timeout=400)
    job.interrupt()
    job.wait(check=False)
    lab.configure({"apiAccess": ["203.0.113.0/24"]})
    lab.up()
    assert_converged(lab, cloud)


def test_pools_honour_a_budget_and_outlive_a_node_that_never_comes_back(lab):
    cloud = up(lab, pools={"a": {"size": 2}, "b": {"size": 1, "taints": ["b:NoSchedule"]}})
    probes.deploy_web(lab, min_available=2)
    before = cloud.vms()
    for edit in {"size": 1}, {"size": 2, "machineType": "e2-standard-4"}:
        lab.configure({"pools": lab.config()["pools"] | {"a": edit}, "timeouts": {"drain": 10}})
        assert "held by a disruption budget" in failure(lab)
        assert cloud.vms() == before
    lab.configure({"pools": lab.config()["pools"] | {"a": {"size": 2}}, "timeouts": {"drain": 200}})
    lab.up()
    assert cloud.vms() == before
    assert_converged(lab, cloud)  # so the cordon is gone too

    lab.kubectl("delete", "poddisruptionbudget", "web")
    dead, alive = cloud.vms("-a-a-")
    cloud.cut_network(dead)
    eventually(lambda: dead.name not in probes.ready_nodes(lab), "the node to be NotReady")
    lab.configure({"pools": lab.config()["pools"] | {"a": {"size": 1}}})
    kill_at(lab, "up", f"deleting {dead.name}")
    lab.up()
    assert cloud.vms("-a-a-") == [alive]
    assert dead.name not in lab.kubectl("get", "nodes").stdout

    untouched = cloud.vms("-b-a-")
    lab.configure({"pools": lab.config()["pools"] | {"a": {"size": 1, "labels": {"new": "yes"}}}})
    lab.up()
    assert (alive.exists, cloud.vms("-b-a-")) == (False, untouched)

    lab.configure({"pools": {"b": lab.config()["pools"]["b"]}})
    kill_at(lab, "up", "deleting gce-dev-a-a-")
    lab.up()
    assert_converged(lab, cloud)
    kill_at(lab, "destroy", "cluster-master-0 deleted")
    lab.pulumi("refresh", "--yes")  # the provider fails on a VM whose deletion the state missed
    probes.assert_destroy_leaves_nothing(lab, cloud)


def test_credentials_renew_and_a_later_node_joins(lab):
    cloud = up(lab, 0)
    (master,), old = cloud.vms(), (lab.outputs()["kubeconfig"], probes.secret_values(lab)[-1])
    running = master.run("pidof etcd kube-apiserver").stdout
    pki = "/etc/kubernetes/pki"
    age = f"openssl x509 -in {pki}/apiserver.crt -CA {pki}/ca.crt -CAkey {pki}/ca.key -days 20 -out /run/aged"
    master.run(f"{age} && cp /run/aged {pki}/apiserver.crt && kubeup-boot boot")
    master.run(f"openssl x509 -in {pki}/apiserver.crt -checkend {300 * 86400}")

    program = (lab.project / "__main__.py").read_text()
    lab.write_program(f"import time\nnow = time.time\ntime.time = lambda: now() + 100 * 86400\n{program}")
    lab.configure({"pools": {"default": {"size": 1}}})
    lab.up()
    assert lab.outputs()["kubeconfig"] != old[0] and probes.secret_values(lab)[-1] != old[1]
    tokens = probes.get(
        lab, "secrets", "--namespace=kube-system", "--field-selector=type=bootstrap.kubernetes.io/token"
    )
    assert sorted("expiration" in token["data"] for token in tokens["items"]) == [False, True]
    assert master.run("pidof etcd kube-apiserver").stdout == running
    assert_converged(lab, cloud)


def test_reconcile_undoes_drift(lab):
    cloud = up(lab, 2)
    (master,), (node, _) = cloud.vms("master"), cloud.vms("default")
    lab.kubectl("delete", "node", node.name)
    master.run("rm /etc/kubernetes/manifests/kube-scheduler.yaml")
    cloud.delete("global/firewalls/gce-dev-iap-ssh")
    assert "has no Node" in lab.kubeup("status", check=False).output
    cloud.power_off(master)
    lab.configure({"reconcile": "1"})
    lab.up("--refresh")
    lab.kubeup("ssh", "master-0", "sudo", "test", "-e", "/etc/kubernetes/manifests/kube-scheduler.yaml")
    assert_converged(lab, cloud)


def test_a_private_cluster_with_an_own_build_in_an_existing_network(lab):
    build = lab.project / "build"
    build.mkdir()
    for name in "kubeadm", "kubelet":
        shutil.copy(tools.kubernetes("1.34.3") / name, build)
    existing = {"existing": {"network": "shared", "subnet": "shared"}}
    cloud = use(lab, private=True, apiAccess=None, network=existing, release="build")
    cloud.add_network("shared", "us-central1", "10.240.0.0/20", {"pods": "10.244.0.0/16"})
    before = cloud.inventory()
    lab.up()
    assert [address["addressType"] for address in cloud.resources("addresses")] == ["INTERNAL"] * 2
    assert not any("dl.k8s.io" in line for line in cloud.faults.requests)

    with (build / "kubelet").open("ab") as kubelet:
        kubelet.write(b"another build")
    changes = lab.changes()
    assert sorted(op for name, op in changes.items() if name.startswith("BucketObject")) == [
        "create",
        "delete",
    ]
    lab.up()
    assert [vm.run("tail -c 13 /proc/$(pidof kubelet)/exe").stdout for vm in cloud.vms()] == [
        "another build"
    ] * 2
    lab.kubeup("status")
    lab.destroy()
    assert (cloud.inventory(), cloud.hosts()) == (before, [])


def test_a_master_serves_though_its_disk_cannot_grow_and_never_formats_one_that_is_not_blank(lab):
    cloud = up(lab, 0)
    (master,) = cloud.vms()
    master.run("ln -s /bin/false /usr/local/sbin/resize2fs")
    cloud.power_off(master)
    lab.configure({"masters": {"etcdDiskSize": 21}, "timeouts": {"ready": 90}})
    assert "at stage: " in failure(lab)
    eventually(lambda: "failed in stage: growing the etcd disk" in master.serial, "the resize to fail")
    assert probes.has(lab, "before")

    device = "/dev/disk/by-id/google-etcd"
    stop = "systemctl stop kubelet kubeup-watch; kill -9 $(pidof etcd kube-apiserver); sleep 2"
    master.run(f"{stop}; umount -A /var/lib/kubeup-etcd; wipefs -aqf {device}")
    before = master.run(f"head -c 8M {device} | sha256sum").stdout
    result = master.run("kubeup-boot converge", check=False)
    assert result.returncode != 0 and "is not blank" in result.output
    assert master.run(f"head -c 8M {device} | sha256sum").stdout == before
