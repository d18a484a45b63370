"""Settings and commands that tests start from."""

from kubeup.ack.config import AckConfig

REGION = "cn-hangzhou"
CLUSTER = "c0123456789abcdef0123456789abcdef"
POOL = "np0123456789abcdef0123456789abcdef"
TOKEN = "0f1e2d3c4b5a69788796a5b4c3d2e1f00f1e2d3c"
URL = f"http://aliacs-k8s-{REGION}.oss-{REGION}-internal.aliyuncs.com/public/pkg/run/attach/1.30.1/attach_node.sh"
COMMAND = f"curl {URL} | bash -s -- --openapi-token {TOKEN}"
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f"
OTHER_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAICAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/"
HOST = {"address": "192.0.2.31", "hostKey": KEY}
OTHER_HOST = {"address": "192.0.2.32", "hostKey": OTHER_KEY}
BASE = {"region": REGION, "clusterId": CLUSTER, "nodePoolId": POOL}
PRIVATE_CLOUD = {
    "fileServer": "https://files.example",
    "registry": "cr.[regionid].example",
    "centerRegion": "cn-a",
}


def settings(host=None, **keys):
    """A stack with one host, `app`."""
    return {"name": "test", **BASE, "hosts": {"app": HOST | (host or {})}, **keys}


def config(host=None, **keys):
    return AckConfig.model_validate(settings(host, **keys))
