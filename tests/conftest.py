import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _ctrl_c_is_heard():
    """A shell's background job ignores SIGINT, and the tests of Ctrl-C would then never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data; tests that ask for it skip where there is none."""
    folder = os.environ.get("FASTGIBBS_DATA")
    if not folder:
        pytest.skip("FASTGIBBS_DATA is not set")
    return Path(folder)
