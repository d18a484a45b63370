"""The job that host/attach.sh takes: its own settings, and the vendor's arguments and variables."""

import hashlib
import json
from typing import Any

from kubeup.ack.command import EXPORTED, Flags
from kubeup.ack.config import AckConfig, Host, PrivateCloud
from kubeup.ack.flags import flags_for

# What the vendor's script applies once, when a node joins.
JOIN_KEYS = (
    "taints",
    "runtime",
    "runtime_version",
    "node_name_mode",
    "ip_stack",
    "node_config",
    "node_type",
    "instance_type",
    "instance_metadata",
    "extra_args",
)


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:12]


def join_settings(host: Host) -> dict[str, Any]:
    """Hosts keep a digest of these. Unset keys stay out, so that a new key changes no digest."""
    return {key: value for key in JOIN_KEYS if (value := getattr(host, key))}


def _private_variables(cloud: PrivateCloud, region: str) -> dict[str, str]:
    templates = {
        "CLOUD_TYPE": "private",
        "PKG_FILE_SERVER": f"{cloud.file_server}/static/k8s/",
        "KUBE_REPO_PREFIX": f"{cloud.registry}/acs",
        "CENTER_REGION": cloud.center_region,
        "INTERNET_DOMAIN": cloud.internet_domain,
        "INSECURE_REGISTRY": cloud.insecure_registry,
        "ADDITION_INSECURE_REGISTRY": cloud.additional_insecure_registry,
        "SLB_ENDPOINT": cloud.slb_endpoint,
        "ECS_ENDPOINT": cloud.ecs_endpoint,
        "VPC_ENDPOINT": cloud.vpc_endpoint,
    }
    return {name: value.replace("[regionid]", region) for name, value in templates.items()}


def variables(config: AckConfig, host: Host, flags: Flags) -> dict[str, str]:
    """All that is known before the host is asked; the script adds the rest."""
    region, endpoints = config.region, config.endpoints
    scheme = "http" if endpoints.allow_http else "https"
    packages = endpoints.packages or f"https://aliacs-k8s-{region}.oss-{region}-internal.aliyuncs.com"
    beta = host.environment.get("BETA_VERSION") or flags["--beta-version"]
    found = {
        "CLOUD_TYPE": "public",
        "OPENAPI": endpoints.openapi or f"{scheme}://cs-anony-vpc.{region}.aliyuncs.com",
        "KUBE_REPO_PREFIX": f"registry-vpc.{region}.aliyuncs.com/acs",
        "BETA_PATH": beta and f"/{beta}",
        "NODE_TYPE": flags.node_type(),
    }
    if not config.private_cloud:
        found |= {"PKG_FILE_SERVER": packages + found["BETA_PATH"], "PKG_FILE_SERVER_NO_BETA": packages}
    found |= host.environment
    found |= {EXPORTED[flag]: value for flag, value in flags.pairs if flag in EXPORTED and value}
    found.setdefault("IP_STACK", "ipv4")
    if found["IP_STACK"] in ("dual", "ipv6"):
        found["IPV6_ENABLE"] = "true"
    if "k8s.aliyun.com=true" in flags["--labels"]:
        found["AUTO_SCALE_NODE"] = "true"
    if flags["--registry-url"]:
        found["KUBE_REPO_PREFIX"] = f"{flags['--registry-url']}/acs"
    if config.private_cloud:
        found |= _private_variables(config.private_cloud, region)
    return {name: value for name, value in found.items() if value}


def job(config: AckConfig, name: str, command: Flags, owner: str) -> bytes:
    host = config.host(name)
    flags = flags_for(config, host, command)
    # The console's --disable-swap counts as consent unless the stack says no.
    disable_swap = "--disable-swap" in flags if host.disable_swap is None else host.disable_swap
    settings = {
        "owner": owner,
        "cluster": config.cluster_id,
        "region": config.region,
        "settings": digest(join_settings(host)),
        "pool": config.node_pool_id,
        "metadata_url": config.endpoints.metadata,
        "allow_http": config.endpoints.allow_http,
        "ca": config.endpoints.ca,
        "cluster_ca": config.cluster_ca,
        "sha256": ",".join(config.package_sha256),
        "disable_swap": disable_swap,
        "take_over": host.take_over,
        "deadline": config.attach_timeout,
    }
    records = [
        *(f"set:{key}={'true' if value is True else value}" for key, value in settings.items() if value),
        *(f"env:{key}={value}" for key, value in variables(config, host, flags).items()),
        *(f"arg:{word}" for word in flags.words()),
        "set:end=true",
    ]
    return "".join(f"{record}\0" for record in records).encode()
