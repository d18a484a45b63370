"""Applies the add-ons and the user's manifests."""

import time
from pathlib import Path
from typing import Any

from kubeup.errors import KubeupError
from kubeup.gce import plan
from kubeup.gce.addons import render
from kubeup.gce.steps.site import Site
from kubeup.kube import manifests
from kubeup.kube.apply import converge
from kubeup.step.call import Call

_SECONDS = 300  # for one object; nothing here waits for a pod, unless the user's own webhook is down


def apply(call: Call) -> dict[str, Any]:
    users = manifests.read(Path(), call.settings["manifests"]["paths"])
    if plan.digest(users) != call.secrets["manifests"]:
        raise KubeupError("the files in `manifests` changed while pulumi ran; run `pulumi up` again")
    kept = converge(Site(call).kube, render.combined(call.settings, users), _SECONDS)
    return {"kept": [str(ref) for ref in kept], "at": time.time()} if kept else {}
