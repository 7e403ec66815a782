"""Slow, stopped and careless clients of the bus, and its limits."""

import re
import time
from pathlib import Path

import pytest

from harness import eventually, skip_if_sanitized
from harness.bus import (
    EVENT,
    MIB,
    OK,
    PUBLISH,
    SUBSCRIBE,
    UNSUBSCRIBE,
    Bus,
    field,
    frame,
    framed,
    numbered,
)

APP = 10000
STALLED = "has stopped reading"


@pytest.fixture
def bus(box):
    box.manifest()
    with Bus(box, box.idle()) as bus:
        yield bus


def peak_memory(bus):
    status = Path(f"/proc/{bus.running.child('context-bus')}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) << 10


def assert_bounded(peak):
    """One app's 32 MiB and the program itself. It may skip, so it comes last."""
    skip_if_sanitized("freed memory is held back")
    assert peak < 36 * MIB


def assert_others_are_served(bus):
    publisher, subscriber = bus.clients(2)
    subscriber.subscribe("other")
    publisher.publish("other", bytes(MIB))
    subscriber.expect(frame(EVENT, "other", bytes(MIB)))


def trickle(client, data, steps=60):
    """Reads too slowly for the socket ever to turn writable, then all the rest."""
    for step in range(steps):
        client.expect(data[step : step + 1])
        time.sleep(0.05)
    client.expect(data[steps:])


def test_a_flood_reaches_every_subscriber_in_order(bus):
    count = 100_000
    events = numbered(EVENT, "t", count)
    readers = [bus.meanwhile(each.subscribe("t").expect, events) for each in bus.clients(4)]
    for job in bus.flood(numbered(PUBLISH, "t", count), count), *readers:
        job.result()
    assert bus.counters()["delivered"] == 4 * count


def test_all_subscribers_see_several_publishers_in_the_same_order(bus):
    count, sizes = 2000, (100, 3000, 5000)
    total = sum(len(numbered(EVENT, "t", count, size)) for size in sizes)
    floods = [numbered(PUBLISH, "t", count, size) for size in sizes]
    readers = [bus.meanwhile(each.subscribe("t").read, total) for each in bus.clients(2)]
    for job in [bus.flood(data, count) for data in floods]:
        job.result()
    streams = {reader.result() for reader in readers}
    assert [len(stream) for stream in streams] == [total]


def test_a_very_slow_reader_loses_nothing(bus):
    count = 4000
    events, subscriber = numbered(EVENT, "t", count, 4000), bus.client().subscribe("t")
    flood = bus.flood(numbered(PUBLISH, "t", count, 4000), count)
    trickle(subscriber, events)
    flood.result()
    assert bus.counters()["dropped"] == 0


def test_a_subscriber_that_publishes_between_reads_loses_nothing(bus):
    """Python's SDK runs handlers on its reading thread, so it cannot read while a write blocks.
    Here that write waits first behind the forwarder's own backlog, then for a slow reader."""
    count, size = 16_000, 1000
    incoming, outgoing = numbered(PUBLISH, "in", count, size), numbered(EVENT, "out", count, size)
    forwarder, last = bus.client().subscribe("in"), bus.client().subscribe("out")

    def forward():
        for _ in range(count):
            while (event := forwarder.read_frame()) == OK:
                pass
            for piece in (whole := frame(PUBLISH, "out", event[-size:]))[:9], whole[9:]:
                forwarder.send(piece)

    jobs = bus.meanwhile(forward), bus.flood(incoming, count)
    trickle(last, outgoing)
    for job in jobs:
        job.result()


def test_two_clients_that_each_wait_for_the_other_are_both_released(bus):
    count = 1000
    pairs = list(zip(bus.clients(2), ("ab", "ba"), strict=True))
    for client, (own, _) in pairs:
        client.subscribe(own)
    floods = [(client, numbered(PUBLISH, other, count, 4000)) for client, (_, other) in pairs]
    for job in [bus.meanwhile(client.send, data) for client, data in floods]:
        job.result()
    for client, (own, _) in pairs:
        events = [each for _ in range(2 * count) if (each := client.read_frame()) != OK]
        assert events == [frame(EVENT, own, b"%04000d" % number) for number in range(count)]


def test_a_reader_that_pauses_is_not_waited_for_and_can_catch_up(bus):
    count = 2000
    subscriber = bus.client().subscribe("t")
    bus.flood(numbered(PUBLISH, "t", count, 4000), count).result()
    subscriber.expect(numbered(EVENT, "t", count, 4000))
    assert bus.counters()["dropped"] == 0


def test_a_reader_that_stopped_is_noticed_once_and_what_it_missed_is_counted(bus):
    count, size = 12_000, 4000
    events = numbered(EVENT, "t", count, size)
    stopped = bus.client(APP).subscribe("t")
    reader = bus.meanwhile(bus.client().subscribe("t").expect, events)
    bus.flood(numbered(PUBLISH, "t", count, size), count).result()
    reader.result()
    assert bus.running.err.count(f'("app") {STALLED}') == 1
    peak = peak_memory(bus)

    missed = bus.counters()["dropped"]
    kept = events[: len(events) // count * (count - missed)]
    assert 9 * MIB < len(kept) < 11 * MIB
    stopped.expect(kept)
    bus.running.wait_for(f'("app") missed {missed} frames')
    bus.client().publish("t", "again")
    stopped.expect(frame(EVENT, "t", "again"))
    assert_bounded(peak)


def test_many_stopped_readers_of_one_app_share_its_allowance(bus):
    count = 100
    for number, client in enumerate(bus.clients(count, APP)):
        client.subscribe(f"t{number}")
    data = b"".join(frame(PUBLISH, f"t{number}", bytes(4000)) for number in range(count))
    bus.flood(data * 200, count * 200).result()
    assert bus.counters()["dropped"] > 0
    peak = peak_memory(bus)
    assert_others_are_served(bus)
    assert_bounded(peak)


def test_a_publisher_that_never_reads_its_acks_is_still_heard(bus):
    count = 2_000_000
    publisher, subscriber = bus.client(APP), bus.client().subscribe("t")
    reader = bus.meanwhile(subscriber.expect, frame(EVENT, "t") * count)
    publisher.send(frame(PUBLISH, "t") * count)
    reader.result()
    assert_bounded(peak_memory(bus))


@pytest.mark.parametrize("how", ["closes", "unsubscribes"])
def test_a_publisher_goes_on_when_the_subscriber_that_held_it_leaves(bus, how):
    count = 4000
    subscriber = bus.client().subscribe("t")
    flood = bus.flood(numbered(PUBLISH, "t", count, 4000), count)
    subscriber.read(1)
    if how == "closes":
        subscriber.socket.close()
    else:
        subscriber.send(frame(UNSUBSCRIBE, "t"))
    flood.result()
    counters = bus.counters()
    assert (counters["subscriptions"], counters["dropped"]) == (0, 0)


def test_frames_sent_a_byte_at_a_time_arrive(bus):
    publisher, subscriber, other = bus.clients(3)
    subscriber.subscribe("t")
    for byte in frame(PUBLISH, "t", "small") + frame(PUBLISH, "t", bytes(4200)):
        publisher.send(bytes([byte]))
        assert other.has_nothing()
    subscriber.expect(frame(EVENT, "t", "small") + frame(EVENT, "t", bytes(4200)))


def test_unfinished_frames_cost_bounded_memory_and_are_freed_when_their_senders_vanish(bus):
    start = frame(PUBLISH, "t", bytes(4 * MIB))[:-1]
    clients = bus.clients(200, APP)
    for client in clients[:2]:
        client.send(start)
    for client in clients[2:]:
        client.send(start[:100_000])
    assert_others_are_served(bus)
    peak = peak_memory(bus)
    for client in clients:
        client.socket.close()
    eventually(lambda: bus.counters()["connections"] == 2)
    bus.client(APP).publish("t", bytes(7 * MIB))
    assert_bounded(peak)


def test_a_frame_of_a_million_tiny_fields_costs_bounded_memory(bus):
    client = bus.client(APP)
    client.send(framed(field(PUBLISH, field(1, "t") + b"\x48\x00" * (4 * MIB - 8))))
    assert client.has_nothing()
    peak = peak_memory(bus)
    assert_others_are_served(bus)
    assert_bounded(peak)


def test_an_app_has_256_connections(bus):
    *accepted, refused = bus.clients(257, APP)
    assert refused.is_closed() and all(client.has_nothing() for client in accepted)
    bus.running.wait_for('refused "app": it is at the limit of 256 connections')
    assert_others_are_served(bus)
    accepted[0].socket.close()
    eventually(lambda: bus.counters()["connections"] == 255 + 2)
    assert bus.client(APP).has_nothing()


def test_an_app_has_4096_subscriptions_and_1_mib_of_topics(bus):
    first, second = bus.clients(2, APP)
    first.send(b"".join(frame(SUBSCRIBE, f"t{number}") for number in range(4096)))
    first.expect(OK * 4096)
    assert b"limit of 4096 subscriptions" in second.ask(SUBSCRIBE, "one more")
    assert_others_are_served(bus)
    second.publish("t4095", "1")
    first.expect(frame(EVENT, "t4095", "1"))

    first.socket.close()
    eventually(lambda: bus.counters()["subscriptions"] == 1)
    second.subscribe("x" * MIB)
    assert b"1 MiB of topic names" in second.ask(SUBSCRIBE, "y")


def test_a_frame_that_waits_is_not_decoded_again_for_each_request_of_others(bus):
    """Each is the same publish, but only the first is plain enough to need no decoding."""

    def processor_seconds():
        path = Path(f"/proc/{bus.running.child('context-bus')}/schedstat")
        return int(path.read_text().split()[0]) / 1e9

    def cost_while_waiting(topic, extra):
        subscriber, publisher = bus.clients(2, APP)
        other, payload = bus.client(), bytes(7 * MIB)
        subscriber.subscribe(topic)
        publisher.publish(topic, bytes(MIB))
        publisher.send(framed(field(PUBLISH, field(1, topic) + field(2, payload) + extra)))
        events, before = frame(EVENT, topic, bytes(MIB)), processor_seconds()
        for step in range(300):
            subscriber.expect(events[step : step + 1])
            assert other.has_nothing()
        cost = processor_seconds() - before
        subscriber.expect(events[300:] + frame(EVENT, topic, payload))
        return cost

    assert cost_while_waiting("a", b"") + 0.5 > cost_while_waiting("b", b"\x48\x00" * 500)
