"""Nobody reads stderr, or there is none. The app, the services and the shutdown work even so."""

import contextlib
import os
import signal
import socket
import termios

import pytest

# Enough refusals to fill the broker's backlog of log lines, and then some use of the bus.
APP = """
import os, socket, sys
for _ in range(1500):
    with socket.create_connection(("127.0.0.1", 8090)) as client:
        client.sendall(b"CONNECT %s.test:443 HTTP/1.1\\r\\n\\r\\n" % b".".join([b"x" * 60] * 3))
        assert b" 403 " in client.recv(100)
assert os.system("agent-init --publish news 1") == 0
print("done", os.get_blocking(2), flush=True)
sys.stdin.readline()
"""


def fill(fd):
    os.set_blocking(fd, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(fd, b"\n" * 4096)
    os.set_blocking(fd, True)


@pytest.fixture
def stream():
    """Makes a stderr of the given kind. Returns its descriptor, and the reader's."""
    opened = []

    def make(kind):
        if kind == "full device":
            near, far = (os.open("/dev/full", os.O_WRONLY) for _ in range(2))
        elif kind == "stopped terminal":
            far, near = os.openpty()
            termios.tcflow(near, termios.TCOOFF)
        elif kind.endswith("socket"):
            far, near = (end.detach() for end in socket.socketpair())
        else:
            far, near = os.pipe()
        if kind.startswith("blocked"):
            fill(near)
        if kind.startswith("broken"):
            os.close(far)
        opened.extend([near] if kind.startswith("broken") else [near, far])
        return near, far

    yield make
    for fd in opened:
        os.close(fd)


def check_all_works(container):
    assert container.read_line() == "done True"
    status = container.status()
    assert status["healthy"] and {each["restarts"] for each in status["services"]} == {0}
    assert container.stop().code == 128 + signal.SIGTERM


@pytest.mark.parametrize(
    ("kind", "user"),
    [
        ("blocked pipe", 0),
        ("blocked pipe", 1000),  # which cannot open root's pipe again, without blocking
        ("blocked socket", 0),
        ("stopped terminal", 0),
        ("broken pipe", 0),
        ("broken socket", 0),
        ("full device", 0),
    ],
)
def test_a_stderr_that_takes_nothing(box, stream, kind, user):
    box.manifest("network:host:example.com")
    check_all_works(box.start("python3", "-Sc", APP, stderr=stream(kind)[0], user=user))


def test_a_closed_stderr(box):
    box.manifest("network:host:example.com")
    check_all_works(box.start_plain("sh", "-c", 'exec agent-init python3 -Sc "$0" 2>&-', APP))


def test_a_refusal_does_not_wait_for_ever_to_be_read(box, stream):
    box.manifest("filesystem:write:relative")
    assert box.run("true", stderr=stream("blocked pipe")[0]).code == 125


def test_once_it_is_read_again_it_says_how_many_lines_were_lost(box, stream):
    box.manifest("network:host:example.com")
    near, far = stream("blocked pipe")
    container = box.start("python3", "-Sc", APP, stderr=near).wait_for("done")
    log = bytearray()

    def read_on():
        with contextlib.suppress(BlockingIOError):
            log.extend(os.read(far, 1 << 20))
        return b"log lines were left out" in log

    os.set_blocking(far, False)
    container.until(read_on, "the count of lost lines")
