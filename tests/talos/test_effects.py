"""What a report says of an edit."""

import pytest

from kubeup.config.load import load
from kubeup.talos import effects, rules
from tests.talos.test_config import EXAMPLE, stack, sysctl

NODES = EXAMPLE["kubeup:nodes"]
OTHERS = {name: node for name, node in NODES.items() if name != "worker1"}


def config(root, changes):
    return load(stack(root, changes)).config


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"timeout": 60}, []),
        ({"nodes.cp2.mtu": 9000}, ["cp2: config applied live"]),
        ({"nodes.cp2.patches": [sysctl("1")]}, ["cp2: config applied live"]),
        ({"nodes.cp2.patches": [{"machine": {"env": {"A": "b"}}}]}, ["cp2: config applied, reboot"]),
        ({"nodes": OTHERS}, ["worker1: reset!"]),
        (
            {"nodes": OTHERS | {"web": NODES["worker1"]}},
            ["web: drained and renamed from worker1; config applied live"],
        ),
        ({"nodes": OTHERS | {"web": NODES["worker1"] | {"hostname": "worker1"}}}, []),
        ({"nodes.w": {"role": "worker", "addresses": "192.0.2.9/24"}}, ["w: installed as worker"]),
        ({"talos": "1.12.7"}, [f"{n}: drained and upgraded to Talos 1.12.7, reboot" for n in NODES]),
        ({"kubernetes": "1.35.0"}, ["Kubernetes: upgraded from 1.34.3 to 1.35.0, one node at a time"]),
    ],
)
def test_effects(tmp_path, changes, expected):
    found = effects.effects(config(tmp_path, {}), config(tmp_path, changes))
    assert [f"{e.subject}: {e.text}{'!' * e.loses_data}" for e in found] == expected


def test_refusals(tmp_path):
    changes = {
        "name": "other",
        "talos": "1.14.0",
        "kubernetes": "1.33.0",
        "nodes.worker1.role": "controlplane",
    }
    refused = rules.refusals(rules.facts(config(tmp_path, {})), rules.facts(config(tmp_path, changes)))
    assert [key for key, _ in refused] == ["name", "talos", "kubernetes", "nodes.worker1.role"]


def test_rendered_configs_hold_no_secret(tmp_path):
    shown = effects.rendered(
        config(tmp_path, {"patches": [sysctl("1"), {"secret": "machine: {token: hunter2}"}]})
    )
    assert "machine.sysctls.a.b: 1" in shown["node cp1"] and "192.0.2.11/24" in shown["node cp1"]
    assert "hunter2" not in str(shown)
