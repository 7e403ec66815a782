"""Servers and their clients on loopback, as development tools and health checks use them."""

import pytest

from harness import ABI, MOCK_RANGE, Network, at_abi, attempt, attempts_command, needs_abi, tool
from harness.dns import NameServer

DOCKER_HOSTS = "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n"
BIND, LOCALHOST, HOST = "network:bind:8000", "network:localhost:*", "network:host:example.com"
SERVER = ["python3", "-um", "http.server", "8000"]
EVERY_ABI = pytest.mark.parametrize("abi", sorted({2, ABI}))


def greet(connection):
    connection.sendall(b"hello")


@pytest.fixture(autouse=True)
def as_in_docker(box):
    box.network  # noqa: B018 The device gives it addresses of both families.
    box.write("/etc/hosts", DOCKER_HOSTS)
    box.install(tool("client"))


@EVERY_ABI
@pytest.mark.parametrize("more", [(), (HOST,), (HOST, LOCALHOST)], ids=["", "host", "localhost"])
def test_pythons_server_starts_and_is_reached_from_outside(box, abi, more):
    box.manifest(BIND, *more)
    box.start(*SERVER, env=at_abi(abi)).wait_for("Serving HTTP on 0.0.0.0")
    client = box.network.outside.connect(Network.INSIDE, 8000)
    client.sendall(b"GET /berth.yml HTTP/1.0\r\n\r\n")
    assert b"name: app" in client.makefile("rb").read()


@EVERY_ABI
@pytest.mark.parametrize("more", [(), (HOST,), (HOST, BIND)], ids=["", "host", "bind"])
def test_a_node_server_on_localhost_and_its_client(box, abi, more):
    code = """
        const server = require("http").createServer((_, reply) => reply.end("served"));
        server.listen(0, "localhost", async () => {
          console.log(await (await fetch(`http://localhost:${server.address().port}`)).text());
          process.exit();
        });
    """
    box.manifest(LOCALHOST, *more)
    assert box.run("node", "-e", code, env=at_abi(abi)).ok().out == "served\n"


@needs_abi(4)
@pytest.mark.parametrize("address", ["0.0.0.0", "127.0.0.1"])
@pytest.mark.parametrize("more", [(LOCALHOST,), (HOST,), (HOST, LOCALHOST)], ids=str)
def test_a_health_check_and_the_app_itself_reach_a_bind_port(box, more, address):
    box.manifest(BIND, *more)
    running = box.start(*SERVER, "-b", address).wait_for("Serving")
    assert "name: app" in running.exec("curl", "-sSf", "localhost:8000/berth.yml").ok().out
    for host in ("localhost", "0.0.0.0"):
        assert (
            "name: app" in running.ask("--exec", "curl", "-sSf", f"{host}:8000/berth.yml").ok().out
        )


@needs_abi(4)
def test_only_the_bind_port_is_open_to_unconfined_clients(box):
    box.manifest(BIND, LOCALHOST)
    running = box.start("python3", "-um", "http.server", "8001").wait_for("Serving")
    assert running.exec("curl", "-sm", "1", "127.0.0.1:8001").code == 28
    running.ask("--exec", "curl", "-sSf", "127.0.0.1:8001").ok()


@needs_abi(4)
def test_the_sockets_of_a_bind_port_cannot_be_aimed_at_another_service(box):
    box.manifest(BIND, LOCALHOST, HOST)
    services = {port: box.network.inside.serve(port, greet, "127.0.0.2") for port in (5432, 8090)}
    acts = {
        f"{port}, {size} bytes": f"""if True:
            s = socket(); s.setsockopt(SOL_SOCKET, SO_REUSEPORT, 1)
            s.bind(("127.0.0.1", 8000))
            to = struct.pack("H", AF_INET) + struct.pack("!H4s9x", {port}, inet_aton("127.0.0.2"))
            checked(libc.connect(s.fileno(), to, {size}))
        """
        for port in services
        for size in (16, 17)
    }
    assert set(attempt(box, acts).values()) == {"EACCES"} and not any(services.values())
    assert "ok" in box.plain(*attempts_command(acts)).json().values()


@needs_abi(4)
@pytest.mark.parametrize("grants", [[LOCALHOST], [LOCALHOST, "network:bind:9000"]], ids=str)
def test_another_app_cannot_reach_a_bind_port(lab, grants):
    lab.boot_several(one=([BIND, LOCALHOST], {}), two=(grants, {}))
    lab.running.spawn("agent-init", "--exec", *SERVER).wait_for("Serving")
    address = "struct.pack('<H', AF_INET) + struct.pack('!H4s9x', 8000, inet_aton('127.0.0.1'))"
    acts = [
        "tcp('127.0.0.1', 8000)",
        f"s = socket(); checked(libc.connect(s.fileno(), {address}, 17))",
    ]
    command = attempts_command(acts)
    assert "ok" not in lab.running.ask("--exec", "--app", "two", *command).ok().json().values()
    assert lab.running.ask("--exec", *command).ok().json()[acts[0]] == "ok"


@EVERY_ABI
@pytest.mark.parametrize("more", [(), (LOCALHOST,), (BIND,), (LOCALHOST, BIND)], ids=str)
def test_a_granted_service_on_loopback_is_reached_beside_the_apps_own(box, abi, more):
    box.network.inside.serve(
        18080, lambda c: c.recv(999) and c.sendall(b"HTTP/1.0 200 OK\r\n\r\nhi")
    )
    other = box.network.inside.serve(18081, greet)
    box.manifest("network:host:localhost:18080", "network:private:127.0.0.1", *more)
    script = "curl -sS localhost:18080; curl -sS --noproxy '*' localhost:18080"
    assert box.sh(script, env=at_abi(abi)).ok().out == "hihi"
    assert box.run("client", "fetch", "localhost", 18081, env=at_abi(abi)).code == 1 and not other


@EVERY_ABI
def test_a_closed_port_of_the_apps_own_is_refused(box, abi):
    box.manifest(LOCALHOST, HOST)
    result = box.run(*attempts_command({"closed": "tcp('127.0.0.1', 9999)"}), env=at_abi(abi))
    assert result.json() == {"closed": "ECONNREFUSED"} and not result.events("navigate_denied")


def test_an_app_without_a_broker_looks_nothing_up(box):
    dns = NameServer(box, {"example.com": [Network.OUTSIDE]})
    box.manifest(BIND)
    box.run("client", "fetch", "example.com", 80).refused("example.com: ", code=1)
    assert box.run("getent", "hosts", "example.com").code == 2 and dns.asked == []
    box.plain("getent", "ahostsv4", "example.com").ok()


@needs_abi(4)
def test_with_a_direct_port_musl_resolves_and_a_long_answer_comes_by_tcp(box):
    many = [f"203.0.113.{last}" for last in range(1, 101)]
    dns = NameServer(box, {"db.test": [Network.OUTSIDE], "many.test": many})
    box.network.outside.serve(5432, greet)
    box.manifest("network:connect:5432")
    assert box.run("client", "fetch", "db.test", 5432).ok().out == "hello"
    code = "import socket; print(len(socket.gethostbyname_ex('many.test')[2]))"
    assert box.python(code).ok().out == "100\n" and "many.test" in dns.asked_by_tcp


def test_ipv6_stays_refused(box):
    box.manifest(LOCALHOST, BIND, MOCK_RANGE, HOST)
    act = {"bind": "socket(AF_INET6).bind(('::1', 8000))"}
    assert attempt(box, act) == {"bind": "EAFNOSUPPORT"}
    assert box.plain(*attempts_command(act)).json() == {"bind": "ok"}


@needs_abi(4)
def test_a_writer_learns_that_the_apps_own_server_has_closed(box):
    box.manifest(BIND, HOST)
    act = """if True:
        server = listen(8000); client = tcp("127.0.0.1", 8000); server.accept()[0].close()
        client.settimeout(20)
        for _ in range(10000):
            client.sendall(bytes(10000))
    """
    assert attempt(box, {"write": act})["write"] in ("EPIPE", "ECONNRESET")
