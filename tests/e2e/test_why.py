"""What --why says. test_why_property.py checks its verdicts against the kernel and the broker."""

import json
import shlex

import pytest

from harness import at_abi, attempt

MANIFEST = """\
name: app
version: 1.0.0
capabilities:
  - filesystem:write:/workspace
  - network:host:*.example.com
  - github:read:issues
  - app:invoke:notes
  - network:bind:80
sandbox:
  exec: [sh, agent-init]
  hide: [/etc/secret]
  rules:
    - {effect: deny, host: bad.example.com, message: it is bad}
    - {effect: ask, host: shop.example.com}
    - {effect: deny, request: "DELETE *.example.com/*"}
    - {effect: deny, exec_command: "git push*"}
    - {effect: deny, publish: "admin.*"}
"""

# The request, its effect, the line that decides, and words of the reason, the note or the fix.
CASES = [
    ("filesystem:write:/workspace/new", "allow", 4, "granted by filesystem:write:/workspace"),
    ("filesystem:write:/tmp/app/new", "allow", 0, "among the policy's write paths"),
    ("filesystem:write:/dev/shm/new", "allow", 0, "implicitly (shared memory)"),
    ("filesystem:write:/dev/stderr", "allow", 0, "implicitly (its stdio)"),
    ("filesystem:write:/etc/passwd", "deny", 0, "pass --allow filesystem:write:/etc/passwd"),
    ("filesystem:write:/etc/passwd", "deny", 0, "also, file permissions keep uid 10000"),
    ("filesystem:write:/context/a/new", "deny", 0, "add filesystem:write:/context/a to"),
    ("filesystem:write:/tmp/new", "deny", 0, "or write in $TMPDIR"),
    ("filesystem:write:/it's", "deny", 0, "--allow 'filesystem:write:/it'\\''s'"),
    ("filesystem:write:new", "deny", 0, "no write grant covers /app/new"),
    ("filesystem:write:/workspace/out", "deny", 0, "/workspace/out leads to /etc/passwd"),
    ("filesystem:write:/workspace/theirs", "deny", 4, "(owner 1234:1234, mode 0644)"),
    ("filesystem:write:/workspace/theirs", "deny", 4, "pass --user 1234"),
    ("filesystem:write:/workspace/shut/open", "deny", 4, "from entering /workspace/shut"),
    ("filesystem:write:/workspace/theirs/new", "deny", 4, "/workspace/theirs is not a folder"),
    ("filesystem:read:/workspace/shut/link", "deny", 0, "from entering /workspace/shut"),
    ("filesystem:read:/workspace/loop", "deny", 0, "never end"),
    ("filesystem:read:/etc/secret", "deny", 0, "/etc/secret is hidden"),
    ("filesystem:read:/etc/later", "allow", 0, "what appears in /etc after the start cannot"),
    ("exec:sh", "allow", 0, "sandbox.exec covers"),
    ("exec:env", "deny", 0, "add /usr/bin/env to sandbox.exec"),
    ("exec:missing", "deny", 0, "there is no program missing"),
    ("network:host:API.example.com.", "allow", 5, "each request is judged too"),
    ("network:host:example.org", "deny", 0, "add network:host:example.org to"),
    ("network:host:api.example.com:22", "deny", 0, "add network:host:api.example.com:22 to"),
    ("host:bad.example.com", "deny", 13, "it is bad"),
    ("network:host:shop.example.com", "ask", 14, "the last that matches"),
    ("request:GET shop.example.com/", "ask", 14, "the last that matches"),
    ("request:DELETE https://shop.example.com/1", "deny", 15, "remove that rule"),
    ("request:GET api.example.com/../x", "deny", 5, "climbs past the root"),
    ("request:POST api.github.com/repos/o/r/issues", "deny", 0, "add github:write:issues"),
    ("network:private:10.1.2.3", "deny", 0, "add network:private:10.1.2.3"),
    ("network:connect:5432", "deny", 0, "network:host:HOST:5432"),
    ("network:bind:80", "deny", 8, "ports below 1024 need a privilege"),
    ("github:read:issues", "allow", 6, "granted by github:read:issues"),
    ("github:write:issues", "deny", 0, "add github:write:issues"),
    ("app:invoke:notes", "allow", 7, "only where notes runs in the same container"),
    ("app:invoke:mail", "deny", 0, "add app:invoke:mail"),
    ("exec_command:git push origin", "deny", 16, "bind only agent-init --exec"),
    ("publish:admin.reset", "deny", 17, "the last that matches"),
    ("subscribe:admin.reset", "allow", 0, "no sandbox rule matches"),
    ("calendar:read:work", "deny", 0, "only records"),
]


def test_each_answer_gives_the_verdict_the_line_and_the_fix(box):
    box.write("/app/berth.yml", MANIFEST)
    box.write("/etc/secret", "x")
    box.mkdir("/workspace", owner=10000)
    box.write("/workspace/theirs", "x", owner=1234)
    box.mkdir("/workspace/shut", mode=0o700)
    box.write("/workspace/shut/open", "x", mode=0o666)
    box.link("/workspace/shut/link", "/etc/passwd")
    box.link("/workspace/out", "../etc/passwd")
    box.link("/workspace/loop", "loop")
    script = 'for each; do agent-init --json --why "$each"; echo $?; done'
    lines = box.plain("sh", "-c", script, "sh", *(case[0] for case in CASES)).out.splitlines()
    for case, text, code in zip(CASES, lines[::2], lines[1::2], strict=True):
        answer, (_, effect, line, words) = json.loads(text), case
        assert (answer["effect"], answer["line"]) == (effect, line), text
        assert code == ("0" if effect == "allow" else "1"), text
        assert words in f"{answer['reason']} {answer['note']} {answer['fix']}", text


def test_the_answer_in_words(box):
    box.manifest("filesystem:write:/workspace")
    box.mkdir("/workspace")
    box.link("/app/link", "/workspace/new")
    result = box.run("--why", "filesystem:write:link")
    assert result.code == 1
    assert result.out.splitlines() == [
        "denied: filesystem:write:link",
        "  why:   the policy allows it, but file permissions keep uid 10000 from writing"
        " /workspace (owner 0:0, mode 0755)",
        "  from:  berth.yml:4",
        "  note:  link leads to /workspace/new",
        "  fix:   chmod /workspace, or chown it to 10000",
    ]


@pytest.mark.parametrize("path", ["/context/a b/new", "/data/it's/new"])
def test_the_fix_works_as_printed(box, path):
    box.manifest()
    act = f"write({path!r})"
    answer = box.run("--json", "--why", f"filesystem:write:{path}").json()
    assert attempt(box, [act])[act] != "ok"
    flags = shlex.split(answer["fix"])[1:] if answer["fix"].startswith("pass") else []
    box.manifest(*[] if flags else [answer["add"]])
    assert attempt(box, [act], *flags)[act] == "ok"


def test_a_read_only_mount_is_named(box):
    box.manifest("filesystem:write:/workspace")
    result = box.run("--why", "filesystem:write:/workspace/new", read_only=True)
    assert result.code == 1 and "/ is on a read-only mount" in result.out


def test_beside_init_it_answers_for_what_was_booted(box):
    box.manifest("app:invoke:notes")
    app = box.idle("--allow", "filesystem:write:/data")
    box.manifest("filesystem:write:/workspace")
    assert "from:  --allow" in app.ask("--why", "filesystem:write:/data/new").ok().out
    assert app.ask("--why", "filesystem:write:/workspace/new").code == 1
    assert "no other app named notes" in app.ask("--why", "app:invoke:notes").out
    app.ask("--manifest", "berth.yml", "--why", "filesystem:write:/workspace/new").ok()


def test_a_grant_that_was_missing_at_the_start_stays_denied(box):
    box.manifest("filesystem:write:/workspace", "filesystem:read:/workspace/late")
    script = """
        echo x >/workspace/late
        cat /workspace/late || agent-init --why filesystem:read:/workspace/late
    """
    result = box.sh(script)
    assert result.code == 1 and "did not exist at the start" in result.out
    assert box.sh(script).ok().out == "x\n"


def test_a_file_that_comes_later_beside_a_hidden_one_is_denied(box):
    box.manifest(sandbox={"hide": [box.write("/data/secret", "x")]})
    script = "agent-init --why filesystem:read:/data/late; read go; cat /data/late"
    app = box.start("sh", "-c", script).wait_for("denied: filesystem:read:/data/late")
    box.write("/data/late", "x")
    app.finish("go\n").refused("Permission denied", code=1)
    assert box.sh(script, input="go\n").ok().out.startswith("allowed")


def test_inside_it_knows_that_its_own_description_can_be_read(box):
    box.manifest("filesystem:read:/app")
    box.sh(
        'cat "$AGENT_INIT_BOUNDARY"; agent-init --why "filesystem:read:$AGENT_INIT_BOUNDARY"'
    ).ok()


def test_a_limit_that_is_not_held_is_no_denial(box):
    box.manifest("network:connect:5432")
    strict = box.run("--why", "network:connect:22", env=at_abi(2))
    assert strict.code == 1 and "nothing runs without --best-effort" in strict.out
    lenient = box.run("--best-effort", "--why", "network:connect:22", env=at_abi(2)).ok()
    assert "not enforced here" in lenient.out


@pytest.mark.parametrize(
    ("mode", "code"), [("read-only", 1), ("workspace-write", 0), ("danger-full-access", 0)]
)
def test_under_containment_outside_and_inside_agree(box, mode, code):
    why = ["--why", "filesystem:write:new"]
    assert box.run("--containment", mode, *why).code == code
    if mode != "danger-full-access":
        assert box.run("--containment", mode, "--", "agent-init", *why).code == code


def test_a_malformed_request_is_a_usage_error(box):
    box.manifest()
    requests = ["passwd", "filesystem:wirte:/x", "network:host:*.com", "network:connect:http"]
    requests += ["request:example.com", "app:invoke:*", "github:delete:repos"]
    script = 'for each; do agent-init --why "$each"; echo $?; done'
    result = box.plain("sh", "-c", script, "sh", *requests)
    assert result.out.split() == ["2"] * len(requests)
    assert result.err.count("fix: ") == len(requests)


def test_before_a_boot_it_knows_of_the_folders_that_the_boot_will_grant(box):
    box.manifest("filesystem:read:/workspace", runtime="python")
    sdk, other = (box.write(f"/opt/{name}/a.py", "") for name in ("berth/sdk-python", "other"))
    box.write("/opt/berth/sdk-python/berth_sdk/runtime.py", f"print(open({sdk!r}).read() + 'read')")
    assert [box.run("--why", f"filesystem:read:{path}").code for path in (sdk, other)] == [0, 1]
    assert box.run().ok().out == "read\n"
