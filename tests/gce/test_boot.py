import json
import subprocess

import pytest

from kubeup.gce import boot, keys
from tests.gce.examples import CLOUD, config, master_cloud
from tests.lab import tools

POOL = {"web": {"size": 1, "labels": {"tier": "web"}, "taints": ["a=b:NoSchedule", "c:NoExecute"]}}


@pytest.mark.parametrize("version", ["1.33.4", "1.34.3"])
def test_real_kubeadm_accepts_the_documents(version, tmp_path):
    cluster = config(kubernetes=version, pools=POOL, masters={"count": 3})
    master = boot.master_settings(cluster, 1, CLOUD, master_cloud(3), {})
    for settings in master, boot.node_settings(cluster, "web", CLOUD, {}):
        file = tmp_path / "kubeadm.yaml"
        text = "\n---\n".join(map(json.dumps, settings["kubeadm"]))
        file.write_text(text.replace("/run/kubeup/discovery.conf", str(file)))  # it must exist
        argv = [tools.kubernetes(version) / "kubeadm", "config", "validate", "--config", file]
        done = subprocess.run(argv, capture_output=True, text=True)
        assert (done.returncode, done.stdout.strip()) == (0, "ok"), done.stderr


@pytest.mark.parametrize("role", ["master", "node"])
def test_the_script_is_one_sound_file_that_fits_in_metadata(role):
    script = boot.script(role, "http://192.0.2.1")
    subprocess.run(["shellcheck", "--severity=warning", "-"], input=script, text=True, check=True)
    assert "\nsource " not in script
    assert len(script) < 256 * 1024


def test_digests_are_pinned_because_a_change_would_replace_users_machines():
    cluster = config(pools=POOL)
    assert boot.pool_digest(cluster, "web", {}) == "601cfd09888ab580"
    assert boot.master_digest(cluster, {}) == "95a8243e51aecc37"


def test_keys_survive_export_as_windows_saves_it():
    made = keys.generate()
    assert keys.parse(json.dumps(made, indent=2).replace("\n", "\r\n")) == made


def test_keys_that_do_not_match_are_refused_without_being_quoted():
    made = keys.generate()
    made["ca"]["key"] = made["etcdCa"]["key"]
    with pytest.raises(ValueError, match="not a GCE cluster's keys") as refusal:
        keys.parse(json.dumps(made))
    assert "PRIVATE" not in str(refusal.value)
