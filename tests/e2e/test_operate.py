"""--status, --publish and --subscribe, and who may use the control socket."""

import json
import re

import pytest

from harness import at_abi
from harness.bus import Bus

# Speaks to the control socket by hand, with a token of zeros. Prints whether init answered.
ASK_WITHOUT_TOKEN = r"""
import re, socket
name = re.search(r"@(agent-init/\S+)", open("/proc/net/unix").read())[1]
def answers(size):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as control:
        try:
            control.connect("\0" + name)
            return bool(control.recv(4) and control.send(bytes(size)) and control.recv(4))
        except OSError:
            return False
print(any([answers(size) for size in range(8, 400, 8)]))
"""


def test_status_shows_apps_services_and_counters(box):
    box.manifest("network:host:example.com", name="notes")
    running = box.idle()
    running.ask("--publish", "t", "1").ok()
    running.ask("--exec", "curl", "-s", "http://other.example.com/")
    status = running.status()
    assert running.err.startswith(f"[berth:entrypoint] boot id: {status['bootId']}\n")
    [app] = status["apps"]
    assert running.exec("cat", f"/proc/{app.pop('pid')}/comm").out in ("sleep\n", "sh\n")
    assert app == {"name": "notes", "state": "running", "uid": 10000, "network": "brokered"}
    assert (status["bus"]["published"], status["broker"]["denied"]) == (1, 1)

    page = running.ask("--status").ok().out
    for line in (
        r"notes +running +\d+ +10000 +brokered",
        r"context-bus +running +\d+ +0",
        r"egress-broker +running +\d+ +0",
        r"broker +connections \d, allowed 0, denied 1",
        "healthy",
    ):
        assert re.search(f"^ *{line}$", page, re.MULTILINE), page
    assert running.ask("--status", "--quiet").ok().out == ""


def test_status_is_unhealthy_while_stopping_and_where_nothing_has_booted(box):
    box.run("--status").refused("no agent-init has booted here", code=1)
    box.manifest()
    script = "trap 'echo stopping' TERM; echo up; sleep 600 & wait; exec sleep 600"
    running = box.start("--grace", "10m", "sh", "-c", script).wait_for("up\n")
    running.signal(15)
    result = running.wait_for("stopping\n").ask("--status")
    assert result.code == 1 and "unhealthy" in result.out


@pytest.mark.parametrize("abi", [2, 6])
@pytest.mark.parametrize("user", [0, 1000])
def test_no_app_can_use_the_control_socket_even_at_inits_own_uid(box, abi, user):
    box.manifest()
    script = """
        for mode in --status --metrics --pending '--approve 1' '--rpc app' '--exec true'; do
            agent-init $mode 2>&1 | grep -c 'only the operator may ask'
        done
        python3 -Sc "$0"
        exec sleep 600
    """
    running = box.start("sh", "-c", script, ASK_WITHOUT_TOKEN, user=user, env=at_abi(abi))
    assert [running.read_line() for _ in range(7)] == ["1"] * 6 + ["False"]
    running.ask("--status").ok()
    running.ask("--exec", "agent-init", "--status").refused("only the operator", code=1)
    running.ask("--status", user=4321).refused("only the operator may ask", code=1)
    assert running.exec("python3", "-Sc", ASK_WITHOUT_TOKEN, user=0).out == "True\n"


def test_idle_connections_from_an_app_do_not_lock_the_operator_out(box):
    box.manifest()
    crowd = r"""
        import re, signal, socket
        name = "\0" + re.search(r"@(agent-init/\S+)", open("/proc/net/unix").read())[1]
        crowd = [socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) for _ in range(300)]
        for each in crowd:
            each.connect(name)
            each.recv(4)
        print("crowded", flush=True)
        signal.pause()
    """
    running = box.start(
        "python3", "-S", box.write("/app/crowd.py", crowd), user=1000, env=at_abi(2)
    )
    running.wait_for("crowded").ask("--status").ok()


def test_subscribe_prints_each_event_as_one_line_of_ascii_json(box):
    box.manifest()
    running = box.idle(env={"BERTH_CONTEXT_BUS_SOCKET": "/run/moved.sock"})
    del running.env["BERTH_CONTEXT_BUS_SOCKET"]
    listener = running.spawn("agent-init", "--subscribe", "t").wait_for('subscribed to "t"')
    running.ask("--publish", "t", '{"a":\n12345678901234567890.10}').ok()
    assert listener.read_line() == '{"a": 12345678901234567890.10}'
    running.ask("--publish", "t", "-1").ok()
    assert listener.read_line() == "-1"
    value = ["é\u009b\x7f😀" * 200_000]
    running.ask("--publish", "t", "-", input=json.dumps(value, ensure_ascii=False)).ok()
    line = listener.read_line()
    assert line.isascii() and line.isprintable() and json.loads(line) == value

    with Bus(box, running, "/run/moved.sock") as bus:
        for payload, printed in [
            (b"\x1b[2J\n", "\x1b[2J\n"),
            (b"1\0 2", "1\0 2"),
            (b'"\xff"', '"\ufffd"'),
            (b"", ""),
        ]:
            bus.client().publish("t", payload)
            line = listener.read_line()
            assert json.loads(line) == printed and (line.isprintable() and line.isascii())


def test_publish_sends_only_what_an_sdk_can_read(box):
    box.manifest()
    running = box.idle()
    for bad in (
        b"",
        b"hello",
        b"{'a': 1}",
        b"01",
        b'"\xff"',
        b'"a\tb"',
        b"[1,\x012]",
        b"1\0",
        b"1 2",
    ):
        running.ask("--publish", "t", "-", input=bad).refused("not JSON", code=2)
    for size in (8 << 20) - 2, 8 << 20:
        running.ask("--publish", "t", "-", input=f'"{"x" * size}"').refused("over 8 MiB", code=1)
    running.ask("--publish", "\udcff", "1").refused("the topic is not UTF-8", code=1)
    assert running.status()["bus"]["published"] == 0


def test_inside_the_sandbox_both_are_held_to_the_apps_rules(box):
    rules = [{"effect": "deny", "publish": "admin.*"}, {"effect": "deny", "subscribe": "*"}]
    box.manifest(sandbox={"rules": rules})
    box.run("agent-init", "--publish", "notes", "1").ok()
    box.run("agent-init", "--publish", "admin.x", "1").refused("the bus refused", code=1)
    box.run("agent-init", "--subscribe", "notes").refused("the bus refused", code=1)


def test_a_boot_on_grants_alone_has_no_bus(box):
    running = box.idle("--allow", "filesystem:write:/workspace")
    running.ask("--publish", "t", "1").refused("cannot reach the bus", code=1)
