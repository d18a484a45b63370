"""What goes wrong with Talos on GCE: lost machines, failed upgrades, and an `up` that is killed."""

import threading

import pytest
import yaml

from kubeup.talosctl.keys import Keys
from tests.lab.gce.store import last
from tests.lab.gce_talos.stack import Stack

THREE = {"masters": {"count": 3}, "pools": {"web": {"size": 1}}}
BRIEFLY, PATIENTLY = {"ready": 20, "drain": 5}, {"ready": 180, "drain": 60}


@pytest.fixture
def stack(lab):
    stack = Stack(lab, **THREE)
    stack.up()
    assert len(stack.names("bootstrap")) == 1
    return stack


def kill_up_at(stack, event, **changes):
    stack.lab.configure(changes)
    seen = threading.Event()
    stack.rack.observers.append(lambda _, happened: happened.startswith(event) and seen.set())
    job = stack.lab.start("pulumi", "up", "--yes", "--skip-preview")
    assert seen.wait(300), job.output
    job.kill()
    stack.lab.pulumi("cancel", "--yes")


def machine_types(stack):
    return [last(vm.instance["machineType"]) for vm in stack.cloud.vms("master")]


def test_a_deleted_vm_returns_with_its_data_and_one_without_its_disk_rejoins(stack):
    members = set(stack.cluster.members)
    stack.cloud.delete(stack.cloud.vm("gce-dev-master-1"))
    stack.up("--refresh")
    assert (set(stack.cluster.members), stack.names("configured")) == (members, [])

    stack.cloud.delete(stack.cloud.vm("gce-dev-master-0"))
    stack.cloud.delete("zones/us-central1-a/disks/gce-dev-master-0-etcd")
    stack.up("--refresh")
    assert (stack.names("joined etcd"), stack.names("bootstrap")) == (["master-0"], [])
    assert len(stack.cluster.running()) == len(stack.cluster.members) == 3
    assert stack.lab.changes("--refresh") == {}


def test_no_empty_cluster_is_started_where_one_has_run(lab):
    stack = Stack(lab, pools={})
    stack.up()
    stack.cloud.delete(stack.cloud.vm("gce-dev-master-0"))
    stack.cloud.delete("zones/us-central1-a/disks/gce-dev-master-0-etcd")
    assert "--recover-from" in stack.up("--refresh", check=False).output
    assert stack.names("bootstrap") == []
    lab.destroy()
    assert stack.cloud.inventory() == []


def test_etcd_is_not_started_while_a_master_is_silent_nor_twice_after_a_kill(lab):
    stack = Stack(lab, **THREE)
    stack.cloud.fleet.boots = lambda vm: "master-2" not in vm.name
    assert "no answer through IAP from: gce-dev-master-2" in stack.up(timeouts=BRIEFLY, check=False).output
    assert stack.rack.journal == []

    stack.cloud.fleet.boots = lambda vm: True
    stack.cloud.fleet.converge()
    kill_up_at(stack, "bootstrap", timeouts=PATIENTLY)
    stack.up()
    assert len(stack.cluster.members) == 3


def test_an_upgrade_that_rolls_back_stops_there_and_can_be_taken_back(stack):
    stack.rack.unbootable.add("1.12.6")
    assert "rolled back" in stack.up(talos="1.12.6", check=False).output
    assert (stack.names("upgrade", "powered off"), stack.rack.most_down) == (["master-0"], 1)
    stack.up(talos="1.11.6")
    assert stack.names("upgrade", "powered off") == []
    assert stack.lab.kubeup("status").returncode == 0
    assert len(stack.cloud.resources("images")) == 1


def test_a_killed_upgrade_and_a_killed_resize_resume_with_one_master_down_at_most(stack):
    kill_up_at(stack, "kube-apiserver", kubernetes="1.34.3")
    stack.up()
    assert stack.versions() == {("1.11.6", "1.34.3")}

    kill_up_at(stack, "powered off", masters={"count": 3, "machineType": "n2-standard-2"})
    stack.up()
    assert (machine_types(stack), stack.rack.most_down) == (["n2-standard-2"] * 3, 1)
    assert stack.lab.kubeup("status").returncode == 0


def test_no_master_is_stopped_while_another_is_down_or_for_a_type_that_gce_lacks(stack):
    stack.rack.plug(stack.machines("master-2")[0], False)
    larger = {"count": 3, "machineType": "e2-standard-4"}
    assert "gce-dev-master-2" in stack.up(masters=larger, timeouts=BRIEFLY, check=False).stdout
    assert stack.rack.journal == []

    stack.rack.plug(stack.machines("master-2")[0])
    output = stack.up(masters=larger | {"machineType": "e2-huge-4"}, timeouts=PATIENTLY, check=False).output
    assert "e2-huge-4" in output
    assert (stack.rack.journal, machine_types(stack)) == ([], ["e2-standard-2"] * 3)


def test_reconcile_starts_a_stopped_master_and_undoes_its_drift(stack):
    master = stack.cloud.vm("gce-dev-master-1")
    master.system.version = "1.11.5"
    stack.cloud.power_off(master)
    stack.up(reconcile="1")
    assert (stack.names("upgrade"), stack.versions()) == (["master-1"], {("1.11.6", "1.33.4")})


def test_a_private_cluster_with_imported_keys_upgrades_through_iap_and_then_goes_public(lab):
    stack, keys = Stack(lab, private=True, apiAccess=None, **THREE), Keys.generate()
    lab.kubeup("secrets", "import", "-", stdin=keys.text)
    stack.up()
    assert stack.keys() == yaml.safe_load(keys.text)
    stack.up(kubernetes="1.34.3")
    assert stack.versions() == {("1.11.6", "1.34.3")}

    stack.up(private=False, apiAccess=["203.0.113.0/24"])
    assert lab.kubectl("get", "--raw", "/readyz").stdout == "ok"
    assert stack.names("powered off", "reboot") == []

    lab.kubeup("secrets", "import", "-", stdin=Keys.generate().text)
    assert "would replace the running cluster's CA" in stack.up(check=False).output


def test_a_missing_image_is_explained_and_a_broken_download_is_repeated(lab):
    schematic = "ab" * 32
    stack = Stack(lab, schematic=schematic, pools={"arm": {"size": 1, "machineType": "t2a-standard-2"}})
    assert "check kubeup:talos and kubeup:schematic" in stack.up(check=False).output
    assert stack.cloud.vms() == []

    stack.cloud.factory.schematics.add(schematic)
    with (
        stack.cloud.fault("GET factory.talos.dev", truncate=True, times=2) as download,
        stack.cloud.fault("POST storage.googleapis.com/upload", status=503, times=1) as upload,
    ):
        stack.up()
    assert (download.hits, upload.hits, len(stack.cloud.resources("images"))) == (2, 1, 2)
    assert {machine.schematic for machine in stack.machines()} == {schematic}


def test_up_fails_while_a_node_has_no_fence_or_the_api_is_shut(lab):
    stack = Stack(lab, pools={}, apiAccess=["192.0.2.0/24"], timeouts=BRIEFLY)
    assert "kubeup:apiAccess" in stack.up(check=False).output
    stack.rack.without_static_pods.add("gce-dev-master-0")
    assert (
        "no pod can start on gce-dev-master-0" in stack.up(apiAccess=["203.0.113.0/24"], check=False).output
    )


def test_os_cannot_be_taken_away(stack):
    before = stack.cloud.inventory()
    assert "kubeup:os:" in stack.up(os=None, talos=None, check=False).output
    assert stack.cloud.inventory() == before
    stack.lab.configure({"os": "talos", "talos": "1.11.6"})
    assert stack.lab.changes() == {}
