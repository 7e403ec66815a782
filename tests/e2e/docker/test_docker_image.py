"""docker/Dockerfile, and the example app in it."""

import json
import shutil
import tarfile

import pytest
from engine import ON_DOCKER, docker

from harness import BINARY, REPO
from harness.mocks import Origin

pytestmark = ON_DOCKER


@pytest.fixture(params=["0.2.1", "newest"])
def app_of_each_sdk(request, engine, app):
    is_default = request.param == "0.2.1"
    image = app if is_default else engine.build_target("app", SDK="berthos-sdk")
    code = "import importlib.metadata as m; print(m.version('berthos-sdk'))"
    version = engine.run("--entrypoint=python3", image, "-c", code).ok().out
    assert (version == "0.2.1\n") == is_default
    return image


def test_docker_run_boots_the_sdk_and_holds_the_app_to_its_manifest(engine, app_of_each_sdk, other):
    origin = Origin(other.bind(80, "0.0.0.0"))
    running = engine.start("-i", app_of_each_sdk, "--allow", other.grant, network=other.beside)

    assert running.call("write_file", path="/workspace/a", text="hello")["result"] == {"bytes": 5}
    assert "[Errno 13]" in running.call("write_file", path="/var/tmp/a", text="hello")["error"]
    running.exec("touch", "/var/tmp/a", flags=["--user=10000"]).ok()

    running.call("publish", text="hello")
    assert running.call("receive")["result"] == {"text": "hello"}
    assert running.ask("--status", "--json").json()["bus"]["delivered"] > 0

    page = running.call("fetch", url="http://example.com/")["result"]
    assert page == {"status": 200, "body": "hello from example.com\n"}
    assert "403" in running.call("fetch", url="http://example.org/")["error"]
    assert [request.headers["Host"] for request in origin.requests] == ["example.com"]
    fetch = "import urllib.request; urllib.request.urlopen('http://example.org/')"
    running.exec("python3", "-c", fetch).ok()

    assert running.exec("readlink", "/proc/1/exe").out == "/usr/local/bin/agent-init\n"
    assert running.stop() == 143


def test_the_image_needs_no_argument_and_ends_with_its_input(engine, app):
    running = engine.start("-i", app)
    assert running.call("write_file", path="/workspace/a", text="hi")["result"] == {"bytes": 2}
    result = running.finish().ok()
    assert result.out.count("\n") == 1
    assert "warning" not in result.err
    own = [line for line in result.err.splitlines() if line.startswith("[agent-init]")]
    assert own == ["[agent-init] started example", "[agent-init] exited example: status 0"]
    result = engine.run(app, "--log-format=berth", "true").ok()
    assert result.events("app_uid_applied")[0]["uid"] == 10000


def test_a_bad_manifest_fails_the_build(engine, runtime, tmp_path):
    context = tmp_path / "context"
    for name in ("docker", "scripts"):
        shutil.copytree(REPO / name, context / name)
    (context / "build").mkdir()
    shutil.copy(BINARY, context / "build")
    manifest = context / "docker/example/berth.yml"
    manifest.write_text(manifest.read_text().replace("write:/workspace", "write:/etc"))

    result = engine.try_target("app", repo=context)
    assert result.code != 0
    assert "berth.yml:7: capabilities.0" in result.out + result.err


def test_the_binary_target_holds_one_file(binary, tmp_path):
    docker("save", "--output", tmp_path / "image.tar", binary)
    with tarfile.open(tmp_path / "image.tar") as image:
        (name,) = json.load(image.extractfile("manifest.json"))[0]["Layers"]
        layer = tarfile.open(fileobj=image.extractfile(name))
        files = {each.name: layer.extractfile(each).read() for each in layer if each.isfile()}
    assert files == {"usr/local/bin/agent-init": BINARY.read_bytes()}
