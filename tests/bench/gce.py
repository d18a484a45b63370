"""GCE: time to a Ready cluster, the cost of a preview, and how both grow."""

import json
import time
from datetime import datetime

from tests.bench.gce_baselines import by_the_book
from tests.bench.gce_baselines.plain_program import plain_program
from tests.lab import gce, tools
from tests.lab.gce.hollow import HollowNodes
from tests.lab.lab import Lab
from tests.lab.process import eventually

MASTERS, WORKERS, VERSION = 3, 2, tools.KUBERNETES_VERSIONS[0]
RECORD_PEAK = """
import atexit, pathlib, resource
peak = lambda: str(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
atexit.register(lambda: pathlib.Path("peak").write_text(peak()))
"""


def _seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def _boot_to_ready(cloud):
    """Read afterwards from the Nodes' own timestamps, since polling would slow what it measures."""
    master = next(vm for vm in cloud.vms() if vm.name.endswith("master-0"))
    kubeconfig = cloud.lab.dir / "admin.conf"
    kubeconfig.write_text(master.run("cat /etc/kubernetes/admin.conf").stdout)
    kubectl = ["nsenter", f"--net=/run/netns/{master.link}", "kubectl", f"--kubeconfig={kubeconfig}"]

    def all_ready():
        nodes = cloud.lab.run(*kubectl, "get", "nodes", "--output=json").json()["items"]
        times = [
            max(node["metadata"]["creationTimestamp"], condition["lastTransitionTime"])
            for node in nodes
            for condition in node["status"].get("conditions", [])
            if (condition["type"], condition["status"]) == ("Ready", "True")
        ]
        return len(times) == MASTERS + WORKERS and max(times)

    last = datetime.fromisoformat(eventually(all_ready, "every node to be Ready", interval=2)).timestamp()
    first_boot = time.time() - (time.monotonic() - cloud.first_boot())
    return last + 0.5 - first_boot  # the timestamps are cut to whole seconds


def ready():
    with Lab() as lab:
        cloud = lab.use("gce-ha", {"kubernetes": VERSION, "pools": {"default": {"size": WORKERS}}})
        lab.up()
        ours = _boot_to_ready(cloud)
    with Lab() as lab:
        by_the_book.bring_up(cloud := gce.cloud_of(lab), VERSION, MASTERS, WORKERS)
        return ours, _boot_to_ready(cloud)


def preview():
    """Both programs preview the same deployed stack, and find nothing to change."""
    with Lab() as lab:
        cloud = lab.use("gce-ha")
        HollowNodes(cloud)
        lab.up()
        for vm in cloud.vms():  # a preview never asks them, and they would take processor time
            cloud.power_off(vm)
        plain = lab.checkout("plain")
        (plain / "__main__.py").write_text(plain_program(lab.state(show_secrets=True)))
        assert lab.changes() == lab.changes(cwd=plain) == {}
        ours, baseline = (
            _seconds(lambda at=at: lab.pulumi("preview", cwd=at)) for at in (lab.project, plain)
        )
        return ours, baseline


def scale(machines):
    """One real master. The other machines are VMs of the lab's API with hollow Nodes."""
    with Lab() as lab:
        settings = {"network": {"pods": "10.244.0.0/14"}, "pools": {"default": {"size": machines - 1}}}
        HollowNodes(lab.use("gce-dev", settings))
        lab.write_program(RECORD_PEAK + (lab.project / "__main__.py").read_text())
        lab.up()
        figures = {"preview": _seconds(lambda: lab.pulumi("preview")), "no-op up": _seconds(lab.up)}
        figures["peak MB"] = int((lab.project / "peak").read_text()) / 1024
        figures["state bytes"] = len(json.dumps(lab.state()))
        lab.configure({"pools": {"default": {"size": machines}}})
        return figures | {
            "one-node edit": _seconds(lab.up),
            "check": _seconds(lambda: lab.kubeup("check", str(lab.stack_file()))),
            "status": _seconds(lambda: lab.kubeup("status")),
            "destroy": _seconds(lab.destroy),
        }


PAIRS = {"gce-ready": ready, "gce-preview": preview}
