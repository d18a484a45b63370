"""The sandbox: closed to the outside, and gone afterwards."""

import base64
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.lab import tools
from tests.lab.process import eventually
from tests.lab.web import Response

OWNER = """
import time
from tests.lab import gce
from tests.lab.lab import Lab
with Lab() as lab:
    cloud = gce.cloud_of(lab)
    cloud.add_network("net", "us-central1", "10.0.0.0/24", {})
    disk = cloud.insert("zones/us-central1-a/disks", {"name": "data"})
    image = {"sourceImage": "projects/debian-cloud/global/images/family/debian-13"}
    cloud.insert("zones/us-central1-a/instances", {
        "name": "vm", "machineType": "e2-small",
        "disks": [{"initializeParams": image}, {"source": disk["selfLink"], "deviceName": "data"}],
        "networkInterfaces": [{"subnetwork": "regions/us-central1/subnetworks/net"}],
    })
    cloud.vm("vm").run("mkfs.ext4 -q /dev/sdb && mount /dev/sdb /mnt")
    print(lab.dir, lab.start("sleep", "600").process.pid, flush=True)
    time.sleep(600)
"""


def loop_devices():
    return subprocess.check_output(["losetup", "--list"], text=True)


def test_the_lab_has_no_route_out_and_none_of_our_environment(lab, monkeypatch):
    monkeypatch.setenv("CLOUD_TOKEN", "ours")
    assert lab.run("ip", "-json", "route").json() == []
    assert "CLOUD_TOKEN" not in lab.run("env").stdout
    assert "no Google cloud" in lab.run("gcloud", check=False).stderr


def test_a_service_is_reached_by_name_over_trusted_tls(lab):
    lab.serve_https("198.51.100.9", ["service.test"], lambda request: Response({"path": request.path}))
    assert lab.run("curl", "-fsS", "https://service.test/x").json() == {"path": "/x"}
    assert "service.test" not in Path("/etc/hosts").read_text()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_an_ended_owner_leaves_nothing(needs_lab, how):
    with subprocess.Popen(
        [sys.executable, "-c", OWNER], cwd=tools.REPO, stdout=subprocess.PIPE, text=True
    ) as owner:
        folder, sleeper = owner.stdout.readline().split()
        traces = [
            Path(path) for path in (folder, f"/proc/{sleeper}", *Path(folder, "cgroups").read_text().split())
        ]
        assert all(trace.exists() for trace in traces)
        assert folder in loop_devices()
        owner.send_signal(how)
        assert owner.wait(timeout=120) == -how
    eventually(lambda: not any(trace.exists() for trace in traces))
    eventually(lambda: folder not in loop_devices())


def test_kill_ends_children_in_other_process_groups(lab):
    job = lab.start("bash", "-c", "set -m; sleep 612 & echo started; wait")
    job.wait_for("started")
    job.kill()
    eventually(
        lambda: b"612" not in lab.run("sh", "-c", "cat /proc/[0-9]*/cmdline", check=False).stdout.encode()
    )


def test_leaks_finds_a_secret_inside_base64(lab):
    secret = "abcdef.0123456789abcdef"
    assert lab.leaks([secret]) == []
    lab.run("cat", stdin=base64.b64encode(f"token: {secret}\n".encode()))
    assert len(lab.leaks([secret])) == 1
