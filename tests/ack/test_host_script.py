"""host/attach.sh on hosts with a real sshd, without the engine."""

import hashlib
import json
import re
import tarfile
from base64 import b64encode
from datetime import datetime, timedelta

import asyncssh
import pytest

from kubeup import pki
from kubeup.ack.fleet import Fleet
from kubeup.ack.machine import Kubelet
from kubeup.ack.roster import Login
from kubeup.errors import NotYet
from tests.ack import samples
from tests.lab.ack import cluster
from tests.lab.ack.cloud import METADATA_URL, POOL_FLAGS, Cloud, package, page, slowly, truncated, xml_error
from tests.lab.ack.hosts import NO_SWAP
from tests.lab.process import eventually
from tests.lab.web import Response

SWAP_ON = {"/lab/swaps": f"{NO_SWAP}/swapfile file 1024 0 -2\n"}
FSTAB = "UUID=1 /srv/swap-data ext4 defaults 0 0\n/swapfile\tnone swap sw 0 0\n# /old none swap sw 0 0\n"
LEFTOVERS = {
    "/etc/kubernetes/manifests/old.yaml": "old",
    "/var/lib/kubelet/pki/old.crt": "old",
    "/var/lib/kubelet/cpu_manager_state": "old",
    "/var/lib/cni/networks/old": "old",
    "/etc/cni/net.d/old.conf": "old",
    "/opt/cni/bin/old": "old",
    "/usr/bin/kubelet": "old",
    "/etc/systemd/system/kubelet.service": "old",
    "/etc/systemd/system/kubelet.service.d/old.conf": "old",
}


@pytest.fixture
def cloud(lab):
    return Cloud(lab, samples.REGION, samples.CLUSTER)


class Attach:
    """One host, with a pasted command."""

    def __init__(self, cloud, files=None):
        self.cloud, self.host = cloud, cloud.add_host(files=files)

    def start(self, host=None, flags="", command=None, endpoints=None, **keys):
        config = samples.config(
            self.host.entry(**host or {}),
            attachCommand=command or self.cloud.attach_command(flags),
            sshPrivateKey=self.cloud.private_key,
            endpoints={"metadata": METADATA_URL} | (endpoints or {}),
            **keys,
        )
        fleet = self.cloud.lab.call(lambda: Fleet(config, "tests"))
        self.machine = fleet.machine("app", Login.of(config.host("app")))
        self.machine.run("stage", stdin=fleet.job("app"))
        self.machine.run("start")
        return self

    def end(self):
        return self.machine.wait(300)

    def run(self, *args, **keys):
        return self.start(*args, **keys).end()

    def succeeds(self, *args, **keys):
        state = self.run(*args, **keys)
        assert (state.code, state.phase) == ("", "joined"), self.host.read("/var/log/ack-deploy.log")
        return self.host

    def fails_untouched(self, code, *args, **keys):
        before, installs = self.host.files(), self.host.installs
        state = self.run(*args, **keys)
        assert state.code == code, self.host.read("/var/log/ack-deploy.log")
        assert self.host.files() == before
        assert self.host.installs == installs
        assert not re.search("swapoff|systemctl stop|crictl|docker|yum", self.host.read("/lab/calls"))
        assert self.host.read("/var/log/ack-deploy-error-code.log") == code
        assert f"error_code:{code}," in self.host.read("/lab/console")
        assert self.cloud.leaks() == []
        return state


def foreign_node():
    ca = pki.new_ca("another")
    identity = pki.client(ca, "system:node:old", ["system:nodes"], timedelta(days=1))
    files = cluster.kubelet_files("https://10.9.9.9:6443", ca["crt"], identity)
    return LEFTOVERS | {f"/{name}": text for name, text in files.items()} | {"/lab/running/kubelet": ""}


def test_the_vendors_script_gets_what_attach_node_gives_it(cloud):
    attach = Attach(cloud, {"/tmp/ack_node_type": "ecs.g7.large", "/lab/daemon": ""})
    attach.host.stand_in("curl")  # notes its arguments, where `leaks` looks
    cloud.node_info = {
        "EniTotalQuantity": "8",
        "EniQuantity": "4",
        "network": "a=b",
        "bootstrap_token": "not it",
    }
    odd = ["--new", "a 'b' \"c\" $(touch /ran) `touch /ran` * \\n"]
    host = attach.succeeds({"extraArgs": odd, "environment": {"ODD": odd[1]}}, "--kube-version 1.2")

    [token], env = cloud.tokens, host.vendor_env
    assert host.vendor_args == ["--openapi-token", token, *POOL_FLAGS.split(), *odd]
    expected = {
        "ROLE": "deploy-nodes",
        "PKG": "pkg",
        "RUN": "run",
        "DEPLOY_DIR": "/root/ack-deploy",
        "GPU_FOUNDED": "0",
        "DISABLE_SWAP": "0",
        "LINGJUN_CONFIG": "/etc/eflo_config/lingjun_config",
        "OS": "AliyunOS",
        "OS_ARCH": "amd64",
        "REGION": "cn-hangzhou",
        "INSTANCE_ID": host.instance,
        "IMAGE_ID": "aliyun_3_x64_20G.vhd",
        "KUBE_VERSION": "1.30.1-aliyun.1",
        "RELEASE_VERSION": "1.30",
        "ALL_ARGS": " ".join(host.vendor_args) + " ",
        "TOKEN": cloud.cluster.bootstrap_token,
        "CLUSTER_DNS": "172.21.0.10",
        "ENDPOINT": f"{cluster.ADDRESS}:6443",
        "APISERVER_LB": cluster.ADDRESS,
        "NETWORK": "a=b",
        "RUNTIME_VERSION": "1.6.36",
        "ENI_TOTAL_QUANTITY": "8",
        "ENI_QUANTITY": "4",
        "ENI_IPV6_ADDRESS_QUANTITY": "",
        "ODD": odd[1],
    }
    assert {name: env.get(name) for name in expected} == expected
    assert all(float(env[f"ACK_ATTACH_START_{clock}TIME"]) > 0 for clock in ("", "MONOTONIC_"))
    assert host.read("/lab/vendor-runs") == "/root/ack-deploy 0022\n"
    assert not host.path("/ran").exists()
    assert cloud.attached() == {host.name}
    assert not any(service == "http" for service, _ in cloud.requests)

    trace = re.findall(r"^(\w+):\d+$", host.read("/var/log/ack-deploy-trace.log"), re.MULTILINE)
    assert trace == ["getNodeInfo", "getKubeVersion", "cleanupEnv", "startAttachNode"]
    assert re.fullmatch(
        rf"\n\[ACK-NODE-INIT-ARGS\] \[[^]]+\] \[{POOL_FLAGS} --new .*\]\n"
        rf"\n\[ACK-NODE-INIT\] \[{samples.CLUSTER}\] \[{host.instance}\] \[elapsed_time:\d+\] "
        r"\[exit_code:0\] \[[^]]+\] "
        r"\[addition_info:imageId:\S+,os:AliyunOS,kubeVersion:1.30.1-aliyun.1,runtime:containerd,runtimeVersion:1.6.36,"
        r"region:cn-hangzhou,instanceType:ecs.g7.large,cpu:4,memory:16Gi,\] \[succeed to execute\]\n",
        host.read("/lab/console"),
    )
    assert re.search(r"kubeadm join --token \w+\.\[secret\]", host.read("/var/log/ack-deploy.log"))
    assert "req_once" not in "".join(host.logs().values())
    assert host.path("/var/log/ack-deploy.log").stat().st_mode & 0o777 == 0o600
    assert "python" not in host.read("/lab/calls")
    assert host.run("grep -rlFf - /run /root /tmp /var", stdin=token, check=False).stdout == ""
    assert cloud.leaks() == []


def test_each_operating_system_and_architecture(cloud):
    attach = Attach(cloud)
    attach.succeeds()
    for release, machine, expected in [
        ('NAME="CentOS Linux"', "x86_64", "CentOS on amd64"),
        ('NAME="Aliyun Linux"', "aarch64", "AliyunOS on arm64"),
        ('NAME="Alibaba Cloud Linux Lifsea"', "arm64", "ContainerOS on arm64"),
        ('NAME="Alibaba Group Enterprise Linux Server"', "sw_64", "AliOS on sw64"),
        ('PRETTY_NAME="Kylin Linux Advanced Server V10 (Lance)"', "x86_64", "KylinV10 on amd64"),
        ('NAME="UnionTech OS Server 20"', "x86_64", "CentOS on amd64"),
        ('NAME="Anolis OS"', "x86_64", "CentOS on amd64"),
        ('NAME="Ubuntu"', "x86_64", "Ubuntu on amd64"),
        ("Red Hat Enterprise Linux release 8.9", "x86_64", "RedHat on amd64"),
    ]:
        attach.host.write("/etc/redhat-release" if "Red Hat" in release else "/etc/os-release", release)
        attach.host.write("/lab/machine", machine)
        assert expected in attach.machine.run("check", stdin=b"env:NODE_TYPE=bmcp\0set:end=true\0")


@pytest.mark.parametrize(
    ("code", "files"),
    [
        ("OSNotCompatible", SWAP_ON | {"/etc/os-release": 'NAME="CentOS Stream"'}),
        ("ArchNotCompatible", {"/lab/machine": "riscv64"}),
        ("ControlPlaneHost", {"/etc/kubernetes/manifests/kube-apiserver.yaml": ""}),
        ("NodeOfAnotherCluster", foreign_node()),
        ("NodeOfAnotherCluster", {"/etc/kubernetes/kubelet.conf": "unreadable"}),
        ("NodeOfAnotherCluster", {"/lab/running/k3s": ""}),
    ],
)
def test_an_unfit_host_is_left_as_it_was(cloud, code, files):
    Attach(cloud, LEFTOVERS | files).fails_untouched(code, {"disableSwap": True})


def test_a_missing_program_is_named(cloud):
    attach = Attach(cloud)
    attach.host.run("rm /usr/bin/openssl")
    assert "openssl" in attach.fails_untouched("MissingTool").message


def absent(key):
    return lambda request, real: page(404) if request.path.endswith(key) else real(request)


@pytest.mark.parametrize(
    ("code", "service", "answer", "says"),
    [
        ("FailedGetRegion", "metadata", page(403), "nodeType"),
        ("FailedGetRegion", "metadata", page(200), "nodeType"),
        ("RegionMismatch", "metadata", Response("cn-beijing"), "cn-beijing"),
        ("FailedInitNode", "metadata", absent("instance-id"), "no instance ID"),
        ("GetNodeInfoFailed", "node_info", Response(""), "holds no token"),
        ("GetNodeInfoFailed", "node_info", xml_error("Denied", 200), "Denied"),
        ("GetNodeInfoFailed", "node_info", Response("token=abc\n", 500), "500"),
        ("GetNodeInfoFailed", "node_info", truncated, "curl"),
        ("FailedDownloadPackage", "package", xml_error("NoSuchKey", 404), "404"),
        ("FailedDownloadPackage", "package", truncated, "curl"),
        ("FailedDownloadPackage", "package", Response(package()[:-40]), "damaged"),
        ("FailedDownloadPackage", "package", Response(cluster.tar({"a": ""}, "w:gz")), "no kubernetes.sh"),
        ("FailedDownloadPackage", "package", Response(package({"../../../etc/x": ""})), "outside"),
        ("FailedDownloadPackage", "package", Response(package({"/etc/x": ""})), "outside"),
        (
            "FailedDownloadPackage",
            "package",
            Response("", 302, {"Location": "http://198.51.100.20/"}),
            "http",
        ),
    ],
)
def test_a_failing_service_leaves_the_host_byte_for_byte_as_it_was(cloud, code, service, answer, says):
    cloud.fault(service, answer)
    attach = Attach(cloud, LEFTOVERS | SWAP_ON | {"/etc/fstab": FSTAB})
    assert says in attach.fails_untouched(code, {"disableSwap": True}).message


def test_a_silent_api_server(cloud):
    cloud.fault("version", Response("", 403))
    attach = Attach(cloud)
    assert "security group" in attach.fails_untouched("FailGetKubeVersion").message
    assert cloud.requests["version", attach.host.address] == 120


def test_an_archive_cannot_write_through_a_link(cloud):
    link = tarfile.TarInfo("out")
    link.type, link.linkname = tarfile.SYMTYPE, "/etc"
    cloud.package = package({"out": link, "out/x": "escaped"})
    Attach(cloud).fails_untouched("FailedDownloadPackage")


@pytest.mark.parametrize(
    ("code", "info"),
    [
        ("WorkerClusterDnsEmpty", {"cluster_dns": None}),
        ("WorkerEndpointInvalid", {"endpoint": None, "internal_endpoint": None}),
    ],
)
def test_node_info_that_lacks_a_value(cloud, code, info):
    cloud.node_info = info
    Attach(cloud).fails_untouched(code)


def test_a_job_without_a_token_or_cut_short(cloud):
    attach = Attach(cloud, SWAP_ON)
    attach.fails_untouched("SwapNotSupport")
    job = b"env:NODE_TYPE=bmcp\0set:deadline=300\0"
    assert attach.machine.call("stage", stdin=job).stderr == "the job is incomplete\n"
    attach.machine.run("stage", stdin=job + b"set:end=true\0")
    attach.machine.run("start")
    assert attach.end().code == "WorkerTokenEmpty"


def test_services_are_verified_and_the_package_can_be_pinned(cloud):
    attach = Attach(cloud)
    assert (
        "allowHttp" in attach.fails_untouched("GetNodeInfoFailed", endpoints={"ca": cloud.cluster.ca}).message
    )
    attach.fails_untouched("FailedDownloadPackage", packageSha256="0" * 64)
    attach.start(clusterCa=cloud.lab.ca_file.read_text())
    eventually(lambda: "certificate" in attach.host.run("cat /run/kubeup-ack/why").stdout, "a refusal")
    attach.machine.run("halt")
    assert cloud.requests["version", attach.host.address] == 1  # that of the run before
    attach.machine.run("look")
    attach.succeeds(packageSha256=hashlib.sha256(cloud.package).hexdigest(), clusterCa=cloud.cluster.ca)


def test_passing_trouble_is_retried(cloud):
    for service in ("node_info", "version", "package"):
        cloud.fault(service, Response("", 503), times=2)
    cloud.fault("metadata", slowly(2.1), times=1)
    assert "region-idMetaSlow0T" in Attach(cloud).succeeds().read("/var/log/ack-deploy-trace.log")


@pytest.mark.parametrize("mode", ["hardened", "legacy"])
def test_metadata_modes(cloud, mode):
    attach = Attach(cloud)
    attach.host.metadata = mode
    proxy = {"http_proxy": "http://127.0.0.1:1"}
    assert attach.succeeds({"environment": proxy}).vendor_env["INSTANCE_ID"] == attach.host.instance


def test_a_bootstrap_token_with_a_named_api_server_on_another_port(cloud):
    cloud.cluster.pretty = False
    flags = (
        f"--token {cloud.cluster.bootstrap_token} --endpoint {cluster.NAME}:8443 --cluster-dns 172.21.0.10"
    )
    host = Attach(cloud, {"/etc/os-release": "Ubuntu"}).succeeds(
        command=f"curl {samples.URL} | bash -s -- {flags}"
    )
    found = [host.vendor_env[name] for name in ("APISERVER_LB", "KUBE_VERSION", "PKG_MGR")]
    assert found == [cluster.NAME, "1.30.1-aliyun.1", "deb"]
    assert {service for service, _ in cloud.requests} == {"metadata", "version", "package"}
    assert "rpm" not in host.read("/lab/calls")
    assert cloud.leaks() == []


def test_a_preset_version_and_a_beta_package(cloud):
    host = Attach(cloud, {"/lab/machine": "aarch64"}).succeeds(
        {"environment": {"KUBE_VERSION": "1.30.7"}}, "--beta-version beta1"
    )
    assert host.vendor_env["RELEASE_VERSION"] == "1.30"
    assert cloud.package_paths == ["/beta1/public/pkg/run/run-1.30-linux-arm64.tar.gz"]
    assert not cloud.requests["version", host.address]


def test_private_cloud_over_http(cloud):
    host = Attach(cloud, {"/lab/systemd": "systemd-219-30.el7"}).succeeds(
        privateCloud=samples.PRIVATE_CLOUD | {"fileServer": f"http://{cloud.bucket}"},
        endpoints={"openapi": "http://cs-anony.cn-hangzhou.aliyuncs.com", "allowHttp": True},
    )
    assert cloud.package_paths == ["/static/k8s/private/pkg/run/run-1.30-linux-amd64.tar.gz"]
    assert cloud.requests["http", host.address] == 3
    assert "yum" not in host.read("/lab/calls")


@pytest.mark.parametrize("kind", ["lingjun", "bmcp"])
def test_nodes_without_a_metadata_service(cloud, kind):
    attach = Attach(cloud)
    instance = attach.host.instance
    host = attach.succeeds(
        {"nodeType": kind, "instanceId": instance, "instanceType": "efg1", "instanceMetadata": "a=b"}
    )
    assert not cloud.requests["metadata", host.address]
    assert (host.vendor_env["NODE_TYPE"], host.vendor_env["REGION"]) == (kind, "cn-hangzhou")
    file = (
        f"region-id=cn-hangzhou\ninstance-id={instance}\nzone-id=cn-hangzhou-lingjun\n"
        "instance/instance-type=efg1\ninstance/meta-data=a=b\n"
    )
    assert host.read("/etc/lingjun_metadata") == (file if kind == "lingjun" else "")


def test_only_swap_entries_leave_fstab_and_they_return(cloud):
    attach = Attach(cloud, SWAP_ON | {"/etc/fstab": FSTAB, "/lab/swap-sticks": ""})
    assert attach.run(flags="--disable-swap").code == "SwapNotSupport"
    attach.host.path("/lab/swap-sticks").unlink()
    host = attach.succeeds({"disableSwap": True})
    assert host.read("/etc/fstab") == FSTAB.replace("/swapfile", "#kubeup-swap# /swapfile")
    [backup] = host.path("/var/lib/kubeup-ack-backup").glob("*/etc/fstab")
    assert backup.read_text() == FSTAB
    attach.machine.run("clean")
    assert host.read("/etc/fstab") == FSTAB


@pytest.mark.parametrize(
    ("installed", "updated"),
    [("systemd-219-62.el7_6.9.x86_64", True), ("systemd-219-100.el7", False), ("", False)],
)
def test_systemd_versions_compare_as_numbers(cloud, installed, updated):
    host = Attach(cloud, {"/lab/systemd": installed}).succeeds()
    assert ("yum update -y systemd" in host.read("/lab/calls")) == updated
    assert ("yumCleanDone" in host.read("/var/log/ack-deploy-trace.log")) == updated


def test_a_failing_yum(cloud):
    state = Attach(cloud, {"/lab/systemd": "systemd-208-1.el7", "/lab/yum-fails": ""}).run()
    assert (state.stage, state.code) == ("prepare", "FailedInitNode")


def test_taking_over_stops_kubelet_first_and_keeps_a_backup(cloud):
    files = foreign_node()
    host = Attach(cloud, files).succeeds({"takeOver": True})
    stops = re.findall("systemctl stop kubelet|crictl rmp|docker stop", host.read("/lab/calls"))
    assert stops == ["systemctl stop kubelet", "crictl rmp", "docker stop"]
    assert [path for path in LEFTOVERS if host.read(path) == "old"] == []
    [backup] = host.path("/var/lib/kubeup-ack-backup").iterdir()
    for path in ("/etc/kubernetes/kubelet.conf", "/var/lib/kubelet/pki/old.crt"):
        assert (backup / path[1:]).read_text() == files[path]


@pytest.mark.parametrize(
    "image", [{"/etc/image-id": "ACK-Optimized-OS"}, {"/etc/os-release": "Alibaba Cloud Linux Lifsea"}]
)
def test_an_image_with_kubelet_built_in_keeps_it(cloud, image):
    attach = Attach(cloud, LEFTOVERS | image)
    host = attach.succeeds()
    assert {host.read(path) for path in LEFTOVERS} == {"old"}
    attach.machine.run("clean")
    assert (host.read("/usr/bin/kubelet"), host.read("/etc/kubernetes/kubelet.conf")) == ("old", "")


def test_the_vendors_failure_is_reported_as_json_and_the_next_run_starts_over(cloud):
    attach = Attach(cloud, {"/lab/fail": ""})
    state = attach.run()
    assert (state.stage, state.code, state.message) == (
        "install",
        "FailedInitNode",
        "a command ended with status 7",
    )
    attach.host.write("/lab/fail", "DiskinitError")
    assert attach.run().code == "DiskinitError"
    report = json.loads(attach.host.read("/var/log/ack-deploy-error-output.log"))
    assert (report["reason"], report["message"]) == ("DiskinitError", 'no "data" disk\\ for [secret]')
    assert datetime.fromisoformat(report["timestamp"]).tzinfo
    assert re.search(r"\[exit_code:7\] .* \[exit msg: .*\\n.*\]\n$", attach.host.read("/lab/console"))
    assert cloud.leaks() == []
    attach.host.path("/lab/fail").unlink()
    assert list(attach.succeeds().path("/var/log").glob("*error*")) == []


def test_a_rerun_resumes_at_the_callback_and_then_does_nothing(cloud):
    cloud.fault("callback", Response("", 500))
    attach = Attach(cloud)
    assert attach.run().code == "CallbackFail"
    cloud.mend()
    installed_with = attach.machine.look().settings
    host = attach.succeeds({"taints": ["too:NoSchedule"]})
    assert attach.machine.look().settings == installed_with
    files = host.files()
    attach.succeeds()
    assert (host.installs, cloud.requests["callback", host.address], host.files()) == (1, 2, files)
    assert cloud.attached() == {host.name}


def test_a_node_that_attach_node_joined_is_adopted(cloud):
    attach = Attach(cloud)
    for name, text in cloud.cluster.register(attach.host).items():
        attach.host.write(f"/{name}", text)
    cloud.fault("kube", Response("", 503))
    attach.fails_untouched("NodeStateUnknown")
    cloud.mend()
    assert attach.succeeds().installs == 0


def test_a_kubelet_talks_only_to_the_server_that_its_ca_names(cloud):
    attach = Attach(cloud)
    host = attach.succeeds()
    kubeconfig, kubelet = host.read("/etc/kubernetes/kubelet.conf"), Kubelet(attach.machine)
    host.write("/etc/kubernetes/kubelet.conf", kubeconfig.replace(cluster.ADDRESS, cluster.NAME))
    assert kubelet.node()["metadata"]["name"] == cloud.cluster.name_of(host)
    host.write("/etc/hosts", f"{cluster.ADDRESS} impostor\n")
    other_ca = b64encode(cloud.lab.ca_file.read_bytes()).decode()
    for wrong in (
        kubeconfig.replace(cluster.ADDRESS, "impostor"),
        re.sub("data: .*", f"data: {other_ca}", kubeconfig),
    ):
        host.write("/etc/kubernetes/kubelet.conf", wrong)
        with pytest.raises(NotYet, match="verify failed"):
            kubelet.node()


def test_our_node_of_another_cluster_and_a_copy_of_its_disk_are_refused(cloud):
    attach = Attach(cloud)
    attach.succeeds().write("/lab/calls")
    attach.fails_untouched("NodeOfAnotherCluster", clusterId="c999")
    attach.host.instance = "i-copy"
    assert "disk" in attach.fails_untouched("NodeOfAnotherCluster").message


def test_the_work_holds_a_lock_and_outlives_its_connection(cloud):
    attach = Attach(cloud)
    attach.host.hold("before-join")
    attach.start().host.await_hold("before-join")
    attach.host.drop_ssh()
    assert attach.start().machine.look().running
    attach.host.release("before-join")
    assert (attach.end().phase, attach.host.installs) == ("joined", 1)


def test_a_command_may_end_before_its_input_is_sent(cloud, monkeypatch):
    attach = Attach(cloud)
    attach.succeeds()
    create = asyncssh.SSHClientConnection.create_process

    async def late(*args, **options):
        process = await create(*args, **options)
        await process.wait_closed()
        return process

    monkeypatch.setattr(asyncssh.SSHClientConnection, "create_process", late)
    assert attach.machine.look().phase == "joined"


def test_the_deadline_ends_the_vendors_script(cloud):
    attach = Attach(cloud)
    attach.host.hold("before-join")
    assert attach.run(attachTimeout=2).code == "DeadlineExceeded"
    assert "kubernetes.sh" not in attach.host.run("cat /proc/[0-9]*/cmdline", check=False).stdout


def test_an_install_that_was_cut_off_after_the_join_is_not_wiped(cloud):
    attach = Attach(cloud)
    attach.host.hold("after-join")
    attach.start().host.await_hold("after-join")
    attach.machine.run("halt")
    assert attach.succeeds().installs == 1
    assert cloud.attached() == {attach.host.name}
