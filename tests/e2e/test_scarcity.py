"""No space, no descriptors, no processes: a clear refusal, or a run that is still confined."""

import signal
from pathlib import Path

import pytest

from harness import SANITIZED
from harness.broker import Client
from harness.faults import AS_INIT, PASSWD, idle, limited

APP = ["sh", "-c", "echo started; true >/outside/file && echo escaped; true"]
BOOT = [*AS_INIT, "agent-init"]
CONTAIN = ["agent-init", "--containment", "read-only", "--allow", "network:host:example.com"]

# Puts every folder that a run writes on one small file system, and fills that.
FILL = """
mount -t tmpfs -o size=1m,nr_inodes=200,mode=755 full /full
for folder in etc run tmp var; do
    mkdir /full/$folder
    find /$folder -maxdepth 1 -type f -exec cp -a {} /full/$folder ';'
    mount --bind /full/$folder /$folder
done
"""
FILLERS = {
    "blocks": "! cat /dev/zero >/full/filler",
    "inodes": "! touch $(seq -f /full/%g 200)",
}


@pytest.fixture
def box(box):
    box.manifest("filesystem:write:/tmp/out", "network:host:example.com")
    box.mkdir("/outside")
    box.write("/outside/file", "", mode=0o666)
    return box


def test_unconfined_the_app_escapes(box):
    assert box.plain(*APP, user=1000).ok().out == "started\nescaped\n"


@pytest.fixture(params=FILLERS)
def full(box, request):
    """A container with a full disk."""
    box.mkdir("/full")
    box.write("/etc/passwd", PASSWD)
    box.write("/var/old.json", "the old policy")
    box.write("/var/kept", "")
    container = idle(box)
    container.exec("sh", "-ec", FILL + FILLERS[request.param]).ok()
    return container


def test_a_boot_on_a_full_disk_damages_nothing_and_says_what_is_wrong(full):
    before = full.exec("ls", "/etc").ok().out
    result = full.exec(*BOOT, *APP)
    assert "No space left on device" in result.err and "fix: " in result.err
    assert (result.code, result.out) in [(0, "started\n"), (125, "")]
    assert full.exec("cat", "/etc/passwd").out == PASSWD
    assert full.exec("ls", "/etc").out == before

    full.exec("find", "/full", "-maxdepth", "1", "-type", "f", "-delete").ok()
    script = "id -un; echo >/tmp/out/file; agent-init --describe >/dev/null"
    assert full.exec(*BOOT, "sh", "-ec", script).ok().out == "berth-app\n"


def test_compiling_on_a_full_disk_keeps_the_old_policy(full):
    result = full.ask("--compile-policy", "-o", "/var/old.json")
    result.refused("No space left on device", code=1)
    assert (
        full.exec("sh", "-c", "ls /var; cat /var/old.json").out == "kept\nold.json\nthe old policy"
    )


@pytest.mark.parametrize("full", ["blocks"], indirect=True)
def test_files_that_cannot_grow_are_reported_and_the_command_runs_on(full):
    audited = full.exec(*BOOT, "--audit-log", "/var/kept", *APP).ok()
    assert audited.out == "started\n" and "the audit log is missing events" in audited.err
    spilled = full.exec(*CONTAIN, "--json", "--spill", "/var/kept", *APP).ok().json()
    assert (spilled["stdout"], spilled["spill"]["complete"]) == ("started\n", False)


@pytest.mark.skipif(SANITIZED, reason="the sanitizer needs descriptors and threads of its own")
@pytest.mark.parametrize("mode", [["agent-init"], CONTAIN], ids=["boot", "containment"])
@pytest.mark.parametrize(
    ("limit", "least", "cause"),
    [("nofile", 3, "No file descriptors"), ("nproc", 1, "limit on processes")],
)
def test_under_any_limit_it_runs_confined_or_names_the_limit(box, mode, limit, least, cause):
    container = idle(box)
    uid = 100000 + container.pid  # Its processes are counted across the whole machine.
    for value in range(least, 64):
        result = container.exec("prlimit", f"--{limit}={value}", *mode, *APP, user=uid)
        if result.code == 0:
            break
        assert result.refused(cause).out == ""
    assert value > least and result.ok().out == "started\n"


def test_init_without_descriptors_fails_the_apps_sockets_and_recovers(box):
    script = """
import socket, sys
print("ready", flush=True)
for line in sys.stdin:
    try:
        print(socket.socket().close() or "ok", flush=True)
    except OSError as error:
        print(error.strerror, flush=True)
"""
    container = box.start("python3", "-Sc", script)
    assert container.read_line() == "ready"
    with limited(container.pid, "nofile", 3):
        status = container.spawn("agent-init", "--status")
        container.send("\n")
        assert container.read_line() == "Too many open files"
    container.send("\n")
    assert container.read_line() == "ok" and status.wait().ok()
    with limited(container.pid, "nofile", 3):
        assert container.stop().code == 128 + signal.SIGTERM


def sleeps_of(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("\nvoluntary_ctxt_switches:")[2].split()[0])


def test_a_broker_without_descriptors_serves_its_queue_once_it_has_some(box):
    inside = box.network.inside
    container = box.idle()
    broker = container.child("egress-broker")

    def ask():
        return Client(inside.connect("127.0.0.1", 8090)).ask("http://denied.test/")

    assert ask().reply().status == 403
    with limited(broker, "nofile", 0):
        slept = sleeps_of(broker)
        waiting = ask()
        container.until(lambda: sleeps_of(broker) >= slept + 3, "pauses between its tries")
    assert waiting.reply().status == 403 and container.child("egress-broker") == broker
