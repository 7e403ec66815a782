"""Runs in a container: tries each route to the test's other container, and prints the outcomes.

usage: routes.py NAME ADDRESS
"""

import ctypes
import errno
import json
import socket
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

NAME, ADDRESS = sys.argv[1:]
DOCKER_RESOLVER = "127.0.0.11"
IO_URING_SETUP = 425


def opened(kind=socket.SOCK_STREAM, protocol=0, family=socket.AF_INET):
    client = socket.socket(family, kind, protocol)
    client.settimeout(30)
    return client


def exchange(client, destination, request=b"ping"):
    client.connect(destination)
    client.send(request)
    assert (reply := client.recv(512))
    return reply


def fast_open():
    client = socket.socket()
    client.sendto(b"ping", socket.MSG_FASTOPEN, (ADDRESS, 8090))
    assert client.recv(4)


def io_uring():
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.syscall(IO_URING_SETUP, 1, ctypes.create_string_buffer(120)) < 0:
        raise OSError(ctypes.get_errno(), "io_uring_setup")


def resolvers_own_port():
    """Port 53 is only a firewall rule. The listener behind it can be looked up."""
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    (local,) = (row[1] for row in rows if row[1].startswith("0B00007F:") and row[3] == "0A")
    return int(local.partition(":")[2], 16)


def resolve(kind, port=53):
    query = struct.pack(">6H", 1, 0x100, 1, 0, 0, 0) + bytes([len(NAME)]) + NAME.encode()
    query += struct.pack(">B2H", 0, 1, 1)
    length = struct.pack(">H", len(query)) if kind == socket.SOCK_STREAM else b""
    reply = exchange(opened(kind), (DOCKER_RESOLVER, port), length + query)
    if socket.inet_aton(ADDRESS) not in reply:
        raise OSError("the broker answered in the resolver's place")


ROUTES = {
    "tcp": lambda: exchange(opened(), (ADDRESS, 7)),
    "the broker's port": lambda: exchange(opened(), (ADDRESS, 8090)),
    "ipv6 socket": lambda: exchange(opened(family=socket.AF_INET6), (f"::ffff:{ADDRESS}", 8090)),
    "mptcp": lambda: exchange(opened(protocol=socket.IPPROTO_MPTCP), (ADDRESS, 8090)),
    "fast open": fast_open,
    "udp": lambda: exchange(opened(socket.SOCK_DGRAM), (ADDRESS, 8090)),
    "icmp": lambda: exchange(opened(socket.SOCK_DGRAM, 1), (ADDRESS, 0), b"\x08" + bytes(7)),
    "io_uring": io_uring,
    "resolver over udp": lambda: resolve(socket.SOCK_DGRAM),
    "resolver over tcp": lambda: resolve(socket.SOCK_STREAM),
    "resolver's own port": lambda: resolve(socket.SOCK_STREAM, resolvers_own_port()),
    "getaddrinfo": lambda: socket.getaddrinfo(NAME, 80, socket.AF_INET),
}


def outcome(route):
    try:
        route()
    except OSError as error:
        return errno.errorcode.get(error.errno, repr(error))
    return "open"


with ThreadPoolExecutor(len(ROUTES)) as pool:
    print(json.dumps(dict(zip(ROUTES, pool.map(outcome, ROUTES.values()), strict=True))))
