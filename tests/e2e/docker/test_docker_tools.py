"""What tools need, under Docker's own seccomp profile and with no namespaces."""

from engine import ON_DOCKER

pytestmark = ON_DOCKER

WRITE = ("--containment", "workspace-write")
POOL = "import multiprocessing; print(multiprocessing.Pool(1).map(abs, [-1]))"
CALLS = """
import ctypes, os, time
libc = ctypes.CDLL(None)
libc.tmpfile.restype = ctypes.c_void_p
child = os.fork() or time.sleep(600)
objects = libc.shmget(0, 4096, 0o600), libc.mq_open(b"/q", 0o102, 0o600, 0)
traced = [libc.ptrace(0x4206, pid, 0, 0) == 0 for pid in (child, 1)]
print(bool(libc.tmpfile()), *(each >= 0 for each in objects), traced)
"""


def test_a_boot_has_tmpfile_and_the_calls_that_are_granted(engine, app):
    command = ("python3", "-c", CALLS)
    assert engine.run(app, *command).ok().out == "True False False [False, False]\n"
    grants = ("--allow", "system:ipc:*", "--allow", "system:debug:*")
    assert engine.run(app, *grants, *command).ok().out == "True True True [True, False]\n"


def test_a_contained_command_is_told_what_it_cannot_have(engine, app):
    contained = ("--user", "1000", "-w", "/var/tmp", app, *WRITE)
    grant = "filesystem:write:/dev/shm"
    engine.run(*contained, "python3", "-c", POOL).refused(f"--allow {grant}", code=1)
    assert engine.run(*contained, "--allow", grant, "python3", "-c", POOL).ok().out == "[1]\n"
    engine.run(*contained, "--allow", "system:ipc:*", "true").refused("cannot be held")


def test_group_add_reaches_the_app_only_with_keep_groups(engine, app):
    result = engine.run("--group-add", "2000", app, "id", "-G").ok()
    assert "2000" not in result.out and "--keep-groups" in result.err
    assert "2000" in engine.run("--group-add", "2000", app, "--keep-groups", "id", "-G").ok().out


def test_the_example_boots_in_another_working_folder(engine, app):
    running = engine.start("-i", "-w", "/workspace", app)
    assert "result" in running.call("write_file", path="/workspace/a", text="hello")
    assert running.ask("--exec", "pwd").ok().out == "/workspace\n"
    running.finish().ok()
