"""The hosts of a stack that is up, for the `kubeup` command."""

from kubeup.ack.config import AckConfig
from kubeup.ack.inputs import config_of
from kubeup.ack.roster import Roster
from kubeup.cli.stack import Stack


def saved(stack: Stack) -> tuple[AckConfig, Roster]:
    call = stack.step("cluster-hosts")
    assert call.previous
    return config_of(call), Roster.unpacked(call.previous["roster"])
