"""The static pod's own command, on real netfilter: a pod, its node, and the lab as the cloud."""

import socket

import pytest

from kubeup.gce.talos import plan
from tests.gce.examples import config
from tests.lab import tools
from tests.lab.gce.addresses import HEALTH_CHECKERS, METADATA
from tests.lab.web import Response, Server

BALANCER, CLIENT = "198.18.0.9", "203.0.113.10"
WIRING = f"""
ip netns add node; ip netns add pod; mkdir /run/flannel
ip link add cloud up type veth peer eth0 netns node
ip address add 10.240.0.1/24 dev cloud
ip route add 10.244.0.0/24 via 10.240.0.2; ip route add {BALANCER} via 10.240.0.2
node() {{ nsenter --net=/run/netns/node "$@"; }}
pod() {{ nsenter --net=/run/netns/pod "$@"; }}
node ip link add cni0 up type veth peer eth0 netns pod
node ip address add 10.240.0.2/24 dev eth0; node ip address add 10.244.0.1/24 dev cni0
node ip link set eth0 up; node ip route add default via 10.240.0.1
node sh -c 'echo 1 > /proc/sys/net/ipv4/ip_forward'
pod ip address add 10.244.0.2/24 dev eth0; pod ip link set eth0 up; pod ip route add default via 10.244.0.1
"""


def fence(lab, server=METADATA):
    settings = config(os="talos", talos="1.12.6", metadataUrl=f"http://{server}")
    (pod,) = plan.shared(settings)["machine"]["pods"]
    (container,) = pod["spec"]["initContainers"]
    granted = "".join(f",+{name.lower()}" for name in container["securityContext"]["capabilities"]["add"])
    enter = ("nsenter", "--net=/run/netns/node", "setpriv", f"--bounding-set=-all{granted}")
    return lab.run(*enter, *container["command"], check=False)


@pytest.fixture
def wired(lab):
    tools.apt_install("iptables")
    lab.add_address(METADATA, CLIENT, HEALTH_CHECKERS["INTERNAL"])
    lab.run("sh", "-ec", WIRING)
    for port in (53, 80):
        lab.serve(lambda port=port: Server((METADATA, port), lambda _: Response()))
    lab.serve(lambda: Server(("10.240.0.2", 10256), lambda _: Response()), "node")
    return lab


def reaches(lab, netns, address, port, source="", patience=30):
    try:
        lab.call(lambda: socket.create_connection((address, port), patience, (source, 0)), netns).close()
    except OSError:
        return False
    return True


def flannel_is_released(lab):
    return lab.run("test", "-L", "/run/flannel/subnet.env", check=False).returncode == 0


def test_pods_lose_the_metadata_server_but_not_dns_and_the_host_keeps_both(wired):
    assert reaches(wired, "pod", METADATA, 80)
    assert fence(wired).returncode == 0
    assert not reaches(wired, "pod", METADATA, 80, patience=1)
    assert reaches(wired, "pod", METADATA, 53)
    assert reaches(wired, "node", METADATA, 80)

    rules = ("nsenter", "--net=/run/netns/node", "iptables-nft", "--table=mangle", "--list-rules")
    before = wired.run(*rules).stdout
    assert fence(wired).returncode == 0
    assert wired.run(*rules).stdout == before


def test_only_health_checks_reach_kube_proxy_at_a_balancers_address(wired):
    assert not reaches(wired, None, BALANCER, 10256, HEALTH_CHECKERS["INTERNAL"], patience=1)
    fence(wired)
    assert reaches(wired, None, BALANCER, 10256, HEALTH_CHECKERS["INTERNAL"])
    assert not reaches(wired, None, BALANCER, 10256, CLIENT, patience=1)


def test_flannel_is_held_back_until_the_rules_are_in(wired):
    assert fence(wired, "unknown.invalid").returncode != 0
    assert not flannel_is_released(wired)
    fence(wired)
    target = wired.run("readlink", "--canonicalize", "/run/flannel/subnet.env").stdout.strip()
    network = plan.shared(config(os="talos", talos="1.12.6"))["cluster"]["network"]
    assert network["cni"]["flannel"]["extraArgs"] == [f"--subnet-file={target}"]
