"""Changing a running sandbox: --grant, --revoke, --ask, --watch and --reload."""

import base64
import os
import signal

import pytest
import yaml

from harness import MOCK_RANGE, Box, eventually
from harness.broker import API, APP_UID, DENIED, GITHUB, GRANT, OTHER, Client
from harness.mocks import echo
from harness.terminal import Terminal

MORE = f"network:host:{OTHER}"
KEY, SECRETS = "sk-RealValue0123456789", "/etc/secrets/keys.env"


def status_of(lab, host, **options):
    return lab.connect(**options).request(f"http://{host}/").status


def changes(running):
    listed = running.ask("--status", "--json").json()["changes"]
    return [(each["change"], each["capability"]) for each in listed]


def test_a_grant_holds_at_once_outlasts_the_broker_and_shows_everywhere(lab):
    lab.origin()
    running = lab.boot(GRANT).running
    assert status_of(lab, OTHER) == 403
    running.ask("--grant", MORE).ok()
    assert status_of(lab, OTHER) == 200
    lab.restart_broker()
    direct = running.ask("--exec", "curl", "-sf", "--noproxy", "*", f"http://{OTHER}/")
    assert OTHER in direct.ok().out
    assert changes(running) == [("granted", MORE)] and MORE in running.ask("--status").out
    assert "from:  --grant" in running.ask("--why", MORE).ok().out
    listed = running.ask("--describe", "--json").json()["capabilities"]
    assert (listed[-1]["capability"], listed[-1]["file"]) == (MORE, "--grant")
    assert OTHER in running.ask("--exec", "agent-init", "--describe").ok().out
    assert lab.event("capability_granted")["capability"] == MORE

    running.ask("--revoke", MORE).ok()
    assert (status_of(lab, OTHER), changes(running)) == (403, [])
    assert running.ask("--why", MORE).code == 1
    assert OTHER not in running.ask("--exec", "agent-init", "--describe").ok().out


def test_a_grant_for_a_time_runs_out(lab):
    lab.origin()
    running = lab.boot(GRANT).running
    running.ask("--grant", MORE, "--for", "1h").ok()
    assert status_of(lab, OTHER) == 200
    assert running.ask("--status", "--json").json()["changes"][0]["secondsLeft"] > 3000
    running.ask("--grant", MORE, "--for", "50ms").ok()
    assert lab.event("capability_expired")["capability"] == MORE
    assert status_of(lab, OTHER) == 403


@pytest.mark.parametrize("capability", [GRANT, MOCK_RANGE])
def test_revoking_ends_the_connections_that_relied_on_it(lab, capability):
    accept = lab.listen()
    running = lab.boot(GRANT, MORE).running
    client, origin = lab.tunnel(f"{API}:80").send("x\n"), accept()
    assert origin.reader.readline() == b"x\n"
    running.ask("--revoke", MORE).ok()
    origin.send("y\n")
    assert client.reader.readline() == b"y\n"
    running.ask("--revoke", capability).ok()
    with pytest.raises(ConnectionResetError):
        client.reader.readline()
    assert ("revoked", capability) in changes(running)
    running.ask("--grant", capability).ok()
    lab.tunnel(f"{API}:80")
    assert changes(running) == [("revoked", MORE)]


def test_a_grant_is_for_one_app_and_rules_still_bind(lab):
    lab.origin()
    rules = {"rules": [{"effect": "deny", "host": DENIED}]}
    running = lab.boot_several(one=([GRANT], None), two=([GRANT], rules)).running
    running.ask("--grant", "network:host:*", "--app", "two").ok()
    assert status_of(lab, OTHER) == 403
    assert [status_of(lab, host, uid=APP_UID + 1) for host in (OTHER, DENIED)] == [200, 403]


def test_a_change_that_has_no_effect_says_what_overrules_it(lab):
    wide, rules = "network:host:*.example.com", [{"effect": "deny", "host": DENIED}]
    running = lab.boot(GRANT, wide, "github:read:*", "github:read:user", rules=rules).running
    assert f"still granted by {wide}" in running.ask("--revoke", GRANT).ok().err
    assert "still granted by github:read:*" in running.ask("--revoke", "github:read:user").ok().err
    assert "still denied by" in running.ask("--grant", f"network:host:{DENIED}").ok().err
    for words in (("--revoke", wide), ("--grant", GRANT), ("--revoke", GRANT)):
        assert "warning" not in running.ask(*words).ok().err


def test_github_stays_behind_its_routes_when_the_last_scope_goes(lab):
    lab.tls_origin()
    running = lab.boot("github:read:repos", "network:host:*").running
    running.ask("--revoke", "github:read:repos").ok()
    assert lab.tls(GITHUB).request("/repos/a/b").status == 403
    running.ask("--grant", "github:read:repos").ok()
    assert lab.tls(GITHUB).request("/repos/a/b").status == 200


def test_what_the_kernel_has_fixed_is_refused_with_the_line_to_add(lab, box):
    running = lab.boot(GRANT).running
    for capability in ("filesystem:write:/workspace", "network:connect:22", "github:read:repos"):
        running.ask("--grant", capability).refused(f'add "- {capability}"', code=1)
    running.ask("--grant", "network:private:169.254.0.0/16").refused("grants nothing", code=1)
    advice = running.ask("--grant", "network:host:https://a.test/").err.split("; ")[1]
    check = running.exec("sh", "-c", advice.removesuffix(" says why\n"))
    assert "--allow" in check.out + check.err and "https://a.test/" in check.out + check.err
    running.ask("--grant", "example.com").refused("not a capability", code=1)
    running.ask("--revoke", MORE).refused("has no capability", code=1)
    running.ask("--grant", GRANT, "--for", "1s").refused("booted with", code=1)
    assert changes(running) == []
    running.stop()
    box.manifest()
    box.idle().ask("--grant", GRANT).refused("network class", code=1)


@pytest.mark.parametrize("user", [0, 1000])
def test_an_app_can_do_none_of_it_for_itself(lab, user):
    lab.manifest(GRANT)
    running = lab.start(user=user).running
    for words in (("--grant", MORE), ("--revoke", GRANT), ("--reload",), ("--watch",)):
        running.ask("--exec", "agent-init", *words).refused("only the operator", code=1)
    assert changes(running) == []
    running.ask("--grant", MORE).ok()


@pytest.mark.parametrize("user", [0, 1000])
def test_a_broker_outside_the_container_takes_grants(lab, box, user):
    lab.origin()
    (box.root.parent / "container").mkdir()
    container, socket = Box(box.root.parent / "container"), "/run/egress/broker.sock"
    container.binds.append(f"{box.path(box.mkdir('/run/egress', owner=1000))}:/run/egress")
    container.env["BERTH_EGRESS_UPSTREAM_PROXY"] = f"unix:{socket}"
    for each in (box, container):
        each.manifest(GRANT, MOCK_RANGE)
    host = box.start("--serve-egress", socket, user=user).wait_for("listening")
    host.ask("--grant", MORE).ok()
    host.ask("--revoke", GRANT).ok()
    assert len(changes(host)) == 2 and host.ask("--exec", "true").code == 125
    try:
        inside = container.idle()
        script = f"curl -sf http://{OTHER}/; curl -s http://{API}/"
        out = inside.ask("--exec", "sh", "-c", script).out
        assert f"hello from {OTHER}" in out and f"{API} is not granted" in out
        inside.ask("--grant", GRANT).refused("--serve-egress", code=1)
    finally:
        container.close()


def asking(lab, **sandbox):
    """The app is granted no host at all."""
    lab.origin()
    lab.manifest(**sandbox)
    return lab.box.idle("--ask")


def question(running):
    (only,) = eventually(lambda: running.ask("--pending", "--json").json(), "a question")
    return only


@pytest.mark.parametrize("how", [(), ("--noproxy", "*")], ids=["by proxy", "direct"])
def test_ask_turns_an_ungranted_host_into_a_question(lab, how):
    running = asking(lab, rules=[{"effect": "deny", "host": DENIED}])
    curl = ("agent-init", "--exec", "curl", "-sf", *how)
    assert running.exec(*curl, f"http://{DENIED}/").code
    assert "needs approval" in running.ask("--why", GRANT).out
    assert "the operator is asked" in running.ask("--describe").out
    for flag in ("--reject", "--approve"):
        client = running.spawn(*curl, f"http://{API}/")
        asked = question(running)
        assert asked["request"] == GRANT
        running.ask(flag, asked["id"]).ok()
        assert (client.finish().code == 0) == (flag == "--approve")


def test_a_question_outlives_its_client_and_the_retry_passes_once(lab):
    lab.running = running = asking(lab)
    ids = set()
    for _ in range(2):
        client = lab.connect().ask(f"http://{API}/")
        eventually(lambda: question(running)["secondsLeft"] <= 60)
        ids.add(question(running)["id"])
        client.close()
        eventually(lambda: question(running)["secondsLeft"] > 60)
    running.ask("--approve", *ids).ok()
    assert running.ask("--pending", "--json").json() == []
    assert status_of(lab, API) == 200
    client = lab.connect().ask(f"http://{API}/")
    running.ask("--approve", question(running)["id"], "--always").ok()
    assert (client.reply().status, status_of(lab, API)) == (200, 200)
    running.ask("--why", GRANT).ok()
    assert changes(running) == [("granted", GRANT)]
    running.ask("--revoke", GRANT).ok()
    client = lab.connect().ask(f"http://{API}/")
    assert question(running)["request"] == GRANT


@pytest.mark.parametrize(
    "grant", [GRANT, "network:host:*.example.com", "network:host:*.Example.COM."]
)
def test_a_grant_answers_the_questions_that_it_covers(lab, grant):
    lab.running = running = asking(lab)

    def pending():
        listed = running.ask("--pending", "--json").json()
        return sorted((each["request"], each["secondsLeft"] > 60) for each in listed)

    gone = [lab.connect().ask(f"http://{host}/") for host in (API, f"{API}:81")]
    waiting = [lab.connect().ask(f"http://{host}/") for host in (API, DENIED)]
    eventually(lambda: len(pending()) == 4)
    for client in gone:
        client.close()
    eventually(lambda: sum(has_left for _, has_left in pending()) == 2)
    running.ask("--grant", grant).ok()
    assert waiting[0].reply().status == 200
    assert pending() == [(f"{GRANT}:81", True), (f"network:host:{DENIED}", False)]

    running.ask("--revoke", grant).ok()
    waiting.append(lab.connect().ask(f"http://{API}/"))
    eventually(lambda: (GRANT, False) in pending(), "a new question")


def test_a_grant_answers_no_question_of_a_rule_or_about_another_port(lab):
    lab.running = running = asking(lab, rules=[{"effect": "ask", "host": OTHER}])
    clients = [lab.connect().ask(f"http://{host}/") for host in (API, OTHER)]
    eventually(lambda: running.ask("--status", "--json").json()["pending"] == 2)
    for capability in (f"{GRANT}:443", MORE):
        running.ask("--grant", capability).ok()
    running.ask("--grant", f"{GRANT}:80").ok()
    assert clients[0].reply().status == 200
    assert question(running)["request"] == MORE


def test_a_grant_that_runs_out_takes_its_approval_with_it(lab):
    lab.running = running = asking(lab)
    client = lab.connect().ask(f"http://{API}/")
    running.ask("--approve", question(running)["id"], "--always").ok()
    assert client.reply().status == 200
    running.ask("--grant", GRANT, "--for", "50ms").ok()
    lab.event("capability_expired")
    client = lab.connect().ask(f"http://{API}/")
    assert question(running)["request"] == GRANT


def test_watch_takes_no_answer_for_a_question_that_was_swapped_in(lab):
    lab.origin()
    running = lab.boot("network:host:*", rules=[{"effect": "ask", "host": "*"}]).running
    terminal = Terminal().resize(24, 200)
    running.spawn(*Terminal.CLAIM, "agent-init", "--watch", **terminal.stdio)
    shown = lab.connect().ask(f"http://{API}/")
    terminal.expect(f"Let app have {GRANT}")
    swapped = lab.connect().ask(f"http://{OTHER}/")
    shown.close()
    terminal.expect(f"Let app have {MORE}").type("always\n").expect("not taken")
    terminal.expect(f"Let app have {MORE}").type("no\n")
    assert swapped.reply().status == 403
    running.stop()
    terminal.close()


def test_why_agrees_with_each_approval_for_always(lab):
    lab.tls_origin()
    subjects = {"host": API, "request": f"POST {API}/*", "exec_command": "true"}
    rules = [{"effect": "ask", key: value} for key, value in subjects.items()]
    running = lab.boot(GRANT, rules=rules).running

    def approve(request):
        assert "needs approval" in running.ask("--why", request).out
        running.ask("--approve", question(running)["id"], "--always").ok()
        running.ask("--why", request).ok()

    clients = [lab.connect().ask(f"{API}:443", method="CONNECT")]
    approve(GRANT)
    clients.append(lab.tls().ask("/pay", method="POST"))
    approve(f"request:POST {API}/pay")
    assert running.ask("--why", f"request:POST {API}/other").code == 1
    running.spawn("agent-init", "--exec", "true")
    approve("exec_command:true")


def test_watch_follows_decisions_and_ends_with_the_lines_to_keep(lab):
    lab.origin()
    running = lab.boot(GRANT, rules=[{"effect": "deny", "request": f"DELETE {API}/*"}]).running
    watch = running.spawn("agent-init", "--watch").wait_for("watching")
    assert (status_of(lab, API), status_of(lab, OTHER)) == (200, 403)
    lab.get(f"http://{API}/a?secret=1", method="DELETE")
    watch.wait_for(f"app denied DELETE {API}:80/a: denied by the sandbox rule")
    running.ask("--grant", "network:host:*.example.com").ok()
    watch.wait_for("app granted network:host:*.example.com")
    assert f"app allowed {API}:80\n" in watch.out and "secret" not in watch.out
    assert f"app denied {OTHER}:80: it is not granted" in watch.out
    running.stop()
    lines = watch.finish().ok().out.partition("\n#")[2].partition("\n")[2]
    assert yaml.safe_load(lines) == {"capabilities": ["network:host:*.example.com"]}


def test_on_a_terminal_watch_takes_the_answers(lab):
    lab.running = running = asking(lab)
    terminal = Terminal().resize(24, 200)
    watch = running.spawn(*Terminal.CLAIM, "agent-init", "--watch", **terminal.stdio)
    terminal.expect("watching")
    for answer, status in (("no", 403), ("o", 200), ("always", 200)):
        client = lab.connect().ask(f"http://{API}/")
        terminal.expect(f"Let app have {GRANT}").type(f"{answer}\n")
        assert client.reply().status == status
    terminal.expect(f"granted {GRANT}").type("\x03").expect(f'- "{GRANT}"')
    watch.wait().ok()
    terminal.close()


def test_a_watcher_that_does_not_read_stalls_nothing(lab):
    running = lab.boot(GRANT).running
    watch = running.spawn("sh", "-c", "echo $$; exec agent-init --watch").wait_for("watching")
    pid = watch.read_line()
    running.exec("kill", f"-{signal.SIGSTOP}", pid).ok()
    assert {status_of(lab, DENIED) for _ in range(400)} == {403}
    running.ask("--status").ok()
    running.exec("kill", f"-{signal.SIGCONT}", pid).ok()
    watch.until(lambda: status_of(lab, DENIED) and "left out" in watch.err, "the count")


def publish(box, text, version):
    """As the kubelet does: a new folder, and then one link replaced."""
    box.write(f"/etc/secrets/..{version}/keys.env", text, mode=0o600)
    box.link("/etc/secrets/..new", f"..{version}")
    os.rename(box.path("/etc/secrets/..new"), box.path("/etc/secrets/..data"))


@pytest.fixture
def keyed(lab, box):
    publish(box, f"API_KEY={KEY}\n", 0)
    box.link(SECRETS, "..data/keys.env")
    lab.seen = lab.tls_origin(echo).requests
    return lab.boot(GRANT, env={"BERTH_SECRETS_FILE": SECRETS}, credentials={"API_KEY": [API]})


def key_sent(lab, client):
    assert client.request("/", f"X-Key: {lab.env['API_KEY']}").status == 200
    return lab.seen[-1].headers["X-Key"]


@pytest.mark.parametrize("new", ["sk-Short0123", "sk-Another" + "0123456789" * 9])
def test_reload_changes_a_key_behind_the_same_stand_in(keyed, box, new):
    lab, client = keyed, keyed.tls()
    assert key_sent(lab, client) == KEY
    publish(box, f"API_KEY={new}\n", 1)
    assert "API_KEY of app has a new value" in lab.running.ask("--reload").ok().err
    assert key_sent(lab, client) == new
    assert "no credential has changed" in lab.running.ask("--reload").ok().err

    lab.restart_broker()
    assert key_sent(lab, client := lab.tls()) == new
    basic = base64.b64encode(f"u:{lab.env['API_KEY']}".encode()).decode()
    reply = client.request("/", f"X-Old: {KEY}", f"X-New: {new}", f"Authorization: Basic {basic}")
    sent = lab.seen[-1].headers["Authorization"].split()[1]
    assert base64.b64decode(sent).decode() == f"u:{new}" and "x-old" in reply.text
    assert not any(secret in reply.text + lab.running.err for secret in (KEY, new, sent))


def test_a_reply_that_is_open_at_a_reload_is_masked_for_both_keys(lab, box):
    new, accept = "sk-Another" + "0123456789" * 3, lab.listen(443)
    box.write(SECRETS, f"API_KEY={KEY}\n", mode=0o600)
    tls = lab.authority.server(API)
    lab.boot(GRANT, env={"BERTH_SECRETS_FILE": SECRETS}, credentials={"API_KEY": [API]})
    client = lab.tls().ask("/events")
    origin = Client(tls.wrap_socket(accept().socket, server_side=True))
    origin.read_head()
    origin.send("HTTP/1.1 200 OK\r\n\r\nfirst\n")
    reply = client.head()
    assert reply.readline() == b"first\n"
    box.write(SECRETS, f"API_KEY={new}\n", mode=0o600)
    lab.running.ask("--reload").ok()
    origin.send(f"{KEY} {new[:20]}").send(f"{new[20:]}\n")
    stand_in = lab.env["API_KEY"]
    assert reply.readline().decode().split() == [stand_in, stand_in.ljust(len(new), "x")]


@pytest.mark.parametrize(
    ("text", "mode", "reason"),
    [
        ("API_KEY=sk-Another0123456789\nnot a line\n", 0o600, "keys.env:2"),
        ("OTHER=x\n", 0o600, "no longer in"),
        ("API_KEY=x\n", 0o600, "the value of API_KEY"),
        ("API_KEY=sk-Another0123456789\n", 0o644, "could read"),
    ],
)
def test_a_bad_file_changes_nothing(keyed, box, text, mode, reason):
    publish(box, text, 1)
    box.path(SECRETS).chmod(mode)
    keyed.running.ask("--reload").refused("nothing has changed", reason, code=1)
    assert key_sent(keyed, keyed.tls()) == KEY


def test_a_missing_file_changes_nothing(keyed, box):
    box.path(SECRETS).unlink()
    keyed.running.ask("--reload").refused("nothing has changed", "No such file", code=1)
    assert key_sent(keyed, keyed.tls()) == KEY


def test_no_request_is_lost_while_keys_change(keyed, box):
    fetch = f'curl -sSf -o ~/o -H "X-Key: $API_KEY" "https://{API}/[1-150]" -w "%{{http_code}} "'
    clients = keyed.running.spawn("agent-init", "--exec", "sh", "-c", fetch)
    version = 0
    while clients.popen.poll() is None and version < 200:
        version += 1
        publish(box, f"API_KEY={KEY}{version}\n", version)
        keyed.running.ask("--reload").ok()
    assert clients.finish().ok().out.split() == ["200"] * 150
    assert all(each.headers["X-Key"].startswith(KEY) for each in keyed.seen)


def test_a_value_that_the_app_already_holds_is_refused(lab, box):
    staged = "sk-Staged0123456789"
    box.write(SECRETS, f"API_KEY={KEY}\nNEXT={staged}\n", mode=0o600)
    lab.tls_origin()
    lab.boot(GRANT, env={"BERTH_SECRETS_FILE": SECRETS}, credentials={"API_KEY": [API]})
    box.write(SECRETS, f"API_KEY={staged}\n", mode=0o600)
    lab.running.ask("--reload").refused("since the start", code=1)


def test_a_hidden_file_that_was_made_readable_is_refused(lab, box):
    path = box.write("/workspace/keys.env", f"API_KEY={KEY}\n", mode=0o600)
    lab.tls_origin()
    sandbox = {"credentials": {"API_KEY": [API]}, "hide": [path]}
    lab.boot(GRANT, "filesystem:write:/workspace", env={"BERTH_SECRETS_FILE": path}, **sandbox)
    lab.running.ask("--reload").ok()
    box.write(path, f"API_KEY={KEY}2\n", mode=0o644)
    lab.running.ask("--reload").refused("could read", code=1)
