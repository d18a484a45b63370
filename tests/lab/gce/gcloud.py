"""Stand-in for the few gcloud commands that kubeup runs."""

import json
import os
import socket
import sys
from collections.abc import Callable
from http.client import HTTPConnection
from threading import Thread
from typing import Any

import click

from tests.lab.gce.control import ADDRESS, ControlError, control
from tests.lab.gce.relay import relay


def global_flags(command: Callable[..., Any]) -> Callable[..., Any]:
    for flag in ("--verbosity", "--format", "--access-token-file", "--impersonate-service-account"):
        command = click.option(flag, expose_value=False)(command)
    return click.option("--quiet", "-q", is_flag=True, expose_value=False)(command)


def vm_flags(command: Callable[..., Any]) -> Callable[..., Any]:
    command = click.option("--project", envvar="CLOUDSDK_CORE_PROJECT", required=True)(command)
    return global_flags(click.argument("name")(click.option("--zone", required=True)(command)))


@click.group()
@global_flags
def gcloud() -> None:
    pass


@gcloud.command()
@global_flags
@click.argument("verb", type=click.Choice(["get", "get-value"]))
@click.argument("key", type=click.Choice(["project", "core/project"]))
def config(verb: str, key: str) -> None:
    project = os.environ.get("CLOUDSDK_CORE_PROJECT") or control("default-project")
    click.echo(project or "(unset)", err=not project)


@gcloud.group()
def compute() -> None:
    pass


@compute.command()
@vm_flags
@click.option("--tunnel-through-iap", is_flag=True)
@click.option("--command", default="exec bash")
@click.option("--ssh-flag", multiple=True, expose_value=False)
def ssh(tunnel_through_iap: bool, command: str, **vm: str) -> None:
    if not tunnel_through_iap:
        raise ControlError("lab: SSH goes only through IAP")
    argv = control("ssh", script=command, **vm)
    os.execvp(argv[0], argv)


@compute.command("start-iap-tunnel")
@vm_flags
@click.argument("port", type=int)
@click.option("--local-host-port", default="localhost:0")
@click.option("--iap-tunnel-disable-connection-check", "unchecked", is_flag=True)
def start_iap_tunnel(local_host_port: str, unchecked: bool, **target: Any) -> None:
    def dial() -> socket.socket:
        http = HTTPConnection(*ADDRESS)
        http.request("POST", "/tunnel", json.dumps(target))
        tunnel = http.sock.dup()
        if (response := http.getresponse()).status != 200:
            raise ControlError(response.read().decode())
        tunnel.sendall(b"\0")  # the other end holds back the VM's bytes until we have read its headers
        http.close()
        return tunnel

    def serve(client: socket.socket) -> None:
        with client:
            try:
                relay(client, dial())
            except ControlError as error:
                click.echo(f"ERROR: {error}", err=True)

    if not unchecked:
        click.echo("Testing if tunnel connection works.", err=True)
        dial().close()
    host, _, port = local_host_port.rpartition(":")
    listener = socket.create_server((host or "localhost", int(port)))
    click.echo(f"Listening on port [{listener.getsockname()[1]}].", err=True)
    while True:
        Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()


if __name__ == "__main__":
    try:
        gcloud(prog_name="gcloud")
    except ControlError as error:
        click.echo(f"ERROR: (gcloud.compute) {error}", err=True)
        sys.exit(255 if "ssh" in sys.argv else 1)
