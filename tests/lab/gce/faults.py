"""Ways for a test to make a service misbehave."""

import re
import time
from dataclasses import dataclass
from threading import Lock

from tests.lab.gce.api import ApiError
from tests.lab.web import App, Request, Response


@dataclass(eq=False)
class Fault:
    """Applies to requests whose `METHOD host/path` matches `pattern` anywhere."""

    pattern: str
    status: int | None = None
    delay: float = 0
    page_size: int | None = None
    truncate: bool = False
    corrupt: bool = False  # a complete answer with the wrong content
    times: int | None = None
    provider: bool = False  # whether the gcp plugin's calls suffer too
    hits: int = 0

    def clear(self) -> None:
        self.times = 0

    def __enter__(self) -> Fault:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()


class Faults:
    def __init__(self) -> None:
        self.active: list[Fault] = []
        self.requests: list[str] = []
        self._lock = Lock()

    def answer(self, request: Request, app: App, from_provider: bool = False) -> Response:
        line = f"{request.method} {request.host}{request.path}"
        with self._lock:
            self.requests.append(line)
            faults = [
                fault
                for fault in self.active
                if re.search(fault.pattern, line)
                and (fault.provider or not from_provider)
                and (fault.times is None or fault.hits < fault.times)
            ]
            for fault in faults:
                fault.hits += 1
        try:
            for fault in faults:
                time.sleep(fault.delay)
                if fault.status:
                    raise ApiError(fault.status, f"The lab was told to answer {fault.status} to {line}")
                if fault.page_size:
                    request.query["maxResults"] = str(fault.page_size)
            response = app(request)
        except ApiError as error:
            return error.response()
        response.truncated = any(fault.truncate for fault in faults)
        if any(fault.corrupt for fault in faults):
            response.body = b"not what was asked for\n"
        return response
