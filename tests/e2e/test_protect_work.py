"""Ordinary work goes on with paths protected, and the end of the run tells what it left."""

import json
import re
import shutil

import pytest

from harness import ABI, at_abi, needs_abi, tool
from harness.projects import ALL_SETS, USER, WORKSPACE, Project

READONLY = ("--protect", "git", "--protect", "tools")
both_modes = pytest.mark.parametrize("flags", [READONLY, ALL_SETS], ids=["readonly", "hiding"])


@pytest.fixture
def project(box):
    return Project(box)


@both_modes
@pytest.mark.parametrize("abi", sorted({2, ABI}))
def test_git_works(project, flags, abi):
    script = """
        git checkout -qb topic; echo two >>README; mkdir -p new/deep; echo x >new/deep/file
        git add -A; git commit -qm two
        git checkout -q main; echo two >>src/file; git commit -qam three
        git checkout -q topic; git rebase -q main
        echo dirty >>README; git stash -q; git stash pop -q; git checkout -q README
        git gc -q; git fsck --no-dangling; git status --short; git log --format=%s
    """
    result = project.sh(script, *flags, env=at_abi(abi)).ok()
    assert result.out == "two\nthree\none\n"
    assert "[agent-init]" not in result.err, result
    assert project.read(".env") == "KEY=secret\n"


# What each call gives at the top of the project must be what it gives with no sandbox.
CALLS = r"""
import ctypes, errno, fcntl, os, stat, threading
libc = ctypes.CDLL(None, use_errno=True)
def mode(path): return oct(os.lstat(path).st_mode)
def make(path, flags=0): return os.open(path, os.O_WRONLY | os.O_CREAT | flags, 0o666)
def rename2(a, b, flags): return libc.renameat2(-100, a, -100, b, flags) and ctypes.get_errno()
def through_fifo():
    threading.Thread(target=lambda: open("fifo", "w").write("hello")).start()
    return open("fifo").read()
os.umask(0o027)
for code in '''
os.write(make("a"), b"abc"), mode("a")
make("a", os.O_EXCL)
make("a/")
make("absent/x")
make("absent/../x")
make("a/../x")
make("src")
make("x" * 300)
fcntl.fcntl(make("a", os.O_APPEND), fcntl.F_GETFL) & (os.O_APPEND | os.O_NONBLOCK | 3)
[fcntl.fcntl(libc.open(b"a", os.O_RDWR | flag), fcntl.F_GETFD) for flag in (0, os.O_CLOEXEC)]
os.truncate("a", 2), open("a").read()
os.mkdir("d/"), os.mkdir("d/e", 0o711), mode("d"), mode("d/e")
os.mkdir("d")
os.mkdir(".git")
os.rmdir("d")
os.rmdir("d/e/.")
os.unlink("d")
os.unlink("a/")
os.symlink("d/target", "l"), os.write(make("l"), b"x"), os.listdir("d").count("target")
make("l", os.O_NOFOLLOW)
make("l", os.O_EXCL)
os.symlink("loop", "loop"), make("loop")
os.link("a", "src/b"), os.link("src/b", "d/c"), os.stat("a").st_nlink
os.link("a", "d/c")
os.rename("src", "d/src"), os.write(make("d/src/n"), b"x"), os.rename("d/src/", "src/")
os.rename("d", "d/e/f")
os.rename("absent", "b")
rename2(b"a", b"README", 1), rename2(b"a", b"README", 2), open("a").read()
os.write(os.open("r", os.O_RDWR | os.O_CREAT, 0o444, dir_fd=os.open("d", os.O_PATH)), b"x")
make("d/r")
open("/proc/self/fd/%d" % make("a"), "w").write("again"), open("a").read()
os.link("/proc/self/fd/%d" % os.open(".", os.O_TMPFILE | os.O_RDWR), "t", src_dir_fd=0), mode("t")
os.mkfifo("fifo"), mode("fifo"), through_fifo()
os.open("fifo", os.O_WRONLY | os.O_NONBLOCK)
os.write(make(os.environ["HOME"] + "/way/via"), b"x"), os.path.exists("via")
'''.strip().splitlines():
    try:
        print(code, eval(code))
    except OSError as error:
        print(code, errno.errorcode[error.errno])
"""


@both_modes
@needs_abi(3)
def test_each_call_behaves_as_it_does_unconfined(project, flags):
    project.outside("cp -a . ~/copy; ln -s copy ~/way")
    control = project.box.plain("python3", "-c", CALLS, user=USER, cwd="/home/user/copy").ok()
    project.outside(f"ln -sfn {WORKSPACE} ~/way")
    inside = project.run(*flags, "--", "python3", "-c", CALLS).ok()
    assert inside.out.splitlines() == control.out.splitlines()


@both_modes
def test_everyday_tools_work_at_the_top_of_the_project(project, flags):
    script = """
        sed -i s/one/two/ README; cat README
        python3 -c "import sqlite3
db = sqlite3.connect('a.db'); db.execute('pragma journal_mode=wal'); db.execute('create table t(x)')
db.execute('insert into t values (3)'); db.commit(); print(*db.execute('select * from t'))"
        tar cf src.tar src; rm -r src; tar xf src.tar; cat src/file
        (echo logged >/dev/stdout) >log; cat log
        python3 -m venv --without-pip --copies .venv
        printf '#!/workspace/.venv/bin/python\\nimport sys; print(sys.prefix)' >.venv/bin/tool
        chmod +x .venv/bin/tool; .venv/bin/tool
    """
    assert project.sh(script, *flags).ok().out == "two\n(3,)\none\nlogged\n/workspace/.venv\n"


@both_modes
@needs_abi(9)
def test_a_socket_works_at_the_top_but_takes_no_protected_name(project, flags):
    code = """if 1:
        import os, socket
        server = socket.socket(socket.AF_UNIX); server.bind("dev.sock"); server.listen()
        socket.socket(socket.AF_UNIX).connect("dev.sock"); os.unlink("dev.sock"); print("ok")
        socket.socket(socket.AF_UNIX).bind(".mcp.json")
    """
    result = project.run(*flags, "--", "python3", "-c", code)
    assert result.out == "ok\n" and "PermissionError" in result.err
    assert ".mcp.json" not in project.names()


@both_modes
def test_a_program_runs_as_soon_as_it_is_compiled(project, flags):
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    script = """
        for i in 1 2; do
            echo "int main(void) { return $i; }" >a.c; mkdir -p build
            gcc a.c; ./a.out || echo $?; gcc -o build/b a.c; build/b || echo $?
        done
    """
    assert project.sh(script, *flags).ok().out.split() == ["1", "1", "2", "2"]


def test_there_is_no_end_to_the_new_programs_beside_a_hidden_file(project):
    script = """
        cp /bin/sleep busy; ./busy 600 &
        for i in $(seq 80); do cp /bin/echo once; ./once $i; rm once; done
        mkdir bin
        for i in $(seq 80); do printf '#!/bin/sh\\necho %s' $i >bin/$i; chmod 555 bin/$i; done
        for round in 1 2; do for i in $(seq 80); do bin/$i; done; done
        kill $!; cmp busy /bin/sleep; git status --short
    """
    before = project.names()
    numbers = [str(i) for i in range(1, 81)]
    out = project.sh(script, *ALL_SETS).ok().out
    assert out.splitlines() == [*numbers * 3, "?? bin/", "?? busy"]
    assert project.names() == sorted([*before, "bin", "busy"])
    assert [project.read(f"bin/{i}").split()[-1] for i in numbers] == numbers


@pytest.mark.parametrize("mounts", [True, False], ids=["by a mount", "by the guard"])
@pytest.mark.parametrize("state", ["tracked", "untracked"])
def test_the_advice_for_a_hidden_file_that_git_wants_works(project, state, mounts):
    project.outside("git rm -q .gitignore")
    project.outside("git add .env" if state == "tracked" else ":")
    project.outside("git commit -qm two; echo KEY=newer >.env")
    warning = project.run("--hide", ".env", "true", mounts=mounts).ok().err
    assert f"{WORKSPACE}/.env is hidden, but git" in warning
    project.outside(re.search(r"fix: (cd .*)", warning)[1])

    script = """
        echo two >>README; git stash -q; git stash pop -q
        git add -A; git commit -qm three; git status --short; git show --format= --name-only
    """
    result = project.sh(script, "--hide", ".env", mounts=mounts).ok()
    assert (result.out, result.err) == ("README\n", "")
    assert project.read(".env") == "KEY=newer\n"


@pytest.mark.parametrize(
    "script",
    [
        "git add -f .env",
        "git add -f .env; git update-index --index-version 4",
        "git add -f .env; git update-index --split-index",
        "echo '!.e*' >>.gitignore",
        "echo '!.en[v]' >>.gitignore",
    ],
)
def test_a_line_in_gitignore_does_not_silence_advice_that_is_due(project, script):
    assert project.run(*ALL_SETS, "true").ok().err == ""
    project.outside(script)
    assert ".env is hidden, but git" in project.run(*ALL_SETS, "true").ok().err


@pytest.mark.parametrize("variable", ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"])
def test_no_advice_is_due_for_a_file_that_the_users_settings_ignore(project, variable):
    project.outside("git rm -q .gitignore")
    project.box.write("/opt/ignored", ".env\n")
    settings = project.box.write("/opt/settings", "[core]\nexcludesFile = /opt/ignored\n")
    assert "git does not ignore it" in project.run("--hide", ".env", "true").ok().err
    assert project.run("--hide", ".env", "true", env={variable: settings}).ok().err == ""


@pytest.mark.parametrize(
    ("script", "warning"),
    [
        ("git init -q src/a; git add src/a || :", "src/a/.git is a git repository"),
        ("git init -q $TMPDIR/a; mv $TMPDIR/a a", "a/.git is a git repository"),
        ("git init -q --bare src/a", "src/a is a git repository"),
        ("echo gitdir: /tmp/x >src/.git", "src/.git is a git repository"),
        ("echo >src/deep/old/.git/hooks/post-commit", "src/deep/old/.git is a git repository"),
        (
            "git rebase -q --root -x false || :",
            ".git/rebase-merge/git-rebase-todo is an unfinished",
        ),
        ("echo >src/.envrc", "src/.envrc was made or changed"),
        ("chmod -x .git/hooks/pre-commit", ".git/hooks/pre-commit is protected, but its perm"),
        (
            "cd .git/hooks; chmod -x pre-commit; touch -c pre-commit",
            ".git/hooks/pre-commit is prot",
        ),
        ("chmod 0 .git", ".git could not be checked"),
        ("mv src/deep lifted", "lifted/old/.git is an unprotected git repository"),
        ("mkdir a; mv src/deep/old/.git a", "a/.git is an unprotected git repository"),
        ("mkdir src/a; chmod 600 src/a", "src/a could not be checked"),
        ("git init -q a; kill -9 $PPID; sleep 60", "a/.git is a git repository"),
    ],
)
def test_the_end_of_the_run_warns_of_what_could_run_later(project, script, warning):
    project.outside("git init -q src/deep/old; echo deep >>.git/info/exclude; sleep 0.05")
    assert project.sh("echo x >>src/file; git commit -qam two", *READONLY).ok().err == ""
    assert f"{WORKSPACE}/{warning}" in project.sh(script, *READONLY, env=at_abi(4)).err


def test_decoys_keep_no_finding_out_of_the_audit_log(project):
    script = "for i in $(seq 12); do mkdir $i; echo gitdir: x >$i/.git; done"
    err = project.sh(script, *READONLY, "--audit-log", "/home/user/audit").ok().err
    assert "and 2 more" in err
    assert project.box.read("/home/user/audit").count('"path_needs_review"') == 12


def test_what_was_written_just_before_the_run_is_no_finding(project):
    run = "echo >>.git/config; agent-init --containment workspace-write --protect git true 2>&1; "
    assert project.outside(run * 5) == ""


def changes(box, path):
    lines = [json.loads(line) for line in box.read(path).splitlines()]
    return [(each["change"], each["type"], each["path"].removeprefix(WORKSPACE)) for each in lines]


CHANGING = """
    cd /workspace; touch -r README $TMPDIR/time; echo two >README; touch -r $TMPDIR/time README
    rm -r src; mkdir a; ln -s /etc a/link; echo >'a.b
c'; rm .env.example; mkdir .env.example; echo >brief; rm brief
"""
CHANGED = [
    ("removed", "file", "/.env.example"),
    ("made", "folder", "/.env.example"),
    ("changed", "file", "/README"),
    ("made", "folder", "/a"),
    ("made", "link", "/a/link"),
    ("made", "file", "/a.b\nc"),
    ("removed", "folder", "/src"),
    ("removed", "file", "/src/file"),
]


@pytest.mark.parametrize("flags", [(), ALL_SETS], ids=["alone", "protected"])
def test_changes_lists_what_the_run_did(project, flags):
    assert project.sh(CHANGING + "exit 3", *flags, "--changes", "/home/user/list").code == 3
    assert changes(project.box, "/home/user/list") == CHANGED
    project.run(*flags, "--changes", "/home/user/list", "true").ok()
    assert changes(project.box, "/home/user/list") == []


def test_changes_covers_a_file_that_is_granted_by_itself(project):
    paths = [project.box.write("/opt/out", "", owner=USER), f"{WORKSPACE}/README"]
    grants = [f"--allow=filesystem:write:{path}" for path in paths]
    project.sh("echo two | tee /opt/out README", *grants, "--changes", "/home/user/list").ok()
    expected = [("changed", "file", "/opt/out"), ("changed", "file", "/README")]
    assert changes(project.box, "/home/user/list") == expected


def test_a_hidden_file_may_have_the_null_device_mounted_over_it(project):
    project.box.install(tool("no_namespaces"))
    user = f"setpriv --reuid {USER} --regid {USER} --clear-groups no_namespaces"
    script = f'mount --bind -o ro /dev/null .env; exec {user} agent-init "$@"'
    flags = (
        "--containment",
        "workspace-write",
        "--protect",
        "env",
        "sh",
        "-c",
        "cat .env; echo ran",
    )
    result = project.box.plain("sh", "-ec", script, "sh", *flags, cwd=WORKSPACE, privileged=True)
    assert result.ok().out == "ran\n"


def test_changes_works_in_a_boot(project):
    project.box.manifest(f"filesystem:write:{WORKSPACE}")
    project.box.sh(CHANGING, "--user", str(USER), "--changes", "/var/log/list").ok()
    assert changes(project.box, "/var/log/list") == CHANGED


def test_changes_says_where_it_cannot_look(project):
    project.sh("echo >src/new; chmod 0 src", "--changes", "/home/user/list").ok()
    expected = [("changed", "folder", "/src"), ("unknown", "folder", "/src")]
    assert changes(project.box, "/home/user/list") == expected


def test_the_app_cannot_forge_the_list_or_steer_it(project):
    project.sh("rm list; ln -s ~/.gitconfig list", "--changes", "list").ok()
    assert ("made", "link", "/list") in changes(project.box, f"{WORKSPACE}/list")
    assert "[user]" in project.box.read("/home/user/.gitconfig")
    project.sh("mv src old; ln -s ~ src", "--changes", "src/list").refused("cannot write")
    assert not project.box.path("/home/user/list").exists()


def test_changes_works_inside_another_sandbox(project):
    inner = "agent-init --containment workspace-write --changes list -- touch src/new"
    project.sh(inner, *READONLY).ok()
    assert changes(project.box, f"{WORKSPACE}/list") == [("made", "file", "/src/new")]


def test_a_fifo_has_no_reader_once_the_app_has_closed_its_own(project):
    code = """if 1:
        import errno, os, threading
        os.mkfifo("fifo"); outcomes = set()
        for _ in range(300):
            writer = threading.Thread(target=lambda: open("fifo", "w").close())
            writer.start(); open("fifo").close()
            try:
                os.close(os.open("fifo", os.O_WRONLY | os.O_NONBLOCK)); outcomes.add("opened")
            except OSError as error:
                outcomes.add(errno.errorcode[error.errno])
            writer.join()
        print(*outcomes)
    """
    assert project.run(*ALL_SETS, "--", "python3", "-c", code).ok().out == "ENXIO\n"
