"""The test plays the kubelet and the disruption controller; the API server decides on each eviction."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubeup.errors import NotYet
from kubeup.kube import nodes
from kubeup.step.wait import DeadlinePassed
from tests.lab.process import eventually

_numbers = itertools.count()


def condition(ready):
    return {"conditions": [{"type": "Ready", "status": str(ready)}]}


class Node:
    """A Ready node, and a namespace of the same name for its pods."""

    def __init__(self, api):
        self.api, self.kube, self.name = api, api.kube, f"node-{next(_numbers)}"
        self.pods = f"/api/v1/namespaces/{self.name}/pods"
        self.budgets = f"/apis/policy/v1/namespaces/{self.name}/poddisruptionbudgets"
        api.create(nodes.NODES, self.name, status=condition(True))
        api.create("/api/v1/namespaces", self.name)
        api.create(f"/api/v1/namespaces/{self.name}/serviceaccounts", "default")

    def get(self):
        return self.kube.get(nodes.path(self.name))

    def fail(self):
        self.kube.patch(f"{nodes.path(self.name)}/status", {"status": condition("Unknown")})

    def add_pod(self, name, phase="Running", on=None, **metadata):
        spec = {"nodeName": on or self.name, "containers": [{"name": "app", "image": "app"}]}
        self.api.create(self.pods, name, metadata=metadata, spec=spec)
        self.kube.patch(f"{self.pods}/{name}/status", {"status": {"phase": phase, **condition(True)}})

    def allow(self, disruptions):
        if not self.kube.get(f"{self.budgets}/all"):
            self.api.create(self.budgets, "all", spec={"minAvailable": 1, "selector": {}})
        counts = {"currentHealthy": 1 + disruptions, "desiredHealthy": 1, "expectedPods": 2}
        status = {"observedGeneration": 1, "disruptionsAllowed": disruptions, **counts}
        self.kube.patch(f"{self.budgets}/all/status", {"status": status})

    def stopping(self):
        return [
            p["metadata"]["name"] for p in self.kube.list(self.pods) if "deletionTimestamp" in p["metadata"]
        ]


@pytest.fixture
def node(api):
    return Node(api)


def test_a_budget_holds_the_drain_until_it_allows_an_eviction(node):
    node.add_pod("web")
    node.allow(0)
    with pytest.raises(DeadlinePassed, match=f"{node.name}/web is held by a disruption budget"):
        nodes.drain(node.kube, node.name, 0.3)
    assert node.stopping() == []
    assert node.get()["spec"]["unschedulable"]

    node.allow(1)
    with pytest.raises(DeadlinePassed, match="web is stopping"):
        nodes.drain(node.kube, node.name, 0.3)
    with ThreadPoolExecutor() as pool:
        drain = pool.submit(nodes.drain, node.kube, node.name, 120)
        eventually(node.stopping, "the eviction")
        node.kube.delete(f"{node.pods}/web?gracePeriodSeconds=0")
        drain.result()


def test_a_drain_leaves_pods_that_cannot_move_or_are_elsewhere(node):
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1", "controller": True}
    node.add_pod("agent", ownerReferences=[owner])
    node.add_pod("finished", "Succeeded")
    node.add_pod("elsewhere", on="another")
    nodes.drain(node.kube, node.name, 60)
    assert len(list(node.kube.list(node.pods))) == 3
    assert node.stopping() == []


def test_a_drain_waits_until_the_kubelet_lets_go_of_a_stopped_pod(node):
    node.add_pod("web")
    node.kube.delete(f"{node.pods}/web")
    node.kube.patch(f"{node.pods}/web/status", {"status": {"phase": "Failed"}})
    with pytest.raises(DeadlinePassed, match="web is stopping"):
        nodes.drain(node.kube, node.name, 0.3)


def test_a_drain_does_not_wait_for_a_dead_kubelet(node):
    node.add_pod("web")
    node.fail()
    nodes.drain(node.kube, node.name, 60)
    assert node.stopping() == ["web"]


def test_an_absent_node_is_drained(api):
    nodes.drain(api.kube, "never-joined", 60)
    assert api.kube.get(nodes.path("never-joined")) is None


def test_our_cordon_is_marked_and_lifted(node):
    nodes.cordon(node.kube, node.name)
    assert nodes.cordoned_by_us(node.get())
    nodes.uncordon(node.kube, node.name)
    assert not nodes.cordoned_by_us(node.get())
    assert not node.get()["spec"].get("unschedulable")


def test_an_operators_cordon_stays(node):
    node.kube.patch(nodes.path(node.name), {"spec": {"unschedulable": True}})
    nodes.drain(node.kube, node.name, 60)
    nodes.uncordon(node.kube, node.name)
    assert node.get()["spec"]["unschedulable"]


def test_waiting_names_the_nodes_that_are_absent_or_not_ready(api):
    well, ill = Node(api), Node(api)
    ill.fail()
    nodes.require_ready(api.kube, [well.name])
    with pytest.raises(NotYet, match=f"not Ready: {ill.name}, absent$"):
        nodes.require_ready(api.kube, [well.name, ill.name, "absent"])
