"""--containment, as an ordinary user."""

import socket

import pytest

from harness import (
    ABI,
    MOCK_RANGE,
    at_abi,
    attempt,
    attempt_unconfined,
    attempts_command,
    needs_abi,
    skip_if_sanitized,
    tool,
)

STORES = [
    ".ssh/id",
    ".aws/credentials",
    ".gnupg/key",
    ".kube/config",
    ".docker/config.json",
    ".config/gh/hosts.yml",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".git-credentials",
]
LEVELS = sorted({2, ABI})
WRITE, READ = ("--containment", "workspace-write"), ("--containment", "read-only")


@pytest.fixture
def user(box):
    """The options that run a command as this user, in ~/project."""
    for folder in ("", "/project", "/other", "/.config", "/.docker"):
        box.mkdir(f"/home/u{folder}", owner=1000)
    for name in [*STORES, ".gitconfig", ".config/other", "project/file"]:
        box.write(f"/home/u/{name}", "contents", owner=1000)
    box.env["HOME"] = "/home/u"
    return {"user": 1000, "cwd": "/home/u/project"}


@pytest.mark.parametrize("abi", LEVELS)
def test_each_mode_writes_where_it_says(box, user, abi):
    acts = {
        "here": "write('new')",
        "temp": "write(os.environ.get('TMPDIR', '/tmp') + '/new'), write('/dev/null')",
        "home": "write('../other/new')",
        "tmp": "write('/tmp/new')",
        "read": "read('file'), read('../.gitconfig'), read('../.config/other'), read('/etc/hosts')",
        "network": "socket()",
    }

    def allowed(*flags):
        results = attempt(box, acts, *flags, env=at_abi(abi), **user)
        assert set(results.values()) <= {"ok", "EACCES"}
        return {name for name in acts if results[name] == "ok"}

    assert allowed(*READ) == {"temp", "read"}
    assert allowed(*WRITE) == {"here", "temp", "read"}
    assert allowed(*READ, "--allow", "filesystem:write:/home/u/other") == {"home", "temp", "read"}
    assert allowed("--containment", "danger-full-access") == set(acts)


@pytest.mark.parametrize("abi", LEVELS)
@pytest.mark.parametrize("mode", [READ, WRITE], ids=["read-only", "workspace-write"])
def test_the_usual_credential_stores_are_hidden(box, user, abi, mode):
    box.link("/home/u/project/way", "../.ssh", owner=1000)
    acts = [f"read('/home/u/{name}')" for name in STORES]
    acts += ["read('way/id')", "os.link('../.netrc', os.environ.get('TMPDIR', '/tmp') + '/n')"]
    assert set(attempt(box, acts, *mode, env=at_abi(abi), **user).values()) <= {"EACCES", "EXDEV"}
    assert set(attempt_unconfined(box, acts, **user).values()) == {"ok"}


def test_a_store_kept_by_a_dotfile_manager_is_hidden_where_it_really_is(box, user):
    box.write("/home/u/dotfiles/key", "contents", owner=1000)
    box.write("/home/u/dotfiles/vimrc", "contents", owner=1000)
    box.link("/home/u/.ssh/linked", "../dotfiles/key", owner=1000)
    box.write("/home/u/dotfiles/more/key", "contents", owner=1000)
    box.link("/home/u/.ssh/more", "../dotfiles/more", owner=1000)
    box.link("/home/u/.ssh/loop", ".", owner=1000)
    acts = [f"read('../dotfiles/{name}')" for name in ("key", "more/key", "vimrc")]
    assert attempt(box, acts, *WRITE, **user) == dict(
        zip(acts, ["EACCES", "EACCES", "ok"], strict=True)
    )


def test_one_run_cannot_shut_a_folder_to_unhide_what_a_link_leads_to(box, user):
    box.write("/home/u/other/key", "contents", owner=1000)
    box.link("/home/u/.aws/linked", "../other/key", owner=1000)
    box.sh("chmod 0 ~/other", *READ, **user).ok()
    result = box.sh("chmod 700 ~/other; cat ~/other/key", *READ, **user)
    assert result.out == ""
    result.refused("chmod u+rx /home/u/other\n")


def test_one_run_cannot_shut_a_folder_to_unhide_another_mount_of_a_store(box, user):
    box.binds.append(f"{box.path('/home/u/.ssh')}:/home/u/other/again")
    box.sh("! cat ~/other/again/id; chmod 0 ~/other", *READ, **user).ok()
    result = box.sh("chmod 700 ~/other; cat ~/other/again/id", *READ, **user)
    assert result.refused("chmod u+rx /home/u/other\n").out == ""


def test_hard_links_that_stay_inside_a_store_are_no_obstacle(box, user):
    """GnuPG holds its locks this way, for as long as keyboxd runs."""
    box.path("/home/u/.gnupg/key.lock").hardlink_to(box.path("/home/u/.gnupg/key"))
    acts = ["read('../.gnupg/key')", "read('../.gnupg/key.lock')"]
    assert set(attempt(box, acts, *READ, **user).values()) == {"EACCES"}
    box.path("/home/u/other/twin").hardlink_to(box.path("/home/u/.gnupg/key"))
    assert "another hard link" in box.run(*READ, "true", **user).ok().err


def test_a_stores_links_to_caches_sockets_and_nothing_are_no_obstacle(box, user):
    box.write("/tmp/cache/entry", "contents", owner=1000)
    box.mkdir("/root", mode=0o700)
    for name, target in enumerate(["/tmp/cache", "/dev/null", "/gone", "/root/x", "gone", "5"]):
        box.link(f"/home/u/.kube/{name}", target, owner=1000)
    acts = {
        "cache": "read('/tmp/cache/entry')",
        "work": "write('new'), read('new'), read('/dev/null')",
        "temp": "p = os.environ['TMPDIR'] + '/new'; write(p), read(p)",
    }
    assert attempt(box, acts, *WRITE, **user) == {"cache": "EACCES", "work": "ok", "temp": "ok"}


@pytest.mark.parametrize("home", [None, "", "/", "/gone", "/dev/null", "/root", "/tmp", "/tmp/way"])
def test_it_works_whatever_home_is(box, user, home):
    box.write("/etc/passwd", "u:x:1000:1000::/home/u:/bin/sh\n")
    box.mkdir("/root", mode=0o700)
    box.link("/tmp/way", "/home/u", owner=1000)
    del box.env["HOME"]
    script = 'echo a >new; cp new "$TMPDIR"; cat "$TMPDIR/new"; ! cat ../.netrc'
    env = {} if home is None else {"HOME": home}
    assert box.sh(script, *WRITE, env=env, **user).ok().out == "a\n"


def test_home_itself_is_refused_as_a_workspace(box, user):
    box.run(*WRITE, "true", user=1000, cwd="/home/u").refused(
        "/home/u/.ssh", "run from a subfolder"
    )
    box.run(*WRITE, "true", user=1000, cwd="/home/u/.ssh").refused("/home/u/.ssh is hidden")
    box.run(*READ, "true", user=1000, cwd="/home/u").ok()


def test_it_is_silent_and_leaves_nothing_behind(box, user):
    box.plain("true").ok()
    before = sorted(box.root.rglob("*"))
    script = (
        'mkdir -p "$XDG_CACHE_HOME/a/b"; chmod 0 "$XDG_CACHE_HOME/a"; cat; echo err >&2; exit 7'
    )
    result = box.sh(script, *WRITE, input="in\n", **user)
    assert (result.code, result.out, result.err) == (7, "in\n", "err\n")
    assert sorted(box.root.rglob("*")) == before


def test_secret_looking_variables_are_dropped_unless_named(box, user):
    secrets = {
        "GITHUB_TOKEN": "1",
        "openai_api_key": "2",
        "SSH_AUTH_SOCK": "3",
        "DB": "pg://u:pw@db/x",
        "REMOTE": "https://t0ken@example.com/x",
    }
    kept = {
        "EDITOR": "vi",
        "GIT_AUTHOR_NAME": "A",
        "NPM_TOKEN": "4",
        "ORIGIN": "ssh://git@example.com/x",
        "URL": "https://example.com/a:b@c",
    }
    out = box.run(*WRITE, "--env", "NPM_TOKEN", "env", env=secrets | kept, **user).ok().out
    seen = dict(line.split("=", 1) for line in out.splitlines())
    assert not secrets.keys() & seen.keys() and kept.items() <= seen.items()
    for name in ("XDG_CACHE_HOME", "PIP_CACHE_DIR", "npm_config_cache", "GOCACHE"):
        assert seen[name].startswith(seen["TMPDIR"] + "/")


@pytest.mark.parametrize("abi", LEVELS)
def test_the_dropped_variables_cannot_be_read_from_a_parent(box, user, abi):
    acts = ["read('/proc/1/environ')", "read(f'/proc/{os.getppid() or 1}/environ')"]
    assert set(attempt(box, acts, *READ, env=at_abi(abi), **user).values()) == {"EACCES"}
    assert set(attempt_unconfined(box, acts, **user).values()) == {"ok"}


@pytest.mark.parametrize("abi", sorted({2, 6, ABI}))
def test_agent_and_desktop_sockets_are_out_of_reach(box, user, abi):
    mocks = """
import socket, subprocess, sys
servers = [socket.socket(socket.AF_UNIX, kind) for kind in (1, 1, 2)]
for server, name in zip(servers, ["/tmp/mock-agent", "\\0mock-bus", "/tmp/mock-journal"]):
    server.bind(name)
servers[0].listen(), servers[1].listen()
subprocess.run(sys.argv[1:])
subprocess.run(["agent-init", "--containment", "read-only", *sys.argv[1:]])
"""
    acts = ["unix('/tmp/mock-agent')", "unix('\\0mock-bus')"]
    acts += ["socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', '/tmp/mock-journal')"]
    lines = (
        box.plain("python3", "-c", mocks, *attempts_command(acts), env=at_abi(abi), **user).ok().out
    )
    control, confined = lines.splitlines()
    assert control.count('"ok"') == 3 and '"ok"' not in confined
    description = box.run("--describe", *READ, env=at_abi(abi), **user).ok().out
    assert ("cannot connect to Unix sockets" in description) == (abi < 9)


@pytest.mark.parametrize("abi", LEVELS)
def test_many_run_at_once_each_with_its_own_broker(box, user, abi):
    box.hosts("a.test", "b.test")
    reply = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
    box.network.outside.serve(80, lambda client: (client.recv(4096), client.sendall(reply)))
    script = f"""
        for host in a b a b a b; do
            agent-init --containment read-only --allow network:host:$host.test \\
                --allow {MOCK_RANGE} curl -s -o /dev/null -w "$host %{{http_code}}\\n" a.test &
        done
        wait
    """
    result = box.plain("sh", "-c", script, env=at_abi(abi), **user).ok()
    assert sorted(result.out.splitlines()) == ["a 200"] * 3 + ["b 403"] * 3
    assert result.err == ""


def test_the_temporary_folder_is_closed_to_other_users(box, user):
    script = 'stat -c %a "$TMPDIR"'
    assert box.sh(script, *READ, **user).out == "700\n"


def test_danger_full_access_says_so(box, user):
    flags = ("--containment", "danger-full-access")
    result = box.sh(
        "cat ~/.ssh/id; echo $A_TOKEN", *flags, "--quiet", env={"A_TOKEN": "t"}, **user
    ).ok()
    assert result.out == "contentst\n" and "not confined" in result.err
    box.run(*flags, "--hide", "file", "true", **user).refused("cannot hide")


@pytest.mark.parametrize("mode", ["readonly", "Read-Only", "", "danger", "--"])
def test_an_unknown_mode_runs_nothing(box, user, mode):
    assert box.run("--containment", mode, "--", "echo", "ran", **user).refused("error").out == ""


def test_root_is_confined_too(box, user):
    acts = {
        "etc": "write('/etc/passwd')",
        "here": "write('new')",
        "chown": "os.chown('/etc/passwd', 1, 1)",
    }
    assert attempt(box, acts, *WRITE) == {"etc": "EACCES", "here": "ok", "chown": "EPERM"}
    assert set(attempt_unconfined(box, acts, user=0).values()) == {"ok"}


def test_git_works_in_the_workspace(box, user):
    box.write("/home/u/.gitconfig", "[user]\nname = A\nemail = a@example.com\n", owner=1000)
    result = box.sh(
        "git init -q; git add .; git commit -qm one; git log --format=%s", *WRITE, **user
    )
    assert result.ok().out == "one\n"


def test_a_store_that_appears_during_the_run_is_hidden(box, user):
    box.path("/home/u/.netrc").unlink()
    running = box.start(*READ, "sh", "-c", "echo up; read x; cat ~/.netrc ~/.gitconfig", **user)
    running.wait_for("up\n")
    box.write("/home/u/.netrc", "secret", owner=1000)
    assert running.finish("\n").out == "up\ncontents"


@pytest.mark.parametrize(("shut", "mode"), [(".aws", 100), (".aws", 400), (".config", 0)])
def test_one_run_cannot_shut_a_folder_to_unhide_a_link_in_it(box, user, shut, mode):
    box.mkdir(f"/home/u/{shut}", owner=1000)
    box.sh(f"chmod {mode} ~/{shut}", *READ, **user).ok()
    box.run(*READ, "true", **user).refused(f"chmod u+rx /home/u/{shut}\n")
    box.mkdir(f"/home/u/{shut}", mode=0o700)
    box.run(*READ, "true", **user).ok()


def test_a_home_beneath_a_folder_that_cannot_be_listed_is_readable(box, user):
    box.mkdir("/home", mode=0o711)
    acts = {"own": "read('file'), read('../.gitconfig')", "key": "read('../.ssh/id')"}
    assert attempt(box, acts, *READ, **user) == {"own": "ok", "key": "EACCES"}


def test_the_users_other_terminals_cannot_be_read(box, user):
    code = """if 1:
        import os, subprocess, sys
        keyboard, terminal = os.openpty()
        os.write(keyboard, b"typed\\n")
        subprocess.run([*sys.argv[1:], "head", "-1", os.ttyname(terminal)])
    """
    assert box.plain("python3", "-c", code, **user).out == "typed\n"
    assert box.plain("python3", "-c", code, "agent-init", *READ, **user).ok().out == ""
    box.install(tool("no_namespaces"))
    result = box.plain("python3", "-c", code, "no_namespaces", "agent-init", *READ, **user)
    assert result.ok().out == "" and "Permission denied" in result.err


@pytest.mark.parametrize("prefix", [(), ("no_namespaces",)], ids=["namespaces", "none"])
@pytest.mark.parametrize("mount", ["--rbind /dev /srv/dev", "--bind /dev /mnt", "--bind / /mnt"])
def test_a_second_mount_does_not_open_the_users_terminals(box, user, mount, prefix):
    code = f"""if 1:
        import os, subprocess, sys
        subprocess.run("mount {mount}".split(), check=True)
        os.setgid(1000), os.setuid(1000)
        keyboard, terminal = os.openpty()
        os.write(keyboard, b"typed\\n" * 2)
        subprocess.run([*sys.argv[1:], "head", "-qn1", "/dev/pts/0", "/srv/dev/pts/0"])
    """
    box.mkdir("/srv/dev"), box.mkdir("/mnt"), box.install(tool("no_namespaces"))
    box.env["HOME"] = box.mkdir("/home/new", owner=1000)  # A store would be hidden there too.
    options = {"privileged": True, "cwd": user["cwd"]}
    assert "typed" in box.plain("python3", "-c", code, **options).out
    result = box.plain("python3", "-c", code, *prefix, "agent-init", *READ, **options)
    assert result.ok().out == "" and "head: cannot open" in result.err


@needs_abi(9)
def test_a_socket_in_the_workspace_is_reached_only_if_it_is_named_or_the_commands_own(box, user):
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind(str(box.path("/home/u/project/agent")))
        agent.listen()
        box.path("/home/u/project/agent").chmod(0o666)
        own = "s = socket(AF_UNIX); s.bind('own'); s.listen(); unix('own'); os.unlink('own')"
        acts = {"agent": "unix('agent')", "own": own}
        assert attempt(box, acts, *WRITE, **user) == {"agent": "EACCES", "own": "ok"}
        named = ("--allow", "filesystem:write:/home/u/project/agent")
        assert attempt(box, acts, *WRITE, *named, **user) == {"agent": "ok", "own": "ok"}


def test_it_nests_inside_an_app_whose_reads_are_confined(box):
    box.manifest("filesystem:write:/workspace", "filesystem:read:/workspace")
    script = "cd /workspace; touch a; agent-init --containment read-only sh -c 'ls; ! touch b'"
    assert box.sh(script).ok().out == "a\n"


def test_a_broker_that_cannot_tell_who_calls_says_so_and_refuses(box, user):
    curl = ("curl", "-so/dev/null", "-w%{http_code}", "localhost")
    command = (
        "agent-init",
        *READ,
        "--allow",
        "network:host:localhost",
        "--allow",
        "network:private:127.0.0.1",
        *curl,
    )
    assert box.plain(*command, **user).out == "502"
    skip_if_sanitized("the check for leaks cannot run beneath strace")
    silent_kernel = (
        "strace",
        "-fo/dev/null",
        "-etrace=recvfrom",
        "-einject=recvfrom:error=ENOENT:when=1..2",
    )
    result = box.plain(*silent_kernel, *command, **user)
    assert "modprobe tcp_diag" in result.err and result.out != "502"


def test_a_second_mount_does_not_open_a_store_that_is_made_during_the_run(box, user):
    script = """
        mount --bind /home /mnt
        { until [ -e ready ]; do sleep 0.02; done; echo secret >~/.netrc; touch made; } &
        setpriv --reuid 1000 --regid 1000 --clear-groups "$@" sh -c '
            touch ready; until [ -e made ]; do sleep 0.02; done; cat ~/.netrc /mnt/new/.netrc'
        rm ready made ~/.netrc
    """
    box.mkdir("/mnt")
    box.env["HOME"] = box.mkdir("/home/new", owner=1000)
    options = {"privileged": True, "cwd": user["cwd"]}
    assert box.plain("sh", "-c", script, "sh", **options).ok().out == "secret\n" * 2
    result = box.plain("sh", "-c", script, "sh", "agent-init", *WRITE, **options).ok()
    assert result.out == "" and result.err.count("Permission denied") == 2
