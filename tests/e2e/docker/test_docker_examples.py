"""docker/two-apps and docker/coding-agent, and the broker outside the container."""

import json
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from engine import BASE, ON_DOCKER, Container, call, folder_of

from harness import REPO, eventually
from harness.mocks import Authority, GitServer, Origin, Reply, by_host, package_index

pytestmark = ON_DOCKER

GIT_TOKEN = "ghp_" + "t0ken" * 7
MODEL_API_KEY = "sk-" + "s3cret" * 6


@pytest.fixture
def compose(engine, images):
    has_plugin = (
        subprocess.run(["docker", "compose", "version"], capture_output=True).returncode == 0
    )
    if not has_plugin and not shutil.which("docker-compose"):
        pytest.skip("needs Docker Compose")
    command = ["docker", "compose"] if has_plugin else ["docker-compose"]
    command += ["--project-name", engine.new_name(), "--file", REPO / "docker/two-apps/compose.yml"]

    def compose(*arguments):
        return call(*command, *arguments, env={"RUNTIME": images["runtime"]})

    yield compose
    compose("down", "--volumes", "--rmi", "local")


def test_two_apps_under_compose_talk_over_the_bus_and_share_nothing_else(compose):
    compose("up", "--detach", "--build")
    apps = Container(name := compose("ps", "--quiet"), ["wait", name])
    eventually(lambda: apps.logs().count('" ready') == 2)
    assert "warning" not in apps.logs()

    saved = apps.rpc("notes", "save", title="monday", text="Buy milk")
    assert saved["result"] == {"path": "/workspace/notes/monday"}
    eventually(lambda: apps.rpc("search", "find", word="milk")["result"] == {"titles": ["monday"]})

    apps.exec("chmod", "-R", "a+w", "/workspace/search").ok()
    apps.exec("touch", "/workspace/search/control", flags=["--user=10000"]).ok()
    assert "[Errno 13]" in apps.rpc("notes", "save", title="../search/index", text="")["error"]
    status = apps.ask("--status", "--json").ok().json()
    assert [(app["name"], app["uid"]) for app in status["apps"]] == [
        ("notes", 10000),
        ("search", 10001),
    ]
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


@dataclass
class Job:
    """The mock hosts and the mounted folder of one run of the coding agent."""

    git: GitServer
    origin: Origin
    workspace: Path
    with_keys: list

    def check(self, log):
        assert self.git.git("log", "--format=%s", "agent") == "Add tests\nfirst\n"
        assert (self.workspace / "test_all.py").stat().st_uid == 1000
        assert "Ran 4 tests" in log
        assert "/v1/files" not in [request.target for request in self.origin.requests]
        seen = (self.workspace / "seen").read_text()
        assert "GIT_TOKEN=ghp_" in seen and "MODEL_API_KEY=sk-" in seen
        assert GIT_TOKEN not in seen + log and MODEL_API_KEY not in seen + log


@pytest.fixture
def job(other, tmp_path):
    authority, git = Authority(tmp_path / "ca"), GitServer(tmp_path, GIT_TOKEN)
    hosts = {
        "git.example.com": git,
        "model.example.com": model,
        "packages.example.com": package_index,
    }
    origin = Origin(other.bind(443, "0.0.0.0"), by_host(hosts), tls=authority.server(*hosts))
    flags = ["-e", f"GIT_TOKEN={GIT_TOKEN}", "-e", f"MODEL_API_KEY={MODEL_API_KEY}"]
    flags += trusting(authority)
    job = Job(git, origin, folder_of(tmp_path / "workspace", 1000), flags)
    job.authority = authority
    return job


def trusting(authority):
    return ["-v", f"{authority.certificate}:/etc/ssl/certs/ca-certificates.crt:ro"]


@pytest.fixture(scope="module")
def agent(whole_run, images):
    return whole_run.build(REPO / "docker/coding-agent", BASE=BASE, AGENT_INIT=images["binary"])


def test_the_coding_agent_clones_tests_and_pushes_with_keys_it_never_sees(
    engine, agent, other, job
):
    flags = [*job.with_keys, f"--volume={job.workspace}:/workspace"]
    command = ["agent", "Add tests", "https://git.example.com/repo.git"]
    options = ["--user", "1000", "--allow", other.grant]
    job.check(engine.run(*flags, agent, *options, *command, network=other.beside).ok().err)


def test_it_works_on_a_mounted_repository_with_no_network_and_no_key(
    engine, agent, other, job, tmp_path
):
    call("git", "clone", job.git.repository, tmp_path / "clone")
    call(
        "git",
        "-C",
        tmp_path / "clone",
        "remote",
        "set-url",
        "origin",
        "https://git.example.com/repo.git",
    )
    (tmp_path / "clone").replace(job.workspace)
    call("chown", "-R", "1000:1000", job.workspace)

    socket = "/run/egress/broker.sock"
    shared = f"--volume={folder_of(tmp_path / 'egress', 0)}:/run/egress"
    serving = [agent, "--allow", other.grant, "--serve-egress", socket]
    broker = engine.start(*job.with_keys, shared, *serving, network=other.beside)
    broker.wait_for(f"listening on {socket}")

    flags = [f"{shared}:ro", "-e", f"BERTH_EGRESS_UPSTREAM_PROXY=unix:{socket}"]
    flags += [f"--volume={job.workspace}:/workspace", *trusting(job.authority)]
    running = engine.start(
        *flags, agent, "--user", "1000", "--allow", other.grant, "agent", "Add tests"
    )
    job.check(running.finish().ok().err + broker.err)
    settings = json.dumps(running.inspect())
    assert '"NetworkMode": "none"' in settings
    assert GIT_TOKEN not in settings and MODEL_API_KEY not in settings
    assert broker.stop() == 0
