"""Calls between apps, and --rpc, with a small Node app in place of Berth's TypeScript SDK."""

import json
import os
import shutil
import subprocess

import pytest

from harness import at_abi, eventually
from harness.apps import (
    FEWEST_CAPABILITIES,
    NODE_RUNTIME,
    node_app,
    request,
    rpc,
    shell_app,
    start_ready,
)

GOVERNS = {"governs": True, "exports": [{"name": "evaluate_action"}]}


def call(running, caller, socket):
    return rpc(running, caller, "call", socket=f"/run/berth/{socket}/rpc.sock")["result"]


def peers(box):
    return {(path.parts[-3], path.name) for path in box.path("/run/berth").glob("*/peers/*")}


@pytest.mark.parametrize("abi", [2, 9])
def test_only_the_app_with_the_grant_can_call_and_the_socket_names_it(box, abi):
    node_app(box, "store")
    node_app(box, "friend", "app:invoke:store", "filesystem:read:/workspace")
    node_app(box, "stranger", "app:invoke:sto*", "app:invoke:absent")
    running = start_ready(box, env=at_abi(abi))
    assert call(running, "friend", "store/peers/friend") == {"app": "store", "caller": "friend"}
    assert call(running, "friend", "store") == "EACCES"
    assert call(running, "stranger", "store/peers/friend") == "EACCES"
    assert call(running, "store", "friend") == "EACCES"
    assert peers(box) == {("store", "friend")}
    assert "no app named absent is in this container" in running.err


def on_fuse_overlayfs(box, folder):
    """Words that mount one there, and run the words that follow. It ignores set-gid."""
    if not (shutil.which("fuse-overlayfs") and os.path.exists("/dev/fuse")):
        pytest.skip("needs fuse-overlayfs")
    box.binds.append("/dev/fuse:/dev/fuse")
    box.mkdir(folder)
    layers = ",".join(f"{name}dir={box.mkdir(f'/{name}')}" for name in ("lower", "upper", "work"))
    return ["sh", "-ec", f'fuse-overlayfs -o {layers} {folder}; exec "$@"', "sh"]


def test_calls_work_and_stay_apart_where_set_gid_is_ignored(box):
    node_app(box, "store")
    node_app(box, "friend", "app:invoke:store")
    node_app(box, "other", "app:invoke:store")
    node_app(box, "stranger")
    command = on_fuse_overlayfs(box, "/run") + FEWEST_CAPABILITIES
    running = start_ready(box, command=command, privileged=True, env=at_abi(2))
    for name in "friend", "other":
        assert call(running, name, f"store/peers/{name}") == {"app": "store", "caller": name}
    assert call(running, "other", "store/peers/friend") == "EACCES"
    assert call(running, "stranger", "store/peers/friend") == "EACCES"
    assert call(running, "friend", "store") == "EACCES"


def test_only_the_apps_own_socket_is_given_the_callers_group(box):
    script = """
        cd /run/berth/store/peers
        bind() { python3 -Sc "import socket; socket.socket(socket.AF_UNIX).bind('$1')"; }
        bind ../private.sock && ln -s ../../private.sock link/rpc.sock
        touch file/rpc.sock
        bind again/rpc.sock && rm again/rpc.sock && bind again/new && mv again/new again/rpc.sock
        echo made >&2; exec sleep 600
    """
    shell_app(box, "store", script)
    for name in "link", "file", "again":
        shell_app(box, name, "exec sleep 600", "app:invoke:store")
    command = on_fuse_overlayfs(box, "/run")
    running = box.start_plain(*command, "agent-init", privileged=True).wait_for("made\n")

    def group(name):
        return running.exec("stat", "-Lc%g", f"/run/berth/store/peers/{name}/rpc.sock").ok().out

    eventually(lambda: group("again") == "10003\n")
    assert group("link") == group("file") == "10000\n"


@pytest.mark.parametrize("folder", ["/workspace/both", "/workspace/.berth/dev-workspace"])
def test_a_shared_folder_that_cannot_pass_on_its_group_is_warned_of(box, folder):
    grants = [f"filesystem:write:{folder}"] * folder.endswith("both")
    shell_app(box, "one", f"ls -A {folder}", *grants)
    shell_app(box, "two", "exec sleep 600", *grants)
    options = {"privileged": True, "env": {} if grants else {"BERTH_WORKSPACE_ROOT": folder}}
    assert "set-gid" not in box.run(**options).ok().err
    result = box.plain(*on_fuse_overlayfs(box, "/workspace"), "agent-init", **options).ok()
    assert f"new files in {folder} will not get its group" in result.err and result.out == ""


def test_every_app_that_is_not_exempt_is_wired_to_the_governor(box):
    report = 'echo "$BERTH_APP_NAME:$BERTH_GOVERNANCE_APP:$BERTH_GOVERNANCE_EXEMPT"; exec sleep 600'
    shell_app(box, "judge", report, **GOVERNS)
    shell_app(box, "bound", report)
    shell_app(box, "free", report, governance={"exempt": True})
    running = box.start(env={"BERTH_GOVERNANCE_APP": "other", "BERTH_GOVERNANCE_EXEMPT": "1"})
    assert {running.read_line() for _ in range(3)} == {"judge::", "bound:judge:", "free:judge:1"}
    assert peers(box) == {("judge", "bound")}


@pytest.mark.parametrize("command", [(), FEWEST_CAPABILITIES], ids=["default", "fewest"])
def test_a_withdrawn_grant_is_gone_at_the_next_boot(box, command):
    litter = "cd /run/berth/store/peers && mkdir -p friend/a/b && chmod 0 friend/a friend"
    shell_app(box, "store", litter)
    shell_app(box, "friend", "true", "app:invoke:store")
    box.plain(*command, "agent-init").ok()
    assert peers(box) == {("store", "friend")}
    box.write("/app/apps/store/app.sh", "true")
    shell_app(box, "friend", "true")
    box.plain(*command, "agent-init").ok()
    assert peers(box) == set()


def test_rpc_relays_requests_and_waits_for_every_reply(box):
    node_app(box, "notes")
    running = start_ready(box)
    hello = {"id": "1", "result": {"app": "notes", "caller": "host"}}
    lines = "\nnot JSON\n" + request("hello") + request("hello").strip()
    result = running.exec(*FEWEST_CAPABILITIES, "agent-init", "--rpc", "notes", input=lines)
    assert [json.loads(line) for line in result.ok().out.splitlines()] == [hello, hello]

    big = request("echo", text="é" * 100_000)
    replies = running.ask("--rpc", "notes", input=big * 10).ok().out.splitlines()
    assert [len(json.loads(line)["result"]["text"]) for line in replies] == [100_000] * 10

    session = running.spawn("agent-init", "--rpc", "notes")
    assert [session.call("echo", n=n)["result"] for n in (1, 2)] == [{"n": 1}, {"n": 2}]
    session.finish().ok()


@pytest.mark.parametrize("scope", ["@berth", "@berthos"])
def test_rpc_reaches_an_app_booted_with_berths_default_command_and_no_stdin(box, scope):
    command = ["node", f"node_modules/{scope}/sdk/dist/runtime.js"]
    box.manifest(name="notes")
    box.write(f"/app/{command[1]}", NODE_RUNTIME.read_text())
    running = box.start(*command, stdin=subprocess.DEVNULL).wait_for('" ready')
    assert rpc(running, "notes", "echo", n=1)["result"] == {"n": 1}


def test_rpc_advises_a_change_that_works_for_another_command(box):
    box.manifest(name="notes")
    running = box.idle(stdin=subprocess.DEVNULL)
    running.ask("--rpc", "notes").refused("no RPC socket", "set BERTH_RPC_SOCKET", code=1)
    running.close()
    box.write("/app/main.js", NODE_RUNTIME.read_text())
    env = {"BERTH_RPC_SOCKET": "/run/berth/notes/rpc.sock"}
    running = box.start("node", "main.js", env=env, stdin=subprocess.DEVNULL).wait_for('" ready')
    assert rpc(running, "notes", "echo", n=1)["result"] == {"n": 1}


def test_rpc_says_why_there_is_no_answer(box):
    node_app(box, "notes")
    node_app(box, "frail")
    running = start_ready(box)
    running.ask("--rpc", "nobody").refused("no app named nobody", "it has: notes frail", code=1)
    result = running.ask("--rpc", "frail", input=request("exit", status=1, note="\0"))
    result.refused('"frail" closed the connection without answering', code=1)

    box.path("/run/berth/frail/rpc.sock").unlink()
    box.link("/run/berth/frail/rpc.sock", "/run/berth/notes/rpc.sock", owner=10001)
    running.ask("--rpc", "frail").refused("Permission denied", code=1)
    box.path("/run/berth/notes/rpc.sock").chmod(0o666)
    running.ask("--rpc", "frail").refused('is not served by "frail"', code=1)
