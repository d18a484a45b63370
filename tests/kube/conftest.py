import pytest

from tests.kube.apiserver import ApiServer
from tests.lab.lab import Lab


@pytest.fixture(scope="package")
def api(needs_lab):
    with Lab() as lab:
        yield ApiServer(lab)
