"""The cloud's side of `gcloud compute ssh` and `start-iap-tunnel`."""

import socket

from tests.lab.gce.api import ApiError
from tests.lab.gce.fleet import Fleet
from tests.lab.gce.vm import Vm

PATIENCE = 5
UNREACHABLE = "Error while connecting [4003: 'failed to connect to backend']. (Failed to connect to port {})"


def dial(fleet: Fleet, vm: Vm, port: int) -> socket.socket:
    if not vm.system:
        raise ApiError(503, UNREACHABLE.format(port))
    try:
        connection = fleet.vpc_of(vm).dial_from_iap(vm, port, PATIENCE)
    except OSError as error:
        raise ApiError(503, UNREACHABLE.format(port)) from error
    connection.settimeout(None)
    return connection


def ssh_command(fleet: Fleet, vm: Vm, script: str) -> list[str]:
    """Hosts run no sshd, so a refused connection shows that the firewall lets SSH in."""
    try:
        dial(fleet, vm, 22).close()
    except ApiError as error:
        if not isinstance(error.__cause__, ConnectionRefusedError):
            raise
    return list(vm.system.command(script, user="os_login"))
