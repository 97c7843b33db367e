from tests.sources.packets.conftest import bounds_checked  # noqa: F401
