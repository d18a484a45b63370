"""How the stand-in plugin and the stand-in gcloud reach the lab's cloud."""

import json
from http.client import HTTPConnection
from typing import Any

from tests.lab.gce.addresses import OPERATOR

ADDRESS = (OPERATOR, 8099)
PROVIDER_TOKEN = "ya29.lab-provider"


class ControlError(Exception):
    pass


def control(call: str, **arguments: Any) -> Any:
    connection = HTTPConnection(*ADDRESS)
    connection.request("POST", f"/{call}", json.dumps(arguments))
    with connection.getresponse() as response:
        body = response.read()
    connection.close()
    if response.status != 200:
        raise ControlError(f"Error {response.status}: {body.decode()}")
    return json.loads(body)
