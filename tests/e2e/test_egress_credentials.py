"""sandbox.credentials: the app holds a stand-in, and only the key's own hosts see the key."""

import base64
import re
import shlex
import threading
from pathlib import Path

import pytest
from websockets.sync.server import serve

from harness.broker import API, APP_UID, GRANT, OTHER, echoed
from harness.mocks import GitServer, Reply, echo

KEY = "sk-proj-RealValue0123456789_abcdefghij"
FOR_API = {"API_KEY": [API]}
EVERY_HOST = "network:host:*.example.com"


def basic(password):
    return "Basic " + base64.b64encode(f"user:{password}".encode()).decode()


def sent(origin):
    return [request.headers["Authorization"] for request in origin.requests]


def test_the_stand_in_has_the_keys_length_and_prefix_and_is_new_at_each_boot(lab):
    seen = set()
    for _ in range(2):
        env = lab.boot(GRANT, env={"API_KEY": KEY, "COPY": f"a {KEY} b"}, credentials=FOR_API).env
        assert re.fullmatch(rf"sk-proj-[A-Za-z0-9]{{{len(KEY) - 8}}}", env["API_KEY"])
        assert env["COPY"] == f"a {env['API_KEY']} b"
        seen.add(env["API_KEY"])
        lab.running.stop()
    assert len(seen) == 2


def test_curl_python_and_node_call_with_a_key_that_they_never_see(box, lab):
    origin = lab.tls_origin(echo)
    lab.manifest(GRANT, credentials=FOR_API)
    box.env["API_KEY"] = KEY
    results = [
        box.sh(f'curl -sSf -H "Authorization: Bearer $API_KEY" https://{API}/'),
        box.python(f"""
            import os, urllib.request as web
            headers = {{"Authorization": "Bearer " + os.environ["API_KEY"]}}
            print(web.urlopen(web.Request("https://{API}/", headers=headers)).read())
        """),
        lab.node(f"get('{API}', '/', {{ authorization: 'Bearer ' + process.env.API_KEY }})"),
    ]
    assert sent(origin) == [f"Bearer {KEY}"] * 3
    for result in results:
        assert "Bearer sk-proj-" in result.ok().out
        assert KEY not in result.out + result.err


def test_git_clones_and_pushes_with_a_token_in_basic_authentication(box, lab, tmp_path):
    server = GitServer(tmp_path, token=KEY)
    lab.tls_origin(server)
    lab.manifest(GRANT, credentials=FOR_API)
    script = f"""
        cd && git clone -q https://x:$API_KEY@{API}/repo.git && cd repo
        git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m second
        git push -q && cat .git/config
    """
    assert KEY not in box.sh(script, env={"API_KEY": KEY}).ok().out
    assert server.git("log", "--format=%s") == "second\nfirst\n"


def test_git_needs_no_token_in_the_url_so_a_clone_outlasts_the_boot(box, lab, tmp_path):
    server = GitServer(tmp_path, token=KEY)
    lab.tls_origin(server)
    lab.manifest(GRANT, "filesystem:write:/workspace", credentials=FOR_API)
    box.env["API_KEY"] = KEY
    box.sh(
        f"git clone -q https://{API}/repo.git /workspace/repo; ! grep -r $API_KEY /workspace"
    ).ok()
    commit = "git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m second"
    box.sh(f"cd /workspace/repo; {commit}; git push -q").ok()
    assert server.git("log", "--format=%s") == "second\nfirst\n"


def test_git_is_offered_a_stand_in_only_where_it_would_be_swapped(box, lab):
    credentials = {
        "API_KEY": [API, "*.git.test:8443", "[fd00::5]:443"],
        "GIT_TOKEN": [f"{API}:443"],
        "AWS_SECRET_ACCESS_KEY": [OTHER],
    }
    lab.manifest(GRANT, credentials=credentials)
    expected = {
        f"https://{API}/a.git": "x-access-token GIT_TOKEN",
        f"https://me@{API}:444/": "me API_KEY",
        "https://a.b.git.test:8443/": "x-access-token API_KEY",
        "https://[fd00::5]/": "x-access-token API_KEY",
        "https://a.git.test/": "",
        f"https://{API}.test/": "",
        f"http://{API}/": "",
        f"https://{OTHER}/": "",
    }
    script = f"""
        git config user.name
        for url in {shlex.join(expected)}; do
            echo $(echo "url=$url" | git credential fill | sed -n -e s/^username=//p \\
                -e "s/^password=$API_KEY$/API_KEY/p" -e "s/^password=$GIT_TOKEN$/GIT_TOKEN/p")
        done
    """
    env = {name: f"real-{name}" for name in credentials}
    result = box.sh(script, env=env | {"GIT_CONFIG_PARAMETERS": "'user.name=kept'"}).ok()
    assert result.out.splitlines() == ["kept", *expected.values()]


def test_a_stand_in_of_an_earlier_boot_is_logged_as_stale(lab):
    origin = lab.tls_origin()
    stale = lab.boot(GRANT, env={"API_KEY": KEY}, credentials=FOR_API).env["API_KEY"]
    lab.running.stop()
    client = lab.start(env={"API_KEY": KEY}).tls()
    current = lab.env["API_KEY"]
    for value in (current, basic(current), "sk-proj-" + "x" * 30):
        client.request("/", f"Authorization: {value}")
    client.request("/", f"Authorization: {basic(stale)}")
    client.request("/", f"Cookie: a={current}; b={stale}; c=1")
    events = lab.running.stop().events("credential_unusable")
    assert [(each["host"], each["header"]) for each in events] == [
        (API, "Authorization"),
        (API, "Cookie"),
    ]
    assert "stale stand-in" in events[0]["reason"] and sent(origin)[3] == basic(stale)


def test_anywhere_else_a_stand_in_stays_a_stand_in(lab):
    secure, clear = lab.tls_origin(), lab.origin()
    env = {"API_KEY": KEY, "OTHER_KEY": "another-real-value"}
    lab.boot(EVERY_HOST, env=env, credentials=FOR_API | {"OTHER_KEY": [OTHER]})
    stand_in = lab.env["API_KEY"]
    header = f"Authorization: {stand_in}"
    lab.tls(OTHER).request("/", header)
    lab.get(f"http://{API}/", header)
    lab.tunnel(f"{API}:80").request("/", header)
    lab.tls().request(f"/{stand_in}", header, method="POST", body=stand_in)
    assert (sent(clear), sent(secure)) == ([stand_in] * 2, [stand_in, KEY])
    assert (secure.requests[1].target, secure.requests[1].body) == (
        f"/{stand_in}",
        stand_in.encode(),
    )
    assert lab.tls().request("/", header, method="TRACE").status == 403


def test_an_origin_that_fails_verification_gets_no_key(lab):
    origin = lab.tls_origin(tls=lab.authority.server(OTHER))
    lab.boot(GRANT, env={"API_KEY": KEY}, credentials=FOR_API)
    assert lab.tls().request("/", f"Authorization: {lab.env['API_KEY']}").status == 502
    assert origin.requests == []


def test_ssh_to_the_same_host_is_left_alone(lab):
    accept = lab.listen(22)
    client = lab.boot(f"{GRANT}:*", env={"API_KEY": KEY}, credentials=FOR_API).tunnel(f"{API}:22")
    accept().send("SSH-2.0-mock\n")
    assert client.reader.readline() == b"SSH-2.0-mock\n"


def test_a_key_that_comes_back_is_masked(lab):
    def reflect(request):
        value = request.headers["Authorization"]
        return Reply([bytes([byte]) for byte in value.encode()], headers={"X-Seen": value})

    origin = lab.tls_origin(reflect)
    client = lab.boot(GRANT, env={"API_KEY": KEY}, credentials=FOR_API).tls()
    for value in (lab.env["API_KEY"], basic(lab.env["API_KEY"])):
        compressed = ("Accept-Encoding: gzip", "Accept_Encoding: gzip")
        reply = client.request("/", f"Authorization: {value}", *compressed)
        assert (reply.text, reply.headers["X-Seen"]) == (value, value)
    assert sent(origin) == [KEY, basic(KEY)]
    assert origin.requests[0].headers["Accept-Encoding"] == "identity"
    assert "gzip" not in origin.requests[0].headers.values()


def test_a_key_that_comes_back_in_a_websocket_message_is_masked(box, lab):
    seen = []

    def reflect(connection):
        seen.append(connection.request.headers["X-Key"])
        connection.send(seen[0])
        connection.send(["a " + seen[0][:12], seen[0][12:20], seen[0][20:] + " b"])
        connection.recv()

    server = serve(reflect, sock=box.network.outside.bind(443), ssl=lab.authority.server(API))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    lab.manifest(GRANT, credentials=FOR_API)
    box.use_venv("test")
    code = f"""
        import os, websockets.sync.client as client
        key = os.environ["API_KEY"]
        with client.connect("wss://{API}/", additional_headers={{"X-Key": key}}) as connection:
            print([connection.recv(), connection.recv()] == [key, "a " + key + " b"])
            connection.send("bye")
    """
    assert (box.python(code, env={"API_KEY": KEY}).ok().out, seen) == ("True\n", [KEY])


def test_a_key_that_is_part_of_another_leaves_none_of_that_one_showing(lab):
    env = {"ACCOUNT": "account-1", "API_KEY": f"account-1:{KEY}", "COPY": f"a account-1:{KEY}"}
    credentials = {"ACCOUNT": [API]} | FOR_API
    lab.boot_several(env, owner=([GRANT], {"credentials": credentials}), sibling=([], {}))
    assert KEY not in str(lab.envs)
    assert lab.env["COPY"] == f"a {lab.env['API_KEY']}"


def test_a_sibling_cannot_spend_the_key_even_with_the_stand_in(lab):
    origin = lab.tls_origin()
    rules = [{"effect": "deny", "request": "DELETE *"}]
    lab.boot_several(
        {"API_KEY": KEY},
        owner=([GRANT], {"credentials": FOR_API}),
        sibling=([GRANT], {"rules": rules}),
    )
    stand_in = lab.env["API_KEY"]
    assert KEY not in str(lab.envs)
    for uid in (APP_UID, APP_UID + 1):
        lab.tls(uid=uid).request("/", f"Authorization: {stand_in}")
    assert sent(origin) == [KEY, stand_in]
    assert lab.connect(uid=0).connect(API).status == 403


@pytest.mark.parametrize("user", [0, 1000], ids=["as root", "at one uid"])
def test_the_key_is_in_no_file_or_process_that_the_app_can_read(box, lab, user):
    lab.manifest(GRANT, credentials=FOR_API)
    search = """
        cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline || true
        for fd in /proc/[0-9]*/fd/*; do [ ! -f $fd ] || cat $fd; done
        for mem in /proc/[0-9]*/mem; do (: <$mem) && cat ${mem%mem}comm; done
        find /run /tmp /etc /app /var -xdev -type f -exec cat {} + || true
    """
    result = box.sh(f"exec 2>/dev/null; {search}", env={"API_KEY": KEY}, user=user).ok()
    assert "API_KEY=sk-proj-" in result.out
    assert KEY not in result.out + result.err
    assert "egress-broker\n" not in result.out and "agent-init\n" not in result.out


def test_init_wipes_the_key_from_its_own_environment(lab):
    lab.boot(GRANT, env={"API_KEY": KEY, "KEPT": "visible"}, credentials=FOR_API)
    environment = Path(f"/proc/{lab.running.pid}/environ").read_text()
    assert "KEPT=visible" in environment and KEY not in environment
    result = lab.running.ask("--exec", "--", "printenv", "API_KEY")
    assert result.ok().out == lab.env["API_KEY"] + "\n"


def test_a_restarted_broker_still_has_the_key_and_the_authority(lab):
    lab.tls_origin(echo)
    lab.boot(GRANT, env={"API_KEY": KEY}, credentials=FOR_API).restart_broker()
    seen = echoed(lab.tls().request("/", f"X-Key: {KEY}"))
    assert seen["headers"]["x-key"] == lab.env["API_KEY"]


def test_the_file_that_a_key_came_from_must_be_closed_to_the_app(box, lab):
    lab.manifest(GRANT, credentials=FOR_API)
    box.env["BERTH_SECRETS_FILE"] = box.write("/etc/keys.env", f"API_KEY={KEY}\n")
    result = box.run("true").refused("could read the real value of API_KEY", "chmod 600")
    assert KEY not in result.err
    box.path("/etc/keys.env").chmod(0o600)
    result = box.sh("printenv API_KEY; ! cat /etc/keys.env").ok()
    assert result.out.startswith("sk-proj-") and KEY not in result.out


def test_a_value_that_cannot_be_protected_stops_the_boot(box, lab):
    lab.manifest(GRANT, credentials=FOR_API)
    box.run("true").refused("names API_KEY, which has no value", "docker run -e API_KEY")
    box.run("true", env={"API_KEY": "1234567"}).refused("shorter than 8 bytes")
    box.run("true", env={"API_KEY": f"{KEY}\n"}).refused("line break")
    result = box.run("echo", KEY, env={"API_KEY": KEY}).refused("command line holds")
    assert KEY not in result.err
    box.run("true", env={"API_KEY": "12345678"}).ok()


def test_a_real_value_cannot_supply_the_start_of_another_stand_in(lab, box):
    """Its last letter would be swapped away, and the mask would not know the rest."""
    first, second = "First0123456789g", "Second0123456789"
    path = box.write("/etc/keys.env", f"ONE={KEY}\nTWO=ghp_Before0123456789\n", mode=0o600)
    origin = lab.tls_origin(echo)
    lab.boot(GRANT, env={"BERTH_SECRETS_FILE": path}, credentials={"ONE": [API], "TWO": [API]})
    box.write(path, f"ONE={first}\nTWO={second}\n", mode=0o600)
    lab.running.ask("--reload").ok()
    one, two = lab.env["ONE"], lab.env["TWO"]
    for written in (two + one + two, one + two[1:]):
        assert first[:-1] not in lab.tls().request("/", f"Authorization: {written}").text
    assert sent(origin) == [second + first + second, first + two[1:]]
