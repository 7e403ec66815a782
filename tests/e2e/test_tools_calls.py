"""system:debug:* and system:ipc:*: what they allow inside the sandbox, and nothing outside it."""

import pytest

from harness import ABI, at_abi, attempt, attempt_unconfined, attempts_command, eventually
from harness.tools import WRITE, Laptop

DEBUG, IPC = "system:debug:*", "system:ipc:*"
LEVELS = sorted({2, ABI})
DEBUGGERS = {
    "strace": ("strace -qq -etrace=exit_group true 2>&1", "exit_group(0)"),
    "gdb": ("gdb -nx -batch -ex 'break main' -ex run -ex continue ./plain", "exited normally"),
    "sanitizer": ("./sanitized && echo clean", "clean"),
}


@pytest.fixture
def laptop(box):
    return Laptop(box)


@pytest.mark.parametrize("name", DEBUGGERS)
def test_a_debugger_needs_the_grant_that_its_failure_names(laptop, name):
    laptop.needs("gdb", "strace")
    script, expected = DEBUGGERS[name]
    laptop.write("main.c", "int main(void) { return 0; }")
    laptop.plain("gcc main.c -o plain; gcc -fsanitize=address main.c -o sanitized").ok()
    assert expected in laptop.plain(script).ok().out
    assert laptop.contained(script, "--json").json()["hints"] == [f"--allow '{DEBUG}'"]
    assert expected in laptop.contained(script, "--allow", DEBUG).ok().out
    laptop.box.manifest(DEBUG)
    assert expected in laptop.box.sh(f"cd /home/u/project; {script}").ok().out


BESIDE_A_PROCESS = """
import ctypes, os, subprocess, sys
os.environ["OUTSIDER"] = str(os.getpid())
ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1))  # Yama lets anyone trace us.
subprocess.run(sys.argv[1:])
"""
OUTSIDER = "int(os.environ['OUTSIDER'])"
PRYING = {
    "trace": "checked(libc.ptrace(0x4206, {0}, None, None))",
    "memory": "v = (ctypes.c_long * 2)(id(None), 1); w = ctypes.create_string_buffer(1); "
    "r = libc.process_vm_readv({0}, (ctypes.c_long * 2)(ctypes.addressof(w), 1), 1, v, 1, 0); "
    "ctypes.get_errno() == errno.EFAULT or checked(r)",
    "descriptor": "syscall(438, os.pidfd_open({0}), 2, 0)",
    "limit": "resource.prlimit({0}, resource.RLIMIT_CORE, (0, 0))",
}


@pytest.mark.parametrize("network", [(), ("--allow", "network:connect:*")], ids=["offline", "open"])
@pytest.mark.parametrize("abi", LEVELS)
def test_debugging_reaches_no_process_outside(laptop, abi, network):
    laptop.at_abi(abi)

    def pry(target, *prefix):
        acts = {name: act.format(target) for name, act in PRYING.items()}
        command = ("python3", "-c", BESIDE_A_PROCESS, *prefix, *attempts_command(acts))
        return set(laptop.run(*command).ok().json().values())

    assert pry(OUTSIDER) == {"ok"}
    for target in (OUTSIDER, "os.getppid()"):
        assert pry(target, "agent-init", *WRITE, *network, "--allow", DEBUG) == {"EPERM"}


def test_a_booted_app_cannot_debug_init_or_what_else_has_its_uid(box):
    box.manifest(DEBUG)
    running = box.idle()
    app = eventually(lambda: running.exec("pgrep", "-x", "sleep").out.strip())
    for target in ("1", app):
        acts = {name: act.format(target) for name, act in PRYING.items() if name != "limit"}
        results = running.ask("--exec", "--", *attempts_command(acts)).ok().json()
        assert set(results.values()) == {"EPERM"}


def test_a_traced_process_keeps_its_filter(laptop):
    script = (
        "strace -o/dev/null -einject=unshare:syscall=getpid:error=EIO:when=9 unshare --user true"
    )
    laptop.needs_namespaces()
    laptop.plain(script).ok()
    laptop.contained(script, "--allow", DEBUG).refused("Operation not permitted", code=1)


def test_debugging_is_refused_without_landlock(box):
    box.manifest(DEBUG)
    box.run("--best-effort", "true", user=1000, env=at_abi(0)).refused(DEBUG, "Landlock")


def test_prlimit_works_on_the_commands_own_processes(laptop):
    script = "prlimit --pid $$ --core=0:0; prlimit --pid $$ --core --raw --noheadings -oHARD; :"
    assert laptop.contained(script, "--allow", DEBUG).ok().out == "0\n"
    laptop.contained(script).refused(DEBUG, code=1)
    laptop.box.manifest(DEBUG)
    assert laptop.box.sh(script).ok().out == "0\n"


FAKEROOT = "cd $TMPDIR; fakeroot-sysv sh -ec 'touch f; chown 5 f; stat -c %u f'"
QUEUE = "checked(libc.mq_open(b'/queue', os.O_RDWR | os.O_CREAT, 0o600, None))"


def test_fakeroot_needs_the_grant_that_its_failure_names(laptop):
    laptop.needs("fakeroot-sysv")
    laptop.needs_namespaces()
    assert laptop.plain(FAKEROOT, env={"TMPDIR": "/tmp"}).ok().out == "5\n"
    laptop.contained(FAKEROOT).refused(f"--allow '{IPC}'", code=1)
    assert laptop.contained(FAKEROOT, "--allow", IPC).ok().out == "5\n"
    laptop.box.manifest(IPC)
    assert laptop.box.sh(FAKEROOT).ok().out == "5\n"


def test_the_hint_does_not_depend_on_a_private_place(laptop):
    laptop.needs_namespaces()
    flags = ("--json", "--allow", "filesystem:write:/dev/shm")
    assert laptop.contained("ipcmk -Q", *flags).json()["hints"] == [f"--allow '{IPC}'"]


def test_a_contained_command_has_ipc_objects_of_its_own(laptop):
    laptop.needs_namespaces()
    acts = {"theirs": "checked(libc.shmget(7, 0, 0))", "queue": QUEUE}
    make = attempts_command(["checked(libc.shmget(7, 4096, 0o1666))"])
    script = 'python3 -S -c "$1" "$2" >/dev/null; shift 2; exec "$@"'

    def beside_a_segment(*prefix):
        return laptop.run("sh", "-c", script, "sh", *make[3:], *prefix, *attempts_command(acts))

    assert beside_a_segment().json() == {"theirs": "ok", "queue": "ok"}
    contained = beside_a_segment("agent-init", *WRITE, "--allow", IPC)
    assert contained.ok().json() == {"theirs": "ENOENT", "queue": "ok"}


def test_ipc_is_refused_where_nothing_keeps_it_apart(laptop):
    laptop.forbid_namespaces()
    laptop.contained("true", "--allow", IPC).refused(IPC, "namespace")
    assert IPC not in laptop.contained("ipcmk -Q").err


def test_a_booted_app_reaches_no_other_uids_objects(box):
    box.manifest(IPC)
    acts = {"theirs": "checked(libc.msgsnd(0, struct.pack('l', 1), 0, 0))"}
    script = 'ipcmk -Q -p "$1" >/dev/null; shift; exec "$@"'

    def beside_a_queue(mode, *prefix):
        return box.plain("sh", "-c", script, "sh", mode, *prefix, *attempts_command(acts))

    assert beside_a_queue("600").json() == {"theirs": "ok"}
    assert beside_a_queue("600", "agent-init").ok().json() == {"theirs": "EACCES"}
    beside_a_queue("666", "agent-init").refused(IPC, "ipcrm")


def test_the_newer_mount_calls_are_refused(box):
    box.manifest()
    acts = {"open_tree_attr": "syscall(467, -100, b'/', 0, 0, 0)"}
    if attempt_unconfined(box, acts) != {"open_tree_attr": "ok"}:
        pytest.skip("this kernel has no open_tree_attr")
    assert attempt(box, acts) == {"open_tree_attr": "EPERM"}


def test_the_trace_names_both_grants(box):
    box.manifest()
    script = "ipcmk -Q; prlimit --pid $$ --core=0; true"
    err = box.run("--trace-denials", "sh", "-c", script).ok().err
    assert f"add {IPC} to" in err and f"add {DEBUG} to" in err


def test_a_program_that_is_only_mentioned_gets_no_hint(laptop):
    direct = ("--allow", "network:connect:*")
    assert laptop.contained("grep strace /dev/null", *direct).err == ""
    laptop.contained("cd .; timeout 60 strace true", *direct).refused(DEBUG, code=1)


def test_prlimit_works_beside_a_file_guard_and_cannot_reach_it(laptop):
    flags = ("--allow", DEBUG, "--readonly", "absent")
    laptop.contained("prlimit --pid $$ --core=0:0; :", *flags).ok()
    laptop.contained("prlimit --pid $PPID --core=0:0", *flags).refused("not permitted", code=1)
