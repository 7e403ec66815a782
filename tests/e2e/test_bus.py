"""The context bus on the wire, and the rules on topics."""

import os
import signal
import socket
import stat

import pytest

from harness.bus import (
    ACK,
    EVENT,
    MIB,
    OK,
    PUBLISH,
    REGISTER,
    SOCKET,
    SUBSCRIBE,
    UNSUBSCRIBE,
    Bus,
    field,
    frame,
    framed,
)

APP = 10000
RULES = [
    {"effect": "deny", "publish": "admin.*", "message": "ask an administrator"},
    {"effect": "allow", "publish": "admin.ping"},
    {"effect": "deny", "publish": "*.secret"},
    {"effect": "deny", "subscribe": "billing.*"},
]


@pytest.fixture
def bus(box):
    box.manifest(name="notes", sandbox={"rules": RULES})
    with Bus(box, box.idle()) as bus:
        yield bus


def test_the_socket_is_for_root_and_the_group_berth_and_replaces_a_stale_file(box):
    box.manifest()
    box.write(SOCKET, "left by an earlier boot")
    running = box.idle()
    status = box.path(SOCKET).stat()
    assert (status.st_uid, status.st_gid, status.st_mode) == (0, 9999, stat.S_IFSOCK | 0o660)
    running.ask("--publish", "t", "1").ok()
    running.ask("--publish", "t", "1", user=4321).refused("Permission denied", code=1)


def test_the_socket_can_be_moved(box):
    box.manifest()
    env = {"BERTH_CONTEXT_BUS_SOCKET": "/run/bus/socket"}
    box.run("agent-init", "--publish", "t", "1", env=env).ok()
    assert box.path("/run/bus/socket").is_socket() and not box.path(SOCKET).exists()


def test_an_event_reaches_each_subscriber_of_exactly_its_topic_once(bus):
    publisher, once, twice, *others = bus.clients(6)
    once.subscribe("a.b")
    twice.subscribe("a.b").subscribe("a.b")
    for other, topic in zip(others, ("a.*", "a", "a.b\0"), strict=True):
        other.subscribe(topic)
    publisher.subscribe("a.b").publish("a.b", b"\xff\0not JSON")
    for subscriber in once, twice:
        subscriber.expect(b"\0\0\0\x13\x2a\x11\x0a\x03a.b\x12\x0a\xff\0not JSON")
    assert all(client.has_nothing() for client in (publisher, once, twice, *others))
    assert bus.counters() == {
        "connections": 6,
        "subscriptions": 6,
        "published": 1,
        "delivered": 2,
        "dropped": 0,
        "denied": 0,
    }


def test_nothing_is_replayed_and_nothing_follows_an_unsubscribe(bus):
    publisher, subscriber = bus.clients(2)
    publisher.publish("t", "before")
    subscriber.subscribe("t")
    publisher.publish("t", "during")
    subscriber.expect(frame(EVENT, "t", "during"))
    assert subscriber.ask(UNSUBSCRIBE, "t") == OK
    publisher.publish("t", "after")
    assert subscriber.has_nothing()


def test_every_encoding_of_a_publish_gives_the_same_event(bus):
    publisher, subscriber = bus.clients(2)
    subscriber.subscribe("tö").subscribe("")
    topic, payload, unknown = field(1, "tö"), field(2, "p"), field(9, "?")
    for body in (
        field(PUBLISH, topic + payload),
        field(PUBLISH, payload + topic),
        field(PUBLISH, topic + unknown + payload),
        field(PUBLISH, topic + payload) + unknown,
        field(PUBLISH, field(1, "overridden") + topic + payload),
        field(PUBLISH, topic + b"\x12\x81\x00p"),
        field(SUBSCRIBE, field(1, "overridden")) + field(PUBLISH, topic + payload),
    ):
        publisher.send(framed(body))
        publisher.expect(OK)
        subscriber.expect(frame(EVENT, "tö", "p"))
    for values in ("tö", ""), ("", "p"), ("", ""):
        publisher.publish(*values)
        subscriber.expect(frame(EVENT, *values))


def test_payloads_of_every_size_up_to_the_limit_arrive_whole(bus):
    publisher, subscriber = bus.clients(2)
    subscriber.subscribe("t")
    edges = [*range(118, 130), *range(4080, 4100), *range(16370, 16390), 128 << 10, 2 * MIB]
    for size in [*edges, 8 * MIB - 13]:
        payload = os.urandom(size)
        publisher.publish("t", payload)
        subscriber.expect(frame(EVENT, "t", payload))
    assert len(frame(PUBLISH, "t", payload)) == 4 + 8 * MIB

    publisher.send((8 * MIB + 1).to_bytes(4, "big"))
    assert publisher.is_closed() and subscriber.has_nothing()
    bus.running.wait_for("conn 1 is closed: a frame of 8388609 bytes is over 8 MiB")


def test_a_bad_frame_gets_no_ack_and_the_connection_stays(bus):
    client, subscriber = bus.clients(2)
    subscriber.subscribe("t")
    for bad in (
        framed(b""),
        framed(b"\xff" * 20),
        framed(field(9, "only an unknown field")),
        framed(field(PUBLISH, field(1, "t") + b"\x12\x05cut")),
        frame(PUBLISH, b"\xff", "p"),
        frame(SUBSCRIBE, b"\xed\xa0\x80"),
        frame(EVENT, "t", "forged"),
        OK,
    ):
        client.send(bad)
    client.send(frame(PUBLISH, "t", "good"))
    client.socket.shutdown(socket.SHUT_WR)
    assert client.read(100) == OK
    subscriber.expect(frame(EVENT, "t", "good"))
    assert bus.running.stop().err.count("conn 1 sent a frame that is no request") == 1


def test_identity_is_the_kernels_word(bus):
    for uid, claim in (APP, "notes"), (APP, "bank"), (4321, "notes"), (0, "host"), (0, ""):
        assert bus.client(uid).ask(REGISTER, claim) == OK
    bus.client(APP).subscribe("t\n[agent-init] forged")
    log = bus.running.stop().err.splitlines()
    lines = [line.removeprefix("[context-bus] ") for line in log if "context-bus" in line]
    assert lines[:-1] == [
        'conn 1 registered as "notes"',
        'conn 2 claimed to be "bank" but the kernel says App("notes")',
        'conn 2 registered as "notes"',
        'conn 3 claimed to be "notes" but the kernel says App("uid-4321")',
        'conn 3 registered as "uid-4321"',
        'conn 4 registered as "host"',
        'conn 5 registered as "root"',
    ]
    assert lines[-1].startswith('conn 6 ("notes") subscribed to "t') and "forged" in lines[-1]


def test_the_last_matching_rule_decides_a_publish(bus):
    app, subscriber = bus.client(APP), bus.client()
    assert app.ask(REGISTER, "someone-else") == OK
    denied = ["admin.", "admin.drop", "admin.ping\0", "admin.ping.secret", "a\0.secret"]
    allowed = ["admin.ping", "admin", "Admin.drop", "billing.paid"]
    for topic in denied + allowed:
        subscriber.subscribe(topic)
    for topic in denied:
        reply = app.ask(PUBLISH, topic, "1")
        assert reply[4] == ACK << 3 | 2 and reply != OK
    assert b"ask an administrator" in app.ask(PUBLISH, "admin.drop", "1")
    app.send(framed(field(PUBLISH, field(1, "admin.ping") + field(1, "admin.drop"))))
    assert b"ask an administrator" in app.read_frame()
    for topic in allowed:
        app.publish(topic, "1")
        subscriber.expect(frame(EVENT, topic, "1"))
    assert bus.counters()["denied"] == len(denied) + 2
    events = bus.running.stop().events("publish_denied")
    assert [event["topic"] for event in events] == [*denied, "admin.drop", "admin.drop"]
    assert events[0]["app"] == "notes" and "ask an administrator" in events[0]["reason"]


def test_each_publish_of_a_burst_is_judged_and_routed_by_its_own_topic(bus):
    app, subscriber = bus.client(APP), bus.client().subscribe("admin.ping").subscribe("admin.drop")
    topics = ["admin.ping", "admin.ping", "admin.drop", "admin.drop", "other.ping", "admin.ping"]
    app.send(b"".join(frame(PUBLISH, topic, str(n)) for n, topic in enumerate(topics)))
    assert [app.read_frame() == OK for _ in topics] == [topic != "admin.drop" for topic in topics]
    subscriber.expect(b"".join(frame(EVENT, "admin.ping", n) for n in "015"))
    assert subscriber.has_nothing()


def test_a_denied_subscription_gets_no_event_and_rules_bind_only_their_app(bus):
    app, root, publisher = bus.client(APP), bus.client(), bus.client()
    assert b"billing.*" in app.ask(SUBSCRIBE, "billing.paid")
    app.subscribe("admin.drop")
    root.subscribe("billing.paid")
    publisher.publish("billing.paid", "1")
    publisher.publish("admin.drop", "2")
    root.expect(frame(EVENT, "billing.paid", "1"))
    app.expect(frame(EVENT, "admin.drop", "2"))
    [event] = bus.running.stop().events("subscribe_denied")
    assert (event["app"], event["topic"]) == ("notes", "billing.paid")


def test_a_long_refusal_is_cut_between_characters(box):
    box.manifest(sandbox={"rules": [{"effect": "deny", "publish": "*", "message": "€" * 400}]})
    with Bus(box, box.idle()) as bus:
        reason = bus.client(APP).ask(PUBLISH, "t")[10:]
    assert 1021 < len(reason) <= 1024 and reason.decode().endswith("€")


def test_a_restarted_bus_takes_over_the_socket_and_keeps_its_rules(bus):
    old = bus.client().subscribe("t")
    os.kill(bus.running.child("context-bus"), signal.SIGKILL)
    assert old.is_closed()
    subscriber, app = bus.client().subscribe("t"), bus.client(APP)
    app.publish("t", "1")
    subscriber.expect(frame(EVENT, "t", "1"))
    assert app.ask(PUBLISH, "admin.drop") != OK
    status = bus.running.status()
    assert [(each["state"], each["restarts"]) for each in status["services"]] == [("running", 1)]
    assert (status["bus"]["connections"], status["bus"]["subscriptions"]) == (2, 1)


def test_after_a_restart_the_container_is_unhealthy_until_the_app_has_subscribed_again(bus):
    old = bus.client(APP).subscribe("a").subscribe("b")
    assert bus.running.status()["healthy"]
    os.kill(bus.running.child("context-bus"), signal.SIGKILL)
    assert old.is_closed()
    new = bus.client(APP).subscribe("a")
    bus.running.wait_for("notes has lost its connection to the bus")
    assert not bus.running.status()["healthy"]
    new.subscribe("b")
    assert bus.running.status()["healthy"]


def test_what_an_app_publishes_as_it_exits_is_delivered(box):
    box.manifest()
    script = "echo up >&2; read go; exec agent-init --publish last 1"
    running = box.start("sh", "-c", script).wait_for("up\n")
    with Bus(box, running) as bus:
        subscriber = bus.client().subscribe("last")
        running.finish("\n").ok()
        assert subscriber.read(100) == frame(EVENT, "last", "1")


def test_requests_that_waited_for_the_bus_are_taken_oldest_client_first(bus):
    """The SDKs do not wait for a subscription's ack, and at boot the bus may be last to run."""
    assert bus.client().has_nothing()
    pid = bus.running.child("context-bus")
    os.kill(pid, signal.SIGSTOP)
    subscriber, publisher = bus.clients(2)
    subscriber.send(frame(SUBSCRIBE, "t"))
    publisher.send(frame(PUBLISH, "t", "1"))
    os.kill(pid, signal.SIGCONT)
    publisher.expect(OK)
    assert bus.counters()["delivered"] == 1
