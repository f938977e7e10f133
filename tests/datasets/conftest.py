import time

import pytest


@pytest.fixture(autouse=True)
def disable_retry_delay(monkeypatch):
    """Skip pooch's delay between download attempts."""
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
