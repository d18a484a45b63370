"""Field types for GCE's names and values."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator

from kubeup.config.fields import OR_OUTPUT, LabelKey, Text, Version, any_case, matching
from kubeup.versions import numbers

OLDEST, NEWEST = (1, 33), (1, 37)
_DISK_TYPES = ("pd-standard", "pd-balanced", "pd-ssd", "hyperdisk-balanced")


def _name(longest: int, why: str = "") -> AfterValidator:
    return matching(
        rf"[a-z]([-a-z0-9]{{0,{longest - 2}}}[a-z0-9])?",
        f"is not a name that GCE takes; use up to {longest} lower-case letters, digits and hyphens,"
        f" starting with a letter{why}",
    )


def _supported(version: str) -> str:
    if not OLDEST <= numbers(version)[:2] <= NEWEST:
        raise ValueError("is not supported; use {}.{} to {}.{}".format(*OLDEST, *NEWEST))
    return version


def _ports(value: Any) -> str:
    match = re.fullmatch(r"(\d{1,5})(?: *- *(\d{1,5}))?", str(value).strip(), re.ASCII)
    if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]) <= 65535:
        raise ValueError("is not a port; use 1 to 65535, or a range such as 30000-32767")
    return "-".join(str(int(port)) for port in match.groups() if port)


def _own_label(key: str) -> str:
    domain = key.rpartition("/")[0]
    reserved = re.search(r"(^|\.)(kubernetes|k8s|kubeup)\.io$", domain)
    if reserved and not re.search(r"(^|\.)(node|kubelet)\.kubernetes\.io$", domain):
        raise ValueError("is reserved, and a kubelet may not set it; use a domain of your own, or none")
    return key


_Lower = Annotated[Text, AfterValidator(str.lower)]

ClusterName = Annotated[Text, _name(23, " (service account IDs set that limit)")]
PoolName = Annotated[Text, _name(20)]
ResourceName = Annotated[Text, _name(63), OR_OUTPUT]
Project = Annotated[
    _Lower,
    matching(
        r"([-a-z0-9.]+:)?[a-z][-a-z0-9]{4,28}[a-z0-9]",
        "is not a project ID; `gcloud projects list` shows yours",
    ),
]
Zone = Annotated[_Lower, matching(r"[a-z]+-[a-z]+\d+-[a-z]", "is not a zone; write one like us-central1-a")]
MachineType = Annotated[
    _Lower, matching(r"[a-z][a-z0-9]*(-[a-z0-9]+)+", "is not a machine type; write one like e2-standard-2")
]
AcceleratorType = Annotated[
    _Lower, matching(r"[a-z][-a-z0-9]+", "is not an accelerator type; write one like nvidia-tesla-t4")
]
DiskType = Annotated[
    Literal["pd-standard", "pd-balanced", "pd-ssd", "hyperdisk-balanced"], any_case(*_DISK_TYPES)
]
Image = Annotated[
    _Lower,
    matching(
        r"ubuntu|debian|projects/[-a-z0-9.:]+/global/images/(family/)?[-a-z0-9]+",
        "is not an image; use ubuntu, debian or projects/PROJECT/global/images/NAME",
    ),
]
Role = Annotated[
    Text,
    matching(
        r"((projects|organizations)/[-\w.:]+/)?roles/[\w.]+",
        "is not a role; write one like roles/logging.logWriter",
    ),
]
Repository = Annotated[
    _Lower,
    matching(r"[-a-z0-9.]+(:\d+)?(/[-a-z0-9._]+)*", "is not a registry; write one like registry.k8s.io"),
]
Snapshot = Annotated[
    Text,
    matching(
        r"gs://[-a-z0-9_.]+/[-\w./]+-[0-9a-f]{8}\.db",
        "is not a kubeup snapshot; give its gs:// URL, and keep the file's name",
    ),
]
KubernetesVersion = Annotated[Version, AfterValidator(_supported)]
Ports = Annotated[str, BeforeValidator(_ports)]
NodeLabelKey = Annotated[LabelKey, AfterValidator(_own_label)]
