"""A small Kubernetes API client whose key never touches the disk."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from kubeup import pki
from kubeup.errors import KubeupError, NotYet

Object = dict[str, Any]


class ApiRefusal(KubeupError):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


class ApiBusy(ApiRefusal, NotYet):
    """429 or 5xx."""


class ApiUnreachable(NotYet):
    pass


@contextmanager
def _as_file(text: str) -> Iterator[str]:
    """Python's ssl module loads keys only from paths, so give it a pipe's."""
    reader, writer = os.pipe()
    with os.fdopen(writer, "w") as pipe:
        pipe.write(text)
    try:
        yield f"/dev/fd/{reader}"
    finally:
        os.close(reader)


class _ClusterTrust(HTTPAdapter):
    """Trusts the cluster's CA alone, whatever bundle the environment names."""

    def __init__(self, ca: str, identity: pki.Pair) -> None:
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._context.load_verify_locations(cadata=ca)
        with _as_file(identity["crt"]) as certificate, _as_file(identity["key"]) as key:
            self._context.load_cert_chain(certificate, key)
        retry = Retry(
            total=2,
            backoff_factor=0.1,
            status_forcelist=(429, 500, 502, 503, 504),
            allowed_methods=("GET", "PATCH", "DELETE"),
            respect_retry_after_header=False,
            raise_on_status=False,
        )
        super().__init__(max_retries=retry, pool_maxsize=32)

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, _ = super().build_connection_pool_key_attributes(request, True, None)
        return host, {"ssl_context": self._context, "cert_reqs": "CERT_REQUIRED"}

    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        """Would add the public CAs to our context."""


class Kube:
    def __init__(self, server: str, ca: str, identity: pki.Pair) -> None:
        self.server = server
        self._session = requests.Session()
        self._session.mount("https://", _ClusterTrust(ca, identity))

    @staticmethod
    def admin_identity(ca: pki.Pair) -> pki.Pair:
        """Made for this run, so that no saved credential can have expired."""
        return pki.client(ca, "kubeup", ["system:masters"], timedelta(days=2))

    @classmethod
    def as_admin(cls, server: str, ca: pki.Pair) -> Kube:
        return cls(server, ca["crt"], cls.admin_identity(ca))

    def request(self, method: str, path: str, **options: Any) -> requests.Response:
        options.setdefault("timeout", (3, 20))
        try:
            reply = self._session.request(method, self.server + path, **options)
        except requests.RequestException as error:
            raise ApiUnreachable(f"the API at {self.server} {_cause(error)}") from None
        if reply.ok:
            return reply
        is_json = reply.headers.get("Content-Type") == "application/json"
        message = reply.json().get("message") if is_json else reply.text.strip()[-300:]
        refusal = ApiBusy if reply.status_code == 429 or reply.status_code >= 500 else ApiRefusal
        raise refusal(reply.status_code, f"{method} {path}: {reply.status_code}: {message}")

    def _unless_absent(self, method: str, path: str, **options: Any) -> Object | None:
        try:
            found: Object = self.request(method, path, **options).json()
        except ApiRefusal as refusal:
            if refusal.status != 404:
                raise
            return None
        return found

    def get(self, path: str) -> Object | None:
        return self._unless_absent("GET", path)

    def delete(self, path: str) -> None:
        self._unless_absent("DELETE", path)

    def patch(self, path: str, change: Object) -> Object | None:
        headers = {"Content-Type": "application/merge-patch+json"}
        return self._unless_absent("PATCH", path, json=change, headers=headers)

    def apply(self, path: str, body: Object) -> Object:
        """Server-side apply; `path` ends in the object's name."""
        applied: Object = self.request(
            "PATCH",
            path,
            json=body,
            params={"fieldManager": "kubeup", "force": "true", "fieldValidation": "Strict"},
            headers={"Content-Type": "application/apply-patch+yaml"},
        ).json()
        return applied

    def list(self, path: str, **selectors: str) -> Iterator[Object]:
        query = {"limit": "500", **selectors}
        while True:
            page = self.request("GET", path, params=query).json()
            yield from page.get("items") or []
            if not (token := page.get("metadata", {}).get("continue")):
                return
            query["continue"] = token


def _cause(error: requests.RequestException) -> str:
    if isinstance(error, requests.ConnectTimeout):
        return "does not answer (timed out)"
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return "has a certificate that this cluster's CA does not vouch for"
    return "refuses connections" if "refused" in str(error) else "does not answer"
