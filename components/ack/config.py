"""The settings of `topology: ack`."""

from collections.abc import Hashable
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue

from kubeup.ack import fields as ack
from kubeup.ack.command import BadCommand, Flags, parse
from kubeup.ack.flags import flag_mistakes
from kubeup.config.fields import (
    ENCRYPTED,
    OR_OUTPUT,
    LabelValue,
    Name,
    Number,
    Port,
    Seconds,
    Secret,
    Taint,
    Url,
    any_case,
    is_output,
    split_taint,
)
from kubeup.config.model import ClusterConfig, Mistakes, Model

MAX_HOSTS = 500

SecretInput = Annotated[Secret, OR_OUTPUT]
_AT_JOIN = "Applied when the host joins."


class HostSettings(Model):
    """What a host sets for itself or takes from `defaults`."""

    user: ack.User | None = Field(
        default=None, description="The SSH user. Default: root. Any other needs sudo without a password."
    )
    port: Port | None = Field(default=None, description="The SSH port. Default: 22.")
    labels: dict[ack.NodeLabelKey, LabelValue] = Field(
        default={},
        description="Node labels, added to those of `defaults` and the node pool. Edits apply live.",
    )
    taints: list[Taint] = Field(
        default=[], description=f"As key=value:Effect, added to those of `defaults` and the pool. {_AT_JOIN}"
    )
    runtime: Annotated[Literal["containerd", "docker"], any_case("containerd", "docker")] | None = Field(
        default=None, description=f"The container runtime. Default: the node pool's. {_AT_JOIN}"
    )
    runtime_version: ack.Word | None = Field(
        default=None, description=f"The runtime's version. Default: the node pool's. {_AT_JOIN}"
    )
    node_name_mode: ack.Line | None = Field(
        default=None, description=f"How ACK names the node, such as nodeip. Default: the pool's. {_AT_JOIN}"
    )
    ip_stack: Annotated[Literal["ipv4", "ipv6", "dual"], any_case("ipv4", "ipv6", "dual")] | None = Field(
        default=None, description=f"The node's IP families. Default: the cluster's. {_AT_JOIN}"
    )
    node_config: dict[str, JsonValue] | None = Field(
        default=None,
        description=f"Replaces the pool's node config, as {{kubelet_config: {{maxPods: 64}}}}. {_AT_JOIN}",
    )
    node_type: Annotated[Literal["ecs", "lingjun", "bmcp"], any_case("ecs", "lingjun", "bmcp")] | None = (
        Field(
            default=None, description="Default: ecs. The others have no metadata service: set `instanceId`."
        )
    )
    instance_type: ack.Word | None = Field(default=None, description="Required for a Lingjun node.")
    instance_metadata: ack.Line | None = Field(
        default=None, description="Text for a Lingjun node's /etc/lingjun_metadata."
    )
    extra_args: ack.ExtraArguments | None = Field(
        default=None, description=f"More arguments for the vendor's kubernetes.sh, one word each. {_AT_JOIN}"
    )
    environment: dict[ack.Variable, ack.Line] = Field(
        default={},
        description="More variables for the attach, such as KUBE_VERSION or https_proxy. Not secret.",
    )
    disable_swap: bool | None = Field(
        default=None, description="Turn swap off, also in /etc/fstab. Default: false, and swap is an error."
    )
    format_disk: bool | None = Field(
        default=None, description="Let ACK format a data disk for containers, erasing it. Default: false."
    )
    take_over: bool | None = Field(
        default=None, description="Take a node from another stack, or wipe another cluster's. Default: false."
    )


def _missing_host_key(address: str, port: int | None) -> Mistakes:
    where = f"{f'-p {port} ' if port not in (None, 22) else ''}{'ADDRESS' if is_output(address) else address}"
    yield (
        "hostKey",
        f"is required; fetch it with `ssh-keyscan -t ed25519 {where}`, and compare it with "
        "/etc/ssh/ssh_host_ed25519_key.pub through the instance's console",
    )


class Host(HostSettings):
    address: Annotated[ack.Address, OR_OUTPUT] = Field(description="Its IP address or name, for SSH.")
    host_key: Annotated[ack.HostKey, OR_OUTPUT] = Field(
        default="", description="Required: its SSH host key, from `ssh-keyscan -t ed25519 ADDRESS`."
    )
    instance_id: ack.Identifier | None = Field(
        default=None, description="Required for Lingjun and bmcp nodes."
    )

    def mistakes(self) -> Mistakes:
        if self.host_key == "":
            yield from _missing_host_key(self.address, self.port)


class Bastion(Model):
    address: Annotated[ack.Address, OR_OUTPUT] = Field(description="Its IP address or name.")
    host_key: Annotated[ack.HostKey, OR_OUTPUT] = Field(default="", description="Required: its SSH host key.")
    user: ack.User = Field(default="root", description="The SSH user. It needs no privileges.")
    port: Port = Field(default=22, description="The SSH port.")
    private_key: SecretInput | None = Field(default=None, description="Default: the hosts' credentials.")
    private_key_passphrase: SecretInput | None = Field(
        default=None, description="Of an encrypted `privateKey`."
    )
    password: SecretInput | None = Field(default=None, description="Default: the hosts' credentials.")

    def mistakes(self) -> Mistakes:
        if self.host_key == "":
            yield from _missing_host_key(self.address, self.port)


class Endpoints(Model):
    api: Url | None = Field(default=None, description="The signed ACK API. Default: the region's.")
    openapi: Url | None = Field(
        default=None,
        description="Where hosts get node info. Default: https://cs-anony-vpc.REGION.aliyuncs.com.",
    )
    packages: Url | None = Field(
        default=None, description="Where hosts get the vendor's package. Default: ACK's bucket in the region."
    )
    metadata: Url = Field(default="http://100.100.100.200", description="The hosts' metadata service.")
    ca: ack.Certificates | None = Field(
        default=None, description="The CAs to trust for these services, as PEM. Default: the public ones."
    )
    allow_http: bool = Field(
        default=False,
        description="Get node info by plain HTTP, as attach_node.sh does, and permit http:// URLs here.",
    )


class PrivateCloud(Model):
    """What the vendor fills into attach_node.sh for one installation. `[regionid]` stands for `region`."""

    file_server: Url = Field(description="The server that has packages below /static/k8s/.")
    registry: ack.Line = Field(description="The image registry; images are below /acs.")
    center_region: ack.Identifier = Field(description="The installation's central region.")
    internet_domain: ack.Line = Field(default="", description="Becomes INTERNET_DOMAIN.")
    insecure_registry: ack.Line = Field(default="", description="Becomes INSECURE_REGISTRY.")
    additional_insecure_registry: ack.Line = Field(
        default="", description="Becomes ADDITION_INSECURE_REGISTRY."
    )
    slb_endpoint: ack.Line = Field(default="", description="Becomes SLB_ENDPOINT.")
    ecs_endpoint: ack.Line = Field(default="", description="Becomes ECS_ENDPOINT.")
    vpc_endpoint: ack.Line = Field(default="", description="Becomes VPC_ENDPOINT.")


class AckConfig(ClusterConfig):
    region: ack.Identifier = Field(
        description="The cluster's region, such as cn-hangzhou. It cannot change later."
    )
    cluster_id: ack.Identifier = Field(description="The existing cluster's ID. It cannot change later.")
    node_pool_id: ack.Identifier | None = Field(
        default=None, description="The node pool that hosts join. Required without `attachCommand`."
    )
    attach_command: SecretInput | None = Field(
        default=None,
        description="The command from the console. Default: get one with Alibaba Cloud credentials.",
    )
    hosts: dict[Name, Host] = Field(default={}, description=f"The hosts by name; up to {MAX_HOSTS}.")
    defaults: HostSettings = Field(default_factory=HostSettings, description="Settings for every host.")
    ssh_private_key: SecretInput | None = Field(
        default=None, description="The key's text. Default: the SSH agent."
    )
    ssh_private_key_passphrase: SecretInput | None = Field(
        default=None, description="Of an encrypted `sshPrivateKey`."
    )
    ssh_password: SecretInput | None = Field(default=None, description="The SSH user's password.")
    bastion: Bastion | None = Field(
        default=None, description="A jump host through which all hosts are reached."
    )
    endpoints: Endpoints = Field(default_factory=Endpoints, description="Where ACK's services are.")
    private_cloud: PrivateCloud | None = Field(
        default=None, description="For Apsara Stack. It needs `endpoints.openapi` too."
    )
    package_sha256: ack.Sha256s = Field(
        default=[], description="Accept only a vendor package with one of these checksums. Default: any."
    )
    cluster_ca: ack.Certificates | None = Field(
        default=None, description="The cluster's CA as PEM, to verify the API server when asking its version."
    )
    allow_rejoin: bool = Field(
        default=False,
        description="Let `up` drain, detach and attach a host when a setting applied at join changes.",
    )
    max_unavailable: Number = Field(default=1, ge=1, description="How many hosts rejoin at a time.")
    drain: bool = Field(default=True, description="Evict a node's pods before it is detached.")
    connect_timeout: Seconds = Field(
        default=60, description="Seconds to keep trying a host or the ACK API that does not answer."
    )
    attach_timeout: Seconds = Field(default=1800, description="Seconds that an attach may take on a host.")
    ready_timeout: Seconds = Field(default=600, description="Seconds for an attached node to become Ready.")
    drain_timeout: Seconds = Field(default=1800, description="Seconds for nodes to drain and leave.")

    def host(self, name: str) -> Host:
        """The host, with `defaults` filled in."""
        own = self.hosts[name]
        merged: dict[str, Any] = {"user": "root", "port": 22, "node_type": "ecs"}
        for layer in (self.defaults, own):
            merged |= {key: value for key, value in vars(layer).items() if value is not None}
        taints = {split_taint(taint)[::2]: taint for taint in self.defaults.taints + own.taints}
        merged |= {
            "labels": self.defaults.labels | own.labels,
            "environment": self.defaults.environment | own.environment,
            "taints": sorted(taints.values()),
        }
        return own.model_copy(update=merged)

    def pasted(self) -> Flags | None:
        """The flags of `attachCommand`, if it is set and can be read here."""
        command = self.attach_command
        if command is None or is_output(command) or command.get_secret_value() == ENCRYPTED:
            return None
        return parse(command.get_secret_value(), self.region, self.cluster_id)

    def mistakes(self) -> Mistakes:
        if len(self.hosts) > MAX_HOSTS:
            yield "hosts", f"has {len(self.hosts)} hosts; split them into stacks of up to {MAX_HOSTS}"
            return
        if self.attach_command is None and not self.node_pool_id:
            yield "nodePoolId", "is required without attachCommand; copy it from the node pool's page"
        if self.attach_command is not None and self.allow_rejoin:
            yield "allowRejoin", "needs Alibaba Cloud credentials; remove it, or remove attachCommand"
        try:
            pasted = self.pasted() or Flags()
        except BadCommand as problem:
            pasted = Flags()
            yield "attachCommand", str(problem)
        yield from self._endpoint_mistakes()
        first: dict[Hashable, str] = {}
        for name in self.hosts:
            host = self.host(name)
            for key, value in (("address", (host.address, host.port)), ("instanceId", host.instance_id)):
                if value and first.setdefault(value, name) != name:
                    yield f"hosts.{name}.{key}", f"is also that of {first[value]}; list each machine once"
            yield from ((f"hosts.{name}.{key}", text) for key, text in flag_mistakes(self, host, pasted))

    def _endpoint_mistakes(self) -> Mistakes:
        urls = {f"endpoints.{key}": getattr(self.endpoints, key) for key in ("api", "openapi", "packages")}
        if self.private_cloud:
            urls["privateCloud.fileServer"] = self.private_cloud.file_server
            if not self.endpoints.openapi:
                yield (
                    "endpoints.openapi",
                    "is required with privateCloud; copy OPENAPI from your attach_node.sh",
                )
        for key, url in urls.items():
            if url and url.startswith("http:") and not self.endpoints.allow_http:
                yield key, "is plain HTTP; use https://, or set endpoints.allowHttp: true"
        if self.endpoints.api and self.endpoints.api.count("/") > 2:
            yield "endpoints.api", "has a path; write only https://host"
