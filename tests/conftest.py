import functools
import http.server
import os
import threading
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

import sdpkit as sk

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture(scope="session")
def real_data():
    """Return a function that gives a path under SDPKIT_DATA, or skips the test without it."""

    def get_path(name):
        home = os.environ.get("SDPKIT_DATA")
        if not home or not (Path(home) / name).exists():
            pytest.skip(f"needs {name} under SDPKIT_DATA")
        return Path(home) / name

    return get_path


@pytest.fixture(scope="session")
def cwru(real_data):
    """Return fetch_cwru for loads 0 to 2, which skips the test where it would download."""
    real_data("cwru")

    def fetch_local(**options):
        try:
            return sk.fetch_cwru(**{"loads": [0, 1, 2], **options}, download_if_missing=False)
        except FileNotFoundError as error:
            pytest.skip(str(error))

    return fetch_local


@pytest.fixture(scope="session")
def signals():
    """Three simulated one-second recordings of each of four classes."""
    return sk.make_bearing_signals(n_per_class=3, duration=1, random_state=0)


@pytest.fixture
def measure_peak_memory():
    """Return a function that calls its argument, and returns the result and the peak bytes."""

    def call_traced(function):
        tracemalloc.start()
        try:
            return function(), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    return call_traced


@pytest.fixture
def server(tmp_path):
    """Serve the files in `.directory` at `.url` on 127.0.0.1, and list the `.requests`."""
    directory, requests = tmp_path / "served", []
    directory.mkdir()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(SimpleNamespace(path=self.path, headers=self.headers))

        def log_message(self, *_):
            pass

    handler = functools.partial(Handler, directory=directory)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{httpd.server_port}"
        yield SimpleNamespace(url=url, directory=directory, requests=requests)
        httpd.shutdown()
