"""Which SSH credentials open the hosts and the bastion."""

from dataclasses import dataclass
from typing import Any

from kubeup.ack.config import AckConfig
from kubeup.ack.inputs import reveal


@dataclass(frozen=True, repr=False)
class SshCredentials:
    """Each is text, an Output or None. With no key, the agent's are tried."""

    private_key: Any
    passphrase: Any
    password: Any


def _credentials(key: Any, passphrase: Any, password: Any) -> SshCredentials:
    text = reveal(key)
    if isinstance(text, str):  # as pasted: indented, with CRLF, or without the last newline that ssh needs
        text = "".join(f"{line.strip()}\n" for line in text.removeprefix("\ufeff").strip().splitlines())
    return SshCredentials(text, reveal(passphrase), reveal(password))


def for_hosts(config: AckConfig) -> SshCredentials:
    return _credentials(config.ssh_private_key, config.ssh_private_key_passphrase, config.ssh_password)


def for_bastion(config: AckConfig) -> SshCredentials:
    bastion = config.bastion
    if bastion is None or (bastion.private_key is None and bastion.password is None):
        return for_hosts(config)
    return _credentials(bastion.private_key, bastion.private_key_passphrase, bastion.password)
