import contextlib
import os
import signal

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("support", "browsing", "everything", "pretend", "strict_server")

from peers import loopback_only  # noqa: E402
from support import Workspace  # noqa: E402

# A background job inherits an ignored SIGINT, and would pass that on to the programs under test.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture
def work(tmp_path):
    workspace = Workspace(tmp_path)
    yield workspace
    for process in workspace.started:
        with contextlib.suppress(ProcessLookupError), process:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def network():
    with loopback_only():
        yield
