"""--containment with --manifest, and the folder of --exec."""

import pytest

from harness import MOCK_RANGE
from harness.broker import API, GRANT
from harness.mocks import echo
from harness.tools import PROJECT, WRITE, Laptop

KEY = "sk-proj-RealValue0123456789_abcdefghij"
MANIFEST = ("--manifest", "/app/berth.yml")


@pytest.fixture
def laptop(box):
    return Laptop(box)


def test_a_command_calls_with_a_key_that_it_never_sees(laptop, lab):
    origin = lab.tls_origin(echo)
    rules = [{"effect": "deny", "request": f"DELETE {API}/*"}]
    laptop.box.manifest(
        GRANT, MOCK_RANGE, sandbox={"credentials": {"API_KEY": [API]}, "rules": rules}
    )
    script = f"""
        env; cat /proc/*/environ /proc/*/cmdline 2>/dev/null | tr '\\0' ' '
        curl -fsS -H "Authorization: Bearer $API_KEY" https://{API}/
        ! curl -fs -X DELETE https://{API}/
    """
    env = {"API_KEY": KEY, "COPY": f"a {KEY}", "OTHER_TOKEN": "dropped"}
    result = laptop.contained(script, *MANIFEST, "--env", "API_KEY", env=env).ok()
    assert [request.headers["Authorization"] for request in origin.requests] == [f"Bearer {KEY}"]
    assert "API_KEY=sk-proj-" in result.out and "OTHER_TOKEN" not in result.out
    assert KEY not in result.out + result.err
    laptop.contained("true", *MANIFEST).refused("API_KEY, which has no value")


def test_its_grants_and_restrictions_join_the_modes(laptop):
    box = laptop.box
    box.mkdir("/workspace", owner=1000)
    box.manifest("filesystem:write:/workspace", sandbox={"protect": ["env"]})
    laptop.write(".env", "secret")
    script = "touch new /workspace/new; ! cat .env 2>/dev/null && ! mkdir /tmp/app 2>/dev/null"
    assert laptop.contained(script, *MANIFEST).ok().out == ""
    assert not box.path("/tmp/app").exists()
    assert laptop.contained("cat .env; touch /workspace/other").refused(code=1).out == "secret"
    why = ("agent-init", *WRITE, "--why", "filesystem:write:/workspace/new")
    assert (laptop.run(*why, *MANIFEST).code, laptop.run(*why).code) == (0, 1)


def test_its_ttl_and_command_rules_bind(laptop):
    rules = [{"effect": effect, "exec_command": f"echo {effect}*"} for effect in ("deny", "ask")]
    laptop.box.manifest(sandbox={"ttl": "1s", "rules": rules})
    contained = ("agent-init", *WRITE, *MANIFEST)
    for word in ("deny", "ask"):
        assert laptop.run(*contained, "echo", word).refused("exec_command").out == ""
    laptop.run(*contained, "sleep", "600").refused("sandbox.ttl", code=124)


def test_what_would_not_hold_is_said(laptop):
    box = laptop.box
    laptop.contained("true", *MANIFEST).refused("/app/berth.yml")
    box.manifest("filesystem:read:/workspace")
    assert "does not confine reads" in laptop.contained("true", *MANIFEST).ok().err
    box.run("--containment", "danger-full-access", *MANIFEST, "true").refused("cannot enforce")
    box.manifest(folder=PROJECT)
    assert "could replace" in laptop.contained("true", "--manifest", "berth.yml").ok().err
    assert laptop.contained("true", "--manifest", "berth.yml", "--protect", "tools").ok().err == ""


def test_exec_runs_in_the_folder_that_is_named_with_the_apps_rights(box):
    box.manifest()
    box.mkdir("/app/below")
    box.mkdir("/shut", mode=0o700)
    box.write("/app/below/program", "#!/bin/sh\necho $PWD; /bin/pwd", mode=0o755)
    running = box.idle()
    for folder in ("below", "/app/below"):
        assert running.ask("--exec", "--cwd", folder, "./program").ok().out == "/app/below\n" * 2
    running.ask("--exec", "--cwd", "/shut", "true").refused("cannot enter /shut")
    running.ask("--exec", "--cwd", "/gone", "true").refused("cannot enter /gone: No such")


def test_the_audit_log_has_its_folder_and_its_variables_but_not_their_values(box):
    box.manifest()
    running = box.idle()
    running.ask("--exec", "--cwd=/tmp", "--env=A=s3cret", "--env=B=", "echo", "a", "").ok()
    running.ask("--exec", "--env=A=s3cret", "true").ok()
    running.ask("--exec", "true").ok()
    result = running.stop()
    recorded = [
        (each["command"], each.get("cwd"), each.get("env"))
        for each in result.events("exec_requested")
    ]
    assert recorded == [
        ("echo a ", "/tmp", ["A", "B"]),
        ("true", None, ["A"]),
        ("true", None, None),
    ]
    assert "s3cret" not in result.err


def test_a_refusal_names_the_manifest_that_was_given(laptop):
    laptop.box.write("/app/tool.yml", laptop.box.read(laptop.box.manifest(GRANT)))
    result = laptop.contained("curl -s http://other.test/", "--manifest", "/app/tool.yml")
    assert "add network:host:other.test to capabilities in tool.yml," in result.out


@pytest.mark.parametrize("scope", ["/tmp/app", "/tmp/app/*"])
def test_a_boots_own_folder_is_writable_only_if_the_manifest_grants_it(laptop, scope):
    laptop.box.mkdir("/tmp/app", owner=1000)
    laptop.box.manifest()
    assert laptop.contained("echo >/tmp/app/file", *MANIFEST).code == 2
    laptop.box.manifest(f"filesystem:write:{scope}")
    laptop.contained("echo >/tmp/app/file", *MANIFEST).ok()
