import contextlib
import itertools
import os
import signal
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from .support.jupyter import serving
from .support.model_server import ModelServer
from .support.site import Site

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# A background job ignores Ctrl-C, and so would the processes that tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    """No test sees the user's profile, vault, keyring or keys."""
    monkeypatch.setenv("MAESTRO_HOME", str(tmp_path / "maestro-home"))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    for name in list(os.environ):
        if name.endswith("_API_KEY") or name in (
            "MAESTRO_STORE",
            "MAESTRO_CEILING",
            "MAESTRO_IN_JUPYTER",
            "OPENAI_BASE_URL",
        ):
            monkeypatch.delenv(name)
    return tmp_path / "maestro-home"


@pytest.fixture
def site(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Site(tmp_path / "project", stack)


@pytest.fixture
def server(site):
    with ModelServer() as site.server:
        yield site.server


def pytest_sessionfinish(session):
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and os.environ.get("MAESTRO_TEST_NO_SKIPS"):
        print(f"\n{len(skipped)} test(s) were skipped, and MAESTRO_TEST_NO_SKIPS is set.")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture
def serve(site, tmp_path):
    """Starts Jupyter servers on the project's folder."""
    with contextlib.ExitStack() as stack:
        numbers = itertools.count()

        def start(config="", root=site.folder):
            return stack.enter_context(serving(root, tmp_path / f"jupyter{next(numbers)}", config))

        yield start
