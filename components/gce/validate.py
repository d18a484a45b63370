"""Checks that read files, or keys."""

from kubeup.config.fields import ENCRYPTED
from kubeup.errors import ConfigError
from kubeup.gce import keys, release
from kubeup.gce.addons.validate import mistakes
from kubeup.gce.config import GceConfig


def validate(config: GceConfig) -> dict[str, str]:
    """Returns the own build's files, which it had to read anyway."""
    if found := list(mistakes(config)):
        raise ConfigError(found)
    if config.keys and config.keys.get_secret_value() != ENCRYPTED:
        (keys.parse_talos if config.os else keys.parse)(config.keys.get_secret_value())
    return release.build(config)
