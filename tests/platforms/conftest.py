import sys
from pathlib import Path

import pytest

E2E = Path(__file__).resolve().parents[1] / "e2e"
sys.path += [str(E2E), str(E2E / "docker")]

from engine import Engine, succeeds  # noqa: E402
from node import MOCK, Node  # noqa: E402

from harness import tally  # noqa: E402
from harness.mocks import Origin  # noqa: E402


@pytest.fixture(scope="session")
def node():
    if not succeeds("docker", "version"):
        pytest.skip("needs a Docker engine")
    engine = Engine()
    try:
        engine.build_target("binary")
        node = Node(engine, engine.build_target("app"))
        Origin(node.bind(80, MOCK))
        yield node
        node.close()
    finally:
        engine.close()


def pytest_terminal_summary(terminalreporter, config):
    tally.record(terminalreporter, config)
