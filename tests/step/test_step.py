import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubeup.errors import KubeupError, NotYet
from kubeup.step.call import gather, spread
from kubeup.step.wait import wait_until

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(st.from_regex(r"[a-zA-Z:]{1,8}", fullmatch=True), values, max_size=4))
def test_settings_reach_a_step_as_they_were_given(settings):
    environment = {name: json.dumps(value) for name, value in spread(settings).items()}
    assert not any("=" in name for name in environment)
    assert gather(environment | {"PATH": "/bin"}) == settings


def test_a_wait_shows_each_reason_once_and_names_the_last(capsys):
    def check():
        raise NotYet("cp1 is booting")

    with pytest.raises(KubeupError, match="gave up waiting for etcd after 0 s: cp1 is booting"):
        wait_until(check, "etcd", 0.3, interval=0.01)
    assert capsys.readouterr().err.splitlines() in ([], ["waiting for etcd: cp1 is booting"])


def test_a_wait_ends_at_once_on_any_other_error():
    calls = []

    def check():
        calls.append(1)
        raise KubeupError("403")

    with pytest.raises(KubeupError, match=r"^403$"):
        wait_until(check, "etcd", 5)
    assert calls == [1]
