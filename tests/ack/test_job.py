"""The vendor script's arguments and variables, as far as they are known before a host is asked."""

import pytest

from kubeup.ack.command import read_flags
from kubeup.ack.flags import flags_for
from kubeup.ack.job import digest, join_settings, variables
from tests.ack.samples import PRIVATE_CLOUD, config

BUCKET = "https://aliacs-k8s-cn-hangzhou.oss-cn-hangzhou-internal.aliyuncs.com"
DEFAULTS = {
    "CLOUD_TYPE": "public",
    "IP_STACK": "ipv4",
    "OPENAPI": "https://cs-anony-vpc.cn-hangzhou.aliyuncs.com",
    "KUBE_REPO_PREFIX": "registry-vpc.cn-hangzhou.aliyuncs.com/acs",
    "PKG_FILE_SERVER": BUCKET,
    "PKG_FILE_SERVER_NO_BETA": BUCKET,
}


def given(command, host=None, **keys):
    stack = config(host, **keys)
    flags = flags_for(stack, stack.host("app"), read_flags(command.split()))
    return " ".join(flags.words()), variables(stack, stack.host("app"), flags)


@pytest.mark.parametrize(
    ("command", "exported"),
    [
        ("--unknown x --cms-enabled --taints a:NoExecute", {}),
        ("--runtime a --runtime b", {"RUNTIME": "b"}),
        ("--runtime-version 1 --docker-version 2", {"RUNTIME_VERSION": "2"}),
        ("--token t --endpoint e --cluster-dns d", {"TOKEN": "t", "ENDPOINT": "e", "CLUSTER_DNS": "d"}),
        ("--openapi-token t --cluster-id c", {"OPENAPI_TOKEN": "t", "CLUSTER_ID": "c"}),
        ("--ip-vlan-enabled true --node-config e30=", {"IPVLAN_ENABLED": "true", "NODE_CONFIG": "e30="}),
        ("--disk-topology t --knode-version 1", {"DISK_TOPOLOGY": "t", "KNODE_VERSION": "1"}),
        ("--node-name-mode nodeip", {"NAME_MODE": "nodeip"}),
        ("--beta-version b", {"BETA_PATH": "/b", "PKG_FILE_SERVER": f"{BUCKET}/b"}),
        ("--registry-url r", {"KUBE_REPO_PREFIX": "r/acs"}),
        ("--ip-stack dual", {"IP_STACK": "dual", "IPV6_ENABLE": "true"}),
        ("--labels a=b,k8s.aliyun.com=true", {"AUTO_SCALE_NODE": "true"}),
        ("--is-bmcp-node true --region-id cn-hangzhou", {"NODE_TYPE": "bmcp", "REGION_ID": "cn-hangzhou"}),
        ("--instance-id i --instance-type t", {"INSTANCE_ID": "i", "INSTANCE_TYPE": "t"}),
        ("--instance-metadata m", {"INSTANCE_META_DATA": "m"}),
    ],
)
def test_each_flag_is_forwarded_and_exported(command, exported):
    assert given(command) == (command, DEFAULTS | exported)


def test_only_kube_version_is_dropped():
    assert given("--a --kube-version 1.2 --b") == ("--a --b", DEFAULTS)


def test_a_host_keeps_its_pools_labels_and_taints():
    host = {"labels": {"b": "new"}, "taints": ["u=new:NoSchedule"]}
    words, _ = given("--labels a=1,b=old --x --taints t:NoExecute,u=old:NoSchedule", host)
    assert words == "--x --labels a=1,b=new --taints t:NoExecute,u=new:NoSchedule"


def test_a_hosts_settings_replace_the_commands():
    host = {
        "runtime": "docker",
        "runtimeVersion": "19",
        "ipStack": "ipv6",
        "nodeNameMode": "m",
        "nodeConfig": {},
    }
    words, found = given("--runtime containerd --runtime-version 1.6 --node-name-mode nodeip", host)
    assert (
        words == "--runtime docker --runtime-version 19 --node-name-mode m --ip-stack ipv6 --node-config e30="
    )
    assert found["IPV6_ENABLE"] == "true"


def test_beta_version_in_the_environment_beats_the_flag():
    assert given("--beta-version a", {"environment": {"BETA_VERSION": "b"}})[1]["BETA_PATH"] == "/b"


def test_allowing_http_leaves_the_package_on_https():
    found = given("", endpoints={"allowHttp": True})[1]
    assert found == DEFAULTS | {"OPENAPI": "http://cs-anony-vpc.cn-hangzhou.aliyuncs.com"}


def test_private_cloud():
    more = ("internetDomain", "insecureRegistry", "additionalInsecureRegistry", "slbEndpoint", "ecsEndpoint")
    cloud = PRIVATE_CLOUD | {key: key for key in more} | {"vpcEndpoint": "vpc.[regionid]"}
    assert given("--registry-url r", privateCloud=cloud, endpoints={"openapi": "https://cs.example"})[1] == {
        "CLOUD_TYPE": "private",
        "IP_STACK": "ipv4",
        "OPENAPI": "https://cs.example",
        "PKG_FILE_SERVER": "https://files.example/static/k8s/",
        "KUBE_REPO_PREFIX": "cr.cn-hangzhou.example/acs",
        "CENTER_REGION": "cn-a",
        "INTERNET_DOMAIN": "internetDomain",
        "INSECURE_REGISTRY": "insecureRegistry",
        "ADDITION_INSECURE_REGISTRY": "additionalInsecureRegistry",
        "SLB_ENDPOINT": "slbEndpoint",
        "ECS_ENDPOINT": "ecsEndpoint",
        "VPC_ENDPOINT": "vpc.cn-hangzhou",
    }


def test_the_digest_that_hosts_keep_never_changes():
    """Another value would make every attached host look as if it had to rejoin."""
    assert digest(join_settings(config({"taints": ["a:NoSchedule"]}).host("app"))) == "8b368b89bdc7"
