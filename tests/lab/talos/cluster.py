"""One etcd cluster and the Kubernetes objects in it. Two of these under one CA are a split brain."""

import secrets
from dataclasses import dataclass


@dataclass
class Member:
    name: str
    address: str


class Cluster:
    def __init__(self, rack, ca):
        self.rack, self.ca = rack, ca
        self.members = {}
        self.nodes = {}  # name: Node object
        self.pods = {}  # name: the node it runs on; all belong to a ReplicaSet in `default`
        self.protected = set()  # pods that a disruption budget will not let go

    def add(self, machine):
        member = secrets.randbits(63) + 1
        self.members[member] = Member(machine.hostname, machine.address)
        machine.etcd = (self, member)

    def running(self):
        return [
            m
            for m in self.rack.machines
            if m.serving and m.etcd and m.etcd[0] is self and m.etcd[1] in self.members
        ]

    @property
    def quorum(self):
        return len(self.running()) > len(self.members) // 2

    def kubelet(self, name):
        """The running machine behind a Node object, if any."""
        machine = self.rack.kubelets.get(name)
        return machine if machine and machine.serving and machine.hostname == name else None

    def register(self, machine):
        config, name = machine.config, machine.hostname
        if name not in self.nodes:
            taints = config.machine["kubelet"].get("extraConfig", {}).get("registerWithTaints", [])
            self.nodes[name] = {
                "metadata": {"name": name, "resourceVersion": "1", "labels": {}, "annotations": {}},
                "spec": {"taints": list(taints)},
            }
            if config.control_plane:
                self.nodes[name]["metadata"]["labels"]["node-role.kubernetes.io/control-plane"] = ""
            flag = config.machine["kubelet"].get("extraArgs", {}).get("node-labels", "")
            self.nodes[name]["metadata"]["labels"] |= dict(
                pair.split("=") for pair in flag.split(",") if pair
            )
        self.nodes[name]["metadata"]["labels"] |= config.machine.get("nodeLabels") or {}
        self.rack.kubelets[name] = machine
        self.nodes[name]["status"] = {
            "addresses": [{"type": "InternalIP", "address": machine.address}],
            "nodeInfo": {
                "kubeletVersion": config.image("kubelet").rpartition(":")[2],
                "osImage": f"Talos (v{machine.version})",
                "bootID": machine.boot_id,
                "containerRuntimeVersion": "containerd://2.1.6",
            },
        }

    def node(self, name):
        machine, node = self.kubelet(name), self.nodes[name]
        if not machine:
            ready = {
                "status": "Unknown",
                "reason": "NodeStatusUnknown",
                "message": "Kubelet stopped posting node status.",
            }
        elif machine.config.cluster["network"].get("cni", {}).get("name") == "none":
            message = (
                "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady "
                "message:Network plugin returns error: cni plugin not initialized"
            )
            ready = {"status": "False", "reason": "KubeletNotReady", "message": message}
        else:
            ready = {"status": "True", "reason": "KubeletReady", "message": "kubelet is posting ready status"}
        status = {**node["status"], "conditions": [{"type": "Ready", **ready}]}
        return {**node, "apiVersion": "v1", "kind": "Node", "status": status}

    def evict(self, pod):
        """The ReplicaSet starts another, on a worker that takes pods."""
        old = self.pods.pop(pod)
        for name, node in self.nodes.items():
            machine = self.kubelet(name)
            if (
                name != old
                and machine
                and not machine.config.control_plane
                and not node["spec"].get("unschedulable")
            ):
                self.pods[f"{pod.partition('-')[0]}-{secrets.token_hex(3)}"] = name
                return
