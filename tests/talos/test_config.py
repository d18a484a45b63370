"""Bad input is refused offline, by key; good input in any spelling gives the same settings."""

import copy
import json
from pathlib import Path

import pytest
import yaml

from kubeup.cli.check import checked
from kubeup.config import stackfile
from kubeup.config.load import from_given, load
from kubeup.errors import ConfigError, KubeupError
from kubeup.talos import inputs
from kubeup.talos.validate import offline_renderer
from kubeup.talosctl import cli, documents

EXAMPLE = yaml.safe_load((Path(__file__).parents[2] / "stacks/Pulumi.talos.yaml").read_text())["config"]


def stack(root, changes):
    """The example stack, with values set by dotted path. None removes one."""
    config = copy.deepcopy(EXAMPLE)
    for path, value in changes.items():
        *parents, last = f"kubeup:{path}".split(".")
        target = config
        for parent in parents:
            target = target.setdefault(parent, {})
        target[last] = value
    return stackfile.parse(json.dumps({"config": config}).encode(), "talos", root)


def sysctl(value):
    return {"machine": {"sysctls": {"a.b": value}}}


JSON_PATCH = [{"op": "add", "path": "/machine/sysctls", "value": {"a.b": "1"}}]
HOSTNAME_DOCUMENT = {"apiVersion": "v1alpha1", "kind": "HostnameConfig", "hostname": "x"}
WORKER_VIP = {"apiVersion": "v1alpha1", "kind": "Layer2VIPConfig", "name": "192.0.2.9", "link": "eth0"}


@pytest.mark.parametrize(
    ("changes", "key", "text"),
    [
        ({"nodes.cp2.addresses": ["192.0.2.11/24"]}, "nodes.cp2.addresses", "already used by cp1"),
        (
            {"nodes.cp2.maintenanceAddress": "192.0.2.11"},
            "nodes.cp2.maintenanceAddress",
            "already used by cp1",
        ),
        ({"nodes.worker1.hostname": "cp1"}, "nodes.worker1.hostname", "already used by cp1"),
        ({"nodes": {"w": {"role": "worker", "addresses": ["192.0.2.2/24"]}}}, "nodes", "no control plane"),
        ({"vip": "192.0.2.21"}, "vip", "is the address of worker1"),
        ({"vip": "198.51.100.10"}, "vip", "outside the subnet of cp1"),
        ({"nodes.worker2.bond.links": []}, "nodes.worker2.bond.links", "is empty"),
        ({"nodes.worker2.bond.links": None}, "nodes.worker2.bond.links", "is required"),
        ({"nodes.worker2.interface": "eth0"}, "nodes.worker2.interface", "write bond0"),
        ({"kubernetes": "1.36.0"}, "kubernetes", "use 1.30 to 1.35"),
        ({"talos": "1.7.0"}, "talos", "use 1.8 to 1.14"),
        ({"talos": "1.11.5"}, "configFormat", "cannot read v1.12"),
        ({"configFormat": 1.1}, "configFormat", "with its v"),
        ({"defaults.disk": None}, "nodes.cp1.disk", "is required"),
        ({"defaults.disk": {"serial": "S*"}}, "defaults.disk.serial", "is not exact"),
        ({"defaults.gateway": "198.51.100.1"}, "nodes.cp1.gateway", "is outside 192.0.2.11/24"),
        ({"nodes.cp1.addresses": ["192.0.2.11"]}, "nodes.cp1.addresses[0]", "prefix length"),
        ({"nodes.worker1.addresses": None}, "nodes.worker1.addresses", "maintenanceAddress"),
        ({"endpoint": "https://k8s.example.com"}, "endpoint", "with its port"),
        ({"keys": "certs: {}"}, "keys", "not a whole Talos secrets.yaml"),
        ({"patches": ["absent.yaml"]}, "patches[0]", "absent.yaml cannot be read"),
        ({"patches": ["machine: [\n"]}, "patches[0]", "not valid YAML"),
        ({"patches": ["absent"]}, "patches[0]", "is not a patch"),
        ({"patches": [sysctl("1"), {"machine": {"sysctl": {}}}]}, "patches[1]", "unknown key machine.sysctl"),
        ({"workerPatches": [JSON_PATCH]}, "workerPatches[0]", "multi-document"),
        ({"patches": [{"machine": {"network": {"hostname": "x"}}}]}, "patches[0]", "hostname is already set"),
        (
            {"configFormat": "v1.11", "nodes.cp2.patches": [HOSTNAME_DOCUMENT]},
            "nodes.cp2.patches[0]",
            "(on cp2)",
        ),
        ({"workerPatches": [WORKER_VIP]}, "workerPatches[0]", "gives a worker a VIP"),
        (
            {"patches": [{"machine": {"install": {"diskSelector": {"size": "> 1GB"}}}}]},
            "patches[0]",
            "set `disk`",
        ),
        (
            {"patches": [{"machine": {"install": {"image": "example.com/i:v1.11.0"}}}]},
            "patches[0]",
            "`talos`",
        ),
        (
            {"patches": [{"machine": {"kubelet": {"image": "example.com/k:v1.33.0"}}}]},
            "patches[0]",
            "`kubernetes`",
        ),
    ],
)
def test_bad_input_names_the_key_and_the_fix(tmp_path, changes, key, text):
    with pytest.raises(ConfigError) as refused:
        checked(stack(tmp_path, changes))
    assert any(found == key and text in problem for found, problem in refused.value.mistakes), refused.value


def test_too_many_nodes_are_refused(tmp_path):
    with pytest.raises(ConfigError, match="at most 1,000"):
        load(stack(tmp_path, {"nodes": {f"n{number}": {} for number in range(1001)}}))


@pytest.mark.parametrize("config_format", ["v1.8", "v1.9", "v1.10", "v1.11", "v1.12"])
def test_talosctl_accepts_every_setting_in_every_format(tmp_path, config_format):
    macs = ["00:00:5e:00:53:01", "00:00:5e:00:53:02"]
    vlans = [{"id": 7, "addresses": ["192.0.2.12/24"], "gateway": "192.0.2.1", "mtu": 1400}, {"id": 4094}]
    changes = {
        "configFormat": config_format,
        "defaults.gateway": ["192.0.2.1", "fe80::1"],
        "defaults.labels": {"zone": "1e3"},
        "defaults.taints": ["a=b:NoSchedule"],
        "nodes.cp1": {
            "role": "controlplane",
            "addresses": "2001:db8::11/64, 192.0.2.11/24",
            "interface": macs[0],
        },
        "nodes.cp2": {"role": "controlplane", "interface": "enx00005e005301", "vlans": vlans},
        "nodes.cp3": {
            "role": "controlplane",
            "maintenanceAddress": "192.0.2.13",
            "disk": {"wwid": "naa.5000"},
        },
        "nodes.worker2.bond.links": macs if config_format != "v1.8" else ["eth0", "eth1"],
        "patches": [JSON_PATCH] if config_format != "v1.12" else [],
    }
    renderer = offline_renderer(checked(stack(tmp_path, changes)).config)
    text = documents.dump(renderer.render("cp1"))
    assert 'zone: "1e3"' in text and "fe80::1" in text and "192.0.2.10" in text


def test_spelling_does_not_matter(tmp_path):
    (tmp_path / "p.yaml").write_bytes(b"machine:\n  sysctls: {a.b: '1'}\n")
    clean = load(stack(tmp_path, {"patches": ["p.yaml"]})).config
    (tmp_path / "p.yaml").write_bytes(b"\xef\xbb\xbfmachine:\r\n  sysctls: {a.b: '1'}\r\n")
    typed = {
        "talos": "v1.12.6",
        "configFormat": 1.12,
        "nodes.cp1.role": " ControlPlane",
        "nodes.cp1.addresses": " 192.0.2.11/24 ",
        "defaults.nameservers": "192.0.2.53",
        "nodes.worker2.bond.mode": "802.3AD",
        "nodes.worker2.bond.miimon": "100",
        "patches": ["@p.yaml"],
    }
    assert load(stack(tmp_path, typed)).config == clean


def test_patches_apply_in_the_stated_order(tmp_path):
    def layer(name):
        return {"machine": {"certSANs": [name], "nodeLabels": {"last": name}}}

    changes = {
        "patches": [layer(f"all{n}") for n in range(11)],
        "workerPatches": [layer("role")],
        "nodes.worker1.patches": [layer("node")],
        "defaults.labels": {"last": "settings"},
    }
    renderer = offline_renderer(load(stack(tmp_path, changes)).config)
    first, second = (documents.find(renderer.render(name), "machine") for name in ("worker1", "worker2"))
    assert first["certSANs"] == [*(f"all{n}" for n in range(11)), "role", "node"]
    assert (first["nodeLabels"]["last"], second["nodeLabels"]["last"]) == ("node", "settings")


@pytest.mark.parametrize(
    "patch",
    [
        "machine: {registries: {config: {r: {auth: {passwd: hunter2-hunter2}}}}}",
        "machine: {certSANs: hunter2-hunter2}",
        "machine: {nodeLabels: {a: hunter2-hunter2!}}",
        "machine: {a: hunter2-hunter2: b}",
    ],
)
def test_errors_do_not_quote_a_secret_patch(tmp_path, patch):
    with pytest.raises(ConfigError, match=r"patches\[0\]") as refused:
        checked(stack(tmp_path, {"patches": [{"secret": patch}]}))
    assert "hunter" not in str(refused.value)


def test_a_file_shows_what_it_sets_but_no_password_and_outlives_the_file(tmp_path):
    login = {"registries": {"config": {"r": {"auth": {"password": "hunter2"}}}}}
    (tmp_path / "p.yaml").write_text(yaml.safe_dump({"machine": sysctl("1")["machine"] | login}))
    settings = load(stack(tmp_path, {"patches": ["p.yaml"]}))
    shown = inputs.converge(settings.config)["patches"]
    assert shown["machine.sysctls.a.b"] == "1"
    assert shown["machine.registries.config.r.auth.password"].startswith("(hidden")
    assert "hunter2" not in json.dumps([shown, settings.given()])
    (tmp_path / "p.yaml").unlink()
    assert from_given(settings.given(), tmp_path).understood() == settings.understood()


@pytest.mark.parametrize(("script", "message"), [(None, "not on PATH"), ("echo Tag: v1.7.6", "needs 1.8")])
def test_a_missing_or_old_talosctl_says_where_to_get_one(tmp_path, monkeypatch, script, message):
    if script:
        (tmp_path / "talosctl").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "talosctl").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(cli, "version", cli.version.__wrapped__)
    with pytest.raises(KubeupError, match=f"{message}.*github.com/siderolabs/talos/releases"):
        checked(stack(tmp_path, {}))
