"""The cluster's keys: made once, kept as a Pulumi secret, and exportable."""

import base64
import hashlib
import json
import secrets
from typing import Any

import yaml
from cryptography.hazmat.primitives.asymmetric import rsa

from kubeup import pki
from kubeup.errors import ConfigError, KubeupError
lazy from kubeup.cli.stack import Stack
lazy from kubeup.talosctl.keys import Keys as TalosKeys

Keys = dict[str, Any]
_AUTHORITIES = {"ca": "ca", "frontProxyCa": "front-proxy-ca", "etcdCa": "etcd/ca"}


def generate() -> Keys:
    return {
        "ca": pki.new_ca("kubernetes"),
        "frontProxyCa": pki.new_ca("front-proxy-ca"),
        "etcdCa": pki.new_ca("etcd-ca"),
        # RSA, because some services that federate with Kubernetes take RS256 only.
        "serviceAccountKey": pki.key_pem(rsa.generate_private_key(65537, 2048)),
        "encryptionKey": base64.b64encode(secrets.token_bytes(32)).decode(),
    }


def identifier(keys: Keys) -> str:
    """Public. It is in each snapshot's name, as only these keys can read that snapshot."""
    return hashlib.sha256((pki.fingerprint(keys["ca"]["crt"]) + keys["encryptionKey"]).encode()).hexdigest()[
        :8
    ]


def master_files(keys: Keys) -> str:
    """A line for each file in /etc/kubernetes/pki: its path, and its content in base64."""
    secretbox = {"secretbox": {"keys": [{"name": "kubeup", "secret": keys["encryptionKey"]}]}}
    encryption = {
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "EncryptionConfiguration",
        "resources": [{"resources": ["secrets"], "providers": [secretbox]}],
    }
    files = {
        f"{path}.{part}": keys[name][part] for name, path in _AUTHORITIES.items() for part in ("crt", "key")
    }
    files |= {
        "sa.key": keys["serviceAccountKey"],
        "sa.pub": pki.public_pem(pki.load_key(keys["serviceAccountKey"])),
        "encryption.json": json.dumps(encryption),
    }
    return "".join(f"{path} {base64.b64encode(text.encode()).decode()}\n" for path, text in files.items())


def parse(text: str) -> Keys:
    try:
        found = yaml.safe_load(text)
        keys = {name: {part: found[name][part] for part in ("crt", "key")} for name in _AUTHORITIES}
        sound = all(pki.belong_together(pki.Pair(crt=pair["crt"], key=pair["key"])) for pair in keys.values())
        pki.load_key(found["serviceAccountKey"])
        if sound and len(base64.b64decode(found["encryptionKey"])) == 32:
            return keys | {name: found[name] for name in ("serviceAccountKey", "encryptionKey")}
    except yaml.YAMLError, LookupError, TypeError, ValueError, AttributeError:
        pass  # their messages could quote a key
    raise ConfigError(
        [("keys", "these are not a GCE cluster's keys; use a file from `kubeup secrets export`")]
    )


def parse_talos(text: str) -> str:
    try:
        return TalosKeys.checked(text).text
    except KubeupError as error:
        raise ConfigError([("keys", str(error))]) from None


def checked(text: str) -> str:
    """`validate` then matches the kind of keys with `os`."""
    return parse_talos(text) if "trustdinfo" in text else json.dumps(parse(text))


def export(stack: Stack) -> str:
    if "os" in stack.step("cluster-guard").settings["facts"]:
        return str(stack.step("cluster-guard").secrets["keys"])
    return json.dumps(stack.step("cluster-keys").previous, indent=2) + "\n"
