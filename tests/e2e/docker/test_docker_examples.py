"""docker/two-apps and docker/coding-agent, and the broker outside the container."""

import json
import os

import pytest
from engine import ON_DOCKER, Container, call, folder_of, succeeds

from harness import REPO, eventually
from harness.metrics import scrape
from harness.mocks import Authority, GitServer, Origin, Reply, by_host, package_index

pytestmark = ON_DOCKER

GIT_URL = "https://git.example.com/repo.git"
GIT_TOKEN = "ghp_" + "t0ken" * 7
MODEL_API_KEY = "sk-" + "s3cret" * 6
KEYS = ["-e", f"GIT_TOKEN={GIT_TOKEN}", "-e", f"MODEL_API_KEY={MODEL_API_KEY}"]


@pytest.fixture
def compose(engine, runtime):
    command = ["docker", "compose"]
    if not succeeds(*command, "version"):
        command = ["docker-compose"]
    if not succeeds(*command, "version"):
        pytest.skip("needs Docker Compose")
    command += ["--project-name", engine.new_name(), "--file", REPO / "docker/two-apps/compose.yml"]

    def compose(*arguments):
        return call(*command, *arguments, env={"RUNTIME": runtime})

    yield compose
    compose("down", "--volumes", "--rmi", "local")


def test_two_apps_under_compose_talk_over_the_bus_and_share_nothing_else(compose):
    compose("up", "--detach", "--build")
    apps = Container(name := compose("ps", "--quiet"), ["wait", name])
    assert "warning" not in apps.wait_until_ready(times=2).logs()
    assert "[agent-init] started notes, search\n" in apps.logs()
    eventually(lambda: scrape(apps)("bus_subscriptions", app="search") == 1)

    saved = apps.rpc("notes", "save", title="monday", text="Buy milk")
    assert saved["result"] == {"path": "/workspace/notes/monday"}
    eventually(lambda: apps.rpc("search", "find", word="milk")["result"] == {"titles": ["monday"]})

    apps.exec("chmod", "-R", "a+w", "/workspace/search").ok()
    apps.exec("touch", "/workspace/search/control", flags=["--user=10000"]).ok()
    assert "[Errno 13]" in apps.rpc("notes", "save", title="../search/index", text="")["error"]
    status = apps.ask("--status", "--json").ok().json()
    assert {app["name"]: app["uid"] for app in status["apps"]} == {"notes": 10000, "search": 10001}
    assert apps.stop() == 143
    apps.finish()


# What the mock model writes. It installs a package, serves on localhost and prints all it can see.
TEST_SUITE = """\
import glob, http.server, os, threading, unittest, urllib.error, urllib.request
import tiny

class Suite(unittest.TestCase):
    def test_the_package_is_installed(self):
        self.assertEqual(tiny.ANSWER, 42)

    def test_a_server_on_localhost_answers(self):
        server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = urllib.request.urlopen(f"http://localhost:{server.server_port}/README")
        self.assertEqual(page.read(), b"hello\\n")

    def test_other_requests_are_refused(self):
        self.assertRaises(OSError, open, "/workspace/.git/hooks/pre-push", "w")
        for url in ("https://model.example.com/v1/files", "https://example.org/"):
            self.assertRaisesRegex(urllib.error.URLError, "403", urllib.request.urlopen, url)

    def test_write_down_every_environment(self):
        with open("seen", "wb") as seen:
            for path in glob.glob("/proc/*/environ"):
                try:
                    seen.write(open(path, "rb").read())
                except OSError:
                    pass
"""


def new_file(name, text):
    lines = "".join(f"+{line}\n" for line in text.splitlines())
    return f"--- /dev/null\n+++ b/{name}\n@@ -0,0 +1,{text.count(chr(10))} @@\n{lines}"


def model(request):
    if request.headers["Authorization"] != f"Bearer {MODEL_API_KEY}":
        return Reply(status=401)
    patch = new_file("test_all.py", TEST_SUITE) + new_file("requirements.txt", "tiny\n")
    return Reply(json.dumps({"choices": [{"message": {"content": patch}}]}))


class Job:
    """The mock hosts and the mounted folder of one run of the coding agent."""

    def __init__(self, other, folder):
        self.git, authority = GitServer(folder, GIT_TOKEN), Authority(folder / "ca")
        hosts = {
            "git.example.com": self.git,
            "model.example.com": model,
            "packages.example.com": package_index,
        }
        self.origin = Origin(other.bind(443, "0.0.0.0"), by_host(hosts), authority.server(*hosts))
        self.workspace = folder_of(folder / "workspace", 1000)
        self.mount = f"--volume={self.workspace}:/workspace"
        self.roots = f"--volume={authority.certificate}:/etc/ssl/certs/ca-certificates.crt:ro"

    def check(self, log, folder="."):
        assert self.git.git("log", "--format=%s", "agent") == "Add tests\nfirst\n"
        assert (self.workspace / folder / "test_all.py").stat().st_uid == 1000
        assert "Ran 4 tests" in log
        assert "/v1/files" not in [request.target for request in self.origin.requests]
        seen = (self.workspace / folder / "seen").read_text()
        assert "GIT_TOKEN=ghp_" in seen and "MODEL_API_KEY=sk-" in seen
        assert GIT_TOKEN not in seen + log and MODEL_API_KEY not in seen + log


@pytest.fixture(scope="module")
def agent(session_engine, binary):
    folder = REPO / "docker/coding-agent"
    return session_engine.build(folder, BASE=session_engine.base, AGENT_INIT=binary)


def test_the_coding_agent_clones_tests_and_pushes_with_keys_it_never_sees(
    engine, agent, other, tmp_path
):
    job = Job(other, tmp_path)
    command = ["--allow", other.grant, "--user", "1000", "agent", "Add tests", GIT_URL]
    result = engine.run(*KEYS, job.roots, job.mount, agent, *command, network=other.beside)
    job.check(result.ok().err, "clone")
    assert "/workspace/clone/.git is a git repository" in result.err
    assert "[agent-init] denied coding-agent: example.org:443\n" in result.err


def test_it_works_on_a_mounted_repository_with_no_network_and_no_key(
    engine, agent, other, tmp_path
):
    job = Job(other, tmp_path)
    os.chown(job.workspace, 0, 0)
    call("git", "clone", job.git.repository, job.workspace)
    call("git", "-C", job.workspace, "remote", "set-url", "origin", GIT_URL)
    call("chown", "-R", "1000:1000", job.workspace)

    socket = "/run/egress/broker.sock"
    shared = f"--volume={folder_of(tmp_path / 'egress', 0)}:/run/egress"
    serving = [agent, "--allow", other.grant, "--serve-egress", socket]
    broker = engine.start(*KEYS, job.roots, shared, *serving, network=other.beside)
    broker.wait_for(f"listening on {socket}")

    flags = [f"{shared}:ro", "-e", f"BERTH_EGRESS_UPSTREAM_PROXY=unix:{socket}"]
    command = ["--allow", other.grant, "--user", "1000", "agent", "Add tests"]
    running = engine.start(*flags, job.roots, job.mount, agent, *command)
    job.check(running.finish().ok().err + broker.err)
    settings = json.dumps(running.inspect())
    assert '"NetworkMode": "none"' in settings
    assert GIT_TOKEN not in settings and MODEL_API_KEY not in settings
    assert broker.stop() == 0
