import pytest
from engine import Engine, OtherHost, succeeds

from harness import ABI, SANITIZED


@pytest.fixture(scope="session")
def session_engine():
    if not succeeds("docker", "version"):
        pytest.skip("needs a Docker engine")
    if not ABI:
        pytest.skip("needs Landlock")
    if SANITIZED:
        pytest.skip("the images hold the static binary")
    engine = Engine()
    yield engine
    engine.close()


@pytest.fixture
def engine(session_engine):
    yield session_engine
    session_engine.remove_containers()


@pytest.fixture(scope="session")
def binary(session_engine):
    return session_engine.build_target("binary")


@pytest.fixture(scope="session")
def runtime(session_engine, binary):
    """Asks for `binary` since the old builder makes that stage on the way, without our label."""
    return session_engine.build_target("runtime")


@pytest.fixture(scope="session")
def app(session_engine, runtime):
    return session_engine.build_target("app")


@pytest.fixture
def other(engine):
    host = OtherHost(engine)
    yield host
    host.close()
