"""`kubeup status`, `ssh` and `check --online` on an ACK stack."""

from tests.lab.ack import entries
from tests.lab.ack.hosts import NO_SWAP
from tests.lab.ack.openapi import error


def test_status_shows_drift_and_reconcile_undoes_it(lab, cloud):
    relabelled, removed, stopped = hosts = cloud.add_hosts(3)
    lab.configure(entries(*hosts, labels={"a": "b"}, taints=["t:NoSchedule"]))
    lab.up()

    cloud.cluster.node_of(relabelled)["metadata"]["labels"]["a"] = "c"
    cloud.cluster.forget(removed)
    stopped.path("/lab/running/kubelet").unlink()
    found = lab.kubeup("status", "--json", check=False)
    assert found.returncode == 1
    assert [(machine["problems"], machine["drift"]) for machine in found.json()["machines"]] == [
        ([], ["label a differs"]),
        ([], ["its node was removed from the cluster"]),
        (["not Ready"], []),
    ]

    lab.configure({"reconcile": "1"})
    lab.up()
    assert "kubelet 1.30.1-aliyun.1, containerd 1.6.36" in lab.kubeup("status").stdout
    assert [host.installs for host in hosts] == [1, 2, 1]

    stopped.power_off()
    cloud.cluster.node_of(removed)["spec"] = {"unschedulable": True}
    _, tampered, off = lab.kubeup("status", "--json", check=False).json()["machines"]
    assert tampered["problems"] == ["cordoned"]
    assert "kubectl taint node" in tampered["drift"][0]
    assert "does not answer SSH" in off["problems"][0]


def test_ssh_goes_through_the_bastion_and_checks_the_host_key(lab, cloud):
    bastion, host = cloud.add_hosts(2)
    lab.run(*f"ip rule add iif lo to {host.address} ipproto tcp dport 22 prohibit".split())
    lab.configure(entries(host, user="ops") | {"bastion": bastion.entry()})
    lab.up()
    result = lab.kubeup("ssh", host.name, "echo $USER at $HOSTNAME; exit 3", check=False)
    assert (result.returncode, result.stdout) == (3, f"ops at {host.name}\n")
    assert not list((lab.dir / "tmp").glob("kubeup-ssh-*"))
    assert f"did you mean {host.name}?" in lab.kubeup("ssh", "host", check=False).stderr
    host.new_host_key()  # sshd reads it for each connection
    assert "Host key verification failed" in lab.kubeup("ssh", host.name, "true", check=False).stderr


def test_check_online_gives_each_fix_and_changes_nothing(lab, cloud):
    good, swapping, debian = hosts = cloud.add_hosts(3)
    swapping.write("/lab/swaps", f"{NO_SWAP}/swapfile file 1 0 -2\n")
    debian.write("/etc/os-release", 'PRETTY_NAME="Debian 12"')
    before = [(host.files(), host.logs().keys()) for host in hosts]
    cloud.fault("DescribeClusterNodes", error(403, "StatusForbidden"), times=1)
    lab.configure(entries(*hosts))
    result = lab.kubeup("check", "--online", lab.stack_file(), check=False)
    assert result.returncode
    for text in (
        "fix: check clusterId, nodePoolId, and the RAM permission cs:DescribeClusterNodes",
        f"ok    {good.name}: {good.instance}, AliyunOS on amd64, not yet a node",
        "fix: turn it off, or set disableSwap: true",
        "OSNotCompatible",
    ):
        assert text in result.stderr
    assert [(host.files(), host.logs().keys()) for host in hosts] == before
    lab.configure(entries(good))
    assert "has 0 nodes" in lab.kubeup("check", "--online", lab.stack_file()).stderr
