"""Field types that only ACK stacks need."""

import base64
import re
from contextlib import suppress
from ipaddress import ip_address
from itertools import pairwise
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator
lazy from cryptography import x509  # slow to import, and few stacks have a certificate

from kubeup.ack.command import SECRET_FLAGS, read_flags
from kubeup.config.fields import LabelKey, Text, matching

# The length of each kind's blob. RSA is absent: pulumi-command would demand SHA-1 signatures for it.
_HOST_KEY_BYTES = {
    "ssh-ed25519": 51,
    "ecdsa-sha2-nistp256": 104,
    "ecdsa-sha2-nistp384": 136,
    "ecdsa-sha2-nistp521": 172,
}
# What a kubelet may set in Kubernetes' own namespaces; it refuses to start with any other.
_KUBELET_LABELS = (
    r"(.*\.)?(node|kubelet)\.kubernetes\.io/.*|(beta\.)?kubernetes\.io/(arch|os)|kubernetes\.io/hostname"
    r"|beta\.kubernetes\.io/instance-type|(topology|failure-domain\.beta)\.kubernetes\.io/(region|zone)"
)
# Variables that steer bash or the host script.
RESERVED_VARIABLES = re.compile(
    r"BASH\w*|LD_\w+|ERROR_\w+|\w+_DIR|ENV|IFS|PATH|HOME|SHELLOPTS|PS4|SECONDS|HERE|JOB|ARGS|INFO|LOCK|LOG"
    r"|TRACE|END_OF_RUN|KUBELET_CONF|SWAP_MARK|SERVER_PATTERN|"
    r"NODE_TYPE|INSTANCE_ID|CLOUD_TYPE|TOKEN|OPENAPI_TOKEN|DISK_\w+"
)


def _host_key(line: str) -> str:
    """Takes a .pub file's line, or one from ssh-keyscan or known_hosts."""
    words = line.split()
    for kind, data in pairwise(words):
        with suppress(ValueError):
            blob = base64.b64decode(data, validate=True)
            if len(blob) == _HOST_KEY_BYTES.get(kind) and blob[4:].startswith(kind.encode()):
                return f"{kind} {data}"
    raise ValueError(
        "is not an Ed25519 or ECDSA host key; use the line from `ssh-keyscan -t ed25519 ADDRESS`"
    )


def _address(text: str) -> str:
    with suppress(ValueError):
        if "%" not in text:
            return str(ip_address(text.removeprefix("[").removesuffix("]")))
    if not re.fullmatch(r"(?![\d.]+$)[a-z0-9][-a-z0-9.]{0,252}", text.lower()):
        raise ValueError("is not an IP address or a host name; the port and the user have their own keys")
    return text.lower().removesuffix(".")


def _node_label(key: str) -> str:
    if re.match(r"(.*\.)?(kubernetes|k8s)\.io/", key) and not re.fullmatch(_KUBELET_LABELS, key):
        raise ValueError("is a label that a node may not give itself; use your own prefix, or kubectl label")
    return key


def _variable(name: str) -> str:
    if RESERVED_VARIABLES.fullmatch(name):
        raise ValueError("is a variable that kubeup sets itself; remove it")
    return name


def _extra_arguments(words: list[str]) -> list[str]:
    flags = read_flags(words)
    if any(flag in flags for flag in SECRET_FLAGS):
        raise ValueError("holds a token, which would be stored in plain state; put it in attachCommand")
    return words


def _certificates(text: str) -> str:
    try:
        x509.load_pem_x509_certificates(text.encode())
    except ValueError:
        raise ValueError("is not a certificate; paste it whole, in PEM form") from None
    return "\n".join(text.splitlines()) + "\n"


Lower = Annotated[Text, AfterValidator(str.lower)]
Line = Annotated[Text, matching(r"[^\x00-\x1f\x7f]{0,8192}", "is not one line of up to 8192 characters")]
Word = Annotated[Text, matching(r"\w[-\w.+]{0,127}", "is not one word; use letters, digits and -_.+")]
Identifier = Annotated[Lower, matching(r"[a-z0-9][-a-z0-9]{1,63}", "is not an ID; copy it from the console")]
User = Annotated[Text, matching(r"\w[-\w.@]{0,63}", "is not a user name; use letters, digits and -_.@")]
Address = Annotated[Text, AfterValidator(_address)]
HostKey = Annotated[Text, AfterValidator(_host_key)]
NodeLabelKey = Annotated[LabelKey, AfterValidator(_node_label)]
Variable = Annotated[Text, matching(r"[A-Za-z_]\w*", "is not a variable name"), AfterValidator(_variable)]
ExtraArguments = Annotated[list[Line], AfterValidator(_extra_arguments)]
Certificates = Annotated[Text, AfterValidator(_certificates)]
Sha256s = Annotated[
    list[Annotated[Lower, matching(r"[0-9a-f]{64}", "is not a SHA-256; use what sha256sum prints")]],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]
