"""sandbox.exec, subprocess and ttl."""

import pytest

from harness import ABI, at_abi, attempt, attempt_unconfined

WORKSPACE = "filesystem:write:/workspace"


@pytest.mark.parametrize("abi", sorted({2, ABI}))
def test_only_listed_programs_start(box, abi):
    box.write("/opt/tool/run.sh", "#!/usr/bin/env bash\n:\n", mode=0o755)
    box.link("/usr/local/bin/tool", "/opt/tool/run.sh")
    box.write("/opt/unlisted.sh", "#!/usr/bin/env bash\n:\n", mode=0o755)
    box.manifest(WORKSPACE, sandbox={"exec": ["python3", "/usr/bin/true", "tool"]})
    copy = "import shutil; run(shutil.copy('/usr/bin/true', '/workspace/copy'))"
    memory = "fd = os.memfd_create('x'); os.write(fd, open('/usr/bin/true', 'rb').read());"
    allowed = ["run('true')", "run('/bin/true')", "run('tool')"]
    denied = ["run('false')", "run('/opt/unlisted.sh')", copy, memory + "run(f'/dev/fd/{fd}')"]
    results = attempt(box, allowed + denied, env=at_abi(abi))
    assert [act for act in allowed + denied if results[act] == "ok"] == allowed
    assert set(attempt_unconfined(box, denied).values()) == {"ok"}


def test_an_unlisted_command_is_refused_with_the_fix(box):
    box.manifest(sandbox={"exec": ["true", "no-such-program"]})
    assert "no-such-program, which does not exist" in box.run("true").ok().err
    box.run("echo").refused("add it to sandbox.exec", code=126)


def test_the_loader_runs_any_readable_program_as_describe_admits(box):
    box.manifest(sandbox={"exec": ["sh"]})
    loader = "set -- /usr/lib/*/ld-linux-*.so.?; $1 /usr/bin/echo ran"
    assert box.sh(loader).ok().out == "ran\n"
    assert "loader" in box.run("--describe").ok().out


def test_without_subprocess_there_are_threads_but_no_processes(box):
    box.manifest(sandbox={"subprocess": False})
    denied = [
        "os.fork() or os._exit(0)",
        "run('true')",
        "import subprocess; subprocess.run('true')",
    ]
    thread = "t = threading.Thread(target=int); t.start(); t.join()"
    assert attempt(box, [*denied, thread]) == dict.fromkeys(denied, "EPERM") | {thread: "ok"}
    assert set(attempt_unconfined(box, denied).values()) == {"ok"}


def test_an_app_is_stopped_when_its_ttl_runs_out(box):
    box.manifest(sandbox={"ttl": "200ms"})
    result = box.sh("trap '' TERM; sleep 600", "--grace", "100ms")
    result.refused("sandbox.ttl has run out", code=124)
    box.manifest(sandbox={"ttl": "1h"})
    box.run("true").ok()
