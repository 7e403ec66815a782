"""The watchdog, --memory, and who is killed first. tests/kernel/test_cgroups.py has cgroups."""

import time
from pathlib import Path

import pytest

from harness import eventually
from harness.apps import shell_app

MIB = 1 << 20
CONTAINED = ["--containment", "read-only"]

# hold(N) fills N MiB. Whatever is meant to be killed then waits for it.
PRELUDE = """
import ctypes, mmap, os, signal, subprocess, sys, threading, time
def hold(size): return b"x" * (size << 20)
def say(words): print(words, flush=True)
"""
HOG = "kept = hold(150); signal.pause()"

# Three looks of the watchdog, at its slowest.
LINGER = "time.sleep(1.5)"


def python(code):
    return ["python3", "-Sc", PRELUDE + code]


def killed(result):
    return [(each["reason"], each["by"], each["process"]) for each in result.get("killed", [])]


@pytest.mark.parametrize("user", [0, 1000])
def test_an_app_over_its_limit_is_killed_and_the_log_says_why(box, user):
    box.manifest(resources={"memory_mb": 100})
    result = box.run("--", *python(HOG), user=user)
    result.refused("killed python3", "resources.memory_mb is 100 MiB", code=137)
    (event,) = result.events("process_killed")
    assert (event["app"], event["reason"], event["by"]) == ("app", "app_memory_limit", "watchdog")
    assert event["usedBytes"] > event["limitBytes"] == 100 * MIB
    control = box.run("--", *python(f"kept = hold(50); {LINGER}"), user=user).ok()
    assert not control.events("process_killed")


def test_berths_switch_turns_the_watchdog_off(box):
    box.manifest(resources={"memory_mb": 100})
    code = f"kept = hold(150); {LINGER}; say(open('/proc/self/oom_score_adj').read())"
    result = box.run("--", *python(code), env={"BERTH_DISABLE_APP_CGROUPS": 1}).ok()
    assert int(result.out) == int(Path("/proc/self/oom_score_adj").read_text())


WAYS_TO_HOLD = {
    "in several processes": """
for _ in range(4):
    if not os.fork():
        kept = hold(40); signal.pause()
""",
    "in a fork's copies of its parent's pages": """
kept = bytearray(hold(30)); more = bytearray(hold(30))
if not os.fork():
    for page in range(0, 30 << 20, 4096): kept[page] = more[page] = 1
""",
    "in an orphan with its own session": f"""
if not os.fork():
    os.setsid(); os.fork() and os._exit(0); {HOG}
""",
    "in the child of a thread": """
def run(): subprocess.run([sys.executable, "-Sc", "k = b'x' * (150 << 20); input()"])
threading.Thread(target=run).start()
""",
    "in a shared mapping": """
shared = mmap.mmap(-1, 150 << 20)
for page in range(0, len(shared), 4096): shared[page] = 1
""",
    "after the first thread has left": f"""
def run(): time.sleep(0.1); {HOG}
threading.Thread(target=run).start(); ctypes.CDLL(None).pthread_exit(0)
""",
    "while it cannot be inspected": f"ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); {HOG}",
}


@pytest.mark.parametrize("way", WAYS_TO_HOLD)
def test_memory_counts_however_it_is_held(box, way):
    box.manifest(resources={"memory_mb": 100})
    box.start("--", *python(WAYS_TO_HOLD[way] + "\nsignal.pause()")).wait_for("process_killed")


WAYS_TO_FIT = {
    "pages that forks share": f"""
kept = hold(60)
for _ in range(5): os.fork() or signal.pause()
{LINGER}
""",
    "a child that has yet to exec": """
kept = hold(60); os.mkfifo("/tmp/app/fifo")
subprocess.Popen(["sh", "-c", "sleep 1.5; : >/tmp/app/fifo"])
opening = [(os.POSIX_SPAWN_OPEN, 0, "/tmp/app/fifo", os.O_RDONLY, 0)]
os.posix_spawn("/bin/true", ["true"], {}, file_actions=opening)
""",
    "such a child, while its parent is not blocked": f"""
kept, stack, libc = hold(60), ctypes.create_string_buffer(1 << 16), ctypes.CDLL(None)
assert libc.clone(libc.pause, ctypes.byref(stack, len(stack)), 0x100 | signal.SIGCHLD, 0) > 0
{LINGER}; os._exit(0)
""",
    "untouched address space": f"reserved = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE); {LINGER}",
}


@pytest.mark.parametrize("user", [0, 1000])
@pytest.mark.parametrize("way", WAYS_TO_FIT)
def test_memory_is_not_counted_twice_or_before_it_is_used(box, way, user):
    box.manifest(resources={"memory_mb": 100})
    assert "killed" not in box.run("--", *python(WAYS_TO_FIT[way]), user=user).ok().err


def test_a_neighbour_is_neither_charged_nor_killed(box):
    box.write(
        "/app/hold.py", PRELUDE + "kept = hold(int(sys.argv[1])); say('held'); signal.pause()"
    )
    shell_app(box, "quiet", "exec python3 -S /app/hold.py 200")
    shell_app(box, "noisy", "echo started; exec sleep 600", resources={"memory_mb": 64})
    running = box.start().wait_for("held\n").wait_for("started\n")
    running.ask("--exec", "--app", "noisy", *python(LINGER)).ok()
    assert running.ask("--exec", "--app", "noisy", *python(HOG)).code == 137
    assert [event["app"] for event in running.events("process_killed")] == ["noisy"]
    assert running.status()["healthy"] and not running.events("app_exited")


@pytest.mark.parametrize("user", [0, 1000])
def test_a_command_is_killed_before_the_larger_app_that_it_shares_a_limit_with(box, user):
    box.manifest(resources={"memory_mb": 150})
    agent = python("kept = hold(100); say('held'); signal.pause()")
    running = box.start("--", *agent, user=user).wait_for("held\n")
    greedy = python("kept = hold(60); signal.pause()")
    result = running.ask("--exec", "--json", *greedy).json()
    assert result["exitCode"] == 137
    assert killed(result) == [("app_memory_limit", "watchdog", "python3")]
    running.ask("--exec", *greedy).refused("resources.memory_mb is 150 MiB", code=137)
    assert "killed" not in running.ask("--exec", "--json", *python(LINGER)).ok().json()
    assert running.stop().code == 143


def test_an_orphan_of_docker_exec_is_not_the_apps(box):
    box.manifest(resources={"memory_mb": 100})
    running = box.idle(user=1000)
    code = f"os.fork() and os._exit(0); kept = hold(150); {LINGER}; say('alive')"
    assert running.exec(*python(code)).out == "alive\n"


@pytest.mark.parametrize(
    "mode",
    [
        CONTAINED,
        ["--containment", "danger-full-access"],
        ["--containment", "workspace-write", "--protect", "env"],
        ["--exec"],
    ],
    ids=lambda mode: mode[-1],
)
def test_memory_limits_one_command(box, mode):
    box.manifest()
    run = box.idle().ask if mode == ["--exec"] else box.run
    result = run(*mode, "--memory", "100m", "--json", "--", *python(HOG)).json()
    assert result["exitCode"] == 137
    assert killed(result) == [("command_memory_limit", "watchdog", "python3")]
    assert result["killed"][0]["limitBytes"] == 100 * MIB
    run(*mode, "--memory=0.125G", "--", *python(HOG)).refused("--memory is 128 MiB", code=137)
    fitting = python(f"kept = hold(150); {LINGER}")
    assert "killed" not in run(*mode, "--memory", "1g", "--json", "--", *fitting).ok().json()


def test_memory_works_inside_an_app(box):
    box.manifest()
    result = box.run("agent-init", *CONTAINED, "--memory", "100m", "--json", "--", *python(HOG))
    assert killed(result.json()) == [("command_memory_limit", "watchdog", "python3")]


def test_a_name_stays_text(box):
    code = f"ctypes.CDLL(None).prctl(15, b'\\x1b[2J\"\\nUid:\\t0', 0, 0, 0); {HOG}"
    result = box.run(*CONTAINED, "--memory", "100m", "--", *python(code))
    assert "\x1b" not in result.refused("killed", "[2J", code=137).err


def test_each_kill_is_reported_once(box):
    box.manifest(resources={"memory_mb": 20})
    code = "for _ in range(15):\n os.fork() or (hold(30), signal.pause()); os.wait()"
    assert len(box.run("--", *python(code)).ok().events("process_killed")) == 15


@pytest.mark.parametrize("size", ["512", "0", "-1m", "m", "1x", "1.2.3m", "1e9", "9999999t"])
def test_a_bad_size_is_refused(box, size):
    box.run(*CONTAINED, f"--memory={size}", "--", "true").refused("--memory", "512m")


def test_memory_is_refused_where_it_would_do_nothing(box):
    box.manifest()
    box.run("--memory", "1g", "true").refused("--memory does not apply to a boot")
    box.run("--describe", "--memory", "1g").refused("--containment", code=2)
    script = "umount -l /proc; exec agent-init --containment read-only --memory 1g -- true"
    box.plain("sh", "-c", script, privileged=True).refused("cannot enforce --memory")


def test_describe_says_that_it_is_only_a_watchdog(box):
    described = box.run("--describe", "--json", *CONTAINED, "--memory", "64m").ok().json()
    assert described["resources"] == {"commandMemoryBytes": {"limit": 64 * MIB, "by": "watchdog"}}
    assert "under 64 MiB of memory. Only a watchdog" in described["description"]
    assert "watchdog" not in box.run("--describe", *CONTAINED).ok().out


def wake_ups(pid, seconds):
    def count():
        status = Path(f"/proc/{pid}/status").read_text()
        return int(status.partition("\nvoluntary_ctxt_switches:")[2].split()[0])

    before = count()
    time.sleep(seconds)
    return count() - before


def test_the_watchdog_wakes_only_if_there_is_a_limit(box):
    box.manifest(resources={"memory_mb": 100})
    watched = box.idle()
    eventually(lambda: wake_ups(watched.pid, 1) >= 2, "the watchdog's looks")
    watched.stop()
    box.manifest()
    unwatched = box.idle()
    eventually(lambda: wake_ups(unwatched.pid, 1.5) == 0, "a sleeping init")


@pytest.mark.parametrize("user", [0, 1000])
@pytest.mark.parametrize("flags", [[], ["--protect", "env"]], ids=["plain", "file guard"])
def test_a_command_ranks_before_an_app_and_an_app_before_init(box, user, flags):
    box.mkdir("/workspace", mode=0o777)
    box.manifest("filesystem:write:/workspace")
    score = "cat /proc/self/oom_score_adj"
    script = f"echo 0 >/proc/self/oom_score_adj; {score}; exec sleep 600"
    running = box.start(*flags, "--", "sh", "-c", script, user=user)
    app = int(running.read_line())
    init, bus = (
        int(Path(f"/proc/{pid}/oom_score_adj").read_text())
        for pid in (running.pid, running.child("context-bus"))
    )
    if init == 1000:
        pytest.skip("the tests themselves have the highest score")
    command = int(running.ask("--exec", "sh", "-c", score).ok().out)
    contained = int(running.ask(*CONTAINED, "--", "sh", "-c", score).ok().out)
    assert command == contained > app > init == bus
