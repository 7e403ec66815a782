"""Measures the rows that are named, or all of them, and prints a Markdown table.

A whole run also draws build/performance.svg.
"""

import os
import re
import resource
import sys
from pathlib import Path

import chart
import rows_bus
import rows_direct
import rows_egress
import rows_inspection
import rows_neighbour
import rows_protect
import rows_size
import rows_start
from stage import CACHE, PEERS
from table import HEADING

from harness import ABI, REPO

ROWS = {
    row.__name__: row
    for row in (
        rows_start.boot,
        rows_start.containment,
        rows_start.from_python,
        rows_size.idle,
        rows_bus.bus,
        rows_bus.latency,
        rows_bus.bus_neighbour,
        rows_egress.throughput,
        rows_egress.tunnels,
        rows_direct.direct,
        rows_direct.signals,
        rows_inspection.inspection,
        rows_neighbour.handshakes,
        rows_start.work,
        rows_protect.protect,
        rows_size.scale,
    )
}


def describe_machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = dict(line.split() for line in (PEERS / "versions").read_text().splitlines())
    peers = [f"{name} {versions[name]}" for name in (PEERS / "names").read_text().split()]
    for env, name in ("mitmproxy",) * 2, ("sandboxes", "nono_py"), ("sandboxes", "sandlock"):
        (found,) = (CACHE / "python" / env).glob(f"lib/*/*/{name}-*.dist-info")
        peers.append(found.stem.replace("-", " ").replace("_", "-"))
    congestion = Path("/proc/sys/net/ipv4/tcp_congestion_control").read_text().strip()
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else os.uname().machine}; "
        f"Linux {os.uname().release}; Landlock ABI {ABI}; TCP {congestion}; "
        f"load average {os.getloadavg()[0]:.1f} at the start.\n\nPeers: {', '.join(peers)}.\n"
    )


def main(names):
    if unknown := [name for name in names if name not in ROWS]:
        sys.exit(f"error: no such row: {' '.join(unknown)}\n  fix: choose from {' '.join(ROWS)}")
    os.umask(0o022)
    resource.setrlimit(resource.RLIMIT_NOFILE, (8192, 8192))
    print(describe_machine(), HEADING, sep="\n", flush=True)
    lines = []
    for name in names or ROWS:
        for line in ROWS[name]():
            print(line, flush=True)
            lines.append(line)
    if set(chart.DRAWN) <= {line.what for line in lines}:
        (REPO / "build/performance.svg").write_text(chart.draw(lines))


if __name__ == "__main__":
    main(sys.argv[1:])
