"""What --doctor says of Linux 6.1, and the file guarantees that it claims there."""

import os
import socket

import pytest

from harness import ABI
from harness.attempts import attempt, attempt_unconfined, attempts_command

CONTENTS = "precious"
TRUNCATIONS = {
    "truncate": "os.truncate(path, 0)",
    "write-only": "os.open(path, os.O_WRONLY | os.O_TRUNC)",
    "read-only": "os.open(path, os.O_RDONLY | os.O_TRUNC)",
    "access-mode-3": "os.open(path, 3 | os.O_TRUNC)",
    "openat2": "syscall(437, -100, path.encode(), (ctypes.c_uint64 * 3)(os.O_TRUNC), 24)",
    "ftruncate": "os.ftruncate(os.open(path, os.O_RDWR), 0)",
    "reopening": "os.open(f'/proc/self/fd/{os.open(path, os.O_PATH)}', os.O_TRUNC)",
}
if os.uname().machine == "x86_64":
    TRUNCATIONS["open"] = "syscall(2, path.encode(), os.O_TRUNC)"
    TRUNCATIONS["creat"] = "syscall(85, path.encode(), 0o666)"

# Landlock alone, handling every right of ABI 2 but reading and executing, and granting none.
BARE_LANDLOCK = """
ruleset = syscall(444, (ctypes.c_uint64 * 1)(0x3ff2), 8, 0)
checked(libc.prctl(38, 1, 0, 0, 0))
syscall(446, ruleset, 0)
"""


def emptied(box, run, folder, before=""):
    """Tries each way of truncating on a file of its own. Returns the ways that worked."""
    acts = {}
    for way, act in TRUNCATIONS.items():
        path = box.write(f"{folder}/{way}", CONTENTS, mode=0o666)
        acts[way] = f"{before}path = {path!r}; {act}"
    assert set(run(*attempts_command(acts)).ok().json().values()) <= {"ok", "EACCES", "ENOSYS"}
    return {way for way in TRUNCATIONS if box.read(f"{folder}/{way}") != CONTENTS}


def test_this_is_a_kernel_with_landlock_abi_2():
    assert (os.uname().release[:4], ABI) == ("6.1.", 2)


@pytest.mark.parametrize("user", [0, 1000])
def test_doctor_says_what_is_held_and_by_what(box, user):
    report = box.run("--doctor", "--json", user=user).ok().json()
    held = {each["name"]: each["detail"] for each in report["guarantees"] if each["held"]}
    lost = {each["name"] for each in report["guarantees"]} - held.keys()
    assert (report["ok"], report["landlockAbi"]) == (True, 2)
    assert held["truncation"] == "by seccomp"
    assert held["broker-only"] == "by the socket guard and the loopback fence"
    needs_newer = {"tcp-ports", "udp-for-dns-only", "abstract-sockets", "pathname-sockets"}
    assert lost == needs_newer | ({"signals", "own-uid"} if user else set())


def test_landlock_alone_lets_files_be_emptied_here(box):
    assert emptied(box, box.plain, "/outside") == set(TRUNCATIONS)
    closed = {"write-only", "ftruncate", "creat"}
    assert emptied(box, box.plain, "/outside", BARE_LANDLOCK) == set(TRUNCATIONS) - closed


def test_an_app_cannot_empty_a_file_outside_its_grants(box):
    box.manifest("filesystem:write:/workspace")
    assert emptied(box, box.run, "/outside") == set()


def test_inside_a_grant_only_a_descriptor_open_for_writing_truncates(box):
    box.manifest("filesystem:write:/workspace")
    expected = {"write-only", "ftruncate", "creat"} & set(TRUNCATIONS)
    assert emptied(box, box.run, "/workspace") == expected


def test_reads_writes_and_renames_follow_the_grants(box):
    grants = [f"filesystem:{how}:/workspace/{name}" for how in ("read", "write") for name in "ab"]
    box.manifest(*grants)
    box.mkdir("/outside", mode=0o777)
    box.write("/outside/file", CONTENTS)
    inside = ["write('/workspace/a/new'); os.rename('/workspace/a/new', '/workspace/b/new')"]
    outside = ["write('/outside/new')", "read('/outside/file')"]
    expected = dict.fromkeys(inside, "ok") | dict.fromkeys(outside, "EACCES")
    assert attempt(box, inside + outside) == expected
    assert set(attempt_unconfined(box, outside).values()) == {"ok"}


def test_only_the_listed_programs_start(box):
    box.manifest(sandbox={"exec": ["sh", "id"]})
    assert box.plain("sh", "-ec", "id -u; uname").ok().out == "0\nLinux\n"
    assert box.sh("id -u; uname").refused("Permission denied", code=126).out == "10000\n"


def test_containment_holds_for_an_ordinary_user(box):
    box.mkdir("/home/project", owner=1000)
    box.mkdir("/home/other", owner=1000)
    box.write("/home/other/key", CONTENTS, mode=0o600, owner=1000)
    flags = ["--containment", "workspace-write", "--hide", "/home/other/key"]
    place = {"user": 1000, "cwd": "/home/project"}
    refused = ["write('../other/new')", "read('../other/key')", "socket()", "unix('../agent')"]

    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind(str(box.path("/home/agent")))
        agent.listen()
        box.path("/home/agent").chmod(0o666)
        outcomes = attempt(box, ["write('new')", *refused], *flags, **place)
        assert outcomes == {"write('new')": "ok"} | dict.fromkeys(refused, "EACCES")
        assert set(attempt_unconfined(box, refused, **place).values()) == {"ok"}
    assert not emptied(box, lambda *command: box.run(*flags, *command, **place), "/home/other")


def test_a_denial_is_traced_with_the_grant_that_would_allow_it(box):
    box.manifest("filesystem:write:/workspace/a")
    box.mkdir("/workspace/b", mode=0o777)
    result = box.sh("echo >/workspace/a/new; echo >/workspace/b/new", "--trace-denials")
    result.refused("filesystem:write:/workspace/b", code=2)
    traced = [line for line in result.err.splitlines() if "denied: " in line]
    assert len(traced) == 1 and "/workspace/b/new" in traced[0], result
