"""The throwaway containers that contenders run in, and what can be read off their processes."""

import contextlib
import json
import os
import re
import shutil
import signal
import tempfile
from pathlib import Path

from harness import BINARY, MOCK_RANGE, REPO, Box, Network, Running
from harness.process import children_of

CACHE = Path(os.environ["AGENT_INIT_CACHE"])
PEERS = CACHE / "peers"
AGENT_INIT = "/usr/local/bin/agent-init"
BUS = "/tmp/berth-context-bus.sock"
BROKER = "127.0.0.1:8090"
ORIGIN_NAME, ORIGIN_PORT = "origin.example.com", 443
ORIGIN = f"{ORIGIN_NAME}:{ORIGIN_PORT}"
ORIGIN_ADDRESS = f"{Network.OUTSIDE}:{ORIGIN_PORT}"
USUAL_GRANTS = ("filesystem:write:/workspace", f"network:host:{ORIGIN_NAME}", MOCK_RANGE)
DISK, MEMORY = "/var/tmp", "/dev/shm"
WAIT = ("sh", "-c", "echo up; exec sleep 1d")
ONE_CORE = ("taskset", "-c", str(max(os.sched_getaffinity(0))))


def peer(path):
    """The words that run a peer, with the libraries that were unpacked beside it."""
    triplet = f"{os.uname().machine}-linux-gnu"
    libraries = f"/opt/peers/usr/lib/{triplet}:/opt/peers/lib/{triplet}"
    return ["env", f"LD_LIBRARY_PATH={libraries}", f"/opt/peers/usr/{path}"]


class Stage(Box):
    """A box with the load clients on its PATH and the peers in /opt/peers."""

    def __init__(self, root):
        super().__init__(root)
        # A copy, so that no process elsewhere shares its pages and lowers its PSS.
        self.binds = [f"{PEERS}/root:/opt/peers:ro"] if PEERS.exists() else []
        self.install(BINARY)
        for client in (REPO / "build/bench").iterdir():
            self.install(client)
        self.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")
        self.write("/etc/group", "root:x:0:\nnogroup:x:65534:\n")

    def boot(self, *flags, prefix=(), **options):
        """Boots apps that only wait. The audit log goes to a file, where no reader slows it."""
        command = [*prefix, "agent-init", *flags, "--", *WAIT]
        with open(self.path("/stderr"), "ab") as log:
            return self.start_plain(*command, stderr=log, **options).wait_for("up")

    def several_apps(self, count, *capabilities, **keys):
        """Writes their manifests, and returns the environment that boots them.

        Several apps can only be Berth runtimes, so `node` is made a program that just waits.
        """
        self.write("/usr/local/bin/node", f"#!/bin/sh\n{WAIT[-1]}\n", mode=0o755)
        apps = [{"name": f"app{n}", "workingDir": f"/app/app{n}"} for n in range(count)]
        for app in apps:
            self.manifest(
                *capabilities, name=app["name"], folder=app["workingDir"], runtime="node", **keys
            )
        return {"BERTH_APPS": json.dumps(apps)}

    def start_origin(self):
        """On the other host. Neither keeps closed connections, or the ports would run out."""
        self.hosts(ORIGIN_NAME)
        for side in (self.network.inside, self.network.outside):
            side.within(lambda: Path("/proc/sys/net/ipv4/tcp_max_tw_buckets").write_text("0"))
        self.start_outside("origin", ORIGIN_ADDRESS).wait_for("listening")

    def start_outside(self, *command):
        binds = [word for bind in self.binds for word in ("-b", bind)]
        argv = [REPO / "scripts/throwaway", *binds, "-n", self.network.outside.path, self.root]
        self._started.append(Running([*argv, *command], self.env, 0))
        return self._started[-1]

    def close(self):
        """A peer that has changed its uid no longer dies with its parent."""
        for running in self._started:
            for pid in children_of(running.popen.pid) if running.popen.poll() is None else ():
                os.kill(pid, signal.SIGKILL)
        super().close()


@contextlib.contextmanager
def stage(parent=DISK):
    with tempfile.TemporaryDirectory(prefix="bench.", dir=parent) as folder:
        Path(folder, "root").mkdir()
        box = Stage(Path(folder, "root"))
        try:
            yield box
        except AssertionError:
            if box.path("/stderr").exists():
                shutil.copy(box.path("/stderr"), REPO / "build/bench.log")
            raise
        finally:
            box.close()


def confined(*command, app="app"):
    return ["agent-init", "--exec", "--app", app, "--", *command]


def figure(container, *command, **options):
    """What a load client prints."""
    return float(container.exec(*command, **options).ok().out)


def await_listener(container, place):
    """Of a Unix path, or of a TCP port on any address."""
    table, sign = "unix", place
    if ":" in place:
        table, sign = "tcp", f":{int(place.rpartition(':')[2]):04X} 00000000:0000 0A"
    container.until(lambda: sign in Path(f"/proc/{container.pid}/net/{table}").read_text(), place)
    return container


def sum_of_fields(path, pattern):
    return sum(map(int, re.findall(rf"^{pattern}:\s+(\d+)", Path(path).read_text(), re.MULTILINE)))


def pss(pids):
    return 1024 * sum(sum_of_fields(f"/proc/{pid}/smaps_rollup", "Pss") for pid in pids)


def own_processes(container):
    """Init and its services, by name."""
    services = {name: container.child(name) for name in ("context-bus", "egress-broker")}
    return {"init": container.pid} | services
