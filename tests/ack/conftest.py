import pytest

from tests.lab.ack import new_stack


@pytest.fixture
def cloud(lab):
    """An empty ACK stack, selected."""
    return new_stack(lab)
