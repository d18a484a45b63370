"""The Google APIs that a cluster needs."""

from kubeup.gce.config import GceConfig


def required(config: GceConfig) -> list[str]:
    names = ["cloudresourcemanager", "compute", "iam", "iap", "oslogin", "secretmanager", "storage"]
    return [f"{name}.googleapis.com" for name in names + ["iamcredentials"] * bool(config.impersonate)]
