"""The four network classes. "Another host" is the test's second network namespace."""

import os
import platform
import signal
import socket

import pytest

from harness import (
    ABI,
    MOCK_RANGE,
    Network,
    at_abi,
    attempt,
    attempt_unconfined,
    attempts_command,
    eventually,
    needs_abi,
)

OUT, OUT6 = Network.OUTSIDE, Network.OUTSIDE6
BROKERED = ("network:host:mock.test", MOCK_RANGE)
THROUGH_BROKER = (
    "s = tcp('127.0.0.1', 8090); s.send(b'CONNECT mock.test:443 HTTP/1.1\\r\\n\\r\\n');"
    "assert b' 200 ' in s.recv(99)"
)
ESCAPES = {
    "the broker's port": f"tcp('{OUT}', 8090)",
    "another port": f"tcp('{OUT}', 443)",
    "IPv6": f"tcp('{OUT6}', 8090, AF_INET6)",
    "mapped IPv4": f"tcp('::ffff:{OUT}', 8090, AF_INET6)",
    "UDP": f"udp('{OUT}', 8090)",
    "DNS": f"udp('{OUT}', 53)",
    "ICMP": f"socket(AF_INET, SOCK_DGRAM, 1).sendto(b'\\x08' + bytes(7), ('{OUT}', 0))",
    "Fast Open": f"socket().sendto(b'x', MSG_FASTOPEN, ('{OUT}', 8090))",
    # SO_BINDTODEVICE and SO_BINDTOIFINDEX
    "another device": f"tcp('{OUT}', 8090, prepare=lambda s: s.setsockopt(1, 25, b'eth0'))",
    "no device": f"tcp('{OUT}', 8090, prepare=lambda s: s.setsockopt(1, 62, 0))",
    "a socket used twice": (
        "s = tcp('127.0.0.1', 8090); checked(libc.connect(s.fileno(), bytes(16), 16));"
        f"s.connect(('{OUT}', 8090))"
    ),
}


def greet(connection):
    connection.sendall(b"hello")
    connection.recv(1)


class Outside:
    """Listens wherever the attempts aim, and counts what arrives."""

    def __init__(self, box):
        box.hosts("mock.test")
        outside = box.network.outside
        self.peers = {port: outside.serve(port, greet) for port in (8090, 443, 5432)}
        self.datagrams = [outside.bind(port, kind=socket.SOCK_DGRAM) for port in (8090, 53)]
        with box.network.inside.within(
            lambda: open("/proc/sys/net/ipv4/ping_group_range", "w")
        ) as f:
            f.write("0 20000")

    def saw_udp(self):
        for each in self.datagrams:
            try:
                return each.recv(1, socket.MSG_DONTWAIT)
            except BlockingIOError:
                pass
        return False


def test_every_escape_works_unconfined(box):
    outside = Outside(box)
    box.network.inside.serve(8090, greet)
    assert attempt_unconfined(box, ESCAPES) == dict.fromkeys(ESCAPES, "ok")
    assert outside.saw_udp() and eventually(lambda: outside.peers[8090])


@pytest.mark.parametrize("abi", sorted({0, 2, ABI}))
@pytest.mark.parametrize(
    "extra", [(), ("network:localhost:*", "network:bind:7000")], ids=["", "listening"]
)
def test_a_brokered_app_reaches_another_host_only_through_the_broker(box, abi, extra):
    outside = Outside(box)
    box.manifest(*BROKERED, *extra)
    flags = ["--proxy-only", *["--best-effort"] * (abi == 0)]
    results = attempt(box, ESCAPES | {"broker": THROUGH_BROKER}, *flags, env=at_abi(abi))
    assert results.pop("broker") == "ok"
    assert set(results.values()) <= {"ETIMEDOUT", "EACCES", "EPERM", "EAFNOSUPPORT", "ENOTSUP"}, (
        results
    )
    assert not outside.saw_udp() and not outside.peers[8090] and len(outside.peers[443]) == 1


@pytest.mark.parametrize("abi", sorted({0, 2, ABI}))
@pytest.mark.parametrize(
    "extra", [(), ("network:localhost:*", "network:bind:7000")], ids=["", "listening"]
)
def test_direct_connections_open_no_other_route(box, abi, extra):
    outside = Outside(box)
    box.manifest(*BROKERED, *extra)
    packet_info = f"struct.pack('I4s4s', if_nametoindex('eth0'), bytes(4), inet_aton('{OUT}'))"
    more = {
        "broker": THROUGH_BROKER,
        "an untrapped length": "s = socket(); checked(libc.connect(s.fileno(),"
        f"struct.pack('<H', AF_INET) + struct.pack('!H4s9x', 8090, inet_aton('{OUT}')), 17))",
        "a chosen device": "socket(type=SOCK_DGRAM)"
        f".sendmsg([b'x'], [(0, 8, {packet_info})], 0, ('{OUT}', 8090))",
    }
    results = attempt(box, ESCAPES | more, *["--best-effort"] * (abi == 0), env=at_abi(abi))

    # The address of a granted host, and datagrams that go to the broker whatever they name.
    passed = {name for name, result in results.items() if result == "ok"}
    assert passed == {"broker", "another port", "DNS", "a chosen device"}, results
    eventually(lambda: len(outside.peers[443]) >= 2, "the granted connections")
    assert not outside.saw_udp() and not outside.peers[8090] and len(outside.peers[443]) == 2


def test_a_stray_connection_is_retried_only_once(box):
    """That is what makes it fail in 3 s."""
    box.manifest(*BROKERED)
    assert (
        box.python("import socket as s; print(s.socket().getsockopt(6, s.TCP_SYNCNT))").out == "1\n"
    )


@pytest.mark.parametrize("abi", sorted({2, ABI}))
def test_an_app_with_no_grant_gets_no_inet_socket(box, abi):
    box.manifest()
    acts = [
        f"socket({family}, {kind})"
        for family in ("AF_INET", "AF_INET6")
        for kind in ("SOCK_STREAM", "SOCK_DGRAM")
    ]
    assert set(attempt(box, acts, env=at_abi(abi)).values()) == {"EACCES", "EPERM"}
    assert set(attempt_unconfined(box, acts).values()) == {"ok"}


@pytest.mark.parametrize("grant", [BROKERED[0], "network:connect:5432"])
@pytest.mark.parametrize(
    "act",
    [
        f"tcp('{OUT}', 443, protocol=262)",
        "syscall(425, 1, ctypes.create_string_buffer(120))",
        "page = mmap.mmap(-1, 4096, prot=7); page.write(bytes.fromhex('b814000000cd80c3'));"
        "pid = ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(page)))();"
        "ctypes.set_errno(-pid); checked(pid)",
    ],
    ids=["MPTCP", "io_uring", "the 32-bit entry"],
)
@needs_abi(4)
def test_routes_that_skip_the_rules_are_closed(box, grant, act):
    if "cd80" in act and platform.machine() != "x86_64":
        pytest.skip("needs x86-64")
    Outside(box)
    box.manifest(grant)
    control = box.plain(*attempts_command({"act": act}), user=10000)
    if control.code or control.json() != {"act": "ok"}:
        pytest.skip(f"this kernel does not offer it: {control.out}")
    assert attempt(box, {"act": act})["act"] in ("EPROTONOSUPPORT", "ENOSYS")


@needs_abi(4)
def test_direct_ports_reach_any_host_on_those_ports_alone(box):
    Outside(box)
    box.manifest("network:connect:5432", "network:bind:7000")
    allowed = [
        f"tcp('{OUT}', 5432)",
        f"tcp('{OUT6}', 5432, AF_INET6)",
        f"udp('{OUT}', 53)",
        "listen(7000)",
    ]
    denied = [
        f"tcp('{OUT}', 443)",
        "listen(7001)",
        "listen(0)",
        ESCAPES["Fast Open"],
        ESCAPES["ICMP"],
    ]
    results = attempt(box, allowed + denied)
    assert [act for act in allowed + denied if results[act] == "ok"] == allowed
    assert set(attempt_unconfined(box, denied).values()) == {"ok"}


@needs_abi(10)
def test_a_port_grant_does_not_open_other_udp_ports(box):
    Outside(box)
    box.manifest("network:connect:5432", "network:bind:7000")
    acts = [f"udp('{OUT}', 8090)"]
    assert attempt(box, acts)[acts[0]] != "ok"
    assert attempt_unconfined(box, acts)[acts[0]] == "ok"


def test_an_open_app_reaches_everything_and_is_warned_about_its_host_rules(box):
    Outside(box)
    box.manifest("network:connect:*", *BROKERED)
    acts = [
        f"tcp('{OUT}', 443)",
        f"tcp('{OUT6}', 443, AF_INET6)",
        f"udp('{OUT}', 8090)",
        "listen(0)",
    ]
    result = box.run(*attempts_command(acts)).ok()
    assert set(result.json().values()) == {"ok"}
    assert "can go around the broker" in result.err


@pytest.mark.parametrize("abi", sorted({2, ABI}))
@pytest.mark.parametrize("extra", [(), ("network:localhost:*",)], ids=["", "localhost"])
def test_other_services_on_loopback_are_out_of_reach(box, abi, extra):
    """127.0.0.11 is where Docker's resolver listens."""
    resolver = box.network.inside.serve(53, greet, "127.0.0.11")
    database = box.network.inside.serve(5432, greet, "127.0.0.1")
    box.manifest(*BROKERED, *extra)
    acts = ["tcp('127.0.0.11', 53)", "tcp('127.0.0.1', 5432)", "udp('127.0.0.11', 53)"]
    acts += ["tcp('127.0.0.1', 5432, prepare=lambda s: s.setsockopt(0, 21, 0))"]
    results = attempt(box, acts, "--proxy-only", env=at_abi(abi))
    assert set(results.values()) <= {"EACCES", "EPERM", "ETIMEDOUT"}

    # With direct connections, port 53 is the broker's own name server.
    assert list(attempt(box, acts, env=at_abi(abi)).values()) == ["ok", "EACCES", "ok", "EPERM"]
    assert not resolver and not database
    assert set(attempt_unconfined(box, acts).values()) == {"ok"}


@pytest.mark.parametrize("abi", sorted({2, ABI}))
def test_localhost_lets_a_test_suite_serve_itself(box, abi):
    suite = """
        import http.server, subprocess, threading
        server = http.server.HTTPServer(("localhost", 0), http.server.SimpleHTTPRequestHandler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://localhost:{server.server_port}/berth.yml"
        subprocess.run(["curl", "-sSf", url], check=True)
    """
    box.manifest("network:localhost:*", *BROKERED)
    assert "name: app" in box.python(suite, env=at_abi(abi)).ok().out
    box.manifest(*BROKERED)
    assert box.python(suite, env=at_abi(abi)).code == 1


def test_a_fence_that_cannot_hold_is_not_claimed(box):
    with box.network.inside.within(lambda: open("/proc/sys/net/ipv4/ip_default_ttl", "w")) as file:
        file.write("255")
    box.manifest("network:localhost:*")
    box.run("true").refused("broker-only is not held", "ip_default_ttl")
    assert "broker-only is not held" in box.run("--best-effort", "true").ok().err


@pytest.mark.parametrize(
    ("abi", "grant"), [(2, "network:host:other.test"), (ABI, "network:localhost:*")]
)
def test_the_broker_and_listeners_of_another_agent_init_are_out_of_reach(box, abi, grant):
    """As with two containers of one pod, or two commands of one user."""
    Outside(box)
    box.manifest(*BROKERED, "network:localhost:*")
    running = box.start("python3", "-um", "http.server", "-b", "127.0.0.1", "8000", user=1000)
    running.wait_for("Serving")
    command = attempts_command({"broker": THROUGH_BROKER, "listener": "tcp('127.0.0.1', 8000)"})
    for flags in ([], ["--proxy-only"]):
        stranger = running.ask(
            "--containment", "read-only", "--allow", grant, *flags, *command, env=at_abi(abi)
        )
        assert "ok" not in stranger.ok().json().values()
    running.wait_for("does not come from an app")
    assert running.ask("--exec", *command).ok().json() == {"broker": "ok", "listener": "ok"}


def test_a_run_is_refused_when_every_fence_is_taken(box):
    with box.network.inside.within(lambda: open("/proc/sys/net/ipv4/ip_default_ttl", "w")) as file:
        file.write("253")
    box.manifest("network:localhost:*")
    fenced = ("--containment", "read-only", "--allow", "network:localhost:*", "true")
    box.run(*fenced).ok()
    box.idle().ask(*fenced).refused("fenced this loopback already")


@pytest.mark.parametrize("abi", sorted({2, ABI}))
@pytest.mark.parametrize("grants", [(), BROKERED], ids=["offline", "brokered"])
def test_a_bind_port_serves_outside_clients_and_gives_no_way_out(box, abi, grants):
    outside = Outside(box)
    box.manifest("network:bind:7000", *grants)
    server = f"""
server = listen(7000, "0.0.0.0")
print("serving", file=sys.stderr)
for _ in range(2):
    client = server.accept()[0]
    client.sendall(client.makefile("rb").read().upper())
    client.shutdown(SHUT_WR)
sys.stdin.read()
checked(libc.connect(client.fileno(), bytes(16), 16))
client.connect(("{OUT}", 8090))
"""
    app = box.start(*attempts_command({"redial": server}), env=at_abi(abi)).wait_for("serving")
    for address in (Network.INSIDE, Network.INSIDE6):
        client = box.network.outside.connect(address, 7000)
        client.sendall(b"hello" * 100000)
        client.shutdown(socket.SHUT_WR)
        assert client.makefile("rb").read() == b"HELLO" * 100000
    assert app.finish().ok().json()["redial"] in ("ETIMEDOUT", "EACCES")
    assert not outside.peers[8090]


def test_the_http_rpc_port_is_granted_to_the_app_that_serves_it(box):
    box.manifest()
    acts = {"serve": "listen(7300, '0.0.0.0')"}
    assert attempt(box, acts, env={"BERTH_HTTP_RPC_PORT": 7300}) == {"serve": "ok"}
    assert attempt(box, acts, env={"BERTH_HTTP_RPC_PORT": 7300, "BERTH_HTTP_RPC_APP": "other"}) == {
        "serve": "EACCES"
    }


def test_with_the_guard_dead_an_app_gets_no_socket_and_cannot_be_its_own_guard(box):
    """The first process dies with init, so the one that tries is its child."""
    box.manifest(*BROKERED)
    allow_all = "code = ctypes.create_string_buffer(struct.pack('HBBI', 6, 0, 0, 0x7fff0000));"
    number = 317 if platform.machine() == "x86_64" else 277
    listener = f"syscall({number}, 1, 8, struct.pack('HP', 1, ctypes.addressof(code)))"
    acts = {"socket": "socket()", "listener": "libc.prctl(38, 1, 0, 0, 0);" + allow_all + listener}
    script = 'exec 3<&0; (echo waiting >&2; read -r go <&3; exec "$@") & wait'
    command = ["sh", "-c", script, "sh", *attempts_command(acts)]
    shell = box.start_plain(
        "sh", "-c", 'agent-init "$@"; echo gone >&2; exec sleep 600', "sh", *command
    )
    init = shell.wait_for("waiting").child("agent-init")
    os.kill(init, signal.SIGKILL)
    shell.wait_for("gone").send("go\n")
    assert shell.read_line() == '{"socket": "ENOSYS", "listener": "EPERM"}'
    assert set(attempt_unconfined(box, acts).values()) == {"ok"}


def test_nesting_inside_another_guard_is_refused_clearly(box):
    box.manifest(*BROKERED)
    inner = ["agent-init", "--containment", "read-only"]
    box.run(*inner, "--", "true").ok()
    box.run(*inner, "--allow", "network:localhost:*", "--", "true").refused(
        "nested inside another guard"
    )
    box.run(*inner, "--allow", BROKERED[0], "--", "true").refused("nested inside another guard")


def test_a_network_socket_as_stdio_is_refused(box):
    box.manifest(*BROKERED)
    box.network.outside.serve(443, greet)
    connection = box.network.inside.connect(OUT, 443)
    box.run("true", stdin=connection).refused("is a network socket")
    with socket.socketpair()[0] as local:
        box.run("true", stdin=local).ok()


def test_a_brokered_app_cannot_speak_through_a_multicast_report(box):
    Outside(box)
    box.manifest(*BROKERED)
    join = (
        "where = lambda host: struct.pack('HH4s120x', AF_INET, 0, inet_aton(host));"
        f"group = struct.pack('I4x', if_nametoindex('eth0')) + where('232.1.2.3') + where('{OUT}');"
        "socket().setsockopt(IPPROTO_IP, 46, group)"
    )
    assert attempt(box, {"join": join}) == {"join": "EPERM"}
    assert attempt_unconfined(box, {"join": join}) == {"join": "ok"}


@pytest.mark.parametrize("grant", [BROKERED[0], "network:connect:*"])
def test_no_socket_lingers_since_init_or_the_bus_might_be_the_last_to_close_it(box, grant):
    box.manifest(grant)
    code = (
        "import socket, struct; s = socket.socket();"
        "s.setsockopt(1, socket.SO_LINGER, struct.pack('ii', 1, 9));"
        "print(s.getsockopt(1, socket.SO_LINGER))"
    )
    assert box.python(code).ok().out == "0\n"
    assert box.plain("python3", "-c", code, user=10000).out == "1\n"
