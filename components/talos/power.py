"""Reboots, shuts down or wipes one member, outside `up`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from kubeup.config.explain import suggestion
from kubeup.errors import KubeupError, NotYet
from kubeup.kube import nodes
from kubeup.kube.client import Kube
from kubeup.rollout import keeps_quorum
from kubeup.step.call import Call
from kubeup.step.wait import some, wait_until
from kubeup.talos import inventory, removal
from kubeup.talos.inventory import Entry
from kubeup.talosctl import documents, etcd
from kubeup.talosctl.keys import Keys
from kubeup.talosctl.kubernetes import AnyServer
from kubeup.talosctl.node import Node, State, api_url


@dataclass(frozen=True)
class Target:
    entry: Entry
    node: Node
    control_planes: dict[str, Node]
    kube: Kube
    timeout: float

    @classmethod
    def find(cls, machines: Call, name: str | None, address: str | None) -> Target:
        """`machines` is the saved call of `record_machines`."""
        keys, declared = Keys(machines.secrets["keys"]), inventory.declared(machines.settings["nodes"])
        by_name = {entry.hostname: entry for entry in declared}
        known = by_name | {key: by_name[node["hostname"]] for key, node in machines.settings["nodes"].items()}
        if name and name not in known:
            raise KubeupError(f"the stack has no node {name}; {suggestion(name, list(known)[:50])}")
        node = Node(known[name].address if name else str(address).strip(), keys)
        if (state := node.state()) is not State.OURS:
            raise KubeupError(f"{name or node.address} {state.value}, and was left alone")
        facts = node.facts()  # an address may be the VIP, or a node's second
        voter = documents.find(documents.parse(facts.config), "machine", "type") != "worker"
        entry = by_name.get(facts.hostname) or Entry(facts.hostname, node.address, voter, None, [])
        if name and entry != known[name]:
            raise KubeupError(f"{node.address} runs as {facts.hostname}, not {name}, and was left alone")
        with suppress(NotYet):
            if (own := Node(entry.address, keys)).facts().boot_id == facts.boot_id:
                node = own
        voters = {e.hostname: Node(e.address, keys) for e in declared if e.control_plane}
        voters |= {entry.hostname: node} if voter else {}
        kube = AnyServer([api_url(other.address) for other in voters.values()], keys.authority("k8s"))
        return cls(entry, node, voters, kube, machines.settings["timeout"])

    def __str__(self) -> str:
        return f"{self.entry.hostname} ({self.node.address})"

    def require_spare(self, force: bool, *, leaves: bool = False) -> None:
        name = self.entry.hostname
        if force or name not in self.control_planes:
            return
        seen = etcd.view(self.control_planes)
        staying = seen.members.keys() - {seen.running.get(name)} if leaves else seen.members
        if not keeps_quorum(staying, seen.healthy.values(), [seen.running.get(name, "")]):
            why = (
                f"{some(seen.down())} down" if seen.down() else f"{len(seen.members) or 'no healthy'} members"
            )
            raise KubeupError(f"etcd would have no quorum without {name} ({why}); --force goes ahead anyway")

    def user_disks(self, paths: Sequence[str]) -> list[str]:
        """Checked now, as Talos would refuse only after the node had been drained and had left etcd."""
        named = self.entry._replace(wipe_disks=[{"path": path} for path in paths]) if paths else self.entry
        found = removal.user_disks(named, self.node)
        if len(found) < len(named.wipe_disks):
            raise KubeupError(f"{self} lacks one of those user disks; `kubeup discover` lists its disks")
        return found

    def _prepare(self, force: bool) -> None:
        if not force:
            nodes.drain(self.kube, self.entry.hostname, self.timeout)

    def _await_down(self, boot_id: str) -> None:
        def down() -> None:
            with suppress(NotYet):
                if self.node.facts().boot_id != boot_id:
                    return
            if self.node.state() is State.OURS:
                raise NotYet("it is still up")

        wait_until(down, str(self), self.timeout)

    def _await_return(self, boot_id: str, drained: bool) -> None:
        wait_until(lambda: self.node.returned(boot_id), f"{self} to come back", self.timeout)
        if drained:
            wait_until(lambda: nodes.uncordon(self.kube, self.entry.hostname), "the API", self.timeout)

    def reboot(self, mode: str, force: bool) -> None:
        self._prepare(force)
        self.require_spare(force)  # again: a drain can be long
        boot_id = self.node.facts().boot_id
        self.node.reboot(mode)
        self._await_return(boot_id, drained=not force)

    def shut_down(self, force: bool) -> None:
        self.require_spare(force)
        boot_id = self.node.facts().boot_id
        self.node.shut_down(force=force)
        self._await_down(boot_id)

    def reset(self, wipe: str, disks: Sequence[str], reboot: bool, force: bool) -> None:
        name, leaves = self.entry.hostname, wipe != "user-disks"
        self._prepare(force)
        self.require_spare(force, leaves=leaves)
        if leaves and not force and name in self.control_planes:
            etcd.leave(name, self.control_planes, self.timeout)
        boot_id = self.node.facts().boot_id
        self.node.reset(wipe=wipe, disks=disks, reboot=reboot)
        self._await_down(boot_id)
        if leaves and not force:
            wait_until(lambda: self.kube.delete(nodes.path(name)), f"Node {name} to go", self.timeout)
        elif reboot and not leaves:
            self._await_return(boot_id, drained=not force)
