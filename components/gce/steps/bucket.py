"""The snapshot bucket."""

import secrets

from kubeup.gce import plan
from kubeup.gce.steps.google import STORAGE, object_url
from kubeup.gce.steps.site import Site
from kubeup.rollout import each
from kubeup.step.call import Call
from kubeup.step.wait import notice


def unique(call: Call) -> dict[str, str]:
    return call.previous or {"id": secrets.token_hex(6)}


def founding(site: Site, bucket: str) -> str | None:
    """The generation that the masters recorded when etcd first came up, if it has."""
    reply = site.google.unless_absent("GET", object_url(bucket, "founded"), alt="media")
    return None if reply is None else reply.text.split()[0]


def is_founded(recorded: str | None, restore: str | None) -> bool:
    """The boot script's rule: a restore founds the cluster anew."""
    return recorded is not None and (restore is None or recorded == plan.generation(restore))


def tidy(call: Call) -> None:
    google, bucket = Site(call).google, call.settings["bucket"]
    if google.get(f"{STORAGE}/{bucket}") is None:
        return
    names = [item["name"] for item in google.list(f"{STORAGE}/{bucket}/o")]
    if call.settings["onDestroy"] == "keep" and set(names) - {"founded"}:
        notice(
            [f"kept gs://{bucket}, which holds snapshots; to delete it: gcloud storage rm -r gs://{bucket}"]
        )
        return
    each(lambda name: google.unless_absent("DELETE", object_url(bucket, name)), names)
    google.unless_absent("DELETE", f"{STORAGE}/{bucket}")
