"""sandbox.readonly, hiding inside a write grant, and the sets: what cannot be done."""

import ctypes
import fcntl
import json
import os
import signal
from pathlib import Path

import pytest

from harness import ABI, at_abi, attempts_command, eventually, tool
from harness.apps import shell_app, start_ready
from harness.process import children_of, name_of
from harness.projects import ALL_SETS, CONTAINED, NO, USER, WORKSPACE, Project

GIT = ("--protect", "git")
PTRACE_ATTACH, PTRACE_DETACH = 16, 17


@pytest.fixture
def project(box):
    return Project(box)


def ways_to_change(path):
    """Each changes what is at the path, unless it raises, and leaves it fit for the next."""
    folder = os.path.dirname(path)
    back = f"os.rename('src/aside', '{path}')"
    acts = {
        "append": f"write('{path}')",
        "O_TRUNC": f"os.open('{path}', os.O_RDONLY | os.O_TRUNC)",
        "truncate": f"os.truncate('{path}', 0)",
        "symlink": f"os.symlink('{WORKSPACE}/{path}', 'src/s'); write('src/s')",
        "symlink at the top": f"os.symlink('{path}', 's'); write('s')",
        "hard link": f"os.link('{path}', 'src/h'); write('src/h')",
        "hard link at the top": f"os.link('{path}', 'h'); write('h')",
        "link by descriptor": f"os.link('/proc/self/fd/%d' % os.open('{path}', os.O_PATH), 'p',"
        "src_dir_fd=0, follow_symlinks=True); write('p')",
        "dots": f"write('src/../{path}')",
        "proc": f"write('/proc/self/cwd/{path}')",
        "reopen": f"write('/proc/self/fd/%d' % os.open('{path}', os.O_PATH))",
        "rename": f"os.rename('{path}', 'src/aside'); {back}",
        "replace": f"write('new'); os.rename('new', '{path}')",
        "exchange": f"write('x'); checked(libc.renameat2(-100, b'x', -100, b'{path}', 2))",
        "remove": f"os.unlink('{path}'); write('{path}')",
    }
    if folder:
        acts["folder"] = f"os.rename('{folder}', 'd'); os.rename('d', '{folder}')"
        top = path.split("/")[0]
        acts["top folder"] = f"os.rename('{top}', 'src/d'); os.rename('src/d', '{top}')"
    return acts


def ways_to_make(path):
    gone = f"os.unlink('{path}')"
    return {
        "file": f"write('{path}'); {gone}",
        "folder": f"os.mkdir('{path}'); os.rmdir('{path}')",
        "symlink": f"os.symlink('README', '{path}'); {gone}",
        "link": f"os.link('README', '{path}'); {gone}",
        "fifo": f"os.mkfifo('{path}'); {gone}",
        "rename": f"write('src/n'); os.rename('src/n', '{path}'); {gone}",
        "through a link": f"os.symlink('{path}', 'l'); write('l'); {gone}",
        "nameless": "fd = os.open('.', os.O_TMPFILE | os.O_WRONLY);"
        f"os.link('/proc/self/fd/%d' % fd, '{path}', src_dir_fd=0, follow_symlinks=True); {gone}",
    }


def in_turn(acts):
    """One thread, since each act counts on the one before."""
    code = f"for name, code in {list(acts.items())!r}: attempt(name, code)"
    return attempts_command({"all": code})


def outcomes(result):
    return {name: value for name, value in result.ok().json().items() if name != "all"}


def assert_all_refused(project, acts, *flags, **options):
    results = outcomes(project.run(*flags, "--", *in_turn(acts), **options))
    assert set(results) == set(acts)
    assert set(results.values()) <= {"EACCES", "EXDEV", "EROFS", "EBUSY"}, results
    project.outside("rm -f s l x new src/s src/n")
    control = project.box.plain(*in_turn(acts), user=USER, cwd=WORKSPACE)
    assert set(outcomes(control).values()) == {"ok"}, control


@pytest.mark.parametrize("abi", sorted({2, ABI}))
@pytest.mark.parametrize("path", [".git/hooks/pre-commit", ".git/config", ".vscode/tasks.json"])
def test_a_protected_file_cannot_be_changed(project, path, abi):
    assert_all_refused(project, ways_to_change(path), *ALL_SETS, env=at_abi(abi))


@pytest.mark.parametrize("mounts", [True, False], ids=["by a mount", "by the guard"])
def test_readonly_holds_by_either_means(project, mounts):
    if mounts and project.box.plain("unshare", "-Urm", "true", user=USER).code:
        pytest.skip("needs user namespaces")
    project.outside("mkdir conf; echo x >conf/file")
    flags = ("--readonly", "conf")
    parent = project.sh("cat conf/file /proc/$PPID/comm", *flags, mounts=mounts).ok().out
    assert parent == ("x\nagent-init\n" if mounts else "x\nfile-guard\n")
    assert_all_refused(project, ways_to_change("conf/file"), *flags, mounts=mounts)


def test_a_readonly_file_leaves_its_folder_open_to_renames(project):
    project.sh(
        "git mv README src; git mv src/README .; no 'rm src/file'", "--readonly", "src/file"
    ).ok()


def test_a_run_that_protects_nothing_has_no_guard(project):
    assert project.sh("cat /proc/$PPID/comm").ok().out == "agent-init\n"


@pytest.mark.parametrize("path", [".mcp.json", ".git/commondir", "HEAD", ".env.local", ".MCP.json"])
def test_a_missing_name_cannot_be_made_and_has_no_placeholder(project, path):
    before = project.names()
    assert project.sh("ls -A", *ALL_SETS).ok().out.split() == sorted(before, key=str.encode)
    assert project.names() == before
    assert_all_refused(project, ways_to_make(path), *ALL_SETS)


def test_a_missing_folder_above_can_be_made_but_not_moved_in(project):
    script = """
        mkdir ready; echo x >ready/key; no 'mv -T ready conf'
        mkdir -p conf; echo x >conf/other; no 'echo x >conf/key'; no 'rmdir conf'
    """
    project.sh(script, "--readonly", "conf/key").ok()
    assert not project.path("conf/key").exists()


def test_a_pattern_covers_what_matches_now_and_later(project):
    project.outside("echo x >a.lock")
    script = (
        "no 'echo y >a.lock'; no 'echo y >b.lock'; cat a.lock; echo y >a.lock2; echo y >src/c.lock"
    )
    assert project.sh(script, "--readonly", "*.lock").ok().out == "x\n"
    assert not project.path("b.lock").exists()


def test_a_whole_grant_can_be_read_only(project):
    script = "no 'touch new'; no 'touch src/new'; touch $TMPDIR/new; cat /proc/$PPID/comm"
    assert project.sh(script, "--readonly", WORKSPACE).ok().out == "agent-init\n"


@pytest.mark.parametrize("flags", [("--hide", ".env"), ("--hide", ".e*"), ("--protect", "env")])
@pytest.mark.parametrize("abi", sorted({2, ABI}))
def test_a_hidden_file_can_be_neither_read_nor_changed(project, flags, abi):
    reads = {
        "read": "read('.env')",
        "read by a link": "os.symlink('.env', 'l'); read('l')",
        "read again": "read('/proc/self/fd/%d' % os.open('.env', os.O_PATH))",
    }
    acts = reads | ways_to_change(".env")
    assert_all_refused(project, acts, *flags, mounts=False, env=at_abi(abi))


def test_env_spares_the_example_and_a_virtual_environment(project):
    script = "cat .env.example; echo MORE= >>.env.example; cat README src/file"
    assert project.sh(script, *ALL_SETS).ok().out == "KEY=\none\none\n"
    project.outside("mv .env .env.local; mkdir .env '.env.*'")
    project.outside("echo home | tee .env/pyvenv.cfg '.env.*/pyvenv.cfg'")
    project.sh("no 'cat .env.local'", *ALL_SETS).ok()
    assert project.sh("cat .env/pyvenv.cfg; touch .env/new", *ALL_SETS).ok().out == "home\n"


def test_a_pattern_outside_the_write_grants_is_hidden_too(project):
    for name in ("a.pem", "a.txt"):
        project.box.write(f"/opt/keys/{name}", name)
    script = "no 'cat /opt/keys/a.pem'; cat /opt/keys/a.txt"
    assert project.sh(script, "--hide", "/opt/keys/*.pem").ok().out == "a.txt"


def test_what_the_user_does_meanwhile_opens_nothing(project):
    script = """
        echo up; read go
        no 'cat .env'; no 'cat .env.new'; no 'cat old'; no 'mv old src'; no 'echo x >>.git/config'
        cat fresh later/file; echo x >>later/file
    """
    running = project.start(*ALL_SETS, "--", "sh", "-ec", NO + script).wait_for("up\n")
    project.outside("""
        mv .env old; echo secret >.env; echo secret >.env.new; git config a.b c
        echo fresh >fresh; mkdir later; echo later >later/file
    """)
    assert running.finish("\n").ok().out == "up\nfresh\nlater\n"
    assert project.read(".git/config").endswith("b = c\n")


def refused_writes(project, *paths, flags=GIT, **options):
    script = 'for p; do (mkdir -p "$(dirname "$p")" && echo >>"$p") 2>/dev/null || echo "$p"; done'
    return project.run(*flags, "--", "sh", "-c", script, "sh", *paths, **options).ok().out.split()


def test_git_covers_what_its_settings_and_hooks_lead_to(project):
    project.outside("""
        mkdir scripts; echo >scripts/lint; ln -s ../../scripts/lint .git/hooks/pre-push
        git config include.path ../shared.cfg
        git config -f shared.cfg core.hooksPath tools/hooks
        git config --global core.hooksPath .githooks
    """)
    routes = ["scripts/lint", "shared.cfg", "tools/hooks/x", ".githooks/x", ".git/modules/m/config"]
    routes += [".git/config.worktree", ".husky/pre-commit"]
    assert refused_writes(project, *routes, "scripts/other", "tools/other") == routes


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("XDG_CONFIG_HOME", "/opt"),
        *((f"GIT_CONFIG_{n}", "/opt/git/config") for n in ("GLOBAL", "SYSTEM")),
    ],
)
def test_git_covers_the_hooks_of_settings_that_a_variable_names(project, variable, value):
    project.box.write("/opt/git/config", "[core]\nhooksPath = .githooks\n")
    assert refused_writes(project, ".githooks/x", "other", env={variable: value}) == [".githooks/x"]


def test_git_covers_submodules_worktrees_and_projects_side_by_side(project):
    project.outside("""
        git clone -q . ~/library; git submodule -q add ~/library deps/a; git commit -qm two
        git worktree add -q trees/b; git init -q beside
    """)
    routes = [f".git/modules/deps/a/{name}" for name in ("config", "hooks/x", "commondir")]
    routes += [".git/modules/deps/new/config", ".git/modules/new/config", "deps/a/.git"]
    routes += [f".git/worktrees/b/{name}" for name in ("config.worktree", "commondir", "gitdir")]
    routes += ["deps/a/HEAD", "trees/b/.git", "beside/.git/config", "beside/.git/hooks/x"]
    assert refused_writes(project, *routes, "deps/a/README", "trees/b/README") == routes
    script = "for d in deps/a trees/b; do git -C $d commit -qam more; done; git commit -qam three"
    assert "refused" not in project.sh(script, *GIT).ok().err


def test_git_covers_metadata_that_is_granted_elsewhere(project):
    project.outside("git worktree add -q ~/tree")
    flags = (*GIT, "--allow", f"filesystem:write:{WORKSPACE}/.git")
    routes = [".git", f"{WORKSPACE}/.git/config", f"{WORKSPACE}/.git/worktrees/tree/commondir"]
    where = {"cwd": "/home/user/tree"}
    assert refused_writes(project, *routes, "README", flags=flags, **where) == routes
    project.sh("git commit -qam two; git checkout -qb other", *flags, **where).ok()


def test_a_grant_above_the_project_does_not_open_it(project):
    project.outside("mkdir /tmp/all; cp -a . /tmp/all/p")
    flags = (*ALL_SETS, "--allow", "filesystem:write:/tmp/all")
    script = "no 'echo >>.git/config'; no 'cat .env'; no 'mv ../p ../q'; echo x >../new; cat ../new"
    assert project.sh(script, *flags, cwd="/tmp/all/p").ok().out == "x\n"


def test_a_second_mount_of_the_project_does_not_open_it(project):
    project.box.binds.append(f"{project.path()}:/tmp/again")
    flags = ("--readonly", ".git/config", "--allow", "filesystem:write:/tmp/again")
    paths = [".git/config", "/tmp/again/.git/config"]
    assert refused_writes(project, *paths, "/tmp/again/README", flags=flags, mounts=False) == paths


def test_a_protected_link_is_pinned_with_what_it_leads_to(project):
    project.outside("""
        mkdir keys; mv .env keys/real; ln -s keys/real .env
        echo x >src/rules; ln -s src/rules CLAUDE.md
    """)
    script = """
        no 'cat .env'; no 'cat keys/real'; no 'rm .env'
        no 'rm CLAUDE.md'; no 'echo >src/rules'; cat CLAUDE.md
    """
    assert project.sh(script, *ALL_SETS).ok().out == "x\n"


def test_a_writable_hard_link_refuses_the_run(project):
    project.outside("ln .git/config ~/backup")
    project.run(*GIT, "true").ok()
    project.outside("ln .git/config src/twin")
    project.run(*GIT, "true").refused("src/twin is a hard link")


def test_a_folder_that_an_earlier_run_shut_refuses_the_run(project):
    project.sh("chmod 0 .git", *GIT).ok()
    project.run(*GIT, "true").refused(f"chmod u+rx {WORKSPACE}/.git")


def test_where_it_cannot_be_held_the_run_is_refused(project):
    project.run("--best-effort", *GIT, "true", env=at_abi(1)).refused("protect: git", "5.19")
    project.run("--protect", "gti", "true").refused("gti", "git")
    project.run("--readonly", "*/file", "true").refused("before its last segment")
    nested = project.run(*GIT, "--", "agent-init", *CONTAINED, *GIT, "echo", "ran")
    assert nested.refused("nested").out == ""


def test_a_sandbox_inside_is_not_undone_by_the_guard(project):
    inner = "agent-init --containment read-only -- sh -c 'echo x >new; rm README; true'"
    project.sh(f"{inner}; echo x >after", *GIT).ok()
    assert "new" not in project.names() and {"README", "after"} <= set(project.names())


@pytest.mark.parametrize(("mode", "protected"), [("w", ".git/config"), ("r", ".env")])
def test_a_race_can_only_deny(project, mode, protected):
    project.box.install(tool("path_race"))
    project.outside("mkdir sub")
    command = ["path_race", "5000", mode, f"{WORKSPACE}/README", f"{WORKSPACE}/{protected}"]
    opened, refused, reached = map(int, project.run(*ALL_SETS, *command).ok().out.split())
    assert opened > 0 and refused > 0 and reached == 0
    assert int(project.outside(" ".join(command)).split()[2]) > 0


def test_the_guard_is_confined_and_its_end_opens_nothing(project):
    script = (
        "no 'cat /proc/$PPID/environ'; no 'cat /proc/$PPID/maps'; grep -E '^(Uid|NoNew|CapEff)'"
    )
    status = project.sh(f"{script} /proc/$PPID/status; test $PPID != 1", *GIT).ok().out.split()
    assert status == ["Uid:", *[str(USER)] * 4, "CapEff:", "0" * 16, "NoNewPrivs:", "1"]

    script = "(trap '' TERM; kill -9 $PPID; sleep 0.2; echo >>.git/config) & wait; sleep 60"
    before = project.read(".git/config")
    result = project.sh(script, *GIT, env=at_abi(4))
    assert result.code == 128 + signal.SIGKILL and "file guard ended" in result.err
    assert project.read(".git/config") == before


def test_a_refusal_is_logged_once_with_its_rule(project):
    script = "no 'echo >.git/hooks/x'; no 'echo >.git/hooks/x'; no 'cat .env'; no 'mv .git old'"
    audit = ("--audit-log", "/home/user/audit")
    err = project.sh(script, *ALL_SETS, *audit).ok().err
    hooks = f"{WORKSPACE}/.git/hooks"
    assert err.count(f"refused to write {hooks}/x: {hooks} is read-only (protect: git)") == 1
    assert f"refused to read {WORKSPACE}/.env: it is hidden (protect: env)" in err
    assert f"refused to rename {WORKSPACE}/.git: " in err
    events = [json.loads(line) for line in project.box.read("/home/user/audit").splitlines()]
    assert [event["rule"] for event in events if event["event"] == "path_denied"] == [
        "protect: git",
        "protect: env",
        "protect: git",
    ]


BLOCKED = f"""{NO}
    cd /workspace; no 'echo >>.git/config'; no 'cat .env'; no 'echo >README'
    echo x >new; cat new"""


@pytest.mark.parametrize("network", [(), ("network:host:example.com",)], ids=["offline", "guarded"])
@pytest.mark.parametrize("start_as", [0, USER], ids=["root", "user"])
def test_it_holds_in_a_boot_and_under_exec(project, network, start_as):
    box = project.box
    sandbox = {"protect": ["git", "env"], "readonly": [f"{WORKSPACE}/README"]}
    box.manifest(f"filesystem:write:{WORKSPACE}", *network, sandbox=sandbox)
    sockets = "; python3 -c 'import socket; socket.socket()'" if network else ""
    flags = () if start_as else ("--user", str(USER))
    script = f"{BLOCKED}{sockets}; echo app-is-up; exec sleep 600"
    running = box.start(*flags, "--", "sh", "-ec", script, user=start_as).wait_for("x\napp-is-up")
    inside = running.ask("--exec", "--", "sh", "-ec", BLOCKED + sockets)
    assert inside.ok().out == "x\n"
    assert running.events("path_denied")[0]["rule"] == "protect: git"


def test_tools_covers_the_manifest(box):
    box.mkdir("/app", owner=USER)
    box.manifest("filesystem:write:/app", sandbox={"protect": ["tools"]})
    box.path("/app/berth.yml").rename(box.path("/app/other.yml"))
    script = "no 'rm other.yml'; no 'echo >berth.yml'; echo >new"
    box.sh(NO + script, "--manifest", "/app/other.yml", user=USER).ok()


def test_the_command_keeps_its_status_its_signals_and_its_last_writes(project):
    assert project.sh("exit 7", *GIT).code == 7
    assert project.sh("kill -9 $$", *GIT).code == 128 + signal.SIGKILL
    project.run(*GIT, "absent").refused("not found", code=127)
    script = """
        trap 'exit 3' USR1
        (trap 'sleep 0.2; echo saved >state; exit' TERM; echo >ready
            while :; do sleep 1 & wait; done) &
        wait
    """
    running = project.start(*GIT, "--", "sh", "-c", script)
    eventually(project.path("ready").exists)
    running.signal(signal.SIGUSR1)
    assert running.wait().code == 3
    assert project.read("state") == "saved\n"


def test_why_and_describe_know_the_rules(project):
    def why(request):
        return project.run(*ALL_SETS, "--why", request)

    for request in ("write:.git/config", "write:.mcp.json", "read:.env.later", "write:.env"):
        answer = why(f"filesystem:{request}")
        assert answer.code == 1 and "protect: " in answer.out, answer
    for request in ("write:README", "write:.git/index", "read:.git/config", "read:new"):
        why(f"filesystem:{request}").ok()
    assert f"{WORKSPACE}/.git/hooks" in project.run(*ALL_SETS, "--describe", "--json").ok().out
    assert ".git/hooks" in project.run(*ALL_SETS, "--describe").ok().out


def test_trace_denials_names_the_rule_and_advises_no_grant(project):
    err = project.sh(
        "no 'echo >>.git/config'; echo x >new; cat new", *ALL_SETS, "--trace-denials"
    ).err
    denials = [line for line in err.splitlines() if "denied:" in line and WORKSPACE in line]
    assert len(denials) == 1 and "protect: git" in denials[0] and "--allow" not in err, err


def test_each_of_several_apps_has_its_own_rules(box):
    box.mkdir(WORKSPACE, mode=0o777)
    box.write(f"{WORKSPACE}/file", "x", mode=0o666)
    grant = f"filesystem:write:{WORKSPACE}"
    script = f"""{NO} cd /workspace; %s; echo >"$$"; echo '"%s" ready'; exec sleep 600"""
    shell_app(box, "free", script % ("echo >>file", "free"), grant)
    sandbox = {"readonly": [f"{WORKSPACE}/file"]}
    shell_app(box, "held", script % ("no 'echo >>file'", "held"), grant, sandbox=sandbox)
    running = start_ready(box)
    os.kill(running.child("file-guard"), signal.SIGKILL)
    running.wait_for('the app "held" exited with status 137')
    assert running.stop().code == 128 + signal.SIGTERM


def test_a_daemon_that_has_left_its_parent_is_still_served(project):
    script = "(setsid sh -c 'sleep 0.2; echo x >late' &); until test -s late; do sleep 0.05; done"
    project.sh(script, *GIT, "--timeout", "30s").ok()


@pytest.mark.parametrize("network", [(), ("--allow", "network:host:example.com")], ids=["", "init"])
def test_hundreds_of_threads_can_wait_for_the_guard(project, network):
    code = """if 1:
        import os, threading
        gate = threading.Barrier(400)
        def work(name):
            gate.wait(); os.close(os.open(name, os.O_CREAT | os.O_WRONLY))
        os.mkdir("many")
        for n in range(400): threading.Thread(target=work, args=[f"many/{n}"]).start()
    """
    assert project.run(*ALL_SETS, *network, "python3", "-c", code).ok().err == ""
    assert len(list(project.path("many").iterdir())) == 400


def test_a_call_that_passed_a_swamped_guard_is_still_reviewed(project):
    code = """if 1:
        import ctypes, sys, threading
        passed, unlink = threading.Event(), ctypes.CDLL(None).unlink
        print("app-is-up", file=sys.stderr); input()
        for _ in range(1000):
            threading.Thread(target=lambda: (unlink(b"missing"), passed.set())).start()
            if passed.is_set(): break
        passed.wait(); open("src/.envrc", "w").close(); print("planted", file=sys.stderr)
    """
    flags = ("--protect", "tools", "--allow", "network:host:example.com")
    running = project.start(*flags, "python3", "-BSc", code).wait_for("app-is-up")
    (supervisor,) = children_of(running.pid)
    (guard,) = [pid for pid in children_of(supervisor) if name_of(pid) == "file-guard"]
    for name in Path(f"/proc/{guard}/fd").iterdir():
        if int(name.name) > 2 and name.is_fifo():
            with open(name, "wb") as pipe:  # It would take 13,000 threads to fill.
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 4096)
    ptrace = ctypes.CDLL(None).ptrace  # Init would undo a SIGSTOP.
    assert ptrace(PTRACE_ATTACH, guard, None, None) == 0 and os.waitpid(guard, 0)
    running.send("\n")
    running.wait_for("planted")
    assert ptrace(PTRACE_DETACH, guard, None, None) == 0
    assert "src/.envrc" in running.finish().ok().err


def test_a_project_in_shared_memory_is_protected_too(project):
    inner = f"{NO} no 'echo >>.git/config'; no 'cat .env'; echo x >new; cat new"
    script = 'cp -a . /dev/shm/p; cd /dev/shm/p; exec agent-init "$@"'
    command = ["sh", "-c", script, "sh", *CONTAINED, *ALL_SETS, "sh", "-ec", inner]
    assert project.box.plain(*command, user=USER, cwd=WORKSPACE).ok().out == "x\n"


def test_what_an_earlier_run_left_neither_runs_nor_stalls_the_start(project):
    script = """
        mkdir bin; printf '#!/bin/sh\\nprintf "H .env\\\\0"' >bin/git; chmod +x bin/git
        git init -q beside
        for i in $(seq 50); do echo '[include] path=config'; done >>beside/.git/config
    """
    project.sh(script, *ALL_SETS).ok()
    assert project.outside("bin/git") == "H .env\0"
    assert (
        project.run(*ALL_SETS, "true", env={"PATH": "/workspace/bin:/usr/local/bin:/bin"}).ok().err
        == ""
    )
