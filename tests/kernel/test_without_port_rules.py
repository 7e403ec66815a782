"""The network on Linux 6.1, where the socket guard and the loopback fence stand in for Landlock."""

import contextlib
import json
import subprocess
from pathlib import Path

import pytest

from harness import MOCK_RANGE
from harness.attempts import attempt, attempt_unconfined, attempts_command
from harness.mocks import Origin, Reply

BROKERED = ("network:host:granted.example.com", MOCK_RANGE)
FETCH = ["curl", "-sw", "%{http_code} "]
FETCH += ["-o", "/dev/null", "http://granted.example.com/"]
FETCH += ["-o", "/dev/null", "http://other.example.com/"]
GREETER = """
import socket, sys
server = socket.create_server(("", int(sys.argv[1])))
print("greeter-is-up", flush=True)
while True:
    with server.accept()[0] as client:
        client.sendall(b"hello")
"""


def greeter(port):
    return ["python3", "-Sc", GREETER, port]


def greet(connection):
    connection.sendall(b"hello")


@pytest.fixture
def origin(box):
    box.hosts("granted.example.com", "other.example.com")
    return Origin(box.network.outside.bind(80))


def test_a_brokered_app_reaches_another_host_only_through_the_broker(box, origin):
    box.manifest(*BROKERED)
    peers = box.network.outside.serve(8090, greet)
    assert box.run(*FETCH).ok().out == "200 403 "
    acts = {
        "tcp": f"tcp('{box.network.OUTSIDE}', 8090)",
        "ipv6": f"tcp('{box.network.OUTSIDE6}', 8090, AF_INET6)",
        "udp": f"udp('{box.network.OUTSIDE}', 8090)",
    }
    assert attempt(box, acts) == {"tcp": "EACCES", "ipv6": "EAFNOSUPPORT", "udp": "ENETUNREACH"}
    expected = {"tcp": "ETIMEDOUT", "ipv6": "EAFNOSUPPORT", "udp": "EPERM"}
    assert attempt(box, acts, "--proxy-only") == expected
    assert (peers, len(origin.requests)) == ([], 1)
    assert set(attempt_unconfined(box, acts).values()) == {"ok"}


@pytest.mark.parametrize("grant", [BROKERED[0], "network:bind:8080", "network:localhost:*"])
def test_the_fence_keeps_an_app_from_other_services_on_loopback(box, grant):
    box.manifest(grant)
    peers = box.network.inside.serve(53, greet)
    dials = [f"tcp('{host}', 53)" for host in ("127.0.0.1", "127.0.0.11", box.network.INSIDE)]
    dials += ["tcp('127.0.0.1', 53, prepare=lambda s: libc.connect(s.fileno(), bytes(16), 16))"]
    changes = ["socket().setsockopt(SOL_IP, 21, 0)", "socket().setsockopt(SOL_IP, IP_TTL, 255)"]
    changes += ["socket().setsockopt(SOL_SOCKET, SO_BINDTODEVICE, b'eth0')"]
    expected = dict.fromkeys(dials, "ETIMEDOUT") | dict.fromkeys(changes, "EPERM")
    assert attempt(box, dials + changes, "--proxy-only") == expected
    attempt(box, dials)
    assert peers == []
    assert set(attempt_unconfined(box, dials + changes).values()) == {"ok"}


def test_a_long_stream_and_its_end_pass_the_fence(box, origin):
    box.manifest(*BROKERED)
    origin.respond = lambda request: Reply(bytes(8 << 20))
    script = "curl -fsS --proxytunnel http://granted.example.com/ | wc -c"
    assert box.sh(script).ok().out == f"{8 << 20}\n"


def test_boot_refuses_when_the_usual_ttl_would_pass_the_fence(box):
    box.manifest(*BROKERED)
    setting = Path("/proc/sys/net/ipv4/ip_default_ttl")
    box.network.inside.within(lambda: setting.write_text("253"))
    box.run("true").ok()
    box.network.inside.within(lambda: setting.write_text("254"))
    box.run("true").refused("broker-only is not held", "ip_default_ttl")


def test_a_bind_port_is_reached_from_outside_and_no_other_port_is(box):
    network = box.network
    box.manifest("network:bind:8080")
    app = box.start(*greeter(8080)).wait_for("greeter-is-up")
    for address in (network.INSIDE, network.INSIDE6):
        assert network.outside.connect(address, 8080).recv(100) == b"hello"

    app.spawn("agent-init", "--exec", "--", *greeter(8081)).wait_for("greeter-is-up")
    with pytest.raises(ConnectionRefusedError):
        network.outside.connect(network.INSIDE, 8081)
    app.spawn(*greeter(8082)).wait_for("greeter-is-up")
    assert network.outside.connect(network.INSIDE, 8082).recv(100) == b"hello"


def test_localhost_lets_an_app_reach_its_own_listeners(box):
    acts = {"itself": "server = listen(0); tcp(*server.getsockname()); server.accept()"}
    box.manifest("network:localhost:*")
    assert attempt(box, acts) == {"itself": "ok"}
    box.manifest(*BROKERED)
    assert attempt(box, acts) == {"itself": "EACCES"}


def test_direct_ports_are_refused_unless_the_loss_is_accepted(box):
    box.manifest("network:connect:5432")
    box.network.outside.serve(5433, greet)
    command = attempts_command({"port": f"tcp('{box.network.OUTSIDE}', 5433)"})
    assert box.run(*command).refused("tcp-ports is not held", "Linux 6.7").out == ""
    accepted = box.run("--best-effort", *command).ok()
    assert "any TCP port can be used" in accepted.err and accepted.json() == {"port": "ok"}


def start_two_apps(box, one, two):
    apps = {"one": one, "two": two}
    for name, grants in apps.items():
        box.manifest(*grants, name=name, folder=f"/app/{name}", runtime="python")
        runtime = f"import signal; print('{name}-is-up', flush=True); signal.pause()"
        box.write(f"/app/{name}/berth_sdk/runtime.py", runtime)
    listed = json.dumps([{"name": name, "workingDir": f"/app/{name}"} for name in apps])
    return box.start(env={"BERTH_APPS": listed})


def as_app(container, name, command):
    return container.ask("--exec", "--app", name, "--", *command).ok()


def test_the_broker_holds_each_app_to_its_own_grants(box, origin):
    container = start_two_apps(box, BROKERED, ("network:host:other.example.com", MOCK_RANGE))
    container.wait_for("one-is-up")
    assert as_app(container, "one", FETCH).out == "200 403 "
    assert as_app(container, "two", FETCH).out == "403 200 "


def test_apps_cannot_reach_each_others_listeners(box):
    container = start_two_apps(box, ["network:localhost:*"], ["network:localhost:*"])
    container.wait_for("one-is-up")
    for name, port in (("one", 7001), ("two", 7002)):
        command = ["agent-init", "--exec", "--app", name, "--", *greeter(port)]
        container.spawn(*command).wait_for("greeter-is-up")
    both = attempts_command({"one": "tcp('127.0.0.1', 7001)", "two": "tcp('127.0.0.1', 7002)"})
    assert as_app(container, "one", both).json() == {"one": "ok", "two": "EACCES"}
    assert as_app(container, "two", both).json() == {"one": "EACCES", "two": "ok"}


@contextlib.contextmanager
def unloaded(*modules):
    """The guest has no modprobe for the kernel to call, so they stay away."""
    subprocess.run(["/tools/rmmod", *modules], check=True)
    try:
        yield
    finally:
        for module in reversed(modules):
            subprocess.run(["/tools/insmod", f"/modules/{module}.ko"], check=True)


def test_without_the_tcp_diag_module_the_broker_serves_one_app_but_not_several(box, origin):
    with unloaded("tcp_diag", "inet_diag"):
        box.manifest(*BROKERED)
        assert box.run(*FETCH).ok().out == "200 403 "
        container = start_two_apps(box, BROKERED, BROKERED).wait_for("one-is-up")
        assert as_app(container, "one", FETCH).out == "403 403 "


@pytest.mark.parametrize("missing", [(), ("unix_diag",)], ids=["as usual", "without unix_diag"])
def test_the_bus_delivers(box, missing):
    box.manifest()
    with unloaded(*missing) if missing else contextlib.nullcontext():
        container = box.idle()
        subscriber = container.spawn("agent-init", "--subscribe", "news")
        subscriber.until(
            lambda: container.ask("--publish", "news", '{"n":1}').ok() and subscriber.out,
            "an event",
        )
    assert json.loads(subscriber.read_line()) == {"n": 1}
