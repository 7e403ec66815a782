"""Two network namespaces of the test's own: the container's, and "another host" beside it.

Neither has a route anywhere else. Mock servers are threads of the test process whose sockets were
made inside one of the two.
"""

import contextlib
import ctypes
import os
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

CLONE_NEWNET = 0x40000000
MOCK_RANGE = "network:private:198.18.0.0/24"

libc = ctypes.CDLL(None, use_errno=True)


def in_own_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


class Namespace:
    def __init__(self):
        def create():
            assert libc.unshare(CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
            return os.open("/proc/thread-self/ns/net", os.O_RDONLY)

        self._fd = in_own_thread(create)
        self._sockets = []
        self.path = f"/proc/{os.getpid()}/fd/{self._fd}"
        self.ip("link set lo up")

    def within(self, function):
        """Calls function() on a thread that is in this namespace."""

        def enter():
            assert libc.setns(self._fd, CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
            return function()

        return in_own_thread(enter)

    def ip(self, *commands):
        script = "\n".join(commands).encode()
        self.within(lambda: subprocess.run(["ip", "-batch", "-"], input=script, check=True))

    def open_socket(self, family=socket.AF_INET, kind=socket.SOCK_STREAM):
        self._sockets.append(self.within(lambda: socket.socket(family, kind)))
        return self._sockets[-1]

    def connect(self, address, port, timeout=30):
        client = self.open_socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        client.settimeout(timeout)
        client.connect((address, port))
        return client

    def bind(self, port, address="::", kind=socket.SOCK_STREAM):
        """On every address of both families, unless one is given."""
        server = self.open_socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
        server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        server.bind((address, port))
        if kind == socket.SOCK_STREAM:
            server.listen(4096)
        return server

    def serve(self, port, handle, address="::"):
        """Calls handle(connection) on a thread for each client. Returns the list of their peers."""
        server, peers = self.bind(port, address), []

        def attend(connection):
            with connection, contextlib.suppress(OSError):
                handle(connection)

        def accept():
            with contextlib.suppress(OSError):
                while True:
                    connection, peer = server.accept()
                    peers.append(peer)
                    threading.Thread(target=attend, args=(connection,), daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()
        return peers

    def close(self):
        for each in self._sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
        os.close(self._fd)


class Network:
    """The mock addresses are private, so the broker dials them only under MOCK_RANGE."""

    INSIDE, OUTSIDE = "198.18.0.2", "198.18.0.1"
    INSIDE6, OUTSIDE6 = "fd00:18::2", "fd00:18::1"

    def __init__(self):
        self.inside, self.outside = Namespace(), Namespace()
        self.inside.ip(f"link add eth0 type veth peer name eth0 netns {self.outside.path}")
        for side, ipv4, ipv6 in (
            (self.inside, self.INSIDE, self.INSIDE6),
            (self.outside, self.OUTSIDE, self.OUTSIDE6),
        ):
            side.ip(
                f"address add {ipv4}/24 dev eth0",
                f"address add {ipv6}/64 dev eth0 nodad",
                "link set eth0 up",
            )

    def close(self):
        self.inside.close()
        self.outside.close()
