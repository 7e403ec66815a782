"""The services file: other daemons, started before the apps and kept running."""

import json

import pytest

from harness import eventually

FILE = "/etc/agent-init/services.yml"
LISTEN = """
import os, signal, socket, time
time.sleep(0.2)
server = socket.socket(socket.AF_UNIX)
os.unlink("/run/daemon.sock")
server.bind("/run/daemon.sock")
os.chmod("/run/daemon.sock", 0o666)
server.listen()
signal.pause()
"""


@pytest.fixture(autouse=True)
def manifest(box):
    box.manifest("browser:screenshot:*")


def service(name, script, **keys):
    return {"name": name, "command": ["sh", "-ec", script], **keys}


def list_services(box, *entries, path=FILE):
    return box.write(path, json.dumps({"services": entries}))


def states(running):
    listed = running.status()["services"][1:]
    return {each["name"]: (each["state"], each["restarts"]) for each in listed}


def test_each_is_ready_before_the_next_starts_and_leftovers_do_not_count(box):
    box.write("/run/daemon.sock", "")
    box.write("/run/made", "stale")
    box.mkdir("/run/there-already")
    list_services(
        box,
        service("a", "sleep 0.2; echo new >/run/new; mv /run/new /run/made; exec sleep 600")
        | {"ready": {"file": "/run/made", "timeout": 60}},
        service("b", "cp /run/made /run/seen; mkdir -p /run/there-already", restart="never")
        | {"ready": {"file": "/run/there-already", "timeout": 60}},
        {"name": "c", "command": ["python3", "-Sc", LISTEN]}
        | {"ready": {"socket": "/run/daemon.sock", "timeout": "1m"}},
    )
    app = "import socket; socket.socket(socket.AF_UNIX).connect('/run/daemon.sock')"
    box.python(app).ok()
    assert box.read("/run/seen") == "new\n"


def test_rules_bind_to_what_a_service_has_mounted(box):
    box.manifest("filesystem:write:/context")
    box.mkdir("/context")
    mount = "sleep 0.2; mount -t tmpfs -o mode=1777 context /context"
    ready = {"mount": "/context", "timeout": 60}
    list_services(box, service("fs", mount, ready=ready, restart="on-failure"))
    assert box.sh("touch /context/a; stat -fc %T /context", privileged=True).ok().out == "tmpfs\n"
    assert not box.path("/context/a").exists()


def test_a_capability_calls_for_it_and_a_variable_turns_it_off(box):
    path = list_services(
        box,
        service("wanted", "exec sleep 600", when="browser:*"),
        {"name": "unwanted", "command": ["not-installed"], "when": "network:peer:*"},
        service("off", "exec sleep 600", unless="MODE=1"),
        service("on", "exec sleep 600", unless="MODE=10"),
        path="/etc/other.yml",
    )
    assert list(states(box.idle("--services", path, env={"MODE": 1}))) == ["wanted", "on"]


def test_it_has_its_user_only_the_secrets_it_names_and_none_of_the_apps_stdio(box):
    box.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\nkeeper:x:700:701::/var/keeper:/bin/sh\n")
    report = 'echo "$0: $(id -u) $(id -G) $HOME $(pwd) $A_TOKEN,$B_TOKEN $BERTH_APP_GID <$(cat)>"'
    list_services(
        box,
        *(
            {"name": name, "command": ["sh", "-c", report, name], "restart": "never"} | keys
            for name, keys in {
                "named": {"user": "keeper", "env": ["A_TOKEN"]},
                "grouped": {"user": "0:50"},
                "numbered": {"user": "800:801", "when": "browser:*"},
            }.items()
        ),
    )
    running = box.start("cat", env={"A_TOKEN": "a", "B_TOKEN": "b"})
    running.wait_for("named: 700 701 9999 /var/keeper / a,  <>\n")
    running.wait_for("grouped: 0 50 ")
    running.wait_for("numbered: 800 801 9999 / / , 10000 <>\n")
    assert running.finish("for the app").ok().out == "for the app"


def test_another_user_takes_root(box):
    list_services(box, service("s", "true", user=700))
    box.run("true", user=1000).refused("the service s cannot be run as 700")


def test_restart_rules_and_health(box):
    list_services(
        box,
        service("always", "exec sleep 600"),
        service("flaky", "! mkdir /run/tried 2>/dev/null", restart="on-failure"),
        service("once", "exec sleep 600", restart="never"),
    )
    running = box.idle()

    def kill(name):
        [pid] = [each["pid"] for each in running.status()["services"] if each["name"] == name]
        running.exec("kill", "-KILL", pid).ok()

    kill("always")
    expected = {"always": ("running", 1), "flaky": ("exited", 1), "once": ("running", 0)}
    eventually(lambda: states(running) == expected)
    running.ask("--status").ok()
    kill("once")
    running.wait_for("once exited with status 137\n")
    result = running.ask("--status")
    assert result.code == 1 and "exited (137)" in result.out and "unhealthy" in result.out


def test_a_service_that_keeps_failing_is_restarted_while_the_app_goes_on(box):
    list_services(box, service("broken", "exit 9"))
    running = box.idle()
    eventually(lambda: len(running.events("service_exited")) >= 3)
    event = running.stop().events("service_exited")[0]
    assert (event["service"], event["exitCode"], event["restarting"]) == ("broken", 9, True)


def test_a_service_that_cannot_get_ready_stops_the_boot(box):
    never = {"socket": "/run/never.sock", "timeout": "100ms"}
    box.write("/usr/local/bin/plain-file", "")
    for entry, phrase in [
        (service("s", "exec sleep 600", ready=never), "not ready at /run/never.sock within 100ms"),
        (service("s", "exit 3", ready=never | {"timeout": 60}), "status 3 before it was ready"),
        (service("s", "true", user="ghost"), "unknown user ghost"),
        ({"name": "s", "command": ["absent"]}, "cannot run absent: not found"),
        ({"name": "s", "command": ["plain-file"]}, "it is not executable"),
    ]:
        list_services(box, entry)
        assert box.run("echo", "started").refused(phrase, "fix:").out == ""
    box.run("--services", "/nowhere.yml", "true").refused("/nowhere.yml")


def test_a_stop_does_not_wait_for_a_service_to_get_ready(box):
    ready = {"file": "/run/never", "timeout": "10m"}
    list_services(box, service("slow", "echo starting; exec sleep 600", ready=ready))
    running = box.start("echo", "started").wait_for("starting")
    assert running.stop().refused("stopped before the app started", code=143).out == ""


def test_every_fault_in_the_file_is_reported_with_its_line(box):
    text = """\
        services:
          - name: one
            command: sleep 600
            restart: sometimes
            redy: {}
          - command: []
            ready: {socket: /a, file: /b}
    """
    box.write(FILE, text)
    box.run("true").refused(*(f"{FILE}:{line}:" for line in range(3, 8)))


def test_neither_the_file_nor_a_program_may_be_within_an_apps_reach(box):
    box.manifest("filesystem:write:/workspace")
    box.mkdir("/workspace", owner=10000)
    for folder in "/workspace", "/tmp/app":
        path = list_services(box, path=f"{folder}/services.yml")
        box.run("--services", path, "true").refused(f"could rewrite the services file {path}")

    box.write("/workspace/bin/daemon", "#!/bin/sh\n", mode=0o755)
    list_services(box, {"name": "s", "command": ["daemon"]})
    env = {"PATH": "/workspace/bin:" + box.env["PATH"]}
    box.run("true", env=env).refused("could rewrite a service's program /workspace/bin/daemon")
    box.manifest()
    box.run("true", env=env).ok()
