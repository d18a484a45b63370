"""A machine's state as the resources that `talosctl get` shows, with Talos's own names and fields."""

import ipaddress

import yaml
from google.protobuf import struct_pb2

from .api import field, message
from .machineconfig import COMPONENTS

KINDS = {}  # type: namespace, aliases, function
SENSITIVE = {"MachineConfigs.config.talos.dev"}
DEFINITIONS = "ResourceDefinitions.meta.cosi.dev"


def kind(name, namespace, *aliases):
    """Register a function that yields an ID and a spec: a mapping for YAML, bytes for protobuf."""

    def register(function):
        KINDS[name] = (namespace, [name.partition(".")[0].lower(), *aliases], function)
        return function

    return register


def listing(machine, namespace, name):
    if name == DEFINITIONS:
        found = [(other.lower(), _definition(other)) for other in KINDS]
    elif name in KINDS and KINDS[name][0] == namespace:
        found = sorted(KINDS[name][2](machine), key=lambda entry: entry[0])
    else:
        found = []
    for identifier, spec in found:
        version = str(1 + machine.revisions[identifier])
        metadata = {
            "namespace": namespace,
            "type": name,
            "id": identifier,
            "version": version,
            "phase": "running",
        }
        if name in SENSITIVE:
            metadata["annotations"] = {"talos.dev/yaml-spec": "1"}
            encoded = {"proto_spec": field(1, spec), "yaml_spec": yaml.dump(spec, Dumper=yaml.CSafeDumper)}
        elif isinstance(spec, bytes):
            encoded = {"proto_spec": spec}
        else:
            encoded = {"yaml_spec": yaml.dump(spec, Dumper=yaml.CSafeDumper)}
        yield {"metadata": metadata, "spec": encoded}


def _definition(name):
    namespace, aliases, _ = KINDS[name]
    spec = message("cosi.resource.meta.ResourceDefinitionSpec")
    return spec(
        resource_type=name, display_type=name, default_namespace=namespace, all_aliases=aliases
    ).SerializeToString()


@kind("MachineStatuses.runtime.talos.dev", "runtime", "machinestatus")
def machine_status(machine):
    stage = "booting" if machine.stage == "starting" else machine.stage
    yield (
        "machine",
        {"stage": stage, "status": {"ready": stage in ("running", "maintenance"), "unmetConditions": []}},
    )


@kind("Versions.runtime.talos.dev", "runtime", "version")
def version(machine):
    if int(machine.version.split(".")[1]) >= 10:
        yield "version", {"version": f"v{machine.version}"}


@kind("ExtensionStatuses.runtime.talos.dev", "runtime", "extensions")
def extensions(machine):
    if machine.schematic:
        yield "0", {"image": "0.sqsh", "metadata": {"name": "schematic", "version": machine.schematic}}


@kind("MachineConfigs.config.talos.dev", "config", "machineconfig", "mc")
def machine_config(machine):
    yield "v1alpha1", machine.config.text
    yield "persistent", machine.stored.text


@kind("Disks.block.talos.dev", "runtime", "disk")
def disks(machine):
    for disk in machine.disks.values():
        known = {key: value for key in ("serial", "wwid", "transport") if (value := getattr(disk, key))}
        readonly = disk.name.startswith("loop")
        yield (
            disk.name,
            {
                "dev_path": f"/dev/{disk.name}",
                "size": disk.size,
                "readonly": readonly,
                "cdrom": disk.cdrom,
                **known,
            },
        )


@kind("DiscoveredVolumes.block.talos.dev", "runtime")
def volumes(machine):
    path = "dev_dath" if machine.version.startswith("1.8.") else "dev_path"  # misspelt in Talos 1.8
    for disk in machine.disks.values():
        yield (
            disk.name,
            {
                path: f"/dev/{disk.name}",
                "type": "disk",
                "name": "gpt" if disk.partitions else disk.filesystem,
            },
        )
        for index, (label, filesystem) in enumerate(disk.partitions, 1):
            name = f"{disk.name}{'p' * disk.name[-1].isdigit()}{index}"
            labelled = {"partition_label": label} if label else {}
            yield (
                name,
                {
                    path: f"/dev/{name}",
                    "type": "partition",
                    "parent": disk.name,
                    "name": filesystem,
                    **labelled,
                },
            )


@kind("SystemDisks.block.talos.dev", "runtime", "systemdisk")
def system_disk(machine):
    if disk := machine.system_disk:
        yield "system-disk", {"diskID": disk.name, "devPath": f"/dev/{disk.name}"}


@kind("Processors.hardware.talos.dev", "hardware", "cpu")
def processors(_):
    for socket in (0, 1):
        yield (
            f"CPU-{socket}",
            {"manufacturer": "Stand-in", "productName": "Model 1", "coreCount": 2, "threadCount": 4},
        )


@kind("MemoryModules.hardware.talos.dev", "hardware", "ram")
def memory(_):
    yield from [("DIMM-0", {"sizeMiB": 8192}), ("DIMM-1", {"sizeMiB": 8192}), ("DIMM-2", {})]


@kind("HostnameStatuses.net.talos.dev", "network", "hostname")
def hostname(machine):
    name, _, domain = machine.hostname.partition(".")
    yield "hostname", {"hostname": name, "domainname": domain}


@kind("HardwareAddresses.net.talos.dev", "network")
def first_mac(machine):
    name, mac = next(iter(machine.macs.items()))
    yield "first", {"name": name, "hardwareAddr": mac}


@kind("ResolverStatuses.net.talos.dev", "network", "resolvers")
def resolvers(machine):
    leased = [str(ipaddress.ip_interface(machine.lease).network[53])]
    yield (
        "resolvers",
        {"dnsServers": (machine.config and machine.config.nameservers) or leased, "searchDomains": []},
    )


@kind("LinkStatuses.net.talos.dev", "network", "link", "links")
def links(machine):
    configured = {link.name: link for link in machine.links}
    indexes = {name: index for index, name in enumerate({**machine.macs, **configured}, 2)}
    masters = {name: link for link in configured.values() if link.bond for name in link.bond["links"]}
    yield (
        "lo",
        {"index": 1, "type": "loopback", "kind": "", "hardwareAddr": "00:00:00:00:00:00", "mtu": 65536},
    )
    for name, index in indexes.items():
        link = configured.get(name)
        spec = {
            "index": index,
            "type": "ether",
            "kind": "",
            "mtu": link.mtu if link else 1500,
            "linkState": True,
        }
        if name in machine.macs:
            spec["hardwareAddr"] = spec["permanentAddr"] = machine.macs[name]
        if master := masters.get(name):  # a bond gives its own MAC address to every link
            spec |= {
                "masterIndex": indexes[master.name],
                "hardwareAddr": machine.macs[master.bond["links"][0]],
            }
        if link and link.bond:
            options = {
                key: link.bond[key] for key in ("miimon", "updelay", "downdelay") if link.bond.get(key)
            }
            options |= {
                key: link.bond.get(key, default)
                for key, default in (("lacpRate", "slow"), ("xmitHashPolicy", "layer2"))
            }
            spec |= {"kind": "bond", "hardwareAddr": machine.macs[link.bond["links"][0]], "permanentAddr": ""}
            spec["bondMaster"] = {"mode": link.bond["mode"], **options}
        elif "." in name:
            parent, _, tag = name.partition(".")
            spec |= {
                "kind": "vlan",
                "linkIndex": indexes.get(parent, 2),
                "vlan": {"vlanID": int(tag)},
                "hardwareAddr": "",
            }
        yield name, spec


@kind("AddressStatuses.net.talos.dev", "network", "address", "addresses")
def addresses(machine):
    def entry(link, address, scope):
        return f"{link}/{address}", {
            "address": address,
            "linkName": link,
            "scope": scope,
            "flags": "permanent",
        }

    yield entry("lo", "127.0.0.1/8", "host")
    for link in machine.links:
        yield entry(link.name, f"fe80::{machine.number:x}/64", "link")
        yield from (entry(link.name, address, "global") for address in link.addresses)
    for vip in set(machine.kube_api.servers) - set(machine.addresses):
        yield entry(machine.links[0].name, f"{vip}/32", "global")


@kind("RouteStatuses.net.talos.dev", "network", "route", "routes")
def routes(machine):
    for link in machine.links:
        for address in link.addresses:
            network = str(ipaddress.ip_interface(address).network)
            yield f"/{network}/0", {"dst": network, "gateway": "", "outLinkName": link.name, "table": "main"}
        for gateway in link.gateways:
            yield (
                f"{gateway}//1024",
                {"dst": "", "gateway": gateway, "outLinkName": link.name, "table": "main"},
            )


@kind("EtcdMembers.etcd.talos.dev", "etcd", "etcdmember")
def etcd_member(machine):
    if machine.cluster and machine.serving:
        yield "local", {"memberID": f"{machine.etcd[1]:016x}"}


# The rest is what `talosctl upgrade-k8s` reads.


def _component(name, component, image_field):
    @kind(f"{name}.kubernetes.talos.dev", "controlplane")
    def settings(machine):
        if machine.config and machine.config.control_plane:
            yield component, field(image_field, machine.config.image(component))


_component("APIServerConfigs", "kube-apiserver", 1)
_component("ControllerManagerConfigs", "kube-controller-manager", 2)
_component("SchedulerConfigs", "kube-scheduler", 2)


@kind("StaticPods.kubernetes.talos.dev", "k8s")
def static_pods(machine):
    for name in COMPONENTS if machine.config.control_plane else ():
        pod = struct_pb2.Struct()
        pod.update({"spec": {"containers": [{"name": name, "command": [name]}]}})
        yield name, field(1, pod.SerializeToString())


@kind("KubeletSpecs.kubernetes.talos.dev", "k8s")
def kubelet(machine):
    yield "kubelet", field(1, machine.config.image("kubelet"))


@kind("Services.v1alpha1.talos.dev", "runtime", "svc")
def services(machine):
    if machine.serving:
        yield "kubelet", bytes([1 << 3, True, 2 << 3, True])  # running, healthy
