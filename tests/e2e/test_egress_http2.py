"""HTTP/2 to an inspected host, on either side or both, and the reuse of connections to origins."""

import hashlib
import json
import os
import threading

import pytest
from h2.errors import ErrorCodes

from harness import eventually, http2, skip_if_sanitized
from harness.broker import API, APP_UID, GRANT, NO_DELETE, OTHER, Client
from harness.mocks import Reply, echo

KEY = "sk-proj-RealValue0123456789_abcdefghij"
WITH_KEY = {"env": {"API_KEY": KEY}, "credentials": {"API_KEY": [API]}}
LARGE = os.urandom(3 << 20)


@pytest.fixture
def ends(lab):
    """The app's end and the origin's, both HTTP/2, after a first request."""
    accept = http2.listen(lab)
    app = http2.client(lab.boot(GRANT, rules=NO_DELETE, **WITH_KEY))
    first = app.ask()
    origin = accept()
    origin.reply(origin.accept())
    assert app.finish(first).status == 200
    origin.accept_another = accept
    return app, origin


def still_serves(app, origin):
    stream = app.ask("/next")
    arrived = origin.accept()
    origin.reply(arrived, b"yes")
    return (arrived.head[":path"], app.finish(stream).body) == ("/next", b"yes")


def test_curl_speaks_http2_to_an_origin_that_does_not(box, lab):
    origin = lab.tls_origin(echo)
    lab.manifest(GRANT, credentials=WITH_KEY["credentials"])
    script = f"""head -c 3000000 /dev/zero | curl -sSf -w ' %{{http_version}}' -T - \\
        -H "X-Key: $API_KEY" https://{API}/up"""
    seen, _, version = box.sh(script, env=WITH_KEY["env"]).ok().out.rpartition(" ")
    assert (json.loads(seen)["length"], version) == (3000000, "2")
    assert origin.requests[0].headers["X-Key"] == KEY and KEY not in seen


def test_a_request_is_restated_for_an_http1_origin(lab):
    origin = lab.tls_origin(lambda _: Reply([LARGE], headers={"Keep-Alive": "x", "X-Kept": "1"}))
    app = http2.client(lab.boot(GRANT, rules=NO_DELETE))
    stream = app.ask("/a", ("cookie", "a=1"), ("cookie", "b=2"), method="POST", end=False)
    app.send(stream, LARGE, end=True)
    assert (app.finish(stream).head, stream.body) == ({":status": "200", "x-kept": "1"}, LARGE)
    (seen,) = origin.requests
    assert dict(seen.headers) == {"Host": API, "cookie": "a=1; b=2", "Transfer-Encoding": "chunked"}
    assert seen.body == LARGE


def test_an_http1_client_reaches_an_http2_origin_with_trailers_both_ways(lab):
    accept = http2.listen(lab)
    app = lab.boot(GRANT, rules=NO_DELETE).tls()
    app.ask("/a", "Transfer-Encoding: chunked", "TE: trailers", method="POST")
    app.send("2\r\nup\r\n0\r\nX-Sum: 1\r\nX-HTTP-Method: DELETE\r\n\r\n")
    origin = accept()
    seen = origin.finish(origin.accept())
    assert (seen.head[":authority"], seen.head["te"]) == (API, "trailers")
    assert (seen.body, seen.trailers) == (b"up", {"x-sum": "1"})
    origin.fields(seen, (":status", "404"))
    origin.send(seen, b"down")
    origin.fields(seen, ("x-sum", "2"), end=True)
    assert app.read_head() == b"HTTP/1.1 404 Not Found\nTransfer-Encoding: chunked\n"
    assert app.read_head() == b"4\ndown\n0\nx-sum: 2\n"


def test_streams_share_one_connection_and_finish_in_any_order(lab):
    accept = http2.listen(lab)
    app = http2.client(lab.boot(GRANT, rules=NO_DELETE))
    streams = [app.ask(f"/{number}") for number in range(50)]
    origin = accept()
    for seen in reversed([origin.accept() for _ in streams]):
        origin.reply(seen, seen.head[":path"].encode())
    assert [app.finish(each).body for each in streams] == [b"/%d" % n for n in range(50)]


def test_streams_to_an_http1_origin_do_not_wait_for_each_other(lab):
    together = threading.Barrier(5, timeout=30)
    lab.tls_origin(lambda _: Reply(str(together.wait())))
    app = http2.client(lab.boot(GRANT, rules=NO_DELETE))
    streams = [app.ask() for _ in range(5)]
    assert sorted(int(app.finish(each).body) for each in streams) == list(range(5))


def test_a_refusal_ends_only_its_stream(ends):
    app, origin = ends
    waiting = app.ask("/slow")
    for status, fields, options in (
        (403, [], {"method": "DELETE"}),
        (400, [], {"method": "delete"}),
        (403, [], {"authority": OTHER}),
        (403, [], {"authority": f"{API}:8443"}),
        (403, [("host", OTHER)], {}),
        (403, [("x-http-method-override", "DELETE")], {}),
        (431, [(f"x-{n}", "x") for n in range(513)], {}),
        (431, [("x", "x" * 3000)] * 30, {}),
    ):
        refused = app.request("/", *fields, **options)
        assert (refused.status, refused.body[:11]) == (status, b"agent-init:"), options
    origin.reply(origin.accept(), b"late")
    assert app.finish(waiting).body == b"late"
    assert still_serves(app, origin)


def test_nothing_that_http1_would_read_otherwise_reaches_an_http1_origin(lab):
    origin = lab.tls_origin()
    app = http2.client(lab.boot(GRANT, rules=NO_DELETE))
    for path, fields, body in (
        ("/ HTTP/1.1\r\n\r\nDELETE /", [], b""),
        ("/", [("x", "1\r\nx-http-method: DELETE")], b""),
        ("/", [("transfer-encoding", "chunked")], b"0\r\n\r\n"),
        ("/", [("content-length", "1")], b"xDELETE / HTTP/1.1\r\n\r\n"),
    ):
        stream = app.ask(path, *fields, method="POST", end=False)
        app.send(stream, body, end=True)
        assert app.finish(stream).reset == ErrorCodes.PROTOCOL_ERROR, fields
    assert app.request("/good").status == 200
    # The last one's head is valid, so the origin may get that, with none of its body.
    seen = {(each.method, each.target, each.body) for each in origin.requests}
    assert seen - {("POST", "/", b"")} == {("GET", "/good", b"")}


def test_a_question_holds_only_its_stream(lab):
    lab.tls_origin()
    app = http2.client(lab.boot(GRANT, rules=[{"effect": "ask", "request": f"POST {API}/*"}]))
    approved, withdrawn = app.ask("/pay", method="POST"), app.ask("/oops", method="POST")
    assert app.request("/").status == 200
    eventually(lambda: len(lab.running.ask("--pending", "--json").json()) == 2, "both questions")
    app.cancel(withdrawn)
    eventually(lambda: len(lab.running.ask("--pending", "--json").json()) == 1, "one to go")
    (question,) = lab.running.ask("--pending", "--json").json()
    assert (question["request"], approved.head) == (f"POST {API}/pay", None)
    lab.running.ask("--approve", question["id"]).ok()
    assert app.finish(approved).status == 200


def test_each_stream_is_swapped_and_masked_by_itself(lab, ends):
    app, origin = ends
    stand_in = lab.env["API_KEY"]
    streams = [app.ask("/", ("x-key", stand_in)) for _ in range(2)]
    arrived = [origin.accept() for _ in streams]
    for seen in arrived:
        origin.fields(seen, (":status", "103"), ("x-key", seen.head["x-key"]))
        origin.fields(seen, (":status", "200"), ("x-key", seen.head["x-key"]))
        origin.send(seen, b"a " + KEY[:20].encode())
    app.until(lambda: all(each.body for each in streams))
    for seen in arrived:
        origin.send(seen, KEY[20:].encode())
        origin.fields(seen, ("x-key", KEY), end=True)
    assert [seen.head["x-key"] for seen in arrived] == [KEY] * 2
    for stream in map(app.finish, streams):
        assert {stream.head["x-key"], stream.trailers["x-key"], stream.body[2:].decode()} == {
            stand_in
        }
        assert KEY not in str(stream.interim)


def test_an_interim_reply_and_an_early_one_reach_a_client_that_is_still_sending(ends):
    app, origin = ends
    stream = app.ask("/", ("expect", "100-continue"), method="PUT", end=False)
    seen = origin.accept()
    origin.fields(seen, (":status", "100"))
    app.until(lambda: stream.interim)
    origin.reply(seen, b"enough")
    origin.cancel(seen, ErrorCodes.NO_ERROR)
    app.until(lambda: stream.reset is not None)
    assert (stream.body, stream.has_ended, stream.reset) == (b"enough", True, ErrorCodes.NO_ERROR)


def test_a_reset_is_passed_on_in_both_directions(ends):
    app, origin = ends
    stream = app.ask()
    seen = origin.accept()
    app.cancel(stream)
    origin.until(lambda: seen.reset == ErrorCodes.CANCEL)

    stream = app.ask()
    seen = origin.accept()
    origin.fields(seen, (":status", "200"))
    origin.send(seen, b"half ")
    origin.cancel(seen, ErrorCodes.ENHANCE_YOUR_CALM)
    assert (app.finish(stream).body, stream.reset) == (b"half ", ErrorCodes.ENHANCE_YOUR_CALM)
    assert still_serves(app, origin)


def test_an_origin_that_dies_never_looks_complete(ends):
    app, origin = ends
    begun, waiting = app.ask(), app.ask(method="POST")
    origin.fields(origin.accept(), (":status", "200"))
    origin.accept()
    app.until(lambda: begun.head)
    origin.socket.close()
    assert (app.finish(begun).reset, app.finish(waiting).status) == (ErrorCodes.INTERNAL_ERROR, 502)


def test_what_an_origin_that_is_going_away_has_not_handled_is_sent_again(ends):
    app, origin = ends
    again, with_body = app.ask("/again"), app.ask(method="POST", end=False)
    origin.accept(), origin.accept()
    origin.h2.close_connection(last_stream_id=1)
    origin.flush()
    second = origin.accept_another()
    second.reply(second.accept(), b"served")
    assert app.finish(again).body == b"served"
    assert app.finish(with_body).reset == ErrorCodes.REFUSED_STREAM


def test_a_stream_that_is_not_read_stalls_no_other_and_is_not_buffered_for(ends):
    app, origin = ends
    stalled = app.ask()
    app.stalled.add(stalled.id)
    seen, sent = origin.accept(), 0
    origin.fields(seen, (":status", "200"))
    for _ in range(8):
        while room := min(origin.h2.local_flow_control_window(seen.id), 16384):
            origin.h2.send_data(seen.id, b" " * room)
            sent += room
        assert still_serves(app, origin)
    assert 65535 < sent <= 65535 + 2 * 131072


def test_a_large_download_streams_in_bounded_memory(lab, ends):
    app, origin = ends
    stream, digest = app.ask(), hashlib.sha256()
    before = lab.peak_memory()
    threading.Thread(target=origin.reply, args=(origin.accept(), LARGE * 16)).start()
    while not stream.is_over:
        app.until(lambda: stream.body or stream.is_over)
        digest.update(stream.body)
        stream.body = b""
    assert digest.digest() == hashlib.sha256(LARGE * 16).digest()
    skip_if_sanitized("memory is not measured")
    assert lab.peak_memory() - before < 12 << 20


def test_streams_and_resets_are_limited_for_each_app(lab):
    lab.tls_origin()
    held = {"rules": [{"effect": "deny", "request": "DELETE *"}]}
    lab.boot_several(noisy=([GRANT], held), quiet=([GRANT], held))

    # A refusal whose body the client will not take keeps its stream open.
    connections = [http2.client(lab) for _ in range(4)]
    for each in connections:
        each.h2.update_settings({4: 0})
        streams = [each.ask(method="DELETE") for _ in range(256)]
        each.until(lambda last=streams: all(stream.head for stream in last))
    app = http2.client(lab)
    assert app.request().reset == ErrorCodes.REFUSED_STREAM
    assert http2.client(lab, uid=APP_UID + 1).request().status == 200
    connections[0].socket.close()
    eventually(lambda: app.request().reset is None, "the refund")

    head = [(":method", "GET"), (":scheme", "https"), (":authority", API), (":path", "/")]
    for _ in range(80):
        for _ in range(100):
            app.h2.send_headers(number := app.h2.get_next_available_stream_id(), head)
            app.h2.reset_stream(number)
        stream = app.ask(method="DELETE")
        app.until(lambda last=stream: last.is_over or app.goaway is not None)
        if app.goaway is not None:
            break
    assert app.goaway == ErrorCodes.ENHANCE_YOUR_CALM
    assert http2.client(lab, uid=APP_UID + 1).request().status == 200


def test_an_origin_outlasts_its_client_and_serves_only_the_same_app(lab):
    origin = lab.tls_origin()
    lab.boot_several(**dict.fromkeys(("first", "second"), ([GRANT], {"rules": NO_DELETE})))
    for uid in (APP_UID, APP_UID, APP_UID + 1, APP_UID):
        client = lab.tls(uid=uid)
        assert client.request("/").status == 200
        client.close()
        eventually(lambda: lab.running.status()["broker"]["connections"] == 0, "the client to go")
    assert [origin.peers.index(each.peer) for each in origin.requests] == [0, 0, 1, 0]


def test_a_get_that_meets_a_closing_origin_is_sent_again_and_a_post_is_not(lab):
    listener, context = lab.listen(443), lab.authority.server(API)
    app = lab.boot(GRANT, rules=NO_DELETE).tls().ask("/")
    for method in ("GET", "POST"):
        origin = Client(context.wrap_socket(listener().socket, server_side=True))
        assert origin.read_head().startswith(b"GET / ")
        origin.send("HTTP/1.1 204 No Content\r\n\r\n")
        assert app.reply().status == 204
        app.ask("/", method=method)
        origin.read_head()
        origin.close()
    assert app.reader.read() == b""


def test_an_interim_reply_that_a_refusal_overtakes_does_not_escape_the_mask(lab, ends):
    app, origin = ends
    stream = app.ask("/", ("x-key", lab.env["API_KEY"]))
    seen = origin.accept()
    origin.h2.send_headers(seen.id, [(":status", "103"), ("x-key", seen.head["x-key"])])
    origin.cancel(seen)
    assert (seen.head["x-key"], app.finish(stream).status) == (KEY, 502)
    assert KEY not in str(stream.interim)


def test_a_reply_that_ends_with_a_bare_close_is_complete_and_one_that_is_reset_is_not(lab):
    accept, context = lab.listen(443), lab.authority.server(API)
    app = http2.client(lab.boot(GRANT, rules=NO_DELETE))
    for reset in (False, True):
        stream = app.ask()
        origin = Client(context.wrap_socket(accept().socket, server_side=True))
        origin.read_head()
        origin.send("HTTP/1.0 200 OK\r\n\r\nbody")
        app.until(lambda begun=stream: begun.body)
        origin.close(reset=reset)
        assert (app.finish(stream).body, stream.has_ended) == (b"body", not reset)
