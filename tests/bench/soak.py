"""Rounds of mixed load on one container. Fails unless memory and descriptors stay flat."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from stage import (
    BROKER,
    BUS,
    ORIGIN,
    ORIGIN_NAME,
    USUAL_GRANTS,
    confined,
    own_processes,
    stage,
    sum_of_fields,
)

from harness import Network
from harness.mocks import Authority, Origin, Reply

API, API_ADDRESS, KEY = "api.example.com", "198.18.0.3", "sk-only-the-broker-has-this"
REST = 1.5  # Seconds between rounds, in which the broker closes its spare pipes.
GROWTH_MAX = 128 << 10  # Bytes. musl's allocator at times keeps a freed block of nearly this size.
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
    f"{CURL} http://denied.example.com/ | grep -q 'not granted'",
)


def tell_key(request):
    return Reply("real\n" if KEY in request.headers["Authorization"] else "stand-in\n")


def boot(box):
    """Two apps, so that the broker has to ask the kernel who is calling."""
    box.start_origin()
    outside, authority = box.network.outside, Authority(box.root.parent / "authority")
    outside.ip(f"address add {API_ADDRESS}/24 dev eth0")
    box.write("/etc/hosts", f"{Network.OUTSIDE} {ORIGIN_NAME}\n{API_ADDRESS} {API}\n")
    Origin(outside.bind(80), tell_key)
    Origin(outside.bind(443, API_ADDRESS), tell_key, authority.server(API))
    rule = {"effect": "deny", "request": f"DELETE {API}/*", "message": "no deleting"}
    sandbox = {"credentials": {"API_KEY": [API]}, "rules": [rule]}
    env = box.several_apps(2, *USUAL_GRANTS, f"network:host:{API}", sandbox=sandbox)
    roots = box.write("/etc/roots.pem", authority.certificate.read_bytes())
    return box.boot(env=env | {"API_KEY": KEY, "SSL_CERT_FILE": roots})


def run_round(container, number):
    def run(script):
        result = container.exec(*confined("sh", "-c", script, app=f"app{number % 2}"))
        assert result.code == 0, f"{script}: {result!r}"

    with ThreadPoolExecutor(len(LOADS)) as pool:
        list(pool.map(run, LOADS))
    container.exec("sh", "-c", "true & true &").ok()  # Orphans, for init to reap.


def footprint(pid):
    """The heap and other private memory, in bytes, and the number of descriptors."""
    memory = 1024 * sum_of_fields(f"/proc/{pid}/smaps_rollup", "Anonymous")
    return memory, len(os.listdir(f"/proc/{pid}/fd"))


def judge(name, samples):
    """Compares the second quarter of the run, when caches have filled, with the last."""
    quarter = len(samples) // 4
    (memory, fds), (later_memory, later_fds) = (
        map(median, zip(*part, strict=True))
        for part in (samples[quarter : 2 * quarter], samples[-quarter:])
    )
    is_flat = later_memory <= memory + GROWTH_MAX and later_fds <= fds
    print(
        f"| {name} | {memory / 1e3:.0f} kB | {later_memory / 1e3:.0f} kB | {fds:g} | {later_fds:g} "
        f"| {'yes' if is_flat else '**no**'} |"
    )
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
        "| Process | Memory, early | Memory, late | Descriptors, early | Descriptors, late | Flat |"
        "\n|---|---|---|---|---|---|"
    )
    verdicts = [judge(name, values) for name, values in samples.items()]
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main(*sys.argv[1:])
