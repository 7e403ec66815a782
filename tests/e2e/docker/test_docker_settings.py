"""Containers with less in them: no root, no /etc, busybox alone, little memory, few pids."""

import json
import shutil

import pytest
import yaml
from engine import LOCKED_DOWN, ON_DOCKER, call, docker, folder_of

from harness import REPO
from harness.mocks import Origin, Reply

pytestmark = ON_DOCKER

BUSYBOX = shutil.which("busybox")


def test_a_locked_down_container_has_the_bus_the_broker_and_the_limits(engine, app, other):
    Origin(other.bind(80, "0.0.0.0"))
    flags = [*LOCKED_DOWN, "--tmpfs=/workspace"]
    running = engine.start("-i", *flags, app, "--allow", other.grant, network=other.beside)
    assert "result" in running.call("write_file", path="/workspace/a", text="hello")
    assert "[Errno 13]" in running.call("write_file", path="/tmp/a", text="hello")["error"]
    running.exec("touch", "/tmp/a").ok()
    running.call("publish", text="hello")
    assert running.call("receive")["result"] == {"text": "hello"}
    assert running.call("fetch", url="http://example.com/")["result"]["status"] == 200
    assert "403" in running.call("fetch", url="http://example.org/")["error"]

    running.ask("--status").ok()
    running.ask("--exec", "agent-init", "--status").refused("only the operator", code=1)
    assert "keep uid 1000" in running.finish().ok().err


def test_several_apps_are_refused_without_root(engine, app):
    apps = json.dumps([{"name": app, "workingDir": f"/apps/{app}"} for app in ("notes", "search")])
    flags = ["-e", f"BERTH_APPS={apps}", "-v", f"{REPO}/docker/two-apps:/apps:ro"]
    engine.run(*LOCKED_DOWN, *flags, app).refused("cannot be kept apart under one uid")


def test_root_with_no_capability_is_refused_and_told_the_way_out(engine, app):
    engine.run("--cap-drop=ALL", app).refused("--user 1000")


def test_root_needs_only_the_capabilities_that_the_manual_lists(engine, app):
    kept = [f"--cap-add={name}" for name in ("SETUID", "SETGID", "CHOWN", "KILL")]
    container = engine.detach("--cap-drop=ALL", *kept, app).wait_until_ready()
    assert "result" in container.rpc("example", "write_file", path="/workspace/a", text="hello")
    assert container.ask("--exec", "id", "-u").out == "10000\n"
    assert container.stop() == 143


def test_the_kubernetes_pod_is_restricted_and_its_settings_work(engine, app, tmp_path):
    pod = yaml.safe_load((REPO / "docker/kubernetes/pod.yml").read_text())["spec"]
    (spec,) = pod["containers"]
    security = pod["securityContext"] | spec["securityContext"]
    assert security["runAsNonRoot"] and security["runAsUser"] > 0
    assert security["allowPrivilegeEscalation"] is False
    assert security["capabilities"] == {"drop": ["ALL"]}
    assert security["seccompProfile"] == {"type": "RuntimeDefault"}
    assert all(set(volume) == {"name", "emptyDir"} for volume in pod["volumes"])

    flags = [f"--user={security['runAsUser']}:{security['runAsGroup']}", "--cap-drop=ALL"]
    flags += ["--security-opt=no-new-privileges"]
    flags += ["--read-only"] * security["readOnlyRootFilesystem"]
    flags += [f"--memory={spec['resources']['limits']['memory'].removesuffix('i')}"]
    # An emptyDir belongs to root, has no sticky bit, and outlives a restart.
    for mount in spec["volumeMounts"]:
        (folder := folder_of(tmp_path / mount["name"], 0)).chmod(0o777)
        flags += [f"--volume={folder}:{mount['mountPath']}"]
    container = engine.detach(*flags, app).wait_until_ready()
    docker("restart", container.name)
    container.wait_until_ready(times=2)
    container.exec(*spec["livenessProbe"]["exec"]["command"]).ok()
    assert "result" in container.rpc("example", "write_file", path="/workspace/a", text="hello")
    assert "[Errno 13]" in container.rpc("example", "write_file", path="/tmp/a", text="")["error"]
    assert "warning" not in container.logs()
    assert container.stop() == 143


@pytest.mark.parametrize("flags", [[], LOCKED_DOWN], ids=["root", "locked-down"])
def test_a_scratch_image_confines_a_static_program(engine, binary, other, flags):
    Origin(other.bind(80, "0.0.0.0"))
    script = """
        echo granted >/workspace/a && /busybox cat /workspace/a
        echo >/open/a || echo refused
        /busybox wget -qO- http://example.com/
    """
    mounts = [f"-v{BUSYBOX}:/busybox:ro", "--tmpfs=/workspace:mode=777", "--tmpfs=/open:mode=777"]
    grants = ["filesystem:write:/workspace", "network:host:example.com", other.grant]
    arguments = [*flags, *mounts, binary, *(f"--allow={grant}" for grant in grants)]
    result = engine.run(*arguments, "/busybox", "sh", "-c", script, network=other.beside).ok()
    assert result.out == "granted\nrefused\nhello from example.com\n"


def test_a_read_confined_app_runs_in_an_image_like_alpine(engine, binary, tmp_path):
    root = tmp_path / "root"
    for folder in ("bin", "etc", "srv", "tmp", "usr/local/bin"):
        (root / folder).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    shutil.copy(BUSYBOX, root / "bin")
    for applet in set(call(BUSYBOX, "--list").split()) - {"busybox"}:
        (root / "bin" / applet).symlink_to("/bin/busybox")
    (root / "etc/passwd").write_text("root:x:0:0:root:/root:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:root\n")
    (root / "srv/other").write_text("not granted\n")

    context = folder_of(tmp_path / "context", 0)
    (context / "berth.yml").write_text(
        "name: tiny\nversion: 1.0.0\n"
        "capabilities: [filesystem:read:/workspace, filesystem:write:/workspace]\n"
    )
    (context / "Dockerfile").write_text(
        f"FROM {engine.import_folder(root)}\n"
        f"COPY --from={binary} /usr/local/bin/agent-init /usr/local/bin/agent-init\n"
        "WORKDIR /app\nCOPY berth.yml .\nRUN agent-init --compile-policy\n"
        'ENTRYPOINT ["/usr/local/bin/agent-init"]\n'
    )
    image = engine.build(context)
    script = "whoami >/workspace/a; /bin/cat /workspace/a /srv/other"
    assert engine.run(image, "sh", "-c", script).refused("denied", code=1).out == "berth-tiny\n"
    assert engine.run("--user=10000", "--entrypoint=cat", image, "/srv/other").ok().out


def test_init_the_bus_and_the_broker_fit_in_16_mb(engine, app, other):
    Origin(other.bind(80, "0.0.0.0"), lambda _: Reply(bytes(1 << 20) for _ in range(64)))
    flags = ["--memory=16m", "--memory-swap=16m", f"-v{BUSYBOX}:/busybox:ro", "--no-healthcheck"]
    script = "cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes;"
    script += "/busybox wget -qO- http://example.com/ | wc -c"
    arguments = [*flags, app, "--allow", other.grant, "sh", "-c", script]
    running = engine.start(*arguments, network=other.beside)
    result = running.finish().ok()
    assert result.out.split() == [str(16 << 20), str(64 << 20)]
    assert not running.inspect()["State"]["OOMKilled"]


# A limit below runc's own needs would fail at random, so a higher one is used up instead.
USE_UP_THE_PIDS = """
import contextlib, os, sys, time
with contextlib.suppress(BlockingIOError):
    for _ in range(100):
        os.fork() or time.sleep(600)
print("pids are used up", flush=True)
os.execvp(sys.argv[1], sys.argv[1:])
"""
FEW_PIDS = ["--pids-limit=30", "--no-healthcheck"]


def test_with_no_pid_left_the_boot_is_refused(engine, app):
    command = ["-c", USE_UP_THE_PIDS, "agent-init", "echo", "the app ran"]
    result = engine.run(*FEW_PIDS, "--entrypoint=python3", app, *command)
    assert "the app ran" not in result.refused("cannot start the app's", "--pids-limit").out


def test_an_app_that_uses_up_the_pids_leaves_init_working(engine, app):
    running = engine.start(*FEW_PIDS, app, "python3", "-c", USE_UP_THE_PIDS, "sleep", "600")
    assert running.wait_for("pids are used up").stop() == 143
