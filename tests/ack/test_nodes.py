"""AckNodes under the real engine."""

import json

from tests.lab.ack import entries
from tests.lab.ack.hosts import PASSWORD, key_pair
from tests.lab.process import eventually
from tests.lab.web import Response

NO_CREDENTIALS = {"ALIBABA_CLOUD_ACCESS_KEY_ID": None, "ALIBABA_CLOUD_ACCESS_KEY_SECRET": None}


def fails(lab, *says, action="up", **options):
    result = getattr(lab, action)(check=False, **options)
    assert result.returncode, result.output
    for text in says:
        assert text in result.output
    assert "Traceback" not in result.output


def removed(cloud):
    """Each removal's hosts. All were drained, and none released."""
    removals = list(cloud.api.removals.values())
    assert all(removal.drain and not removal.release for removal in removals)
    return [[cloud.host_of(instance).name for instance in removal.instances] for removal in removals]


def is_clean(host):
    left = (
        "/etc/kubernetes",
        "/usr/bin/kubelet",
        "/var/lib/kubelet/pki",
        "/root/ack-deploy",
        "/var/lib/kubeup-ack",
    )
    return not any(host.path(path).exists() for path in (*left, "/lab/running/kubelet"))


def test_the_example_stack_from_up_to_destroy(lab):
    cloud = lab.use("ack")
    lab.up()
    app, gpu = cloud.hosts.values()
    assert cloud.api.pools == dict.fromkeys([app.instance, gpu.instance], lab.config()["nodePoolId"])
    assert gpu.vendor_args[-4:] == ["--labels", "accelerator=gpu", "--taints", "gpu=true:NoSchedule"]
    assert lab.outputs()["nodes"]["app1"] == {
        "address": "192.0.2.31",
        "instanceId": app.instance,
        "node": "cn-hangzhou.192.0.2.31",
    }
    state = [resource for resource in lab.state(show_secrets=True) if "command:" in resource["type"]]
    assert not any(token in json.dumps(state) for token in cloud.tokens)
    # These names are in users' state.
    steps = {r["urn"].split("::")[-1]: (r["inputs"].get("create"), r["inputs"].get("delete")) for r in state}
    assert steps["cluster-hosts"] == ("kubeup.ack.steps:enrol_hosts", "kubeup.ack.steps:detach_hosts")
    assert steps["cluster-nodes"] == ("kubeup.ack.steps:converge", None)
    assert [r["urn"].split("::", 2)[2] for r in state if "app1" in r["urn"]] == [
        "kubeup:ack:AckNodes$command:remote:Command::cluster-attach-app1"
    ]

    cloud.expire_tokens()
    teammate = lab.checkout("teammate")
    lab.pulumi("stack", "select", "ack", cwd=teammate)
    assert lab.changes(cwd=teammate, env=NO_CREDENTIALS) == {}
    cloud.api.page_limit = 1
    lab.destroy(cwd=teammate)
    assert removed(cloud) == [["app1", "gpu1"]]
    assert (cloud.cluster.nodes, len(cloud.tokens)) == ({}, 1)
    assert is_clean(app) and is_clean(gpu)
    assert cloud.leaks() == []


def test_a_pasted_command_needs_no_credentials(lab, cloud):
    old, kept, new = cloud.add_hosts(3)
    for name in NO_CREDENTIALS:
        del lab.env[name]
    lab.configure(entries(old, kept))
    fails(lab, "no Alibaba Cloud credentials", "or set attachCommand")
    lab.set_secret("attachCommand", json.dumps(cloud.attach_command()) + "\r\n")
    lab.up()

    cloud.expire_tokens()
    lab.configure(entries(kept, new))
    fails(lab, f"{new.name}: stage nodeInfo: GetNodeInfoFailed", "expired", "/var/log/ack-deploy.log")
    assert cloud.attached() == {old.name, kept.name}  # the old one stays until the new one is Ready

    kept.cut_network()  # a new token is no reason to contact it
    cloud.cluster.pods["web"] = cloud.cluster.name_of(old)
    lab.set_secret("attachCommand", cloud.attach_command())
    assert f"{old.name}: left to do in the ACK console: under Nodes, remove {old.instance}" in lab.up().output
    assert cloud.cluster.pods == {}
    assert is_clean(old)
    kept.mend_network()

    cloud.expire_tokens()
    assert f"remove {new.instance}" in lab.destroy().output
    assert is_clean(kept) and is_clean(new)
    assert [host.installs for host in (old, kept, new)] == [1, 1, 1]
    assert lab.leaks(cloud.tokens) == []


def test_a_machine_is_its_instance_whatever_its_name_address_or_key(lab, cloud):
    a, b, c = cloud.add_hosts(3)
    lab.configure({"hosts": {"a": a.entry(), "b": b.entry()}})
    lab.up()

    lab.add_name(a.address, "a.example")
    lab.configure({"hosts": {"a": a.entry(), "twin": a.entry(address="a.example")}})
    fails(lab, f"hosts.twin: is instance {a.instance}, and so is a")

    a.power_off()
    a.address = "10.200.9.9"
    a.new_host_key()
    a.boot()
    lab.configure({"hosts": {"renamed": a.entry(), "a": b.entry()}})
    lab.up()
    assert (removed(cloud), a.installs, b.installs) == ([], 1, 1)

    lab.configure({"hosts": {"renamed": a.entry(), "a": c.entry()}})
    lab.up()
    assert (removed(cloud), cloud.attached()) == ([[b.name]], {a.name, c.name})
    assert is_clean(b)


def test_labels_change_live_and_join_settings_only_by_consent(lab, cloud):
    hosts = cloud.add_hosts(2)
    lab.configure(entries(*hosts, labels={"old": "1", "both": "1"}))
    lab.up()
    labels = cloud.cluster.node_of(hosts[0])["metadata"]["labels"]
    labels["theirs"] = "1"
    lab.configure(entries(*hosts, labels={"both": "2"}))
    lab.up()
    assert labels == {"both": "2", "theirs": "1"}

    lab.configure(entries(*hosts, taints=["a:NoSchedule"]))
    fails(lab, "host0, host1: joined with another", "allowRejoin: true")
    assert [host.installs for host in hosts] == [1, 1]

    ready_at_removal = []
    cloud.fault(
        "RemoveNodePoolNodes", lambda r, real: ready_at_removal.append(len(cloud.attached())) or real(r)
    )
    lab.configure({"allowRejoin": True})
    lab.up()
    assert (removed(cloud), ready_at_removal) == ([["host0"], ["host1"]], [2, 2])
    assert all(cloud.cluster.node_of(host)["spec"]["taints"] for host in hosts)


def test_up_fails_until_every_node_is_ready_and_names_each_cause(lab, cloud):
    good, broken, unready = cloud.add_hosts(3)
    broken.write("/lab/fail", "DiskinitError")
    cloud.cluster.never_ready.add(unready.name)
    lab.configure(entries(good, broken, unready) | {"readyTimeout": 1})
    fails(
        lab,
        f"{broken.name}: stage install: DiskinitError: ",
        f"(log: /var/log/ack-deploy.log on {broken.address})",
        f"{unready.name}: stage ready: NodeNotReady",
    )
    broken.path("/lab/fail").unlink()
    cloud.cluster.never_ready.clear()
    lab.up()
    assert [host.installs for host in (good, broken, unready)] == [1, 2, 1]
    assert len(cloud.attached()) == 3
    assert lab.leaks(cloud.secrets()[:-2]) == []


def test_a_vanished_host_blocks_nothing_and_a_failed_drain_cleans_nothing(lab, cloud):
    gone, reinstalled, kept = cloud.add_hosts(3)
    lab.configure(entries(gone, reinstalled, kept) | {"connectTimeout": 1})
    lab.up()
    gone.power_off()
    reinstalled.power_off()
    reinstalled.new_host_key()
    reinstalled.boot()
    lab.configure(entries(kept))
    assert "If that machine comes back" in lab.up().output
    assert set(cloud.api.pools) == {kept.instance}

    cloud.api.drain_fails = True
    fails(lab, f"{kept.name}: stage remove", "DrainNodeFailed", "drain: false", action="destroy")
    assert cloud.attached() == {kept.name}
    cloud.fault("DescribeClusterNodes", Response({"code": "ErrorClusterNotFound"}, 404))
    cloud.fault("kube", Response("", 503))
    lab.destroy()
    assert is_clean(kept)


def test_destroy_leaves_alone_the_node_that_up_refused(lab, cloud):
    foreign = cloud.add_host(files={"/etc/kubernetes/kubelet.conf": "theirs"})
    ours = cloud.add_host()
    lab.configure(entries(foreign, ours))
    before = foreign.files()
    fails(lab, f"{foreign.name}: stage membership: NodeOfAnotherCluster", "takeOver")
    lab.destroy()
    assert foreign.files() == before
    assert removed(cloud) == [[ours.name]]


def test_one_hosts_login_trouble_is_explained_before_any_host_changes(lab, cloud):
    good, wrong_key, locked, no_sudo, off = hosts = cloud.add_hosts(5)
    off.power_off()
    edits = {wrong_key: {"hostKey": good.host_key}, locked: {"user": "nobody"}, no_sudo: {"user": "guest"}}
    lab.configure(
        {"hosts": {host.name: host.entry(**edits.get(host, {})) for host in hosts}, "connectTimeout": 1}
    )
    fails(
        lab,
        f"ssh-keyscan -t ed25519 -p 22 {wrong_key.address}",
        "does not let nobody in",
        "allow it sudo without a password",
        f"{off.address} port 22 does not answer SSH",
    )
    assert not good.path("/var/log/ack-deploy.log").exists()


def test_a_password_and_sudo_behind_a_bastion_with_its_own_key(lab, cloud):
    private, public = key_pair("open sesame")
    bastion = cloud.add_host(files={"/etc/ssh/authorized_keys": public})
    host = cloud.add_host(
        port=2222, files={"/etc/ssh/authorized_keys": "", "/home/ops/.bashrc": "echo Welcome"}
    )
    lab.run(*f"ip rule add iif lo to {host.address} ipproto tcp dport 2222 prohibit".split())
    login = bastion.entry(
        user="guest", privateKey=private.replace("\n", "\r\n"), privateKeyPassphrase="open sesame"
    )
    lab.configure(entries(host, user="ops") | {"bastion": login, "sshPrivateKey": None})
    lab.set_secret("sshPassword", PASSWORD)
    lab.up()
    assert cloud.attached() == {host.name}
    assert lab.leaks([PASSWORD]) == []
    assert "open sesame" not in json.dumps(lab.state())
    lab.destroy()
    assert is_clean(host)


PROGRAM = """
import json, sys
import pulumi
from pulumi_command import local
from kubeup import AckConfig, AckNodes

shared, hosts = json.load(open("given.json"))
for name, host in hosts.items():
    found = local.Command(f"{name}-address", create=f"echo {host['address']}")
    config = AckConfig(name=name, hosts={"same": {**host, "address": found.stdout}}, **shared)
    pulumi.export(name, AckNodes(name, config).nodes)
assert not [module for module in sys.modules if module.startswith(("pulumi_gcp", "alibabacloud", "asyncssh"))]
"""


def test_twice_in_a_users_program_with_outputs_and_an_agent(lab, cloud):
    first, second = cloud.add_hosts(2)
    socket = lab.dir / "agent"
    lab.env["SSH_AUTH_SOCK"] = str(socket)
    lab.start("ssh-agent", "-D", "-a", socket)
    eventually(socket.exists, "the agent")
    lab.run("ssh-add", "-", stdin=cloud.private_key)
    shared = {key: lab.config()[key] for key in ("region", "clusterId", "nodePoolId", "endpoints")}
    lab.write_program(PROGRAM)

    def declare(**hosts):
        (lab.project / "given.json").write_text(
            json.dumps([shared, {n: h.entry() for n, h in hosts.items()}])
        )

    declare(web=first, batch=second)
    assert lab.changes()["Command:web-attach-same"] == "create"
    lab.up()
    assert {name: nodes["same"]["address"] for name, nodes in lab.outputs().items()} == {
        "web": first.address,
        "batch": second.address,
    }
    declare(web=first, batch=second, third=first)
    fails(lab, "NodeOfAnotherCluster: kubeup/ack/web attached it")
    declare(web=first)
    lab.up()
    assert cloud.attached() == {first.name}
