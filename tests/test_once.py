import time

from kubeup import pki
from kubeup.rollout import each
from kubeup.talosctl.keys import Keys


def test_threads_share_one_admin_certificate(monkeypatch):
    keys, issue = Keys.throwaway(), pki.client

    def slowly(*arguments):
        time.sleep(0.05)  # lets the other threads ask meanwhile
        return issue(*arguments)

    monkeypatch.setattr(pki, "client", slowly)
    assert len(set(each(lambda _: keys.admin["key"], range(8)))) == 1
