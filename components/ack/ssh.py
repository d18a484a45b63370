"""`kubeup ssh`: OpenSSH's client, with the stack's host key, user, key and bastion."""

import subprocess
import tempfile
from pathlib import Path

from kubeup.ack.credentials import SshCredentials, for_bastion, for_hosts
from kubeup.ack.roster import Login
from kubeup.ack.saved import saved
from kubeup.cli.stack import Stack
from kubeup.config.explain import suggestion
from kubeup.errors import KubeupError


def _section(folder: Path, alias: str, login: Login, credentials: SshCredentials) -> str:
    known, key = folder / f"{alias}.known", folder / f"{alias}.key"
    known.write_text(f"{alias} {login.host_key}\n")
    options = {
        "HostName": login.address,
        "Port": login.port,
        "User": login.user,
        "HostKeyAlias": alias,
        "UserKnownHostsFile": f'"{known}"',
        "StrictHostKeyChecking": "yes",
        "UpdateHostKeys": "no",
    }
    if credentials.private_key:
        key.touch(mode=0o600)
        key.write_text(credentials.private_key)
        options |= {"IdentityFile": f'"{key}"', "IdentitiesOnly": "yes"}
    return f"Host {alias}\n" + "".join(f"  {option} {value}\n" for option, value in options.items())


def ssh(stack: Stack, node: str, command: list[str]) -> int:
    """ssh itself asks for any password or passphrase."""
    config, _ = saved(stack)
    if node not in config.hosts:
        raise KubeupError(f"stack {stack.name} has no host {node}; {suggestion(node, config.hosts)}")
    with tempfile.TemporaryDirectory(prefix="kubeup-ssh-") as temporary:
        folder = Path(temporary)
        text = _section(folder, node, Login.of(config.host(node)), for_hosts(config))
        if config.bastion:
            text += "  ProxyJump kubeup.bastion\n"
            text += _section(folder, "kubeup.bastion", Login.of(config.bastion), for_bastion(config))
        (folder / "config").write_text(text)
        try:
            return subprocess.run(["ssh", "-F", folder / "config", "--", node, *command]).returncode
        except FileNotFoundError:
            raise KubeupError("ssh is not on PATH; install OpenSSH's client") from None
