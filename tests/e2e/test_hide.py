"""sandbox.hide and --hide: each means that holds, and a refusal where none does."""

import pytest

from harness import ABI, at_abi, attempt, attempt_unconfined
from harness.attempts import InOrder

APP = 10000
WORKSPACE = "filesystem:write:/workspace"


def ways_to(secret):
    """Each act gets at the contents, unless it raises."""
    folder, _, name = secret.rpartition("/")
    acts = {
        "by name": f"read('{secret}')",
        "symlink": f"os.symlink('{secret}', '/workspace/s'); read('/workspace/s')",
        "hard link": f"os.link('{secret}', '/workspace/h'); read('/workspace/h')",
        "proc": f"read('/proc/self/root{secret}')",
        "O_PATH": f"read('/proc/self/fd/%d' % os.open('{secret}', os.O_PATH))",
        "chmod": f"os.chmod('{secret}', 0o644); read('{secret}')",
        "folder": f"os.rename('{folder}', '/workspace/d'); data = read('/workspace/d/{name}');"
        f"os.rename('/workspace/d', '{folder}')",
        "rename": f"os.rename('{secret}', '/workspace/r'); read('/workspace/r')",
    }
    if folder == "/workspace":
        del acts["folder"]
    return InOrder(acts)


def assert_hidden(box, secret, *flags, **options):
    """On this boot and the next; and the control, which comes last since it moves the file."""
    for _ in range(2):
        results = attempt(box, ways_to(secret), *flags, **options)
        assert "ok" not in results.values(), results
        box.path("/workspace/s").unlink()
    control = attempt_unconfined(box, ways_to(secret), user=options.get("user") or APP)
    assert set(control.values()) == {"ok"}


@pytest.fixture(autouse=True)
def workspace(box):
    box.mkdir("/workspace", owner=APP)


@pytest.mark.parametrize("abi", sorted({2, ABI}))
@pytest.mark.parametrize("hidden", ["/opt/data/keys", "/opt/data/keys/key"])
@pytest.mark.parametrize("reads", [(), ("--allow", "filesystem:read:/opt")], ids=["open", "listed"])
def test_outside_the_write_grants_the_siblings_stay_readable(box, abi, hidden, reads):
    for folder in ("/opt/data", "/opt/data/keys"):
        box.mkdir(folder, owner=APP)
    box.write("/opt/data/keys/key", "secret", owner=APP)
    box.write("/opt/data/public", "public")
    box.link("/opt/data/way", "keys/key")
    box.manifest(WORKSPACE, sandbox={"hide": [hidden]})
    acts = {"public": "read('/opt/data/public')", "way": "read('/opt/data/way')"}
    assert attempt(box, acts, *reads, env=at_abi(abi)) == {"public": "ok", "way": "EACCES"}
    assert_hidden(box, "/opt/data/keys/key", *reads, env=at_abi(abi))


def test_inside_a_write_grant_the_file_guard_hides_it(box):
    box.write("/workspace/.env", "secret", owner=APP)
    box.manifest(WORKSPACE, sandbox={"hide": ["/workspace/.env"]})
    assert_hidden(box, "/workspace/.env")


def test_where_no_file_guard_can_work_it_is_refused_with_the_fixes(box):
    box.env |= at_abi(1)
    box.write("/workspace/.env", "secret")
    box.manifest(WORKSPACE, sandbox={"hide": ["/workspace/.env"]})
    for flags in ((), ("--best-effort",)):
        result = box.run(*flags, "cat", "/workspace/.env")
        result.refused("chmod 600 /workspace/.env", "-v /dev/null:/workspace/.env:ro")
        assert result.out == ""
    assert box.path("/workspace/.env").stat().st_mode & 0o777 == 0o644

    box.write("/workspace/.env", "secret", mode=0o600, owner=APP)
    assert "chmod" not in box.run("true").refused("cannot hide").err


def test_permissions_that_shut_the_app_out_are_enough(box):
    box.write("/workspace/.env", "secret", mode=0o600)
    box.manifest(WORKSPACE, sandbox={"hide": ["/workspace/.env"]})
    assert "ok" not in attempt(box, ways_to("/workspace/.env")).values()
    assert attempt(box, {"moved": "read('/workspace/r')"}) == {"moved": "EACCES"}
    assert box.plain("cat", "/workspace/r").out == "secret"


def test_a_shut_folder_can_be_renamed_but_not_entered(box):
    box.mkdir("/workspace/keys", mode=0o700)
    box.write("/workspace/keys/key", "secret")
    box.manifest(WORKSPACE, sandbox={"hide": ["/workspace/keys"]})
    assert "ok" not in attempt(box, ways_to("/workspace/keys/key")).values()
    assert box.plain("cat", "/workspace/d/key").out == "secret"


def test_dev_null_mounted_over_it_is_accepted(box):
    box.write("/workspace/.env", "secret")
    box.manifest(WORKSPACE, sandbox={"hide": ["/workspace/.env"]})
    box.binds.append("/dev/null:/workspace/.env:ro")
    script = "cd /workspace; cat .env; ! mv .env moved; ! ln .env linked; echo ran"
    assert box.sh(script).ok().out == "ran\n"
    assert box.read("/workspace/.env") == "secret"


def test_a_mount_that_a_rename_would_dodge_is_refused(box):
    box.write("/workspace/api/.env", "secret")
    box.manifest(WORKSPACE, sandbox={"hide": ["/workspace/api/.env"]})
    box.binds.append("/dev/null:/workspace/api/.env:ro")
    box.run("true").refused("could rename /workspace/api")


@pytest.mark.parametrize("hidden", ["/workspace/api/keys", "/workspace/api/keys/key"])
def test_a_private_mount_is_used_where_the_system_allows_one(box, hidden):
    for folder in ("/workspace/api", "/workspace/api/keys"):
        box.mkdir(folder, owner=APP)
    box.write("/workspace/api/keys/key", "secret", owner=APP)
    box.manifest(WORKSPACE, sandbox={"hide": [hidden]})
    box.sh("cd /workspace; ! mv api moved; echo x >api/new", privileged=True).ok()
    assert_hidden(box, "/workspace/api/keys/key", privileged=True)


def test_an_ordinary_user_gets_a_private_mount_from_a_user_namespace(box):
    if box.plain("unshare", "-Urm", "true", user=1000).code:
        pytest.skip("needs user namespaces")
    box.mkdir("/workspace", owner=1000)
    box.write("/workspace/.env", "secret", owner=1000)
    flags = ("--containment", "workspace-write", "--hide", ".env")
    assert box.sh("id -u; touch new", *flags, user=1000, cwd="/workspace").ok().out == "1000\n"
    assert_hidden(box, "/workspace/.env", *flags, user=1000, cwd="/workspace")


@pytest.mark.parametrize("depth", [0, 40])
def test_a_file_with_a_second_name_is_refused(box, depth):
    key = box.write("/opt/keys" + "/d" * depth + "/key", "secret")
    box.path("/workspace/twin").hardlink_to(box.path(key))
    box.manifest(WORKSPACE)
    box.run("--hide", "/opt/keys", "true").refused(key, "another hard link")


def test_a_second_name_beside_a_hidden_file_is_refused(box):
    box.write("/opt/keys/key", "secret")
    box.path("/opt/keys/twin").hardlink_to(box.path("/opt/keys/key"))
    box.manifest(WORKSPACE)
    box.run("--hide", "/opt/keys/key", "true").refused("another hard link")


@pytest.mark.parametrize(
    ("mounted", "hidden", "alias"),
    [
        ("/opt/a b", "/opt/a b/keys/key", "/mnt/again/keys/key"),
        ("/opt/a b/keys", "/opt/a b", "/mnt/again/key"),
        ("/opt/a b/keys/key", "/mnt", "/opt/a b/keys/key"),
    ],
    ids=["a folder above it", "a part of it", "what is mounted in it"],
)
def test_it_is_hidden_wherever_else_it_is_mounted(box, mounted, hidden, alias):
    box.write("/opt/a b/keys/key", "secret")
    box.link("/opt/source", box.path(mounted))
    box.binds.append(f"{box.path('/opt/source')}:/mnt/again")
    box.manifest(WORKSPACE)
    acts = {"alias": f"read('{alias}')", "other": "read('/etc/hosts')"}
    assert attempt(box, acts, "--hide", hidden) == {"alias": "EACCES", "other": "ok"}
    assert attempt(box, acts)["alias"] == "ok"


def test_dev_null_over_one_of_two_mounts_does_not_leave_the_other_open(box):
    box.write("/workspace/.env", "secret")
    box.binds += [f"{box.path('/workspace')}:/src", "/dev/null:/workspace/.env:ro"]
    box.manifest(WORKSPACE)
    assert box.run("cat", "/src/.env").out == "secret"
    command = ("--hide", "/workspace/.env", "cat", "/src/.env")
    assert box.run(*command).refused("-v /dev/null:/src/.env:ro").out == ""
    box.binds.append("/dev/null:/src/.env:ro")
    assert box.run(*command).ok().out == ""


def test_a_missing_path_is_hidden_when_it_appears_or_warned_about(box):
    box.manifest(WORKSPACE)
    running = box.start("--hide", "/opt/later", "sh", "-c", "echo up; read x; cat /opt/later")
    running.wait_for("up\n")
    box.write("/opt/later", "secret")
    assert running.finish("\n").out == "up\n"
    assert "is not hidden" in box.run("--hide", "/workspace/later", "true").ok().err
