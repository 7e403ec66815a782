"""The bus, the broker and the relay, as the kernel sees them."""

import re
from pathlib import Path

import pytest

from harness import SANITIZED, eventually

UIDS = {"context-bus": 9001, "egress-broker": 9002, "port-relay": 9003}
pytestmark = pytest.mark.skipif(SANITIZED, reason="sanitized services have no filter")


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.split() for name, _, value in (line.partition(":") for line in lines)}


def confined(running, name):
    pid = running.child(name)
    eventually(lambda: status_of(pid)["Seccomp"] == ["2"], f"the filter of {name}")
    return pid


def memory_of(pid):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        regions = re.findall(r"^(\w+)-(\w+) rw", Path(f"/proc/{pid}/maps").read_text(), re.M)
        for start, end in regions:
            memory.seek(int(start, 16))
            yield memory.read(int(end, 16) - int(start, 16))


def holds(pid, secret):
    return any(secret.encode() in region for region in memory_of(pid))


@pytest.fixture
def all_three(box):
    box.network  # The relay listens on devices other than loopback.  # noqa: B018
    box.manifest("network:host:example.com", "network:bind:7000")


@pytest.mark.usefixtures("all_three")
@pytest.mark.parametrize("user", [0, 1000])
def test_each_has_no_privilege(box, user):
    running = box.idle(user=user)
    for name, uid in UIDS.items():
        status = status_of(confined(running, name))
        assert status["Uid"] == status["Gid"] == [str(user or uid)] * 4
        assert {int(status[f"Cap{kind}"][0], 16) for kind in ("Prm", "Eff", "Bnd", "Amb")} == {0}
        assert status["NoNewPrivs"] == ["1"]
    assert status_of(running.pid)["Seccomp"] == status_of("self")["Seccomp"]


@pytest.mark.usefixtures("all_three")
def test_none_holds_the_containers_secrets(box):
    secrets = {"FROM_ENV": "env-0a1b2c3d4e5f", "FROM_FILE": "file-0a1b2c3d4e5f"}
    box.write("/run/secrets.env", f"FROM_FILE={secrets['FROM_FILE']}\n", mode=0o600)
    running = box.idle(
        env={"FROM_ENV": secrets["FROM_ENV"], "BERTH_SECRETS_FILE": "/run/secrets.env"}
    )
    for name in UIDS:
        pid = confined(running, name)
        assert Path(f"/proc/{pid}/environ").read_bytes() == b""
        assert not any(holds(pid, secret) for secret in secrets.values())
    assert all(holds(running.child("sleep"), secret) for secret in secrets.values())


@pytest.mark.usefixtures("all_three")
def test_none_holds_the_apps_stdin_or_stdout(box):
    running = box.idle()

    def files(pid):
        return {str(link.readlink()) for link in Path(f"/proc/{pid}/fd").iterdir()}

    stdio = {str(Path(f"/proc/{running.child('sleep')}/fd/{fd}").readlink()) for fd in (0, 1)}
    assert stdio <= files(running.pid)
    for name in UIDS:
        assert not stdio & files(confined(running, name))
