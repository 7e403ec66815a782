"""TERM or KILL arrives just before one of the boot's system calls."""

import json
import signal
from functools import partial

import pytest

from harness import SANITIZED
from harness.faults import AS_INIT, GROUP, PASSWD, Injector, idle, make_unbooted, some_of

pytestmark = pytest.mark.skipif(SANITIZED, reason="the sanitizer's calls differ from run to run")

# A TERM that went astray would leave the run waiting.
WAITING = ["--grace", "10m", "sh", "-c", "read -r line"]


def booting(box, container):
    box.manifest("filesystem:write:/workspace", "network:host:example.com")
    command = [*AS_INIT, "agent-init", *WAITING]
    return Injector(
        box, container, "x1x", *command, before=partial(make_unbooted, box, "/workspace")
    )


def calls_of(injector):
    injector.start().finish("\n").ok()
    return injector.calls()


def test_term_ends_the_boot_at_any_stage(box):
    injector = booting(box, idle(box))
    calls = calls_of(injector)

    # The kernel discards what is sent to a PID 1 that has not yet blocked its signals.
    blocked = next(call.index for call in calls if call.name == "close_range")
    app_ran = set()
    for call in some_of([call for call in calls if call.index >= blocked], each=1):
        result = injector.signal(call, signal.SIGTERM)
        assert result.code == 128 + signal.SIGTERM, (call, result)
        app_ran.add(bool(result.events("app_exited")))
    assert app_ran == {False, True}


def test_term_ends_the_wait_for_a_service_that_is_not_ready(box):
    box.manifest()
    ready = {"file": "/run/never", "timeout": "10m"}
    slow = {"name": "slow", "command": ["sleep", "600"], "ready": ready}
    box.write("/etc/agent-init/services.yml", json.dumps({"services": [slow]}))
    container = box.start("echo", "ran")
    container.child("sleep")
    assert container.stop().refused("stopped before the app started", code=143).out == ""


@pytest.mark.parametrize("route", ["x", "x1"], ids=["keeper", "supervisor"])
def test_term_ends_a_containment_at_any_stage_and_leaves_nothing(box, route):
    container = idle(box)
    flags = ["--containment", "read-only", "--allow", "network:host:example.com"]
    injector = Injector(box, container, route, "agent-init", *flags, *WAITING)
    for call in some_of(calls_of(injector), each=1):
        result = injector.signal(call, signal.SIGTERM)
        assert result.code == 128 + signal.SIGTERM, (call, result)
    assert container.exec("ps", "-eo", "comm=").ok().out.split() == ["sleep", "ps"]
    assert list(box.path("/tmp").iterdir()) == []


def test_a_kill_leaves_the_user_database_whole_and_the_next_boot_works(box):
    container = idle(box)
    injector = booting(box, container)
    calls = calls_of(injector)
    whole = {"/etc/passwd": {PASSWD}, "/etc/group": {GROUP}}
    for path, versions in whole.items():
        versions.add(box.read(path))
    seen = {path: set() for path in whole}
    changes = {"write", "rename", "renameat", "fchown", "fchmod", "mkdirat", "lchown", "listen"}

    for call in some_of([c for c in calls if c.name in changes], each=4):
        assert injector.signal(call, signal.SIGKILL).code != 0
        for path in whole:
            seen[path].add(box.read(path))
            assert box.path(path).stat().st_mode == 0o100644
        script = "id -un; echo >$HOME/file; agent-init --publish news 1"
        again = container.exec(*AS_INIT, "agent-init", "sh", "-ec", script)
        assert again.ok().out == "berth-app\n", call
    assert seen == whole and all(len(versions) == 2 for versions in whole.values())
