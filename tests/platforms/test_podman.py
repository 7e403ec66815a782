"""The example image under Podman, as root and rootless."""

import json

import pytest
from node import MOCK

from harness import eventually

IMAGE = "localhost/berth-app:1"
REACH = [f"--add-host=example.com:{MOCK}", IMAGE, f"--allow=network:private:{MOCK}"]


class Podman:
    def __init__(self, node, rootless):
        self.node, self.rootless = node, rootless

    def __call__(self, *arguments, **options):
        return self.node.run("podman", *arguments, rootless=self.rootless, **options)

    def run(self, *arguments):
        return self("run", "--rm", *arguments)

    def rpc(self, name, export, **arguments):
        request = json.dumps({"id": "1", "export": export, "input": arguments}) + "\n"
        return self("exec", "-i", name, "agent-init", "--rpc", "example", input=request).ok().json()


@pytest.fixture(scope="module", params=[False, True], ids=["root", "rootless"])
def podman(node, request):
    podman = Podman(node, request.param)
    podman("load", "--input", "/images/berth-app.tar").ok()
    yield podman
    podman("rm", "--all", "--force", "--time=0").ok()


def test_the_doctor_is_content(podman):
    assert podman.run(IMAGE, "--doctor", "--json").ok().json()["ok"]


def test_the_example_app_from_start_to_stop(podman):
    name = podman("run", "--detach", *REACH).ok().out.strip()
    eventually(lambda: '" ready' in podman("logs", name).err, "the app's start")
    assert "result" in podman.rpc(name, "write_file", path="/workspace/a", text="hello")
    assert "Errno 13" in podman.rpc(name, "write_file", path="/tmp/a", text="")["error"]
    fetched = podman.rpc(name, "fetch", url="http://example.com/")
    assert fetched["result"]["body"] == "hello from example.com\n"
    assert "403" in podman.rpc(name, "fetch", url="http://example.org/")["error"]
    podman("stop", "--time=50", name).ok()
    assert podman("wait", name).ok().out == "143\n"


def test_a_client_with_no_proxy_setting(podman):
    code = "import urllib.request as r; print(r.urlopen('http://example.com/').read())"
    assert "hello from" in podman.run(*REACH, "env", "-i", "python3", "-c", code).ok().out


def test_a_published_port(podman):
    port = 8001 + podman.rootless
    server = [IMAGE, "--allow=network:bind:8000", "python3", "-um", "http.server", "8000"]
    name = podman("run", "--detach", f"--publish={port}:8000", *server).ok().out.strip()
    eventually(lambda: "Serving" in podman("logs", name).out, "the server's start")
    assert "name: example" in podman.node.run("curl", "-sS", f"10.99.1.2:{port}/berth.yml").ok().out


def test_a_rootless_users_own_folder(podman):
    if not podman.rootless:
        pytest.skip("root's mounts keep their owners")
    podman.node.run("mkdir", "-p", "/home/user/project", rootless=True).ok()
    write = ["--volume=/home/user/project:/workspace", IMAGE, "touch", "/workspace/a"]
    refused = podman.run(*write).refused("keep-id", code=1)
    assert "chown it to" not in refused.err
    podman.run("--userns=keep-id", *write).ok()
    podman.run("--user=0", "--userns=keep-id:uid=10000,gid=10000", *write).ok()


def test_with_one_mapped_uid_the_refusal_gives_that_cause(podman):
    single = ["--uidmap=0:0:1", "--gidmap=0:0:1", IMAGE]
    podman.run(*single, "true").refused("maps no other uid")
    assert "maps no other uid" in podman.run(*single, "--doctor").out
    podman.run(*single, "--best-effort", "true").ok()


def test_under_gvisor_nothing_is_claimed_and_best_effort_runs(podman):
    if podman.rootless:
        pytest.skip("gVisor is tried as root")
    flags = ["--runtime=runsc", "--runtime-flag=ignore-cgroups", "--runtime-flag=network=host"]
    code = "import urllib.request as r; print(r.urlopen('http://example.com/').read())"
    podman(*flags, "run", "--rm", *REACH, "true").refused("broker-only is not held")
    result = podman(*flags, "run", "--rm", *REACH, "--best-effort", "python3", "-c", code).ok()
    assert "hello from" in result.out and "broker-only is not held" in result.err
