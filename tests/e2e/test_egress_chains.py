"""Which origins get the real key. curl's verdict on a direct connection is the control."""

import os
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID as Purpose

from harness import Network
from harness.broker import API, GRANT, NO_DELETE, OTHER
from harness.chains import authority, certify, key_usage, presenting, write_chain
from harness.mocks import Reply
from harness.process import Process, eventually

KEY = "the-real-key-0123456789"
POLICY = x509.CertificatePolicies([x509.PolicyInformation(x509.ObjectIdentifier("2.999.1"), None)])
UNKNOWN = x509.UnrecognizedExtension(x509.ObjectIdentifier("2.999.2"), b"\x05\x00")
UNTRUSTED, WRONG_NAME = "is not signed by a trusted root", "is for another host name"
CONSTRAINED, WRONG_PURPOSE = "its issuer may not vouch for", "is not meant for a TLS server"


def permits(name):
    return x509.NameConstraints([x509.DNSName(name)], None)


def excludes(name):
    return x509.NameConstraints(None, [x509.DNSName(name)])


def only_for(purpose):
    return x509.ExtendedKeyUsage([purpose])


def rsa_key(bits):
    return rsa.generate_private_key(65537, bits)


def through(root, leaf=None, **middle):
    """A chain with one intermediate."""
    issuer = root.authority(**middle)
    return [issuer.server(API, **(leaf or {})), issuer]


def through_two(root, **upper):
    first = root.authority(**upper)
    return [*through(first), first]


def accepted(root):
    leaf, lower, upper = through_two(root)
    return {
        "signed by the root": [root.server(API)],
        "two intermediates": [leaf, lower, upper],
        "intermediates out of order": [leaf, upper, lower],
        "the root sent too": [leaf, lower, upper, root],
        "an unused certificate": [leaf, authority(), lower, upper],
        "an unused certificate that has expired": [leaf, lower, upper, authority(days=(-9, -1))],
        "a wildcard": [root.server("*.example.com")],
        "over 16 KiB": [root.server(*(f"host-{n}.example.org" for n in range(1000)), API)],
        "a critical name constraint that is met": through(root, critical=[permits("example.com")]),
        "a critical policy constraint that is met": through(
            root, {"plain": [POLICY]}, critical=[x509.PolicyConstraints(0, None), POLICY]
        ),
        "an intermediate for servers": through(root, plain=[only_for(Purpose.SERVER_AUTH)]),
        "an unknown extension": [root.server(API, plain=[UNKNOWN])],
        "Ed25519": through(
            root,
            {"key": ed25519.Ed25519PrivateKey.generate()},
            key=ed25519.Ed25519PrivateKey.generate(),
        ),
        "P-384 under P-521": through(
            root,
            {"key": ec.generate_private_key(ec.SECP384R1())},
            key=ec.generate_private_key(ec.SECP521R1()),
        ),
        "RSA": through(root, {"key": rsa_key(2048)}, key=rsa_key(2048)),
    }


def refused(root):
    """Each chain, with the words that must explain it."""
    server = root.server(OTHER, critical=[x509.BasicConstraints(False, None)])
    real = root.authority(name="issuer")
    return {
        "another root": ([authority().server(API)], UNTRUSTED),
        "self-signed": ([certify(name=API)], UNTRUSTED),
        "a missing intermediate": (through(root)[:1], UNTRUSTED),
        "a forged signature": ([authority(name="issuer").server(API), real], "signature failure"),
        "another name": ([root.server(OTHER)], WRONG_NAME),
        "a wildcard one level up": ([root.server("*.com")], WRONG_NAME),
        "the name in the subject, beside others": ([root.server(OTHER, name=API)], WRONG_NAME),
        "expired": ([root.server(API, days=(-9, -1))], "has expired"),
        "an expired intermediate": (through(root, days=(-9, -1)), "has expired"),
        "not valid yet": ([root.server(API, days=(1, 9))], "is not valid yet"),
        "excluded, not critically": (through(root, plain=[excludes(API)]), CONSTRAINED),
        "excluded, critically": (through(root, critical=[excludes(API)]), CONSTRAINED),
        "not among the permitted": (through(root, plain=[permits("example.org")]), CONSTRAINED),
        "an intermediate for e-mail": (
            through(root, plain=[only_for(Purpose.EMAIL_PROTECTION)]),
            WRONG_PURPOSE,
        ),
        "for clients": ([root.server(API, plain=[only_for(Purpose.CLIENT_AUTH)])], WRONG_PURPOSE),
        "signed by a server": ([server.server(API), server], "may not sign"),
        "an intermediate that may not sign": (
            through(root, critical=[key_usage("digital_signature")]),
            "may not sign",
        ),
        "too long a path": (
            through_two(root, critical=[x509.BasicConstraints(True, 0)]),
            "path length constraint exceeded",
        ),
        "an unknown critical extension": (
            [root.server(API, critical=[UNKNOWN])],
            "unhandled critical extension",
        ),
        "RSA-1024": ([root.server(API, key=rsa_key(1024))], "key too weak"),
    }


@pytest.fixture
def root(box):
    root = authority()
    box.env["SSL_CERT_FILE"] = box.write("/etc/roots.pem", root.pem)
    return root


def serve(lab, folder, chains):
    """{port: origin}, in the order given."""
    return {
        port: lab.tls_origin(port=port, tls=presenting(folder, chain))
        for port, chain in enumerate(chains, 8400)
    }


def curl_accepts(box, ports):
    ask = f"curl -sSo /dev/null --cacert /etc/roots.pem --capath /app https://{API}:$port/"
    result = box.plain("sh", "-c", f"for port; do {ask}; echo $?; done", "sh", *ports).ok()
    assert set(result.out.split()) <= {"0", "35", "60"}, result  # the handshake, or the chain
    return [code == "0" for code in result.out.split()]


def send_key(lab, ports):
    lab.boot(f"{GRANT}:*", env={"KEY": KEY}, credentials={"KEY": [f"{API}:*"]})
    header = f"Authorization: Bearer {lab.env['KEY']}"
    return [lab.tls(API, f"{API}:{port}").request("/", header) for port in ports]


def got_key(origin):
    return any(KEY in request.headers.get("Authorization", "") for request in origin.requests)


def test_a_chain_that_curl_accepts_gets_the_key(box, lab, root, tmp_path):
    chains = accepted(root)
    origins = serve(lab, tmp_path, chains.values())
    assert dict(zip(chains, curl_accepts(box, origins), strict=True)) == dict.fromkeys(chains, True)
    replies = send_key(lab, origins)
    for case, reply, origin in zip(chains, replies, origins.values(), strict=True):
        assert reply.status == 200 and got_key(origin), f"{case}: {reply.text}"


def test_a_chain_that_curl_refuses_gets_nothing_and_the_cause_is_given(box, lab, root, tmp_path):
    cases = refused(root)
    origins = serve(lab, tmp_path, [chain for chain, _ in cases.values()])
    assert dict(zip(cases, curl_accepts(box, origins), strict=True)) == dict.fromkeys(cases, False)
    replies = send_key(lab, origins)
    for case, reply, origin in zip(cases, replies, origins.values(), strict=True):
        assert (reply.status, origin.requests) == (502, []), case
        assert cases[case][1] in reply.text, case


def test_a_name_in_the_subject_alone_is_refused_as_browsers_do(box, lab, root, tmp_path):
    origins = serve(lab, tmp_path, [[root.server(name=API)]])
    assert curl_accepts(box, origins) == [True]
    [reply] = send_key(lab, origins)
    assert reply.status == 502 and "only subjectAltName counts" in reply.text


def test_the_roots_may_list_an_intermediate_and_damaged_entries(box, lab, root, tmp_path):
    leaf, issuer = through(authority())
    damaged = b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    box.write("/etc/roots.pem", damaged + root.pem + damaged.replace(b"AAAA", b"!") + issuer.pem)
    origins = serve(lab, tmp_path, [[leaf], [root.server(API)]])
    lab.boot(f"{GRANT}:*", rules=NO_DELETE)
    assert [lab.get(f"https://{API}:{port}/").status for port in origins] == [200, 200]


def test_a_wildcard_covers_a_label_with_an_underscore(box, lab, root, tmp_path):
    box.hosts("a_b.example.com", "c.a_b.example.com", "a_b.com")
    lab.tls_origin(tls=presenting(tmp_path, [root.server("*.example.com", "*.com")]))
    lab.boot("network:host:*", rules=[{"effect": "deny", "request": "DELETE *"}])
    assert lab.get("https://a_b.example.com/").status == 200
    for name in ("c.a_b.example.com", "a_b.com"):
        assert WRONG_NAME in lab.get(f"https://{name}/").text


def test_a_name_is_sent_as_sni_and_an_address_is_not(lab, root, tmp_path):
    context, sent = presenting(tmp_path, [root.server(API, Network.OUTSIDE)]), []
    context.sni_callback = lambda _connection, name, _context: sent.append(name)
    lab.tls_origin(tls=context)
    lab.boot("network:host:*", rules=[{"effect": "deny", "request": "DELETE *"}])
    assert [lab.tls(name).request("/").status for name in (API, Network.OUTSIDE)] == [200, 200]
    assert sent == [API, None]


def test_an_address_must_be_in_the_certificate_as_an_address(lab, root, tmp_path):
    as_text = x509.SubjectAlternativeName([x509.DNSName(Network.OUTSIDE)])
    lab.tls_origin(tls=presenting(tmp_path, [root.server(plain=[as_text])]))
    lab.boot("network:host:*", rules=[{"effect": "deny", "request": "DELETE *"}])
    assert WRONG_NAME in lab.tls(Network.OUTSIDE).request("/").text


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_failed_handshake_is_explained(box, lab, root, tmp_path):
    chain = [root.server(API, key=rsa_key(2048))]
    old, static = presenting(tmp_path, chain), presenting(tmp_path, chain)
    old.minimum_version, old.maximum_version = ssl.TLSVersion.TLSv1, ssl.TLSVersion.TLSv1_1
    static.maximum_version = ssl.TLSVersion.TLSv1_2
    static.set_ciphers("AES128-GCM-SHA256")
    lab.tls_origin(port=8401, tls=old)
    lab.tls_origin(port=8402, tls=static)
    outside = box.network.outside
    outside.serve(8403, lambda peer: peer.recv(9999) and peer.send(b"HTTP/1.1 400 What\r\n\r\n"))
    outside.serve(8404, lambda peer: peer.shutdown(1) or b"".join(peer.makefile("rb")))
    lab.boot(f"{GRANT}:*", rules=NO_DELETE)
    for port, cause in enumerate(
        ("neither TLS 1.2 nor 1.3", "ECDHE", "does not speak TLS", "closed the connection"), 8401
    ):
        reply = lab.tls(API, f"{API}:{port}").request("/")
        assert (reply.status, cause in reply.text) == (502, True), reply.text


def test_a_key_update_in_the_middle_of_a_reply_loses_nothing(box, lab, root, tmp_path):
    """openssl's server sends what it is given, except that a line "K" updates both sides' keys."""
    command = ["stdbuf", "-oL", "openssl", "s_server", "-4", "-tls1_3", "-naccept", "1"]
    command += ["-port", "443", "-cert", write_chain(tmp_path, [root.server(API)]), "-msg"]
    server = box.network.outside.within(lambda: Process(command, os.environ))
    try:
        server.until(lambda: "ACCEPT" in server.out, "its listener")
        client = lab.boot(GRANT, rules=NO_DELETE).tls().ask("/")
        server.until(lambda: "GET / " in server.out, "the request")
        server.send("HTTP/1.1 200 OK\r\nContent-Length: 11\r\n\r\nbefore")
        reply = client.head()
        assert reply.read(6) == b"before"
        server.send("K\n")
        server.until(lambda: "KeyUpdate" in server.out, "the update")
        server.send("after")
        assert reply.read() == b"after"
        client.ask("/next")
        server.until(lambda: "GET /next " in server.out, "a request under the new key")
    finally:
        server.close()


def test_bulk_data_passes_whole_in_both_directions(lab, root, tmp_path):
    """With a reader that starts late, so that writes are cut short."""
    body = os.urandom(20_000_000)
    origin = lab.tls_origin(
        lambda request: Reply(request.body), tls=presenting(tmp_path, [root.server(API)])
    )
    client = lab.boot(GRANT, rules=NO_DELETE).tls()
    client.ask("/", f"Content-Length: {len(body)}", method="POST").send(body)
    eventually(lambda: origin.requests, "the upload")
    assert client.head().read() == body
