"""Settings for tests that need no engine."""

from pathlib import Path

from kubeup.config.load import from_given
from kubeup.gce import boot

MINIMAL = {
    "topology": "gce",
    "name": "demo",
    "gcp:project": "example-project",
    "kubernetes": "1.34.3",
    "zones": ["us-central1-a"],
    "apiAccess": ["203.0.113.0/24"],
    "pools": {"web": {"size": 2}},
}
THREE_ZONES = ["us-central1-a", "us-central1-b", "us-central1-c"]
SNAPSHOT = "gs://a-bucket/snapshots/20270101T000000Z-manual-0123abcd.db"
CLOUD = boot.Cloud("10.240.0.9", "projects/example-project/secrets/demo-join/versions/latest")


def config(**changes):
    return from_given(MINIMAL | changes, Path()).config


def master_cloud(count=1):
    addresses = [f"10.240.0.{2 + index}" for index in range(count)]
    secret = "projects/example-project/secrets/demo-keys/versions/latest"
    return boot.MasterCloud("198.51.100.7", addresses, secret, "0123abcd", "a-bucket", "42")
