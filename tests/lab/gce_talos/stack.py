"""A Talos stack in the lab's Google cloud, as its tests handle it."""

import yaml

TALOS = {"os": "talos", "talos": "1.11.6", "kubernetes": "1.33.4", "timeouts": {"ready": 180, "drain": 60}}


class Stack:
    def __init__(self, lab, **settings):
        self.lab, self.cloud = lab, lab.use("gce-dev", TALOS | settings)
        self.rack = self.cloud.talos

    def up(self, *arguments, check=True, **changes):
        """Edits the stack file first. The journal then holds only what this `up` did."""
        self.lab.configure(changes)
        self.rack.journal.clear()
        return self.lab.up(*arguments, check=check)

    @property
    def cluster(self):
        (only,) = self.rack.clusters  # two would be a split brain
        return only

    def machines(self, part=""):
        return [vm.system for vm in self.cloud.vms(part)]

    def names(self, *events):
        """Who went through these, in order, without the cluster's name."""
        return [name.removeprefix("gce-dev-") for name, _ in self.rack.events(*events)]

    def versions(self):
        """Each (Talos, kubelet) that runs."""
        return {(m.version, m.config.image("kubelet").rpartition(":v")[2]) for m in self.machines()}

    def keys(self):
        return yaml.safe_load(self.lab.kubeup("secrets", "export", "-").stdout)
