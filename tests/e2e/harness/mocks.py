"""Mock hosts: an HTTP origin, a test CA, a package index and a git server.

It needs only the standard library, openssl and git, so it also runs by itself in a mock container.

    authority = Authority(folder)
    origin = Origin(network.outside.bind(443), tls=authority.server("api.example.com"))
    ...
    assert origin.requests[0].headers["Authorization"] == "Bearer KEY"
"""

import base64
import contextlib
import hashlib
import http.client
import io
import json
import os
import re
import secrets
import ssl
import subprocess
import threading
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from pathlib import Path


def run(*command, **options):
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, capture_output=True, **options).stdout


class Authority:
    """A CA made by OpenSSL. `certificate` is the path of the PEM file that clients should trust."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.certificate, self._key = self._make(
            "-addext",
            "keyUsage=critical,keyCertSign",
            "-addext",
            "basicConstraints=critical,CA:TRUE",
        )

    def _make(self, *options, key="ec"):
        name = secrets.token_hex(4)
        certificate, secret = self.folder / f"{name}.pem", self.folder / f"{name}.key"
        kind = ["ec", "-pkeyopt", "ec_paramgen_curve:P-256"] if key == "ec" else [key]
        run(
            *("openssl", "req", "-config", os.devnull, "-x509", "-nodes", "-newkey", *kind),
            *("-subj", f"/CN=mock {name}", "-out", certificate, "-keyout", secret),
            *("-addext", "subjectKeyIdentifier=hash"),
            *options,
        )
        return certificate, secret

    def issue(self, *names, key="ec", expired=False):
        """The paths of a certificate for these names or addresses, and of its key."""
        listed = ",".join(("IP:" if re.search(r":|^[\d.]+$", n) else "DNS:") + n for n in names)
        signer = ("-CA", self.certificate, "-CAkey", self._key)
        options = ("-addext", f"subjectAltName={listed}", *(() if expired else signer))
        certificate, secret = self._make(*options, key=key)
        if expired:
            pem = run("openssl", "x509", *signer, "-days", "-1", "-in", certificate)
            certificate.write_bytes(pem)
        return certificate, secret

    def server(self, *names, **options):
        """The TLS context of a server with such a certificate. `key` may be "rsa:2048"."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*self.issue(*names, **options))
        return context


@dataclass
class Request:
    method: str
    target: str
    headers: http.client.HTTPMessage
    body: bytes
    peer: tuple
    # For a responder that writes its own bytes and returns None; the connection then closes.
    reader: io.BufferedReader = field(repr=False)
    connection: object = field(repr=False)


@dataclass
class Reply:
    """A body that is an iterable of bytes is sent chunked, each piece as it comes."""

    body: bytes | str | Iterable[bytes] = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


def hello(request):
    return Reply(f"hello from {request.headers['Host']}\n")


def echo(request):
    """Describes the request, as JSON."""
    described = {
        "method": request.method,
        "target": request.target,
        "headers": {name.lower(): value for name, value in request.headers.items()},
        "length": len(request.body),
        "sha256": hashlib.sha256(request.body).hexdigest(),
    }
    return Reply(json.dumps(described), headers={"Content-Type": "application/json"})


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self.answer
        raise AttributeError(name)

    def log_message(self, *_):
        pass

    def read_body(self):
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = bytearray()
        while size := int(self.rfile.readline().split(b";")[0], 16):
            body += self.rfile.read(size)
            self.rfile.readline()
        http.client.parse_headers(self.rfile)
        return bytes(body)

    def answer(self):
        # Not self.path, which the base class tidies.
        target = self.requestline.split()[1]
        parts = (self.headers, self.read_body(), self.client_address, self.rfile, self.connection)
        request = Request(self.command, target, *parts)
        self.server.requests.append(request)
        if reply := self.server.respond(request):
            self.send(reply)
        else:
            self.close_connection = True

    def send(self, reply):
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        whole = isinstance(body, bytes)
        framing = {"Content-Length": len(body)} if whole else {"Transfer-Encoding": "chunked"}
        self.send_response_only(reply.status)
        for name, value in (framing | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "HEAD":
            return
        for piece in () if whole else body:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(body if whole else b"0\r\n\r\n")


class Origin:
    """Answers each request on a listening socket with respond(request), until the socket closes.

    `requests` holds every request so far, and `peers` every connection.
    """

    def __init__(self, listener, respond=hello, tls=None):
        self.respond, self.requests, self.peers, self._tls = respond, [], [], tls
        self._thread = threading.Thread(target=self._accept, args=(listener,), daemon=True)
        self._thread.start()

    def _accept(self, listener):
        with contextlib.suppress(OSError):
            while True:
                connection, peer = listener.accept()
                self.peers.append(peer)
                threading.Thread(target=self._attend, args=(connection, peer), daemon=True).start()

    def _attend(self, connection, peer):
        with contextlib.suppress(OSError, ValueError), connection:
            if not self._tls:
                Handler(connection, peer, self)
                return
            with self._tls.wrap_socket(connection, server_side=True) as secured:
                Handler(secured, peer, self)

    def wait(self):
        """Keeps a mock container alive."""
        self._thread.join()


def by_host(responders):
    """One responder for several names on one port: {"api.example.com": echo, ...}."""
    return lambda request: responders[request.headers["Host"].partition(":")[0]](request)


def zipped(files):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zip_file:
        for name, text in files.items():
            zip_file.writestr(zipfile.ZipInfo(name), text)
    return archive.getvalue()


def tiny_wheel():
    info = "tiny-1.0.dist-info"
    files = {
        "tiny.py": "ANSWER = 42\n",
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"])
    return zipped(files)


def package_index(request):
    """A responder for `pip install --index-url .../simple tiny`. Then tiny.ANSWER is 42."""
    path = "/files/tiny-1.0-py3-none-any.whl"
    if request.target == "/simple/tiny/":
        link = f"{path}#sha256={hashlib.sha256(tiny_wheel()).hexdigest()}"
        page = f'<!DOCTYPE html><a href="{link}">{Path(path).name}</a>'
        return Reply(page, headers={"Content-Type": "text/html"})
    return Reply(tiny_wheel()) if request.target == path else Reply(status=404)


class GitServer:
    """A responder for smart HTTP. It serves /repo.git, whose branch main holds a README.

    With a token, every request must give it as the password of Basic authentication.
    """

    def __init__(self, folder, token=None):
        self.token, self.repository = token, Path(folder) / "repo.git"
        self._env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        run("git", "init", "--bare", "--initial-branch=main", self.repository, env=self._env)
        first = (
            "commit refs/heads/main\ncommitter Mock <mock@example.com> 0 +0000\ndata 5\nfirst\n"
            "M 644 inline README\ndata 6\nhello\n"
        )
        self.git("fast-import", input=first.encode())

    def git(self, *arguments, **options):
        """Runs git on the served repository, and returns its output."""
        return run("git", "-C", self.repository, *arguments, env=self._env, **options).decode()

    def _admits(self, request):
        scheme, _, encoded = request.headers.get("Authorization", "").partition(" ")
        password = base64.b64decode(encoded).partition(b":")[2] if scheme == "Basic" else b""
        return self.token is None or password == self.token.encode()

    def __call__(self, request):
        if not self._admits(request):
            return Reply(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        path, _, query = request.target.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(self.repository.parent),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "mock",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_LENGTH": str(len(request.body)),
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
        }
        output = io.BytesIO(
            run("git", "http-backend", input=request.body, env=self._env | variables)
        )
        headers = dict(http.client.parse_headers(output))
        return Reply(output.read(), int(headers.pop("Status", "200")[:3]), headers)
