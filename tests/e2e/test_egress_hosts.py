"""Which hosts, ports and addresses the broker dials, and how it finds them."""

import socket
import ssl
import struct

import pytest

from harness import Network, eventually
from harness.broker import API, DENIED, GRANT, NO_DELETE, OTHER
from harness.dns import NameServer
from harness.mocks import Origin, Reply, echo

HERE, SECOND = Network.OUTSIDE, "198.18.0.3"


def socks(lab, name, port, command=1):
    client = lab.connect().send(b"\5\1\0")
    assert client.reader.read(2) == b"\5\0"
    client.send(bytes([5, command, 0, 3, len(name)]) + name.encode() + struct.pack("!H", port))
    return client, client.reader.read(10)[1]


def test_each_decision_is_one_line_in_berths_form(lab):
    lab.origin()
    lab.boot(GRANT)
    assert lab.get(f"http://{API}/").status == 200
    assert lab.connect().connect(DENIED).status == 403
    assert lab.lines("egress-broker") == [
        f'{{"event":"navigate_{verdict}","host":"{host}","port":{port},'
        '"viaUpstreamProxy":false,"app":"app"}'
        for verdict, host, port in (("allowed", API, 80), ("denied", DENIED, 443))
    ]


@pytest.mark.parametrize(
    ("grant", "open_ports"),
    [
        (GRANT, [80, 443]),
        (f"{GRANT}:8443", [8443]),
        ("network:host:*.example.com:*", [80, 443, 8443]),
        (f"browser:navigate:{API}", [80, 443]),
        ("network:host:example.com", []),
    ],
)
def test_a_grant_opens_its_ports_to_every_protocol_and_no_others(lab, grant, open_ports):
    origins = {port: lab.origin(port=port) for port in (80, 443, 8443)}
    lab.boot(grant)
    for port, origin in origins.items():
        status = 200 if port in open_ports else 403
        assert lab.connect().connect(f"{API}:{port}").status == status
        assert socks(lab, API, port)[1] == (0 if status == 200 else 2)
        assert lab.get(f"http://{API}:{port}/").status == status
        assert len(origin.peers) == (3 if status == 200 else 0)


def test_one_spelling_is_matched_resolved_logged_and_forwarded(box, lab):
    names, origin = NameServer(box, {API: [HERE]}), lab.origin()
    lab.boot(GRANT)
    assert lab.get("http://API.Example.COM.:80/", f"Host: {DENIED}").status == 200
    assert origin.requests[0].headers.get_all("Host") == names.asked == [API]
    assert lab.event("navigate_allowed")["host"] == API


def test_a_mapped_address_is_the_ipv4_address(lab):
    lab.origin()
    lab.boot(f"network:host:{HERE}")
    assert lab.get(f"http://[::ffff:{HERE}]/").text == f"hello from {HERE}\n"


def test_odd_spellings_and_denied_names_are_never_looked_up(box, lab):
    names, origin = NameServer(box, {API: [HERE]}), lab.origin()
    lab.boot("network:host:*", rules=[{"effect": "deny", "host": DENIED}])
    odd = ["3323068417", "0xc6120001", "0306.18.0.1", "198.18.1", f"x@{API}", "api%2eexample.com"]
    for host in [*odd, f"{API}\0.test", "a\x01b.test", "a..test", "a" * 64, "a." * 127 + "a"]:
        assert lab.get(f"http://{host}/").status == 400, host
        assert lab.connect().connect(f"{host}:80").status == 400, host
        assert socks(lab, host, 80)[1] == 8, host
    assert lab.get(f"http://{DENIED.upper()}./").status == 403
    assert lab.get(f"http://{OTHER}:81/").status == 403
    assert lab.get(f"http://{API}/").status == 200
    assert (names.asked, len(origin.peers)) == ([API], 1)
    assert "ambiguous spelling" in lab.event("connection_refused")["reason"]


def test_a_private_address_needs_its_own_capability(box, lab):
    origin = lab.origin()
    box.manifest(GRANT)
    reply = lab.start().get(f"http://{API}/")
    assert (reply.status, origin.peers) == (403, [])
    event = lab.event("blocked_address")
    assert list(event.values()) == ["blocked_address", API, HERE, 80, "app"]
    lab.running.stop()
    box.manifest(GRANT, reply.text.split()[-1])
    assert lab.start().get(f"http://{API}/").status == 200


def test_the_containers_own_loopback_is_private(box, lab):
    origin = Origin(box.network.inside.bind(80))
    lab.boot("network:host:*")
    for host in ("localhost", "127.0.0.1", "[::1]", "[::ffff:127.0.0.1]", "0.0.0.0", "[::]"):
        assert lab.get(f"http://{host}/").status == 403, host
    assert origin.peers == []
    lab.running.stop()
    assert lab.boot("network:host:*", "network:private:127.0.0.1").get("http://localhost/").text


def test_a_name_with_only_ipv6_is_reached(box, lab):
    NameServer(box, {API: [Network.OUTSIDE6]})
    origin = lab.origin()
    lab.boot(GRANT, f"network:host:[{Network.OUTSIDE6}]", "network:private:fd00:18::/64")
    assert lab.get(f"http://{API}/").status == 200
    assert lab.get("http://[FD00:18:0::1]/").text == "hello from [fd00:18::1]\n"
    assert {peer[0] for peer in origin.peers} == {Network.INSIDE6}


def test_only_answers_that_pass_are_dialled_even_when_they_change(box, lab):
    names = NameServer(box, {API: ["127.0.0.1", HERE]})
    local = Origin(box.network.inside.bind(80))
    lab.origin()
    lab.boot(GRANT)
    assert lab.get(f"http://{API}/").status == 200
    names.records[API] = ["127.0.0.1"]
    assert lab.get(f"http://{API}/").status == 403
    assert (local.peers, names.asked) == ([], [API, API])


def test_refusing_and_silent_addresses_are_passed_over(box, lab):
    silent = "198.18.0.4"
    box.network.outside.ip(f"address add {SECOND}/24 dev eth0")
    box.network.inside.ip(f"neighbour add {silent} lladdr 02:00:00:00:00:04 dev eth0")
    NameServer(box, {API: [HERE, silent, SECOND]})
    Origin(box.network.outside.bind(80, SECOND), lambda _: Reply("the third"))
    assert lab.boot(GRANT).get(f"http://{API}/").text == "the third"


def test_an_answer_is_kept_for_its_ttl(box, lab):
    names = NameServer(box, {API: [HERE], OTHER: [HERE]}, ttl=3600)
    lab.origin()
    lab.boot("network:host:*.example.com")
    assert [lab.get(f"http://{API}/").status for _ in range(3)] == [200] * 3
    names.ttl = 1
    assert lab.get(f"http://{OTHER}/").status == 200
    assert names.asked == [API, OTHER]
    names.records.clear()
    eventually(lambda: lab.get(f"http://{OTHER}/").status == 502, "the answer to expire")
    assert lab.get(f"http://{API}/").status == 200


def test_no_search_domain_is_tried(box, lab):
    names = NameServer(box, {"db.corp.test": [HERE]})
    reply = lab.boot("network:host:db").get("http://db/")
    assert (reply.status, reply.text) == (502, "agent-init: db does not resolve\n")
    assert names.asked == ["db"]


def test_a_closed_port_gets_502_with_the_cause(lab):
    reply = lab.boot(GRANT).connect().connect(API)
    assert reply.status == 502
    assert f"cannot reach {API}: Connection refused" in reply.reason


def test_socks_takes_addresses_and_only_connect_without_authentication(lab):
    lab.origin(echo)
    lab.boot(f"network:host:{HERE}")
    at_once = b"\5\2\2\0" + b"\5\1\0\1" + socket.inet_aton(HERE) + b"\0\x50"
    client = lab.connect().send(at_once + b"GET / HTTP/1.1\r\n\r\n")
    assert client.reader.read(12)[:4] == b"\5\0\5\0"
    assert client.reply().status == 200
    assert socks(lab, HERE, 80, command=2)[1] == 7
    assert lab.connect().send(b"\5\1\2").reader.read() == b"\5\xff"


def test_the_last_matching_host_rule_wins_and_gives_its_message(lab):
    lab.origin()
    rules = [
        {"effect": "deny", "host": "*", "message": "not on the list"},
        {"effect": "allow", "host": API},
        {"effect": "allow", "host": DENIED},
    ]
    lab.boot("network:host:*.example.com", rules=rules)
    assert lab.get(f"http://{API}/").status == 200
    assert lab.get(f"http://{OTHER}/").text.endswith('host: "*"}: not on the list\n')
    assert "not on the list" in lab.connect().connect(OTHER).reason
    assert "is not granted" in lab.get(f"http://{DENIED}/").text


def client_hello(name):
    outgoing = ssl.MemoryBIO()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


def in_tiny_records(hello):
    return b"".join(hello[:3] + b"\0\1" + bytes([byte]) for byte in hello[5:])


@pytest.mark.parametrize("frame", [bytes, in_tiny_records])
def test_a_hello_for_a_host_that_is_not_granted_closes_the_tunnel(lab, frame):
    accept = lab.listen(443)
    lab.boot("network:host:*.example.com")
    for name in (API, OTHER):
        hello = frame(client_hello(name))
        lab.tunnel(API).send(hello)
        assert accept().reader.read(len(hello)) == hello
    client, origin = lab.tunnel(API), accept()
    client.send(frame(client_hello(DENIED)))
    for side in (client, origin):
        with pytest.raises(ConnectionResetError):
            side.socket.recv(1)
    event = lab.event("navigate_denied")
    assert event["host"] == DENIED
    assert event["reason"] == f"named in the TLS hello of a tunnel to {API}"


def test_a_tunnel_to_one_host_is_no_way_round_the_inspection_of_another(lab):
    origin = lab.tls_origin()
    lab.boot("network:host:*.example.com", rules=NO_DELETE)
    assert lab.tls(OTHER).request("/", method="DELETE").status == 200
    with pytest.raises(OSError):
        lab.tls(API, authority=OTHER)
    assert len(origin.requests) == 1
    assert lab.event("navigate_denied")["host"] == API
