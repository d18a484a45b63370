"""A node's machine config: Talos's defaults, then shared patches, its settings, and its own patches."""

from collections.abc import Mapping, Sequence
from functools import cache

from kubeup.talos import marks
from kubeup.talos.config import TalosConfig
from kubeup.talos.network import network, present
from kubeup.talos.settings import TalosNode
from kubeup.talosctl import documents, machineconfig, releases
from kubeup.talosctl.documents import Document
from kubeup.talosctl.keys import Keys
from kubeup.talosctl.node import api_url

# Names the stack that last configured a machine. `destroy` leaves alone those that another has adopted.
OWNER = "kubeup.io/owner"

PatchTexts = Mapping[str, Sequence[tuple[str, str]]]  # key and text in order, by role or `nodes.NAME`


def patch_texts(config: TalosConfig) -> PatchTexts:
    """Without secrets that cannot be decrypted here."""
    layers = {role: config.role_patches(role) for role in map(str, machineconfig.ROLES)}
    for name, node in config.nodes.items():
        if node.patches:
            layers[f"nodes.{name}"] = {f"nodes.{name}.patches[{i}]": p for i, p in enumerate(node.patches)}
    return {
        layer: [(k, text) for k, p in patches.items() if (text := p.text) and documents.parse(text)]
        for layer, patches in layers.items()
    }


def chosen_endpoint(config: TalosConfig) -> str | None:
    return config.endpoint or (api_url(config.vip) if config.vip else None)


def offline_endpoint(config: TalosConfig) -> str:
    """As far as it can be known without state."""
    return chosen_endpoint(config) or api_url(
        next(iter(config.control_planes.values())).address or "192.0.2.1"
    )


def templates(keys: Keys, name: str, config_format: str) -> dict[str, str]:
    return {role: machineconfig.template(keys, name, role, config_format) for role in machineconfig.ROLES}


def own_settings(config: TalosConfig, node: TalosNode, owner: str) -> list[Document]:
    assert node.disk  # the model requires it
    disk = {"disk": node.disk.path} if node.disk.path else {"diskSelector": node.disk.given}
    image = node.schematic and releases.installer(config.talos, node.schematic)
    taints = marks.taints(node)
    machine = present(
        install=disk | present(image=image),
        kubelet={"extraConfig": {"registerWithTaints": taints}} if taints else None,
        nodeLabels={
            key: value for key, value in node.labels.items() if key not in marks.reserved_labels(node)
        },
        nodeAnnotations={OWNER: owner},
    )
    return documents.merge([{"machine": machine}], network(node, config.vip, config.config_format))


class Renderer:
    def __init__(
        self,
        config: TalosConfig,
        templates: Mapping[str, str],
        patches: PatchTexts,
        endpoint: str,
        owner: str,
    ) -> None:
        self._config, self._patches, self._owner = config, patches, owner
        installer = releases.installer(config.talos, config.schematic)

        @cache
        def base(role: str, texts: tuple[str, ...]) -> list[Document]:
            blanks = {"endpoint": endpoint, "kubernetes": config.kubernetes, "installer": installer}
            return documents.parse(
                machineconfig.patched(machineconfig.filled(templates[role], **blanks), texts)
            )

        self._base = base

    def _layer(self, layer: str) -> list[tuple[str, str]]:
        return list(self._patches.get(layer, []))

    def patch_keys(self, name: str) -> list[str]:
        return [
            key
            for key, _ in self._layer(str(self._config.machines[name].role)) + self._layer(f"nodes.{name}")
        ]

    def render(self, name: str, only: Sequence[str] | None = None) -> list[Document]:
        """`only` limits the patches, by key."""
        node = self._config.machines[name]
        shared, own = (
            tuple(text for key, text in self._layer(layer) if only is None or key in only)
            for layer in (str(node.role), f"nodes.{name}")
        )
        merged = documents.merge(
            self._base(str(node.role), shared), own_settings(self._config, node, self._owner)
        )
        return documents.parse(machineconfig.patched(documents.dump(merged), own)) if own else merged
