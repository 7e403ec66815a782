"""The broker's own lookups: which files and servers it asks, how often, and why one failed."""

import pytest

from harness import Network
from harness.broker import API, GRANT, OTHER
from harness.dns import AAAA, NXDOMAIN, REFUSED, SERVFAIL, A, NameServer
from harness.mocks import Origin, Reply
from harness.process import eventually

FIRST, SECOND = Network.OUTSIDE, "198.18.0.3"
WILDCARD = "network:host:*.example.com"


@pytest.fixture
def two_hosts(box):
    """Each answers with its own address."""
    box.network.outside.ip(f"address add {SECOND}/24 dev eth0")
    for address in (FIRST, SECOND):
        Origin(box.network.outside.bind(80, address), lambda _, text=address: Reply(text))


def rewrite(box, path, text):
    box.write(path, text)


def replace(box, path, text):
    box.path(box.write(f"{path}.new", text)).rename(box.path(path))


@pytest.mark.parametrize("change", [rewrite, replace])
def test_a_changed_hosts_file_is_followed(box, lab, two_hosts, change):
    assert lab.boot(GRANT).get(f"http://{API}/").text == FIRST
    change(box, "/etc/hosts", f"{SECOND} {API}\n")
    eventually(lambda: lab.get(f"http://{API}/").text == SECOND, "the new address", patience=20)


@pytest.mark.parametrize(
    ("change", "file"),
    [(rewrite, "/etc/resolv.conf"), (replace, "/etc/resolv.conf"), (replace, "/run/net/stub.conf")],
)
def test_a_changed_resolv_conf_is_followed(box, lab, two_hosts, change, file):
    old = NameServer(box, {API: [FIRST]}, ttl=3600)
    new = NameServer(box, {API: [SECOND], OTHER: [SECOND]}, address=SECOND)
    if file != "/etc/resolv.conf":
        box.path("/etc/resolv.conf").unlink()
        box.link("/etc/resolv.conf", f"..{box.write(file, old.settings)}")
    assert lab.boot(WILDCARD).get(f"http://{API}/").text == FIRST
    change(box, file, new.settings)
    assert [lab.get(f"http://{name}/").text for name in (OTHER, API)] == [SECOND, SECOND]
    assert old.asked == [API]


def test_a_lookup_that_is_under_way_moves_to_the_new_server(box, lab, two_hosts):
    old = NameServer(box, {})
    new = NameServer(box, {API: [SECOND], OTHER: [SECOND]}, address=SECOND)
    old.dropped = {A, AAAA}
    waiting = lab.boot(WILDCARD).connect().ask(f"http://{API}/")
    eventually(lambda: old.asked, "the first query")
    replace(box, "/etc/resolv.conf", new.settings)
    assert (lab.get(f"http://{OTHER}/").text, waiting.reply().text) == (SECOND, SECOND)


def test_a_name_in_the_hosts_file_reaches_no_server(box, lab):
    names = NameServer(box, {API: [SECOND], OTHER: [FIRST]})
    box.hosts(API)
    lab.origin()
    lab.boot(WILDCARD)
    assert [lab.get(f"http://{name}/").status for name in (API, OTHER)] == [200, 200]
    assert set(names.asked) == {OTHER}


def test_an_ipv4_answer_is_used_when_the_query_for_ipv6_is_dropped(box, lab):
    NameServer(box, {API: [FIRST]}).dropped = {AAAA}
    lab.origin()
    assert lab.boot(GRANT).get(f"http://{API}/").status == 200


def test_connections_that_want_one_name_share_a_query(box, lab):
    names = NameServer(box, {API: [FIRST]}, ttl=3600)
    lab.listen(443)
    lab.boot(GRANT)
    clients = lab.crowd(500)
    names.is_open.clear()
    for client in clients:
        client.ask(f"{API}:443", method="CONNECT")
    eventually(lambda: names.asked, "the query")
    names.is_open.set()
    assert {client.head().status for client in clients} == {200}
    assert names.asked == [API]


def test_a_connection_that_leaves_does_not_take_the_answer_from_another(box, lab):
    names = NameServer(box, {API: [FIRST]})
    lab.origin()
    lab.boot(GRANT)
    names.is_open.clear()
    first, second = (lab.connect().ask(f"http://{API}/") for _ in range(2))
    eventually(lambda: names.asked, "the query")
    first.close(reset=True)
    assert lab.get(f"http://{OTHER}/").status == 403
    names.is_open.set()
    assert second.reply().status == 200


@pytest.mark.parametrize("option", ["", "options use-vc\n"])
def test_use_vc_sends_queries_by_tcp(box, lab, option):
    names = NameServer(box, {API: [FIRST]})
    box.write("/etc/resolv.conf", names.settings + option)
    lab.origin()
    assert lab.boot(GRANT).get(f"http://{API}/").status == 200
    assert names.asked_by_tcp == (names.asked if option else [])


def test_an_answer_too_long_for_udp_is_fetched_by_tcp(box, lab):
    names = NameServer(box, {API: [FIRST, *(f"127.0.0.{n}" for n in range(1, 60))]})
    lab.origin()
    assert lab.boot(GRANT).get(f"http://{API}/").status == 200
    assert set(names.asked_by_tcp) == {API}


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (NXDOMAIN, "there is no such name"),
        ([], "the name has no address"),
        (SERVFAIL, "the name server reports a failure"),
        (REFUSED, "the name server refuses to answer"),
        ("silent", "no name server answered in time"),
        ("absent", "no name server in /etc/resolv.conf can be reached"),
    ],
)
def test_a_failed_lookup_is_logged_with_its_reason(box, lab, record, reason):
    names = NameServer(box, {API: record})
    if record == "silent":
        names.dropped = {A, AAAA}
    if record == "absent":
        box.write("/etc/resolv.conf", "nameserver 127.0.0.1\n")
    assert lab.boot(GRANT).get(f"http://{API}/").status == 502
    assert reason in lab.running.stop().err
