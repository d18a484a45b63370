import pytest

from kubeup.step.wait import wait_until
from kubeup.talos import inventory
from tests.talos.site import Site


@pytest.fixture
def site(monkeypatch):
    """Waits have long deadlines, but a silent machine counts as dead after a second."""
    monkeypatch.setattr(inventory, "patience", lambda timeout: 1)
    monkeypatch.setitem(wait_until.__kwdefaults__, "interval", 0.3)
    new = Site()
    with new.rack:
        yield new
