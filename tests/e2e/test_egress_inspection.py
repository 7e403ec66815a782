"""Where the broker ends TLS itself: certificates on both sides, and rules on requests."""

import re
import ssl
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler

import pytest
from cryptography import x509

from harness import Network
from harness.broker import API, GRANT, NO_DELETE, OTHER, echoed
from harness.mocks import Authority, echo

VERSIONS = (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3)
BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO")


def issuer(client):
    return client.socket.getpeercert()["issuer"][0][0][1]


def test_only_hosts_that_need_it_are_inspected(lab):
    lab.tls_origin()
    lab.boot("network:host:*.example.com", rules=NO_DELETE)
    assert issuer(lab.tls(API)) == "Berth Local MITM CA"
    assert issuer(lab.tls(OTHER)).startswith("mock ")


def test_a_boot_that_inspects_nothing_makes_no_authority(box, lab):
    lab.boot(GRANT)
    assert not {*BUNDLE_VARIABLES, "NODE_EXTRA_CA_CERTS"} & set(lab.env)
    assert list(box.root.rglob("*.crt")) == []


def test_the_bundle_is_the_roots_and_a_fresh_authority_whose_key_is_in_no_file(box, lab):
    roots, authorities = x509.load_pem_x509_certificate(lab.authority.certificate.read_bytes()), []
    for _ in range(2):
        lab.boot(GRANT, rules=NO_DELETE)
        (path,) = {lab.env[name] for name in BUNDLE_VARIABLES}
        first_two = re.findall(rb"(?s).*?END CERTIFICATE-----", box.path(path).read_bytes())[:2]
        ours, theirs = map(x509.load_pem_x509_certificate, first_two)
        assert theirs == roots
        assert ours.not_valid_after_utc > datetime.now(UTC) + timedelta(days=36500)
        files = [each for each in box.root.rglob("*") if each.is_file()]
        assert [each for each in files if b"PRIVATE KEY" in each.read_bytes()] == []
        authorities.append(ours.public_key())
        lab.running.stop()
    assert authorities[0] != authorities[1]


@pytest.mark.parametrize("key", ["ec", "rsa:2048"])
def test_both_versions_of_tls_work_on_both_sides(lab, key):
    for port, version in enumerate(VERSIONS, 8441):
        context = lab.authority.server(API, key=key)
        context.maximum_version = version
        lab.tls_origin(port=port, tls=context)
    lab.boot(f"{GRANT}:*", rules=NO_DELETE)
    for port in (8441, 8442):
        for version in VERSIONS:
            client = lab.tls(API, f"{API}:{port}", version)
            assert client.socket.version() == version.name.replace("_", ".")
            assert [client.request("/").text for _ in range(2)] == [
                f"hello from {API}:{port}\n"
            ] * 2


@pytest.mark.parametrize("version", VERSIONS)
def test_an_origin_may_have_a_wildcard_want_another_curve_and_ask_for_a_certificate(lab, version):
    context = lab.authority.server("*.example.com")
    context.maximum_version, context.verify_mode = version, ssl.CERT_OPTIONAL
    context.set_ecdh_curve("secp384r1" if version == ssl.TLSVersion.TLSv1_3 else "prime256v1")
    lab.tls_origin(tls=context)
    assert lab.boot(GRANT, rules=NO_DELETE).tls().request("/").text == f"hello from {API}\n"


def test_addresses_and_long_names_get_certificates_too(box, lab):
    names = (Network.OUTSIDE, Network.OUTSIDE6, "x" * 60 + ".example.com")
    box.hosts(names[2])
    lab.tls_origin(tls=lab.authority.server(*names))
    rules = [{"effect": "deny", "request": "DELETE *"}]
    lab.boot("network:host:*", "network:private:fd00:18::/64", rules=rules)
    for name in names:
        client = lab.tls(name, f"[{name}]" if ":" in name else name)
        assert (issuer(client), client.request("/").status) == ("Berth Local MITM CA", 200)


def test_a_bad_origin_certificate_gets_502_with_the_cause(lab, tmp_path):
    causes = {
        "is not signed by a trusted root": Authority(tmp_path).server(API),
        "is for another host name": lab.authority.server(OTHER),
        "has expired": lab.authority.server(API, expired=True),
    }
    origins = [lab.tls_origin(port=port, tls=tls) for port, tls in enumerate(causes.values(), 8441)]
    lab.boot(f"{GRANT}:*", rules=NO_DELETE)
    for port, cause in enumerate(causes, 8441):
        reply = lab.tls(API, f"{API}:{port}").request("/")
        assert (reply.status, f"its certificate {cause}" in reply.text) == (502, True), reply.text
    assert [origin.requests for origin in origins] == [[]] * 3


def test_a_client_that_does_not_trust_the_broker_is_explained_in_the_log(box, lab):
    lab.tls_origin()
    lab.manifest(GRANT, rules=NO_DELETE)
    result = box.sh(f"curl -s --cacert /etc/roots.pem --capath /app https://{API}/")
    assert result.code == 60
    assert "SSL_CERT_FILE" in result.events("connection_refused")[0]["reason"]


def test_the_last_matching_request_rule_wins_and_gives_its_message(lab):
    origin = lab.tls_origin()
    rules = [
        {"effect": "deny", "request": f"* {API}/*", "message": "read the docs only"},
        {"effect": "allow", "request": f"GET {API}/docs/*"},
    ]
    client = lab.boot(GRANT, rules=rules).tls()
    assert client.request("/docs/a?token=private").status == 200
    for method, path in (("POST", "/docs/a"), ("GET", "/admin")):
        reply = client.request(path, method=method)
        assert (reply.status, reply.text.endswith(": read the docs only\n")) == (403, True)
    assert lab.get(f"http://{API}/admin").status == 403
    assert lab.tunnel(f"{API}:80").request("/admin").status == 403
    assert len(origin.requests) == 1
    assert lab.event("request_allowed")["path"] == "/docs/a"
    assert lab.event("request_denied")["method"] == "POST"


def test_every_reading_of_a_path_is_judged_and_the_original_is_sent(lab):
    origin = lab.tls_origin(echo)
    client = lab.boot(GRANT, rules=[{"effect": "deny", "request": f"* {API}/admin/*"}]).tls()
    for path in ("//admin/x", "/a/../admin/x", "/%61dmin/x", "/a/%2e%2E/admin/x", "/admin%2fx"):
        assert client.request(path).status == 403, path
    for path in ("/admin;a/x", "/a/..;/admin/x", "/admin\\x", "/../x", "/%zz", "/%00"):
        assert client.request(path).status == 403, path
    for path in ("/admin/../x", "//host/admin/x", "/./admin/x", "/a//../admin/x"):
        assert client.request(path).status == 403, path
    assert origin.requests == []
    for path in ("/b/logs//2026/a.txt", "//%61/./b%2fc/?q=%2f&%7e", "/a/../b", "/a|b/%c3%a9;v=1"):
        assert echoed(client.request(f"{path}#x", method="PUT"))["target"] == path


def test_a_path_that_mixes_the_habits_of_servers_gets_past_no_rule(lab):
    origin = lab.tls_origin()
    rules = [
        {"effect": "deny", "request": f"* {API}/*"},
        {"effect": "allow", "request": f"GET {API}/docs/*"},
        {"effect": "allow", "request": f"GET {API}/*/list?page=*"},
        {"effect": "deny", "request": f"GET {API}/docs/*/*.key"},
    ]
    client = lab.boot(GRANT, rules=rules).tls()
    paths = (
        "/docs/a\\b%2F..%2F..%2Fadmin",  # /admin, where only %2F is a slash
        "/docs/a%2Fb/..;/..;/admin",  # /admin, where only parameters are dropped
        "/docs/a/b.key;%2Fc",  # /docs/a/b.key there
        "/docs/a%2Fb;c.key",
        "/admin?/list?page=1",
    )
    assert [path for path in paths if client.request(path).status != 403] == []
    assert origin.requests == []
    for path in ("/docs/a%2Fb%3Bc..d", "/docs/a;v=1/b%2Fc", "/a/list?page=1"):
        assert client.request(path).status == 200, path


def test_a_body_that_the_origin_leaves_unread_is_not_taken_for_a_request(lab):
    seen = []

    class Careless(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            seen.append(self.command)
            self.wfile.write(b"HTTP/1.1 204 No Content\r\n\r\n")

        do_DELETE = do_GET

    accept = lab.listen()
    client = lab.boot(GRANT, rules=NO_DELETE).connect()
    upgrade = ("Connection: Upgrade", "Upgrade: websocket")
    client.ask(f"http://{API}/", *upgrade, body="DELETE / HTTP/1.1\r\n\r\n").end()
    Careless(accept().socket, ("", 0), None)
    assert (client.reply().status, seen) == (204, ["GET"])


def test_a_request_cannot_name_another_host_method_or_path(lab):
    origin = lab.tls_origin()
    client = lab.boot("network:host:*.example.com", rules=NO_DELETE).tls()
    for target, *headers in (
        ("/", f"Host: {OTHER}"),
        ("/", f"Host: {API}:8443"),
        ("/", f"Host: {API}", f"Host: {OTHER}"),
        (f"https://{OTHER}/", f"Host: {API}"),
        ("/", "X-HTTP-Method-Override: DELETE"),
        ("/", "x_http_method_override: DELETE"),
        ("/", "X.HTTP.Method.Override: DELETE"),
        ("/", "X-Original-URL: /admin"),
    ):
        assert client.request(target, *headers).status == 403, headers
    assert origin.requests == []
    assert client.request("/", f"Host: {API.upper()}.:443").status == 200


def test_nothing_but_http_passes_to_an_inspected_host(lab):
    origin = lab.tls_origin()
    lab.boot(GRANT, rules=NO_DELETE)
    for words in (
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        "SSH-2.0-client\r\n",
        "delete / HTTP/1.1\r\n",
    ):
        assert lab.tls().send(words).reply().status == 400, words
    for target in (OTHER, "/", f"https://{API}/"):
        assert lab.tls().connect(target).status in (400, 403), target
    assert lab.connect().connect(f"http://{API}/").status == 400
    assert origin.peers == []


def test_an_origin_that_insists_on_a_client_certificate_gets_502_with_that_cause(lab):
    context = lab.authority.server(API)
    context.verify_mode = ssl.CERT_REQUIRED
    accept = lab.listen(443)
    client = lab.boot(GRANT, rules=NO_DELETE).tls().ask("/")
    origin = context.wrap_socket(accept().socket, server_side=True, do_handshake_on_connect=False)
    with pytest.raises(ssl.SSLError):
        origin.do_handshake()
    assert "wants a client certificate" in client.reply().text
