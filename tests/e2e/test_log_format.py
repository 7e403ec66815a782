"""--log-format text: one line for the boot, and one for each denial, question and exit."""

import json
import os
import re

from harness import MOCK_RANGE, eventually
from harness.bus import OK, PUBLISH, Bus

TEXT = ("--log-format", "text")
GRANT = "network:host:granted.test"
RULES = [
    {"effect": "deny", "publish": "admin*"},
    {"effect": "deny", "exec_command": "rm *"},
    {"effect": "ask", "exec_command": "echo *"},
]


def lines_of(log):
    return [
        line.removeprefix("[agent-init] ") for line in log.splitlines() if "] note: " not in line
    ]


def test_a_run_reads_as_its_denials_with_repeats_counted(box):
    box.manifest(GRANT, sandbox={"rules": RULES})
    script = """
        curl -s 'http://denied.test/[1-5]' >/dev/null
        agent-init --publish other 1
        agent-init --publish "$(printf 'admin\\033[2J\\nforged')" 1 2>/dev/null || exit 3
    """
    lines = lines_of(box.sh(script, *TEXT, "--audit-log", "/var/log/audit").err)
    repeats = [
        re.fullmatch(r"denied app: denied.test:80 \((\d) more times?\)", line) for line in lines
    ]
    assert sum(int(each[1]) for each in repeats if each) == 4
    assert [line for line, repeat in zip(lines, repeats, strict=True) if not repeat] == [
        "started app",
        "denied app: denied.test:80",
        r"denied app: publishing on admin\x1b[2J\x0aforged: "
        'denied by the sandbox rule {effect: deny, publish: "admin*"}',
        "exited app: status 3",
    ]
    recorded = [json.loads(line)["event"] for line in box.read("/var/log/audit").splitlines()]
    assert recorded.count("navigate_denied") == 5 and "capability_policy_applied" in recorded
    assert len(lines_of(box.sh(script, "--log-format", "berth").err)) > 15
    box.run("--log-format", "xml", "true").refused("berth or text")


def test_a_nul_in_a_topic_hides_nothing_that_follows_it(box):
    box.manifest(sandbox={"rules": RULES})
    running = box.idle(*TEXT)
    with Bus(box, running) as bus:
        assert bus.client(10000).ask(PUBLISH, "admin\0.drop \\u0000", "1") != OK
    assert "publishing on admin\ufffd.drop \\u0000: " in running.stop().err


def test_commands_questions_and_their_answers(box):
    box.manifest(sandbox={"rules": RULES})
    running = box.idle(*TEXT, "--audit-log", "/var/log/audit")
    running.ask("--exec", "rm", "a").refused()
    command = running.spawn("agent-init", "--exec", "echo", "hello")
    running.wait_for("question")
    running.ask("--approve", "1").ok()
    command.finish().ok()
    assert running.ask("--exec", "sh", "-c", "exit 7").code == 7
    assert lines_of(running.stop().err)[2:-1] == [
        "denied app: running rm a",
        "question app: exec_command: echo hello; answer with --approve 1 or --reject 1",
        "approved app: exec_command: echo hello",
        "exited app: a command, with status 0",
        "exited app: a command, with status 7",
    ]
    events = [json.loads(line) for line in box.read("/var/log/audit").splitlines()]
    assert [each["exitCode"] for each in events if each["event"] == "exec_exited"] == [0, 7]


def test_each_change_has_its_line_and_makes_a_denial_news_again(box, lab):
    more = "network:host:denied.test"
    keys = box.write("/etc/keys.env", "KEY=sk-First0123456789\n", mode=0o600)
    box.manifest(GRANT, sandbox={"credentials": {"KEY": ["granted.test"]}})
    lab.running = running = box.idle(*TEXT, env={"BERTH_SECRETS_FILE": keys})
    for _ in range(2):
        assert lab.get("http://denied.test/").status == 403
        running.ask("--grant", more).ok()
        assert lab.get("http://denied.test/").status == 403
        running.ask("--revoke", more).ok()
    running.ask("--grant", MOCK_RANGE, "--for", "50ms").ok()
    running.wait_for("expired").ask("--reload").ok()
    for text in ("KEY=sk-Second0123456789\n", ""):
        box.write(keys, text, mode=0o600)
        running.ask("--reload")
    *lines, refusal, _ = lines_of(running.stop().err)[2:]
    assert lines == [
        "denied app: denied.test:80",
        f"granted app: {more}",
        f"denied app: the address {lab.network.OUTSIDE} of denied.test",
        f"revoked app: {more}",
    ] * 2 + [
        f"granted app: {MOCK_RANGE} for 50ms",
        f"expired app: {MOCK_RANGE}",
        "reloaded nothing new",
        "reloaded KEY of app",
    ]
    assert refusal.startswith("not reloaded the secrets files: ") and "KEY" in refusal


def test_a_client_that_takes_no_proxy_has_its_denial_too(box):
    box.manifest(GRANT)
    log = box.run(*TEXT, "curl", "-s", "--noproxy", "*", "http://denied.test/").err
    assert "denied app: looking up denied.test: it is not granted; add network:host:" in log


def test_a_variable_chooses_for_a_boot_and_the_flag_overrides_it(box):
    box.manifest(GRANT)
    env = {"AGENT_INIT_LOG_FORMAT": "text"}
    assert lines_of(box.run("true", env=env).err) == ["started app", "exited app: status 0"]
    assert box.run("--log-format=berth", "true", env=env).events("app_exited")
    command = ("--containment", "read-only", "--allow", GRANT, "curl", "-s", "http://denied.test/")
    assert box.run(*command, env=env).err == ""
    box.run("true", env={"AGENT_INIT_LOG_FORMAT": "xml"}).refused("AGENT_INIT_LOG_FORMAT")


def test_a_contained_command_shows_the_brokers_denials_only_when_asked(box):
    command = ("--containment", "read-only", "--allow", GRANT, "curl", "-s", "http://denied.test/")
    assert box.run(*command).err == ""
    assert re.search(
        r"^\[agent-init\] denied \S+: denied.test:80$", box.run(*TEXT, *command).err, re.M
    )


def test_colour_is_only_for_a_terminal(box):
    box.manifest(GRANT)

    def screen(**env):
        far, near = os.openpty()
        with open(far, "rb", buffering=0) as reader, open(near) as terminal:
            box.run(*TEXT, "curl", "-s", "http://denied.test/", stderr=terminal, env=env).ok()
            seen = bytearray()
            eventually(lambda: seen.extend(reader.read(4096)) or b"status 0" in seen)
            return seen

    assert b"\033[1;31mdenied\033[0m app" in screen()
    assert b"\033" not in screen(NO_COLOR=1)


def test_a_refused_protected_path_is_one_line(box):
    box.mkdir("/workspace", mode=0o777)
    box.write("/workspace/.env", "secret")
    box.manifest("filesystem:write:/workspace", sandbox={"protect": ["env"]})
    lines = lines_of(box.sh("! cat /workspace/.env 2>/dev/null", *TEXT).ok().err)
    assert lines[1:-1] == ["denied app: read /workspace/.env (protect: env)"]
