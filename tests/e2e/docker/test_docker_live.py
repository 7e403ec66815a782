"""Operating a running container by way of `docker exec`, and that its app can do none of it."""

import json
import os

import pytest
from engine import LOCKED_DOWN, ON_DOCKER, call, folder_of

from harness import BINARY, eventually
from harness.mcp import CLIENT
from harness.metrics import scrape
from harness.mocks import Authority, Origin
from harness.process import Process
from harness.terminal import Terminal
from harness.tools import installed

pytestmark = ON_DOCKER

HOST = "network:host:example.org"
FIRST, SECOND = "sk-First0123456789", "sk-Second0123456789abcdef"
MANIFEST = """
name: app
version: 1.0.0
capabilities: ["network:host:example.com"]
sandbox: {credentials: {API_KEY: [example.com]}}
"""
FETCH = """
import os, sys, urllib.request as web
web.urlopen(web.Request(sys.argv[1], headers={'X-Key': os.environ['API_KEY']}))
"""
OPERATORS = [("--grant", HOST), ("--revoke", HOST), ("--approve", "1"), ("--reject", "1")]
OPERATORS += [("--pending",), ("--reload",), ("--watch",), ("--metrics",), ("--exec", "true")]


class Site:
    """Two hosts on the internal network, and the mounts of an app with a key for one."""

    def __init__(self, other, folder):
        authority = Authority(folder / "ca")
        tls = authority.server("example.com", "example.org")
        self.origin = Origin(other.bind(443, "0.0.0.0"), tls=tls)
        app, self.secrets = folder_of(folder / "app", 0), folder_of(folder / "secrets", 0)
        (app / "berth.yml").write_text(MANIFEST)
        self.publish(FIRST)
        (self.secrets / "keys.env").symlink_to("..data/keys.env")
        mounts = {
            BINARY: "/usr/local/bin/agent-init",
            app: "/app",
            authority.certificate: "/etc/ssl/certs/ca-certificates.crt",
        }
        self.flags = [f"--volume={source}:{target}:ro" for source, target in mounts.items()]
        self.flags += ["--workdir=/app"]
        self.keyed = [f"--volume={self.secrets}:/secrets:ro"]
        self.keyed += ["--env=BERTH_SECRETS_FILE=/secrets/keys.env"]

    def publish(self, key):
        """As the kubelet does: a new folder, and then one link replaced."""
        (folder_of(self.secrets / f"..{key}", 0) / "keys.env").write_text(f"API_KEY={key}\n")
        (self.secrets / "..new").symlink_to(f"..{key}")
        (self.secrets / "..new").rename(self.secrets / "..data")

    @property
    def last_key(self):
        return self.origin.requests[-1].headers["X-Key"]


@pytest.fixture
def site(other, tmp_path):
    return Site(other, tmp_path)


def booted(container):
    eventually(lambda: container.ask("--status").code == 0, "the boot")
    return container


def fetch(container, host, *before):
    return container.spawn(
        "agent-init", "--exec", *before, "python3", "-c", FETCH, f"https://{host}/"
    )


def assert_the_app_cannot(container):
    script = "".join(f"agent-init {' '.join(words)}; " for words in OPERATORS)
    result = container.ask("--exec", "sh", "-c", script)
    assert (result.err.count("only the operator"), result.out) == (len(OPERATORS), "")


@pytest.mark.parametrize("flags", [[], LOCKED_DOWN], ids=["root", "locked down"])
def test_the_operator_can_and_the_app_cannot(engine, other, site, flags):
    boot = ["agent-init", "--ask", "--log-format=text", "--hide=/secrets", "--allow", other.grant]
    flags = [*flags, *site.flags, *site.keyed, engine.base]
    container = booted(engine.detach(*flags, *boot, "sleep", "600", network=other.beside))
    watch = container.spawn("agent-init", "--watch").wait_for("watching")

    client = fetch(container, "example.org")
    watch.wait_for(f"asks for {HOST} (question 1)")
    assert_the_app_cannot(container)
    container.ask("--reject", "1").ok()
    assert "403" in client.finish().err

    client = fetch(container, "example.org", "env", "no_proxy=*")
    watch.wait_for("(question 2)")
    container.ask("--grant", HOST, "--for", "1h").ok()
    client.finish().ok()
    (broker,) = (
        each["pid"]
        for each in container.ask("--status", "--json").json()["services"]
        if each["name"] == "egress-broker"
    )
    container.exec("sh", "-c", f"kill -KILL {broker}").ok()
    eventually(lambda: "egress-broker exited" in container.logs())
    fetch(container, "example.org").finish().ok()
    container.ask("--revoke", HOST).ok()
    assert "needs approval" in container.ask("--why", HOST).out

    site.publish(SECOND)
    container.ask("--reload").ok()
    fetch(container, "example.com").finish().ok()
    assert site.last_key == SECOND
    watch.wait_for("allowed example.com:443")

    metrics = scrape(container)
    hosts = [
        metrics("broker_decisions_total", app="app", subject="host", decision=each)
        for each in ("allowed", "denied")
    ]
    assert hosts == [3, 1] and metrics("questions_total", app="app") == 2
    assert metrics("service_restarts_total", service="egress-broker", kind="helper") == 1
    assert (
        metrics("app_memory_bytes", app="app") > 0 < metrics("broker_sent_bytes_total", app="app")
    )

    container.stop()
    log = container.logs()
    assert '{"' not in log and FIRST not in log and SECOND not in log
    for line in (
        "started app",
        f"question app: {HOST}; answer with --approve 1 or --reject 1",
        f"rejected app: {HOST}",
        f"granted app: {HOST} for 1h",
        f"revoked app: {HOST}",
        "reloaded API_KEY of app",
        "exited app: status 143",
    ):
        assert f"[agent-init] {line}\n" in log


def test_on_a_terminal_the_log_has_colour_and_watch_takes_answers(engine, other, site):
    boot = ["agent-init", "--ask", "--log-format=text", "--hide=/secrets", "--allow", other.grant]
    flags = ["--tty", *site.flags, *site.keyed, engine.base]
    container = booted(engine.detach(*flags, *boot, "sleep", "600", network=other.beside))
    terminal = Terminal().resize(24, 200)
    watch = container.spawn("agent-init", "--watch", flags=["--tty"], **terminal.stdio)
    terminal.expect("watching")
    client = fetch(container, "example.org")
    terminal.expect(f"Let app have {HOST}").type("always\r")
    client.finish().ok()
    terminal.expect(f"granted {HOST}").type("\x03").expect(f'- "{HOST}"')
    watch.wait().ok()
    terminal.close()
    container.ask("--why", HOST).ok()
    assert f"\033[32mgranted\033[0m app: {HOST}" in container.logs()


def test_a_broker_in_another_container_is_operated_there(engine, other, site, tmp_path):
    socket = "/run/egress/broker.sock"
    shared = f"--volume={folder_of(tmp_path / 'egress', 0)}:/run/egress"
    command = [engine.base, "agent-init", "--allow", other.grant]
    serving = [shared, *site.flags, *site.keyed, *command, "--serve-egress", socket]
    broker = engine.start(*serving, network=other.beside).wait_for("listening")
    remote = [f"{shared}:ro", f"--env=BERTH_EGRESS_UPSTREAM_PROXY=unix:{socket}", *site.flags]
    container = booted(engine.detach(*remote, *command, "sleep", "600"))

    assert_the_app_cannot(container)
    assert "403" in fetch(container, "example.org").finish().err
    broker.ask("--grant", HOST).ok()
    fetch(container, "example.org").finish().ok()
    assert "--grant" in container.ask("--exec", "agent-init", "--why", HOST).ok().out
    site.publish(SECOND)
    broker.ask("--reload").ok()
    fetch(container, "example.com").finish().ok()
    assert site.last_key == SECOND
    assert scrape(broker)("broker_received_bytes_total", app="app") > 0


def test_a_contained_command_gets_a_stand_in_and_only_its_manifests_hosts(engine, other, site):
    flags = [*LOCKED_DOWN, *site.flags, f"--env=API_KEY={FIRST}", engine.base]
    contained = ["agent-init", "--containment", "read-only", "--manifest", "/app/berth.yml"]
    script = """
        python3 -c "$0" https://example.com/
        cat /proc/*/environ
        no_proxy='*' python3 -c "$0" https://example.org/
    """

    def run(*more):
        command = [*contained, "--allow", other.grant, *more, "sh", "-c", script, FETCH]
        return engine.run(*flags, *command, network=other.beside)

    result = run()
    assert result.code and [each.headers["X-Key"] for each in site.origin.requests] == [FIRST]
    assert "API_KEY=sk-" in result.out and FIRST not in result.out + result.err
    run("--allow", HOST).ok()
    assert site.origin.requests[-1].headers["Host"] == "example.org" and site.last_key != FIRST


def test_exec_takes_a_folder_variables_and_a_limit(engine, app):
    container = engine.detach(app).wait_until_ready()
    given = ("--exec", "--cwd", "/workspace", "--env", "WORD=yes")
    assert container.ask(*given, "sh", "-c", "echo $WORD $PWD").ok().out == "yes /workspace\n"
    container.ask("--exec", "--cwd", "/root", "true").refused("cannot enter /root")
    hold = (
        "python3",
        "-Sc",
        "import sys, time; held = b'x' * (96 << 20); time.sleep(int(sys.argv[1]))",
    )
    container.ask("--exec", "--memory=256m", *hold, "0").ok()
    nested = ("agent-init", "--containment", "read-only", "--memory=1g")
    container.ask("--exec", "--memory=48m", *nested, *hold, "600").refused("48 MiB", code=137)


@pytest.mark.tools
@pytest.mark.parametrize("is_sandboxed", [True, False])
def test_an_mcp_server_in_a_container_writes_only_in_its_grant(engine, tmp_path, is_sandboxed):
    venv, app = installed("python/mcp"), folder_of(tmp_path / "app", 0)
    (app / "berth.yml").write_text(
        "{name: git, version: 1.0.0, capabilities: ['filesystem:write:/workspace/project']}"
    )
    workspace, names = folder_of(tmp_path / "workspace", 0), ("project", "other")
    for name in names:
        call("git", "init", "-q", workspace / name)
        author = ("-c", "user.name=a", "-c", "user.email=a@example.com")
        call("git", "-C", workspace / name, *author, "commit", "-q", "--allow-empty", "-m", "one")
    call("chown", "-R", "1000:1000", workspace)

    mounts = {BINARY: "/agent-init:ro", app: "/app:ro", venv: "/venv:ro", workspace: "/workspace"}
    arguments = ["run", "-i", "--rm", "--network=none", "--label", engine.label, "--user=1000"]
    arguments += [f"--volume={source}:{target}" for source, target in mounts.items()]
    arguments += ["--workdir=/app", engine.base, *(["/agent-init", "--"] if is_sandboxed else [])]
    arguments += ["/venv/bin/python3", "-m", "mcp_server_git"]
    server = json.dumps({"command": "docker", "args": arguments, "env": dict(os.environ)})
    repositories = [f"/workspace/{name}" for name in names]
    client = Process([f"{venv}/bin/python3", "-c", CLIENT, server, *repositories], os.environ)
    assert client.finish().ok().out.split() == ["False", str(is_sandboxed)]
    made = [(workspace / name / ".git/refs/heads/made").exists() for name in names]
    assert made == [True, not is_sandboxed]
