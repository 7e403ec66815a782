"""The less obvious ways in which a tunnel relies on a grant. test_live.py has the plain ones."""

import os
import signal

import pytest

from harness import MOCK_RANGE, Network, eventually
from harness.broker import API, GITHUB, GRANT, OTHER, Client

SPARE = "network:host:spare.test"


def assert_relies_on(running, capability, still_works):
    running.ask("--revoke", SPARE).ok()
    assert still_works()
    running.ask("--revoke", capability).ok()
    eventually(lambda: running.status()["broker"]["connections"] == 0, "the tunnel to end")


def test_on_the_host_in_its_tls_hello(lab):
    lab.tls_origin()
    lab.boot(GRANT, SPARE, f"network:host:{OTHER}")
    lab.env["SSL_CERT_FILE"] = "/etc/roots.pem"
    client = lab.tls(OTHER, f"{API}:443")
    assert_relies_on(
        lab.running, f"network:host:{OTHER}", lambda: client.request("/").status == 200
    )


def test_on_a_grant_that_was_asked_about_even_if_its_loss_would_be_too(box, lab):
    lab.origin()
    lab.manifest(GRANT, SPARE, rules=[{"effect": "ask", "host": API}])
    running = box.idle("--ask")
    client = lab.connect().ask(f"{API}:80", method="CONNECT")
    (question,) = eventually(lambda: running.ask("--pending", "--json").json(), "the question")
    running.ask("--approve", question["id"]).ok()
    assert client.head().status == 200
    assert_relies_on(running, GRANT, lambda: client.request("/").status == 200)


def test_on_a_private_range_behind_an_upstream_proxy(lab):
    accept, address = lab.listen(3128), Network.OUTSIDE
    lab.boot(f"network:host:{address}", SPARE, env={"HTTPS_PROXY": f"http://{address}:3128"})
    client, proxy = lab.connect().ask(f"{address}:443", method="CONNECT"), accept()
    proxy.read_head()
    proxy.send("HTTP/1.1 200 OK\r\n\r\n")
    assert client.head().status == 200
    assert_relies_on(lab.running, MOCK_RANGE, lambda: proxy.send("x") and client.reader.read(1))


@pytest.mark.parametrize("has_replied", [False, True])
def test_on_a_github_scope_and_no_other(lab, has_replied):
    accept, tls = lab.listen(443), lab.authority.server(GITHUB)
    running = lab.boot("github:read:repos", "github:read:user").running

    def begin(path):
        client = lab.tls(GITHUB).ask(path)
        origin = Client(tls.wrap_socket(accept().socket, server_side=True))
        origin.read_head()
        return client, origin

    (revoked, revoked_origin), (kept, kept_origin) = begin("/repos/a/b"), begin("/user")
    head = "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n"
    if has_replied:
        revoked_origin.send(f"{head}a\n")
        reply = revoked.head()
        assert reply.readline() == b"a\n"
    running.ask("--revoke", "github:read:repos").ok()
    if has_replied:
        with pytest.raises(OSError):
            reply.read()
    else:
        assert revoked.reply().status == 403
    kept_origin.send(f"{head}a\nb\n")
    assert kept.reply().text == "a\nb\n"


def test_no_client_is_served_under_a_configuration_that_a_waiting_one_replaces(lab):
    lab.origin()
    running, client = lab.boot(SPARE).running, lab.connect()
    assert client.request(f"http://{API}/").status == 403
    broker = running.child("egress-broker")
    os.kill(broker, signal.SIGSTOP)
    for change in ("--grant", "--revoke"):
        running.ask(change, GRANT).ok()
    client.ask(f"http://{API}/")
    os.kill(broker, signal.SIGCONT)
    assert "is not granted" in client.reply().text


def test_an_app_keeps_its_descriptors_if_the_broker_restarts_while_it_has_no_grant(lab):
    lab.origin()
    running = lab.boot_several(one=([GRANT], None), two=([GRANT], None)).running
    running.ask("--revoke", GRANT).ok()
    lab.restart_broker()
    assert lab.get(f"http://{API}/").status == 403
    running.ask("--grant", GRANT).ok()
    for tunnel in [lab.tunnel(f"{API}:80") for _ in range(4)]:
        assert tunnel.request("/").status == 200


def test_a_description_that_the_app_has_made_huge_costs_init_nothing(lab):
    """With one uid, init keeps that file in /tmp."""
    lab.manifest(GRANT, "filesystem:write:/tmp")
    running = lab.start(user=1000).running
    running.ask("--exec", "sh", "-c", "truncate -s 64M $AGENT_INIT_BOUNDARY").ok()
    running.ask("--grant", SPARE).ok()
    assert lab.box.path(lab.env["AGENT_INIT_BOUNDARY"]).stat().st_blocks * 512 < 1 << 20
    assert "spare.test" in running.ask("--exec", "agent-init", "--describe").ok().out
