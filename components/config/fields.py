"""Field types that read values as people type them, and say how to fix the rest."""

import re
from collections.abc import Callable
from ipaddress import IPv4Network, ip_network
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    SecretStr,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from kubeup.versions import numbers

# What a secret holds when it cannot be decrypted (`kubeup check`), and how pydantic prints one.
ENCRYPTED = "**********"

_DNS_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_LABEL_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_LABEL_KEY = rf"((?=[^/]{{1,253}}/){_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_LABEL_NAME}"
_GO_TIME = r"\d{4}-\d\d-\d\d [\d:.]+ [-+]\d{4} \S+"  # what the engine makes of an unquoted date
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


def _text(value: Any) -> Any:
    if isinstance(value, bool | int | float):
        # The engine has already turned 010 into 8 and 1.30 into 1.3.
        raise ValueError("was read as a number or as true/false; put it in quotes")
    if isinstance(value, str) and re.fullmatch(_GO_TIME, value):
        raise ValueError("was read as a date; put it in quotes")
    return value.strip() if isinstance(value, str) else value


def matching(pattern: str, fix: str) -> AfterValidator:
    """`Annotated[Text, matching(...)]` refuses other text, with `fix` as the message."""

    def check(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(fix)
        return value

    return AfterValidator(check)


def any_case(*choices: str) -> BeforeValidator:
    """`Annotated[Literal["a", "b"], any_case("a", "b")]` forgives letter case and spaces."""
    known = {choice.lower(): choice for choice in choices}
    return BeforeValidator(
        lambda value: known.get(value.strip().lower(), value) if isinstance(value, str) else value
    )


def _version(value: Any) -> str:
    text = str(value).strip().lower().removeprefix("v")
    if not re.fullmatch(r"\d{1,3}\.\d{1,3}\.\d{1,3}", text, re.ASCII):
        raise ValueError("is not a full version; write all three numbers, as x.y.z")
    return ".".join(map(str, numbers(text)))


def _range(value: Any) -> Any:
    if isinstance(value, IPv4Network):
        return value
    try:
        network = ip_network(str(value).strip(), strict=False)
    except ValueError:
        network = None
    if not isinstance(network, IPv4Network):
        raise ValueError("is not an IPv4 range; write one like 192.0.2.0/24")
    if str(network.network_address) != str(value).strip().split("/")[0]:
        raise ValueError(f"is not the start of its range; write {network}")
    return network


def _taint(value: str) -> str:
    match = re.fullmatch(rf"(?P<pair>{_LABEL_KEY}(=({_LABEL_NAME})?)?):\s*(?P<effect>\w+)", value)
    effect = match and {name.lower(): name for name in _EFFECTS}.get(match["effect"].lower())
    if not match or not effect:
        raise ValueError(f"is not a taint; write key=value:Effect, with one of {', '.join(_EFFECTS)}")
    return f"{match['pair']}:{effect}"


def split_taint(taint: str) -> tuple[str, str, str]:
    """(key, value, effect) of a validated taint."""
    pair, effect = taint.rsplit(":", 1)
    key, _, value = pair.partition("=")
    return key, value, effect


def _within(low: int, high: int, what: str) -> Callable[[int], int]:
    def check(value: int) -> int:
        if not low <= value <= high:
            raise ValueError(f"is not {what}; use {low} to {high}")
        return value

    return check


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("is not a number; write one")
    return value


def is_output(value: object) -> bool:
    # By name: `kubeup check` would take twice as long if it imported pulumi.
    return type(value).__module__ == "pulumi.output"


def _pass_output(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    return value if is_output(value) else handler(value)


# `Annotated[T, OR_OUTPUT]` also takes a pulumi.Output, unchecked; test for one with `is_output`.
OR_OUTPUT = WrapValidator(_pass_output)

Text = Annotated[str, BeforeValidator(_text)]
Token = Annotated[str, BeforeValidator(str)]
Number = Annotated[int, BeforeValidator(_no_boolean)]
Secret = SecretStr
Name = Annotated[
    Text, matching(_DNS_LABEL, "is not a valid name; use up to 63 lower-case letters, digits and hyphens")
]
Version = Annotated[str, BeforeValidator(_version)]
Range = Annotated[IPv4Network, BeforeValidator(_range)]
Port = Annotated[Number, AfterValidator(_within(1, 65535, "a port"))]
Seconds = Annotated[Number, AfterValidator(_within(1, 86400, "a number of seconds"))]
Url = Annotated[
    Text,
    matching(
        r"https?://[-\w.\[\]:]+(/[-\w.~%/+]*)?",
        "is not a plain URL; write one like https://host/path, without a login or query",
    ),
    AfterValidator(lambda url: url.rstrip("/")),
]
LabelKey = Annotated[
    Text, matching(_LABEL_KEY, "is not a label key; write name or example.com/name, without spaces")
]
LabelValue = Annotated[
    Text,
    matching(
        f"({_LABEL_NAME})?",
        "is not a label value; use up to 63 letters, digits and -_. with a letter or digit at each end",
    ),
]
Labels = dict[LabelKey, LabelValue]
Taint = Annotated[Text, AfterValidator(_taint)]
