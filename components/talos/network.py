"""A node's network settings as machine config: documents from format v1.12, `machine.network` before."""

from typing import Any

from kubeup.talos.settings import Bond, TalosNode, Vlan, gateways, is_mac, on_link
from kubeup.talosctl import releases
from kubeup.talosctl.documents import Document


def present(**values: Any) -> Document:
    return {key: value for key, value in values.items() if value not in (None, [], {})}


def _dhcp(segment: TalosNode | Vlan) -> bool:
    return (
        segment.uses_dhcp
        if isinstance(segment, TalosNode)
        else segment.dhcp or (segment.dhcp is None and not segment.addresses)
    )


def _vip_segment(node: TalosNode, vip: str | None) -> TalosNode | Vlan | None:
    if not vip or node.role != "controlplane":
        return None
    return next((segment for _, segment in node.segments if on_link(vip, segment)), node)


def _bond_options(bond: Bond) -> Document:
    return present(
        lacpRate=bond.lacp_rate,
        xmitHashPolicy=bond.xmit_hash_policy,
        miimon=bond.miimon,
        updelay=bond.updelay,
        downdelay=bond.downdelay,
    )


def _single_document(node: TalosNode, vip: str | None, config_format: str) -> list[Document]:
    # A bond rewrites its links' hardware addresses, but v1.8 can select by nothing else.
    mac_key = "hardwareAddr" if config_format == "v1.8" else "permanentAddr"
    shared = _vip_segment(node, vip)

    def addressing(segment: TalosNode | Vlan) -> Document:
        return present(
            addresses=segment.addresses,
            routes=[
                {"network": "::/0" if ":" in g else "0.0.0.0/0", "gateway": g} for g in gateways(segment)
            ],
            mtu=segment.mtu,
            dhcp=_dhcp(segment) or None,
            vip={"ip": vip} if segment is shared else None,
        )

    devices = []
    if link := node.interface:
        device: Document = {"interface": link}
        if is_mac(link):
            device = {"deviceSelector": {mac_key: link, "physical": True}}
        if bond := node.bond:
            by_mac = {"deviceSelectors": [{mac_key: mac} for mac in bond.links]}
            links = by_mac if is_mac(bond.links[0]) else {"interfaces": bond.links}
            device["bond"] = {**links, "mode": bond.mode, **_bond_options(bond)}
        vlans = [{"vlanId": vlan.id, **addressing(vlan)} for vlan in node.vlans]
        devices.append(device | addressing(node) | present(vlans=vlans))
    network = present(hostname=node.hostname, interfaces=devices, nameservers=node.nameservers)
    return [{"machine": {"network": network}}]


def _multi_document(node: TalosNode, vip: str | None) -> list[Document]:
    found: list[Document] = []
    shared = _vip_segment(node, vip)

    def add(kind: str, **fields: Any) -> None:
        found.append({"apiVersion": "v1alpha1", "kind": kind, **present(**fields)})

    def named(link: str, index: int) -> str:
        if not is_mac(link):
            return link
        add(
            "LinkAliasConfig", name=f"net{index}", selector={"match": f'mac(link.permanent_addr) == "{link}"'}
        )
        return f"net{index}"

    def add_link(kind: str, name: str, segment: TalosNode | Vlan, **fields: Any) -> None:
        addresses = [{"address": address} for address in segment.addresses]
        routes = [{"gateway": gateway} for gateway in gateways(segment)]
        add(kind, name=name, **fields, mtu=segment.mtu, addresses=addresses, routes=routes)
        if _dhcp(segment):
            add("DHCPv4Config", name=name)
        if segment is shared:
            add("Layer2VIPConfig", name=vip, link=name)

    add("HostnameConfig", hostname=node.hostname, auto="off")
    if node.nameservers:
        add("ResolverConfig", nameservers=[{"address": address} for address in node.nameservers])
    if node.interface:
        link = named(node.interface, 0)
        if bond := node.bond:
            links = [named(member, index) for index, member in enumerate(bond.links)]
            add_link("BondConfig", link, node, links=links, bondMode=bond.mode, **_bond_options(bond))
        else:
            add_link("LinkConfig", link, node)
        for vlan in node.vlans:
            add_link(
                "VLANConfig", f"{link[: 14 - len(str(vlan.id))]}.{vlan.id}", vlan, vlanID=vlan.id, parent=link
            )
    return found


def network(node: TalosNode, vip: str | None, config_format: str) -> list[Document]:
    if releases.minor(config_format) >= 12:
        return _multi_document(node, vip)
    return _single_document(node, vip, config_format)
