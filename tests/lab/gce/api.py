"""What Google's APIs have in common: errors, paging, merge patches and routing."""

import datetime
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from tests.lab.web import Request, Response

Json = dict[str, Any]
STATUSES = {
    400: ("INVALID_ARGUMENT", "invalid"),
    401: ("UNAUTHENTICATED", "authError"),
    403: ("PERMISSION_DENIED", "forbidden"),
    404: ("NOT_FOUND", "notFound"),
    409: ("ALREADY_EXISTS", "alreadyExists"),
    412: ("FAILED_PRECONDITION", "conditionNotMet"),
    429: ("RESOURCE_EXHAUSTED", "rateLimitExceeded"),
}


class ApiError(Exception):
    def __init__(self, code: int, message: str, reason: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.status, usual = STATUSES.get(code, ("UNAVAILABLE", "backendError"))
        self.reason = reason or usual

    def response(self) -> Response:
        errors = [{"message": str(self), "domain": "global", "reason": self.reason}]
        error = {"code": self.code, "message": str(self), "errors": errors, "status": self.status}
        return Response({"error": error}, self.code)


def page(request: Request, key: str, items: list[Any]) -> Json:
    """One page of a list. As in Google's answers, an empty list is left out."""
    start, size = int(request.query.get("pageToken") or 0), int(request.query.get("maxResults") or 500)
    shown, more = items[start : start + size], len(items) > start + size
    return ({key: shown} if shown else {}) | ({"nextPageToken": str(start + size)} if more else {})


def merge(target: Json, patch: Json) -> Json:
    """RFC 7386, in place."""
    for key, value in patch.items():
        if value is None:
            target.pop(key, None)
        elif isinstance(value, dict) and isinstance(target.get(key), dict):
            merge(target[key], value)
        else:
            target[key] = value
    return target


def route(request: Request, routes: dict[str, Callable[..., Any]], *arguments: Any) -> Response:
    """Call the handler whose `METHOD /pattern` matches, with the request, `arguments` and the groups."""
    for pattern, handler in routes.items():
        if match := re.fullmatch(pattern, f"{request.method} {request.path}"):
            answer = handler(request, *arguments, *map(unquote, match.groups("")))
            return answer if isinstance(answer, Response) else Response(answer)
    raise ApiError(404, f"lab: {request.host} has no {request.method} {request.path}")


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
