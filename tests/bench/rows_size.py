"""Memory at rest, and how costs grow with size."""

import time
from functools import partial
from pathlib import Path
from statistics import median

from rows_egress import start_tinyproxy
from rows_start import as_pid1, race
from stage import (
    AGENT_INIT,
    BROKER,
    BUS,
    MEMORY,
    ORIGIN,
    USUAL_GRANTS,
    WAIT,
    await_listener,
    confined,
    own_processes,
    peer,
    pss,
    stage,
    sum_of_fields,
)
from table import Line, interleave

from harness import BINARY

SETTLING, WATCHING = 1, 5
SUBSCRIBING_APPS = 5  # One app may have only 4,096 subscriptions.


def wake_ups(pids):
    threads = [thread for pid in pids for thread in Path(f"/proc/{pid}/task").iterdir()]
    return sum(sum_of_fields(thread / "status", r"\w+_ctxt_switches") for thread in threads)


def idle():
    peers = "tini + tinyproxy + mosquitto"
    with stage() as box:
        box.manifest(*USUAL_GRANTS)
        settings = box.write("/etc/mosquitto.conf", "listener 1883 127.0.0.1\nuser nobody\n")
        mosquitto = [*peer("sbin/mosquitto"), "-c", settings]
        others = (
            box.start_plain("/opt/peers/usr/bin/tini-static", "--", *WAIT).wait_for("up"),
            start_tinyproxy(box),
            await_listener(box.start_plain(*mosquitto), "127.0.0.1:1883"),
        )
        groups = {
            "agent-init": own_processes(box.boot()).values(),
            peers: [container.pid for container in others],
        }
        time.sleep(SETTLING)
        before = {name: wake_ups(pids) for name, pids in groups.items()}
        time.sleep(WATCHING)
        woken = {name: [wake_ups(pids) - before[name]] for name, pids in groups.items()}
        memory = {name: [pss(pids)] for name, pids in groups.items()}
    yield Line("Idle PSS of init, bus and broker", "MB", memory, at_most=2e6)
    yield Line(f"Idle for {WATCHING} s", "wake-ups", woken, at_most=0)
    yield Line("The binary", "MB", {"agent-init": [BINARY.stat().st_size]}, at_most=5e6)


def with_capabilities(box, count):
    kinds = (
        "filesystem:write:/workspace/out{}",
        "filesystem:read:/workspace/in{}",
        "network:host:host{}.example.com",
    )
    for n in range(1, count, len(kinds)):
        box.mkdir(f"/workspace/in{n}")
    box.manifest(*(kinds[n % len(kinds)].format(n) for n in range(count)))


def with_apps(box, count):
    box.env |= box.several_apps(count, *USUAL_GRANTS)


def own_memory(container):
    return pss(own_processes(container).values())


def cost_of_boot(prepare, count):
    with stage(MEMORY) as box:
        prepare(box, count)
        container = box.boot()
        container.status()  # It answers once every app has started.
        memory = own_memory(container)
        container.stop()
        box.install("/bin/true", "node")
        (times,) = race(box, {"boot": as_pid1(f"{AGENT_INIT} --")}, 5).values()
        return median(times), memory


def cost_of_tunnels(count):
    with stage(MEMORY) as box:
        box.start_origin()
        box.manifest(*USUAL_GRANTS)
        container = box.boot()
        client = container.spawn(*confined("tunnels", BROKER, ORIGIN, "hold", count))
        return float(client.read_line()), own_memory(container)


def cost_of_subscriptions(count):
    with stage(MEMORY) as box:
        container = box.boot(env=box.several_apps(SUBSCRIBING_APPS, *USUAL_GRANTS))
        command = ("pubsub", "bus", BUS, "hold", count // SUBSCRIBING_APPS)
        seconds = sum(
            float(container.spawn(*confined(*command, app=f"app{n}")).read_line())
            for n in range(SUBSCRIBING_APPS)
        )
        return seconds, own_memory(container)


def scale():
    for count, things, action, cost in (
        (1000, "capabilities", "boot", partial(cost_of_boot, with_capabilities)),
        (50, "apps", "boot", partial(cost_of_boot, with_apps)),
        (2000, "idle tunnels", "opening them", cost_of_tunnels),
        (10_000, "subscriptions", "making them", cost_of_subscriptions),
    ):
        usual = f"{count // 10:,} {things}"
        runs = {"agent-init": partial(cost, count), usual: partial(cost, count // 10)}
        costs = interleave(runs, 5)
        for index, (what, unit) in enumerate(((action, "ms"), ("PSS", "MB"))):
            samples = {name: [pair[index] for pair in pairs] for name, pairs in costs.items()}
            yield Line(f"{count:,} {things}: {what}", unit, samples, (usual,), at_most=10)
