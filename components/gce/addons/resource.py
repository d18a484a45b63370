"""Declares the step that applies the add-ons and the user's manifests."""

import time
from typing import Any

import pulumi

from kubeup.gce import plan
from kubeup.gce.addons import render
from kubeup.gce.context import Context
from kubeup.kube import manifests
from kubeup.step.resource import Step, edits
from kubeup.step.wait import some


def declare(
    name: str,
    context: Context,
    network: pulumi.Input[str],
    subnet: pulumi.Input[str],
    opts: pulumi.ResourceOptions | None = None,
) -> Step:
    config = context.config
    users = manifests.read(config.root, config.manifests)
    chosen = render.choices(config, network, subnet)
    settings = chosen | {
        "templates": plan.digest([render.template(addon).read_text() for addon in chosen["addons"]]),
        "manifests": {"paths": config.manifests, "digest": plan.digest(render.without_secrets(users))},
        "kubernetes": config.kubernetes,  # an upgrade resets kubeadm's objects, which a manifest may patch
        "reconcile": config.reconcile,
        "restore": config.restore,
    }
    content = plan.digest(users)  # in plain state, it would let a short password be guessed
    step = context.step(
        name,
        "kubeup.gce.addons.step:apply",
        settings=settings | {"edits": edits(f"{name}-edits", [settings, content], opts)},
        secrets={"manifests": content},
        opts=opts,
    )
    started = time.time()

    def tell(result: dict[str, Any]) -> None:
        # A step's own output is gone from the screen when it ends.
        if result.get("at", 0) >= started:
            pulumi.log.warn(
                f"no longer in `manifests`, but kept as they hold data: {some(result['kept'], 20)}."
                " Remove them with `kubectl delete`.",
                step,
            )

    step.result.apply(tell)
    return step
