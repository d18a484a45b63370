"""The lab's cloud, with real hosts, under a small program. The tests run in order, on one stack."""

import base64
import json
import re
from pathlib import Path

import pytest

from tests.lab.gce.addresses import METADATA
from tests.lab.gce.images import BUSYBOX
from tests.lab.process import eventually

PROGRAM = Path(__file__).with_name("gce") / "sample_program.py"
ZONE = "https://compute.googleapis.com/compute/v1/projects/example-project/zones/us-central1-a"
ASK = f"curl -fsS -H Metadata-Flavor:Google http://{METADATA}/computeMetadata/v1/instance"
GCLOUD_VM = ("server", "--project=example-project", "--zone=us-central1-a")
CHECKSUM = "https://dl.k8s.io/release/v1.34.3/bin/linux/amd64/kubeadm.sha256"


@pytest.fixture(scope="module")
def cloud(module_lab):
    module_lab.write_program(PROGRAM.read_text())
    cloud = module_lab.use("test", {"topology": "gce", "gcp:project": "example-project"})
    module_lab.up()
    eventually(lambda: [vm.serial.count("startup-script: serving") for vm in cloud.vms()] == [1, 1])
    return cloud


def google(cloud, url, body=None):
    bearer = f"Authorization: Bearer {cloud.lab.env['GOOGLE_OAUTH_ACCESS_TOKEN']}"
    post = ["--data", json.dumps(body)] if body is not None else []
    return cloud.lab.run("curl", "-sS", "-H", bearer, *post, url).json()


def as_vm(vm, url):
    token = vm.run(f"{ASK}/service-accounts/default/token").json()["access_token"]
    return vm.run(f"curl -sS -H 'Authorization: Bearer {token}' '{url}'")


def get(source, url):
    """The page at `url`, seen from a VM or from the lab; empty if it cannot be reached."""
    script = f"curl -fs --connect-timeout 2 {url}"
    done = (
        source.run(script, check=False)
        if hasattr(source, "serial")
        else source.run(*script.split(), check=False)
    )
    return done.stdout.strip()


def test_a_second_preview_shows_no_change(cloud):
    assert cloud.lab.changes("--refresh") == {}


def test_vms_get_only_what_is_granted(cloud):
    vm, secrets = (
        cloud.vm("server"),
        "https://secretmanager.googleapis.com/v1/projects/example-project/secrets",
    )
    payload = as_vm(vm, f"{secrets}/granted/versions/latest:access").json()["payload"]
    assert base64.b64decode(payload["data"]) == b"the granted secret's value"
    assert as_vm(vm, f"{secrets}/withheld/versions/1:access").json()["error"]["code"] == 403
    assert (
        "name: kubeup"
        in as_vm(vm, "https://storage.googleapis.com/storage/v1/b/lab-files/o/a%2Ffile?alt=media").stdout
    )


def test_a_guest_attribute_reaches_the_api(cloud):
    url = f"{ZONE}/instances/server/getGuestAttributes?queryPath=boot/"
    assert google(cloud, url)["error"]["code"] == 404
    cloud.vm("server").run(f"{ASK}/guest-attributes/boot/stage -X PUT --data ready")
    assert google(cloud, url)["queryValue"]["items"] == [
        {"namespace": "boot", "key": "stage", "value": "ready"}
    ]


def test_a_host_runs_a_pulled_image_and_cannot_change_the_machine(cloud):
    vm = cloud.vm("server")
    vm.run(f"systemctl start containerd && ctr image pull {BUSYBOX}")
    assert vm.run(f"ctr run --rm {BUSYBOX} once echo hello").stdout == "hello\n"
    # Left frozen, as runc briefly leaves every container: the VM must still stop later.
    vm.run(f"ctr run --detach {BUSYBOX} frozen sleep 3600 && ctr task pause frozen")
    writable = vm.run(
        "for f in /proc/sys/vm/swappiness /proc/sys/net/ipv4/ip_forward; do [ ! -w $f ] || echo $f; done"
    )
    assert writable.stdout.split() == ["/proc/sys/net/ipv4/ip_forward"]
    capabilities = set(re.findall(r"sys_\w+", vm.run("setpriv --dump").stdout))
    assert capabilities & {"sys_admin", "sys_time", "sys_module"} == {"sys_admin"}


def test_balancers_follow_health_and_a_backend_answers_itself(cloud):
    (pool,), server, outputs = cloud.vms("pool"), cloud.vm("server"), cloud.lab.outputs()
    members = {"instances": [{"instance": vm.instance["selfLink"]} for vm in (pool, server)]}
    google(cloud, f"{ZONE}/instanceGroups/backends/addInstances", members)
    eventually(lambda: len(cloud.healthy(outputs["external"])) == 2)
    public, private = (f"http://{outputs[name]}:8080" for name in ("external", "internal"))
    eventually(lambda: {get(cloud.lab, public) for _ in range(4)} == {pool.name, "server"})
    assert {get(server, private) for _ in range(3)} == {"server"}
    cloud.cut_network(server)
    eventually(lambda: cloud.healthy(outputs["external"]) == [pool.name])
    eventually(lambda: {get(cloud.lab, public) for _ in range(4)} == {pool.name})
    cloud.cut_network(server, False)


def test_alias_ranges_and_public_addresses_are_routed(cloud):
    (pool,), server = cloud.vms("pool"), cloud.vm("server")
    assert eventually(lambda: get(server, f"http://{pool.aliases[0].replace('0/24', '7')}:8080")) == pool.name
    assert eventually(lambda: get(cloud.lab, f"http://{pool.public_address}:8080")) == pool.name
    assert eventually(lambda: get(server, CHECKSUM))


def test_iap(cloud):
    ssh = cloud.lab.run(
        "gcloud", "compute", "ssh", *GCLOUD_VM, "--tunnel-through-iap", "--command=whoami; sudo whoami"
    )
    assert ssh.stdout.split() == ["os_login", "root"]
    tunnel = cloud.lab.start(
        "gcloud", "compute", "start-iap-tunnel", *GCLOUD_VM, "8080", "--local-host-port=127.0.0.1:81"
    )
    tunnel.wait_for("Listening on port [81]")
    assert get(cloud.lab, "http://127.0.0.1:81") == "server"


def test_faults(cloud):
    with (
        cloud.fault("GET compute.*/instances$", status=429, times=1),
        cloud.fault("/instances$", page_size=1),
    ):
        assert google(cloud, f"{ZONE}/instances")["error"]["code"] == 429
        assert google(cloud, f"{ZONE}/instances").keys() == {"items", "nextPageToken"}
    with cloud.fault("dl.k8s.io", truncate=True):
        assert cloud.vm("server").run(f"curl -s {CHECKSUM}", check=False).returncode != 0


def test_edits_reach_the_running_cloud(cloud):
    (pool,), server = cloud.vms("pool"), cloud.vm("server")
    watcher = cloud.lab.start(*server.system.command(f"{ASK}/attributes/note?wait_for_change=true"))
    eventually(lambda: any(line.endswith("/note") for line in cloud.faults.requests))
    cloud.lab.configure({"note": "second", "nat": False, "clients": ["192.0.2.0/24"]})
    cloud.lab.up()
    assert watcher.wait().stdout == "second"
    assert len(server.boots) == 1
    assert not get(server, CHECKSUM)
    assert eventually(lambda: get(pool, CHECKSUM))
    assert not get(cloud.lab, f"http://{pool.public_address}:8080")


def test_a_disk_outlives_a_restart_and_its_vm(cloud):
    def boots(count):
        vm = cloud.vm("server")
        eventually(lambda: vm.serial.count("startup-script: serving") == count)
        return vm.run("cat /mnt/data/boots").stdout.count("boot")

    cloud.lab.configure({"machineType": "e2-standard-4"})
    cloud.lab.up()
    assert boots(2) == 2
    cloud.delete(cloud.vm("server"))
    cloud.lab.up("--refresh")
    assert boots(1) == 3
    cloud.wipe_disk("data")
    assert boots(2) == 1


def test_a_group_replaces_a_vm_only_when_told(cloud):
    (old,) = cloud.vms("pool")
    assert old.instance["machineType"].endswith("e2-standard-2")
    update = {"instances": [f"zones/us-central1-a/instances/{old.name}"], "minimalAction": "REPLACE"}
    operation = google(cloud, f"{ZONE}/instanceGroupManagers/pool/applyUpdatesToInstances", update)
    assert google(cloud, f"{operation['selfLink']}/wait", {})["status"] == "DONE"
    (new,) = eventually(lambda: [vm for vm in cloud.vms("pool") if vm.id != old.id])
    assert (new.name, new.instance["machineType"][-1]) == (old.name, "4")


def test_destroy_is_refused_while_something_is_in_use_and_then_leaves_nothing(cloud):
    planted = cloud.insert(
        "global/firewalls",
        {"name": "k8s-fw", "network": "global/networks/net", "allowed": [{"IPProtocol": "tcp"}]},
    )
    assert "already being used by" in cloud.lab.destroy(check=False).output
    cloud.delete(planted["selfLink"])
    cloud.lab.destroy()
    assert (cloud.inventory(), cloud.hosts()) == ([], [])
