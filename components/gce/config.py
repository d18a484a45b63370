"""The settings of a GCE cluster."""

import os
import shutil
import subprocess
from collections import Counter
from ipaddress import IPv4Network
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PrivateAttr

from kubeup.config.fields import (
    ENCRYPTED,
    LabelValue,
    Number,
    Range,
    Seconds,
    Secret,
    Taint,
    Text,
    Url,
    Version,
    any_case,
    matching,
    split_taint,
)
from kubeup.config.model import ClusterConfig, Mistakes, Model
from kubeup.gce import machines
from kubeup.gce.fields import (
    AcceleratorType,
    ClusterName,
    DiskType,
    Image,
    KubernetesVersion,
    MachineType,
    NodeLabelKey,
    PoolName,
    Ports,
    Project,
    Repository,
    ResourceName,
    Role,
    Snapshot,
    Zone,
)
from kubeup.gce.talos import limits

MAX_NODES = 5000
MAX_GROUP = 1000  # VMs in a zonal managed instance group
VM_POD_PREFIX = 24
_PROJECT_VARIABLES = ("GOOGLE_PROJECT", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT", "CLOUDSDK_CORE_PROJECT")
_UNUSABLE = [IPv4Network(r) for r in ("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4")]

Count = Annotated[Number, Field(ge=0)]
DiskSize = Annotated[Number, Field(ge=10, le=65536)]
Schematic = Annotated[
    Text,
    AfterValidator(str.lower),
    matching("[0-9a-f]{64}", "is not a schematic's ID; https://factory.talos.dev gives one, of 64 digits"),
]


def _odd(count: int) -> int:
    if count not in (1, 3):
        raise ValueError("masters cannot be run; use 1, or 3 to survive the loss of one")
    return count


class ExistingNetwork(Model):
    network: ResourceName = Field(description="The VPC's name, in the cluster's project.")
    subnet: ResourceName = Field(description="The subnet's name. Its VMs need a way out, such as Cloud NAT.")
    pod_range: ResourceName = Field("pods", description="The name of the subnet's secondary range for pods.")


class Network(Model):
    nodes: Range = Field(IPv4Network("10.240.0.0/20"), description="The subnet's range. It may only widen.")
    pods: Range = Field(IPv4Network("10.244.0.0/16"), description="Pod addresses. Each VM takes a /24.")
    services: Range = Field(IPv4Network("10.96.0.0/16"), description="Service addresses, /12 to /27.")
    existing: ExistingNetwork | None = Field(
        None, description="Use this network, and leave it on destroy. `nodes` and `pods` must match it."
    )

    def mistakes(self) -> Mistakes:
        ranges = {"nodes": self.nodes, "pods": self.pods, "services": self.services}
        for (first, one), (second, other) in combinations(ranges.items(), 2):
            if one.overlaps(other):
                yield second, f"{other} overlaps network.{first} ({one}); choose separate ranges"
        for key, chosen in ranges.items():
            if any(chosen.overlaps(reserved) for reserved in _UNUSABLE):
                yield key, f"{chosen} holds reserved addresses; choose a private range, as in 10.0.0.0/8"
        if not 12 <= self.services.prefixlen <= 27:
            yield "services", f"{self.services} is too large or too small; use a /12 to a /27"


class Machine(Model):
    machine_type: MachineType = Field("e2-standard-2", description="Arm types get Arm images and binaries.")
    image: Image = Field(
        "ubuntu", description="`ubuntu` (24.04 LTS), `debian` (13), or the path of an image made from one."
    )
    disk_type: DiskType | None = Field(
        None, description="The boot disk. Default: pd-balanced, or hyperdisk-balanced where it is required."
    )
    disk_size: DiskSize = Field(50, description="The boot disk, in GB.")
    secure_boot: bool = Field(True, description="Turn it off to load unsigned modules, such as GPU drivers.")

    def mistakes(self) -> Mistakes:
        yield from self._disk_mistakes("diskType", self.disk_type)

    def _disk_mistakes(self, key: str, disk_type: str | None) -> Mistakes:
        if machines.needs_hyperdisk(self.machine_type) and disk_type not in (None, "hyperdisk-balanced"):
            yield key, f"{self.machine_type} cannot use {disk_type}; use hyperdisk-balanced"


class Masters(Machine):
    count: Annotated[Number, AfterValidator(_odd)] = Field(1, description="1 or 3. It can grow, not shrink.")
    etcd_disk_type: DiskType | None = Field(
        None, description="Default: pd-ssd, or hyperdisk-balanced where it is required. It cannot change."
    )
    etcd_disk_size: DiskSize = Field(20, description="In GB. It can grow, not shrink.")

    def mistakes(self) -> Mistakes:
        yield from super().mistakes()
        yield from self._disk_mistakes("etcdDiskType", self.etcd_disk_type)
        if "/family/" in self.image:
            # The provider would take each newer image of the family for an edit.
            yield "image", f"{self.image} could replace the masters at any `up`; name one image of the family"
        if self.machine_type.endswith(("-micro", "-small", "-1")):
            yield "machineType", f"{self.machine_type} is too small for a master; use e2-medium or larger"


class Autoscale(Model):
    min: Count = Field(description="The pool starts at this size.")
    max: Count = Field(description="The largest size, over all of the pool's zones.")

    def mistakes(self) -> Mistakes:
        if self.max < max(self.min, 1):
            yield "max", f"{self.max} is too low; use at least {max(self.min, 1)}"


class OpenPorts(Model):
    ports: list[Ports] = Field(min_length=1, description="Ports, or ranges such as `30000-32767`.")
    sources: list[Range] = Field(alias="from", min_length=1, description="Who may connect.")
    protocol: Annotated[Literal["tcp", "udp"], any_case("tcp", "udp")] = Field(
        "tcp", description="`tcp` or `udp`."
    )


class Accelerator(Model):
    type: AcceleratorType = Field(description="Such as `nvidia-tesla-t4`. Drivers are yours to install.")
    count: Number = Field(1, ge=1, le=16, description="For each VM.")


class Pool(Machine):
    size: Count | None = Field(None, description="A fixed number of nodes. Give this or `autoscale`.")
    autoscale: Autoscale | None = Field(None, description="Bounds for cluster-autoscaler.")
    zones: list[Zone] | None = Field(None, min_length=1, description="Default: the cluster's zones.")
    max_unavailable: Number = Field(1, ge=1, description="How many nodes are drained and replaced at once.")
    spot: bool = Field(False, description="Use Spot VMs.")
    accelerators: list[Accelerator] = Field([], description="GPUs to attach.")
    public_addresses: bool = Field(False, description="Give each VM an external address.")
    open_ports: list[OpenPorts] = Field([], description="Firewall openings to this pool's VMs.")
    labels: dict[NodeLabelKey, LabelValue] = Field({}, description="Node labels.")
    taints: list[Taint] = Field([], description="Node taints, each `key=value:Effect`.")
    autohealing: bool = Field(True, description="Let GCE recreate a VM whose kube-proxy stops answering.")

    @property
    def smallest(self) -> int:
        return self.autoscale.min if self.autoscale else self.size or 0

    @property
    def largest(self) -> int:
        return self.autoscale.max if self.autoscale else self.size or 0

    def mistakes(self) -> Mistakes:
        yield from super().mistakes()
        if (self.size is None) == (self.autoscale is None):
            yield "size", "give exactly one of `size: N` and `autoscale: {min: N, max: N}`"
        for (key, effect), times in Counter(split_taint(taint)[::2] for taint in self.taints).items():
            if times > 1:
                yield "taints", f"{key} is there twice with {effect}; keep one"


class Roles(Model):
    masters: list[Role] = Field([], description="More project roles for the masters' service account.")
    nodes: list[Role] = Field([], description="Project roles for the nodes' service account, which has none.")


class Addons(Model):
    cloud_controller: bool = Field(True, description="Run the GCE cloud controller, for LoadBalancers.")
    disks: bool = Field(True, description="Run the PD CSI driver, with a default StorageClass.")
    images: dict[Text, Text] = Field({}, description="Images to use instead, by container name.")


class Backups(Model):
    every_hours: Count = Field(6, le=720, description="Time between etcd snapshots; 0 takes none.")
    keep: Number = Field(28, ge=1, le=500, description="How many scheduled snapshots to keep.")
    on_destroy: Annotated[Literal["keep", "delete"], any_case("keep", "delete")] = Field(
        "keep", description="What destroy does with the bucket, if it holds snapshots: `keep` or `delete`."
    )


class Timeouts(Model):
    ready: Seconds = Field(1200, description="Seconds to wait for a machine or the cluster to turn healthy.")
    drain: Seconds = Field(900, description="Seconds to wait for one node to drain.")


def _default_project() -> str:
    if found := next(filter(None, map(os.environ.get, _PROJECT_VARIABLES)), None):
        return found
    if not shutil.which("gcloud"):
        return ""
    argv = ["gcloud", "config", "get", "project"]
    return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout.strip()


class GceConfig(ClusterConfig):
    name: ClusterName = Field(
        description="Starts each resource's name. Default: the stack's. It cannot change."
    )
    project: Project = Field(
        alias="gcp:project",
        default_factory=_default_project,
        description="Default: GOOGLE_PROJECT or its synonyms, then gcloud's default project.",
    )
    credentials: Secret | None = Field(
        None, alias="gcp:credentials", description="The provider's key or key file, which steps use too."
    )
    access_token: Secret | None = Field(
        None, alias="gcp:accessToken", description="Steps cannot see this; set GOOGLE_OAUTH_ACCESS_TOKEN too."
    )
    impersonate: Text | None = Field(
        None, alias="gcp:impersonateServiceAccount", description="Whom the provider and the steps act as."
    )
    delegates: list[Text] = Field(
        [], alias="gcp:impersonateServiceAccountDelegates", description="The chain that leads there."
    )
    kubernetes: KubernetesVersion = Field(description="The exact version, from 1.33 to 1.37, such as 1.36.6.")
    os: Annotated[Literal["talos"], any_case("talos")] | None = Field(
        None, description="`talos`, in place of kubeadm on `image`; some defaults differ. It cannot change."
    )
    talos: Version | None = Field(None, description="With `os: talos`: the exact version, such as 1.12.6.")
    schematic: Schematic | None = Field(
        None, description="With `os: talos`: an Image Factory schematic's ID."
    )
    zones: list[Zone] = Field(min_length=1, description="Zones of one region, such as [us-central1-a].")
    api_access: list[Range] = Field(
        [], max_length=5000, description="Who may reach the API. Required unless the cluster is private."
    )
    private: bool = Field(False, description="No public API address. Steps then go through IAP, with gcloud.")
    network: Network = Field(default_factory=Network, description="Address ranges.")
    masters: Masters = Field(default_factory=Masters, description="The control plane.")
    pools: dict[PoolName, Pool] = Field({}, max_length=200, description="Node pools, by name.")
    roles: Roles = Field(default_factory=Roles, description="Extra IAM roles.")
    addons: Addons = Field(default_factory=Addons, description="Cloud integrations.")
    manifests: list[Text] = Field([], description="YAML files or folders to apply, relative to the project.")
    backups: Backups = Field(default_factory=Backups, description="etcd snapshots.")
    restore: Snapshot | None = Field(
        None, description="Setting this replaces all cluster data with that snapshot, once."
    )
    keys: Secret | None = Field(None, description="Keys to use, not new ones; see `kubeup secrets import`.")
    release: Text | None = Field(None, description="A folder with your own build of Kubernetes.")
    mirror: Url = Field("https://dl.k8s.io/release", description="Where VMs download Kubernetes.")
    image_repository: Repository = Field("registry.k8s.io", description="Where VMs pull Kubernetes' images.")
    metadata_url: Url = Field("http://metadata.google.internal", description="The VMs' metadata server.")
    timeouts: Timeouts = Field(default_factory=Timeouts, description="Deadlines.")

    _root: Path = PrivateAttr(default_factory=Path)

    def model_post_init(self, context: Any) -> None:
        self._root = (context or {}).get("root", Path())
        self.model_fields_set.add("project")  # so that the saved settings do not depend on the environment
        if self.os:
            self.__dict__.update(limits.defaults(self))

    @property
    def root(self) -> Path:
        """Where `manifests` and `release` are relative to."""
        return self._root

    @property
    def region(self) -> str:
        return self.zones[0].rpartition("-")[0]

    def mistakes(self) -> Mistakes:
        if not self.project:
            yield "gcp:project", "is required; run `pulumi config set gcp:project ID`, or set GOOGLE_PROJECT"
        token = self.access_token and self.access_token.get_secret_value()
        if token and token not in (ENCRYPTED, os.environ.get("GOOGLE_OAUTH_ACCESS_TOKEN")):
            yield (
                "gcp:accessToken",
                "does not reach kubeup's steps; put the token in GOOGLE_OAUTH_ACCESS_TOKEN",
            )
        if not self.api_access and not self.private:
            yield (
                "apiAccess",
                "is required; list who may reach the API, this machine included: [192.0.2.7/32]",
            )
        yield from self._zone_mistakes("zones", self.zones)
        for name, pool in self.pools.items():
            yield from self._zone_mistakes(f"pools.{name}.zones", pool.zones or [])
            if MAX_GROUP * len(pool.zones or self.zones) < pool.largest <= MAX_NODES:
                yield f"pools.{name}", f"{pool.largest} nodes is over {MAX_GROUP} a zone; split the pool"
        yield from self._size_mistakes()
        if self.os:
            yield from limits.mistakes(self)
        else:
            unused = [key for key in ("talos", "schematic") if getattr(self, key)]
            yield from (
                (key, "has no effect without `os: talos`; add that, or remove this") for key in unused
            )

    def _zone_mistakes(self, key: str, zones: list[str]) -> Mistakes:
        for zone, times in Counter(zones).items():
            if zone.rpartition("-")[0] != self.region:
                yield key, f"{zone} is not in {self.region}; use zones of one region"
            if times > 1:
                yield key, f"{zone} is there twice; keep one"

    def _size_mistakes(self) -> Mistakes:
        vms = self.masters.count + sum(pool.largest for pool in self.pools.values())
        if vms > MAX_NODES:
            yield (
                "pools",
                f"{vms} nodes, masters included, is over Kubernetes' {MAX_NODES:,}; lower the sizes",
            )
            return
        # GCE keeps four addresses of a subnet, and the API takes one.
        needed = {"pods": VM_POD_PREFIX - (vms - 1).bit_length(), "nodes": 32 - (vms + 4).bit_length()}
        for key, prefix in needed.items():
            if (chosen := getattr(self.network, key)).prefixlen > prefix:
                yield f"network.{key}", f"{chosen} is too small for {vms} VMs; use a /{prefix} or wider"
