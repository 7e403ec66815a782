"""A client of the context bus that writes its frames by hand."""

import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor

from .network import CLONE_NEWNET, in_own_thread, libc
from .process import PATIENCE

SOCKET = "/tmp/berth-context-bus.sock"
REGISTER, PUBLISH, SUBSCRIBE, UNSUBSCRIBE, EVENT, ACK = range(1, 7)
OK = bytes.fromhex("00000004 32020801")
MIB = 1 << 20

CONNECT_AS = """
import os, socket, sys
path, uid, *descriptors = sys.argv[1:]
os.setgroups([9999])
os.setuid(int(uid))
for fd in descriptors:
    socket.socket(fileno=int(fd)).connect(path)
"""


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def framed(body):
    return len(body).to_bytes(4, "big") + body


def frame(kind, *values):
    return framed(field(kind, b"".join(field(n, v) for n, v in enumerate(values, 1) if v)))


def refusal(reason):
    return frame(ACK, "", reason)


def numbered(kind, topic, count, size=128):
    """A run of frames whose payloads all differ."""
    head = frame(kind, topic, bytes(size))[:-size]
    return b"".join(head + b"%0*d" % (size, number) for number in range(count))


class Client:
    def __init__(self, connected):
        self.socket = connected
        self.socket.settimeout(PATIENCE)

    def send(self, data):
        self.socket.sendall(data)

    def read(self, size):
        """Fewer bytes only if the bus closes the connection."""
        data = bytearray()
        with contextlib.suppress(ConnectionResetError):
            while len(data) < size and (chunk := self.socket.recv(min(size - len(data), MIB))):
                data += chunk
        return bytes(data)

    def read_frame(self):
        header = self.read(4)
        return header + self.read(int.from_bytes(header, "big"))

    def expect(self, data):
        got = self.read(len(data))
        same = got == data  # pytest would take minutes to compare megabytes
        assert same, f"wanted {len(data)} bytes, {data[:200]}; got {len(got)}, {got[:200]}"

    def ask(self, kind, *values):
        self.send(frame(kind, *values))
        return self.read_frame()

    def subscribe(self, topic):
        assert self.ask(SUBSCRIBE, topic) == OK
        return self

    def publish(self, topic, payload=b""):
        assert self.ask(PUBLISH, topic, payload) == OK

    def has_nothing(self):
        """Whatever the bus had for us would come before this ack."""
        return self.ask(UNSUBSCRIBE, "no such topic") == OK

    def is_closed(self):
        return self.read(1) == b""


class Bus:
    """The bus of a running container. Use it in a `with` block."""

    def __init__(self, box, running, path=SOCKET):
        self.running, self._path, self._outside = running, path, str(box.path(path))
        self._sockets = []
        self._pool = ThreadPoolExecutor(8)

    def _open_inside(self, count):
        """The bus can see how far a client has read only within its own network namespace."""
        with open(f"/proc/{self.running.pid}/ns/net") as namespace:
            assert libc.setns(namespace.fileno(), CLONE_NEWNET) == 0
        return [socket.socket(socket.AF_UNIX) for _ in range(count)]

    def clients(self, count, uid=0):
        sockets = in_own_thread(lambda: self._open_inside(count))
        self._sockets += sockets
        if uid:
            fds = [each.fileno() for each in sockets]
            command = ["python3", "-Sc", CONNECT_AS, self._path, uid, *fds]
            self.running.exec(*command, pass_fds=fds).ok()
        else:
            for each in sockets:
                each.connect(self._outside)
        return [Client(each) for each in sockets]

    def client(self, uid=0):
        return self.clients(1, uid)[0]

    def meanwhile(self, function, *arguments):
        return self._pool.submit(function, *arguments)

    def flood(self, data, count, uid=0):
        """Sends `count` requests from a new client. The future is done when all are accepted."""
        client = self.client(uid)
        self.meanwhile(client.send, data)
        return self.meanwhile(client.expect, OK * count)

    def counters(self):
        return self.running.status()["bus"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in self._sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self._pool.shutdown()
        for each in self._sockets:
            each.close()
