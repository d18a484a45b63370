"""A GCE cluster's health, and how it differs from its last `up`."""

from typing import Any

from kubeup import pki
from kubeup.cli.stack import Stack
from kubeup.errors import NotYet
from kubeup.gce.ssh import site_of
from kubeup.gce.steps import diagnosis, health
from kubeup.gce.steps.google import Object, last_part
from kubeup.gce.steps.groups import ManagedGroup
from kubeup.gce.steps.site import Site, Vm, boot_variables
from kubeup.kube import nodes
from kubeup.rollout import each
from kubeup.topologies import Machine, Status
lazy from kubeup.gce.talos import status as talos


def _machine(
    vm: Vm, role: str, instance: Object | None, known: dict[str, Object] | None, wanted: dict[str, Any]
) -> Machine:
    if instance is None:
        return Machine(vm.name, role, "-", problems=["no VM"], drift=["deleted"])
    machine = Machine(vm.name, role, instance["networkInterfaces"][0]["networkIP"])
    if instance["status"] != "RUNNING":
        machine.problems.append(f"VM is {instance['status']}")
    if (actual := last_part(instance["machineType"])) != wanted["machineType"]:
        machine.drift.append(f"is {actual}, not {wanted['machineType']}")
    if instance["labels"].get("kubeup-digest") != wanted["digest"]:
        machine.drift.append("made from other settings")
    if known is None:
        return machine
    node = known.get(vm.name)
    if not nodes.is_ready(node):
        machine.problems.append("not Ready" if node else "has no Node")
    if node:
        machine.versions["kubelet"] = nodes.kubelet_version(node)
        machine.versions["containerd"] = node["status"]["nodeInfo"]["containerRuntimeVersion"].rpartition(
            "/"
        )[2]
        if wanted["kubernetes"] not in (None, machine.versions["kubelet"]):
            machine.drift.append(f"does not run {wanted['kubernetes']}")
        if node["spec"].get("unschedulable"):
            machine.problems.append("cordoned")
    return machine


class _Survey:
    def __init__(self, stack: Stack) -> None:
        self.site: Site = site_of(stack)
        self.steps = {name: step.settings for name, step in stack.steps.items()}
        self.problems: list[str] = []
        self.certificates: dict[str, str] = {}
        applied = stack.applied or stack.settings
        self.config = applied.understood()
        self.known: dict[str, Object] | None = None
        try:
            self.known = nodes.by_name(self.site.kube)
        except NotYet as reason:
            self.problems.append(str(reason))

    def wanted(self, machine: dict[str, Any], digest: str | None) -> dict[str, Any]:
        version = None if self.config["release"] else self.config["kubernetes"]
        return {"machineType": machine["machineType"], "digest": digest, "kubernetes": version}

    def master(self, vm: Vm) -> Machine:
        gate = self.steps.get(f"cluster-master-{vm.name[-1]}-before", {})
        wanted = self.wanted(self.config["masters"], gate.get("digest"))
        instance = self.site.google.get(vm.path)
        machine = _machine(vm, "master", instance, self.known, wanted)
        if self.config["os"] or instance is None:
            return machine
        try:
            if self.known is not None:
                health.require_serving(self.site, vm)
        except NotYet:
            machine.problems.append("its API server or etcd is not ready")
        report = diagnosis.report(self.site, vm)
        # It may take half a minute to notice that the settings which failed were taken back.
        current = ("-", boot_variables(instance)["REVISION"])
        if report and report.state in ("failed", "fatal") and report.revision in current:
            machine.problems.append(f"its boot script failed at stage: {report.stage}")
        annotations = (self.known or {}).get(vm.name, {}).get("metadata", {}).get("annotations", {})
        if expiry := annotations.get("kubeup.io/certificates-expire"):
            self.certificates[vm.name] = expiry
        return machine

    def pool(self, name: str) -> list[Machine]:
        rolled, machines = self.steps.get(f"cluster-pool-{name}-roll", {}), []
        wanted = self.wanted(self.config["pools"][name], rolled.get("digest"))
        for group in rolled.get("groups", {}).values():
            members = ManagedGroup(self.site, group["name"], group["zone"]).members()
            if not group["smallest"] <= len(members) <= group["largest"]:
                bounds = " to ".join(map(str, dict.fromkeys([group["smallest"], group["largest"]])))
                self.problems.append(
                    f"group {group['name']} has drifted to {len(members)} VMs, from {bounds}"
                )
            instances = self.site.instances(group["zone"], name)
            machines += [_machine(m.vm, name, instances.get(m.vm.name), self.known, wanted) for m in members]
        return machines


def status(stack: Stack) -> Status:
    survey = _Survey(stack)
    machines = each(survey.master, survey.site.masters)
    machines += [machine for pool in each(survey.pool, list(survey.config["pools"])) for machine in pool]
    if survey.config["os"]:
        talos.examine(stack, survey.site, machines)
        return Status(machines, talos.certificates(stack), survey.problems)
    issued = stack.step("cluster-credentials").previous or {}
    authorities = {"CA": issued["join"]["ca"], "kubeconfig": issued["admin"]["crt"]}
    certificates = {name: pki.expiry(pem).isoformat() for name, pem in authorities.items()}
    return Status(machines, certificates | dict(sorted(survey.certificates.items())), survey.problems)
