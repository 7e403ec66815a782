"""A service dies under load. Init restarts it on the same socket, and nothing slips through."""

import contextlib
import os
import signal
import threading
import time
from collections import Counter
from http.client import HTTPException

import pytest

from harness import MOCK_RANGE, attempts_command, eventually
from harness.broker import API, DENIED, GRANT, Client
from harness.bus import OK, PUBLISH, Bus
from harness.faults import limited
from harness.mocks import Origin

KILLS = 4
FIRST_DELAY = 0.05
RULES = {"rules": [{"effect": "deny", "publish": "admin"}]}
GREETER = """
import contextlib, socket
server = socket.create_server(("", 8080))
print("app-is-up", flush=True)
while True:
    with server.accept()[0] as client, contextlib.suppress(ConnectionError):
        client.send(b"hello")
"""


@pytest.fixture
def origin(box):
    box.manifest(GRANT, MOCK_RANGE, "network:bind:8080", sandbox=RULES)
    box.hosts(API, DENIED)
    return Origin(box.network.outside.bind(80))


def ask_broker(box, host):
    return Client(box.network.inside.connect("127.0.0.1", 8090)).ask(f"http://{host}/")


def use_broker(box, _):
    return tuple(ask_broker(box, host).reply().status for host in (API, DENIED))


def use_bus(_, bus):
    client = bus.client(uid=10000)
    answers = [client.ask(PUBLISH, topic) for topic in ("news", "admin")]
    if not all(answers):
        raise ConnectionError
    return tuple(answer == OK for answer in answers)


def use_relay(box, _):
    if not (greeting := box.network.outside.connect(box.network.INSIDE, 8080).recv(100)):
        raise ConnectionError
    return greeting


@contextlib.contextmanager
def load(use):
    """Counts the answers that two clients get. One that is cut off tries again."""
    answers, done = Counter(), threading.Event()

    def work():
        while not done.wait(0.002):
            with contextlib.suppress(ConnectionError, HTTPException):
                answers[use()] += 1

    threads = [threading.Thread(target=work) for _ in range(2)]
    for thread in threads:
        thread.start()
    try:
        yield answers
    finally:
        done.set()
        for thread in threads:
            thread.join()


def sockets_of(pid):
    links = (os.readlink(entry) for entry in os.scandir(f"/proc/{pid}/fd"))
    return {link for link in links if link.startswith("socket:")}


def await_more(answers):
    """More than the clients can have had in hand."""
    enough = answers.total() + 3
    eventually(lambda: answers.total() >= enough, "answers")


@pytest.mark.parametrize(
    ("service", "use", "answer"),
    [
        ("egress-broker", use_broker, (200, 403)),
        ("context-bus", use_bus, (True, False)),
        ("port-relay", use_relay, b"hello"),
    ],
    ids=["broker", "bus", "relay"],
)
def test_it_comes_back_after_ever_longer_pauses(box, origin, service, use, answer):
    container = box.start("python3", "-Sc", GREETER).wait_for("app-is-up")
    with Bus(box, container) as bus, load(lambda: use(box, bus)) as answers:
        await_more(answers)
        held = sockets_of(container.pid)
        for kill in range(KILLS):
            pid, killed = container.child(service), time.monotonic()
            os.kill(pid, signal.SIGKILL)
            container.until(lambda: container.child(service) != pid, "a restart")  # noqa: B023
            assert time.monotonic() - killed >= FIRST_DELAY * 2**kill
            await_more(answers)

    assert list(answers) == [answer]
    assert {request.headers["Host"] for request in origin.requests} <= {API}
    assert sockets_of(container.pid) == held
    status = container.status()
    restarts = {each["name"]: each["restarts"] for each in status["services"] if each["restarts"]}
    assert status["healthy"] and restarts == {service: KILLS}
    exits = [(e["service"], e["exitCode"]) for e in container.stop().events("service_exited")]
    assert exits == [(service, 137)] * KILLS


def test_while_no_process_can_be_made_clients_wait_and_the_app_stays_shut_in(box, origin):
    container = box.idle(user=1000)
    broker = container.child("egress-broker")
    with limited(container.pid, "nproc", 0):
        os.kill(broker, signal.SIGKILL)
        container.wait_for("cannot start egress-broker yet")
        waiting = [ask_broker(box, host) for host in (API, DENIED)]
        acts = {"around": f"tcp('{box.network.OUTSIDE}', 80)", "in its place": "listen(8090)"}
        outcomes = container.ask("--exec", "--", *attempts_command(acts)).ok().json()
        assert "ok" not in outcomes.values() and origin.peers == []
        assert container.ask("--status").code == 1

    assert [client.reply().status for client in waiting] == [200, 403]
    assert container.status()["healthy"]
