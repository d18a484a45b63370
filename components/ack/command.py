"""Reads the attach command that the console and the API give. It is split into words, never run.

The command holds tokens, so no message here quotes any part of it.
"""

import base64
import json
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

MAX_LENGTH = 65536

# The variable that kubernetes.sh reads for each flag, beside the flag itself.
EXPORTED = {
    "--runtime": "RUNTIME",
    "--runtime-version": "RUNTIME_VERSION",
    "--docker-version": "RUNTIME_VERSION",
    "--cluster-dns": "CLUSTER_DNS",
    "--token": "TOKEN",
    "--openapi-token": "OPENAPI_TOKEN",
    "--endpoint": "ENDPOINT",
    "--ip-vlan-enabled": "IPVLAN_ENABLED",
    "--node-config": "NODE_CONFIG",
    "--disk-topology": "DISK_TOPOLOGY",
    "--node-name-mode": "NAME_MODE",
    "--knode-version": "KNODE_VERSION",
    "--cluster-id": "CLUSTER_ID",
    "--ip-stack": "IP_STACK",
    "--region-id": "REGION_ID",
    "--instance-id": "INSTANCE_ID",
    "--instance-type": "INSTANCE_TYPE",
    "--instance-metadata": "INSTANCE_META_DATA",
}
NODE_TYPES = {"--is-lingjun-node": "lingjun", "--is-bmcp-node": "bmcp"}
SECRET_FLAGS = ("--token", "--openapi-token")
DISK_FLAGS = ("--auto-fdisk", "--ess", "--disk-device", "--disk-topology")
TAKE_A_VALUE = frozenset(
    [
        *EXPORTED,
        *NODE_TYPES,
        *("--kube-version", "--beta-version", "--registry-url", "--labels", "--taints", "--cms-version"),
        *("--addon-names", "--cpu-policy", "--node-cidr-mask", "--node-port-range", "--cluster-domain"),
        *("--network", "--overwrite-hostname", "--cluster-type", "--ess", "--disk-device"),
    ]
)
_TAKE_NO_VALUE = ("--disable-swap", "--cms-enabled", "--auto-fdisk")

_COPY_AGAIN = "copy the whole command again"
# A run of text in which a shell would interpret nothing.
_INERT = re.compile(r"""(?:[^'"\\|;&<>()$`]++|'[^']*+'|"(?:[^"\\$`]++|\\[^$`])*+"|\\.)*+""")


class BadCommand(ValueError):
    """Completes the sentence "the command ..."."""


@dataclass(frozen=True)
class Flags:
    """Arguments for kubernetes.sh, in order: (flag, value), or (word, None)."""

    pairs: tuple[tuple[str, str | None], ...] = field(default=(), repr=False)

    def __add__(self, other: Flags) -> Flags:
        return Flags(self.pairs + other.pairs)

    def __contains__(self, flag: str) -> bool:
        return any(name == flag for name, _ in self.pairs)

    def __getitem__(self, flag: str) -> str:
        """The last repeat wins; an absent flag is empty."""
        return next((value or "" for name, value in reversed(self.pairs) if name == flag), "")

    def without(self, *flags: str) -> Flags:
        return Flags(tuple(pair for pair in self.pairs if pair[0] not in flags))

    def words(self) -> list[str]:
        return [word for pair in self.pairs for word in pair if word is not None]

    def node_type(self) -> str:
        return next((NODE_TYPES[name] for name, _ in reversed(self.pairs) if name in NODE_TYPES), "")


def _pairs(words: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    rest = iter(words)
    for word in rest:
        flag = word.partition("=")[0]
        if flag != word and (flag in TAKE_A_VALUE or flag in _TAKE_NO_VALUE):
            raise BadCommand(f"has {flag}=...; write the flag and its value as two words")
        value = next(rest, "--") if word in TAKE_A_VALUE else None
        if value is not None and value.startswith("--"):
            raise BadCommand(f"is cut short: {word} has no value")
        if word in NODE_TYPES and value != "true":
            raise BadCommand(f"has {word} with a value other than true, which ACK reads as true; remove it")
        yield word, value


def read_flags(words: Sequence[str]) -> Flags:
    return Flags(tuple(_pairs(words)))


def _one_line(text: str) -> str:
    if len(text) > MAX_LENGTH:
        raise BadCommand(f"is longer than {MAX_LENGTH} characters; paste only the command")
    if re.search(r"\bedgeadm\b", text):
        raise BadCommand("is for an ACK Edge cluster, which kubeup does not attach to; run it by hand")
    text = text.removeprefix("\ufeff").strip()
    if text.startswith('"'):
        try:
            text = json.loads(text, strict=False).strip()
        except ValueError:
            raise BadCommand(f"is cut short, or its outer quotes do not match; {_COPY_AGAIN}") from None
    text = re.sub(r"\\[ \t]*+\r?\n", "", text).replace("\t", " ")
    if "\n" in text:
        raise BadCommand("has a line break; paste it as one line")
    if not text.isprintable():
        raise BadCommand("has invisible characters, such as a no-break space; copy it as plain text")
    return text


def _sides_of_the_pipe(text: str) -> tuple[list[str], list[str]]:
    sides, start = [], 0
    while True:
        inert = _INERT.match(text, start)
        assert inert
        sides.append(shlex.split(inert[0]))
        stop, start = text[inert.end() : inert.end() + 1], inert.end() + 1
        if not stop:
            break
        if stop in "'\\" or (stop == '"' and '"' not in text[start:]):
            raise BadCommand(f"is cut short inside a quote; {_COPY_AGAIN}")
        if stop != "|" or len(sides) == 2:
            raise BadCommand("has shell syntax beyond the one pipe; paste it as the console gives it")
    if len(sides) < 2:
        raise BadCommand(f"is cut short: it has no `| bash -s --`; {_COPY_AGAIN}")
    return sides[0], sides[1]


def _check_values(flags: Flags) -> None:
    if "--openapi-token" not in flags and not all(
        flags[f] for f in ("--token", "--endpoint", "--cluster-dns")
    ):
        raise BadCommand(
            "is cut short: it needs --openapi-token, or --token with --endpoint and --cluster-dns; "
            + _COPY_AGAIN
        )
    for flag, pattern in zip(
        SECRET_FLAGS, (r"[a-z0-9]{6}\.[a-z0-9]{16}", r"[\w+=-][\w.+=-]{7,}"), strict=True
    ):
        values = [value or "" for name, value in flags.pairs if name == flag]
        if len(values) > 1:
            raise BadCommand(f"has {flag} twice; paste one command")
        if values and not re.fullmatch(pattern, values[0], re.ASCII):
            raise BadCommand(f"has a {flag} that is masked or cut short; {_COPY_AGAIN}")
    try:
        json.loads(base64.b64decode(flags["--node-config"], validate=True) or "{}")
    except ValueError, RecursionError:
        raise BadCommand(f"has a --node-config that is cut short; {_COPY_AGAIN}") from None


def parse(text: str, region: str, cluster_id: str) -> Flags:
    """The flags of a command for this cluster."""
    text = _one_line(text)
    download, shell = _sides_of_the_pipe(text)
    shell = shell[1:] if shell[:1] == ["sudo"] else shell
    url = next((word for word in download if word.endswith("/attach_node.sh")), None)
    if download[:1] != ["curl"] or not url:
        raise BadCommand(f"does not start with `curl .../attach_node.sh`; {_COPY_AGAIN}")
    if shell[:3] != ["bash", "-s", "--"]:
        raise BadCommand(f"does not go on with `| bash -s --`; {_COPY_AGAIN}")
    flags = read_flags(shell[3:])
    _check_values(flags)
    bucket = re.match(r"https?://aliacs-k8s-([a-z0-9-]+)\.", url)
    if {bucket[1] if bucket else region, flags["--region-id"] or region} != {region}:
        raise BadCommand(f"is for a region other than {region}; copy this cluster's command, or fix region")
    if flags["--cluster-id"] not in ("", cluster_id):
        raise BadCommand(f"is for a cluster other than {cluster_id}; copy its command, or fix clusterId")
    return flags
