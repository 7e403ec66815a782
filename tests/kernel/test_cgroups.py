"""Berth's cgroups, on the guest's own cgroup v2."""

import os
import subprocess
import uuid
from pathlib import Path

import pytest

from harness.apps import shell_app

TOP = Path("/sys/fs/cgroup")
MIB = 1 << 20
REQUIRED = {"BERTH_REQUIRE_APP_CGROUPS": 1}
IDLE = "echo $BERTH_APP_NAME is up; exec sleep 600"


def fill(size):
    return f"dd if=/dev/zero of=/dev/null bs={size}M count=1"


def hold(size):
    return f"dd if=/dev/zero bs={size}M count=1 | {{ head -c1 >/dev/null; echo held; sleep 600; }}"


class Container:
    """A box with a cgroup of its own at /sys/fs/cgroup, as an engine would give it."""

    def __init__(self, box, controllers="+cpu +memory +pids"):
        parent = TOP / uuid.uuid4().hex
        parent.mkdir()
        (parent / "cgroup.subtree_control").write_text(controllers)
        self.box, self.group = box, parent / "container"
        self.group.mkdir()

    def start(self, *arguments, shown=None, mode="", **options):
        self.box.binds = [bind for bind in self.box.binds if f":{TOP}" not in bind]
        self.box.binds.append(f"{shown or self.group}:{TOP}{mode}")
        script = 'echo waiting >&2; read -r _; exec agent-init "$@"'
        running = self.box.start_plain("sh", "-c", script, "sh", *arguments, **options)
        running.wait_for("waiting")
        (self.group / "cgroup.procs").write_text(str(running.pid))
        running.send("\n")
        return running

    def read(self, path):
        return (self.group / "berth" / path).read_text().strip()

    def count(self, path, key):
        return int(dict(map(str.split, self.read(path).splitlines()))[key])


@pytest.fixture(scope="module", autouse=True)
def hierarchy():
    if not Path("/tools/busybox").exists() or not os.path.ismount("/run/result"):
        pytest.skip("changes the machine's cgroups, so it runs only in the guest")
    if not os.path.ismount(TOP):
        subprocess.run(["mount", "-t", "cgroup2", "-o", "nsdelegate", "none", TOP], check=True)
    (TOP / "cgroup.subtree_control").write_text("+cpu +memory +pids")


def group_of(pid):
    return Path(f"/proc/{pid}/cgroup").read_text().strip().partition("/container")[2]


def test_the_layout_the_limits_and_the_events_are_berths(box):
    container = Container(box)
    (container.group / "memory.max").write_text(str(512 * MIB))
    shell_app(box, "quiet", IDLE)
    shell_app(box, "noisy", IDLE, resources={"cpu": 0.5, "memory_mb": 96, "pids": 64})
    running = container.start(env=REQUIRED).wait_for("quiet is up").wait_for("noisy is up")

    assert group_of(running.pid) == group_of(running.child("context-bus")) == "/berth/daemons"
    (delegation,) = running.events("cgroup_delegation")
    assert delegation.items() >= {
        ("source", "berth-entrypoint"),
        ("status", "active"),
        ("controllers", "cpu memory pids"),
        ("daemonsCpuWeight", "1000"),
        ("daemonReserveMemoryMb", "256"),
        ("appsMemoryMax", str(256 * MIB)),
    }
    usual = {"cpu.weight": "100", "pids.max": "1024"}
    declared = {"cpu.max": "50000 100000", "memory.max": str(96 * MIB), "memory.swap.max": "0"}
    expected = {"quiet": usual, "noisy": usual | declared | {"pids.max": "64"}}
    events = running.events("cgroup_limits_applied")
    assert {event["app"]: event["limits"] for event in events} == expected
    for event in events:
        name = event["app"]
        assert (event["cgroup"], event["skipped"]) == (f"/berth/apps/{name}", [])
        assert {file: container.read(f"apps/{name}/{file}") for file in expected[name]} == (
            expected[name]
        )
        assert container.read(f"apps/{name}/pids.current") == "1"
    assert "resources." not in running.err

    described = running.ask("--describe", "--json", "--app", "noisy").ok().json()
    assert [limit["by"] for limit in described["resources"].values()] == ["cgroup"] * 3
    assert "watchdog" not in described["description"]
    assert "Not enforced here: the limit" not in described["description"]
    assert running.stop().code == 143


def test_each_limit_binds_its_own_app_and_its_commands(box):
    container = Container(box)
    shell_app(box, "quiet", IDLE)
    shell_app(box, "noisy", hold(60), resources={"cpu": 0.5, "memory_mb": 96, "pids": 12})
    running = container.start().wait_for("quiet is up").wait_for("held\n")

    def run(app, script):
        return running.ask("--exec", "--json", "--app", app, "sh", "-c", script).json()

    assert run("quiet", fill(120))["exitCode"] == 0
    result = run("noisy", fill(120))
    assert result["exitCode"] == 137
    assert result["killed"][0] == {
        "reason": "app_memory_limit",
        "by": "kernel",
        "limitBytes": 96 * MIB,
    }
    running.wait_for('the kernel killed a process of "noisy": resources.memory_mb is 96 MiB')
    assert container.count("apps/noisy/memory.stat", "anon") > 60 * MIB, "the app was killed"

    forks = "for i in $(seq 15); do sleep 600 & done; ulimit -p"
    assert run("quiet", forks)["exitCode"] == 0
    assert "fork" in run("noisy", forks)["stderr"]

    assert container.count("apps/noisy/cpu.stat", "nr_throttled") > 0
    assert container.count("apps/quiet/cpu.stat", "nr_throttled") == 0
    assert running.status()["healthy"] and not running.events("app_exited")


def test_pids_is_the_apps_own_count(box):
    others = [subprocess.Popen(["sleep", "600"], user=10000) for _ in range(8)]
    try:
        box.manifest(resources={"pids": 6})
        command = ["--", "sh", "-c", "true & wait"]
        Container(box).start(*command).wait().ok()
        assert box.run(*command).code != 0
    finally:
        for other in others:
            other.kill()
            other.wait()


def test_the_apps_together_leave_the_reserve_alone(box):
    container = Container(box)
    (container.group / "memory.max").write_text(str(200 * MIB))
    box.manifest()
    env = {"BERTH_DAEMON_MEMORY_RESERVE_MB": 120, "BERTH_DEFAULT_APP_PIDS": 77}
    result = container.start("--", *fill(120).split(), env=env).wait()
    result.refused("the container or machine is out of memory", code=137)
    assert container.read("apps/memory.max") == str(80 * MIB)
    assert container.read("apps/app/pids.max") == "77"

    small = Container(box)
    (small.group / "memory.max").write_text(str(288 * MIB))
    small.start("--", *fill(120).split()).wait().ok()
    assert small.read("apps/memory.max") == "max"


@pytest.mark.parametrize("user", [0, 1000])
def test_an_app_cannot_leave_its_group_or_raise_its_limit(box, user):
    container = Container(box)
    for path in container.group, *container.group.glob("cgroup.*"):
        os.chown(path, user, user)
    box.manifest(resources={"memory_mb": 64})
    script = f"""cd {TOP}/berth; echo max >apps/app/memory.max; echo $$ >daemons/cgroup.procs
        mkdir apps/other; cat apps/app/memory.max /proc/self/cgroup"""
    result = container.start("--", "sh", "-c", script, user=user, env=REQUIRED).wait().ok()
    assert result.err.count("Permission denied") == 3
    assert result.out.startswith(f"{64 * MIB}\n") and result.out.endswith("/berth/apps/app\n")


def test_a_missing_controller_falls_back_or_refuses(box):
    box.manifest(resources={"memory_mb": 32})
    result = Container(box, "+pids").start("--", "sh", "-c", "true").wait().ok()
    (event,) = result.events("cgroup_limits_applied")
    assert event["skipped"] == ["cpu.weight", "memory.max", "memory.swap.max"]
    assert "only by a watchdog" in result.err
    refused = Container(box, "+pids").start("true", env=REQUIRED).wait().refused("no memory.max")
    assert refused.events("cgroup_limits_refused")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"mode": ":ro"}, "is not writable"),
        ({"shown": TOP}, "is not this container's own cgroup"),
        ({"env": REQUIRED | {"BERTH_DISABLE_APP_CGROUPS": 1}}, "BERTH_DISABLE_APP_CGROUPS"),
    ],
    ids=["read-only", "the machine's", "disabled"],
)
def test_cgroups_that_may_not_be_used_are_left_alone(box, options, reason):
    container = Container(box)
    box.manifest()
    container.start("true", **({"env": REQUIRED} | options)).wait().refused(reason)
    assert not (container.group / "berth").exists() and not (TOP / "berth").exists()
