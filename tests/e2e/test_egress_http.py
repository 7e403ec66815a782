"""HTTP through the broker, in clear and inside an inspected tunnel, and the bytes of a tunnel."""

import contextlib
import hashlib
import http.client
import os
import signal
import socket
import threading
import time

import pytest

from harness import skip_if_sanitized
from harness.broker import API, DENIED, GRANT, NO_DELETE, OTHER, Client, echoed
from harness.mocks import Reply, echo

URL = f"http://{API}/"
OK = "HTTP/1.1 200 OK\r\n"
CHUNKED = "Transfer-Encoding: chunked"
CUT_OFF = (http.client.IncompleteRead, OSError)
MEGABYTE = os.urandom(1 << 20)


class Path:
    """A client and an origin, both played by the test, with the broker reading between them."""

    def __init__(self, lab, secure):
        self.lab, self.secure, self._accept = lab, secure, lab.listen(443 if secure else 80)
        self._tls = lab.authority.server(API) if secure else None
        lab.boot(GRANT, rules=NO_DELETE)

    def begin(self, *headers, **options):
        """Sends a request, and returns both ends once the origin has its head."""
        client = self.lab.tls() if self.secure else self.lab.connect()
        client.ask("/" if self.secure else URL, *headers, **options)
        origin = self._accept()
        if self.secure:
            origin = Client(self._tls.wrap_socket(origin.socket, server_side=True))
        origin.received = origin.read_head().decode()
        return client, origin


@pytest.fixture(params=["clear", "tls"])
def path(lab, request):
    return Path(lab, request.param == "tls")


def test_each_request_on_a_connection_is_judged_and_routed_by_itself(lab):
    first, second = lab.origin(), lab.origin(echo, port=8080)
    client = lab.boot(GRANT, f"network:host:{OTHER}:8080").connect()
    urls = [URL, URL, f"http://{DENIED}/", f"http://{OTHER}:8080/x?y", f"http://{OTHER}/", URL]
    client.send("".join(f"GET {url} HTTP/1.1\r\n\r\n" for url in urls))
    assert [client.reply().status for _ in urls] == [200, 200, 403, 200, 403, 200]
    assert [request.headers["Host"] for request in first.requests] == [API] * 3
    assert [request.target for request in second.requests] == ["/x?y"]
    assert first.requests[0].peer == first.requests[1].peer


def test_the_body_of_a_refused_request_is_not_taken_for_a_request(lab):
    origin = lab.origin()
    client = lab.boot(GRANT).connect()
    smuggled = f"GET {URL}smuggled HTTP/1.1\r\n\r\n"
    assert client.request(f"http://{DENIED}/", method="POST", body=smuggled).status == 403
    assert client.request(URL).status == 200
    assert [request.target for request in origin.requests] == ["/"]


def test_headers_about_the_connection_stay_behind(lab):
    lab.origin(echo)
    hops = ["Connection: X-Hop", "X-Hop: 1", "Proxy-Authorization: x", "TE: trailers", "Upgrade: x"]
    seen = echoed(lab.boot(GRANT).get(URL, *hops, "X-Kept: 1", "X-Empty:"))
    assert seen["headers"] == {"host": API, "x-kept": "1", "x-empty": ""}


def test_ambiguous_and_malformed_requests_get_400(lab):
    origin = lab.origin()
    lab.boot(GRANT)
    for headers in (
        ["Content-Length: 5", CHUNKED],
        [CHUNKED, "Content-Length: 5"],
        ["Content-Length: 5", "Content-Length: 6"],
        ["Content-Length: +5"],
        ["Transfer-Encoding: gzip, chunked"],
        ["Transfer-Encoding : chunked"],
        ["X-A: a\rContent-Length: 5"],
    ):
        assert lab.get(URL, *headers, method="POST").status == 400, headers
    assert lab.get("/", f"Host: {API}").status == 400
    assert lab.get(f"ftp://{API}/").status == 400
    assert origin.peers == []
    assert lab.get(URL, method="POST", body="hello").status == 200


def test_a_malformed_chunk_never_completes_the_request(path):
    client, origin = path.begin(CHUNKED, method="POST")
    assert client.send("zz\r\n").reply().status == 400
    with contextlib.suppress(OSError):
        assert origin.reader.read() == b""


def test_a_chunked_upload_arrives_whole(lab):
    lab.origin(echo)
    client = lab.boot(GRANT).connect().ask(URL, CHUNKED, method="POST")
    seen = echoed(client.send("3;x=y\r\nabc\r\n2\r\nde\r\n0\r\nX-Trailer: 1\r\n\r\n").reply())
    assert seen["sha256"] == hashlib.sha256(b"abcde").hexdigest()


def pour(sender, count):
    threading.Thread(target=lambda: [sender.send(MEGABYTE) for _ in range(count)]).start()


def test_large_bodies_stream_in_constant_memory(path):
    count = 48
    client, origin = path.begin(f"Content-Length: {count << 20}", method="PUT")
    before = path.lab.peak_memory()
    pour(client, count)
    assert all(origin.reader.read(1 << 20) == MEGABYTE for _ in range(count))
    pour(origin.send(f"{OK}Content-Length: {count << 20}\r\n\r\n"), count)
    reply = client.head()
    assert all(reply.read(1 << 20) == MEGABYTE for _ in range(count))
    skip_if_sanitized("memory is not measured")
    assert path.lab.peak_memory() - before < 2 << 20


def test_expect_100_continue_is_the_origins_to_answer(path):
    client, origin = path.begin("Expect: 100-continue", "Content-Length: 4", method="PUT")
    assert "Expect: 100-continue" in origin.received
    origin.send("HTTP/1.1 100 Continue\r\n\r\n")
    assert client.read_head() == b"HTTP/1.1 100 Continue\n"
    client.send("body")
    assert origin.reader.read(4) == b"body"
    origin.send("HTTP/1.1 204 No Content\r\n\r\n")
    assert client.reply().status == 204


@pytest.mark.parametrize("closes", [False, True])
def test_an_early_reply_reaches_a_client_that_is_still_sending(path, closes):
    client, origin = path.begin("Content-Length: 100000000", method="PUT")
    origin.send("HTTP/1.1 413 Too Large\r\nContent-Length: 4\r\n\r\nstop")
    if closes:
        origin.close(reset=True)
    client.send(MEGABYTE * 16 if closes else "more")
    reply = client.reply()
    assert (reply.status, reply.text, reply.headers["Connection"]) == (413, "stop", "close")


def test_events_arrive_as_they_are_sent(path):
    client, origin = path.begin()
    origin.send(f"{OK}{CHUNKED}\r\n\r\n")
    reply = client.head()
    for number in range(3):
        origin.send(f"9\r\ndata: {number}\n\n\r\n")
        assert reply.read(9) == f"data: {number}\n\n".encode()
    origin.send("0\r\n\r\n")
    assert reply.read() == b""


def test_a_client_that_leaves_is_not_kept_waiting_for(path):
    client, origin = path.begin()
    origin.send(f"{OK}{CHUNKED}\r\n\r\n")
    client.head()
    client.close()
    assert origin.reader.read() == b""


def test_replies_with_no_body_leave_the_connection_usable(path):
    client, origin = path.begin(method="HEAD")
    for reply in (f"{OK}Content-Length: 7\r\n", "HTTP/1.1 304 Same\r\nContent-Length: 7\r\n"):
        origin.send(reply + "\r\n")
        assert client.read_head().decode() == reply.replace("\r", "")
        client.ask("/" if path.secure else URL)
        assert origin.read_head().startswith(b"GET / HTTP/1.1")


def test_an_upgrade_becomes_a_two_way_stream(path):
    client, origin = path.begin("Connection: Upgrade", "Upgrade: websocket")
    assert "Upgrade: websocket" in origin.received
    origin.send("HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nfirst")
    assert client.head().status == 101
    assert client.reader.read(5) == b"first"
    client.send("second")
    assert origin.reader.read(6) == b"second"


def test_an_inspected_host_is_not_offered_another_protocol(path):
    client, origin = path.begin("Connection: Upgrade", "Upgrade: h2c")
    assert "Upgrade" not in origin.received
    origin.send("HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n")
    assert client.reply().status == 502


def test_a_broken_origin_never_looks_complete(path):
    for partial in (
        f"{OK}Content-Length: 10\r\n\r\nhalf",
        f"{OK}{CHUNKED}\r\n\r\n4\r\nhalf\r\n",
        f"{OK}{CHUNKED}\r\n\r\n4\r\nhalf\r\nzz\r\n",
    ):
        client, origin = path.begin()
        origin.send(partial).close()
        with pytest.raises(CUT_OFF):
            client.reply()
    for nonsense in (
        "",
        "HTTP/1.1 200",
        "nonsense\r\n\r\n",
        f"{OK}Content-Length: 1\r\n{CHUNKED}\r\n\r\n",
    ):
        client, origin = path.begin()
        origin.send(nonsense).close()
        assert client.reply().status == 502, nonsense


@pytest.mark.parametrize("reset", [False, True])
def test_a_reply_that_ends_with_the_connection_ends_as_the_origin_ended_it(path, reset):
    client, origin = path.begin()
    origin.send(f"{OK}\r\nbody")
    reply = client.head()
    assert reply.read(4) == b"body"
    if reset:
        origin.close(reset=True)
        with pytest.raises(OSError):
            reply.read()
    else:
        if path.secure:
            origin.socket.unwrap()
        origin.close()
        assert reply.read() == b""


def test_a_kept_origin_that_closes_is_dialled_again(lab):
    accept = lab.listen()
    client = lab.boot(GRANT).connect()
    for _ in range(2):
        client.ask(URL)
        origin = accept()
        origin.read_head()
        origin.send(f"{OK}Content-Length: 0\r\n\r\n").end()
        assert client.reply().status == 200
        assert origin.reader.read() == b""


def test_an_old_client_gets_no_chunks(lab):
    lab.origin(lambda _: Reply([b"one", b"two"]))
    client = lab.boot(GRANT).connect().send(f"GET {URL} HTTP/1.0\r\n\r\n")
    assert client.end().reader.read() == f"{OK}Connection: close\r\n\r\nonetwo".encode()


def test_an_https_url_never_leaves_in_clear(lab):
    origin = lab.tls_origin()
    lab.boot(GRANT, rules=NO_DELETE)
    assert lab.get(f"https://{API}/").status == 200
    assert lab.tunnel(API).request(f"https://{API}/").status == 200
    assert len(origin.requests) == 2


def test_bytes_sent_with_connect_are_forwarded(lab):
    accept = lab.listen(443)
    lab.boot(GRANT).connect().send(f"CONNECT {API}:443 HTTP/1.1\r\n\r\nearly").end()
    assert accept().reader.read() == b"early"


@pytest.mark.parametrize("step", [1, -1], ids=["client first", "origin first"])
def test_a_tunnel_carries_on_after_a_half_close(lab, step):
    accept = lab.listen(443)
    first, second = (lab.boot(GRANT).tunnel(API), accept())[::step]
    first.send("question").end()
    assert second.reader.read() == b"question"
    pour(second.send("answer"), 32)
    assert first.reader.read(6 + (32 << 20)) == b"answer" + MEGABYTE * 32
    second.end()
    assert first.reader.read() == b""


def test_urgent_data_neither_stalls_a_busy_tunnel_nor_cuts_it_short(lab):
    accept = lab.listen(443)
    client, origin = lab.boot(GRANT).tunnel(API), accept()
    broker = lab.running.child("egress-broker")
    os.kill(broker, signal.SIGSTOP)  # so that it finds enough waiting to start splicing
    origin.send(bytes(40_000)).socket.send(b"!", socket.MSG_OOB)
    origin.send("after").end()
    os.kill(broker, signal.SIGCONT)
    assert client.reader.read()[40_000:] == b"after"


@pytest.mark.parametrize("step", [1, -1], ids=["client", "origin"])
def test_a_reset_in_a_busy_tunnel_is_passed_on(lab, step):
    accept = lab.listen(443)
    leaving, staying = (lab.boot(GRANT).tunnel(API), accept())[::step]
    broker = lab.running.child("egress-broker")
    staying.send(bytes(100_000))
    leaving.reader.read(1)
    leaving.close(reset=True)
    with pytest.raises(ConnectionError):
        for _ in range(1000):
            staying.send(MEGABYTE)
    assert lab.tunnel(API)
    assert lab.running.child("egress-broker") == broker


@pytest.mark.slow
def test_only_slow_heads_time_out_while_paused_streams_go_on(lab):
    path = Path(lab, secure=True)
    accept = lab.listen(80)
    streaming, source = path.begin()
    source.send(f"{OK}{CHUNKED}\r\n\r\n")
    reply = streaming.head()
    waiting, thinker = lab.connect().ask(URL).end(), accept()
    silent, slow = lab.connect(), lab.connect().send(f"GET {URL} HTTP/1.1\r\n")

    # Past the limit on a head, and the first probe of a half-closed client.
    time.sleep(float(os.environ.get("PAUSE", 16)))
    assert silent.reader.read() == b""
    assert slow.reply().status == 408
    source.send("4\r\nlate\r\n0\r\n\r\n")
    assert reply.read() == b"late"
    thinker.send(f"{OK}Content-Length: 4\r\n\r\nlate")
    assert waiting.reply().text == "late"


def test_a_chunk_may_have_spaces_in_its_extensions_and_a_reply_may_have_trailers(path):
    client, origin = path.begin(CHUNKED, method="POST")
    client.send('2; a=b\r\nab\r\n1 ;c = "d e"\r\nc\r\n0; f\r\n\r\n')
    assert origin.read_head() == b"3\nabc\n0\n"
    origin.send(f"{OK}{CHUNKED}\r\n\r\n2; a=b\r\nab\r\n0\r\nX-Sum: 1\r\n\r\n")
    client.read_head()
    assert client.read_head() == b"2\nab\n0\nX-Sum: 1\n"


def test_every_connection_header_names_headers_that_stay_behind(path):
    _, origin = path.begin("Connection: X-A", "Connection: X-B", "X-A: 1", "X-B: 2", "X-C: 3")
    assert origin.received.splitlines()[2:] == ["X-C: 3"]


def test_options_about_the_whole_server_is_judged_as_for_its_root(lab):
    origin = lab.tls_origin()
    lab.boot("network:host:*", rules=[*NO_DELETE, {"effect": "deny", "request": f"* {OTHER}/"}])
    assert lab.tls(API).request("*", method="OPTIONS").status == 200
    assert "sandbox rule" in lab.tls(OTHER).request("*", method="OPTIONS").text
    assert [each.target for each in origin.requests] == ["*"]
