"""A cluster's keys, in the form of talosctl's secrets.yaml, and credentials made from them."""

import base64
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import yaml

from kubeup import pki
from kubeup.errors import KubeupError
from kubeup.once import once
from kubeup.talosctl import cli

_AUTHORITIES = ("os", "k8s", "k8saggregator", "etcd")


def _encoded(pem: str) -> str:
    return base64.b64encode(pem.encode()).decode()


class Keys:
    def __init__(self, text: str) -> None:
        self.text = text
        self._bundle: dict[str, Any] = yaml.load(text, yaml.CBaseLoader)

    @classmethod
    def generate(cls) -> Keys:
        return cls(cli.run("gen", "secrets", "--output-file", "-")[0])

    @classmethod
    def throwaway(cls) -> Keys:
        """For validation. Real ones take up to seconds, for an RSA key."""
        ca, filler = {k: _encoded(str(v)) for k, v in pki.new_ca("throwaway").items()}, _encoded("x" * 32)
        token = "abcdef.0123456789abcdef"
        bundle = {
            "cluster": {"id": filler, "secret": filler},
            "secrets": {"bootstraptoken": token, "secretboxencryptionsecret": filler},
            "trustdinfo": {"token": token},
            "certs": {name: dict(ca) for name in _AUTHORITIES} | {"k8sserviceaccount": {"key": ca["key"]}},
        }
        return cls(yaml.dump(bundle, Dumper=yaml.CSafeDumper))

    @classmethod
    def checked(cls, text: str) -> Keys:
        """From a file that a user gave. The error never quotes it."""
        try:
            keys = cls(text.removeprefix("\ufeff").replace("\r\n", "\n"))
            bundle = keys._bundle
            pki.load_key(base64.b64decode(bundle["certs"]["k8sserviceaccount"]["key"]).decode())
            tokens = (*bundle["cluster"].values(), bundle["trustdinfo"]["token"], *bundle["secrets"].values())
            whole = all(pki.belong_together(keys.authority(name)) for name in _AUTHORITIES) and all(tokens)
        except yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError:
            whole = False
        if not whole:
            raise KubeupError(
                "this is not a whole Talos secrets.yaml; give one written by `kubeup secrets export`, "
                "or by `talosctl gen secrets --from-controlplane-config` with a control plane's config"
            )
        return keys

    def authority(self, name: str) -> pki.Pair:
        """One of os, k8s, k8saggregator and etcd."""
        crt, key = (base64.b64decode(self._bundle["certs"][name][part]).decode() for part in ("crt", "key"))
        return {"crt": crt, "key": key}

    def expiries(self) -> dict[str, str]:
        return {f"{name} CA": pki.expiry(self.authority(name)["crt"]).isoformat() for name in _AUTHORITIES}

    @once
    def admin(self) -> pki.Pair:
        """For the Talos API, made for this run so that it cannot have expired."""
        return pki.client(self.authority("os"), "kubeup", ["os:admin"], timedelta(days=7))

    def talosconfig(self, name: str, endpoints: Sequence[str] = (), lifetime: timedelta | None = None) -> str:
        ca = self.authority("os")
        user = pki.client(ca, "admin", ["os:admin"], lifetime) if lifetime else self.admin
        files = {"ca": ca["crt"], "crt": user["crt"], "key": user["key"]}
        context = {"endpoints": list(endpoints), **{key: _encoded(pem) for key, pem in files.items()}}
        return yaml.dump({"context": name, "contexts": {name: context}}, Dumper=yaml.CSafeDumper)
