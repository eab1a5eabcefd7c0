from tests.curate.fetch.conftest import loopback_only

__all__ = ["loopback_only"]
