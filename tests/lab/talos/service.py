"""The Talos gRPC API of a stand-in machine. Methods have the API's names, and refuse what Talos refuses."""

import asyncio
import base64
import difflib
import inspect
import io
import tarfile
import uuid

import grpclib.const
import grpclib.server
import yaml
from google.protobuf import message_factory
from grpclib import GRPCError, Status

from . import resources, tls
from .api import pool
from .machineconfig import SINCE_1_12, MachineConfig

SERVICES = {"machine.MachineService": "", "cosi.resource.State": "State"}
OPEN_IN_MAINTENANCE = {"ApplyConfiguration", "StateGet", "StateList"}
DONE = {"messages": [{}]}


def server(machine):
    """A factory of connections to the machine's API."""

    class Routes:
        def __mapping__(self):
            return {
                f"/{name}/{method.name}": _handler(machine, prefix + method.name, method)
                for name, prefix in SERVICES.items()
                for method in pool().FindServiceByName(name).methods
                if hasattr(Api, prefix + method.name)
            }

    return grpclib.server.Server([Routes()])._protocol_factory


def _handler(endpoint, name, method):
    request_type, reply_type = map(message_factory.GetMessageClass, (method.input_type, method.output_type))

    async def serve(stream):
        request, machine = await stream.recv_message(), _addressee(endpoint, stream.metadata)
        if machine.faults[name]:
            fault = machine.faults[name].pop(0)
            if isinstance(fault, Status):
                raise GRPCError(fault, "the lab was told to fail this call")
            await asyncio.sleep(fault)
        if not machine.config and name not in OPEN_IN_MAINTENANCE:
            raise GRPCError(Status.UNIMPLEMENTED, "API is not implemented in maintenance mode")
        replies = getattr(Api(machine), name)(request)
        if inspect.isasyncgen(replies):
            async for reply in replies:
                await stream.send_message(reply_type(**reply))
        else:
            await stream.send_message(reply_type(**await replies))

    # On the wire, a single reply is a stream of one.
    return grpclib.const.Handler(serve, grpclib.const.Cardinality.UNARY_STREAM, request_type, reply_type)


def _addressee(endpoint, metadata):
    """A control plane forwards a call to the node that it names."""
    address = metadata.get("node") or metadata.get("nodes")
    if not address or not endpoint.config or address in endpoint.addresses:
        return endpoint
    if not endpoint.config.control_plane:
        raise GRPCError(Status.PERMISSION_DENIED, "no request forwarding")
    for machine in endpoint.rack.machines:
        if address in machine.talos_api.servers and machine.config and machine.signer == endpoint.signer:
            return machine
    raise GRPCError(
        Status.UNAVAILABLE, f"connection error: dial tcp {address}:50000: connect: no route to host"
    )


class Api:
    def __init__(self, machine):
        self.machine, self.rack = machine, machine.rack
        self.minor = int(machine.version.split(".")[1])

    def begin(self, event, sequence):
        if self.machine.stage in ("installing", "upgrading", "rebooting", "resetting"):
            sequence.close()  # Talos answers, and only logs that its sequencer is locked
        else:
            self.machine.note(event)
            self.machine.start(sequence)
        return {"messages": [{"actor_id": str(uuid.uuid4())}]}

    def etcd(self):
        machine = self.machine
        if not machine.config.control_plane:
            raise GRPCError(Status.UNIMPLEMENTED, "etcd is only available on control plane nodes")
        if not machine.cluster or not machine.serving:
            raise GRPCError(Status.UNAVAILABLE, "dial tcp 127.0.0.1:2379: connect: connection refused")
        return machine.cluster

    def etcd_with_quorum(self):
        if not self.etcd().quorum:
            raise GRPCError(Status.UNKNOWN, "etcdserver: no leader")
        return self.etcd()

    async def StateList(self, request):
        if request.type in resources.SENSITIVE and not self.machine.config:
            raise GRPCError(Status.PERMISSION_DENIED, "not authorized")
        for resource in resources.listing(self.machine, request.namespace, request.type):
            yield {"resource": resource}

    async def StateGet(self, request):
        async for reply in self.StateList(request):
            if reply["resource"]["metadata"]["id"] == request.id:
                return reply
        raise GRPCError(
            Status.NOT_FOUND, f"resource {request.type}({request.namespace}/{request.id}) doesn't exist"
        )

    async def StateWatch(self, request):
        changed = asyncio.Event()
        self.machine.watchers.add(changed)
        try:
            yield {}
            last = await self.StateGet(request)
            yield {"event": [{**last, "event_type": "CREATED"}]}
            while await changed.wait():
                changed.clear()
                if (now := await self.StateGet(request)) != last:
                    restart = request.type.startswith("Services.")
                    for event in ["DESTROYED", "CREATED"] if restart else ["UPDATED"]:
                        yield {"event": [{**now, "event_type": event}]}
                    last = now
        finally:
            self.machine.watchers.discard(changed)

    async def Version(self, _):
        return {"messages": [{"version": {"tag": f"v{self.machine.version}"}}]}

    async def Read(self, request):
        if request.path != "/proc/sys/kernel/random/boot_id":
            raise GRPCError(Status.NOT_FOUND, f"stat {request.path}: no such file or directory")
        yield {"bytes": f"{self.machine.boot_id}\n".encode()}

    async def ImagePull(self, _):
        return DONE

    async def ApplyConfiguration(self, request):
        machine, config = self.machine, MachineConfig(request.data.decode())
        mode = type(request).Mode.Name(request.mode)
        for kind in SINCE_1_12 if self.minor < 12 else ():
            if config.kind(kind):
                raise GRPCError(Status.INVALID_ARGUMENT, f'"{kind}" "v1alpha1": not registered')
        if (
            "diskSelector" in config.machine["install"]
            and not machine.system_disk
            and not machine.install_disk(config)
        ):
            raise GRPCError(
                Status.INVALID_ARGUMENT,
                "runtime configuration validation failed: no disks matched the expression",
            )

        if not machine.config:
            if mode in ("NO_REBOOT", "STAGED"):
                raise GRPCError(
                    Status.UNIMPLEMENTED,
                    f"apply configuration --mode='{mode}' is not supported in maintenance mode",
                )
            if request.dry_run:
                details = (
                    "Dry run summary:\nNode is running in maintenance mode and does not have a config yet."
                )
                return {"messages": [{"mode_details": details}]}
            self.rack.loop.call_later(0.02, lambda: machine.config or machine.start(machine.install(config)))
            return DONE

        old, new = (
            yaml.safe_dump_all(c.documents).splitlines(keepends=True) for c in (machine.config, config)
        )
        diff = (
            "".join(difflib.unified_diff(old, new, n=10)) or "No changes."
        )  # with secrets, like the real one
        live = self.minor >= 14 or config.boot_settings() == machine.config.boot_settings()
        if mode == "NO_REBOOT" and not live:
            raise GRPCError(
                Status.INVALID_ARGUMENT,
                f"this config change can't be applied in immediate mode\ndiff:\n{diff}",
            )
        if mode == "REBOOT" and self.minor >= 14:
            raise GRPCError(Status.UNIMPLEMENTED, "the REBOOT mode is not supported")
        if mode == "AUTO":
            mode = "NO_REBOOT" if live else "REBOOT"
        details = {
            "NO_REBOOT": "Applied configuration without a reboot",
            "REBOOT": "Applied configuration with a reboot",
            "STAGED": "Staged configuration to be applied after the next reboot",
        }[mode]
        if request.dry_run:
            details = f"Dry run summary:\n{details} (skipped in dry-run).\nConfig diff:\n\n{diff}"
        elif mode == "NO_REBOOT":
            machine.note("applied live")
            await asyncio.shield(machine.reconfigure(config))  # a new address takes the reply with it
        else:
            machine.stored = config
            machine.note("staged")
            if mode == "REBOOT":
                self.begin("reboot default", machine.reboot())
        return {"messages": [{"mode": mode, "mode_details": details}]}

    async def Bootstrap(self, _):
        machine = self.machine
        if machine.stage in ("installing", "starting"):
            raise GRPCError(Status.FAILED_PRECONDITION, "bootstrap is not available yet")
        if not machine.config.control_plane:
            raise GRPCError(
                Status.FAILED_PRECONDITION, "bootstrap can only be performed on a control plane node"
            )
        if machine.etcd:
            raise GRPCError(Status.ALREADY_EXISTS, "etcd data directory is not empty")
        self.rack.bootstrap(machine)
        machine.note("bootstrap")
        await self.rack.settle(machine)
        return DONE

    async def List(self, request):
        tree = {"/var": []}
        if self.machine.stage not in ("installing", "starting"):
            tree = {"/var": ["lib", "log"], "/var/lib": ["containerd", "kubelet"]}
            if self.machine.config.control_plane:
                tree["/var/lib"].append("etcd")
                tree["/var/lib/etcd"] = ["member"] if self.machine.etcd else []
        if request.root not in tree:
            raise GRPCError(Status.UNKNOWN, f"lstat {request.root}: no such file or directory")
        for name in [".", *tree[request.root]]:
            yield {"name": f"{request.root}/{name}", "relative_name": name, "is_dir": True}

    async def EtcdMemberList(self, _):
        members = [
            {
                "id": number,
                "hostname": m.name,
                "peer_urls": [_url(m.address, 2380)],
                "client_urls": [_url(m.address, 2379)],
            }
            for number, m in self.etcd_with_quorum().members.items()
        ]
        return {"messages": [{"members": members}]}

    async def EtcdStatus(self, _):
        cluster = self.etcd()
        leader = (
            {"leader": cluster.running()[0].etcd[1]}
            if cluster.quorum
            else {"errors": ["etcdserver: no leader"]}
        )
        return {
            "messages": [{"member_status": {"member_id": self.machine.etcd[1], "db_size": 10**6, **leader}}]
        }

    def remove_member(self, cluster, member):
        staying = [m for m in cluster.running() if m.etcd[1] != member]
        if len(staying) <= (len(cluster.members) - 1) // 2:
            raise GRPCError(
                Status.UNKNOWN, "etcdserver: re-configuration failed due to not enough started members"
            )
        return cluster.members.pop(member)

    async def EtcdRemoveMemberByID(self, request):
        cluster = self.etcd_with_quorum()
        if request.member_id not in cluster.members:
            raise GRPCError(Status.NOT_FOUND, "etcdserver: member not found")
        self.machine.note(f"removed member {self.remove_member(cluster, request.member_id).name}")
        await self.rack.settle(self.machine)
        return DONE

    async def EtcdLeaveCluster(self, _):
        self.remove_member(self.etcd_with_quorum(), self.machine.etcd[1])
        self.machine.etcd = None
        self.machine.note("left etcd")
        await self.rack.settle(self.machine)
        return DONE

    async def Kubeconfig(self, _):
        cluster = self.machine.config.cluster
        key, certificate = (
            base64.b64encode(p).decode() for p in tls.issue("CN=admin,O=system:masters", [], cluster["ca"])
        )
        server = {
            "server": cluster["controlPlane"]["endpoint"],
            "certificate-authority-data": cluster["ca"]["crt"],
        }
        kubeconfig = {
            "clusters": [{"name": "lab", "cluster": server}],
            "users": [
                {"name": "admin", "user": {"client-certificate-data": certificate, "client-key-data": key}}
            ],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "admin"}}],
            "current-context": "lab",
        }
        body, archive, entry = (
            yaml.safe_dump(kubeconfig).encode(),
            io.BytesIO(),
            tarfile.TarInfo("kubeconfig"),
        )
        entry.size = len(body)
        with tarfile.open(fileobj=archive, mode="w:gz") as tar:
            tar.addfile(entry, io.BytesIO(body))
        yield {"bytes": archive.getvalue()}

    async def Upgrade(self, request):
        if self.machine.config.control_plane and not request.force and self.minor < 13:
            cluster = self.etcd_with_quorum()
            if len(cluster.members) == 2:
                raise GRPCError(
                    Status.UNKNOWN,
                    "etcd member count(2) is insufficient to maintain quorum if upgrade commences",
                )
            if len(cluster.running()) < len(cluster.members):
                raise GRPCError(Status.UNKNOWN, "all members must be healthy to perform an upgrade")
        how = [
            type(request).RebootMode.Name(request.reboot_mode).lower(),
            *["force"] * request.force,
            *["stage"] * request.stage,
        ]
        return self.begin(f"upgrade {' '.join(how)}", self.machine.upgrade(request.image))

    async def Reboot(self, request):
        return self.begin(f"reboot {type(request).Mode.Name(request.mode).lower()}", self.machine.reboot())

    async def Shutdown(self, request):
        return self.begin("shutdown" + " force" * request.force, self.machine.shut_down())

    async def Reset(self, request):
        mode = type(request).WipeMode.Name(request.mode)
        if request.user_disks_to_wipe and mode == "SYSTEM_DISK":
            raise GRPCError(Status.UNKNOWN, "wipe mode SYSTEM_DISK doesn't support UserDisksToWipe parameter")
        if request.system_partitions_to_wipe and mode == "USER_DISKS":
            raise GRPCError(
                Status.UNKNOWN, "wipe mode USER_DISKS doesn't support SystemPartitionsToWipe parameter"
            )
        for path in request.user_disks_to_wipe:
            disk = self.machine.disks.get(path.removeprefix("/dev/"))
            if not disk or disk is self.machine.system_disk:
                reason = "is the system disk" if disk else "wasn't found"
                raise GRPCError(Status.UNKNOWN, f"reset user disk failed: device {path} {reason}")
        return self.begin("reset" + " graceful" * request.graceful, self.machine.reset(request))


def _url(address, port):
    return f"https://[{address}]:{port}" if ":" in address else f"https://{address}:{port}"
