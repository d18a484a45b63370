"""`kubeup import`, of a cluster that is made here the way talos-bootstrap makes one."""

import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubeup.errors import KubeupError
from kubeup.talos import adoption
from tests.lab.process import eventually
from tests.lab.talos import rack_in
from tests.talos.site import keys

CONF = 'BOOTSTRAP_ETCD=false\nCLUSTER_NAME="Old_Town"\nKUBERNETES_API_ENDPOINT="https://192.0.2.10:6443"\nVIP_ADDRESS="192.0.2.10"\n'
BOND = {
    "mode": "802.3ad",
    "lacpRate": "fast",
    "xmitHashPolicy": "layer3+4",
    "miimon": 100,
    "updelay": 0,
    "downdelay": 0,
}
PATCHES = {
    "patch.yaml": "machine:\n  files: [{path: /var/a, op: create, permissions: 0o644, content: hunter2-x}]",
    "patch-controlplane.yaml": "cluster: {allowSchedulingOnControlPlanes: true}\n",
    "patch-worker.yaml": "machine: {network: {nameservers: [192.0.2.54]}}\n",
}


def install_by_hand(lab, folder, name, role, host, **device):
    route = {"network": "0.0.0.0/0", "gateway": "192.0.2.1"}
    interfaces = [{**device, "addresses": [f"192.0.2.{host}/24"], "routes": [route]}]
    network = {"hostname": name, "nameservers": ["192.0.2.53"], "interfaces": interfaces}
    patch = {"machine": {"type": role, "install": {"disk": "/dev/sda"}, "network": network}}
    lab.run(
        *(
            "talosctl",
            "gen",
            "config",
            "Old_Town",
            "https://192.0.2.10:6443",
            "--with-secrets=secrets.yaml",
            "--force",
        ),
        *(
            "--talos-version=v1.10",
            "--kubernetes-version=1.33.4",
            "--install-image=ghcr.io/siderolabs/installer:v1.11.5",
        ),
        *("--config-patch=@patch.yaml", "--config-patch-control-plane=@patch-controlplane.yaml"),
        *("--config-patch-worker=@patch-worker.yaml", f"--config-patch={json.dumps(patch)}"),
        cwd=folder,
    )
    lab.run(
        "talosctl", "apply-config", "--insecure", "-n", f"192.0.2.{host}", "-f", f"{role}.yaml", cwd=folder
    )


def test_the_first_up_after_an_import_reinstalls_reboots_and_bootstraps_nothing(lab):
    rack, folder = rack_in(lab, "192.0.2.0/24"), lab.dir / "old"
    folder.mkdir()
    for name, text in {"cluster.conf": CONF, "secrets.yaml": keys().text, **PATCHES}.items():
        (folder / name).write_text(text, newline="\r\n")
    control_plane, worker = rack.add("192.0.2.11", "192.0.2.21", version="1.11.5")
    install_by_hand(lab, folder, "srv1", "controlplane", 11, interface="eth0", vip={"ip": "192.0.2.10"})
    install_by_hand(
        lab, folder, "srv2", "worker", 21, interface="bond0", bond=BOND | {"interfaces": ["eth0", "eth1"]}
    )
    eventually(lambda: control_plane.stage == "booting" and worker.stage == "running", "the installs")
    lab.run(
        "talosctl",
        "--talosconfig=talosconfig",
        "-e",
        "192.0.2.11",
        "-n",
        "192.0.2.11",
        "bootstrap",
        cwd=folder,
    )
    rack.journal.clear()
    lab.select("adopted")

    (folder / "patch.yaml").write_text("machine: {}")
    refused = lab.kubeup("import", str(folder), check=False)
    assert "would reboot" in refused.output and "machine.files[0]" in refused.output
    (folder / "patch.yaml").write_text(PATCHES["patch.yaml"])

    said = lab.kubeup("import", str(folder)).stdout
    config = lab.config()
    assert (config["name"], config["talos"], config["kubernetes"]) == ("old-town", "1.11.5", "1.33.4")
    assert config["nodes"]["srv2"]["bond"]["lacpRate"] == "fast"
    assert (
        "srv1:" not in said and "srv2: the first `up` will change, live: machine.network.nameservers" in said
    )
    lab.up()
    assert rack.journal == [("srv1", "applied live"), ("srv2", "applied live")]
    assert sorted(worker.config.nameservers) == ["192.0.2.53", "192.0.2.54"]
    assert lab.leaks(["hunter2-x", keys().authority("k8s")["key"]]) == []
    assert "already has resources" in lab.kubeup("import", str(folder), check=False).output


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CONF.replace("\n", "\r\n"),
        "# mine\n" + CONF.replace('"', "'").replace("=", " = "),
        CONF.replace('"', "").replace("\n", "  # note\n").replace("VIP_ADDRESS", "export vip_address"),
    ],
)
def test_cluster_conf_as_people_edit_it(text):
    assert adoption.parse_conf(text) == adoption.parse_conf(CONF)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no CLUSTER_NAME and no KUBERNETES_API_ENDPOINT"),
        (CONF + 'CLUSTER_NAME="b"', "line 5: CLUSTER_NAME is set twice"),
        (CONF.replace('Town"', "Town"), "line 2: the quotes"),
        (CONF.replace("false", "maybe"), "BOOTSTRAP_ETCD must be"),
    ],
)
def test_a_broken_cluster_conf_names_the_cause(text, message):
    with pytest.raises(KubeupError, match=message):
        adoption.parse_conf(text)


PIECES = st.sampled_from(
    [*CONF.splitlines(), "CLUSTER_NAME", "=", '"', "'", "\n", "\r", " #", "export ", "$(id)", "\0"]
)


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(PIECES | st.text(max_size=8), max_size=30).map("".join))
def test_any_cluster_conf_is_understood_or_refused(text):
    with contextlib.suppress(KubeupError):
        found = adoption.parse_conf(text)
        assert found["CLUSTER_NAME"] and all(value in text and "\n" not in value for value in found.values())


def test_a_huge_cluster_conf_is_refused_unread(tmp_path):
    with (tmp_path / "cluster.conf").open("wb") as file:
        file.truncate(2**36)
    with pytest.raises(KubeupError, match="over 64 KiB"):
        adoption.adopt(tmp_path, tmp_path, [])
