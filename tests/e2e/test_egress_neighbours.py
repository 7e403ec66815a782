"""What connections cost the broker is charged to their app, and its sibling is still served."""

import fcntl
import os
import re
import resource
import signal
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import MOCK_RANGE, eventually, skip_if_sanitized
from harness.broker import API, APP_UID, GRANT, NO_DELETE, OTHER, echoed
from harness.mocks import Reply, echo

QUIET = APP_UID + 1
MEGABYTE = bytes(1 << 20)
BUDGET = 32 << 20


def boot_both(lab, *launcher):
    app = (["network:host:*.example.com"], {"rules": NO_DELETE})
    return lab.boot_several(launcher=launcher, noisy=app, quiet=app)


def endless(request):
    return Reply(iter(lambda: MEGABYTE, None) if request.target == "/endless" else "served")


def kernel_memory(lab):
    """What the broker's TCP sockets have received or have yet to send."""
    rows = [line.split() for line in lab.broker("net/tcp").read_text().splitlines()[1:]]
    ours = [row for row in rows if row[1].endswith(f":{8090:04X}") or row[2].endswith(":01BB")]
    return sum(int(size, 16) for row in ours for size in row[4].split(":"))


@pytest.fixture
def many_files():
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if hard < 4096:
        pytest.skip("needs a higher limit on open files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


@pytest.mark.parametrize("host", [API, OTHER], ids=["inspected", "tunnelled"])
def test_downloads_that_are_not_read_make_only_their_app_wait(lab, many_files, host):
    # A buffer that the kernel has grown is charged only afterwards, so the budget can be passed by
    # as much as those may grow. Newer kernels allow 32 MiB for one, and older ones this.
    sizes = Path("/proc/sys/net/ipv4/tcp_rmem")
    lab.network.inside.within(lambda: sizes.write_text(f"4096 131072 {6 << 20}"))
    lab.tls_origin(endless)
    boot_both(lab)
    quiet = lab.tls(uid=QUIET)
    assert quiet.request("/").text == "served"
    before, held, is_measured = lab.peak_memory(), [], threading.Event()

    # Near the limit the charge goes up and down, so the first wait may be a short one.
    def download_until_measured():
        while not is_measured.is_set():
            assert len(held) < 600
            held.append(lab.tls(host).ask("/endless"))
        return lab.tls(host).request("/").text

    def only_quiet_is_served():
        count = len(held)
        assert {quiet.request("/").text for _ in range(50)} == {"served"}
        return len(held) == count and lab.running.events("budget_spent")

    with ThreadPoolExecutor(1) as pool:
        late = pool.submit(download_until_measured)
        lab.running.until(lambda: late.done() or only_quiet_is_served(), "the limit")
        assert lab.tls(uid=QUIET).request("/").text == "served"
        in_kernel, in_broker, was_waiting = kernel_memory(lab), lab.peak_memory(), not late.done()
        is_measured.set()
        for client in list(held):
            client.close(reset=True)
        assert (was_waiting, late.result()) == (True, "served")
    assert {each["app"] for each in lab.running.events("budget_spent")} == {"noisy"}
    skip_if_sanitized("memory is not measured")
    assert in_kernel + in_broker - before < BUDGET * 1.5


@pytest.mark.parametrize("host", [API, OTHER], ids=["inspected", "tunnelled"])
def test_a_downloads_receive_buffer_is_cut_back_to_an_ample_size(lab, host):
    if int(Path("/proc/sys/net/core/rmem_max").read_text()) < 3 << 20:
        pytest.skip("needs a higher net.core.rmem_max")
    sizes = Path("/proc/sys/net/ipv4/tcp_rmem")
    lab.network.inside.within(lambda: sizes.write_text(f"4096 {BUDGET} {BUDGET}"))
    lab.tls_origin(endless)

    # A budget so large that it cannot be what narrows the buffer.
    hosts = ("network:host:*.example.com", MOCK_RANGE)
    lab.box.manifest(*hosts, sandbox={"rules": NO_DELETE}, resources={"memory_mb": 4096})
    client = lab.start().tls(host).ask("/endless")
    for _ in range(50):
        assert len(client.reader.read(len(MEGABYTE))) == len(MEGABYTE)
    listing = lab.running.exec("ss", "-tmn", "state", "established", "dport", ":443").ok().out
    assert re.findall(r"\brb(\d+)", listing) == [str(6 << 20)]


@pytest.mark.slow
def test_a_few_hundred_quiet_streams_fit_in_the_budget(lab, many_files):
    release = threading.Event()

    def events(_):
        return Reply(
            piece for piece in (b"first\n", b"last\n") if piece[0] == ord("f") or release.wait()
        )

    lab.tls_origin(events)
    lab.boot(GRANT, rules=NO_DELETE)
    replies = [lab.tls().ask("/").head() for _ in range(400)]
    release.set()
    assert {reply.read() for reply in replies} == {b"first\nlast\n"}


def test_an_open_connection_goes_ahead_of_a_siblings_handshakes(lab, many_files):
    lab.tls_origin()
    quiet = boot_both(lab).tls(uid=QUIET)
    assert quiet.request("/").status == 200
    hello = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.wrap_bio(ssl.MemoryBIO(), hello, server_hostname=API).do_handshake()
    hello = hello.read()
    crowd = [client.ask(API, method="CONNECT") for client in lab.crowd(500)]
    assert all(client.read_head().startswith(b"HTTP/1.1 200") for client in crowd)

    # The refusal needs no origin, so the order in which the broker writes is all that counts.
    broker = lab.running.child("egress-broker")
    os.kill(broker, signal.SIGSTOP)
    for number, client in enumerate(crowd):
        client.send(hello)
        if number == len(crowd) // 2:
            quiet.ask("/", method="DELETE")
    os.kill(broker, signal.SIGCONT)
    assert quiet.reply().status == 403
    assert all(client.reader.read(1) == b"\x16" for client in crowd)
    assert sum(received_at(client) < received_at(quiet) for client in crowd) < 100


def received_at(client):
    """Minus the milliseconds since data last came: tcpi_last_data_recv."""
    info = client.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 56)
    return -int.from_bytes(info[52:], "little")


def test_an_app_has_only_its_share_of_the_descriptors(lab):
    lab.tls_origin()
    boot_both(lab, "prlimit", "--nofile=512:512")
    held = []
    while (reply := (client := lab.connect()).connect(OTHER)).status == 200:
        held.append(client)
    assert (reply.status, 90 < len(held) < 128) == (503, True)
    refusal = lab.event("connection_refused")
    assert (refusal["app"], "ulimit -n" in refusal["reason"]) == ("noisy", True)
    assert all([lab.tunnel(OTHER, uid=QUIET) for _ in range(90)])
    held.pop().close(reset=True)
    eventually(lambda: lab.connect().connect(OTHER).status == 200, "the refund")


@pytest.mark.slow
def test_an_upload_to_a_hung_origin_is_closed_once_it_is_abandoned(lab):
    accept = lab.listen()
    lab.boot(GRANT)
    head = f"PUT http://{API}/ HTTP/1.1\r\nContent-Length: {1 << 40}\r\n\r\n"
    pairs = [
        (start().send(head), accept())
        for start in [lab.connect, lambda: lab.tunnel(f"{API}:80")] * 2
    ]
    for client, _ in pairs:
        client.socket.settimeout(0.5)
        with pytest.raises(TimeoutError):
            for _ in range(1000):
                client.send(MEGABYTE)
    for client, _ in pairs[:2]:
        client.close()
    eventually(lambda: lab.running.status()["broker"]["connections"] == 2, "two to go", 90)
    for client, origin in pairs[2:]:
        client.end()
        assert len(origin.reader.read()) > len(MEGABYTE)


def test_a_client_that_closes_at_once_is_not_called_a_stranger(lab):
    lab.origin()
    assert boot_both(lab).get(f"http://{API}/").status == 200
    broker = lab.running.child("egress-broker")
    os.kill(broker, signal.SIGSTOP)
    lab.connect().ask(f"http://{API}/").close()
    os.kill(broker, signal.SIGCONT)
    assert "closed before the broker could tell" in lab.event("connection_refused")["reason"]
    assert "does not come from an app" in lab.connect(uid=0).request(f"http://{API}/").text


def test_a_killed_broker_resets_a_stream_unless_that_had_ended(lab):
    accept = lab.listen(443)
    lab.boot(GRANT)
    (cut, cut_origin), (whole, whole_origin) = [(lab.tunnel(API), accept()) for _ in range(2)]
    cut_origin.send("half")
    whole_origin.send("all").end()
    assert (cut.reader.read(4), whole.reader.read()) == (b"half", b"all")
    lab.restart_broker()
    for end in (cut, cut_origin):
        with pytest.raises(ConnectionResetError):
            end.reader.read()
    assert whole.reader.read() == b""


def test_heads_that_end_together_wait_for_their_apps_turns(lab):
    lab.tls_origin()
    boot_both(lab)
    head = f"DELETE http://{API}/{'a//b;c/%2F./' * 330} HTTP/1.1\r\n\r\n"
    fcntl.fcntl(lab.running.popen.stderr, fcntl.F_SETPIPE_SZ, 1 << 20)  # For the whole log.
    noisy, quiet = [client.send(head[:1]) for client in lab.crowd(300)], lab.connect(uid=QUIET)
    eventually(lambda: lab.running.status()["broker"]["connections"] == 301, "the heads to begin")
    broker = lab.running.child("egress-broker")
    os.kill(broker, signal.SIGSTOP)
    for number, client in enumerate(noisy):
        client.send(head[1:])
        if number == 150:
            quiet.ask(f"http://{API}/", method="DELETE")
    os.kill(broker, signal.SIGCONT)
    assert {client.reply().status for client in (quiet, *noisy)} == {403}
    lab.running.until(lambda: len(lab.running.events("request_denied")) == 301, "the log")
    assert "quiet" in [event["app"] for event in lab.running.events("request_denied")[:100]]


def test_a_connection_field_of_many_words_costs_little_more_than_another_field(lab):
    lab.origin(echo)
    lab.boot(GRANT)

    def cost(name):
        before = lab.processor_seconds()
        for _ in range(5):
            reply = lab.get("http://denied.test/", f"{name}: {'a,' * 28000}", *["b:"] * 500)
            assert reply.status == 403
        return lab.processor_seconds() - before

    seen = echoed(lab.get(f"http://{API}/", "Connection: z,\tX-a b", "x-A: 1", "X-Ab: 2"))
    assert "x-a" not in seen["headers"] and "x-ab" in seen["headers"]
    assert cost("Connection") < cost("X-Other") + 0.8
