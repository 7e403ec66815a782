"""Slow, idle and greedy clients are bounded, and cost nobody else."""

import os
import re
import resource
import subprocess
import time

import pytest

from harness import eventually, skip_if_sanitized, tool
from harness.broker import API, APP_UID, DENIED, GRANT

URL = f"http://{API}/"
CONNECTIONS = 2048


def test_a_head_may_take_64_kib_and_512_headers(lab):
    accept = lab.listen()
    lab.boot(GRANT)
    room = 65536 - len(f"GET {URL} HTTP/1.1\r\nX: \r\n\r\n")
    for fits, one_more in (
        (["X: " + "x" * room], ["X: x" + "x" * room]),
        (["X: x"] * 512, ["X: x"] * 513),
    ):
        assert lab.get(URL, *one_more).status == 431
        lab.connect().ask(URL, *fits)
        assert accept().read_head().decode().splitlines()[2:] == fits


def test_an_app_at_its_limit_of_connections_is_told_so_and_its_sibling_is_served(lab):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if hard < 3 * CONNECTIONS:
        pytest.skip("needs a higher limit on open files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    lab.origin()
    lab.boot_several(greedy=([GRANT], {}), modest=([GRANT], {}))
    # After a first request, a connection may stay idle for longer than this test takes.
    held = [lab.connect().ask(f"http://{DENIED}/") for _ in range(CONNECTIONS)]
    assert {client.reply().status for client in held} == {403}
    reply = lab.connect().reply()
    assert (reply.status, "limit of 2048 connections" in reply.text) == (503, True)
    assert lab.connect(uid=APP_UID + 1).request(URL).status == 200
    for client in held:
        client.close()
    eventually(lambda: lab.running.status()["broker"]["connections"] == 1, "the refund")
    assert lab.get(URL).status == 200


def test_a_client_that_never_reads_its_refusals_is_not_buffered_for(lab):
    lab.origin()
    lab.manifest(GRANT)
    client = lab.start(stderr=subprocess.DEVNULL).connect()
    assert client.request(URL).status == 200
    before = lab.peak_memory()
    client.socket.settimeout(1)
    with pytest.raises(TimeoutError):
        for _ in range(1000):
            client.send(f"GET http://{DENIED}/ HTTP/1.1\r\n\r\n" * 10_000)
    assert lab.get(URL).status == 200
    skip_if_sanitized("memory is not measured")
    assert lab.peak_memory() - before < 2 << 20


def test_a_flood_of_refusals_into_an_unread_stderr_stalls_nothing_and_is_counted(lab):
    lab.origin()
    lab.manifest(GRANT)
    reader, writer = os.pipe()
    # Few enough for the audit log's rate limit, and long enough to fill the backlog.
    client, flood = lab.start(stderr=writer).connect(), 1800
    name = f"{'x' * 60}." * 3 + DENIED
    os.close(writer)
    for _ in range(flood // 100):
        client.send(f"HEAD http://{name}/ HTTP/1.1\r\n\r\n" * 100)
        assert all(client.read_head().startswith(b"HTTP/1.1 403") for _ in range(100))
    assert lab.get(URL).status == 200
    assert lab.running.status()["broker"]["denied"] == flood
    with open(reader) as log:
        printed = 0
        while not (left_out := re.search(r"(\d+) log lines were left out", line := next(log))):
            printed += '"event":"navigate_' in line
    assert printed + int(left_out[1]) == flood + 1


def test_out_of_descriptors_the_broker_waits_and_then_recovers(lab):
    lab.origin()
    lab.manifest(GRANT)
    lab.start("prlimit", "--nofile=64:64")
    held = [lab.connect() for _ in range(100)]
    eventually(lambda: lab.descriptors() == 64, "the broker to run out")
    before = lab.processor_seconds()
    time.sleep(0.5)
    assert lab.processor_seconds() - before < 0.1
    waiting = lab.connect()
    for client in held:
        client.close()
    eventually(lambda: lab.running.status()["broker"]["connections"] == 1, "the others to go")
    assert waiting.request(URL).status == 200


@pytest.mark.parametrize("count", [2000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_no_descriptor_is_left_after_many_tunnels(box, lab, count):
    box.install(tool("churn"))
    lab.manifest("network:host:127.0.0.1:*", "network:private:127.0.0.1")
    lab.start(stderr=subprocess.DEVNULL)
    lab.running.exec("churn", 100).ok()
    eventually(lambda: lab.running.status()["broker"]["connections"] == 0, "the first to end")
    descriptors, memory = lab.descriptors(), lab.peak_memory()
    lab.running.spawn("churn", count).wait(patience=600).ok()
    eventually(lambda: lab.descriptors() <= descriptors, "every descriptor to be closed")
    assert lab.running.status()["broker"] == {"connections": 0, "allowed": 100 + count, "denied": 0}
    skip_if_sanitized("memory is not measured")
    assert lab.peak_memory() - memory < 1 << 20
