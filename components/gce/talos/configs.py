"""Whole machine configs: the templates that were saved with the keys, and kubeup's settings on top."""

from typing import Any

from kubeup.talosctl import documents, machineconfig
from kubeup.talosctl.documents import Document

Overlay = dict[str, Any]
FENCE = "metadata-fence"


def render(template: str, blanks: dict[str, str], *overlays: Overlay) -> list[Document]:
    config = documents.parse(machineconfig.filled(template, **blanks))
    for key in ("podSubnets", "serviceSubnets"):  # a merge would add ours to Talos's
        del documents.find(config, "cluster", "network")[key]
    # Parsed again, so that every value is text, as in the config that a node reports.
    return documents.parse(documents.dump(documents.merge(config, overlays)))
