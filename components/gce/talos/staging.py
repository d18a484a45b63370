"""Copies an image from the Image Factory to the cluster's bucket."""

import tempfile
from typing import IO

import requests

from kubeup.errors import KubeupError, NotYet
from kubeup.gce.steps.google import object_url
from kubeup.gce.steps.site import Site
from kubeup.step.call import Call
from kubeup.step.wait import wait_until

_SECONDS = 900
_TIMEOUT = (10, 300)  # the factory builds an image when it is first asked for


def _require_success(reply: requests.Response, fix: str) -> None:
    text = f"{reply.url.partition('?')[0]} answers {reply.status_code}"
    if reply.status_code == 429 or reply.status_code >= 500:
        raise NotYet(text)
    if not reply.ok:
        raise KubeupError(f"{text}; {fix}")


def _download(url: str, file: IO[bytes]) -> None:
    file.seek(0)
    file.truncate()
    try:
        with requests.get(url, stream=True, timeout=_TIMEOUT) as reply:
            _require_success(reply, "check kubeup:talos and kubeup:schematic at https://factory.talos.dev")
            file.writelines(reply.iter_content(2**20))
    except requests.RequestException as error:
        raise NotYet(f"no whole answer from {url} ({type(error).__name__})") from None


def _upload(file: IO[bytes], bucket: str, name: str, token: str) -> None:
    file.seek(0)
    try:
        reply = requests.post(
            f"https://storage.googleapis.com/upload/storage/v1/b/{bucket}/o",
            params={"uploadType": "media", "name": name},
            headers={"Authorization": f"Bearer {token}", "Content-Type": "application/gzip"},
            data=file,
            timeout=_TIMEOUT,
        )
    except requests.RequestException as error:
        raise NotYet(f"the upload broke off ({type(error).__name__})") from None
    _require_success(reply, "whoever runs pulumi needs roles/storage.admin")


def copy(call: Call) -> None:
    google, bucket, name = Site(call).google, call.settings["bucket"], call.settings["object"]
    if google.get(object_url(bucket, name)) is None:
        with tempfile.TemporaryFile() as file:
            wait_until(lambda: _download(call.settings["url"], file), "Talos's image", _SECONDS, interval=5)
            wait_until(lambda: _upload(file, bucket, name, google.access_token()), name, _SECONDS, interval=5)


def remove(call: Call) -> None:
    Site(call).google.unless_absent("DELETE", object_url(call.settings["bucket"], call.settings["object"]))
