"""What an app leaves behind on one boot cannot steer root on the next."""

import pytest

from harness import attempt, attempt_unconfined

APP = 10000


def snapshot(box):
    places = [box.path("/victim"), *box.path("/victim").rglob("*")]
    return {path: (path.stat().st_uid, path.stat().st_gid, path.stat().st_mode) for path in places}


@pytest.fixture
def volume(box):
    box.mkdir("/workspace", owner=APP)
    box.write("/victim/file", "root's")
    box.mkdir("/victim/.berth")


@pytest.mark.usefixtures("volume")
@pytest.mark.parametrize(
    ("link", "grant", "flags", "env"),
    [
        ("/workspace/out", "filesystem:write:/workspace/out", (), {}),
        ("/workspace/out", "filesystem:write:/workspace/out/new", (), {}),
        ("/workspace/in", "filesystem:read:/workspace/in", (), {}),
        ("/workspace/secret", None, ("--hide", "/workspace/secret"), {}),
        ("/workspace/logs", None, ("--audit-log", "/workspace/logs/audit"), {}),
        ("/workspace/run", None, (), {"BERTH_CONTEXT_BUS_SOCKET": "/workspace/run/bus.sock"}),
        ("/workspace/w", None, (), {"BERTH_WORKSPACE_ROOT": "/workspace/w/.berth/dev-workspace"}),
        ("/workspace/a", None, (), {"BERTH_APPS": '[{"name":"a","workingDir":"/workspace/a"}]'}),
        ("/tmp/app", None, (), {}),
    ],
)
def test_a_planted_link_is_refused_by_name(box, link, grant, flags, env):
    box.manifest(*filter(None, [grant]))
    box.link(link, "/victim", owner=APP)
    before = snapshot(box)
    box.run(*flags, "true", env=env).refused(f"the symbolic link {link},")
    assert snapshot(box) == before


@pytest.mark.usefixtures("volume")
def test_roots_own_link_is_followed_only_where_no_app_could_have_moved_it(box):
    box.link("/workspace/out", "/victim")
    box.link("/data", "/workspace")
    box.sh("touch /data/new", "--allow", "filesystem:write:/data").ok()
    box.run("--allow", "filesystem:write:/workspace/out", "true").refused("/workspace/out,")


@pytest.mark.usefixtures("volume")
def test_links_where_init_removes_or_shares_files_are_not_followed(box):
    box.manifest("filesystem:write:/workspace")
    root = "/workspace/.berth/dev-workspace"
    box.write(f"{root}/own", "", owner=APP)
    for link in ("/run/berth/app/peers/old", "/tmp/berth-context-bus.sock", f"{root}/way"):
        box.link(link, "/victim", owner=APP)
    box.path(f"{root}/twin").hardlink_to(box.path("/victim/file"))
    before = snapshot(box)
    box.run("true", env={"BERTH_WORKSPACE_ROOT": root}).ok()
    assert snapshot(box) == before
    assert box.path(f"{root}/own").stat().st_gid == 9999
    assert not box.path("/run/berth/app/peers/old").is_symlink()


def test_the_policy_stays_roots(box):
    box.manifest("filesystem:write:/app")
    box.run("--compile-policy").ok()
    policy = "/app/.berth/capability-policy.json"
    acts = {
        "read": f"read('{policy}')",
        "write": f"write('{policy}')",
        "remove": f"os.unlink('{policy}')",
    }
    assert attempt(box, acts) == {"read": "ok", "write": "EACCES", "remove": "EACCES"}
    assert set(attempt_unconfined(box, acts, user=0).values()) == {"ok"}


def test_boot_warns_if_the_app_could_replace_its_manifest(box):
    box.manifest("filesystem:write:/app")
    assert "could replace" not in box.run("true").ok().err
    box.mkdir("/app", owner=APP)
    assert '"app" could replace /app/berth.yml' in box.sh("mv berth.yml b; mv b berth.yml").ok().err


@pytest.mark.parametrize(
    "name", ["github-api-broker", "context-bus", "egress-broker", "port-relay"]
)
def test_a_name_of_ours_is_refused(box, name):
    box.manifest(name=name)
    box.run("true").refused(name)


@pytest.mark.parametrize("private", ["key", "keys", "."])
def test_root_does_not_share_what_is_private_since_an_app_may_have_moved_it_there(box, private):
    root = "/workspace/.berth/dev-workspace"
    box.manifest("filesystem:write:/workspace")
    secret = box.write(f"{root}/{'keys/' * (private == 'keys')}key", "secret")
    box.path(f"{root}/{private}").chmod(0o700)
    assert box.run("cat", secret, env={"BERTH_WORKSPACE_ROOT": root}).refused(code=1).out == ""
    assert box.plain("cat", secret).out == "secret"
