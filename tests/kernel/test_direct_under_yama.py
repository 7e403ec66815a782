"""Direct connections on Linux 6.1, which has Yama."""

import contextlib
from pathlib import Path

import pytest

from harness import MOCK_RANGE, Network, tool
from harness.dns import NameServer

SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")
GRANTS = ["--allow", "network:host:db.example.com:5432", "--allow", MOCK_RANGE]
MUSL = ["/usr/local/bin/client", "fetch", "db.example.com", "5432"]
GLIBC = ["bash", "-c", "head -c 5 </dev/tcp/db.example.com/5432"]

pytestmark = pytest.mark.skipif(not SCOPE.exists(), reason="needs Yama")


@contextlib.contextmanager
def yama(scope):
    before = SCOPE.read_text()
    SCOPE.write_text(str(scope))
    try:
        yield
    finally:
        SCOPE.write_text(before)


@pytest.fixture(autouse=True)
def database(box):
    box.install(tool("client"))
    NameServer(box, {"db.example.com": [Network.OUTSIDE]})
    box.network.outside.serve(5432, lambda connection: connection.sendall(b"hello"))


@pytest.mark.parametrize("user", [0, 1000])
def test_where_only_ancestors_may_look_every_kind_of_run_connects(box, user):
    with yama(1):
        for client in (MUSL, GLIBC):
            assert box.run(*GRANTS, "env", "-i", *client, user=user).ok().out == "hello"
        assert box.run("--containment", "read-only", *GRANTS, *MUSL, user=user).ok().out == "hello"
        assert box.idle(*GRANTS, user=user).ask("--exec", *MUSL).ok().out == "hello"


def test_where_nobody_may_look_there_is_only_the_proxy(box):
    with yama(2):
        assert "ptrace_scope is above 1" in box.run(*GRANTS, *MUSL).refused(code=1).err
        assert "ptrace_scope is above 1" in box.run("--doctor").out
