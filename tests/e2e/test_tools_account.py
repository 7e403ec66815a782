"""The account, variables, groups and streams that an app finds."""

import os
import shutil

import pytest

from harness.tools import WRITE

ROOTS = {"SHELL": "/root/shell", "USER": "root", "LOGNAME": "root"}


def test_the_app_has_a_working_account(box):
    box.manifest("terminal:attach:*")
    script = """
        echo $SHELL $USER $LOGNAME $(id -un) $(getent passwd $USER | cut -d: -f7); cd; unset SHELL
        tmux new -d 'echo ran >log; tmux wait-for -S done; sleep 600'; tmux wait-for done; cat log
    """
    for env in ({}, ROOTS):
        assert (
            box.sh(script, env=env).ok().out
            == "/bin/sh berth-app berth-app berth-app /bin/sh\nran\n"
        )


def test_the_images_own_account_and_shell_are_kept(box):
    box.write("/etc/passwd", "node:x:1000:1000::/home/node:/bin/bash\n")

    def account(*flags, **options):
        return (
            box.sh("echo $SHELL $USER", "--allow=filesystem:read:/etc", *flags, **options).ok().out
        )

    assert account(user=1000, env=ROOTS) == account("--user", "1000") == "/bin/bash node\n"
    assert account(env={"SHELL": "/bin/dash"}).startswith("/bin/dash berth-")
    shutil.rmtree(box.path("/tmp/app"))
    assert account(user=1234, env=ROOTS) == "/bin/sh\n"


def test_env_overrides_any_variable(box):
    box.manifest()
    flags = ("--env", "HOME=/elsewhere", "--env=A_TOKEN=a=b", "--env", "TMPDIR=")
    script, expected = 'echo "$HOME $A_TOKEN [$TMPDIR]"', "/elsewhere a=b []\n"
    assert box.sh(script, *flags).ok().out == expected
    assert box.sh(script, *WRITE, *flags, user=1000).ok().out == expected
    assert box.idle().ask("--exec", *flags, "sh", "-c", script).ok().out == expected


def test_env_cannot_move_the_stores_that_are_hidden(box):
    box.write("/home/u/.netrc", "secret")
    flags = (*WRITE, "--env", "HOME=/tmp")
    assert box.sh("cat /home/u/.netrc", *flags, env={"HOME": "/home/u"}, user=1000).out == ""


def test_env_refuses_to_pass_on_a_credential(box):
    credentials = {"KEY": ["example.com"]}
    box.manifest("network:host:example.com", sandbox={"credentials": credentials})
    key = "sk-0123456789abcdefghij"
    box.run("--env", f"OTHER={key}", "env", env={"KEY": key}).refused("the value of KEY")


def with_groups(box, *flags):
    box.write("/etc/group", "root:x:0:\ndisk:x:6:daemon,root\nshared:x:2000:\n")
    box.write("/secret", "for the group", mode=0o440)
    os.chown(box.path("/secret"), 0, 2000)
    command = ("agent-init", *flags, "sh", "-c", "id -G; cat /secret")
    return box.plain("setpriv", "--groups", "0,6,2000", *command)


def test_keep_groups_keeps_the_operators_and_never_roots(box):
    box.manifest()
    result = with_groups(box, "--keep-groups").ok()
    assert result.out == "10000 2000 9999\nfor the group" and "--keep-groups" not in result.err


def test_a_boot_says_which_groups_it_drops(box):
    box.manifest()
    result = with_groups(box).refused("group 2000", "--keep-groups", code=1)
    assert result.out == "10000 9999\n"
    assert "--keep-groups" not in box.run("true").ok().err


CLOSER = """
import os, socket, subprocess, sys
def stream():
    return os.pipe() if sys.argv[1] == "pipe" else [end.detach() for end in socket.socketpair()]
(out, their_out), (their_in, into) = stream(), stream()
script = "echo last; exec <&- >&-; exec sleep 600"
app = subprocess.Popen([*sys.argv[2:], "sh", "-c", script], stdin=their_in, stdout=their_out)
os.close(their_in), os.close(their_out)
print(open(out).read(), end="")
try:
    os.write(into, bytes(1 << 24)), os.write(into, b"x")
except ConnectionError:
    print(app.poll())
"""
MODES = {"boot": (), "contained": WRITE, "brokered": (*WRITE, "--allow", "network:host:a.test")}


@pytest.mark.parametrize("kind", ["pipe", "socket"])
@pytest.mark.parametrize("mode", [*MODES, "capped"])
def test_a_stream_that_the_app_closes_is_closed(box, mode, kind):
    box.manifest()
    flags = MODES.get(mode, (*WRITE, "--max-output", "9"))
    assert box.plain("python3", "-c", CLOSER, kind, "agent-init", *flags).ok().out == "last\nNone\n"


def test_others_can_still_log_through_the_stdout_of_pid_1(box):
    box.manifest()
    running = box.idle()
    running.exec("sh", "-c", "echo from-cron >/proc/1/fd/1").ok()
    running.wait_for("from-cron")


def test_no_advice_is_to_chown_the_system_or_anothers_files(box):
    box.mkdir("/srv/theirs", owner=1234)

    def advice(path):
        grant = f"filesystem:write:{path}"
        why = box.run("--allow", grant, "--why", grant)
        return box.run("--allow", grant, "true").ok().err + why.out

    assert "chown it to 10000" in advice("/srv")
    assert "pass --user 1234" in advice("/srv/theirs")
    for path in ("/proc", "/etc", "/srv/theirs"):
        assert "chown" not in advice(path)


def test_no_advice_is_to_chown_a_rootless_users_project(box):
    box.mkdir("/workspace")
    script = """
        mount -t tmpfs -o mode=755 none /workspace; mkfifo /tmp/entered /tmp/mapped
        unshare --user sh -c 'echo >/tmp/entered; read x </tmp/mapped; exec "$@"' sh "$@" &
        read x </tmp/entered
        for map in uid_map gid_map; do echo 0 0 65536 >/proc/$!/$map; done
        echo >/tmp/mapped; wait $!
    """
    command = ("agent-init", "--allow", "filesystem:write:/workspace", "true")
    err = box.plain("sh", "-ec", script, "sh", *command, privileged=True).ok().err
    assert "keep-id:uid=10000" in err and "chown it" not in err
