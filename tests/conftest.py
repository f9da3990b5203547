import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from loopback import Server
from support import SHARED, SMALL

import caseeval as ce
from caseeval.models.hosted.providers import PROVIDERS
from caseeval.runs.lane import lane

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
    max_examples=60,
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """Each test has a folder of its own, and none of the user's keys or addresses."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_", "CASEEVAL_")) or name.endswith("_API_KEY"):
            monkeypatch.delenv(name)
    return tmp_path


@pytest.fixture(autouse=True)
def interruptible():
    """A shell's background jobs ignore SIGINT, and their children would too."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def server(monkeypatch):
    for provider in (own for own in PROVIDERS.values() if own.needs_key):
        monkeypatch.setenv(provider.keys[0], f"secret-for-{provider.name}")
    monkeypatch.setattr(lane, "BACKOFF", [0.001] * len(lane.BACKOFF))
    with Server() as running:
        yield running


@pytest.fixture
def shared() -> Path:
    if not SHARED.is_dir():
        pytest.skip("the public datasets are not in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def small():
    return ce.load_model(f"torch:{SMALL}")


@pytest.fixture(scope="session")
def browser():
    import shutil

    from playwright.sync_api import sync_playwright

    path = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    if not path:
        pytest.skip("Chromium is not on PATH")

    class Browser:
        def __enter__(self):
            self.playwright = sync_playwright().start()
            self.chromium = self.playwright.chromium.launch(
                executable_path=path, args=["--disable-quic"]
            )
            return self.chromium.new_page(viewport={"width": 1200, "height": 900})

        def __exit__(self, *_):
            self.chromium.close()
            self.playwright.stop()

    return Browser
