"""The pages of the manual whose commands need an engine. See ../test_manual.py."""

import os

import pytest
from engine import BUILD_PATIENCE, ON_DOCKER, call, folder_of

from harness import REPO
from harness.manual import API_KEY, ON_DOCKER_PAGES, Reader, serve_the_web
from harness.mocks import Authority
from harness.process import Process

pytestmark = ON_DOCKER

# A reader takes longer to type than the app does to subscribe.
AWAIT_SEARCH = (
    "for try in $(seq 300); do docker exec apps agent-init --metrics 2>&1 |"
    """ grep -q 'bus_subscriptions{app="search"} 1' && break; sleep 0.2; done"""
)


@pytest.mark.parametrize("page", ON_DOCKER_PAGES)
def test_on_docker(engine, binary, runtime, app, other, tmp_path, page):
    serve_the_web(other.bind(3128, "0.0.0.0"), Authority(tmp_path / "authority"))
    (tmp_path / "docker").symlink_to(REPO / "docker")
    call("git", "init", folder_of(tmp_path / "project", 0))
    call("chown", "-R", "1000:1000", tmp_path / "project")
    run = ["docker run --pull never --label", engine.label, *other.beside]
    run += [f"-e BERTH_EGRESS_UPSTREAM_PROXY=http://{other.address}:3128"]
    typed = {
        r"""echo '{"id":"1","export":"save""": rf"{AWAIT_SEARCH}; \g<0>",
        "docker run": " ".join(run),
        "docker build": f"docker build --force-rm --network none --build-arg RUNTIME={runtime}",
        r"(?<=FROM )python:\S+": engine.base,
        r"(?<=--from=)agent-init": binary,
        r"\bberth-app\b": app,
        r"(?<= )(my-agent|two-apps|apps)\b": rf"{engine.new_name()}-\1",
    }
    bash = Process(["bash"], os.environ | {"OPENAI_API_KEY": API_KEY}, cwd=tmp_path, umask=0o022)
    try:
        Reader(bash, typed, patience=BUILD_PATIENCE).follow(page, repeated=["--rpc"])
    finally:
        bash.finish()
