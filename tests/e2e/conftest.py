import os
import shutil
import signal
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import ABI, Box, tally  # noqa: E402
from harness.broker import Lab  # noqa: E402
from harness.checker import Folder  # noqa: E402


def pytest_configure():
    """Under nohup or `&`, every container would inherit ignored signals. A handler ends at exec."""
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@cache
def has_namespaces():
    return (
        subprocess.run(["unshare", "--mount", "--pid", "--net", "--fork", "true"]).returncode == 0
    )


@pytest.fixture
def box():
    if not has_namespaces():
        pytest.skip("needs root, to make private namespaces")
    if not ABI:
        pytest.skip("needs Landlock")
    os.umask(0o022)
    folder = Path(tempfile.mkdtemp(prefix="box."))
    (folder / "root").mkdir()
    box = Box(folder / "root")
    try:
        yield box
        box.close()
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture
def lab(box):
    return Lab(box)


def pytest_terminal_summary(terminalreporter, config):
    tally.record(terminalreporter, config)
