"""Each service does its work within its list of system calls, which differs by architecture."""

import contextlib
import re
from pathlib import Path

import pytest

from harness import MOCK_RANGE, SANITIZED
from harness.dns import NameServer
from harness.mocks import Authority, Origin

pytestmark = pytest.mark.skipif(SANITIZED, reason="sanitized services have no filter")

SERVICES = {"egress-broker", "context-bus", "port-relay"}
APP = """
python3 -Sc 'import socket; socket.create_server(("", 8080)).accept()[0].send(b"hello")' &
echo app-is-up
wait
curl -fsS http://api.example.com/
curl -fsS https://api.example.com/ -H "Authorization: Bearer $KEY"
agent-init --publish news '{}'
read -r line
"""


def greeting(network):
    try:
        return network.outside.connect(network.INSIDE, 8080).recv(100)
    except ConnectionResetError:
        return None


def test_no_call_of_a_working_service_is_refused(box, tmp_path):
    network, authority = box.network, Authority(tmp_path)
    Origin(network.outside.bind(80))
    secure = Origin(network.outside.bind(443), tls=authority.server("api.example.com"))
    NameServer(box, {"api.example.com": [network.OUTSIDE]})
    roots = box.write("/etc/roots.pem", authority.certificate.read_bytes())
    grants = ["network:host:api.example.com", "network:bind:8080", MOCK_RANGE]
    box.manifest(*grants, sandbox={"credentials": {"KEY": ["api.example.com"]}})

    strace = ["strace", "--follow-forks", "--decode-pids=comm", "--failed-only", "-o", "/trace"]
    command = [*strace, "agent-init", "sh", "-ec", APP]
    env = {"KEY": "the-real-key-0123456789", "SSL_CERT_FILE": roots}
    container = box.start_plain(*command, env=env, privileged=True).wait_for("app-is-up")
    assert container.until(lambda: greeting(network), "the app's greeting") == b"hello"
    container.until(lambda: secure.requests, "the request over TLS")
    statuses = Path(f"/proc/{container.pid}/root/proc").glob("[0-9]*/status")
    filtered = set()
    for status in statuses:
        with contextlib.suppress(OSError):  # One of the app's commands has ended.
            filtered.update(re.findall(r"(?s)^Name:\t(\S+).*\nSeccomp:\t2", status.read_text()))
    assert SERVICES <= filtered
    assert container.finish("\n").ok().out.count("hello from api.example.com") == 2
    assert secure.requests[0].headers["Authorization"] == f"Bearer {env['KEY']}"

    # Each proves that it cannot become root again, which shows that the trace sees them all.
    refused = re.findall(r"^\d+<(.*?)> +(.*\)) += -1 EPERM ", box.read("/trace"), re.MULTILINE)
    assert {each for each in refused if each[0] in SERVICES} == {(s, "setuid(0)") for s in SERVICES}
