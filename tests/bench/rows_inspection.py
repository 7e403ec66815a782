"""Inspected HTTPS beside other proxies that end TLS and start it again, and put a key in."""

import os
import socket
import ssl
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from stage import CACHE, MEMORY, ORIGIN_NAME, await_listener, peer, stage
from table import Line, interleave

from harness import MOCK_RANGE, Network
from harness.broker import APP_UID, Client
from harness.chains import authority, presenting, write_chain
from harness.process import PATIENCE

KEY = "the-real-key-0123456789"
FILE_PORT, TOKEN_PORT = 443, 8443
NGINX_OFFSET, MITMPROXY_PORT, BROKER_PORT = 10000, 8080, 8090
FILE_SIZE, DOWNLOADS, CONNECTIONS, TOKENS = 50_000_000, 4, 100, 300
SYSTEM_ROOTS = Path("/etc/ssl/certs/ca-certificates.crt")


def nginx(box, name, servers):
    """One process, which logs nothing and resumes no session."""
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    settings = f"""
        daemon off; master_process off; user nobody nogroup; pid /tmp/{name}.pid;
        events {{}}
        http {{
            {" ".join(f"{kind}_temp_path /tmp/{kind};" for kind in temporary)}
            access_log off;
            ssl_protocols TLSv1.3; ssl_session_tickets off;
            ssl_certificate /etc/chain.pem; ssl_certificate_key /etc/chain.pem;
            {servers}
        }}
    """
    return [*peer("sbin/nginx"), "-e", "stderr", "-c", box.write(f"/etc/{name}.conf", settings)]


def start_file_server(box):
    """It closes each connection, so every contender has to make a new one."""
    server = f"""server {{
        listen {FILE_PORT} ssl; root /srv; keepalive_timeout 0;
        if ($http_authorization != "Bearer {KEY}") {{ return 401; }}
    }}"""
    await_listener(box.start_outside(*nginx(box, "origin", server)), f":{FILE_PORT}")


def start_nginx(box):
    servers = "".join(
        f"""server {{
            listen 127.0.0.1:{NGINX_OFFSET + port} ssl;
            location / {{
                proxy_pass https://{ORIGIN_NAME}:{port}; proxy_http_version 1.1;
                proxy_set_header Authorization "Bearer {KEY}";
                proxy_buffering off; proxy_buffer_size 128k; proxy_buffers 4 128k;
                proxy_ssl_protocols TLSv1.3; proxy_ssl_server_name on;
                proxy_ssl_verify on; proxy_ssl_trusted_certificate /etc/roots.pem;
            }}
        }}"""
        for port in (FILE_PORT, TOKEN_PORT)
    )
    running = box.start_plain(*nginx(box, "proxy", servers))
    return await_listener(running, f":{NGINX_OFFSET + TOKEN_PORT}")


def start_mitmproxy(box):
    box.binds.append(f"{CACHE}/python/mitmproxy:/opt/mitmproxy:ro")
    main = "from mitmproxy.tools.main import mitmdump; mitmdump()"
    settings = {
        "confdir": "/tmp/mitmproxy",
        "listen_host": "127.0.0.1",
        "listen_port": MITMPROXY_PORT,
        "stream_large_bodies": 1,
        "ssl_verify_upstream_trusted_ca": "/etc/roots.pem",
        "modify_headers": f"/~q/Authorization/Bearer {KEY}",
    }
    options = [word for pair in settings.items() for word in ("--set", "{}={}".format(*pair))]
    running = box.start_plain("/opt/mitmproxy/bin/python3", "-c", main, "-q", *options)
    return await_listener(running, f":{MITMPROXY_PORT}")


@dataclass
class Route:
    """A way to the origin. `place(port)` is where to connect, and `pid` does the work."""

    box: object
    place: object
    roots: str
    pid: int = 0
    tunnels: bool = False
    key: str = "a-stand-in"

    def __post_init__(self):
        self.context = ssl.create_default_context(cafile=self.box.path(self.roots))

    def connect(self, port):
        plain = self.box.network.inside.open_socket()
        os.fchown(plain.fileno(), APP_UID, APP_UID)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        plain.settimeout(PATIENCE)
        plain.connect(self.place(port))
        if self.tunnels:
            assert Client(plain).connect(f"{ORIGIN_NAME}:{port}").status == 200
        return plain

    def ask(self, port, path):
        secured = self.context.wrap_socket(self.connect(port), server_hostname=ORIGIN_NAME)
        headers = (f"Host: {ORIGIN_NAME}:{port}", f"Authorization: Bearer {self.key}")
        return Client(secured).ask(path, *headers)

    def processor_seconds(self):
        threads = Path(f"/proc/{self.pid}/task").iterdir()
        return sum(int((each / "schedstat").read_text().split()[0]) for each in threads) / 1e9


def lay_routes(box, root):
    # The CA that signed the origin's certificate is one of many, as on a real machine.
    box.write("/etc/roots.pem", SYSTEM_ROOTS.read_bytes() + root.pem)
    grants = (f"network:host:{ORIGIN_NAME}:*", MOCK_RANGE)
    box.manifest(*grants, sandbox={"credentials": {"KEY": [f"{ORIGIN_NAME}:*"]}})
    ours = box.boot(env={"KEY": KEY, "SSL_CERT_FILE": "/etc/roots.pem"})
    asked = ours.exec("agent-init", "--exec", "--", "printenv", "SSL_CERT_FILE", "KEY")
    bundle, stand_in = asked.ok().out.split()

    def local(port):
        return lambda _: ("127.0.0.1", port)

    broker, mitmproxy = ours.child("egress-broker"), start_mitmproxy(box).pid
    mitmproxy_roots = "/tmp/mitmproxy/mitmproxy-ca-cert.pem"
    return {
        "agent-init": Route(box, local(BROKER_PORT), bundle, broker, True, stand_in),
        "nginx": Route(
            box,
            lambda port: ("127.0.0.1", NGINX_OFFSET + port),
            "/etc/roots.pem",
            start_nginx(box).pid,
        ),
        "mitmproxy": Route(box, local(MITMPROXY_PORT), mitmproxy_roots, mitmproxy, True),
    }


def cost_of_fetching(route, path, checksum, count):
    """The proxy's processor seconds for each fetch, on a connection of its own."""
    before, piece = route.processor_seconds(), memoryview(bytearray(1 << 20))
    for _ in range(count):
        client, found = route.ask(FILE_PORT, path), 0
        reply = client.head()
        for left in range(reply.length, 0, -len(piece)):
            wanted = piece[:left]
            assert client.reader.readinto(wanted) == len(wanted)
            found = zlib.crc32(wanted, found)
        assert (reply.status, found) == (200, checksum)
        client.close()
    return (route.processor_seconds() - before) / count


def time_tokens(route, listener, context):
    """The median time from the origin's write of one event to the client's read of it."""

    def accept():
        listener.settimeout(PATIENCE)
        connection = listener.accept()[0]
        connection.settimeout(PATIENCE)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        origin = Client(context.wrap_socket(connection, server_side=True))
        origin.read_head()
        return origin.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n\n\n\r\n")

    with ThreadPoolExecutor(1) as pool:
        accepted = pool.submit(accept)
        client = route.ask(TOKEN_PORT, "/")
    origin, reply, times = accepted.result(), client.head(), []
    assert reply.read(2) == b"\n\n"
    for number in range(TOKENS):
        event = b'data: {"text": "token %d"}\n\n' % number
        time.sleep(0.002)
        start = time.perf_counter()
        origin.send(b"%x\r\n%s\r\n" % (len(event), event))
        assert reply.read(len(event)) == event
        times.append(time.perf_counter() - start)
    origin.close()
    client.close()
    return median(times)


def inspection():
    with stage(MEMORY) as box:
        root = authority()
        issuer = root.authority()
        chain = [issuer.server(ORIGIN_NAME), issuer]
        box.write("/etc/chain.pem", write_chain(box.root.parent, chain).read_bytes())
        files = {"/large": os.urandom(FILE_SIZE), "/small": os.urandom(128)}
        for path, contents in files.items():
            box.write(f"/srv{path}", contents)
        box.hosts(ORIGIN_NAME)
        start_file_server(box)
        routes = lay_routes(box, root)

        def costs(path, count, scale=1):
            cost = partial(
                cost_of_fetching, path=path, checksum=zlib.crc32(files[path]), count=count
            )
            samples = interleave({name: partial(cost, each) for name, each in routes.items()}, 7)
            return {name: [scale * each for each in values] for name, values in samples.items()}

        bulk = costs("/large", DOWNLOADS, 1e9 / FILE_SIZE)
        yield Line("Inspected download, CPU for 1 GB", "ms", bulk, ("nginx",), at_most=0.8)
        fresh = costs("/small", CONNECTIONS)
        yield Line("Fresh inspected connection, CPU", "ms", fresh, ("nginx",), at_most=0.5)

        routes["direct"] = Route(box, lambda port: (Network.OUTSIDE, port), "/etc/roots.pem")
        ends = (box.network.outside.bind(TOKEN_PORT), presenting(box.root.parent, chain))
        times = interleave(
            {name: partial(time_tokens, each, *ends) for name, each in routes.items()}, 5
        )
        direct = times.pop("direct")
        delays = {
            name: [through - alone for through, alone in zip(values, direct, strict=True)]
            for name, values in times.items()
        }
        yield Line("Delay added to a streamed token", "µs", delays, at_most=1e-3)
