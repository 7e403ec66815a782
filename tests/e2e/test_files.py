"""What an app may write and read."""

import os
import platform

import pytest

from harness import ABI, at_abi, attempt, attempt_unconfined

LEVELS = sorted({2, 3, max(ABI, 3)})


def changes(folder):
    return {
        "append": f"write('{folder}/old')",
        "create": f"write('{folder}/new')",
        "mkdir": f"os.mkdir('{folder}/folder')",
        "rmdir": f"os.rmdir('{folder}/empty')",
        "symlink": f"os.symlink('old', '{folder}/symlink')",
        "link": f"os.link('{folder}/old', '{folder}/link')",
        "fifo": f"os.mkfifo('{folder}/fifo')",
        "socket": f"socket(AF_UNIX).bind('{folder}/socket')",
        "empty": f"open('{folder}/old', 'w')",
        "rename": f"os.rename('{folder}/movable', '{folder}/moved')",
        "unlink": f"os.unlink('{folder}/doomed')",
    }


def furnish(box, folder):
    box.mkdir(folder, owner=10000)
    box.mkdir(f"{folder}/empty", owner=10000)
    for name in ("old", "movable", "doomed"):
        box.write(f"{folder}/{name}", "contents", owner=10000)


@pytest.mark.parametrize("abi", LEVELS)
def test_every_change_works_inside_a_grant_and_none_outside(box, abi):
    box.manifest("filesystem:write:/workspace/in")
    furnish(box, "/workspace/in")
    furnish(box, "/workspace/inn")
    assert set(attempt(box, changes("/workspace/in"), env=at_abi(abi)).values()) == {"ok"}
    assert set(attempt(box, changes("/workspace/inn"), env=at_abi(abi)).values()) == {"EACCES"}
    assert box.read("/workspace/inn/old") == "contents"
    assert set(attempt_unconfined(box, changes("/workspace/inn")).values()) == {"ok"}


@pytest.mark.parametrize("abi", LEVELS)
def test_a_file_outside_the_grants_cannot_be_emptied(box, abi):
    box.manifest()
    acts = [
        "os.truncate('/data/f', 0)",
        "os.open('/data/f', os.O_RDONLY | os.O_TRUNC)",
        "os.open('/data/f', 3 | os.O_TRUNC)",
        "syscall(437, -100, b'/data/f', struct.pack('QQQ', os.O_TRUNC, 0, 0), 24)",
    ]
    if platform.machine() == "x86_64":
        acts += ["syscall(2, b'/data/f', os.O_TRUNC | 1 << 40)", "syscall(85, b'/data/f', 0)"]
    box.write("/data/f", "contents", owner=10000)
    assert set(attempt(box, acts, env=at_abi(abi)).values()) <= {"EACCES", "ENOSYS"}
    assert box.read("/data/f") == "contents"
    assert set(attempt_unconfined(box, acts).values()) == {"ok"}
    assert box.read("/data/f") == ""


def test_a_grant_on_one_file_covers_that_file_alone(box):
    box.manifest("filesystem:write:/workspace/a", "filesystem:read:/workspace/a")
    furnish(box, "/workspace")
    box.write("/workspace/a", "a", owner=10000)
    acts = ["write('/workspace/a')", "read('/workspace/a')", "open('/workspace/a', 'w')"]
    others = ["write('/workspace/old')", "read('/workspace/old')", "os.listdir('/workspace')"]
    assert attempt(box, acts + others) == dict.fromkeys(acts, "ok") | dict.fromkeys(
        others, "EACCES"
    )
    assert set(attempt_unconfined(box, others).values()) == {"ok"}


@pytest.mark.parametrize("abi", LEVELS)
def test_files_move_between_granted_folders_and_not_across_the_boundary(box, abi):
    box.manifest("filesystem:write:/workspace/a", "filesystem:write:/workspace/b/*")
    for name in "abc":
        furnish(box, f"/workspace/{name}")
    crossings = [
        "os.rename('/workspace/a/old', '/workspace/c/x')",
        "os.rename('/workspace/c/movable', '/workspace/a/y')",
        "os.link('/workspace/c/old', '/workspace/a/z')",
    ]
    within = "os.rename('/workspace/a/movable', '/workspace/b/x')"
    results = attempt(box, [within, *crossings], env=at_abi(abi))
    assert results.pop(within) == "ok"
    assert set(results.values()) <= {"EACCES", "EXDEV"}
    assert set(attempt_unconfined(box, crossings).values()) == {"ok"}


def test_a_link_inside_a_grant_gives_nothing_outside_it(box):
    box.manifest("filesystem:write:/workspace", "filesystem:read:/workspace")
    box.write("/data/f", "contents", owner=10000)
    box.mkdir("/workspace", owner=10000)
    box.link("/workspace/way", "/data", owner=10000)
    acts = [
        "write('/workspace/way/f')",
        "read('/workspace/way/f')",
        "read('/proc/self/root/data/f')",
    ]
    assert set(attempt(box, acts).values()) == {"EACCES"}
    assert set(attempt_unconfined(box, acts).values()) == {"ok"}


def test_reads_are_open_until_the_first_read_capability(box):
    box.write("/data/f", "x")
    box.write("/context/f", "x")
    box.write("/workspace/f", "x", owner=10000)
    acts = {name: f"read('/{name}/f')" for name in ("data", "context", "workspace")}
    acts |= {"baseline": "read('/etc/passwd'), read('/app/berth.yml'), run('/bin/sh', '-c', ':')"}
    box.manifest("filesystem:write:/workspace")
    assert set(attempt(box, acts).values()) == {"ok"}
    box.manifest("filesystem:write:/workspace", "filesystem:read:/context")
    assert attempt(box, acts) == {
        "data": "EACCES",
        "context": "ok",
        "workspace": "EACCES",
        "baseline": "ok",
    }


def test_a_missing_write_path_is_made_and_only_its_leaf_is_the_apps(box):
    box.manifest("filesystem:write:/workspace/né/here", "filesystem:read:/context/absent")
    result = box.sh("echo x >/workspace/né/here/f").ok()
    assert box.path("/workspace/né").stat().st_uid == 0
    assert box.path("/workspace/né/here").stat().st_uid == 10000
    assert not box.path("/context").exists()
    assert "the read path /context/absent does not exist" in result.err


def test_boot_names_a_granted_path_that_the_uid_cannot_write(box):
    box.manifest("filesystem:write:/workspace")
    box.mkdir("/workspace", owner=1000)
    result = box.sh("touch /workspace/f")
    assert result.code == 1
    assert "/workspace is granted, but uid 10000 cannot write it" in result.err
    assert "--user 1000" in result.err
    assert "warning" not in box.sh("touch /workspace/f", "--user", "1000").ok().err
    assert box.path("/workspace/f").stat().st_uid == 1000


def test_the_operator_may_grant_any_path(box):
    box.manifest()
    box.mkdir("/srv/data", owner=10000)
    acts = {"write": "write('/srv/data/f')"}
    assert attempt(box, acts) == {"write": "EACCES"}
    assert attempt(box, acts, "--allow", "filesystem:write:/srv/data") == {"write": "ok"}


def test_inherited_descriptors_do_not_reach_the_app(box):
    box.manifest()
    box.write("/data/f", "")
    script = 'exec 7>>/data/f; exec "$@" sh -c "ls /proc/self/fd; echo leak >&7"'
    result = box.plain("sh", "-c", script, "sh", "agent-init", "--quiet", "--")
    assert result.out.split() == ["0", "1", "2", "3"]  # The last is the one that ls lists with.
    assert box.read("/data/f") == ""
    box.plain("sh", "-c", script, "sh").ok()
    assert box.read("/data/f") == "leak\n"


def test_a_log_that_stdout_appends_to_cannot_be_emptied_or_read_by_name(box):
    box.manifest("filesystem:read:/app")
    box.write("/data/log", "earlier\n")
    acts = "echo more >>/dev/stdout; ! (: >/dev/stdout); ! cat /data/log"
    box.plain("sh", "-c", f"exec agent-init sh -ec '{acts}' >>/data/log").ok()
    assert box.read("/data/log") == "earlier\nmore\n"
    status = os.stat(box.path("/data/log"))
    assert (status.st_gid, status.st_mode & 0o777) == (0, 0o644)
