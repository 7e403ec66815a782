"""Calls between apps, and --rpc, with a small Node app in place of Berth's TypeScript SDK."""

import json

import pytest

from harness import at_abi
from harness.apps import FEWEST_CAPABILITIES, node_app, request, rpc, shell_app, start_ready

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


def test_rpc_says_why_there_is_no_answer(box):
    node_app(box, "notes")
    node_app(box, "frail")
    running = start_ready(box)
    running.ask("--rpc", "nobody").refused("no app named nobody", "it has: notes frail", code=1)
    result = running.ask("--rpc", "frail", input=request("exit", status=1))
    result.refused('"frail" closed the connection without answering', code=1)

    box.path("/run/berth/frail/rpc.sock").unlink()
    box.link("/run/berth/frail/rpc.sock", "/run/berth/notes/rpc.sock", owner=10001)
    running.ask("--rpc", "frail").refused("Permission denied", code=1)
    box.path("/run/berth/notes/rpc.sock").chmod(0o666)
    running.ask("--rpc", "frail").refused('is not served by "frail"', code=1)
