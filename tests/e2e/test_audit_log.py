"""--audit-log: a record that apps can neither write nor forge."""

import json
import time
from collections import Counter
from pathlib import Path

import pytest

from harness import at_abi, attempt, eventually
from harness.apps import shell_app
from harness.broker import API, GRANT, NO_DELETE, parse_env
from harness.bus import PUBLISH, SUBSCRIBE, Bus, frame
from harness.mocks import Reply

LOG = "/var/log/audit.jsonl"
APP = 10000
NO_TOPICS = {"rules": [{"effect": "deny", subject: "*"} for subject in ("publish", "subscribe")]}


def records(box):
    return [json.loads(line) for line in box.read(LOG).splitlines()]


def test_it_records_boots_decisions_and_exits_and_nothing_that_an_app_prints(box):
    box.manifest(
        "network:host:example.com", sandbox={"rules": [{"effect": "deny", "publish": "*"}]}
    )
    script = """
        echo '{"source":"agent-init","event":"forged"}' >&2
        agent-init --publish '"}\n{"event":"forged"}' 1 || true
        curl -s http://other.example.com/
        exit 3
    """
    result = box.sh(script, "--audit-log", LOG, "--quiet")
    assert result.code == 3 and [event["event"] for event in result.events()] == ["forged"]
    first = records(box)
    assert [(each["source"], each["event"], each.get("app")) for each in first] == [
        ("agent-init", "boot_started", None),
        ("berth-entrypoint", "cgroup_delegation", None),
        ("agent-init", "capability_policy_applied", "app"),
        ("agent-init", "capabilities_dropped", "app"),
        ("agent-init", "namespace_seccomp_filter", "app"),
        ("agent-init", "network_seccomp_filter", "app"),
        ("agent-init", "app_uid_applied", "app"),
        ("context-bus", "publish_denied", "app"),
        ("egress-broker", "navigate_denied", "app"),
        ("agent-init", "app_exited", "app"),
        ("agent-init", "boot_ended", None),
    ]
    assert first[-1]["exitCode"] == 3 and all(each["timestamp"] > 0 for each in first)
    assert all(each["timestampMs"] // 1000 == each["timestamp"] for each in first)
    assert box.path(LOG).stat().st_mode & 0o777 == 0o600

    running = box.idle("--audit-log", LOG)
    running.ask("--exec", "echo", "hello").ok()
    running.stop()
    both = records(box)
    assert both[: len(first)] == first and len({each["bootId"] for each in both}) == 2
    assert [each["command"] for each in both if each["event"] == "exec_requested"] == ["echo hello"]


def test_a_refused_boot_is_recorded(box):
    box.manifest("nonsense")
    box.run("--audit-log", LOG, "true").refused()
    [record] = records(box)
    assert record["event"] == "capability_enforcement_refused" and "berth.yml:4" in record["reason"]


@pytest.mark.parametrize("abi", [2, 9])
@pytest.mark.parametrize("user", [0, 1000])
def test_an_app_cannot_change_it_even_at_inits_own_uid(box, abi, user):
    box.manifest()
    box.mkdir("/var/log", owner=user)
    acts = [
        f"write('{LOG}')",
        f"os.truncate('{LOG}', 0)",
        f"os.open('{LOG}', os.O_RDONLY | os.O_TRUNC)",
        f"os.unlink('{LOG}')",
        f"os.rename('{LOG}', '/var/log/old')",
        f"os.link('{LOG}', '/tmp/app/link')",
        "os.readlink('/proc/1/fd/3')",
    ]
    control = "write('/tmp/app/own')"
    results = attempt(box, [*acts, control], "--audit-log", LOG, user=user, env=at_abi(abi))
    assert [act for act in results if results[act] not in ("EACCES", "EPERM", "EXDEV")] == [control]
    assert records(box)[0]["event"] == "boot_started"


def test_neither_an_app_nor_a_daemon_inherits_its_descriptor(box):
    box.manifest()
    listing = "ls -l /proc/self/fd/ > /run/list; mv /run/list /run/daemon"
    entry = {"name": "d", "command": ["sh", "-c", listing], "restart": "never"}
    ready = {"ready": {"file": "/run/daemon", "timeout": 60}}
    box.write("/etc/agent-init/services.yml", json.dumps({"services": [entry | ready]}))
    app = box.run("--audit-log", LOG, "ls", "-l", "/proc/self/fd/").ok().out
    assert app.count("->") == box.read("/run/daemon").count("->") == 4


def test_a_place_that_an_app_could_reach_is_refused(box):
    workspace = "/workspace/.berth/dev-workspace"
    box.manifest("filesystem:write:/workspace", "filesystem:write:/tmp/own")
    box.mkdir("/tmp/own", owner=10000)
    for folder in "/tmp/own", "/tmp/own/roots", "/tmp/app", "/run/berth/app", workspace:
        box.path(folder).mkdir(parents=True, exist_ok=True)
        result = box.run(
            "--audit-log", f"{folder}/log", "true", env={"BERTH_WORKSPACE_ROOT": workspace}
        )
        result.refused("could write or replace the audit log")

    box.link("/var/log/link", "/etc/passwd", owner=10000)
    box.run("--audit-log", "/var/log/link", "true").refused("symbolic link")
    box.run("--audit-log", "/dev/null", "true").refused("not a regular file")
    box.run("--audit-log", "/nowhere/log", "true").refused("cannot open the audit log")
    with box.path(LOG).open("a") as file:
        box.run("--audit-log", LOG, "true", stderr=file).refused()
    assert "is also the app's stdio" in box.read(LOG)


def test_a_line_that_an_earlier_run_left_torn_is_not_continued(box):
    box.manifest()
    box.write(LOG, '{"event":"to')
    box.run("--audit-log", LOG, "true").ok()
    assert json.loads(box.read(LOG).splitlines()[1])["event"] == "boot_started"


def test_after_a_full_disk_every_line_parses_and_the_loss_is_recorded(box):
    box.manifest(GRANT, sandbox=NO_TOPICS)
    script = f"""
        mount -t tmpfs -o size=64k small /var/log
        exec agent-init --audit-log {LOG} sh -c 'echo app-is-up; exec sleep 600'
    """
    running = box.start_plain("sh", "-ec", script, privileged=True).wait_for("app-is-up")
    with Bus(box, running) as bus:
        client, log = bus.client(APP), Path(f"/proc/{running.pid}/root{LOG}")
        for _ in range(500):
            client.ask(PUBLISH, "t")
        running.ask("--exec", "curl", "-s", "http://denied.test/[1-100]").ok()
        running.wait_for("the audit log is missing events: No space left")
        running.exec("mount", "-o", "remount,size=1m", "/var/log").ok()

        def total(name):
            found = [json.loads(line) for line in log.read_text().splitlines()]
            return sum(each.get("count", 1) for each in found if each["event"].startswith(name))

        caused = ("publish_denied", "navigate_denied", "exec_", "events_lost")
        eventually(lambda: total(caused) >= 602, "the count of what was lost")
        assert 0 < total("publish_denied") < 500 and total(caused) == 602


@pytest.mark.parametrize("is_limited", [True, False])
def test_a_flood_is_counted_and_hides_neither_another_app_nor_another_kind(box, is_limited):
    for name in "noisy", "quiet":
        shell_app(box, name, "echo up-$HOME >&2; exec sleep 600", sandbox=NO_TOPICS)
    env = {} if is_limited else {"AGENT_INIT_AUDIT_LIMIT": 0}
    running = box.start("--audit-log", LOG, "--quiet", env=env).wait_for("up-/tmp/quiet")
    count = 10_000
    with Bus(box, running) as bus:
        noisy, quiet = bus.client(APP), bus.client(APP + 1)
        refusal = noisy.ask(PUBLISH, "t")
        reader = bus.meanwhile(noisy.expect, refusal * (count - 1))
        noisy.send(frame(PUBLISH, "t") * (count - 1))
        reader.result()
        noisy.ask(SUBSCRIBE, "t"), quiet.ask(PUBLISH, "t")
    running.stop()
    kept = Counter((each["event"], each.get("app")) for each in records(box))
    summaries = [each for each in records(box) if each["event"] == "events_left_out"]
    left_out = sum(each["count"] for each in summaries)
    assert {(each["app"], each["kind"]) for each in summaries} <= {("noisy", "publish_denied")}
    assert kept["publish_denied", "noisy"] + left_out == count
    assert left_out > count / 2 if is_limited else left_out == 0
    assert kept["subscribe_denied", "noisy"] == kept["publish_denied", "quiet"] == 1


def test_it_has_each_replys_status_and_each_tunnels_bytes_and_duration(box, lab):
    def slowly(request):
        time.sleep(0.2)
        return Reply(bytes(3_000_000), status=201)

    lab.origin(slowly)
    lab.manifest(GRANT)
    script = f"""
        curl -so /dev/null 'http://{API}/plain?secret'
        head -c 100000 /dev/zero | curl -so /dev/null --proxytunnel --data-binary @- http://{API}/
    """
    assert "request_ended" not in box.sh(script, "--audit-log", LOG).ok().err
    ended = {each["event"]: each for each in records(box) if "durationMs" in each}
    request, plain, tunnel = ended.values()
    assert plain["event"] == "connection_closed" and 50 < plain["bytesSent"] < 500
    assert 0 < plain["bytesReceived"] - 3_000_000 < 500
    assert (request["event"], request["path"], request["status"]) == (
        "request_ended",
        "/plain",
        201,
    )
    assert (tunnel["event"], tunnel["host"]) == ("tunnel_closed", API)
    assert 0 < tunnel["bytesSent"] - 100_000 < 500 and 0 < tunnel["bytesReceived"] - 3_000_000 < 500
    assert request["durationMs"] >= 190 and tunnel["durationMs"] >= 190


def test_what_is_still_open_when_the_container_stops_is_recorded_too(box, lab):
    accept = lab.listen()
    lab.manifest(GRANT)
    lab.running = box.idle("--audit-log", LOG)
    tunnel, far_end = lab.tunnel(f"{API}:80").send("hello\n"), accept()
    request, origin = lab.connect().ask(f"http://{API}/slow"), accept()
    assert far_end.reader.readline() == b"hello\n" and b"/slow" in origin.read_head()
    lab.running.stop()
    ended = {each["event"]: each for each in records(box) if "durationMs" in each}
    assert (ended["tunnel_closed"]["bytesSent"], ended["request_ended"]["status"]) == (6, 0)
    assert ended["tunnel_closed"]["bytesReceived"] == 0
    tunnel.close(), request.close()


def test_an_inspected_tunnel_is_recorded_with_the_bytes_inside_its_tls(box, lab):
    lab.tls_origin()
    lab.manifest(GRANT, rules=NO_DELETE)
    lab.running = box.idle("--audit-log", LOG)
    lab.env = parse_env(lab.running.ask("--exec", "env", "-0").ok().out)
    request = "GET / HTTP/1.1\r\nConnection: close\r\n\r\n"
    reply = lab.tls().send(request).reader.read()
    lab.running.stop()
    (closed,) = (each for each in records(box) if each["event"] == "tunnel_closed")
    assert (closed["host"], closed["port"]) == (API, 443) and "durationMs" in closed
    assert (closed["bytesSent"], closed["bytesReceived"]) == (len(request), len(reply))
