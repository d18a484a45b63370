import re
from ipaddress import IPv4Network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubeup.errors import ConfigError
from kubeup.gce import machines, plan, rules
from kubeup.gce.effects import effects
from kubeup.gce.openings import openings
from tests.gce.examples import SNAPSHOT, THREE_ZONES, config

GCE_NAME = re.compile(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?")
zones = st.permutations(THREE_ZONES).flatmap(lambda order: st.integers(1, 3).map(lambda n: order[:n]))
OPEN = [{"ports": [80], "from": ["192.0.2.0/24"]}]


def names(longest):
    return st.from_regex(rf"[a-z]([-a-z0-9]{{{longest - 4},{longest - 2}}}[a-z0-9])?", fullmatch=True)


@given(names(23), names(20), zones)
def test_any_accepted_name_gives_names_that_gce_accepts(name, pool, zones):
    cluster = config(
        name=name, zones=zones, masters={"count": 3}, pools={pool: {"size": 1, "openPorts": OPEN}}
    )
    groups = plan.groups(cluster, pool)
    derived = [f"{master.name}-etcd" for master in plan.masters(cluster)]
    derived += [f"{group.name}-abcd" for group in groups] + [f"{name}-{rule}" for rule in openings(cluster)]
    derived += [plan.pool_tag(cluster, pool), plan.bucket(cluster, "build", "0" * 12)]
    assert all(GCE_NAME.fullmatch(each) for each in derived)
    assert len(set(derived)) == len(derived)
    assert 6 <= len(plan.node_tag(cluster)) < len(plan.master_tag(cluster)) <= 30  # the service accounts' too


@given(st.integers(0, 100), st.integers(1, 100), zones)
def test_a_pool_is_shared_evenly_whatever_the_order_of_zones(smallest, more, zones):
    pools = {"web": {"autoscale": {"min": smallest, "max": smallest + more}}}
    groups = plan.groups(config(zones=zones, pools=pools), "web")
    assert sum(group.smallest for group in groups) == smallest
    assert sum(group.largest for group in groups) == smallest + more
    assert all(group.smallest <= group.largest for group in groups)
    assert max(g.largest for g in groups) - min(g.largest for g in groups) <= 1
    assert groups == plan.groups(config(zones=zones[::-1], pools=pools), "web")


@given(st.integers(0, 300), st.integers(15, 24))
def test_a_pod_range_is_accepted_exactly_when_every_vm_gets_its_share(size, prefix):
    pods = f"10.244.0.0/{prefix}"
    fits = len(list(IPv4Network(pods).subnets(new_prefix=24))) >= size + 1
    try:
        config(network={"pods": pods}, pools={"web": {"size": size}})
    except ConfigError:
        assert not fits
    else:
        assert fits


@pytest.mark.parametrize("changes", [{}, {"private": True}, {"private": True, "apiAccess": []}])
def test_no_rule_is_open_to_all_and_only_masters_reach_etcd(changes):
    def reaches_etcd(rule):
        spans = [[int(end) for end in span.split("-")] for span in rule.ports.get("tcp", [])]
        return "all" in rule.ports or any(span[0] <= 2380 and span[-1] >= 2379 for span in spans)

    found = openings(config(**changes)).values()
    assert all((rule.ranges or rule.tags) and "0.0.0.0/0" not in rule.ranges for rule in found)
    to_etcd = [rule for rule in found if "demo-master" in rule.targets and reaches_etcd(rule)]
    assert [(rule.ranges, rule.tags) for rule in to_etcd] == [([], ["demo-master"])]


def test_arm_and_hyperdisk_follow_from_the_machine_type():
    assert machines.image("ubuntu", "t2a-standard-2").endswith("ubuntu-2404-lts-arm64")
    assert machines.image("debian", "e2-medium").endswith("/debian-13")
    assert machines.disk_type(None, "c4a-standard-2", "pd-ssd") == "hyperdisk-balanced"
    assert machines.disk_type(None, "n2-standard-2", "pd-ssd") == "pd-ssd"


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ({}, {"name": "other"}, "name"),
        ({}, {"gcp:project": "other-project"}, "gcp:project"),
        ({}, {"kubernetes": "1.36.0"}, "kubernetes"),
        ({}, {"kubernetes": "1.33.9"}, "kubernetes"),
        ({}, {"kubernetes": "1.35.0"}, None),
        ({}, {"kubernetes": "1.34.1"}, None),
        ({}, {"zones": ["us-central1-b", "us-central1-a"]}, "zones"),
        ({}, {"zones": THREE_ZONES, "masters": {"count": 3}}, None),
        ({"masters": {"count": 3}}, {"zones": THREE_ZONES, "masters": {"count": 3}}, "zones"),
        ({"masters": {"count": 3}}, {}, "masters.count"),
        ({}, {"masters": {"etcdDiskSize": 10}}, "masters.etcdDiskSize"),
        ({}, {"masters": {"etcdDiskSize": 30}}, None),
        ({}, {"masters": {"machineType": "n4-standard-2"}}, "masters.etcdDiskType"),
        ({}, {"network": {"nodes": "10.240.0.0/19"}}, None),
        ({}, {"network": {"nodes": "10.240.0.0/21"}}, "network.nodes"),
        ({}, {"network": {"pods": "10.244.0.0/15"}}, "network.pods"),
        ({}, {"network": {"services": "10.97.0.0/16"}}, "network.services"),
        ({}, {"network": {"existing": {"network": "a", "subnet": "b"}}}, "network.existing"),
        ({}, {"private": True}, "private"),
        ({"private": True}, {}, None),
    ],
)
def test_refusals(old, new, key):
    refused = rules.refusals(rules.facts(config(**old)), rules.facts(config(**new)))
    assert [name for name, _ in refused] == ([key] if key else [])


def web(**settings):
    return {"pools": {"web": {"size": 2, **settings}}}


@pytest.mark.parametrize(
    ("new", "said"),
    [
        ({}, []),
        (web(size=5), ["pool web: 3 nodes added"]),
        (web(size=1), ["pool web: 1 node drained and deleted, 1 at a time"]),
        (web(spot=True, maxUnavailable=2), ["pool web: 2 nodes drained and replaced, 2 at a time"]),
        (
            {"pools": {"db": {"size": 1}}},
            ["pool db: 1 node created", "pool web: 2 nodes drained and deleted"],
        ),
        (
            {"kubernetes": "1.35.1"},
            [
                "masters: etcd snapshot, then 1 upgraded in place from 1.34.3 to 1.35.1,"
                " with the API down meanwhile",
                "pool web: 2 nodes drained and replaced, 1 at a time",
            ],
        ),
        ({"masters": {"count": 3}}, ["masters: 2 added to etcd, behind the same endpoint"]),
    ],
)
def test_effects(new, said):
    assert [f"{effect.subject}: {effect.text}" for effect in effects(config(), config(**new))] == said


def test_dangerous_effects_are_flagged():
    def flags(**new):
        return [(effect.loses_data, effect.opens_to_world) for effect in effects(config(), config(**new))]

    assert flags(restore=SNAPSHOT) == [(True, False)]
    assert flags(apiAccess=["0.0.0.0/0"]) == flags(apiAccess=["0.0.0.0/1", "128.0.0.0/1"]) == [(False, True)]
    assert flags(**web(openPorts=[{"ports": [22], "from": ["0.0.0.0/0"]}])) == [(False, True)]
    assert flags(apiAccess=["10.0.0.0/8", "192.0.2.0/24"]) == [(False, False)]
