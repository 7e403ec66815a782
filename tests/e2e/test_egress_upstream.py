"""The broker behind the operator's own proxy."""

import base64

import pytest

from harness import Network
from harness.broker import API, DENIED, GRANT, NO_DELETE, OTHER, Client

PROXY = f"http://me:hunter%402@{Network.OUTSIDE}:3128"
BASIC = base64.b64encode(b"me:hunter@2").decode()
BERTHS = {"BERTH_EGRESS_UPSTREAM_PROXY": PROXY}
ESTABLISHED = "HTTP/1.1 200 OK\r\n\r\n"


@pytest.mark.parametrize("variable", [*BERTHS, "HTTPS_PROXY", "https_proxy"])
def test_tunnels_are_chained_with_credentials_that_the_app_and_the_log_never_see(lab, variable):
    accept = lab.listen(3128)
    lab.boot("network:host:only-the-proxy-knows.test", env={variable: PROXY})
    assert lab.connect().connect(DENIED).status == 403
    client = lab.connect().ask("Only-The-Proxy-Knows.test.:443", method="CONNECT")
    proxy = accept()
    assert proxy.read_head().decode().splitlines() == [
        "CONNECT only-the-proxy-knows.test:443 HTTP/1.1",
        "Host: only-the-proxy-knows.test:443",
        f"Proxy-Authorization: Basic {BASIC}",
    ]
    proxy.send(ESTABLISHED + "greeting")
    assert (client.head().status, client.reader.read(8)) == (200, b"greeting")
    assert lab.event("navigate_allowed")["viaUpstreamProxy"] is True
    log = lab.running.stop().err
    assert "chaining allowed CONNECTs through upstream proxy" in log
    assert "hunter" not in log + str(lab.env) and BASIC not in log


def test_a_plain_request_keeps_its_url_and_an_error_page_cannot_quote_the_credentials(lab):
    accept = lab.listen(3128)
    client = lab.boot(GRANT, env=BERTHS).connect().ask(f"http://{API}/a", "Proxy-Authorization: x")
    proxy = accept()
    head = proxy.read_head().decode()
    assert head == f"GET http://{API}/a HTTP/1.1\nHost: {API}\nProxy-Authorization: Basic {BASIC}\n"
    proxy.send(f"HTTP/1.1 503 No\r\nContent-Length: {len(head)}\r\n\r\n{head}")
    assert client.reply().text == head.replace(BASIC, "*" * len(BASIC))


def test_an_inspected_host_is_verified_through_the_proxy(lab):
    accept, tls = lab.listen(3128), lab.authority.server(API)
    client = lab.boot(GRANT, env=BERTHS, rules=NO_DELETE).tls().ask("/")
    proxy = accept()
    assert proxy.read_head().startswith(f"CONNECT {API}:443 ".encode())
    origin = Client(tls.wrap_socket(proxy.send(ESTABLISHED).socket, server_side=True))
    assert origin.read_head().decode() == f"GET / HTTP/1.1\nHost: {API}\n"
    origin.send("HTTP/1.1 204 No Content\r\n\r\n")
    assert client.reply().status == 204


def test_a_proxy_that_refuses_or_is_down_gets_502(lab):
    lab.boot(GRANT, env=BERTHS)
    assert "the upstream proxy: Connection refused" in lab.connect().connect(API).reason
    accept = lab.listen(3128)
    for answer, cause in (
        ("HTTP/1.1 407 No\r\n\r\n", "answered 407"),
        ("?\r\n", "no valid answer"),
    ):
        client = lab.connect().ask(API, method="CONNECT")
        accept().send(answer)
        reply = client.head()
        assert (reply.status, cause in reply.reason) == (502, True), reply.reason


def test_what_is_plainly_local_is_not_sent_to_the_proxy(lab):
    proxy = lab.origin(port=3128)
    lab.boot("network:host:*", env=BERTHS)
    for host in ("localhost", "a.localhost", "127.0.0.1", "[::1]"):
        assert lab.get(f"http://{host}/").status == 403, host
    assert proxy.peers == []
    assert lab.get(f"http://{API}/").status == 200


def test_an_inherited_no_proxy_sends_its_hosts_direct(lab):
    direct, proxy = lab.origin(), lab.origin(port=3128)
    lab.boot("network:host:*", env={"HTTPS_PROXY": PROXY, "NO_PROXY": f"localhost, .{API}"})
    assert [lab.get(f"http://{host}/").status for host in (API, OTHER)] == [200, 200]
    assert [each.target for each in direct.requests + proxy.requests] == ["/", f"http://{OTHER}/"]


def test_an_image_that_points_at_the_broker_does_not_make_it_its_own_upstream(lab):
    lab.origin()
    lab.boot(GRANT, env={"HTTPS_PROXY": "http://localhost:8090"})
    assert lab.get(f"http://{API}/").status == 200


def test_a_bad_url_stops_the_boot_without_being_quoted(box, lab):
    lab.manifest(GRANT)
    for url in (PROXY.replace("http", "socks5"), PROXY + "99", PROXY.replace("%40", "%")):
        result = box.run("true", env={"HTTPS_PROXY": url}).refused("HTTPS_PROXY has", "write it as")
        assert "hunter" not in result.err


@pytest.mark.parametrize("has_upstream", [False, True])
def test_why_knows_that_trace_is_refused_behind_a_proxy(lab, box, has_upstream):
    lab.origin()
    env = (
        {"BERTH_EGRESS_UPSTREAM_PROXY": f"http://u:p@{lab.network.OUTSIDE}:80"}
        if has_upstream
        else {}
    )
    why = ("--why", f"request:TRACE http://{API}/")
    running = lab.boot(GRANT, env=env).running
    assert (lab.get(f"http://{API}/", method="TRACE").status == 403) == has_upstream
    answers = [running.ask(*why), running.ask("--exec", "agent-init", *why), box.run(*why, env=env)]
    assert [each.code for each in answers] == [has_upstream] * 3
