"""kubeadm by the book, on the lab's VMs: init, then the workers together while the masters join in turn."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.lab.gce.cloud import Cloud
from tests.lab.gce.vm import Vm
from tests.lab.process import eventually

PREPARE = Path(__file__).with_name("prepare.sh")
REGION, NODES, PODS = "us-central1", "10.240.0.0/20", "10.244.0.0/16"
IMAGE = "projects/debian-cloud/global/images/family/debian-13"


def bring_up(cloud: Cloud, version: str, masters: int, workers: int) -> None:
    """Leaves the admin's kubeconfig on master-0, which is also the API's address."""
    cloud.add_network("book", REGION, NODES, {"pods": PODS})
    rule = {
        "network": "global/networks/book",
        "sourceRanges": [NODES, PODS],
        "allowed": [{"IPProtocol": "all"}],
    }
    cloud.insert("global/firewalls", rule | {"name": "internal"})
    first, *others = (_boot(cloud, f"master-{index}", version) for index in range(masters))
    nodes = [_boot(cloud, f"node-{index}", version) for index in range(workers)]

    certificates = f"--certificate-key {secrets.token_hex(32)}"
    options = f"--kubernetes-version v{version} --control-plane-endpoint {first.address} --upload-certs"
    printed = _run(first, f"kubeadm init {options} {certificates}")
    join = printed[printed.rindex("kubeadm join") :].strip()
    with ThreadPoolExecutor(workers) as pool:
        joining = [pool.submit(_run, node, join) for node in nodes]
        for master in others:  # etcd takes one learner at a time
            _run(master, f"{join} --control-plane {certificates}")
        for job in joining:
            job.result()


def _boot(cloud: Cloud, name: str, version: str) -> Vm:
    alias = {"ipCidrRange": "/24", "subnetworkRangeName": "pods"}
    metadata = {"startup-script": PREPARE.read_text(), "version": f"v{version}"}
    instance = {
        "name": name,
        "machineType": "e2-standard-4",
        "disks": [{"boot": True, "autoDelete": True, "initializeParams": {"sourceImage": IMAGE}}],
        "networkInterfaces": [{"subnetwork": f"regions/{REGION}/subnetworks/book", "aliasIpRanges": [alias]}],
        "metadata": {"items": [{"key": key, "value": value} for key, value in metadata.items()]},
    }
    cloud.insert(f"zones/{REGION}-a/instances", instance)
    return cloud.vm(name)


def _run(vm: Vm, command: str) -> str:
    eventually(lambda: "startup-script exit status" in vm.serial, f"{vm.name} to be prepared", timeout=300)
    assert "startup-script: prepared" in vm.serial, vm.serial[-3000:]
    return vm.run(command).stdout
