"""Hosts whose install takes 20 s, against a plain program with one waiting remote Command a host."""

import json
import time

from tests.lab.ack import entries, new_stack
from tests.lab.ack.cloud import METADATA_URL
from tests.lab.lab import Lab

HOSTS, INSTALL_SECONDS = 40, 20
# What attach_node.sh does on the way to the same joined node, with none of its checks.
ATTACH = """
set -euo pipefail
id=$(curl -fsS {metadata}/latest/meta-data/instance-id)
service=https://cs-anony-vpc.{region}.aliyuncs.com
info=$(curl -fsS -H "Date: $(date -R)" $service/token/{token}/instance/$id/node_info)
value() {{ sed -n "s/^$1=//p" <<< "$info"; }}
export TOKEN=$(value token) ENDPOINT=$(value internal_endpoint)
mkdir -p /root/ack-deploy && cd /root/ack-deploy
curl -fsS https://{bucket}/public/pkg/run/run-1.30-linux-amd64.tar.gz | tar -xz
pkg/run/1.30/bin/kubernetes.sh --openapi-token {token} < /dev/null > /dev/null
curl -fsS --data '' -H "Date: $(date -R)" "$(value callback_url)"
"""
BASELINE = """
import json
import pulumi
from pulumi_command import remote

given = json.load(open("given.json"))
for name, host in given["hosts"].items():
    login = remote.ConnectionArgs(host=host["address"], host_key=host["hostKey"], private_key=given["key"])
    remote.Command(name, connection=login, create="bash -s", stdin=pulumi.Output.secret(given["script"]))
"""
PEAK_MEMORY = """
import atexit, pathlib, resource
from kubeup.program import run

peak = lambda: str(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
atexit.register(lambda: pathlib.Path("peak-kb").write_text(peak()))
run()
"""


def _seconds(action, *args):
    start = time.perf_counter()
    action(*args)
    return time.perf_counter() - start


def _up(plain):
    with Lab() as lab:
        cloud = new_stack(lab)
        hosts = cloud.add_hosts(HOSTS, {"/lab/install-seconds": str(INSTALL_SECONDS)})
        if plain:
            cloud.attach_command()
            [token] = cloud.tokens
            script = ATTACH.format(
                metadata=METADATA_URL, region=cloud.region, token=token, bucket=cloud.bucket
            )
            given = entries(*hosts) | {"key": cloud.private_key, "script": script}
            (lab.project / "given.json").write_text(json.dumps(given))
            lab.write_program(BASELINE)
        else:
            lab.configure(entries(*hosts))
        seconds = _seconds(lab.up)
        assert len(cloud.attached()) == HOSTS
        return seconds


def scale(machines):
    with Lab() as lab:
        cloud = new_stack(lab)
        hosts = entries(*cloud.add_hosts(machines))
        lab.configure(hosts)
        lab.write_program(PEAK_MEMORY)
        figures = {"first_up_s": _seconds(lab.up)}
        assert len(cloud.attached()) == machines
        figures["state_bytes"] = next(lab.backend.glob(".pulumi/stacks/*/ack.json")).stat().st_size
        figures["preview_s"] = _seconds(lab.pulumi, "preview")
        figures["noop_up_s"] = _seconds(lab.up)
        figures["peak_mb"] = int((lab.project / "peak-kb").read_text()) / 1024
        hosts["hosts"]["host0"]["labels"] = {"edited": "yes"}
        lab.configure(hosts)
        figures["edit_s"] = _seconds(lab.up)
        figures["check_s"] = _seconds(lab.kubeup, "check", lab.stack_file())
        figures["status_s"] = _seconds(lab.kubeup, "status")
        figures["destroy_s"] = _seconds(lab.destroy)
        assert not cloud.cluster.nodes
        return figures


PAIRS = {"ack-up": lambda: (_up(plain=False), _up(plain=True))}
