"""Rounds of mixed load on one container. Fails if allocations or descriptors grow."""

import os
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from stage import (
    BROKER,
    BUS,
    ORIGIN,
    ORIGIN_NAME,
    USUAL_GRANTS,
    confined,
    own_processes,
    stage,
)

from harness import REPO, Network
from harness.mocks import Authority, Origin, Reply

API, API_ADDRESS, KEY = "api.example.com", "198.18.0.3", "sk-only-the-broker-has-this"
REST = 1.5  # Seconds between rounds, in which the broker closes its spare pipes.
COUNTING = REPO / "build/release/agent-init.counting"
CURL = 'curl -sS --max-time 60 -H "Authorization: Bearer $API_KEY"'

# Each is a shell script that must succeed. All run at once, confined, in every round.
LOADS = (
    f"pubsub bus {BUS} flood 50000 3",
    f"pubsub bus {BUS} hold 1000",
    f"tunnels {BROKER} {ORIGIN} churn 800",
    f"tunnels {BROKER} {ORIGIN} hold 200",
    f"tunnels {BROKER} {ORIGIN} stream 50000000",
    f"timeout -s KILL 0.1 tunnels {BROKER} {ORIGIN} stream 50000000000; [ $? = 137 ]",
    f"[ $({CURL} 'https://{API}/[1-20]' | grep -cx real) = 20 ]",
    f"[ $({CURL} 'http://{ORIGIN_NAME}/[1-20]' | grep -cx stand-in) = 20 ]",
    f"{CURL} -X DELETE https://{API}/ | grep -q 'no deleting'",
    f"[ $({CURL} 'http://denied.example.com/[1-150]' | grep -c 'not granted') = 150 ]",
)

# What the other app does meanwhile. It is refused, breaks off, or never reads.
NOISY = f"""
import socket, ssl
def dial():
    client = socket.create_connection(("127.0.0.1", 8090))
    client.sendall(b"CONNECT {API}:443 HTTP/1.1\\r\\n\\r\\n"), client.recv(200)
    return client
context, held = ssl.create_default_context(), []
for request in 10 * [b"GET /large HTTP/1.1", b"PUT / HTTP/1.1\\r\\nContent-Length: 9", b"GET"]:
    held.append(context.wrap_socket(dial(), server_hostname="{API}"))
    held[-1].sendall(request + b"\\r\\nAuthorization: none\\r\\n\\r\\n")
for _ in range(50):
    with dial() as client:
        client.sendall(b"\\x16\\x03\\x01\\x02\\x00half a hello")
    with socket.create_connection(("127.0.0.1", 8090)) as client:
        client.sendall(b"GET http://denied.example.com/ HTTP/1.1\\r\\n\\r\\n")
with socket.socket(socket.AF_UNIX) as bus:
    bus.connect("{BUS}")
    denied, garbage = b"\\0\\0\\0\\x09\\x12\\x07\\x0a\\x05admin", b"\\0\\0\\0\\1\\xff"
    bus.sendall((denied + garbage) * 1000 + b"\\0\\x40\\0\\0" + bytes(100_000))
"""


def tell_key(request):
    request.connection.settimeout(REST / 2)  # so that the broker rests with no idle connection
    if request.target == "/large":
        return Reply(bytes(2 << 20))
    return Reply("real\n" if KEY in request.headers["Authorization"] else "stand-in\n")


def boot(box):
    """Two apps, so that the broker has to ask the kernel who is calling."""
    box.install(COUNTING, "agent-init")
    box.start_origin()
    outside, authority = box.network.outside, Authority(box.root.parent / "authority")
    outside.ip(f"address add {API_ADDRESS}/24 dev eth0")
    box.write("/etc/hosts", f"{Network.OUTSIDE} {ORIGIN_NAME}\n{API_ADDRESS} {API}\n")
    Origin(outside.bind(80), tell_key)
    Origin(outside.bind(443, API_ADDRESS), tell_key, authority.server(API))
    rule = {"effect": "deny", "request": f"DELETE {API}/*", "message": "no deleting"}
    sandbox = {
        "credentials": {"API_KEY": [API]},
        "rules": [rule, {"effect": "deny", "publish": "admin"}],
    }
    env = box.several_apps(2, *USUAL_GRANTS, f"network:host:{API}", sandbox=sandbox)
    roots = box.write("/etc/roots.pem", authority.certificate.read_bytes())
    return box.boot(env=env | {"API_KEY": KEY, "SSL_CERT_FILE": roots})


def run_round(container, number):
    def run(script):
        result = container.exec(*confined("sh", "-c", script, app=f"app{number % 2}"))
        assert result.code == 0, f"{script}: {result!r}"

    noisy = container.spawn(*confined("python3", "-Sc", NOISY, app=f"app{1 - number % 2}"))
    with ThreadPoolExecutor(len(LOADS)) as pool:
        list(pool.map(run, LOADS))
    noisy.finish().ok()
    container.exec("sh", "-c", "true & true &").ok()  # Orphans, for init to reap.


@cache
def offset_of_counts():
    symbols = subprocess.check_output(["nm", COUNTING], text=True).splitlines()
    return next(int(line.split()[0], 16) for line in symbols if line.endswith(" live_allocations"))


def footprint(pid):
    """Blocks allocated and not freed, their bytes, and descriptors."""
    maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
    base = next(int(line.split("-")[0], 16) for line in maps if line.endswith("/agent-init"))
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        counts = os.pread(memory.fileno(), 16, base + offset_of_counts())
    return *struct.unpack("qq", counts), len(os.listdir(f"/proc/{pid}/fd"))


def judge(name, samples):
    """Caches make a count go up and down. A leak leaves even its lowest above all earlier ones.

    So can a stall on a busy machine: libev's list of timers that are due together then grows, at
    first by 32 bytes, and never shrinks. A leak shows again in a second run.
    """
    quarter = len(samples) // 4
    early, late = samples[quarter : 2 * quarter], samples[-quarter:]
    columns = list(zip(zip(*early, strict=True), zip(*late, strict=True), strict=True))
    is_flat = all(min(after) <= max(before) for before, after in columns)
    cells = [" → ".join(f"{min(each):,} to {max(each):,}" for each in pair) for pair in columns]
    print(f"| {name} | {' | '.join(cells)} | {'yes' if is_flat else '**no**'} |")
    return is_flat


def main(minutes="10"):
    os.umask(0o022)
    with stage() as box:
        container = boot(box)
        processes = own_processes(container)
        samples = {name: [] for name in processes}
        deadline, rounds = time.monotonic() + 60 * float(minutes), 0
        while time.monotonic() < deadline or rounds < 4:
            run_round(container, rounds)
            rounds += 1
            time.sleep(REST)
            assert own_processes(container) == processes, "a service was restarted"
            status = container.status()
            assert status["healthy"] and not status["bus"]["dropped"], status
            for name, pid in processes.items():
                samples[name].append(footprint(pid))
    print(
        f"{rounds} rounds: {status['bus']['delivered']:,} events delivered, "
        f"{status['broker']['allowed']:,} connections allowed, "
        f"{status['broker']['denied']:,} requests denied.\n\n"
        "| Process | Live blocks, early → late | Their bytes | Descriptors | Flat |"
        "\n|---|---|---|---|---|"
    )
    verdicts = [judge(name, values) for name, values in samples.items()]
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main(*sys.argv[1:])
