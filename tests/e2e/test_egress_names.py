"""Which name the broker takes a direct client to mean, under /etc/hosts and under a search list."""

import pytest

from harness import Network, attempt
from harness.broker import API, DENIED, GRANT, NO_DELETE, OTHER
from harness.dns import NameServer

CURL = "curl -sS --noproxy '*'"
HERE = [Network.OUTSIDE]


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_names_that_share_an_address_each_keep_their_own_rules(box, lab, scheme):
    box.hosts(OTHER, API, DENIED)
    origin = lab.tls_origin() if scheme == "https" else lab.origin()
    lab.manifest("network:host:*", rules=[*NO_DELETE, {"effect": "deny", "host": DENIED}])
    script = f"for name in {API} {DENIED} {OTHER}; do {CURL} -X DELETE {scheme}://$name/ || :; done"
    result = box.sh(script).ok()
    assert "denied by the sandbox rule" in result.out
    assert [each.headers["Host"] for each in origin.requests] == [OTHER]
    assert [each["host"] for each in result.events("navigate_denied")] == [DENIED]


def test_a_server_at_a_shared_address_may_still_speak_first(box, lab):
    box.hosts(OTHER, API)
    box.network.outside.serve(22, lambda connection: connection.sendall(b"hello"))
    lab.manifest("network:host:*:*", rules=NO_DELETE)
    act = f"assert tcp('{OTHER}', 22).recv(5) == b'hello'"
    assert attempt(box, [act]) == {act: "ok"}


@pytest.mark.parametrize("name", ["db", "db.example.org", "db.other.corp.test"])
def test_a_search_for_an_ungranted_name_is_logged_once_as_it_was_asked(box, lab, name):
    names = NameServer(box, {})
    box.write("/etc/resolv.conf", names.settings.replace("search", "search team.corp.test"))
    lab.manifest(GRANT)
    result = box.sh(f"getent ahosts {name}")
    assert [each["host"] for each in result.events("lookup_denied")] == [name]
    assert (result.code, names.asked) == (2, [])


@pytest.mark.parametrize("rules", [[], [{"effect": "ask", "host": "*"}]], ids=["allow", "ask"])
def test_a_wildcard_does_not_capture_another_name_with_a_search_domain_added(box, lab, rules):
    names = NameServer(box, {API: HERE, "db.corp.test": HERE})
    lab.manifest(GRANT, "network:host:*.corp.test", rules=rules)
    result = box.sh(f"getent ahostsv4 {API} db").ok()
    assert [line.split()[2] for line in result.out.splitlines() if "STREAM" in line] == [
        API,
        "db.corp.test",
    ]
    assert (names.asked == []) == bool(rules)
