"""AckNodes: existing hosts as nodes of an ACK cluster."""

from typing import Any
from urllib.parse import quote

import pulumi
from pulumi_command import remote

from kubeup.ack import rules, script
from kubeup.ack.config import AckConfig
from kubeup.ack.credentials import SshCredentials, for_bastion, for_hosts
from kubeup.ack.inputs import split
from kubeup.ack.roster import Login, unpack
from kubeup.step.resource import Step, guard


def _login(login: Login, credentials: SshCredentials) -> dict[str, Any]:
    return {
        "host": login.address,
        "port": login.port,
        "user": login.user,
        "host_key": login.host_key,
        "private_key": credentials.private_key,
        "private_key_password": credentials.passphrase,
        "password": credentials.password,
    }


def _connection(config: AckConfig, login: Login) -> remote.ConnectionArgs:
    bastion = config.bastion
    proxy = remote.ProxyConnectionArgs(**_login(Login.of(bastion), for_bastion(config))) if bastion else None
    return remote.ConnectionArgs(**_login(login, for_hosts(config)), proxy=proxy)


class AckNodes(pulumi.ComponentResource):
    """Attaches hosts in three moves, so that none holds one of the engine's few slots while it installs.

    `hosts` learns which machine each host is, and leaves it a job; its delete detaches them all.
    One remote Command a host then starts that job, and `nodes` waits for all of them.
    Only `nodes` detaches on an edit, because only it can tell a renamed machine from a removed one.
    """

    def __init__(self, name: str, config: AckConfig, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("kubeup:ack:AckNodes", name, None, opts)

        def after(*resources: pulumi.Resource) -> pulumi.ResourceOptions:
            return pulumi.ResourceOptions(parent=self, depends_on=resources)

        # The engine does not hold a component's children back for its own depends_on.
        first = pulumi.ResourceOptions(parent=self, depends_on=opts.depends_on if opts else None)
        allowed = guard(f"{name}-guard", "kubeup.ack.rules:refusals", rules.facts(config), first)
        settings, secrets = split(config)
        owner = quote(f"{pulumi.get_project()}/{pulumi.get_stack()}/{name}")
        hosts = Step(
            f"{name}-hosts",
            "kubeup.ack.steps:enrol_hosts",
            delete="kubeup.ack.steps:detach_hosts",
            settings=settings | {"owner": owner},
            secrets=secrets,
            remember=True,
            opts=after(allowed),
        )
        logins = {host: Login.of(config.host(host)) for host in config.hosts}
        started = [
            remote.Command(
                f"{name}-attach-{host}",
                connection=_connection(config, login),
                create=script.as_root(login.user, script.START),
                add_previous_output_in_env=False,
                opts=after(hosts),
            )
            for host, login in logins.items()
        ]
        self.done = Step(
            f"{name}-nodes",
            "kubeup.ack.steps:converge",
            settings=settings | {"roster": hosts.result["roster"]},
            secrets=secrets,
            remember=True,
            opts=after(*started),
        )

        def described(result: dict[str, Any]) -> dict[str, Any]:
            return {
                host: {
                    "address": logins[host].address,
                    "instanceId": node["instanceId"],
                    "node": node["node"],
                }
                for host, node in unpack(result["nodes"]).items()
                if host in logins
            }

        self.nodes: pulumi.Output[dict[str, Any]] = self.done.result.apply(described)
        self.outputs = {"nodes": self.nodes}
        self.register_outputs(self.outputs)
