"""--berth, on stand-ins with the layout of Berth's images, and Berth's other variables."""

import json
import os

from harness import attempt
from harness.apps import shell_app
from harness.terminal import Terminal

POLICY = "/app/.berth/capability-policy.json"
WORKSPACE = "filesystem:write:/workspace"


def test_each_boot_compiles_the_manifest_anew(box):
    box.manifest()
    box.run("--compile-policy").ok()
    box.manifest(WORKSPACE)
    box.run("true").refused()
    result = box.sh("echo $BERTH_CAPABILITY_POLICY", "--berth", "--allow=filesystem:write:/srv")
    assert result.ok().out == f"{POLICY}\n"
    assert f"[berth:capability-policy] wrote {POLICY}: writePaths=/dev/null, " in result.err
    assert "/workspace" in json.loads(box.read(POLICY))["writePaths"]
    assert "/srv" not in box.read(POLICY) and "warning" not in result.err


def test_the_policy_is_not_written_through_a_link(box):
    box.manifest()
    box.mkdir("/etc/precious")
    box.link("/app/.berth", "/etc/precious", owner=10000)
    assert f"cannot write {POLICY}" in box.run("--berth", "true").ok().err
    assert list(box.path("/etc/precious").iterdir()) == []


def test_reads_are_confined_and_a_write_grant_gives_read(box):
    box.manifest(WORKSPACE)
    box.write("/opt/other", "")
    acts = {"own": "write('/workspace/a'), read('/workspace/a')", "other": "read('/opt/other')"}
    assert attempt(box, acts, "--berth") == {"own": "ok", "other": "EACCES"}
    assert box.run("--berth", "--why", "filesystem:read:/opt/other").code == 1
    box.path(POLICY).unlink()
    assert attempt(box, acts) == {"own": "ok", "other": "ok"}


def test_the_targets_of_pnpms_links_are_readable_unless_the_app_could_make_them(box):
    sdk, store = "/workspace/packages/sdk", "/workspace/node_modules/.pnpm"
    files = [f"{sdk}/package.json", f"{store}/zod@3/node_modules/zod/package.json"]
    for file in [*files, "/workspace/packages/other/package.json"]:
        box.write(file, "{}")
    box.link("/app/node_modules/@berth/sdk", sdk, owner=1000)
    box.link(f"{sdk}/node_modules/zod", f"{store}/zod@3/node_modules/zod", owner=1000)
    acts = [f"read('{file}')" for file in [*files, "/workspace/packages/other/package.json"]]
    box.manifest("filesystem:read:/context")
    assert set(attempt(box, acts).values()) == {"EACCES"}
    assert list(attempt(box, acts, "--berth").values()) == ["ok", "ok", "EACCES"]
    box.manifest("filesystem:write:/app")
    box.mkdir("/app/node_modules/@berth", owner=10000)
    assert set(attempt(box, acts, "--berth").values()) == {"EACCES"}


def test_nothing_follows_the_apps_last_line(box):
    box.manifest("network:host:example.com")
    flags = ("--audit-log", "/var/log/audit")
    assert not box.sh("echo last >&2", *flags).ok().err.endswith("last\n")
    assert box.sh("echo last >&2", *flags, "--berth").ok().err.endswith("\nlast\n")
    assert box.read("/var/log/audit").count("boot_ended") == 2


def test_on_a_terminal_too_with_a_daemon_and_another_app_to_stop(box):
    daemon = {"name": "idle", "command": ["sleep", "600"]}
    box.write("/etc/agent-init/services.yml", json.dumps({"services": [daemon]}))
    shell_app(box, "one", "until [ -e /dev/shm/up ]; do sleep 0.05; done; echo last")
    shell_app(box, "two", "touch /dev/shm/up; exec sleep 600", "network:host:example.com")
    terminal = Terminal()
    box.start_plain(*Terminal.CLAIM, "agent-init", "--berth", **terminal.stdio).wait().ok()
    os.write(terminal.device, b"the end")
    terminal.expect("the end").close()
    assert terminal.screen.endswith("\nlast\r\nthe end")


def test_it_prints_the_lines_that_berths_tools_parse(box):
    shell_app(box, "one", "true", "network:host:example.com", "browser:navigate:*.test:8443")
    shell_app(box, "two", "sleep 600")
    lines = box.run("--berth").ok().err.splitlines()
    patterns = "(browser:navigate:*/network:host:*): example.com:80|443, *.test:8443"
    assert "[berth:entrypoint] multi-app mode: one two " in lines
    assert f"[egress-broker] allowed host patterns {patterns}" in lines
    assert box.path("/app/apps/two/.berth/capability-policy.json").exists()


def test_any_of_several_variables_turns_a_daemon_off(box):
    box.manifest()
    entry = {"name": "fs", "command": ["false"], "ready": {"file": "/never"}, "restart": "never"}
    services = {"services": [entry | {"unless": ["EXTERNAL=1", "BERTH_NO_SEMANTIC_FS=1"]}]}
    box.write("/etc/agent-init/services.yml", json.dumps(services))
    for name in ("EXTERNAL", "BERTH_NO_SEMANTIC_FS"):
        assert '"fs"' not in box.run("true", env={name: 1}).ok().err
    assert "fs" in box.run("true").refused().err


def test_a_variable_that_is_not_honoured_gets_a_warning(box):
    box.manifest()
    err = box.run("true", env={"BERTH_GRANTS_SERVER_URL": "http://grants.test"}).ok().err
    assert "BERTH_GRANTS_SERVER_URL is set, but has no effect" in err and "--allow" in err
