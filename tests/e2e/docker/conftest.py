import shutil
import subprocess

import pytest
from engine import Engine, OtherHost

from harness import ABI


@pytest.fixture(scope="session")
def whole_run():
    if (
        not shutil.which("docker")
        or subprocess.run(["docker", "version"], capture_output=True).returncode
    ):
        pytest.skip("needs a Docker engine")
    if not ABI:
        pytest.skip("needs Landlock")
    engine = Engine()
    yield engine
    engine.close()


@pytest.fixture(scope="session")
def images(whole_run):
    """By target. The build stage is among them so that it has the label, and is removed."""
    return {name: whole_run.build_target(name) for name in ("build", "binary", "runtime", "app")}


@pytest.fixture
def engine(whole_run, images):
    yield whole_run
    whole_run.remove_containers()


@pytest.fixture
def app(images):
    return images["app"]


@pytest.fixture
def other(engine):
    host = OtherHost(engine)
    yield host
    host.close()
