"""Granting, asking, watching and reloading by way of `docker exec`."""

import pytest
from engine import LOCKED_DOWN, ON_DOCKER, folder_of

from harness import BINARY, eventually
from harness.mocks import Authority, Origin

pytestmark = ON_DOCKER

HOST = "network:host:example.org"
MANIFEST = """
name: app
version: 1.0.0
capabilities: ["network:host:example.com"]
sandbox: {credentials: {API_KEY: [example.com]}}
"""


@pytest.mark.parametrize("flags", [[], LOCKED_DOWN], ids=["root", "locked down"])
def test_the_operator_can_and_the_app_cannot(engine, other, tmp_path, flags):
    authority = Authority(tmp_path / "ca")
    origin = Origin(other.bind(443, "0.0.0.0"), tls=authority.server("example.com", "example.org"))
    app, secrets = folder_of(tmp_path / "app", 0), folder_of(tmp_path / "secrets", 0)
    (app / "berth.yml").write_text(MANIFEST)
    (secrets / "keys.env").write_text("API_KEY=sk-First0123456789\n")
    mounts = {
        BINARY: "/usr/local/bin/agent-init",
        app: "/app",
        secrets: "/secrets",
        authority.certificate: "/etc/ssl/certs/ca-certificates.crt",
    }
    flags = [*flags, *(f"--volume={source}:{target}:ro" for source, target in mounts.items())]
    flags += ["--workdir=/app", "--env=BERTH_SECRETS_FILE=/secrets/keys.env", engine.base]
    boot = ["agent-init", "--ask", "--hide", "/secrets", "--allow", other.grant, "sleep", "600"]
    container = engine.detach(*flags, *boot, network=other.beside)
    eventually(lambda: container.ask("--status").code == 0, "the boot")
    watch = container.spawn("agent-init", "--watch").wait_for("watching")

    def fetch(host):
        code = "import os, sys, urllib.request as web\n"
        code += "web.urlopen(web.Request(sys.argv[1], headers={'X-Key': os.environ['API_KEY']}))"
        return container.spawn("agent-init", "--exec", "python3", "-c", code, f"https://{host}/")

    for words in (("--grant", HOST), ("--revoke", HOST), ("--reload",), ("--watch",)):
        container.ask("--exec", "agent-init", *words).refused("only the operator", code=1)
    client = fetch("example.org")
    watch.wait_for(f"asks for {HOST} (question 1)")
    container.ask("--reject", "1").ok()
    assert "403" in client.finish().err
    container.ask("--grant", HOST).ok()
    fetch("example.org").finish().ok()
    container.ask("--revoke", HOST).ok()
    assert "needs approval" in container.ask("--why", HOST).out

    (secrets / "keys.env").write_text("API_KEY=sk-Second0123456789abcdef\n")
    container.ask("--reload").ok()
    fetch("example.com").finish().ok()
    assert origin.requests[-1].headers["X-Key"] == "sk-Second0123456789abcdef"
    watch.wait_for("allowed example.com:443")
