"""What ordinary programs ask of the system: temporary files, memory, terminals and Unix sockets."""

import json
import os

import pytest

from harness import ABI, at_abi, attempt, attempt_unconfined, attempts_command
from harness.tools import PROJECT, USUAL_ABIS, WRITE, Laptop

MAKEFILE = "all: a b\na b:\n\t@echo $@\n"
TMPFILE = "libc.tmpfile.restype = ctypes.c_void_p; assert libc.tmpfile()"
POOL = "python3 -c 'import multiprocessing as m; print(m.Pool(1).map(abs, [-1]))'"
NETWORKS = {
    "offline": (),
    "brokered": ("--allow", "network:host:example.com"),
    "direct": ("--allow", "network:connect:*"),
}


@pytest.fixture
def laptop(box):
    return Laptop(box)


def acts_on(laptop, acts, *flags):
    return laptop.run("agent-init", *WRITE, *flags, *attempts_command(acts)).ok().json()


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("abi", sorted({2, ABI}))
def test_make_keeps_its_output_in_order(laptop, abi, network):
    laptop.at_abi(abi)
    laptop.box.write("/app/Makefile", MAKEFILE)
    laptop.box.manifest()
    script = "make -s -j2 -O -f /app/Makefile | sort"
    assert laptop.plain(script).ok().out == "a\nb\n"
    assert laptop.contained(script, *NETWORKS[network]).ok().out == "a\nb\n"
    assert laptop.box.sh(script, *NETWORKS[network]).ok().out == "a\nb\n"


def test_a_file_from_tmpfile_opens_no_other_way_into_tmp(box):
    box.manifest()
    box.write("/tmp/others", "", mode=0o666)
    nameless = "fd = os.open('/tmp', os.O_RDWR | os.O_TMPFILE | os.O_EXCL, 0o600); "
    acts = {
        "use": nameless + "os.write(fd, b'x'); os.ftruncate(fd, 0); os.fchmod(fd, 0o400)",
        "name": nameless + "os.link(f'/proc/self/fd/{fd}', '/tmp/app/x', src_dir_fd=0)",
        "others": "write('/tmp/others')",
        "new": "write('/tmp/new')",
        "elsewhere": "os.open('/dev/shm/none', os.O_RDWR | os.O_TMPFILE | os.O_EXCL)",
    }
    results = attempt(box, acts)
    assert results.pop("name") in ("ENOENT", "EXDEV", "EACCES")
    assert results == {"use": "ok", "others": "EACCES", "new": "EACCES", "elsewhere": "ENOENT"}
    assert attempt_unconfined(box, acts)["others"] == "ok"


@pytest.mark.parametrize("network", NETWORKS)
def test_tmpfile_works_in_a_nested_run(box, network):
    box.manifest()
    nested = ("agent-init", "--containment", "read-only", *attempts_command([TMPFILE]))
    assert box.run(*NETWORKS[network], "--", *nested).ok().json() == {TMPFILE: "ok"}


def test_a_nested_run_can_still_have_a_guard_of_its_own(box):
    box.manifest("network:connect:*")
    flags = ("--containment", "read-only", *NETWORKS["brokered"])
    acts = {"tmpfile": TMPFILE, "guarded": "assert socket().getsockopt(SOL_SOCKET, 62) == 1"}
    result = box.run("--", "agent-init", *flags, *attempts_command(acts))
    assert result.ok().json() == {"tmpfile": "ok", "guarded": "ok"}


def test_shared_memory_is_private_where_it_can_be(laptop):
    laptop.needs_namespaces()
    script = f"""
        echo theirs >/dev/shm/theirs
        agent-init {" ".join(WRITE)} sh -ec "{POOL}; ls /dev/shm; echo ours >/dev/shm/theirs"
        cat /dev/shm/*
    """
    assert laptop.plain(script).ok().out == "[1]\ntheirs\n"


def test_elsewhere_the_failure_names_the_grant_of_shared_memory(laptop):
    laptop.forbid_namespaces()
    grant = "filesystem:write:/dev/shm"
    result = laptop.contained(POOL).refused(f"--allow {grant}", code=1)
    assert result.err.count("[agent-init]") == 1
    assert laptop.contained(POOL, "--json").json()["hints"] == [f"--allow {grant}"]
    assert laptop.contained(POOL, "--allow", grant).ok().out == "[1]\n"
    assert laptop.contained(f"{POOL} 2>/dev/null || true").ok().err == ""
    assert laptop.contained("python3 -c 'import tempfile; tempfile.mkstemp(); exit(1)'").err == ""


TMUX = "tmux new -d 'echo ran >log; tmux wait-for -S done; sleep 600'; tmux wait-for done; cat log"


@pytest.mark.parametrize("abi", USUAL_ABIS)
def test_tmux_runs_in_a_contained_command(laptop, abi):
    laptop.at_abi(abi)
    laptop.needs_namespaces()
    assert laptop.plain(TMUX).ok().out == "ran\n"
    assert laptop.contained(f"rm log; {TMUX}").ok().out == "ran\n"


def test_without_namespaces_tmux_needs_the_grant_that_its_failure_names(laptop):
    laptop.forbid_namespaces()
    laptop.contained("tmux new -d true").refused("--allow 'terminal:attach:*'", code=1)
    assert laptop.contained(TMUX, "--allow", "terminal:attach:*").ok().out == "ran\n"


SERVE = "s = socket(AF_UNIX, {1}); s.bind({0}); s.listen(); "
TALK = (
    SERVE + "c = socket(AF_UNIX, {1}); c.connect(s.getsockname()); c.send(b'x'); "
    "assert s.accept()[0].recv(1) == b'x'"
)


@pytest.mark.parametrize("network", ["offline", "brokered"])
@pytest.mark.parametrize("abi", sorted({2, *USUAL_ABIS}))
def test_a_commands_own_unix_sockets_work(laptop, abi, network):
    laptop.at_abi(abi)
    acts = {
        "relative": TALK.format("'own'", "SOCK_STREAM"),
        "temporary": TALK.format("os.environ['TMPDIR'] + '/own'", "SOCK_SEQPACKET"),
        "abstract": TALK.format(r"'\0own'", "SOCK_STREAM"),
        "unnamed": TALK.format("''", "SOCK_STREAM"),
        "flags": SERVE.format("'flags'", "SOCK_STREAM | SOCK_NONBLOCK")
        + "assert not os.get_blocking(s.fileno()) and not s.get_inheritable()",
        "mode": "os.umask(0o77); "
        + SERVE.format("'mode'", "SOCK_STREAM")
        + "assert os.stat('mode').st_mode & 0o777 == 0o700",
        "outside": SERVE.format("'/tmp/squat'", "SOCK_STREAM"),
        "twice": SERVE.format("'twice'", "SOCK_STREAM") * 2,
        "missing": "unix('missing')",
    }
    expected = {"outside": "EACCES", "twice": "EADDRINUSE", "missing": "ENOENT"}
    assert acts_on(laptop, acts, *NETWORKS[network]) == dict.fromkeys(acts, "ok") | expected


@pytest.mark.parametrize("abi", USUAL_ABIS)
def test_hundreds_of_clients_can_wait_at_a_commands_own_socket(laptop, abi):
    laptop.at_abi(abi)
    crowd = "s = socket(AF_UNIX); s.bind('own'); s.listen(300); [unix('own') for _ in range(300)]"
    assert acts_on(laptop, [crowd]) == {crowd: "ok"}


BESIDE_A_SERVER = """
import socket, subprocess, sys
server = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
server.bind(sys.argv[1]), server.listen(4096)
subprocess.run(sys.argv[2:], check=True)
try:
    print(bool(server.accept()))
except BlockingIOError:
    print(False)
"""

# One thread changes the address and the descriptor while another connects.
RACE = """
own, theirs = (ctypes.create_string_buffer(b'\\1\\0' + p, 110) for p in (b'own', b'/tmp/theirs'))
address, done = ctypes.create_string_buffer(110), []
server = socket(AF_UNIX); server.bind('own'); server.listen()
other, spot = socket(AF_NETLINK, SOCK_RAW), os.dup(0)
def meddle():
    while not done:
        ctypes.memmove(address, theirs, 110); os.dup2(blank.fileno(), spot)
        ctypes.memmove(address, own, 110); os.dup2(other.fileno(), spot)
blank = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK)  # Nobody accepts, so it must not wait.
sys.setswitchinterval(1e-5)
threading.Thread(target=meddle).start()
try:
    for _ in range(3000):
        libc.connect(spot, address, 110)
finally:
    done.append(True)
"""


@pytest.mark.parametrize("network", ["offline", "brokered"])
def test_below_abi_9_no_way_leads_to_anothers_socket(laptop, network):
    laptop.box.env |= at_abi(min(6, ABI))
    acts = {
        "direct": "unix('/tmp/theirs')",
        "link": "os.symlink('/tmp/theirs', 'way'); unix('way')",
        "replaced": SERVE.format("'was'", "SOCK_STREAM")
        + "os.unlink('was'); os.symlink('/tmp/theirs', 'was'); unix('was')",
        "listener": SERVE.format("'again'", "SOCK_STREAM") + "s.connect('/tmp/theirs')",
        "race": RACE,
    }

    def beside_a_server(*prefix):
        laptop.plain("rm -f /tmp/theirs ./*").ok()
        command = ("python3", "-c", BESIDE_A_SERVER, "/tmp/theirs", *prefix)
        results, reached = laptop.run(*command, *attempts_command(acts)).ok().out.splitlines()
        return json.loads(results), reached

    assert beside_a_server()[1] == "True"
    results, reached = beside_a_server("agent-init", *WRITE, *NETWORKS[network])
    assert reached == "False" and results.pop("race") == "ok" and "ok" not in results.values()


def test_below_abi_9_a_socket_needs_a_grant_of_its_very_path(laptop):
    laptop.box.env |= at_abi(min(6, ABI))

    def reached(*flags):
        laptop.plain("rm -f theirs").ok()
        command = ("agent-init", *WRITE, *flags, *attempts_command(["unix('theirs')"]))
        return laptop.run("python3", "-c", BESIDE_A_SERVER, "theirs", *command).ok().out.split()[-1]

    assert reached() == reached("--allow", f"filesystem:write:{PROJECT}") == "False"
    assert reached("--allow", f"filesystem:write:{PROJECT}/theirs") == "True"


@pytest.mark.parametrize("place", ["os.environ['TMPDIR']", "'/tmp/folder'", "'/tmp/file'"])
def test_a_socket_that_is_moved_onto_a_granted_path_is_not_granted(laptop, place):
    laptop.box.env |= at_abi(min(6, ABI))
    move = f"os.rename({place}, 'aside'); os.rename('theirs', {place}); unix({place})"

    def reached(*prefix):
        laptop.plain("cd /tmp; rm -rf ./*; mkdir folder own; touch file").ok()
        command = ("python3", "-c", BESIDE_A_SERVER, "theirs", *prefix, *attempts_command([move]))
        results, answer = laptop.run(*command, cwd="/tmp").ok().out.splitlines()
        return json.loads(results)[move], answer

    grants = ("--allow", "filesystem:write:/tmp/folder", "--allow", "filesystem:write:/tmp/file")
    assert reached("env", "TMPDIR=/tmp/own") == ("ok", "True")
    assert reached("agent-init", *WRITE, *grants) == ("EACCES", "False")


@pytest.mark.parametrize("abi", USUAL_ABIS)
def test_a_socket_cannot_take_a_protected_name(laptop, abi):
    laptop.at_abi(abi)
    acts = {name: TALK.format(repr(name), "SOCK_STREAM") for name in ("own", ".mcp.json")}
    results = acts_on(laptop, acts, "--protect", "tools")
    assert results["own"] == "ok" and results[".mcp.json"] in ("EACCES", "EPERM", "EROFS")


def test_nor_can_a_socket_that_is_made_without_bind(laptop):
    def make(first, second):
        acts = {
            "mknod": f"os.mknod('{first}', 0o140600)",
            "link": f"os.mknod('{second}~', 0o140600); os.link('{second}~', '{second}')",
        }
        return set(acts_on(laptop, acts, "--protect", "tools").values())

    assert make("one", "two") == {"ok"}
    assert make(".mcp.json", ".envrc") == {"EACCES"}


def test_a_shared_projects_files_keep_their_group(laptop):
    laptop.write("file", "a")
    for name in (".", "file"):
        os.chown(laptop.path(name), 1000, 50)
    member = ("setpriv", "--reuid", "1000", "--regid", "1000", "--groups", "50")
    laptop.box.plain(*member, "agent-init", *WRITE, "sed", "-i", "s/a/b/", "file", cwd=PROJECT).ok()
    assert laptop.path("file").stat().st_gid == 50
