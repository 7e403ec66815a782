"""Rules with effect: ask hold a connection until the operator answers."""

import contextlib
import os
import signal

import pytest

from harness import eventually
from harness.broker import API, APP_UID, DENIED, GRANT, OTHER

ASK_HOST = [{"effect": "ask", "host": API}]
ASK_POST = [{"effect": "ask", "request": f"POST {API}/*"}]
URL = f"http://{API}/"
QUEUE = 32


def pending(lab, count=1):
    def listed():
        questions = lab.running.ask("--pending", "--json").json()
        return len(questions) == count and [questions]

    return eventually(listed, f"{count} questions")[0]


def answer(lab, flag, *more):
    (question,) = pending(lab)
    lab.running.ask(flag, question["id"], *more).ok()
    return question["request"]


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    yield
    os.kill(pid, signal.SIGCONT)


def test_a_tunnel_waits_for_its_answer_while_other_traffic_flows(lab):
    origin = lab.origin()
    lab.boot("network:host:*.example.com", rules=ASK_HOST)
    for flag, status in (("--reject", 403), ("--approve", 200)):
        client = lab.connect().ask(f"{API}:80", method="CONNECT")
        assert pending(lab)[0]["app"] == "app"
        assert lab.get(f"http://{OTHER}/").status == 200
        assert answer(lab, flag) == GRANT
        reply = client.head()
        assert (reply.status, "operator rejected" in reply.reason) == (status, status == 403)
    assert client.request("/", f"Host: {API}").status == 200
    assert len(origin.peers) == 3


def test_what_is_not_granted_is_never_asked_about(lab):
    lab.boot(GRANT, rules=[{"effect": "ask", "host": "*"}])
    assert "is not granted" in lab.get(f"http://{DENIED}/").text


def test_a_request_is_shown_as_it_will_be_sent_and_each_is_asked_about(lab):
    origin = lab.tls_origin()
    client = lab.boot(GRANT, rules=ASK_POST).tls()
    assert client.request("/").status == 200
    for flag, status in (("--approve", 200), ("--reject", 403)):
        client.ask("/a/../pay?to=%1b", method="POST", body="100")
        assert answer(lab, flag) == f"POST {API}/a/../pay?to=%1b"
        assert client.reply().status == status
    assert [(each.target, each.body) for each in origin.requests[1:]] == [
        ("/a/../pay?to=%1b", b"100")
    ]
    assert "too long to show" in client.request("/" + "x" * 3000, method="POST").text


def test_approving_a_host_does_not_approve_its_requests(lab):
    origin = lab.origin()
    client = lab.boot(GRANT, rules=ASK_HOST + ASK_POST).connect().ask(URL, method="POST")
    assert answer(lab, "--approve") == GRANT
    assert answer(lab, "--reject") == f"POST {API}/"
    assert (client.reply().status, origin.peers) == (403, [])


def test_always_covers_a_burst_however_far_behind_init_is(lab):
    lab.origin()
    first = lab.boot(GRANT, rules=ASK_HOST).connect().ask(URL)
    answer(lab, "--approve", "--always")
    assert first.reply().status == 200
    with stopped(lab.running.pid):
        clients = [lab.connect().ask(URL) for _ in range(150)]
        assert lab.get(f"http://{DENIED}/").status == 403
    assert {client.reply().status for client in clients} == {200}


def test_the_queue_is_bounded_for_each_app_and_a_client_that_leaves_withdraws(lab):
    lab.boot_several(**dict.fromkeys(("noisy", "quiet"), ([GRANT], {"rules": ASK_HOST})))
    clients = [lab.connect().ask(URL) for _ in range(QUEUE)]
    pending(lab, QUEUE)
    assert "too many questions" in lab.get(URL).text
    lab.connect(uid=APP_UID + 1).ask(URL)
    pending(lab, QUEUE + 1)
    for client in clients:
        client.close()
    assert pending(lab)[0]["app"] == "quiet"
    lab.restart_broker()
    assert pending(lab, 0) == []


@pytest.mark.slow
def test_no_answer_within_a_minute_is_a_refusal(lab):
    client = lab.boot(GRANT, rules=ASK_HOST).connect()
    client.socket.settimeout(120)
    assert "nobody approved it in time" in client.request(URL).text
    assert lab.event("approval_expired")["request"] == GRANT
