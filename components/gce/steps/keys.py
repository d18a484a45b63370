"""Makes the cluster's keys once, and its credentials every 90 days."""

import secrets
import string
from datetime import timedelta
from typing import Any

from kubeup import pki
from kubeup.errors import ConfigError, NotYet
from kubeup.gce import keys
from kubeup.gce.steps import tokens
from kubeup.gce.steps.site import Site
from kubeup.step.call import Call
from kubeup.step.wait import progress


def make(call: Call) -> keys.Keys:
    imported = keys.parse(call.secrets["keys"]) if call.secrets else None
    if call.previous and imported and imported != call.previous:
        reason = "would replace the running cluster's CA; run `pulumi config rm keys`, or use a new stack"
        raise ConfigError([("keys", reason)])
    return call.previous or imported or keys.generate()


def _new_token() -> str:
    text = "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(22))
    return f"{text[:6]}.{text[6:]}"


def issue(call: Call) -> dict[str, Any]:
    ca, epoch = call.secrets["ca"], call.settings["epoch"]
    # Not `!=`: a teammate's slow clock must not undo a renewal.
    if call.previous and call.previous["epoch"] >= epoch:
        return call.previous
    token = _new_token()
    if call.previous:
        try:
            tokens.register(Site(call).kube, token)  # before any node can read it
        except NotYet as reason:
            progress(f"keeping the join token, which does not expire: {reason}")
            token = call.previous["join"]["token"]
    admin = pki.client(ca, "kubernetes-admin", ["kubeadm:cluster-admins"], timedelta(days=365))
    return {"epoch": epoch, "admin": admin, "join": {"token": token, "ca": ca["crt"]}}
