"""Generates, patches and validates machine configs with talosctl."""

import json
from collections.abc import Sequence
from typing import Any, Literal
from urllib.parse import urlsplit

from kubeup.talosctl import cli, documents, releases
from kubeup.talosctl.cli import Piped
from kubeup.talosctl.documents import Document
from kubeup.talosctl.keys import Keys

Role = Literal["controlplane", "worker"]
ROLES: tuple[Role, ...] = ("controlplane", "worker")

# Where each Kubernetes image is set, by the name that `talosctl upgrade-k8s` has for it.
_IMAGES = {
    "apiserver": ("cluster", "apiServer"),
    "controller-manager": ("cluster", "controllerManager"),
    "scheduler": ("cluster", "scheduler"),
    "proxy": ("cluster", "proxy"),
    "kubelet": ("machine", "kubelet"),
}
# Templates are saved in state, so these must never change.
_HOST, _KUBERNETES, _INSTALLER = "endpoint.invalid", "1.99.99", "installer.invalid/talos"


def template(keys: Keys, name: str, role: Role, config_format: str) -> str:
    """Talos's defaults for a role, with blanks for `filled`. Save it: another talosctl's may differ."""
    cli.require(config_format, f"configFormat {config_format}")
    return cli.run(
        *("gen", "config", name, f"https://{_HOST}:6443", "--with-secrets", Piped(keys.text)),
        *(
            "--talos-version",
            config_format,
            "--kubernetes-version",
            _KUBERNETES,
            "--install-image",
            _INSTALLER,
        ),
        *("--with-docs=false", "--with-examples=false", "--output-types", role, "--output", "-"),
    )[0]


def filled(template: str, *, endpoint: str, kubernetes: str, installer: str) -> str:
    return (
        template.replace(f"https://{_HOST}:6443", endpoint)
        .replace(_HOST, json.dumps(urlsplit(endpoint).hostname))
        .replace(f":v{_KUBERNETES}", f":v{kubernetes}")
        .replace(_INSTALLER, installer)
    )


def patched(config: str, patches: Sequence[str]) -> str:
    if not patches:
        return config
    options = [argument for patch in patches for argument in ("--patch", Piped(patch, "@"))]
    return cli.run("machineconfig", "patch", Piped(config), *options)[0]


def validate(config: str, mode: str = "metal") -> None:
    """As a node would: warnings pass. `mode` is metal or cloud."""
    cli.run("validate", "--mode", mode, "--config", Piped(config))


def images(config: Sequence[Document]) -> dict[str, str]:
    found = {name: documents.find(config, *path, "image") for name, path in _IMAGES.items()}
    return {name: str(image) for name, image in found.items() if image}


def kubernetes_versions(config: Sequence[Document]) -> set[str]:
    return {version for image in images(config).values() if (version := releases.split_image(image)[1])}


def at_kubernetes(config: Sequence[Document], running: dict[str, str]) -> list[Document]:
    """The config with each component held at the version that `running` gives for it."""
    overlay: dict[str, Any] = {}
    for name, image in images(config).items():
        repository, version = releases.split_image(image)
        if version and running.get(name, version) != version:
            section, component = _IMAGES[name]
            overlay.setdefault(section, {})[component] = {"image": f"{repository}:v{running[name]}"}
    return documents.merge(config, [overlay])


def component_versions(config: Sequence[Document]) -> dict[str, str]:
    versions = {name: releases.split_image(image)[1] for name, image in images(config).items()}
    return {name: version for name, version in versions.items() if version}
