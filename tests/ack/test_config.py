import re
from pathlib import Path

import pytest
from pydantic import BaseModel

from kubeup.ack import config as models
from kubeup.ack import script
from kubeup.ack.fields import RESERVED_VARIABLES
from kubeup.ack.inputs import config_of, split
from kubeup.ack.roster import Login, Member, Roster
from kubeup.config.load import from_given
from kubeup.errors import ConfigError
from kubeup.step.call import Call
from tests.ack.samples import COMMAND, HOST, KEY, OTHER_HOST, PRIVATE_CLOUD, TOKEN, config, settings
from tests.lab.ack.hosts import key_pair

LINGJUN = {"nodeType": "lingjun"}


def load(host=None, **keys):
    return from_given({"topology": "ack", **settings(host, **keys)}, Path())


@pytest.mark.parametrize(
    ("host", "keys", "key", "says"),
    [
        ({"hostKey": None}, {}, "hosts.app.hostKey", "`ssh-keyscan -t ed25519 192.0.2.31`"),
        (
            {"hostKey": None, "port": 2222},
            {},
            "hosts.app.hostKey",
            "ssh-keyscan -t ed25519 -p 2222 192.0.2.31",
        ),
        ({"hostKey": KEY[:-4]}, {}, "hosts.app.hostKey", "ssh-keyscan"),
        ({"hostKey": "SHA256:abc"}, {}, "hosts.app.hostKey", "ssh-keyscan"),
        ({"hostKey": "ssh-rsa AAAAB3NzaC1yc2EAAAADAQAB"}, {}, "hosts.app.hostKey", "Ed25519 or ECDSA"),
        ({"address": "root@192.0.2.31"}, {}, "hosts.app.address", "their own keys"),
        ({"address": "192.0.2.31:22"}, {}, "hosts.app.address", "their own keys"),
        ({"address": "192.0.2.310"}, {}, "hosts.app.address", "not an IP address"),
        ({"address": "-oProxyCommand=x"}, {}, "hosts.app.address", "not an IP address"),
        ({"user": "a b"}, {}, "hosts.app.user", "user name"),
        ({"labels": {"a b": "c"}}, {}, "hosts.app.labels.a b", "label key"),
        ({"labels": {"a": "$(reboot)"}}, {}, "hosts.app.labels.a", "label value"),
        ({"labels": {"a": "b,c=d"}}, {}, "hosts.app.labels.a", "label value"),
        (
            {"labels": {"node-role.kubernetes.io/x": ""}},
            {},
            "hosts.app.labels.node-role.kubernetes.io/x",
            "itself",
        ),
        ({"taints": ["gpu=true"]}, {}, "hosts.app.taints[0]", "NoSchedule"),
        ({"runtimeVersion": 1.6}, {}, "hosts.app.runtimeVersion", "quotes"),
        ({"instanceMetadata": "a\nb"}, {}, "hosts.app.instanceMetadata", "one line"),
        ({"extraArgs": ["--token", "x"]}, {}, "hosts.app.extraArgs", "attachCommand"),
        ({"extraArgs": ["--runtime"]}, {}, "hosts.app.extraArgs", "no value"),
        ({"environment": {"BASH_ENV": "/x"}}, {}, "hosts.app.environment.BASH_ENV", "sets itself"),
        (LINGJUN | {"instanceType": "efg1"}, {}, "hosts.app.instanceId", "required"),
        (LINGJUN | {"instanceId": "e01-cn-1"}, {}, "hosts.app.instanceType", "required"),
        ({"nodeType": "bmcp"}, {}, "hosts.app.instanceId", "required"),
        ({"instanceId": "i-123"}, {}, "hosts.app.instanceId", "nodeType"),
        ({}, {"attachCommand": f"{COMMAND} --is-bmcp-node true"}, "hosts.app.instanceId", "required"),
        (
            {},
            {"attachCommand": f"{COMMAND} --is-bmcp-node true --instance-id E1"},
            "hosts.app.instanceId",
            "capitals",
        ),
        (
            {"runtime": "docker"},
            {"attachCommand": f"{COMMAND} --runtime containerd"},
            "hosts.app.runtimeVersion",
            "add",
        ),
        *(
            ({}, {"attachCommand": f"{COMMAND} {flag}"}, "hosts.app.formatDisk", flag.split()[0])
            for flag in ("--auto-fdisk", "--ess false", "--disk-device /dev/vdb", "--disk-topology x")
        ),
        ({"extraArgs": ["--auto-fdisk"]}, {}, "hosts.app.formatDisk", "formatDisk: true"),
        ({}, {"attachCommand": f"{COMMAND}; reboot"}, "attachCommand", "shell syntax"),
        ({}, {"attachCommand": COMMAND, "allowRejoin": True}, "allowRejoin", "credentials"),
        (
            {},
            {"hosts": {"a": HOST, "b": OTHER_HOST | {"address": " 192.0.2.31"}}},
            "hosts.b.address",
            "that of a",
        ),
        ({}, {"hosts": {f"h{n}": HOST for n in range(501)}}, "hosts", "up to 500"),
        ({}, {"nodePoolId": None}, "nodePoolId", "required"),
        ({}, {"bastion": {"address": "jump.example"}}, "bastion.hostKey", "ssh-keyscan"),
        ({}, {"endpoints": {"packages": "http://files.example"}}, "endpoints.packages", "allowHttp"),
        ({}, {"endpoints": {"ca": "x"}}, "endpoints.ca", "PEM"),
        ({}, {"privateCloud": PRIVATE_CLOUD}, "endpoints.openapi", "required"),
        ({}, {"packageSha256": "abc"}, "packageSha256[0]", "sha256sum"),
    ],
)
def test_bad_input_gets_one_error_with_the_key_and_the_fix(host, keys, key, says):
    with pytest.raises(ConfigError) as refusal:
        load(host, **keys)
    [(found, text)] = refusal.value.mistakes
    assert found == key
    assert says in text
    assert TOKEN not in text


def test_values_are_read_as_people_type_them():
    typed = {
        "address": " App.Example.COM. ",
        "hostKey": f"# 192.0.2.31:22 SSH-2.0-OpenSSH\r\n192.0.2.31 {KEY} root@app\r\n",
        "port": "2222",
        "runtime": "ContainerD",
        "taints": ["a=b:noschedule"],
    }
    clean = {
        "address": "app.example.com",
        "port": 2222,
        "runtime": "containerd",
        "taints": ["a=b:NoSchedule"],
    }
    assert config(typed, region="CN-Hangzhou ") == config(clean)


def test_a_host_adds_to_the_defaults_and_overrides_them():
    defaults = {
        "user": "ops",
        "disableSwap": True,
        "labels": {"a": "1", "b": "1"},
        "taints": ["t=1:NoSchedule"],
    }
    own = {"disableSwap": False, "labels": {"b": "2"}, "taints": ["t=2:NoSchedule", "u:NoExecute"]}
    host = config(own, defaults=defaults).host("app")
    assert (host.user, host.port, host.disable_swap) == ("ops", 22, False)
    assert (host.labels, host.taints) == ({"a": "1", "b": "2"}, ["t=2:NoSchedule", "u:NoExecute"])


def test_secrets_travel_apart_and_the_step_gets_the_same_config():
    bastion = OTHER_HOST | {"password": "hunter2"}
    before = config(
        {"nodeConfig": {"a": None}}, attachCommand=COMMAND, sshPassword="hunter2", bastion=bastion
    )
    plain, secrets = split(before)
    assert TOKEN not in str(plain)
    assert "hunter2" not in str(plain)
    assert config_of(Call(plain, secrets)).model_dump() == before.model_dump()


def test_masked_settings_can_be_read_back():
    given = load(attachCommand=COMMAND, bastion=OTHER_HOST | {"password": "x"}).given()
    assert from_given(given, Path()).given() == given


def test_every_key_is_described():
    for model in vars(models).values():
        if isinstance(model, type) and issubclass(model, BaseModel):
            assert [name for name, field in model.model_fields.items() if not field.description] == []


def test_no_setting_can_overwrite_a_constant_of_the_host_script():
    code = "".join(file.read_text() for file in Path(script.__file__).with_name("host").glob("*.sh"))
    constants = re.findall(r"^(?:declare -A )?([A-Z_]+)(?:=|$)", code, re.MULTILINE)
    assert len(constants) > 10
    assert [name for name in constants if not RESERVED_VARIABLES.fullmatch(name)] == []


def test_the_roster_of_the_largest_stack_fits_while_every_host_is_replaced():
    def member(n):
        key = key_pair()[1]
        return Member(
            f"worker-pool-{n}", f"i-{key[-20:]}", Login(f"10.0.{n}.1", 22, "root", key), key[-12:], 7
        )

    members = [member(n) for n in range(2 * models.MAX_HOSTS)]
    roster = Roster("project/stack/cluster", 7, members[::2], members[1::2])
    assert Roster.unpacked(roster.packed()) == roster
