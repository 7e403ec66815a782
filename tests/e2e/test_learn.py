"""--learn: from one trusted run to the smallest manifest that allows it."""

import json
import re
import shlex
import shutil

import pytest

from harness import REPO, attempt, needs_abi
from harness.mocks import Authority, GitServer, Origin, package_index

PRIVATE = "network:private:198.18.0.1/32"


def learn(box, *command, flags=(), **options):
    """Leaves the manifest in /app, and /workspace empty. Returns its capabilities and flags."""
    box.mkdir("/workspace", owner=10000)
    result = box.run("--learn", *flags, "--", *command, **options).ok()
    assert "unconfined" in result.err
    shutil.rmtree(box.path("/workspace"))
    box.write("/app/berth.yml", result.out.encode())
    flags = shlex.split(" ".join(re.findall(r"^#   (--allow .*)", result.out, re.MULTILINE)))
    checked = box.run("--check-policy", "--strict", *flags).ok()
    assert checked.out == "ok: berth.yml\n"
    return re.findall(r'^  - "?(\w+:\w+:.*?)"?$', result.out, re.MULTILINE), flags


def assert_the_rest_is_refused(box):
    box.mkdir("/context", mode=0o777)
    script = "touch /context/new || curl -s -o /dev/null -w %{http_code} other.example.com"
    assert box.sh(script).out == "403"
    assert box.plain("sh", "-c", "touch /context/new && curl -f other.example.com").ok()


def test_a_git_clone(box, tmp_path):
    authority = Authority(tmp_path)
    box.hosts("git.example.com", "other.example.com")
    box.env["GIT_SSL_CAINFO"] = box.write("/etc/ca.pem", authority.certificate.read_bytes())
    Origin(box.network.outside.bind(80))
    tls = authority.server("git.example.com")
    Origin(box.network.outside.bind(443), GitServer(tmp_path), tls=tls)
    command = ["git", "clone", "https://git.example.com/repo.git", "/workspace/repo"]
    assert learn(box, *command) == (
        ["filesystem:write:/workspace", "network:host:git.example.com", PRIVATE],
        [],
    )
    box.run("--", *command).ok()
    assert box.read("/workspace/repo/README") == "hello\n"
    assert_the_rest_is_refused(box)


@pytest.mark.slow
def test_a_pip_install(box):
    box.use_venv("sdk-0.2.1")
    box.hosts("index.example.com", "other.example.com")
    Origin(box.network.outside.bind(80))
    Origin(box.network.outside.bind(8080), package_index)
    command = ["python3", "-m", "pip", "install", "--target", "/workspace/lib", "tiny"]
    command += ["--index-url", "http://index.example.com:8080/simple"]
    command += ["--trusted-host", "index.example.com", "--disable-pip-version-check"]
    assert learn(box, *command, env={"HOME": "/root"}) == (
        ["filesystem:write:/workspace", "network:host:index.example.com:8080", PRIVATE],
        [],
    )
    box.run("--", *command).ok()
    assert "42" in box.read("/workspace/lib/tiny.py")
    assert_the_rest_is_refused(box)


def test_the_example_app(box):
    box.use_venv("sdk-0.2.1")
    shutil.copytree(REPO / "docker/example", box.path("/app"), dirs_exist_ok=True)
    ungranted = re.sub(r"capabilities:\n(  - .*\n)+", "", box.read("/app/berth.yml"))
    box.write("/app/berth.yml", ungranted)
    box.hosts("example.com", "other.example.com")
    Origin(box.network.outside.bind(80))
    calls = {
        "write_file": {"path": "/workspace/note", "text": "hi"},
        "publish": {"text": "hi"},
        "receive": {},
        "fetch": {"url": "http://example.com/"},
    }
    lines = "".join(json.dumps({"id": k, "export": k, "input": v}) + "\n" for k, v in calls.items())
    assert learn(box, "python3", "-m", "berth_sdk.runtime", input=lines) == (
        ["filesystem:write:/workspace", "network:host:example.com", PRIVATE],
        [],
    )
    replies = [json.loads(line) for line in box.run(input=lines).ok().out.splitlines()]
    assert [reply["id"] for reply in replies if "error" not in reply] == list(calls)
    assert_the_rest_is_refused(box)


def test_folders_stand_for_their_files_and_other_paths_become_flags(box):
    box.mkdir("/workspace/out", owner=10000)
    box.mkdir("/srv/it's", owner=10000)
    script = """
        mkdir -p /workspace/out/a/b /made "$HOME/.cache/tool" "$TMPDIR/work"
        for i in $(seq 100); do : >/workspace/out/a/b/$i; done
        touch "/srv/it's/log" /made/file "$HOME/.toolrc" /dev/shm/segment
        echo done >/dev/null
    """
    assert learn(box, "sh", "-ec", script, env={"HOME": "/root"}) == (
        ["filesystem:write:/workspace/out"],
        flags := ["--allow", "filesystem:write:/made", "--allow", "filesystem:write:/srv/it's"],
    )
    shutil.rmtree(box.path("/made"))
    box.path("/srv/it's/log").unlink()
    box.sh(script, *flags).ok()


@pytest.mark.parametrize("below", ["node_modules", "node_modules/pkg", "a*b/c"])
def test_a_folder_that_no_grant_may_name_gives_way_to_its_parent(box, below):
    parent = "/workspace/node_modules.bak"
    for folder in (parent, f"{parent}/{below.split('/')[0]}", f"{parent}/{below}"):
        box.mkdir(folder, owner=10000)
    assert learn(box, "touch", f"{parent}/{below}/file") == ([f"filesystem:write:{parent}"], [])


def test_stdout_is_only_the_manifest_and_the_status_is_the_commands(box):
    result = box.run("--learn", "--", "sh", "-c", "echo chatter; exit 3", user=1000)
    result.refused("chatter\n", "may need more than this", code=3)
    assert result.out.splitlines()[1:] == ["name: app", "version: 0.1.0", "capabilities: []"]


def test_what_a_run_cannot_show_is_kept(box):
    kept = [
        "app:invoke:notes",
        "browser:navigate:example.com",
        "filesystem:read:/context",
        "github:read:repos",
    ]
    box.manifest(*kept, "network:connect:*", description="yes: «no»", sandbox={"ttl": "5m"})
    capabilities, _ = learn(box, "touch", "/workspace/new")
    assert capabilities == sorted(
        [*kept, *(f"filesystem:{a}:/workspace" for a in ("read", "write"))]
    )
    assert 'description: "yes: «no»"\nsandbox:\n  ttl: "5m"\n' in box.read("/app/berth.yml")


def test_a_client_that_uses_no_proxy_is_given_its_host(box):
    box.hosts("db.example.com")
    Origin(box.network.outside.bind(8080))
    command = ["curl", "-sf", "--noproxy", "*", "db.example.com:8080"]
    assert learn(box, *command) == (["network:host:db.example.com:8080", PRIVATE], [])
    box.run("--", *command).ok()


@needs_abi(4)
def test_with_only_the_proxy_such_a_client_is_given_its_port(box):
    Origin(box.network.outside.bind(8080))
    box.network.outside.bind(22)
    command = ["curl", "-sf", "--noproxy", "*", f"{box.network.OUTSIDE}:8080"]
    assert learn(box, *command, flags=["--proxy-only"]) == (["network:connect:8080"], [])
    box.run("--", *command).ok()
    assert attempt(box, {"other": f"tcp('{box.network.OUTSIDE}', 22)"}) == {"other": "EACCES"}


@pytest.mark.parametrize(
    ("address", "learned"),
    [("127.0.0.1", []), ("0.0.0.0", ["network:bind:9000"])],
)
def test_a_server_is_opened_to_other_machines_only_if_it_listened_for_them(box, address, learned):
    code = f"""if True:
        import socket, subprocess
        server = socket.create_server(({address!r}, 9000))
        client = subprocess.Popen(["curl", "-s", "127.0.0.1:9000"])
        server.settimeout(30)
        server.accept()[0].close()
        client.wait()
    """
    assert learn(box, "python3", "-c", code) == ([*learned, "network:localhost:*"], [])
    box.python(code).ok()


def test_a_port_is_learned_whoever_listens_on_it_and_whenever(box):
    code = """if True:
        import os, socket
        first, second = socket.socket(), socket.socket()
        first.bind(("", 9000)), second.bind(("", 9001))
        if os.fork():
            assert os.wait()[1] == 0
        else:
            first.listen(), second.listen()
    """
    assert learn(box, "python3", "-c", code) == (["network:bind:9000", "network:bind:9001"], [])
    box.python(code).ok()


def test_terminals_sockets_and_datagrams(box):
    code = """if True:
        import os, socket
        os.openpty()
        socket.socket(socket.AF_UNIX).bind("/workspace/socket")
        socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", 123))
    """
    learned = ["filesystem:write:/workspace", "network:connect:*", "terminal:attach:*"]
    assert learn(box, "python3", "-c", code) == (learned, [])
    box.python(code).ok()
