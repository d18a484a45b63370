"""Firewall rules, one for each purpose."""

from dataclasses import dataclass, field

from kubeup.gce import plan
from kubeup.gce.config import GceConfig
from kubeup.gce.talos import TALOS_PORT

KUBE_PROXY_HEALTH_PORT = 10256
HEALTH_CHECKS = ["35.191.0.0/16", "130.211.0.0/22"]
PUBLIC_BALANCER_CHECKS = ["209.85.152.0/22", "209.85.204.0/22"]
_IAP = ["35.235.240.0/20"]


@dataclass(frozen=True)
class Opening:
    purpose: str
    targets: list[str]
    ports: dict[str, list[str]]  # by protocol; an empty list is every port
    ranges: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)


def openings(config: GceConfig) -> dict[str, Opening]:
    """By the end of their names."""
    masters, nodes = [plan.master_tag(config)], [plan.node_tag(config)]
    inside = [str(config.network.nodes), str(config.network.pods)]
    api = {"tcp": [str(plan.API_PORT)]}
    all_but_etcd = {"tcp": ["1-2378", "2381-65535"], "udp": [], "icmp": [], "sctp": []}
    checkers = HEALTH_CHECKS + ([] if config.private else PUBLIC_BALANCER_CHECKS)
    node_health = {"tcp": [str(KUBE_PROXY_HEALTH_PORT)]}
    rules = {
        "internal-nodes": Opening("VMs and pods to nodes", nodes, {"all": []}, inside),
        "internal-masters": Opening("VMs and pods to masters, except etcd", masters, all_but_etcd, inside),
        "etcd": Opening("etcd, between masters", masters, {"tcp": ["2379-2380"]}, tags=masters),
        "health-masters": Opening("The API balancers' health checks", masters, api, checkers),
        "health-nodes": Opening("Autohealing's health checks", nodes, node_health, HEALTH_CHECKS),
        "iap-ssh": Opening("SSH through IAP", masters + nodes, {"tcp": ["22"]}, _IAP),
    }
    if config.os:
        # A new master takes its config from whoever calls first, so no node or pod may reach its API.
        talos = {"tcp": [str(TALOS_PORT)]}
        all_but_etcd["tcp"] = ["1-2378", f"2381-{TALOS_PORT - 1}", f"{TALOS_PORT + 1}-65535"]
        rules["talos"] = Opening(
            "The Talos API, through IAP and between masters", masters, talos, _IAP, masters
        )
        del rules["iap-ssh"]
    if config.private:
        rules["iap-api"] = Opening("The API through IAP", masters, api, _IAP)
    # A rule with no source would be open to the world.
    if config.api_access:
        rules["api"] = Opening("The API", masters, api, sorted(set(map(str, config.api_access))))
    for name, pool in config.pools.items():
        for index, opened in enumerate(pool.open_ports):
            rules[f"open-{name}-{index}"] = Opening(
                f"openPorts of pool {name}",
                [plan.pool_tag(config, name)],
                {opened.protocol: opened.ports},
                sorted(set(map(str, opened.sources))),
            )
    return rules
