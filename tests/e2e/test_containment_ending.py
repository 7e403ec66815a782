"""However --containment ends, the command's tree ends and its private folder goes."""

import os
import signal

import pytest

from harness import SANITIZED, eventually
from harness.process import children_of, name_of

CONTAINED = "agent-init --containment read-only"


@pytest.fixture
def container(box):
    """One that outlives the command, as a host does."""
    return box.start_plain("sh", "-c", "echo up; read x").wait_for("up")


def leftovers(box, container):
    alive = container.exec("pgrep", "--runstates", "R,S,D,T", "-x", "sleep").out.split()
    return alive + [path.name for path in box.path("/tmp").iterdir()]


@pytest.mark.skipif(SANITIZED, reason="the sanitizer needs terabytes of address space")
def test_output_that_does_not_fit_in_memory_is_cut_short(box, container):
    script = "sleep 600 & head -c 160000000 /dev/zero; wait"
    flags = "--timeout 10s --json --max-output 200000000"
    result = container.exec("sh", "-c", f"ulimit -v 60000; {CONTAINED} {flags} -- sh -c '{script}'")
    report = result.json()
    assert report["truncated"] and report["timedOut"] and report["stdout"]
    assert leftovers(box, container) == []


def own_processes(pid):
    below = [each for child in children_of(pid) for each in own_processes(child)]
    return [pid] * (name_of(pid) == "agent-init") + below


@pytest.mark.parametrize("which", [0, -1], ids=["outermost", "innermost"])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV], ids=["KILL", "SEGV"])
def test_nothing_is_left_when_one_of_our_processes_dies(box, container, which, number):
    if SANITIZED and number == signal.SIGSEGV:
        pytest.skip("the sanitizer would report it")
    script = "touch $TMPDIR/a; setsid sh -c 'echo started; exec sleep 600' & wait"
    command = container.spawn(*CONTAINED.split(), "sh", "-c", script).wait_for("started")
    eventually(lambda: len(leftovers(box, container)) == 2, "the sleep and the folder")
    os.kill(own_processes(command.popen.pid)[which], number)
    eventually(lambda: leftovers(box, container) == [], "the end of the tree and the folder")
    assert command.wait().code != 0
