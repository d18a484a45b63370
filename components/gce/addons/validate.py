"""Mistakes in the add-ons' settings that the model alone cannot see."""

import re
from collections.abc import Iterator

from kubeup.config.explain import suggestion
from kubeup.errors import ConfigError
from kubeup.gce.addons import images
from kubeup.gce.config import GceConfig
from kubeup.kube import manifests


def mistakes(config: GceConfig) -> Iterator[tuple[str, str]]:
    for name, image in config.addons.images.items():
        key = f"addons.images.{name}"
        if name not in images.CONTAINERS:
            yield key, f"no add-on has this container; {suggestion(name, images.CONTAINERS)}"
        elif "://" in image or not re.fullmatch(r"[a-zA-Z0-9][-\w.:]*/[-\w./:@]+", image, re.ASCII):
            yield key, f"{image} is not an image; write it in full, as REGISTRY/PATH:TAG"
    try:
        manifests.read(config.root, config.manifests)
    except ConfigError as error:
        yield from error.mistakes
