import pytest

from kubeup.ack.effects import effects, rendered
from tests.ack.samples import COMMAND, HOST, OTHER_HOST, OTHER_KEY, TOKEN, config

TAINT = {"taints": ["a:NoSchedule"]}


@pytest.mark.parametrize(
    ("new", "said"),
    [
        (config(), []),
        (config(attachCommand=COMMAND, sshPassword="x", attachTimeout=5), []),
        (config(hosts={"app": HOST, "b": OTHER_HOST}), ["host b: attached"]),
        (config(hosts={}), ["host app: drained, detached and cleaned; the instance is kept"]),
        (
            config(hosts={}, drain=False),
            ["host app: detached without a drain, and cleaned; the instance is kept"],
        ),
        (config(hosts={"web": HOST}), ["host web: renamed from app; nothing is detached"]),
        (
            config({"address": "10.0.0.1"}),
            ["host app: reached as root at 10.0.0.1 port 22; nothing is detached"],
        ),
        (config(defaults={"labels": {"a": "b"}}), ["host app: labels changed on the live node"]),
        (config(TAINT), ["host app: refused if it has joined: changing taints needs allowRejoin: true"]),
        (
            config(TAINT, nodePoolId="np2", allowRejoin=True),
            ["host app: drained, detached and attached again for taints, nodePoolId, 1 at a time"],
        ),
        (
            config({"hostKey": OTHER_KEY}),
            [
                "host app: new host key; if it is another machine, "
                "that one is attached and the old one detached"
            ],
        ),
        (
            config(reconcile="1"),
            ["all hosts: checked; labels are restored, and a host that left is attached again"],
        ),
    ],
)
def test_an_edit_in_the_operators_words(new, said):
    found = effects(config(), new)
    assert [f"{effect.subject}: {effect.text}" for effect in found] == said
    assert not any(effect.loses_data for effect in found)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (None, config({"formatDisk": True})),
        (None, config({"takeOver": True})),
        (config({"formatDisk": True}), config({"formatDisk": True} | TAINT, allowRejoin=True)),
    ],
)
def test_what_loses_data_is_marked(old, new):
    assert [effect.loses_data for effect in effects(old, new)] == [True]


def test_what_a_host_receives_is_shown_without_the_token():
    [text] = rendered(config(TAINT, attachCommand=COMMAND)).values()
    assert '--taints "a:NoSchedule"\n' in text
    assert TOKEN not in text
