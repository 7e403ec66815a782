"""resources.pids is enforced for each app; the other keys are reported as not enforced."""

import os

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


def test_the_other_keys_are_reported_with_dockers_flags(box):
    box.manifest(resources={"cpu": 0.5, "memory_mb": 256, "gpu": 1, "pids": 4000})
    log = box.run("true").ok().err
    assert "not enforced by agent-init: resources.cpu resources.memory_mb resources.gpu\n" in log
    assert "docker run --cpus 0.5 --memory 256m --gpus 1\n" in log
