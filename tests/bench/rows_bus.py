"""The context bus beside other publish-subscribe servers."""

from functools import partial

from stage import BUS, ONE_CORE, await_listener, confined, figure, peer, stage
from table import Line, interleave

NATS, REDIS, RELAY = "127.0.0.1:4222", "/tmp/redis.sock", "/tmp/relay.sock"


def start_servers(box, prefix=()):
    """Returns, for each, a function that runs the client with the given arguments."""
    box.manifest()
    ours = box.boot(prefix=prefix)
    clients = {"agent-init": partial(figure, ours, *prefix, *confined("pubsub", "bus", BUS))}
    redis = ["--port", "0", "--unixsocket", REDIS, "--save", ""]
    for name, dialect, place, command in (
        ("nats-server", "nats", NATS, [*peer("sbin/nats-server"), "--addr", "127.0.0.1"]),
        ("redis", "redis", REDIS, [*peer("bin/redis-server"), *redis]),
        ("bare relay", "relay", RELAY, ["relay", RELAY]),
    ):
        server = await_listener(box.start_plain(*prefix, *command), place)
        clients[name] = partial(figure, server, *prefix, "pubsub", dialect, place)
    return clients


def bus():
    peers = ("nats-server", "redis")
    with stage() as box:
        clients = start_servers(box)
        for subscribers, count in ((1, 1_000_000), (8, 250_000)):
            runs = {
                name: partial(clients[name], "flood", count, subscribers)
                for name in ("agent-init", *peers)
            }
            what = f"Bus, 1:{subscribers}, events delivered"
            yield Line(what, "M/s", interleave(runs, 7), peers, at_least=1.5)


def latency():
    with stage() as box:
        runs = {
            name: partial(client, "ping", 10_000)
            for name, client in start_servers(box, ONE_CORE).items()
        }
        samples = interleave(runs, 11)
        yield Line("Bus round trip, one core", "µs", samples, ("bare relay",), at_most=1.25)


DENIED_FLOOD = f"""
import socket, threading
bus = socket.socket(socket.AF_UNIX)
bus.connect("{BUS}")
threading.Thread(target=lambda: all(iter(lambda: bus.recv(1 << 20), b"")), daemon=True).start()
print("flooding", flush=True)
for _ in range(100_000):
    bus.sendall(b"\\0\\0\\0\\x09\\x12\\x07\\x0a\\x05admin" * 10_000)
"""


def bus_neighbour():
    rules = {"rules": [{"effect": "deny", "publish": "admin"}]}
    with stage() as calm, stage() as loud:
        runs = {}
        for name, box in ("agent-init", loud), ("with no neighbour", calm):
            env = box.several_apps(2, sandbox=rules)
            container = box.boot("--audit-log", "/audit", prefix=ONE_CORE, env=env)
            ping = confined("pubsub", "bus", BUS, "ping", 500, app="app0")
            runs[name] = partial(figure, container, *ONE_CORE, *ping)
            if box is loud:
                flood = confined("python3", "-Sc", DENIED_FLOOD, app="app1")
                container.spawn(*flood).wait_for("flooding")
        what = "Bus round trip, one core, beside an app whose publishes are all denied"
        yield Line(what, "µs", interleave(runs, 11), ("with no neighbour",), at_most=2)
