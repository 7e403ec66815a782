"""--serve-egress: the broker and the key on a host, and a container with only loopback."""

import pytest

from harness import MOCK_RANGE, Box
from harness.broker import API, DENIED, GITHUB, GRANT

KEY = "sk-RealValueThatStaysOnTheHost"
SOCKET = "/run/egress/broker.sock"
KEYED = {"credentials": {"API_KEY": [API]}}


@pytest.fixture
def container(box):
    (box.root.parent / "container").mkdir()
    container = Box(box.root.parent / "container")
    container.binds.append(f"{box.path(box.mkdir('/run/egress', owner=1000))}:/run/egress")
    container.env["BERTH_EGRESS_UPSTREAM_PROXY"] = f"unix:{SOCKET}"
    yield container
    container.close()


def serve(box, container, *capabilities, user=0, **sandbox):
    for each in (box, container):
        each.manifest(*capabilities, MOCK_RANGE, sandbox=sandbox)
    return box.start("--serve-egress", SOCKET, env={"API_KEY": KEY}, user=user).wait_for(
        "listening"
    )


@pytest.mark.parametrize("user", [0, 1000])
def test_an_app_with_no_network_calls_an_api_with_a_key_that_never_entered(
    box, lab, container, user
):
    origin = lab.tls_origin()
    host = serve(box, container, GRANT, user=user, **KEYED)
    result = container.sh(f"""
        cat /proc/net/dev
        curl -sSf -H "X-Key: $API_KEY" https://{API}/
        curl -sS http://{DENIED}/
        env; curl -sS --noproxy '*' $HTTP_PROXY/agent-init/boot
    """).ok()
    assert f"hello from {API}" in result.out and f"{DENIED} is not granted" in result.out
    assert origin.requests[0].headers["X-Key"] == KEY
    assert "eth0" not in result.out and "API_KEY=sk-" in result.out
    assert KEY not in result.out + result.err and "PRIVATE KEY" not in result.out
    assert [event["host"] for event in host.stop().events("navigate_denied")] == [DENIED]
    assert not box.path(SOCKET).exists()


def test_github_is_judged_on_the_host_and_nobody_can_be_asked(box, lab, container):
    lab.tls_origin()
    serve(box, container, "github:read:user", GRANT, rules=[{"effect": "ask", "host": API}])
    result = container.sh(f"""
        curl -sS -x $BERTH_GITHUB_API_PROXY https://{GITHUB}/user https://{GITHUB}/gists
        curl -sS http://{API}/
    """)
    for words in (f"hello from {GITHUB}", "github:read:gists", "nobody can be asked here"):
        assert words in result.ok().out


def test_a_container_that_would_claim_something_else_does_not_boot(box, container):
    host = serve(box, container, GRANT, **KEYED)
    container.run("true").ok()
    container.run("true", env={"API_KEY": KEY}).refused("API_KEY is set inside the container")
    container.manifest(GRANT, MOCK_RANGE)
    container.run("true").refused("disagree on the sandbox block", "the same berth.yml")
    container.manifest(f"{GRANT}:443", MOCK_RANGE, sandbox=KEYED)
    container.run("true").refused("disagree on the capabilities")
    host.stop()
    container.run("true").refused("cannot reach the broker", "start agent-init --serve-egress")


def test_one_socket_serves_one_app(box, container):
    serve(box, container, GRANT)
    box.run("--serve-egress", SOCKET).refused("is being served already")
    box.run("--serve-egress", "/app/berth.yml").refused("is not a socket")
    two = '[{"name": "app", "workingDir": "/app"}, {"name": "b", "workingDir": "/app/b"}]'
    container.manifest(GRANT, name="b", folder="/app/b")
    container.run(env={"BERTH_APPS": two}).refused("cannot tell several apps apart")
