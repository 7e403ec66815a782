"""--serve-egress: the broker and the key on a host, and a container with only loopback."""

import pytest

from harness import MOCK_RANGE, Box
from harness.broker import API, DENIED, GITHUB, GRANT, OTHER
from harness.metrics import scrape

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


@pytest.mark.parametrize("user", [0, 1000])
def test_why_follows_the_hosts_changes_on_both_sides(box, container, user):
    host, more = serve(box, container, GRANT, user=user), f"network:host:{OTHER}"
    inside = container.idle(user=user)

    def answers(*words):
        askers = (host.ask, inside.ask, lambda *each: inside.ask("--exec", "agent-init", *each))
        return [ask(*words) for ask in askers]

    assert [each.code for each in answers("--why", more)] == [1] * 3
    host.ask("--grant", more).ok()
    host.ask("--revoke", GRANT).ok()
    assert all("from:  --grant" in each.ok().out for each in answers("--why", more))
    assert [each.code for each in answers("--why", GRANT)] == [1] * 3
    assert all(OTHER in each.out and API not in each.out for each in answers("--describe"))
    host.ask("--manifest", "berth.yml", "--why", GRANT).ok()
    host.stop()
    assert "as at the start" in inside.ask("--why", GRANT).ok().err


def test_the_host_watches_reloads_and_counts(box, lab, container):
    origin, new = lab.tls_origin(), "sk-AnotherValueOfAnotherLength0123"
    for each in (box, container):
        each.manifest(GRANT, MOCK_RANGE, sandbox=KEYED)
    keys = box.write("/etc/keys.env", f"API_KEY={KEY}\n", mode=0o600)
    host = box.start("--serve-egress", SOCKET, env={"BERTH_SECRETS_FILE": keys})
    watch = host.wait_for("listening").spawn("agent-init", "--watch").wait_for("watching")
    inside = container.idle()
    fetch = ("--exec", "sh", "-c", f'curl -sSf -H "X-Key: $API_KEY" https://{API}/')

    inside.ask(*fetch).ok()
    box.write(keys, f"API_KEY={new}\n", mode=0o600)
    inside.ask("--reload").refused("--serve-egress", code=1)
    inside.spawn("agent-init", "--watch").wait_for("broker is outside")
    assert "API_KEY of app has a new value" in host.ask("--reload").ok().err
    inside.ask(*fetch).ok()
    assert [each.headers["X-Key"] for each in origin.requests] == [KEY, new]
    assert inside.ask("--exec", "curl", "-sf", f"http://{DENIED}/").code
    host.ask("--grant", f"network:host:{OTHER}").ok()
    for words in (f"allowed GET {API}/", "reloaded API_KEY", f"denied {DENIED}:80", "granted net"):
        watch.wait_for(words)

    allowed = {"app": "app", "subject": "request", "decision": "allowed"}
    assert [scrape(each)("broker_decisions_total", **allowed) for each in (host, inside)] == [
        2,
        None,
    ]
    assert [scrape(each)("app_up", app="app") for each in (host, inside)] == [None, 1]
    host.stop()
    assert f'- "network:host:{OTHER}"' in watch.finish().ok().out


def test_one_socket_serves_one_app(box, container):
    serve(box, container, GRANT)
    box.run("--serve-egress", SOCKET).refused("is being served already")
    box.run("--serve-egress", "/app/berth.yml").refused("is not a socket")
    two = '[{"name": "app", "workingDir": "/app"}, {"name": "b", "workingDir": "/app/b"}]'
    container.manifest(GRANT, name="b", folder="/app/b")
    container.run(env={"BERTH_APPS": two}).refused("cannot tell several apps apart")
