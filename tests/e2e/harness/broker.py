"""A booted app with mock hosts around it, and clients that speak to its broker byte by byte."""

import http.client
import json
import os
import re
import signal
import socket
import ssl
import struct
import textwrap
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

from .mocks import Authority, Origin, hello
from .network import MOCK_RANGE
from .process import eventually

API, OTHER, DENIED, GITHUB = "api.example.com", "other.example.com", "denied.test", "api.github.com"
NAMES = (API, OTHER, DENIED, GITHUB)
GRANT = f"network:host:{API}"
APP_UID = 10000
NO_DELETE = [{"effect": "deny", "request": f"DELETE {API}/*"}]  # enough to have API inspected


def parse_env(listing):
    return dict(entry.split("=", 1) for entry in listing.split("\0")[:-1])


class Client:
    """One connection, to the broker or from it."""

    def __init__(self, connection):
        self.socket, self.reader = connection, connection.makefile("rb")

    def send(self, data):
        self.socket.sendall(data.encode("latin-1") if isinstance(data, str) else data)
        return self

    def head(self):
        """The next reply, with its body still to be read."""
        reads = {name: getattr(self.reader, name) for name in ("read", "read1", "readline")}
        shared = SimpleNamespace(**reads, close=lambda: None, flush=lambda: None)
        reply = http.client.HTTPResponse(SimpleNamespace(makefile=lambda _: shared))
        reply.begin()
        return reply

    def reply(self):
        reply = self.head()
        reply.text = reply.read().decode("latin-1")
        return reply

    def ask(self, target, *headers, method="GET", body=""):
        length = [f"Content-Length: {len(body)}"] if body else []
        return self.send("\r\n".join([f"{method} {target} HTTP/1.1", *headers, *length, "", body]))

    def request(self, *arguments, **options):
        return self.ask(*arguments, **options).reply()

    def connect(self, authority):
        return self.ask(authority, method="CONNECT").head()

    def read_head(self):
        """As bytes, for a mock that plays the origin or the upstream proxy."""
        return b"".join(iter(lambda: self.reader.readline().strip(b"\r\n") + b"\n", b"\n"))

    def end(self):
        self.socket.shutdown(socket.SHUT_WR)
        return self

    def close(self, reset=False):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
        self.reader.close()
        self.socket.close()


class Lab:
    """Each of NAMES is the other host, and the broker trusts the test's CA once it is used."""

    def __init__(self, box):
        self.box, self.network = box, box.network
        box.hosts(*NAMES)

    @cached_property
    def authority(self):
        authority = Authority(self.box.root.parent / "authority")
        self.box.env["SSL_CERT_FILE"] = self.box.write(
            "/etc/roots.pem", authority.certificate.read_bytes()
        )
        return authority

    def origin(self, respond=hello, port=80):
        return Origin(self.network.outside.bind(port), respond)

    def tls_origin(self, respond=hello, port=443, tls=None):
        tls = tls or self.authority.server(*NAMES)
        return Origin(self.network.outside.bind(port), respond, tls)

    def listen(self, port=80):
        """Returns accept(), with which the test itself plays the origin."""
        listener = self.network.outside.bind(port)
        listener.settimeout(30)

        def accept():
            connection = listener.accept()[0]
            connection.settimeout(30)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return Client(connection)

        return accept

    def manifest(self, *capabilities, **sandbox):
        self.box.manifest(*capabilities, MOCK_RANGE, **({"sandbox": sandbox} if sandbox else {}))

    def boot(self, *capabilities, env=None, **sandbox):
        """Boots an app that only waits."""
        self.manifest(*capabilities, **sandbox)
        return self.start(env=env)

    def start(self, *launcher, **options):
        """Boots the manifest that is there. Afterwards `env` is the app's environment."""
        app = ("agent-init", "--", "sh", "-c", "env -0; echo; exec sleep 600")
        self.running = self.box.start_plain(*launcher, *app, **options)
        self.env = parse_env(self.running.read_line())
        return self

    def boot_several(self, env=None, launcher=(), **apps):
        """Each app is (capabilities, sandbox), and has the next uid. `envs` has their variables."""
        for name, (capabilities, sandbox) in apps.items():
            folder, block = f"/app/{name}", {"sandbox": sandbox} if sandbox else {}
            self.box.manifest(
                *capabilities, MOCK_RANGE, name=name, folder=folder, runtime="node", **block
            )
        listed = json.dumps([{"name": name, "workingDir": f"/app/{name}"} for name in apps])
        app = "env -0 >~/env && echo $BERTH_APP_NAME $HOME/env && exec sleep 600"
        self.box.write("/usr/local/bin/node", f"#!/bin/sh\n{app}\n", mode=0o755)
        self.running = self.box.start_plain(
            *launcher, "agent-init", env={"BERTH_APPS": listed} | (env or {})
        )
        paths = dict(self.running.read_line().split() for _ in apps)
        self.envs = {name: parse_env(self.box.read(path)) for name, path in paths.items()}
        self.env = self.envs[next(iter(apps))]
        return self

    def connect(self, port=8090, uid=APP_UID):
        return self.crowd(1, port, uid)[0]

    def crowd(self, count, port=8090, uid=APP_UID):
        """The slow part comes first, since the broker waits only so long for a request."""
        sockets = [self.network.inside.open_socket() for _ in range(count)]
        for each in sockets:
            os.fchown(each.fileno(), uid, uid)  # The broker knows an app by its socket's owner.
            each.settimeout(30)
            each.connect(("127.0.0.1", port))
        return [Client(each) for each in sockets]

    def get(self, url, *headers, **options):
        return self.connect().request(url, *headers, **options)

    def tunnel(self, authority, **options):
        client = self.connect(**options)
        reply = client.connect(authority)
        assert reply.status == 200, reply.reason
        return client

    def tls(self, name=API, authority=None, version=None, **options):
        """A tunnel under TLS, verified strictly against the roots that the app was given.

        The system's come after the broker's CA and the test's, and are slow to load.
        """
        roots = re.findall(r"(?s).*?END CERTIFICATE-----", self.box.read(self.env["SSL_CERT_FILE"]))
        context = ssl.create_default_context(cadata="".join(roots[:2]))
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
        context.maximum_version = version or ssl.TLSVersion.MAXIMUM_SUPPORTED
        plain = self.tunnel(authority or f"{name}:443", **options).socket
        return Client(context.wrap_socket(plain, server_hostname=name, suppress_ragged_eofs=False))

    def lines(self, source):
        """Stops the container, and returns the broker's JSON lines as they were printed."""
        lines = self.running.stop().err.splitlines()
        return [line.partition(" ")[2] for line in lines if line.startswith(f"[{source}] {{")]

    def event(self, name):
        """The first audit event of this name."""
        return self.running.until(lambda: self.running.events(name), name)[0]

    def broker(self, entry):
        return Path(f"/proc/{self.running.child('egress-broker')}/{entry}")

    def restart_broker(self):
        first = self.running.child("egress-broker")
        os.kill(first, signal.SIGKILL)
        eventually(lambda: self.running.child("egress-broker") != first, "another broker")

    def descriptors(self):
        return len(os.listdir(self.broker("fd")))

    def processor_seconds(self):
        return int(self.broker("schedstat").read_text().split()[0]) / 1e9

    def peak_memory(self):
        return int(self.broker("status").read_text().partition("VmHWM:")[2].split()[0]) << 10

    def node(self, code, **options):
        """Runs code that calls get(host, path, headers), which prints the status and the body."""
        return self.box.run("node", "-e", NODE_GET + textwrap.dedent(code), **options)


def echoed(reply):
    """What mocks.echo saw."""
    assert reply.status == 200, reply.text
    return json.loads(reply.text)


# Older versions of Node read no proxy variable, so this makes the tunnel as a proxy agent would.
NODE_GET = """
const get = (host, path, headers) => {
  const proxy = process.env.BERTH_GITHUB_API_PROXY || process.env.HTTPS_PROXY;
  const tunnel = require("http").request(proxy, { method: "CONNECT", path: `${host}:443` });
  tunnel.on("connect", (_, socket) => {
    const createConnection = () => require("tls").connect({ socket, servername: host });
    require("https").get({ host, path, headers, createConnection, defaultPort: 443 }, (reply) => {
      console.log(reply.statusCode);
      reply.pipe(process.stdout);
    });
  }).end();
};
"""
