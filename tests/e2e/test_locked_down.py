"""One uid, no capabilities and a read-only root; and images with next to nothing in them."""

import pytest

from harness import ABI, BINARY, MOCK_RANGE, SANITIZED, at_abi, attempt, attempt_unconfined
from harness.mocks import Origin

LOCKED = {"user": 1000, "read_only": True}


@pytest.mark.parametrize("abi", sorted({2, ABI}))
def test_one_app_runs_with_its_bus_and_broker_and_keeps_the_uid(box, abi):
    box.hosts("mock.test", "other.test")
    Origin(box.network.outside.bind(80))
    box.manifest("network:host:mock.test", MOCK_RANGE)
    script = """
        id -u; touch ~/own; ! touch /tmp/other
        curl -s mock.test; curl -so /dev/null -w '%{http_code}\\n' other.test
        agent-init --publish news '{}'
    """
    result = box.sh(script, env=at_abi(abi), **LOCKED).ok()
    assert result.out == "1000\nhello from mock.test\n403\n"
    assert "keep uid 1000" in result.err
    assert not result.events("app_uid_applied")[0]["dropped"]


def test_what_needs_a_second_uid_is_refused(box):
    box.manifest()
    for name in "ab":
        box.manifest(name=name, folder=f"/apps/{name}", runtime="python")
    apps = '[{"name":"a","workingDir":"/apps/a"},{"name":"b","workingDir":"/apps/b"}]'
    box.run(env={"BERTH_APPS": apps}, **LOCKED).refused("cannot be kept apart")
    box.run("--user", "1001", "true", **LOCKED).refused("needs root")
    box.run("--user", "1000", "true", **LOCKED).ok()


def test_root_without_capabilities_is_refused(box):
    box.manifest()
    bare = ("setpriv", "--bounding-set", "-all", "agent-init")
    box.plain(*bare, "true").refused("would stay uid 0", "--user 1000")
    assert box.plain(*bare, "--best-effort", "id", "-u").ok().out == "0\n"


def test_one_uid_leaves_file_modes_open_and_says_so(box):
    box.manifest()
    box.write("/opt/file", "", owner=1000)
    acts = {"write": "write('/opt/file')", "chmod": "os.chmod('/opt/file', 0o666)"}
    assert attempt(box, acts, user=1000) == {"write": "EACCES", "chmod": "ok"}
    assert attempt(box, acts) == {"write": "EACCES", "chmod": "EPERM"}
    assert set(attempt_unconfined(box, acts, user=1000).values()) == {"ok"}
    assert "modes and times" in box.run("--describe", user=1000).ok().out


@pytest.mark.parametrize("user", [0, 1000])
def test_files_mounted_as_a_config_map_are_read(box, user):
    box.manifest("filesystem:read:/app/config/greeting", folder="/map/..2026_01_01")
    box.write("/map/..2026_01_01/greeting", "hello\n")
    box.write("/map/..2026_01_01/secrets.env", "WHO=world\n")
    box.mkdir("/map", mode=0o777)
    box.link("/map/..data", "..2026_01_01")
    for name in ("berth.yml", "greeting", "secrets.env"):
        box.link(f"/map/{name}", f"..data/{name}")
    box.binds.append(f"{box.path('/map')}:/app/config:ro")
    env = {"BERTH_MANIFEST_PATH": "config/berth.yml", "BERTH_SECRETS_FILE": "config/secrets.env"}
    script = "cat /app/config/greeting; echo $WHO; head -1 $BERTH_MANIFEST_PATH"
    result = box.sh(script, env=env, user=user, read_only=bool(user))
    assert result.ok().out == "hello\nworld\nname: app\n"


@pytest.mark.skipif(SANITIZED, reason="the sanitized binary needs its libraries")
def test_an_image_of_two_programs_boots(box):
    box.write("/scratch/agent-init", BINARY.read_bytes(), mode=0o755)
    with open("/usr/bin/busybox", "rb") as busybox:
        box.write("/scratch/sh", busybox.read(), mode=0o755)
    box.manifest("filesystem:write:/workspace", "network:host:example.com", folder="/scratch")
    script = "echo x >/workspace/f && echo x >~/f && echo written; echo x >/tmp/f || echo refused"
    result = box.plain("chroot", "/scratch", "/agent-init", "/sh", "-c", script).ok()
    assert result.out == "written\nrefused\n"
    assert not result.events("service_exited")
