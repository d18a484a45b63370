"""Google's REST APIs, called as the identity that the Pulumi provider uses."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import google.auth
import requests
from google.auth import impersonated_credentials
from google.auth.credentials import Credentials
from google.auth.exceptions import GoogleAuthError
from google.auth.transport.requests import AuthorizedSession, Request
from google.oauth2 import credentials as user_credentials
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from kubeup.errors import KubeupError, NotYet
from kubeup.step.wait import wait_until

Object = dict[str, Any]
STORAGE = "https://storage.googleapis.com/storage/v1/b"
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_KEY_VARIABLES = ("GOOGLE_CREDENTIALS", "GOOGLE_CLOUD_KEYFILE_JSON", "GCLOUD_KEYFILE_JSON")
LOG_IN = "run `gcloud auth application-default login`, or set GOOGLE_CREDENTIALS"


class GoogleRefusal(KubeupError):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


class GoogleBusy(GoogleRefusal, NotYet):
    """Throttled, failing or unreachable, also after retries."""


def _credentials(key: str | None, impersonate: str | None, delegates: Sequence[str]) -> Credentials:
    """In the provider's order: its config, then its variables, then the application default."""
    token = None if key else os.environ.get("GOOGLE_OAUTH_ACCESS_TOKEN")
    key = key or next(filter(None, map(os.environ.get, _KEY_VARIABLES)), None)
    found: Credentials
    if token:
        found = user_credentials.Credentials(token)
    elif key:
        text = key if key.lstrip().startswith("{") else Path(key).expanduser().read_text()
        found = google.auth.load_credentials_from_dict(json.loads(text), _SCOPES)[0]
    else:
        found = google.auth.default(_SCOPES)[0]
    if target := impersonate or os.environ.get("GOOGLE_IMPERSONATE_SERVICE_ACCOUNT"):
        return impersonated_credentials.Credentials(found, target, _SCOPES, list(delegates))
    return found


def object_url(bucket: str, name: str) -> str:
    return f"{STORAGE}/{bucket}/o/{quote(name, safe='')}"


def last_part(url: str) -> str:
    """A resource's name. URLs of one resource differ in host and version."""
    return url.rpartition("/")[2]


class Google:
    """A path is a whole URL, or lies below the project in the Compute API: `zones/Z/instances`."""

    def __init__(
        self,
        project: str,
        key: str | None = None,
        impersonate: str | None = None,
        delegates: Sequence[str] = (),
    ) -> None:
        self.project = project
        try:
            self._credentials = _credentials(key, impersonate, delegates)
        except (GoogleAuthError, OSError, ValueError) as error:
            raise KubeupError(f"no usable Google credentials ({type(error).__name__}); {LOG_IN}") from None
        # Every call of ours is safe to repeat.
        retry = Retry(
            total=6,
            backoff_factor=0.3,
            status_forcelist=(429, 500, 502, 503, 504),
            allowed_methods=None,
            raise_on_status=False,
        )
        self._session = AuthorizedSession(self._credentials, refresh_status_codes=())
        self._session.mount("https://", HTTPAdapter(max_retries=retry, pool_maxsize=32))

    def access_token(self) -> str:
        if not self._credentials.valid:
            self._credentials.refresh(Request())
        return str(self._credentials.token)

    def request(self, method: str, path: str, body: Object | None = None, **query: str) -> requests.Response:
        compute = f"https://compute.googleapis.com/compute/v1/projects/{self.project}/"
        url = path if "://" in path else compute + path
        try:
            reply: requests.Response = self._session.request(
                method, url, json=body, params=query, timeout=150
            )
        except GoogleAuthError as error:
            raise KubeupError(f"Google refused the credentials: {error}; {LOG_IN}") from None
        except requests.RequestException as error:
            raise GoogleBusy(0, f"{method} {path}: no whole answer ({type(error).__name__})") from None
        if reply.ok:
            return reply
        raise _refusal(f"{method} {path}", reply)

    def get(self, path: str, **query: str) -> Object | None:
        reply = self.unless_absent("GET", path, **query)
        return None if reply is None else dict(reply.json())

    def unless_absent(self, method: str, path: str, **query: str) -> requests.Response | None:
        try:
            return self.request(method, path, None, **query)
        except GoogleRefusal as refusal:
            if refusal.status != 404:
                raise
            return None

    def _pages(self, method: str, path: str, query: dict[str, str]) -> Iterator[Object]:
        while True:
            page = self.request(method, path, {} if method == "POST" else None, **query).json()
            yield page
            if not page.get("nextPageToken"):
                return
            query["pageToken"] = page["nextPageToken"]

    def list(self, path: str, key: str = "items", method: str = "GET", **query: str) -> Iterator[Object]:
        for page in self._pages(method, path, query):
            yield from page.get(key, [])

    def everywhere(self, collection: str, **query: str) -> Iterator[Object]:
        """A collection's items in all zones and regions that answer."""
        for page in self._pages("GET", f"aggregated/{collection}", query | {"returnPartialSuccess": "true"}):
            for scope in page.get("items", {}).values():
                yield from scope.get(collection, [])

    def change(self, method: str, path: str, body: Object | None = None, **query: str) -> None:
        """Calls the Compute API, and waits for the operation that it starts."""
        operation = wait_until(lambda: self.request(method, path, body, **query), "GCE", 120).json()
        place = next(
            (f"{k}s/{last_part(operation[k])}" for k in ("zone", "region") if k in operation), "global"
        )

        def finished() -> None:
            if operation["status"] != "DONE":
                operation.update(self.request("POST", f"{place}/operations/{operation['name']}/wait").json())
            if operation["status"] != "DONE":
                raise NotYet("GCE is working on it")

        wait_until(finished, f"{method} {path}", 900)
        if errors := operation.get("error", {}).get("errors"):
            reasons = "; ".join(error.get("message", error["code"]) for error in errors)
            raise GoogleRefusal(operation.get("httpErrorStatusCode", 400), f"{method} {path}: {reasons}")


def _refusal(call: str, reply: requests.Response) -> GoogleRefusal:
    status = reply.status_code
    is_json = "json" in reply.headers.get("Content-Type", "")
    text = f"{call}: {status}: {reply.json().get('error', {}).get('message') if is_json else reply.reason}"
    # Compute reports its rate limits as 403, and a resource that another operation holds as 400.
    if status == 429 or status >= 500 or re.search("(?i)rateLimitExceeded|resourceNotReady", reply.text):
        return GoogleBusy(status, text)
    hints = {
        401: f"; {LOG_IN}",
        403: "; whoever runs pulumi lacks a role, or an API is off: `kubeup check --online` tells which",
    }
    return GoogleRefusal(status, text + hints.get(status, ""))
