"""What an edit of each key makes the real engine do. Nothing is ever replaced."""

import json

from kubeup import pki
from kubeup.ack.config import AckConfig, Bastion, Endpoints, Host, PrivateCloud
from kubeup.config.explain import keys_of
from tests.ack.samples import COMMAND, OTHER_HOST, OTHER_KEY, PRIVATE_CLOUD
from tests.ack.test_nodes import fails
from tests.lab.ack import entries

CA = pki.new_ca("any")["crt"]
STEPS = {"hosts": "update", "nodes": "update"}
LOGIN = STEPS | {"attach-app": "update"}
GUARDED = STEPS | {"guard": "update"}
PRIVATE = {"privateCloud": PRIVATE_CLOUD, "endpoints.openapi": "https://cs.example"}

# key: (value, what the engine does, other keys that it needs)
EDITS = {
    "name": ("other", GUARDED),
    "region": ("cn-beijing", GUARDED),
    "clusterId": ("c999", GUARDED),
    "reconcile": ("1", STEPS),
    "nodePoolId": ("np999", STEPS),
    "attachCommand": (COMMAND, STEPS),
    "hosts": ({"new": OTHER_HOST}, STEPS | {"attach-new": "create", "attach-app": "delete"}),
    "defaults": ({"labels": {"a": "b"}}, STEPS),
    "sshPrivateKey": ("another", LOGIN),
    "sshPrivateKeyPassphrase": ("x", LOGIN),
    "sshPassword": ("x", LOGIN),
    "packageSha256": (["0" * 64], STEPS),
    "clusterCa": (CA, STEPS),
    "allowRejoin": (True, STEPS),
    "maxUnavailable": (2, STEPS),
    "drain": (False, STEPS),
    **{f"{wait}Timeout": (5, STEPS) for wait in ("connect", "attach", "ready", "drain")},
    **{
        f"endpoints.{key}": ("https://x.example", STEPS) for key in ("api", "openapi", "packages", "metadata")
    },
    "endpoints.ca": (CA, STEPS),
    "endpoints.allowHttp": (True, STEPS),
    **{f"privateCloud.{key}": ("xx", STEPS, PRIVATE) for key in keys_of(PrivateCloud)},
    "privateCloud.fileServer": ("https://x.example", STEPS, PRIVATE),
    "bastion.address": ("jump.example", LOGIN),
    "bastion.hostKey": (OTHER_KEY, LOGIN),
    "bastion.port": (2222, LOGIN),
    **{f"bastion.{key}": ("x", LOGIN) for key in ("user", "privateKey", "password")},
    "bastion.privateKeyPassphrase": ("x", STEPS),  # unused without a key of its own
    "hosts.app.address": ("app.example", LOGIN),
    "hosts.app.hostKey": (OTHER_KEY, LOGIN),
    "hosts.app.user": ("ops", LOGIN),
    "hosts.app.port": (2222, LOGIN),
    "hosts.app.labels": ({"a": "b"}, STEPS),
    "hosts.app.taints": (["a:NoSchedule"], STEPS),
    "hosts.app.runtime": ("docker", STEPS),
    "hosts.app.ipStack": ("dual", STEPS),
    "hosts.app.nodeConfig": ({"a": 1}, STEPS),
    "hosts.app.nodeType": ("bmcp", STEPS, {"hosts.app.instanceId": "i-1"}),
    "hosts.app.instanceId": ("i-1", STEPS, {"hosts.app.nodeType": "bmcp"}),
    "hosts.app.extraArgs": (["--x"], STEPS),
    "hosts.app.environment": ({"A": "b"}, STEPS),
    **{
        f"hosts.app.{k}": ("x", STEPS)
        for k in ("runtimeVersion", "nodeNameMode", "instanceType", "instanceMetadata")
    },
    **{f"hosts.app.{key}": (True, STEPS) for key in ("disableSwap", "formatDisk", "takeOver")},
    "": (None, {}),
}
PROGRAM = """
import json
from kubeup import AckConfig, AckNodes

for name, settings in json.load(open("given.json")).items():
    AckNodes(name, AckConfig.model_validate(settings))
"""


def edited(settings, key, value, _, also=None):
    result = json.loads(json.dumps(settings))
    for path, item in ((also or {}) | ({key: value} if key else {})).items():
        *parents, last = path.split(".")
        target = result
        for parent in parents:
            target = target[parent]
        target[last] = json.loads(json.dumps(item))
    return result


def test_the_table_has_every_key():
    nested = {"endpoints": Endpoints, "privateCloud": PrivateCloud, "bastion": Bastion, "hosts.app": Host}
    keys = {f"{prefix}.{key}" for prefix, model in nested.items() for key in keys_of(model)}
    assert set(EDITS) - {""} == keys | set(keys_of(AckConfig)) - set(nested)


def test_each_edit(lab, cloud):
    """One component is brought up, its state is copied once for each edit, and one preview shows them all."""
    bastion, host = cloud.add_hosts(2)
    settings = lab.config() | {"name": "test", "hosts": {"app": host.entry()}, "bastion": bastion.entry()}
    del settings["topology"]
    given = lab.project / "given.json"
    lab.write_program(PROGRAM)
    given.write_text(json.dumps({"original": settings}))
    lab.up()

    names = {f"edit{number}": key for number, key in enumerate(EDITS)}
    export = lab.pulumi("stack", "export", "--show-secrets").json()
    resources = export["deployment"]["resources"]
    own = [resource for resource in resources if "original" in resource["urn"]]
    copies = [copy for name in names for copy in json.loads(json.dumps(own).replace("original", name))]
    export["deployment"]["resources"] = [resource for resource in resources if resource not in own] + copies
    lab.pulumi("stack", "import", stdin=json.dumps(export))
    given.write_text(json.dumps({name: edited(settings, key, *EDITS[key]) for name, key in names.items()}))

    found = {key: {} for key in EDITS}
    for label, operation in lab.changes().items():
        name, _, resource = label.partition(":")[2].partition("-")
        found[names[name]][resource] = operation
    assert found == {key: edit[1] for key, edit in EDITS.items()}


def test_moving_to_another_cluster_is_refused_first(lab, cloud):
    host = cloud.add_host()
    lab.configure(entries(host))
    lab.up()
    lab.configure({"clusterId": "c999", "region": "cn-beijing", "name": "other", "hosts": {}})
    fails(lab, "kubeup:clusterId: was c0123", "kubeup:region: was cn-hangzhou", "kubeup:name: cannot change")
    assert cloud.attached() == {host.name}
