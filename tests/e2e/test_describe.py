"""--describe: a boundary in sentences, and as JSON."""

import json
import re

import pytest

from harness import ABI, at_abi, attempt, needs_abi

CAPABILITIES = {
    "filesystem:write:/workspace": "kernel",
    "filesystem:read:/workspace": "kernel",
    "network:host:example.com": "broker",
    "network:private:10.0.0.0/8": "broker",
    "github:read:repos": "broker",
    "network:localhost:*": "kernel",
    "network:bind:9000": "kernel",
    "app:invoke:notes": "kernel",
    "calendar:read:work": "recorded",
}


def tiers(described):
    return {each["capability"]: each["tier"] for each in described["capabilities"]}


def listed(text, lead):
    """The paths of the sentence that has these words."""
    return re.findall(r"/[\w/.-]*\w", re.search(rf"{lead} (.*)", text)[1])


@needs_abi(9)
def test_the_sentences(box):
    box.write("/etc/secret", "x")
    sandbox = {
        "hide": ["/etc/secret"],
        "exec": ["sh"],
        "subprocess": False,
        "ttl": "30m",
        "credentials": {"KEY": ["example.com"]},
        "rules": [{"effect": "deny", "request": "DELETE example.com/*", "message": "keep it"}],
    }
    granted = ["filesystem:write:/workspace", "filesystem:write:/workspace/in"]
    granted += ["network:host:example.com", "network:bind:9000", "network:bind:10000"]
    box.manifest(*granted, sandbox=sandbox, resources={"pids": 50, "memory_mb": 64, "cpu": 1})
    assert box.run("--describe").ok().out.splitlines() == [
        'You are running in a sandbox, as the app "app" (uid 10000, in /app).',
        "You may write only to /dev/null, /dev/shm, /dev/tty, /run/berth/app, /tmp/app and"
        " /workspace, where file permissions allow.",
        "You may read any file that its permissions allow, except the contents of /etc/secret."
        " What others add later beside a hidden path, or above it, may be unreadable too.",
        "You can look up and reach only the hosts below, over TCP, directly or through the proxy in"
        " $HTTPS_PROXY. You may reach example.com (ports 80 and 443, unless one is given). You may"
        " listen on TCP ports 9000 and 10000.",
        "You may start only sh, with any interpreter needed; this is a guard rail, since the loader"
        " can run any readable file. You may start threads, but no new processes. The app is"
        " stopped 30m after it starts.",
        "Keep your processes under 64 MiB of memory together. Only a watchdog holds that: it kills"
        " the largest process soon after the limit is passed, and does not count files in memory."
        " At most 50 processes and threads can run at once. That counts all of uid 10000, in other"
        " containers on this host too.",
        "$KEY holds a stand-in, which works only in HTTPS request headers to example.com.",
        'These rules apply too, and the last match wins: deny request "DELETE example.com/*"'
        " (keep it).",
        "Not enforced here: the limit on CPU is left to the container.",
    ]


@pytest.mark.parametrize("abi", sorted({0, 2, 4, max(ABI, 4)}))
def test_a_limit_is_stated_as_fact_exactly_where_the_kernel_holds_it(box, abi):
    sandbox = {"exec": ["python3", "agent-init"], "hide": ["/etc/secret"]}
    box.manifest("filesystem:read:/app", "network:connect:5432", sandbox=sandbox)
    box.write("/data/file", "x", mode=0o666)
    box.write("/etc/secret", "x")
    box.network.outside.bind(22)
    claims = {
        "You may write only": "write('/data/file')",
        "You may read only": "read('/data/file')",
        "except the contents of /etc/secret": "read('/etc/secret')",
        "You may start only": "run('true')",
        "You may connect only to TCP port 5432": f"tcp('{box.network.OUTSIDE}', 22)",
    }
    outcomes = attempt(box, claims, "--best-effort", env=at_abi(abi))
    text = box.run("--best-effort", "--", "agent-init", "--describe", env=at_abi(abi)).ok().out
    assert {claim: claim in text for claim in claims} == {
        claim: outcome == "EACCES" for claim, outcome in outcomes.items()
    }
    assert set(outcomes.values()) <= {"ok", "EACCES"}
    assert ("UDP can go to any port" in text) == (abi < 10)
    assert "listen() without bind() opens a port" in text


def test_every_folder_that_it_calls_writable_is_and_no_other(box):
    box.manifest("filesystem:write:/workspace/made")
    box.mkdir("/data", mode=0o777)
    paths = listed(box.run("--describe").ok().out, "write only to")
    folders = [path for path in paths if path not in ("/dev/null", "/dev/tty")]
    outcomes = attempt(box, {path: f"write('{path}/new')" for path in [*folders, "/data", "/tmp"]})
    assert [path for path, outcome in outcomes.items() if outcome == "ok"] == folders
    assert "/workspace/made" in folders


def test_before_beside_and_inside_agree_and_include_the_operators_flags(box):
    box.manifest("network:host:example.com")
    box.write("/etc/secret", "x")
    flags = ["--allow", "filesystem:write:/data", "--hide", "/etc/secret", "--user", "1234"]
    before = box.run(*flags, "--describe").ok().out
    assert all(word in before for word in ("/data", "/etc/secret", "uid 1234"))
    app = box.idle(*flags)
    box.manifest("network:connect:*")
    assert app.ask("--describe").ok().out == before
    assert app.ask("--exec", "--", "agent-init", "--describe").ok().out == before
    app.ask("--describe", user=4321).refused("does not answer this process", code=1)


def test_each_of_several_apps_is_described_with_only_the_calls_that_work(box):
    box.manifest("app:invoke:two", "app:invoke:absent", name="one", folder="/one", runtime="node")
    box.manifest(name="two", folder="/two", runtime="node")
    box.write("/usr/local/bin/node", "#!/bin/sh\necho $BERTH_APP_NAME is up\nexec cat", mode=0o755)
    apps = [{"name": name, "workingDir": f"/{name}"} for name in ("one", "two")]
    init = box.start(env={"BERTH_APPS": json.dumps(apps)}).wait_for("two is up")
    assert "You may call the exports of two." in init.ask("--describe").ok().out
    assert '"two" (uid 10001, in /two)' in init.ask("--describe", "--app", "two").ok().out
    init.ask("--why", "app:invoke:two").ok()
    assert init.ask("--why", "app:invoke:one", "--app", "two").code == 1


def test_containment(box):
    box.write("/home/me/.ssh/key", "x", owner=1000)
    box.mkdir("/app", owner=1000)
    flags, me = ["--containment", "workspace-write"], {"user": 1000, "env": {"HOME": "/home/me"}}
    outside = box.run(*flags, "--describe", **me).ok().out
    inside = box.run(*flags, "--", "agent-init", "--describe", **me).ok().out
    for text in (outside, inside):
        assert "under workspace-write containment (uid 1000, in /app)" in text
        assert "/app" in listed(text, "write only to")
        assert "/home/me/.ssh" in listed(text, "except the contents of")
        assert "You cannot connect to other machines." in text
    assert "not confined" in box.run("--containment", "danger-full-access", "--describe").ok().out


def test_json_gives_tiers_extensions_and_what_was_added(box):
    box.manifest(*CAPABILITIES)
    described = box.run("--describe", "--json").ok().json()
    assert tiers(described) == CAPABILITIES
    assert [each["capability"] for each in described["capabilities"] if each["extension"]] == [
        "network:private:10.0.0.0/8",
        "network:localhost:*",
    ]
    assert [each["line"] for each in described["capabilities"]] == list(range(4, 13))
    implicit = {each["capability"] for each in described["implicit"]}
    assert {"filesystem:write:/dev/shm", "network:connect:8090"} <= implicit
    assert described["description"] + "\n" == box.run("--describe").out


@pytest.mark.parametrize(
    ("abi", "write", "port"),
    [(0, "unenforced", "unenforced"), (2, "kernel", "unenforced"), (4, "kernel", "kernel")],
)
def test_tiers_follow_the_kernel_and_a_direct_port_unseats_the_broker(box, abi, write, port):
    box.manifest("filesystem:write:/workspace", "network:connect:5432", "network:host:example.com")
    described = box.run("--describe", "--json", env=at_abi(abi)).ok().json()
    assert list(tiers(described).values()) == [write, port, "unenforced"]
    assert ("would refuse to run this" in described["description"]) == (abi < 4)
    assert "can be bypassed by connecting directly" in described["description"]


def test_a_shown_store_is_described_as_readable_and_a_private_place_as_writable(box):
    box.write("/root/.aws/config", "")
    flags = ("--describe", "--json", "--containment", "read-only", "--show", "/root/.aws")
    described = box.run(*flags, env={"HOME": "/root"}, privileged=True).ok().json()
    shown = [each["capability"] for each in described["implicit"] if each["reason"] == "--show"]
    assert shown == ["filesystem:read:/root/.aws"]
    assert "/dev/shm" in described["description"]
