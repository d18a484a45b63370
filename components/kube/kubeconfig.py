"""Kubeconfig documents: making one, and merging it into a user's file."""

import base64
from collections.abc import Mapping
from typing import Any

_SECTIONS = ("clusters", "users", "contexts")


def _encoded(pem: str) -> str:
    return base64.b64encode(pem.encode()).decode()


def document(name: str, server: str, ca: str, user: Mapping[str, Any]) -> dict[str, Any]:
    """`user` is a certificate and key (`crt`, `key`). Cluster, user and context share the name."""
    identity = {"client-certificate-data": _encoded(user["crt"]), "client-key-data": _encoded(user["key"])}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [
            {"name": name, "cluster": {"server": server, "certificate-authority-data": _encoded(ca)}}
        ],
        "users": [{"name": name, "user": identity}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name,
    }


def client_certificate(config: Mapping[str, Any]) -> str:
    return base64.b64decode(config["users"][0]["user"]["client-certificate-data"]).decode()


def renamed(config: Mapping[str, Any], name: str) -> dict[str, Any]:
    """A one-cluster kubeconfig with every entry under one name, which is all that removal needs."""
    entries = {section: [{**config[section][0], "name": name}] for section in _SECTIONS}
    entries["contexts"][0]["context"] = {**config["contexts"][0]["context"], "cluster": name, "user": name}
    return {**config, **entries, "current-context": name}


def remove(target: dict[str, Any], name: str) -> None:
    for section in _SECTIONS:
        entries = target.get(section) or []
        for index in reversed(range(len(entries))):
            if entries[index].get("name") == name:
                del entries[index]
    if target.get("current-context") == name:
        target["current-context"] = ""


def merge(target: dict[str, Any], ours: Mapping[str, Any]) -> None:
    remove(target, ours["current-context"])
    for key in ("apiVersion", "kind"):
        target.setdefault(key, ours[key])
    for section in _SECTIONS:
        target[section] = target.get(section) or []
        target[section].extend(ours[section])
    target["current-context"] = ours["current-context"]
