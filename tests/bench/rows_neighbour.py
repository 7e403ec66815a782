"""What one app's crowd of TLS handshakes does to another app's open connection."""

import contextlib
import os
import selectors
import signal
import socket
import ssl
import time
from functools import partial

from stage import MEMORY, stage
from table import Line, interleave

from harness.broker import API, APP_UID, GRANT, NO_DELETE, Client, Lab
from harness.process import PATIENCE

HANDSHAKES = 1000


def client_hello():
    hello, context = ssl.MemoryBIO(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), hello, server_hostname=API).do_handshake()
    return hello.read()


def open_tunnels(lab, count):
    sockets = lab.network.inside.within(lambda: [socket.socket() for _ in range(count)])
    for each in sockets:
        os.fchown(each.fileno(), APP_UID, APP_UID)
        each.settimeout(PATIENCE)
        each.connect(("127.0.0.1", 8090))
    crowd = [Client(each).ask(API, method="CONNECT") for each in sockets]
    assert all(client.read_head().startswith(b"HTTP/1.1 200") for client in crowd)
    return crowd


def worst_round_trip(lab, quiet, count):
    """The broker finds all the hellos at once. Each client leaves when it is answered."""
    broker, hello, times = lab.running.child("egress-broker"), client_hello(), []
    crowd, deadline = open_tunnels(lab, count), time.monotonic() + PATIENCE
    with selectors.DefaultSelector() as waiting:
        os.kill(broker, signal.SIGSTOP)
        for client in crowd:
            waiting.register(client.send(hello).socket, selectors.EVENT_READ, client)
        os.kill(broker, signal.SIGCONT)
        while waiting.get_map() or len(times) < 100:
            start = time.perf_counter()
            assert quiet.request("/").status == 200 and time.monotonic() < deadline
            times.append(time.perf_counter() - start)
            for key, _ in waiting.select(0):
                assert key.fileobj.recv(1) == b"\x16"
                waiting.unregister(key.fileobj)
                key.data.close(reset=True)
    return max(times)


def handshakes():
    with stage(MEMORY) as box:
        lab, app = Lab(box), ([GRANT], {"rules": NO_DELETE})
        lab.tls_origin()
        quiet = lab.boot_several(noisy=app, quiet=app).tls(uid=APP_UID + 1)
        worst = partial(worst_round_trip, lab, quiet)
        samples = interleave(
            {"agent-init": partial(worst, HANDSHAKES), "with none": partial(worst, 0)}, 5
        )
        yield Line("Worst request beside a sibling's 1,000 handshakes", "ms", samples, at_most=0.1)
