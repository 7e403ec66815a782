"""--exec: a command from `docker exec`, under the booted app's boundary."""

from pathlib import Path

import pytest

from harness import ABI, MOCK_RANGE, Network, at_abi, attempts_command, needs_abi
from harness.mocks import Origin

WORKSPACE = "filesystem:write:/workspace"


@pytest.mark.parametrize("abi", sorted({2, ABI}))
@pytest.mark.parametrize("user", [0, 1000])
def test_the_command_has_every_limit_of_the_app(box, abi, user):
    box.hosts("mock.test")
    Origin(box.network.outside.bind(80))
    Origin(box.network.outside.bind(8090))
    box.write("/opt/hidden", "secret")
    box.mkdir("/workspace", mode=0o777)
    box.manifest(WORKSPACE, "network:host:mock.test", MOCK_RANGE, sandbox={"hide": ["/opt/hidden"]})
    allowed = ["write('/workspace/f')", "tcp('127.0.0.1', 8090)"]
    denied = ["write('/tmp/f')", "read('/opt/hidden')", f"tcp('{Network.OUTSIDE}', 8090)"]
    denied += [f"udp('{Network.OUTSIDE}', 8090)", "checked(libc.ptrace(0, 0, 0, 0))"]
    running = box.idle(env=at_abi(abi), user=user)
    results = running.ask("--exec", *attempts_command(allowed + denied)).ok().json()
    assert [act for act in allowed + denied if results[act] == "ok"] == allowed
    assert running.ask("--exec", "curl", "-s", "mock.test").out == "hello from mock.test\n"
    control = running.exec(*attempts_command(denied[:-1]), user=user or 10000)
    assert set(control.json().values()) == {"ok"}


def test_it_takes_the_booted_policy_and_environment_and_discards_its_own(box):
    box.manifest(resources={"pids": 500})
    running = box.idle("--allow", WORKSPACE, env={"BOOTED": "yes"})
    box.manifest("filesystem:write:/tmp")
    own = {"BOOTED": "no", "OWN": "1", "AGENT_INIT_LANDLOCK_ABI": "0", "PATH": "/usr/local/bin"}
    script = 'id -un; pwd; echo "$BOOTED$OWN $HOME"; ulimit -p; touch /workspace/f; ! touch /tmp/f'
    result = running.exec(
        "/bin/sh", "-c", 'cd /; agent-init --exec sh -ec "$0"', script, env=own
    ).ok()
    assert result.out == "berth-app\n/app\nyes /tmp/app\n500\n"
    running.ask("--exec", "--allow", "filesystem:write:/tmp", "true").refused("--allow")


def test_stdio_and_the_exit_code_pass_through(box):
    box.manifest()
    running = box.idle()
    result = running.ask("--exec", "sh", "-c", "cat; echo err >/dev/stderr; exit 7", input="in")
    assert (result.code, result.out, result.err) == (7, "in", "err\n")
    running.ask("--exec", "no-such-program").refused("not found", code=127)
    assert running.status()["healthy"]


def test_app_chooses_among_several(box):
    box.write("/usr/local/bin/python3", "#!/bin/sh\necho up >&2; exec sleep 600\n", mode=0o755)
    for name in "ab":
        box.manifest(name=name, folder=f"/apps/{name}", runtime="python")
    apps = '[{"name":"a","workingDir":"/apps/a"},{"name":"b","workingDir":"/apps/b"}]'
    running = box.start(env={"BERTH_APPS": apps}).wait_for("up\n")
    who = ("sh", "-c", "id -u; pwd")
    assert running.ask("--exec", *who).out == "10000\n/apps/a\n"
    assert running.ask("--exec", "--app", "b", *who).out == "10001\n/apps/b\n"
    running.ask("--exec", "--app", "c", *who).refused("no app named c", "a b")


def test_with_no_init_nothing_runs(box):
    assert box.run("--exec", "echo", "ran").refused("error").out == ""


def test_rules_match_the_words_and_bind_only_exec(box):
    rules = [
        {"effect": "deny", "exec_command": "echo push*", "message": "not from here"},
        {"effect": "allow", "exec_command": "echo push --dry-run"},
    ]
    box.manifest(sandbox={"rules": rules})
    running = box.idle()
    assert running.ask("--exec", "echo", "push", "origin").refused("not from here").out == ""
    assert running.ask("--exec", "echo", "push", "--dry-run").ok().out == "push --dry-run\n"
    assert running.ask("--exec", "sh", "-c", "/bin/echo push").ok().out == "push\n"
    effects = running.until(lambda: running.events("exec_requested")[2:], "the events")
    assert [e["effect"] for e in running.events("exec_requested")[:2] + effects] == [
        "deny",
        "allow",
        "allow",
    ]
    assert "--exec" in running.ask("--describe").ok().out


def test_the_command_can_reach_the_apps_server_and_the_bus(box):
    box.manifest("network:localhost:*")
    running = box.start("python3", "-um", "http.server", "-b", "127.0.0.1", "8000")
    running.wait_for("Serving")
    assert "name: app" in running.ask("--exec", "curl", "-s", "127.0.0.1:8000/berth.yml").out
    running.ask("--exec", "agent-init", "--publish", "news", "{}").ok()


def test_a_folder_that_the_app_swapped_is_not_entered_as_root(box):
    box.mkdir("/workspace", owner=10000)
    box.mkdir("/workspace/keys", mode=0o700)
    box.write("/workspace/keys/inner/README", "secret")
    box.manifest(WORKSPACE, folder="/workspace/app")
    script = "cd ..; mv app old; ln -s keys/inner app; echo up; sleep 600"
    running = box.start("sh", "-ec", script, cwd="/workspace/app").wait_for("up\n")
    assert running.ask("--exec", "cat", "README").refused("cannot enter").out == ""
    assert running.exec("cat", "/workspace/app/README").out == "secret"


# With this grant a command needs no mount namespace, so it can work out the name of our socket.
OUR_MOUNTS = "--allow=filesystem:write:/dev/shm"


@needs_abi(9)
def test_a_contained_command_cannot_pose_as_init(box):
    pose = """if 1:
        import os, socket
        mounts, root = os.stat("/proc/self/ns/mnt"), os.stat("/")
        server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        server.bind("\\0agent-init/%x-%x-%x" % (mounts.st_ino, root.st_dev, root.st_ino))
        server.listen(), print("up", flush=True)
        client = server.accept()[0]
        try:
            client.send(b"\\xff" * 4), print("<asked>" if client.recv(1) else "<left>", flush=True)
        except OSError:
            print("<left>", flush=True)
        client.close(), input()
    """
    for flags, outcome in (("read-only", "<left>"), ("danger-full-access", "<asked>")):
        running = box.start("--containment", flags, OUR_MOUNTS, "python3", "-c", pose, user=1000)
        running.wait_for("up\n").ask("--exec", "true").refused()
        assert outcome in running.wait_for(">\n").out


@needs_abi(9)
@pytest.mark.skipif(not Path("/proc/sys/kernel/ns_last_pid").exists(), reason="needs ns_last_pid")
def test_nor_can_it_pose_behind_a_pid_that_has_been_reused(box):
    pose = """if 1:
        import contextlib, os, socket
        mounts, root = os.stat("/proc/self/ns/mnt"), os.stat("/")
        server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        server.bind("\\0agent-init/%x-%x-%x" % (mounts.st_ino, root.st_dev, root.st_ino))
        if os.fork() == 0:
            server.listen(), os._exit(0)
        print(os.wait()[0] - 1, flush=True)
        client, request = server.accept()[0], b""
        with contextlib.suppress(OSError):
            client.send(b"\\xff" * 4)
            request = client.recv(1)
        print("asked" if request else "left")
    """
    script = f"""
        agent-init --containment read-only {OUR_MOUNTS} python3 -c "$0" | {{
            read pid; echo $pid >/proc/sys/kernel/ns_last_pid; agent-init --exec true; cat
        }}
    """
    assert box.plain("sh", "-c", script, pose, privileged=True).out == "left\n"
