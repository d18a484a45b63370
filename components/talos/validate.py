"""Has talosctl validate every node's config, with throwaway keys and no network."""

import os
from collections.abc import Iterator, Sequence

from kubeup.errors import ConfigError, KubeupError
from kubeup.rollout import each
from kubeup.step.wait import some
from kubeup.talos import render
from kubeup.talos.config import TalosConfig
from kubeup.talosctl import cli, documents, machineconfig, releases
from kubeup.talosctl.documents import Document
from kubeup.talosctl.keys import Keys


def offline_renderer(config: TalosConfig) -> render.Renderer:
    cli.require("1.8", "kubeup")
    templates = render.templates(Keys.throwaway(), config.name, config.config_format)
    return render.Renderer(
        config, templates, render.patch_texts(config), render.offline_endpoint(config), config.name
    )


def _contradictions(config: TalosConfig, name: str, rendered: list[Document]) -> Iterator[str]:
    """What talosctl accepts, but the rest of the stack relies on."""
    node = config.machines[name]
    if documents.hostname(rendered) != node.hostname:
        yield "changes the hostname; set the node's `hostname` instead"
    if documents.find(rendered, "machine", "type") != node.role:
        yield "changes machine.type; set the node's `role` instead"
    if node.role == "worker" and any(document.get("kind") == "Layer2VIPConfig" for document in rendered):
        yield "gives a worker a VIP; move it to controlPlanePatches"
    if node.disk and (
        documents.find(rendered, "machine", "install", "diskSelector")
        != (None if node.disk.path else node.disk.given)
        or (node.disk.path and documents.find(rendered, "machine", "install", "disk") != node.disk.path)
    ):
        yield "chooses the install disk; set `disk` instead, so that kubeup can check it for data"
    if releases.split_image(str(documents.find(rendered, "machine", "install", "image")))[1] != config.talos:
        yield f"sets an installer whose tag is not v{config.talos}; make it agree with `talos`"
    for component, image in machineconfig.images(rendered).items():
        if releases.split_image(image)[1] != config.kubernetes:
            yield f"sets a {component} image that is not v{config.kubernetes}; make it match `kubernetes`"


def _problem(
    config: TalosConfig, renderer: render.Renderer, name: str, only: Sequence[str] | None = None
) -> str | None:
    try:
        rendered = renderer.render(name, only)
        machineconfig.validate(documents.dump(rendered))
    except cli.Refused as refusal:
        return f"is not valid in configFormat {config.config_format}; talosctl says: {refusal}"
    return next(_contradictions(config, name, rendered), None)


def _without_secrets(config: TalosConfig, name: str, problem: str) -> str:
    node = config.machines[name]
    for patch in (*config.role_patches(node.role).values(), *node.patches):
        hidden = documents.settings(documents.parse(patch.text or "")) if patch.secret else {}
        for value in (
            value for path, value in hidden.items() if patch.sets.get(path) != value and len(value) > 3
        ):
            problem = problem.replace(value, "[hidden]")
    return problem


def validate(config: TalosConfig) -> None:
    if config.keys and (text := config.keys.get_secret_value()).strip("*"):
        try:
            Keys.checked(text)
        except KubeupError as error:
            raise ConfigError([("keys", str(error))]) from None
    renderer, names = offline_renderer(config), list(config.machines)
    results = each(
        lambda name: _problem(config, renderer, name), names, threads=min(16, 2 * (os.cpu_count() or 1))
    )
    failing: dict[str, list[str]] = {}
    for name, problem in zip(names, results, strict=True):
        if problem:
            failing.setdefault(problem, []).append(name)
    mistakes = []
    for problem, (first, *others) in list(failing.items())[:10]:
        keys = renderer.patch_keys(first)  # blame the first patch with which the problem appears
        count = next(
            (n for n in range(len(keys)) if _problem(config, renderer, first, keys[:n]) == problem), len(keys)
        )
        text = f"{_without_secrets(config, first, problem)} (on {some([first, *others])})"
        mistakes.append((keys[count - 1] if count else f"nodes.{first}", text))
    if mistakes:
        raise ConfigError(mistakes)
