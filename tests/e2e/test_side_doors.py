"""What Landlock's file and port rules leave open. tests/unit/test_filters.c walks every row."""

import json
import platform

import pytest

from harness import ABI, at_abi, attempt, attempt_unconfined, attempts_command, needs_abi

KEYCTL = 250 if platform.machine() == "x86_64" else 219

CLOSED = {
    "SysV shared memory": "checked(libc.shmget(0, 4096, 0o600))",
    "SysV semaphores": "checked(libc.semget(0, 1, 0o600))",
    "SysV messages": "checked(libc.msgget(0, 0o600))",
    "POSIX queues": "checked(libc.mq_open(b'/q', os.O_CREAT | os.O_RDWR, 0o600, None))",
    "keyrings": f"syscall({KEYCTL}, 0, -1, 1)",
    "user namespaces": "assert os.system('unshare --user true') == 0",
    "ptrace": "assert os.system('strace -o /dev/null true') == 0",
    "vsock": "socket(40)",
    "other netlink": "socket(AF_NETLINK, SOCK_DGRAM, 4)",
}


@pytest.mark.parametrize("name", CLOSED)
def test_a_side_door_is_closed_even_to_an_open_app(box, name):
    box.manifest("network:connect:*")
    acts = {name: CLOSED[name]}
    if (control := attempt_unconfined(box, acts)[name]) != "ok":
        pytest.skip(f"this kernel does not offer it: {control}")
    assert attempt(box, acts)[name] in ("EPERM", "ENOSYS", "EAFNOSUPPORT", "AssertionError()")


def test_the_app_has_no_privilege_and_no_way_to_one(box):
    box.manifest()
    box.install("/usr/bin/id", "setuid-id")
    box.path("/usr/local/bin/setuid-id").chmod(0o4755)
    lines = box.sh("cat /proc/self/status; echo euid: $(setuid-id -u)", privileged=True).ok().out
    status = {
        key: value.split() for key, value in (line.split(":", 1) for line in lines.splitlines())
    }
    assert status["Uid"] == status["Gid"] == ["10000"] * 4
    assert status["Groups"] == ["9999", "10000"]
    assert {int(status[f"Cap{each}"][0], 16) for each in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"], status["euid"]) == (["1"], ["2"], ["10000"])
    assert box.plain("setuid-id", "-u", user=10000).out == "0\n"


OUTSIDER = """
import os, socket, sys
servers = [socket.socket(socket.AF_UNIX) for _ in range(2)]
for server, name in zip(servers, ("/tmp/outside.sock", "\\0outside")):
    server.bind(name)
    server.listen()
os.chmod("/tmp/outside.sock", 0o777)
print(os.getpid(), flush=True)
sys.stdin.read()
"""


def against_outsider(box, env, user, acts):
    """Each act's result for the app, with an unconfined process of the app's own uid as PID."""
    box.manifest()
    script = 'echo up >&2; read -r PID; export PID; exec "$@"'
    command = attempts_command(
        {name: "PID = int(os.environ['PID']);" + act for name, act in acts.items()}
    )
    app = box.start("sh", "-c", script, "sh", *command, env=env, user=user).wait_for("up\n")
    pid = app.spawn("python3", "-c", OUTSIDER, user=user or 10000).read_line()
    control = app.exec(*command, user=user or 10000, env={"PID": pid}).ok().json()
    assert control == dict.fromkeys(acts, "ok")
    app.send(pid + "\n")
    return json.loads(app.read_line())


REACHING = {
    "environ": "read(f'/proc/{PID}/environ')",
    "descriptors": "os.readlink(f'/proc/{PID}/fd/0')",
    "prlimit": "resource.prlimit(PID, resource.RLIMIT_CORE, (0, 0))",
    "signal": "os.kill(PID, 0)",
    "abstract": "unix('\\0outside')",
    "pathname": "unix('/tmp/outside.sock')",
}


@pytest.mark.parametrize("abi", [2, 6, 9])
def test_what_holds_against_a_process_of_the_same_uid(box, abi):
    assert against_outsider(box, at_abi(abi), 1000, REACHING) == {
        "environ": "EACCES",
        "descriptors": "EACCES",
        "prlimit": "EPERM",
        "signal": "EPERM" if abi >= 6 else "ok",
        "abstract": "EPERM" if abi >= 6 else "ok",
        "pathname": "EACCES" if abi >= 9 else "ok",
    }


@needs_abi(9)
def test_berths_sockets_and_the_apps_own_stay_reachable(box):
    box.manifest("network:peer:*")
    listeners = """
import socket, subprocess, sys, os
names = ["/tmp/berth-semantic-fs.sock", "/tmp/berth-mesh.sock", "/tmp/stranger.sock"]
servers = [socket.socket(socket.AF_UNIX) for _ in names]
for server, name in zip(servers, names):
    server.bind(name), server.listen(), os.chmod(name, 0o777)
sys.exit(subprocess.call(sys.argv[1:]))
"""
    acts = {
        name: f"unix('/tmp/{name}.sock')"
        for name in ("berth-context-bus", "berth-semantic-fs", "berth-mesh", "stranger")
    }
    acts["own"] = "s = socket(AF_UNIX); s.bind('/tmp/app/s'); s.listen(); unix('/tmp/app/s')"
    results = (
        box.plain("python3", "-c", listeners, "agent-init", *attempts_command(acts)).ok().json()
    )
    assert results == dict.fromkeys(acts, "ok") | {"stranger": "EACCES"}


@pytest.mark.parametrize("abi", sorted({2, ABI}))
def test_an_app_cannot_signal_or_read_init_and_its_services(box, abi):
    box.manifest("network:host:mock.test")
    everyone = "[int(p) for p in os.listdir('/proc') if p.isdigit() and int(p) != os.getpid()]"
    started = f"while len({everyone}) < 3: os.sched_yield()\n"
    acts = {
        f"{what} {i}": started + act.replace("PID", f"{everyone}[{i}]")
        for i in range(3)
        for what, act in (("signal", "os.kill(PID, 0)"), ("memory", "open('/proc/%d/mem' % PID)"))
    }
    acts |= {"itself": "os.kill(os.getpid(), 0), open('/proc/self/mem')"}
    results = attempt(box, acts, env=at_abi(abi))
    assert results.pop("itself") == "ok"
    assert set(results.values()) == {"EPERM", "EACCES"}
