"""`resources` where there are no cgroups. test_memory.py has the watchdog."""

import json
import os
import sys

import pytest

from harness.apps import shell_app

# Prints how many of 50 children it could start. Each waits for ever.
FORKS = """
import os, signal, sys
count = 0
try:
    while count < 50:
        os.fork() or signal.pause()
        count += 1
except BlockingIOError:
    pass
print(count, flush=True)
sys.argv[1:] and signal.pause()
"""

# The kernel counts a uid across the machine, so an exact number needs one that no other test has.
UID = 100_000 + os.getpid()


def test_an_app_gets_exactly_its_number_of_processes_and_cannot_raise_it(box):
    box.manifest(resources={"pids": 12})
    assert box.python(FORKS, "--user", UID).ok().json() == 11
    assert "not permitted" in box.run("--user", UID, "prlimit", "--nproc=13", "true").err
    box.manifest()
    assert box.python(FORKS, "--user", UID).ok().json() == 50


def test_a_command_run_with_exec_shares_the_limit(box):
    box.manifest(resources={"pids": 12})
    running = box.idle("--user", UID)
    assert running.ask("--exec", "python3", "-Sc", FORKS).ok().json() == 10


def test_a_fork_loop_leaves_init_and_the_other_apps_working(box):
    box.write("/app/forks.py", FORKS)
    shell_app(box, "calm", "exec sleep 600")
    shell_app(box, "greedy", "exec python3 -S /app/forks.py stay", resources={"pids": 20})
    running = box.start()
    assert int(running.read_line()) < 20
    assert running.status()["healthy"]
    running.ask("--publish", "t", "1").ok()
    assert running.ask("--exec", "--app", "calm", "python3", "-Sc", FORKS).ok().json() == 50
    assert running.stop().code == 143


def test_boot_says_whose_processes_count(box):
    box.manifest(resources={"pids": 4000})
    assert "counts every process of uid 10000, in other containers" in box.run("true").ok().err
    box.manifest()
    assert "resources.pids" not in box.run("true").ok().err


ALL = {"cpu": 0.5, "memory_mb": 256, "gpu": 1, "pids": 1024}


def test_what_nothing_holds_is_reported_with_dockers_flags(box):
    box.manifest(resources=ALL)
    log = box.run("--user", UID, "true").ok().err
    assert "not enforced by agent-init: resources.cpu resources.gpu\n" in log
    assert "docker run --cpus 0.5 --gpus 1\n" in log
    assert "resources.memory_mb is held only by a watchdog" in log
    log = box.run("--user", UID, "true", env={"BERTH_DISABLE_APP_CGROUPS": 1}).ok().err
    assert "not enforced by agent-init: resources.cpu resources.memory_mb resources.gpu\n" in log
    assert "docker run --cpus 0.5 --memory 256m --gpus 1\n" in log


def test_describe_says_what_holds_each_limit(box):
    box.manifest(resources=ALL)
    planned = box.run("--describe", "--json", "--user", UID).ok().json()
    inside = box.run("--user", UID, "agent-init", "--describe", "--json").ok().json()
    for described in planned, inside:
        assert described["resources"] == {
            "cpu": {"limit": 0.5, "by": None},
            "memory_mb": {"limit": 256, "by": "watchdog"},
            "gpu": {"limit": 1, "by": None},
            "pids": {"limit": 1024, "by": "RLIMIT_NPROC"},
        }
        for words in "under 256 MiB", "Only a watchdog", f"all of uid {UID}", "CPU is left to":
            assert words in described["description"]
    disabled = box.run("--describe", env={"BERTH_DISABLE_APP_CGROUPS": 1}).ok().out
    assert "watchdog" not in disabled and "memory is left to" in " ".join(disabled.split())


@pytest.mark.parametrize("cpu", [0.0005, 0.1, 1.001, 1 / 3, 2e9, sys.float_info.max])
def test_the_limit_on_cpu_is_the_same_number_wherever_it_is_told(box, cpu):
    box.manifest(resources={"cpu": cpu})
    assert box.run("--compile-policy", "-o", "-").ok().json()["resources"] == {"cpu": cpu}
    for asker in [], ["agent-init"]:
        described = box.run(*asker, "--describe", "--json").ok().json()
        assert described["resources"]["cpu"]["limit"] == cpu


@pytest.mark.parametrize("value", ["1", "true"])
def test_cgroups_that_are_required_and_missing_stop_the_boot(box, value):
    box.manifest()
    result = box.run("--best-effort", "echo", "ran", env={"BERTH_REQUIRE_APP_CGROUPS": value})
    assert result.refused("not cgroup v2", "BERTH_REQUIRE_APP_CGROUPS=0").out == ""
    assert result.events("cgroup_delegation_refused")[0]["source"] == "berth-entrypoint"
    control = box.run("echo", "ran", env={"BERTH_REQUIRE_APP_CGROUPS": 0}).ok()
    (event,) = control.events("cgroup_delegation")
    assert (control.out, event["status"]) == ("ran\n", "inactive")


def test_a_folder_that_only_looks_like_a_cgroup_is_left_alone(box):
    for name in "cgroup.procs", "cgroup.type", "cgroup.subtree_control":
        box.write(f"/sys/fs/cgroup/{name}", "1\n")
    box.manifest()
    box.run("true", env={"BERTH_REQUIRE_APP_CGROUPS": 1}).refused("not cgroup v2")
    assert not box.path("/sys/fs/cgroup/berth").exists()


def test_the_compiled_policy_keeps_the_limits_without_the_manifest(box):
    box.manifest()
    assert "resources" not in box.run("--compile-policy", "-o", "-").ok().json()
    box.manifest(resources=ALL)
    box.run("--compile-policy").ok()
    box.path("/app/berth.yml").unlink()
    policy = json.loads(box.read("/app/.berth/capability-policy.json"))
    assert policy["resources"] == ALL
    result = box.sh("ulimit -p", "--user", UID).ok()
    assert result.out == "1024\n" and "watchdog" in result.err and "unknown key" not in result.err
    box.write("/app/.berth/capability-policy.json", json.dumps(policy | {"resources": {"cpu": 0}}))
    box.run("true").refused("resources.cpu", "above 0")
