"""--trace-denials: a line for each distinct denied call, with what would allow it."""

import os
import re
import signal
import socket

from harness import MOCK_RANGE, at_abi, attempt, attempts_command, needs_abi
from harness.mocks import Origin

TRACE = "--trace-denials"


def denials(result):
    """Each denial, followed by its fix."""
    return [
        " | ".join(found)
        for found in re.findall(r"warning: denied: (.*)\n(?:\S+   fix: (.*))?", result.err)
    ]


def check(box, cases, *flags, **options):
    """`cases` maps an act to words of its line. Enforcement stays on, so each act fails."""
    result = box.run(TRACE, *flags, "--", *attempts_command(list(cases)), **options).ok()
    assert "ok" not in result.json().values(), result
    for words in cases.values():
        pattern = re.escape(words).replace(r"\.\.\.", ".*")
        assert len([line for line in denials(result) if re.search(pattern, line)]) == 1, (
            f"{words}\n{result!r}"
        )


def test_file_denials(box):
    granted = [f"filesystem:{action}:/workspace" for action in ("read", "write")]
    box.manifest(*granted, sandbox={"exec": ["python3"], "hide": ["/etc/secret"]})
    box.mkdir("/workspace", owner=10000)
    box.mkdir("/context", owner=10000)
    for path in ("/context/a", "/context/b", "/context/c", "/workspace/mine", "/etc/secret"):
        box.write(path, "x", owner=10000)
    box.write("/workspace/theirs", "x")
    box.link("/workspace/link", "/context/c")
    cases = {
        "write('/context/new')": "python3...write /context/new...add filesystem:write:/context to",
        "read('/context/a')": "read /context/a...add filesystem:read:/context/a to",
        "os.unlink('/context/b')": "write /context/b...add filesystem:write:/context to",
        "os.rename('/workspace/mine', '/context/moved')": "/context/moved...write:/context to",
        "write('/workspace/link')": "/workspace/link leads to /context/c",
        "os.mkdir('/top')": "pass --allow filesystem:write:/top",
        "write('relative')": "write /app/relative",
        "os.mkdir('at', dir_fd=os.open('/context', os.O_PATH))": "write /context/at",
        "write('/workspace/theirs')": "/workspace/theirs: the policy allows it, but file perm",
        "os.chmod('/workspace/theirs', 0)": "mode, owner or times of /workspace/theirs",
        "read('/etc/secret')": "/etc/secret is hidden",
        "run('true')": "run /usr/bin/true...add /usr/bin/true to sandbox.exec",
        "checked(libc.unshare(0x10000000))": "cannot call unshare()",
        "write('/context/a\\x1b[2J')": "write /context/a\\x1b[2J",
    }
    check(box, cases)


def test_a_read_only_mount_is_told_from_the_policy(box):
    box.manifest("filesystem:write:/workspace")
    box.mkdir("/workspace", owner=10000)
    check(box, {"write('/workspace/new')": "is on a read-only mount"}, read_only=True)


@needs_abi(4)
def test_a_client_that_ignores_the_proxy_is_told_so(box):
    box.manifest("network:host:example.com")
    outside = box.network.OUTSIDE
    cases = {
        f"tcp('{outside}', 443)": f"connect to {outside}:443 directly...ignores the proxy var",
        "getaddrinfo('example.com', 443)": "a DNS query...ignores the proxy variables",
        "tcp('127.0.0.1', 5432)": "connect to 127.0.0.1:5432...add network:connect:5432",
        "listen(9000)": "listen on 127.0.0.1:9000...add network:bind:9000",
        "listen(0)": "add network:localhost:*",
        "socket(AF_INET6)": "cannot open an IPv6 socket",
    }
    check(box, cases, "--proxy-only")


def test_direct_connections_are_explained_only_where_they_fail(box):
    box.hosts("example.com")
    Origin(box.network.outside.bind(80))
    box.manifest("network:host:example.com", MOCK_RANGE)
    assert denials(box.run(TRACE, "curl", "-sf", "--noproxy", "*", "example.com").ok()) == []
    cases = {
        "tcp('example.com', 5432)": "network:host:example.com:5432",
        "getaddrinfo('other.test', 443)": "network:host:other.test",
        "socket(type=SOCK_DGRAM).sendto(b'x', ('127.0.0.1', 123))": "UDP at 127.0.0.1:123",
    }
    check(box, cases)


def test_a_connection_that_the_guard_lets_time_out_is_explained_too(box):
    box.manifest("network:host:example.com")
    act = f"tcp('{box.network.OUTSIDE}', 443, prepare=lambda s: s.settimeout(0.1))"
    check(box, {act: "directly...ignores the proxy variables"}, "--proxy-only", env=at_abi(2))


@needs_abi(10)
def test_denials_beside_a_direct_port(box):
    box.manifest("network:connect:5432")
    cases = {
        "tcp('127.0.0.1', 22)": "127.0.0.1:22...add network:connect:22",
        "socket(type=SOCK_DGRAM).sendto(b'x', ('127.0.0.1', 123))": "UDP to 127.0.0.1:123",
        "socket(type=SOCK_DGRAM).sendmsg([b'x'], [], 0, ('127.0.0.1', 124))": "127.0.0.1:124",
    }
    check(box, cases)


@needs_abi(9)
def test_anothers_socket_in_the_workspace_needs_a_grant_of_its_own(box):
    flags, grant = ["--containment", "workspace-write"], "filesystem:write:/app/agent"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(box.path("/app/agent")))
        server.listen()
        check(box, {"unix('agent')": f"socket /app/agent...pass --allow {grant}"}, *flags)
        assert attempt(box, {"": "unix('agent')"}, *flags, "--allow", grant) == {"": "ok"}


def test_denials_with_no_network_and_no_subprocess(box):
    box.manifest(sandbox={"subprocess": False})
    cases = {"socket()": "no network is granted", "os.fork()": "remove subprocess: false"}
    check(box, cases)


def test_the_brokers_refusals_are_traced_once(box):
    box.hosts("example.com")
    Origin(box.network.outside.bind(80))
    flags = ["--allow", "network:host:example.com", "--allow", MOCK_RANGE]
    script = "curl -s example.com; for i in 1 2; do curl -s https://example.org || true; done"
    result = box.sh(script, "--containment", "read-only", TRACE, *flags).ok()
    assert result.out == "hello from example.com\n"
    assert len([line for line in denials(result) if "add network:host:example.org" in line]) == 1


def test_every_process_is_followed_and_each_denial_logged_once(box):
    box.manifest()
    script = """
        for i in 1 2 3; do sh -c 'mkdir /app/child' || true; done
        setsid -w sh -c 'sh -c "cp /etc/passwd /app/grandchild"' || true
        echo fine >"$TMPDIR/file"
        exit 7
    """
    result = box.sh(script, env={"AGENT_INIT_TRACE_DENIALS": 1})
    assert result.code == 7
    assert [line.partition(":")[0] for line in denials(result)] == [
        "/usr/bin/mkdir cannot write /app/child",
        "/usr/bin/cp cannot write /app/grandchild",
    ]


def test_it_works_without_root_and_under_exec(box):
    box.manifest("network:host:example.com")
    script = "mkdir /app/new; curl -s https://example.org"
    app = box.idle(user=1000)
    lines = denials(app.ask("--exec", TRACE, "--", "sh", "-c", script))
    assert "mkdir cannot write /app/new" in lines[0]
    assert "the broker refused network:host:example.org" in lines[-1]


def test_a_traced_app_can_be_stopped_and_continued_and_gets_its_signals(box):
    box.manifest()
    code = """
        import os, signal
        if (child := os.fork()) == 0:
            os.kill(os.getpid(), signal.SIGSTOP)
            os._exit(3)
        assert os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1])
        os.kill(child, signal.SIGCONT)
        assert os.WEXITSTATUS(os.waitpid(child, 0)[1]) == 3
        os.kill(os.getpid(), signal.SIGTERM)
    """
    assert box.python(code, TRACE).code == 143


def test_when_off_nothing_traces(box):
    box.manifest()
    script = "grep TracerPid /proc/self/status; mkdir /app/new"
    off, on = box.sh(script), box.sh(script, TRACE)
    assert off.out.split() == ["TracerPid:", "0"] and not denials(off)
    assert on.out.split()[1] != "0" and denials(on)


def test_a_process_that_hides_its_memory_still_shows_its_denials(box):
    box.manifest()
    check(box, {"libc.prctl(4, 0, 0, 0, 0); os.mkdir('/app/new')": "hides its memory cannot use"})


def test_without_its_tracer_the_app_runs_on_confined(box):
    box.manifest()
    box.mkdir("/data", mode=0o777)
    script = 'echo up; read go; touch "$TMPDIR/new" && ! touch /data/new'
    app = box.start(TRACE, "sh", "-c", script).wait_for("up\n")
    os.kill(app.child("tracer"), signal.SIGKILL)
    assert "Permission denied" in app.finish("go\n").ok().err


def test_only_a_limit_of_another_process_is_blamed_on_the_sandbox(box):
    box.manifest()
    own = box.sh("ulimit -n 64; ulimit -n 128", TRACE)
    assert own.code != 0 and denials(own) == []
    other = box.sh("prlimit --pid 1 --nofile=64", TRACE)
    assert ["system:debug" in line for line in denials(other)] == [True]
