"""Join tokens in the cluster. The current one never expires, so a node can join at any time."""

import base64
from datetime import UTC, datetime, timedelta

from kubeup.kube.client import Kube

_SECRETS = "/api/v1/namespaces/kube-system/secrets"
_TYPE = "bootstrap.kubernetes.io/token"
_GRACE = timedelta(hours=1)  # for nodes that are joining with the old one


def _encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _name(token: str) -> str:
    return f"bootstrap-token-{token.partition('.')[0]}"


def register(kube: Kube, token: str) -> None:
    token_id, secret = token.split(".")
    data = {
        "description": "kubeup",
        "token-id": token_id,
        "token-secret": secret,
        "usage-bootstrap-authentication": "true",
        "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
    }
    body = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": _name(token)}, "type": _TYPE}
    kube.apply(
        f"{_SECRETS}/{_name(token)}", body | {"data": {key: _encoded(text) for key, text in data.items()}}
    )


def keep_only(kube: Kube, token: str) -> None:
    """Lets our other tokens expire, and leaves those that the user made."""
    register(kube, token)
    expiration = _encoded((datetime.now(UTC) + _GRACE).strftime("%Y-%m-%dT%H:%M:%SZ"))
    for secret in kube.list(_SECRETS, fieldSelector=f"type={_TYPE}"):
        name, data = secret["metadata"]["name"], secret.get("data", {})
        if (
            name != _name(token)
            and data.get("description") == _encoded("kubeup")
            and "expiration" not in data
        ):
            kube.patch(f"{_SECRETS}/{name}", {"data": {"expiration": expiration}})
