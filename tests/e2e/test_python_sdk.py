"""Berth's Python runtime, unmodified, in its oldest supported and its newest release."""

import os
import signal
import subprocess

import pytest

from harness.apps import list_app, rpc, start_ready
from harness.bus import EVENT, PUBLISH, Bus, frame

APP = """
import pathlib, queue
from berth_sdk import define_app

inbox, context = queue.Queue(), None

def ready(given):
    global context
    context = given
    context.context_bus.register(context.manifest.name)
    context.context_bus.subscribe(context.manifest.name, inbox.put)

def write(request):
    return pathlib.Path(request["path"]).write_text("hello")

def publish(request):
    for number in range(request["count"]):
        context.context_bus.publish(request["topic"], {"number": number, "text": "é" * 100})

def receive(request):
    return [inbox.get(timeout=50)["number"] for _ in range(request["count"])]

def evaluate_action(request):
    return {"allowed": request["export"] != "write", "reason": "no writing"}

def setup(app):
    app.on_agent_ready(ready)
    for handler in write, publish, receive, evaluate_action:
        app.export(handler.__name__, handler)

app = define_app(setup)
"""
EXPORTS = [{"name": name} for name in ("write", "publish", "receive", "evaluate_action")]


@pytest.fixture(params=["sdk-0.2.1", "sdk-newest"])
def sdk(request, box):
    box.use_venv(request.param)
    return request.param


def single_app(box, *capabilities):
    box.manifest(*capabilities, name="notes", exports=EXPORTS)
    box.write("/app/src/app.py", APP)


def add_app(box, name, **keys):
    box.write(list_app(box, name, exports=EXPORTS, **keys) + "/src/app.py", APP)


def test_rpc_on_stdio_under_read_and_write_confinement(box, sdk):
    box.mkdir("/data", mode=0o777)
    single_app(box, "filesystem:write:/workspace", "filesystem:read:/workspace")
    running = box.start()
    running.send("\n")
    assert running.call("write", path="/workspace/note") == {"id": "1", "result": 5}
    assert "[Errno 13]" in running.call("write", path="/data/note")["error"]
    running.ask("--rpc", "notes").refused("it serves RPC on the container's stdio", code=1)
    result = running.finish().ok()
    assert result.out.count("\n") == 2 and "falling back" not in result.err


def test_with_stdin_on_dev_null_it_stays_and_serves_its_socket_and_the_bus(box, sdk):
    single_app(box)
    running = box.start(stdin=subprocess.DEVNULL).wait_for('"notes" ready')
    running.wait_for('conn 1 registered as "notes"').wait_for('subscribed to "notes"')
    running.ask("--publish", "notes", '{"number": 7}').ok()
    assert rpc(running, "notes", "receive", count=1)["result"] == [7]

    listener = running.spawn("agent-init", "--subscribe", "out").wait_for("subscribed")
    rpc(running, "notes", "publish", topic="out", count=1)
    assert listener.read_line() == '{"number": 0, "text": "' + "\\u00e9" * 100 + '"}'

    # The SDK does not reconnect.
    os.kill(running.child("context-bus"), signal.SIGKILL)
    listener.wait().refused("the bus has closed the connection", code=1)
    running.ask("--publish", "notes", "1").ok()
    assert "Broken pipe" in rpc(running, "notes", "publish", topic="out", count=1)["error"]
    assert not running.status()["healthy"] and running.status()["apps"][0]["lostBus"]
    assert "notes has been without the bus" in running.ask("--status").out
    assert running.stop().code == 143


def test_a_payload_that_would_end_its_reader_is_kept_from_it_and_reaches_others(box, sdk):
    single_app(box)
    running = box.start(stdin=subprocess.DEVNULL).wait_for('subscribed to "notes"')
    fatal = [b"{", b"\xff", b'"\xed\xa0\x80"', b"1" * 5000, b"[" * 5000 + b"]" * 5000]
    with Bus(box, running) as bus:
        publisher, raw = bus.client(), bus.client().subscribe("notes")
        payloads = [b'{"number": 1}', *fatal, b'{"number": 2, "a": [NaN, "\\u0000"]}']
        publisher.send(b"".join(frame(PUBLISH, "notes", each) for each in payloads))
        raw.expect(b"".join(frame(EVENT, "notes", each) for each in payloads))
    assert rpc(running, "notes", "receive", count=2)["result"] == [1, 2]
    events = running.stop().events("event_withheld")
    assert [(each["app"], each["subscriber"]) for each in events] == [("root", "notes")] * 5


def test_a_burst_between_two_apps_arrives_whole_and_the_governor_is_heard_or_warned_of(box, sdk):
    add_app(box, "judge", governs=True)
    add_app(box, "worker")
    running = start_ready(box).wait_for('subscribed to "judge"')
    assert rpc(running, "worker", "publish", topic="judge", count=5000)["result"] is None
    assert rpc(running, "judge", "receive", count=5000)["result"] == list(range(5000))

    reply = rpc(running, "worker", "write", path="/tmp/worker/note")
    if sdk == "sdk-0.2.1":
        assert "worker is not governed" in running.err and reply["result"] == 5
        assert "other apps cannot call judge" in running.err
    else:
        assert "warning" not in running.err and "governance denied write: no" in reply["error"]
