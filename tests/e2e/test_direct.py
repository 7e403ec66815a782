"""Programs that know no proxy look up their granted hosts and connect to them."""

import ipaddress
import json
import os
import signal
import textwrap
from pathlib import Path

import pytest

from harness import ABI, MOCK_RANGE, Box, Network, at_abi, attempt, eventually, tool
from harness.broker import API, DENIED, GITHUB, GRANT, NO_DELETE, OTHER
from harness.dns import NameServer

OUT = Network.OUTSIDE
DB = "db.example.com"
BROKERED = (f"network:host:{DB}:5432", MOCK_RANGE)
ALLOW = [word for grant in BROKERED for word in ("--allow", grant)]
CURL = "curl -sS --noproxy '*'"
KEY = "sk-RealValueThatTheAppNeverHolds"

# Each prints what the server says. The environment is empty.
GLIBC = "import socket, sys; print(socket.create_connection(sys.argv[1:]).recv(9).decode(), end='')"
CLIENTS = {"glibc": ["python3", "-Sc", GLIBC], "musl": ["/usr/local/bin/client", "fetch"]}


def fetch(client="glibc", host=DB, port=5432):
    return ["env", "-i", *CLIENTS[client], host, str(port)]


def greet(connection):
    connection.sendall(b"hello")
    connection.recv(1)


@pytest.fixture
def dns(box):
    """With a server on port 5432 behind each name."""
    box.install(tool("client"))
    names = (DB, DENIED, "a.b.example.com", "cache.corp.test")
    server = NameServer(box, {name: [OUT] for name in names})
    server.peers = box.network.outside.serve(5432, greet)
    box.manifest(*BROKERED)
    return server


def python(box, code, *flags, **options):
    return box.python("from socket import *\n" + textwrap.dedent(code), *flags, **options)


@pytest.mark.parametrize("abi", sorted({2, ABI}))
@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ([], {}),
        ([], {"user": 1000, "read_only": True}),
        (["--allow", "network:bind:7000", "--allow", "network:localhost:*"], {}),
        (["--containment", "read-only", *ALLOW], {"user": 1000}),
    ],
    ids=["root", "locked down", "listening", "containment"],
)
def test_a_granted_name_is_reached(box, dns, abi, client, flags, options):
    assert box.run(*flags, "--", *fetch(client), env=at_abi(abi), **options).ok().out == "hello"


@pytest.mark.parametrize("user", [0, 1000])
def test_under_exec(box, dns, user):
    running = box.idle(user=user)
    assert running.ask("--exec", "--", *fetch("musl")).ok().out == "hello"
    refused = running.ask("--exec", "--json", "--", *fetch(port=5433)).json()
    assert refused["denied"] == [f"network:host:{DB}:5433"]


def test_each_app_has_its_own_names(lab, dns):
    lab.boot_several(one=([BROKERED[0]], {}), two=([f"network:host:{DENIED}:5432"], {}))
    for app, own, other in (("one", DB, DENIED), ("two", DENIED, DB)):
        assert lab.running.ask("--exec", "--app", app, *fetch(host=own)).ok().out == "hello"
        lab.running.ask("--exec", "--app", app, *fetch(host=other)).refused("gaierror", code=1)


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(
    ("grant", "host"),
    [("*.example.com:*", "a.b.example.com"), (f"{OUT}:5432", OUT), ("*.corp.test:5432", "cache")],
    ids=["wildcard", "address", "search list"],
)
def test_other_ways_to_name_a_host(box, dns, client, grant, host):
    box.manifest(f"network:host:{grant}", MOCK_RANGE)
    result = box.run(*fetch(client, host)).ok()
    assert result.out == "hello" and not result.events("lookup_denied")


def test_glibc_over_tcp_and_with_few_descriptors(box, dns):
    few = ["sh", "-c", 'ulimit -n 256; exec "$@"', "sh"]
    assert box.run(*few, *fetch()).ok().out == "hello"
    box.write("/etc/resolv.conf", dns.settings + "options use-vc\n")
    assert box.run(*fetch()).ok().out == "hello"


@pytest.mark.parametrize("client", CLIENTS)
def test_an_ungranted_name_reaches_no_resolver_and_the_log_names_the_grant(box, dns, client):
    result = box.run(*fetch(client, DENIED))
    assert result.code == 1 and f"network:host:{DENIED}" in result.err
    assert [event["host"] for event in result.events("lookup_denied")] == [DENIED]
    assert (dns.asked, dns.peers) == ([], [])
    assert box.plain(*fetch(client, DENIED)).ok().out == "hello"


def test_each_refusal_has_its_own_error(box, dns):
    dns.ttl = 3600  # A refusal that waited long for a lookup would come only after the connect.
    box.manifest(*BROKERED, f"network:host:{DB}:1")
    acts = [f"tcp('{DB}', 5433)", f"tcp('{OUT}', 5432)", f"tcp('{DB}', 1)", "tcp('127.0.0.1', 22)"]
    assert attempt(box, acts) == dict.fromkeys(acts, "EACCES") | {acts[2]: "ECONNREFUSED"}
    box.manifest(BROKERED[0])
    result = box.run(*fetch()).refused("PermissionError", f"network:private:{OUT}", code=1)
    assert result.events("blocked_address") and dns.peers == []


def test_the_socket_behaves_as_if_it_were_connected_to_the_host(box, dns):
    code = f"""
        import errno, select, time
        to = (gethostbyname("{DB}"), 5432)
        s = socket(); s.setblocking(False); s.setsockopt(IPPROTO_TCP, TCP_NODELAY, 1)
        poller = select.epoll(); poller.register(s, select.EPOLLIN)
        assert s.connect_ex(to) == errno.EINPROGRESS and poller.poll(30)
        assert s.getsockopt(SOL_SOCKET, SO_ERROR) == 0 and s.getsockopt(IPPROTO_TCP, TCP_NODELAY)
        assert (s.recv(9), s.getpeername(), s.connect_ex(to)) == (b"hello", to, errno.EISCONN)

        again = socket()
        assert again.connect_ex((to[0], 1)) == errno.EACCES
        again.connect(to)
        bound = create_connection(to, source_address=("0.0.0.0", 0))
        late = socket(); time.sleep(2); late.connect(to)
        assert again.recv(9) == bound.recv(9) == late.recv(9) == b"hello"
    """
    python(box, code, "--allow", "network:localhost:*").ok()


def test_without_fast_open_in_the_kernel(box, dns):
    box.network.inside.within(lambda: Path("/proc/sys/net/ipv4/tcp_fastopen").write_text("0"))
    assert box.run(*fetch()).ok().out == "hello"


def test_many_threads_at_once_leave_init_no_descriptor(box, dns):
    code = f"""
        import concurrent.futures, sys
        def once(_):
            with create_connection(("{DB}", 5432)) as s:
                return s.recv(9)
        once(0); print("ready", flush=True); input()
        assert set(concurrent.futures.ThreadPoolExecutor(60).map(once, range(600))) == {{b"hello"}}
        unused = [socket() for _ in range(600)]
        print("done", flush=True); input()
    """
    running = box.start("python3", "-c", "from socket import *\n" + textwrap.dedent(code))
    running.wait_for("ready").child("egress-broker")
    before = len(os.listdir(f"/proc/{running.pid}/fd"))
    running.send("\n")
    running.wait_for("done")
    eventually(lambda: len(os.listdir(f"/proc/{running.pid}/fd")) <= before)
    running.finish("\n").ok()


@pytest.mark.parametrize("abi", sorted({2, ABI}))
@pytest.mark.parametrize("extra", [(), ("network:bind:7000",)], ids=["", "bind port"])
@pytest.mark.parametrize("host", [OUT, "127.0.0.2"])
def test_changing_the_address_from_another_thread_connects_nothing(box, dns, abi, extra, host):
    """The guard may see the proxy's address, and the kernel then the other."""
    side = box.network.outside if host == OUT else box.network.inside
    peers = side.serve(8090, greet, host)
    box.manifest(*BROKERED, *extra)
    race = ["client", "race", 3000, 8090, host, 8090]
    to_proxy, to_other = box.run("--quiet", *race, env=at_abi(abi)).ok().out.split()
    assert int(to_proxy) > 0 and (to_other, peers) == ("0", [])
    eventually(lambda: box.plain(*race).ok() and peers, "the control's connection")


@pytest.mark.parametrize("flags", [[], ["--proxy-only"]])
def test_the_brokers_port_at_another_loopback_address_is_out_of_reach(box, dns, flags):
    peers = box.network.inside.serve(8090, greet, "127.0.0.2")
    assert box.run(*flags, *fetch("musl", "127.0.0.2", 8090)).code == 1 and peers == []
    assert box.plain(*fetch("musl", "127.0.0.2", 8090)).ok().out == "hello"


def test_an_app_never_holds_a_real_udp_socket(box, dns):
    code = "print(socket(AF_INET, SOCK_DGRAM).getsockopt(SOL_SOCKET, SO_DOMAIN) == AF_INET)"
    for grants in (BROKERED, ["network:bind:7000"]):
        box.manifest(*grants)
        assert python(box, code).ok().out == "False\n"
    assert box.plain("python3", "-c", f"from socket import *; {code}").out == "True\n"


def test_addresses_keep_their_meaning_across_a_restart_of_the_broker(lab, dns):
    lab.boot("network:host:*.example.com:5432")

    def address_of(name):
        code = f"import socket; print(socket.gethostbyname('{name}.'), end='')"
        return lab.running.ask("--exec", "python3", "-c", code).ok().out

    first = address_of(DB)
    lab.restart_broker()
    assert address_of("a.b.example.com") != first
    assert lab.running.ask("--exec", *fetch(host=first)).ok().out == "hello"
    assert [e["host"] for e in lab.running.stop().events("navigate_allowed")] == [DB]


def test_a_lookup_ends_when_the_broker_dies_under_it(lab, dns):
    lab.boot(BROKERED[0])
    dns.is_open.clear()
    client = lab.running.spawn("agent-init", "--exec", *fetch("musl"))
    eventually(lambda: dns.asked)
    os.kill(lab.running.child("egress-broker"), signal.SIGKILL)
    assert client.wait().code == 1


def test_the_pool_can_be_moved(box, dns):
    code = f"a = gethostbyname('{DB}'); print(a); assert create_connection((a, 5432)).recv(9)"
    for pool, env in (("198.18.0.0/15", {}), ("100.70.0.0/24", None)):
        env = {"AGENT_INIT_ADDRESS_POOL": pool} if env is None else env
        address = python(box, code, env=env).ok().out.strip()
        assert ipaddress.ip_address(address) in ipaddress.ip_network(pool)
    for wrong in ("10.0.0.1", "fd00::/64", "127.8.0.0/16", "224.0.0.0/8", "many"):
        box.run("true", env={"AGENT_INIT_ADDRESS_POOL": wrong}).refused("AGENT_INIT_ADDRESS_POOL")


@pytest.mark.parametrize("how", ["flag", "manifest", "yama"])
def test_only_the_proxy(lab, how):
    lab.origin()
    box, flags = lab.box, ["--proxy-only"] * (how == "flag")
    lab.manifest(GRANT, **({"proxy_only": True} if how == "manifest" else {}))
    if how == "yama":
        folder = box.root.parent / "kernel"
        (folder / "yama").mkdir(parents=True)
        (folder / "yama/ptrace_scope").write_text("2\n")
        box.binds.append(f"{folder}:/proc/sys/kernel")
        for mode in ("--doctor", "--describe"):
            assert "ptrace_scope is above 1" in box.run(mode).out
    assert box.run(*flags, "--describe", "--json").json()["directConnections"] is False
    assert f"hello from {API}" in box.sh(f"curl -sS http://{API}/", *flags).ok().out
    assert attempt(box, {"udp": "socket(type=SOCK_DGRAM)"}, *flags) == {"udp": "EPERM"}
    assert box.sh(f"{CURL} http://{API}/", *flags).code == 7


@pytest.mark.parametrize("extra", [(), ("network:bind:7000",)], ids=["", "bind port"])
def test_a_process_that_hides_its_memory_still_has_the_proxy(lab, extra):
    lab.origin()
    lab.manifest(GRANT, *extra)
    code = f"""
        import ctypes, urllib.request
        ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
        print(urllib.request.urlopen("http://{API}/").read())
    """
    assert f"hello from {API}" in lab.box.python(code).ok().out


def test_a_timer_that_restarts_calls_causes_no_error(box, dns):
    code = f"""
        import signal
        signal.signal(signal.SIGALRM, lambda *_: None); signal.siginterrupt(signal.SIGALRM, False)
        signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
        to = (gethostbyname("{DB}"), 5432)
        for _ in range(500):
            with socket() as s:
                s.connect(to)
                assert s.recv(9) == b"hello"
        signal.setitimer(signal.ITIMER_REAL, 0)
    """
    python(box, code, "--quiet").ok()
    assert len(dns.peers) == 500


def test_credentials_rules_and_github_apply(lab):
    origin = lab.tls_origin()
    lab.manifest(GRANT, "github:read:user", credentials={"KEY": [API]}, rules=NO_DELETE)
    script = f"""
        {CURL} -H "X-Key: $KEY" https://{API}/
        {CURL} -X DELETE https://{API}/x
        {CURL} https://{GITHUB}/user https://{GITHUB}/gists
    """
    out = lab.box.sh(script, env={"KEY": KEY}).ok().out
    for words in ("denied by the sandbox rule", f"hello from {GITHUB}", "github:read:gists"):
        assert words in out
    assert origin.requests[0].headers["X-Key"] == KEY and len(origin.requests) == 2


def test_a_hello_that_names_another_host_is_cut_off(lab):
    origin = lab.tls_origin()
    lab.manifest(GRANT)
    assert lab.box.sh(f"{CURL} --connect-to ::{API} https://{OTHER}/").code == 35
    assert origin.requests == []
    lab.box.sh(f"{CURL} https://{API}/").ok()


@pytest.mark.parametrize(("answer", "out"), [("--approve", "hello"), ("--reject", "")])
def test_a_question_holds_the_connection_and_its_lookup(lab, dns, answer, out):
    lab.boot(BROKERED[0], rules=[{"effect": "ask", "host": DB}])
    client = lab.running.spawn("agent-init", "--exec", *fetch())
    (question,) = eventually(lambda: lab.running.ask("--pending", "--json").json())
    assert question["request"] == BROKERED[0] and (dns.asked, dns.peers) == ([], [])
    lab.running.ask(answer, question["id"]).ok()
    assert client.wait().out == out


def test_through_an_upstream_proxy(lab, dns):
    accept = lab.listen(3128)
    lab.boot(BROKERED[0], env={"BERTH_EGRESS_UPSTREAM_PROXY": f"http://{OUT}:3128"})
    client = lab.running.spawn("agent-init", "--exec", *fetch("musl"))
    proxy = accept()
    assert proxy.read_head().startswith(f"CONNECT {DB}:5432 ".encode())
    proxy.send("HTTP/1.1 200 OK\r\n\r\nhello")
    assert client.wait().ok().out == "hello"


CROWD_THE_RESOLVER = """
import glob, json, resource, socket, sys, time
resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
name = json.load(open(glob.glob("/run/berth/.*.boundary.json")[0]))["dnsSocket"]
silent = [socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) for _ in range(2100)]
for each in silent:
    each.connect(name.replace("@", "\\0", 1))
print("crowded", file=sys.stderr, flush=True)
time.sleep(600)
"""


@pytest.mark.parametrize("client", CLIENTS)
def test_behind_a_broker_outside_the_container(box, dns, client):
    (box.root.parent / "container").mkdir()
    container = Box(box.root.parent / "container")
    container.binds.append(f"{box.path(box.mkdir('/run/egress'))}:/run/egress")
    container.env["BERTH_EGRESS_UPSTREAM_PROXY"] = "unix:/run/egress/socket"
    container.manifest(*BROKERED)
    container.install(tool("client"))
    host = box.start("--serve-egress", "/run/egress/socket").wait_for("listening")
    try:
        assert container.run(*fetch(client)).ok().out == "hello"
        assert container.run(*fetch(client, DENIED)).code == 1
        running = container.idle()
        running.spawn("python3", "-Sc", CROWD_THE_RESOLVER).wait_for("crowded")
        assert running.ask("--exec", *fetch(client)).ok().out == "hello"
    finally:
        container.close()
    assert [event["host"] for event in host.stop().events("lookup_denied")] == [DENIED]


def test_the_result_names_what_was_refused(box, dns):
    script = f"client fetch {DENIED} 443; client fetch {DB} 22"
    result = box.run("--containment", "read-only", *ALLOW, "--json", "sh", "-c", script, user=1000)
    assert json.loads(result.out)["denied"] == [f"network:host:{DENIED}", f"network:host:{DB}:22"]


def test_a_udp_socket_keeps_clear_of_numbers_that_other_threads_are_about_to_take(box, dns):
    code = """
        import os, resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
        print(socket(type=SOCK_DGRAM).fileno())
        held = [os.open("/dev/null", os.O_RDONLY) for _ in range(1100)]
        os.close(960), os.close(1000)
        print(socket(type=SOCK_DGRAM).fileno())
    """
    assert python(box, code).ok().out.split() == ["1023", "2047"]
