from tests.talos.conftest import site

__all__ = ["site"]
