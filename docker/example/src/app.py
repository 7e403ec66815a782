"""An ordinary Berth app. It checks nothing itself: berth.yml decides what these calls may do."""

import os
import queue
import threading
import urllib.request
from pathlib import Path

from berth_sdk import AppContext, BerthApp, define_app
from berth_sdk.context_bus import create_unix_socket_context_bus

TOPIC = "greetings"
PATIENCE = 30

inbox: queue.Queue[dict[str, str]] = queue.Queue()

# The bus never echoes an event to the connection that sent it, so sending has one of its own.
sender = create_unix_socket_context_bus(
    os.environ.get("BERTH_CONTEXT_BUS_SOCKET", "/tmp/berth-context-bus.sock")
)


def write_file(request: dict[str, str]) -> dict[str, int]:
    return {"bytes": Path(request["path"]).write_bytes(request["text"].encode())}


def publish(request: dict[str, str]) -> None:
    sender.publish(TOPIC, {"text": request["text"]})


def receive(_: object) -> dict[str, str]:
    try:
        return inbox.get(timeout=PATIENCE)
    except queue.Empty:
        raise TimeoutError(f"no event on {TOPIC} within {PATIENCE} s") from None


def fetch(request: dict[str, str]) -> dict[str, int | str]:
    with urllib.request.urlopen(request["url"], timeout=PATIENCE) as reply:
        return {"status": reply.status, "body": reply.read().decode(errors="replace")}


def subscribe(context: AppContext) -> None:
    context.context_bus.subscribe(TOPIC, inbox.put)

    # The SDK does not wait for the bus's ack, so an event from `sender` could overtake the request.
    # A connection's requests are taken in order: once a ping is heard, that one is in force too.
    heard = threading.Event()
    context.context_bus.subscribe("ping", lambda _: heard.set())
    for _ in range(PATIENCE * 100):
        sender.publish("ping", None)
        if heard.wait(0.01):
            return
    raise TimeoutError(f"the bus has not answered in {PATIENCE} s")


def setup(app: BerthApp) -> None:
    app.on_agent_ready(subscribe)
    for handler in (write_file, publish, receive, fetch):
        app.export(handler.__name__, handler)


app = define_app(setup)
