"""The network classes on the real engine, with another container as the other host."""

import contextlib
import socket
import threading
from pathlib import Path

import pytest
from engine import LOCKED_DOWN, ON_DOCKER

from harness import needs_abi
from harness.mocks import Origin

pytestmark = ON_DOCKER

ROUTES = ["-v", f"{Path(__file__).with_name('routes.py')}:/routes.py:ro"]
HOST = ["--allow", "network:host:example.com"]
LOCALHOST = ["--allow", "network:localhost:*"]
OLD_KERNEL = ["-e", "AGENT_INIT_LANDLOCK_ABI=2"]
NO_LANDLOCK = ["-e", "AGENT_INIT_LANDLOCK_ABI=0"]

# Not every kernel has these, and Docker itself refuses io_uring from 25.0.
OPTIONAL = {"ipv6 socket", "mptcp", "io_uring"}


def answer_everything(other):
    """Returns a function that counts the connections and datagrams that have arrived."""
    arrivals = [
        other.serve(port, lambda client: client.send(client.recv(4)), "0.0.0.0")
        for port in (7, 8090)
    ]
    server, senders = other.bind(8090, "0.0.0.0", socket.SOCK_DGRAM), []

    def echo():
        with contextlib.suppress(OSError):
            while (received := server.recvfrom(512))[0]:
                senders.append(received[1])
                server.sendto(*received)

    threading.Thread(target=echo, daemon=True).start()
    return lambda: sum(map(len, [*arrivals, senders]))


def try_routes(engine, other, *arguments):
    command = ["/routes.py", other.name, other.address]
    return engine.start(*ROUTES, *arguments, *command, network=other.beside)


def open_routes(trying):
    return {route for route, outcome in trying.finish().ok().json().items() if outcome == "open"}


def test_without_agent_init_the_routes_are_open(engine, runtime, other):
    arrivals = answer_everything(other)
    trying = try_routes(engine, other, "--user=10000", "--entrypoint=python3", runtime)
    closed = {route for route, outcome in trying.finish().ok().json().items() if outcome != "open"}
    assert closed <= OPTIONAL
    assert arrivals() >= 4
    if closed:
        pytest.skip(f"closed here even without agent-init: {sorted(closed)}")


def test_no_route_reaches_another_container_or_dockers_resolver(engine, runtime, other):
    arrivals = answer_everything(other)
    cases = {
        "no network": [runtime, "--allow", "filesystem:write:/workspace"],
        "brokered": [runtime, *HOST],
        "localhost": [runtime, *HOST, *LOCALHOST],
        "bind port": [runtime, *HOST, "--allow", "network:bind:7"],
        "proxy only": [runtime, *HOST, "--proxy-only"],
        "brokered, ABI 2": [*OLD_KERNEL, runtime, *HOST],
        "localhost, ABI 2": [*OLD_KERNEL, runtime, *HOST, *LOCALHOST],
        "brokered, no Landlock": [*NO_LANDLOCK, runtime, *HOST, "--best-effort"],
        "localhost, no root": [*LOCKED_DOWN, runtime, *HOST, *LOCALHOST],
    }
    # All at once, since each waits out the guard's 3 s.
    trying = {name: try_routes(engine, other, *case, "python3") for name, case in cases.items()}
    assert {name: open_routes(each) for name, each in trying.items()} == dict.fromkeys(cases, set())
    assert arrivals() == 0


@needs_abi(10)
def test_a_direct_port_opens_that_port_and_name_lookups(engine, runtime, other):
    answer_everything(other)
    grant = ["--allow", "network:connect:7"]
    opened = open_routes(try_routes(engine, other, runtime, *grant, "python3"))
    assert opened == {"tcp", "resolver over udp", "resolver over tcp", "getaddrinfo"}


@pytest.mark.parametrize("flags", [[], OLD_KERNEL], ids=["this-kernel", "abi-2"])
def test_a_brokered_app_serves_its_bind_port_and_fetches(engine, runtime, other, flags):
    Origin(other.bind(80, "0.0.0.0"))
    server = """if True:
        import socket, urllib.request
        listener = socket.create_server(("0.0.0.0", 8000))
        print("serving", flush=True)
        client, _ = listener.accept()
        client.sendall(urllib.request.urlopen("http://example.com/").read())
        client.recv(1)
    """
    grants = [*HOST, "--allow", other.grant, "--allow", "network:bind:8000"]
    arguments = [*flags, runtime, *grants, "python3", "-c", server]
    running = engine.start(*arguments, network=other.beside).wait_for("serving")
    with other.connect(other.address_of(running), 8000) as client, client.makefile() as reply:
        assert reply.readline() == "hello from example.com\n"
    running.wait().ok()


@pytest.mark.parametrize("flags", [[], LOCKED_DOWN], ids=["root", "locked-down"])
def test_a_client_with_no_proxy_setting_reaches_another_container(engine, runtime, other, flags):
    answer_everything(other)
    client = f"""if True:
        import socket
        connection = socket.create_connection(("{other.name}", 7))
        connection.send(b"ping")
        print(connection.recv(4))
    """
    command = ["--allow", other.grant, "env", "-i", "python3", "-c", client]
    for port, expected in ((7, "b'ping'\n"), (8, "")):
        grant = ["--allow", f"network:host:{other.name}:{port}"]
        assert engine.run(*flags, runtime, *grant, *command, network=other.beside).out == expected


def test_a_name_of_another_container_needs_its_private_range(engine, app, other):
    origin = Origin(other.bind(80, "0.0.0.0"))
    running = engine.start("-i", app, network=other.beside)
    assert "403" in running.call("fetch", url="http://example.com/")["error"]
    assert f"denied example: the address {other.address} of example.com" in running.finish().err
    assert origin.peers == []


def test_an_app_cannot_borrow_the_broker_of_another_container_in_its_pod(engine, runtime, other):
    origin = Origin(other.bind(80, "0.0.0.0"))
    command = [runtime, *HOST, "--allow", other.grant, "sh", "-c", "echo is up; exec sleep 600"]
    neighbour = engine.start(*command, network=other.beside).wait_for("is up")
    pod = ["--network", f"container:{neighbour.name}"]
    fetch = """if True:
        import http.client
        broker = http.client.HTTPConnection("127.0.0.1", 8090)
        broker.request("GET", "http://example.com/")
        assert broker.getresponse().status == 200
    """
    engine.run(runtime, *LOCALHOST, "python3", "-c", fetch, network=pod).refused("Error", code=1)
    assert origin.requests == []
    engine.run("--user=10000", "--entrypoint=python3", runtime, "-c", fetch, network=pod).ok()
