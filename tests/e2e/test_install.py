"""make, make install and the packages, each in a throwaway container with its own checkout."""

import hashlib
import json
import re
import shutil
import subprocess
import tarfile

import pytest

from harness import BINARY, REPO, SANITIZED

pytestmark = pytest.mark.skipif(SANITIZED, reason="about the release build only")

USER = 1000
BUILDER = {"user": USER, "cwd": "/checkout", "env": {"HOME": "/home/builder"}}
INSTALLED = {
    "bin/agent-init",
    "share/agent-init/berth.schema.json",
    "share/agent-init/example/berth.yml",
    "share/agent-init/example/src/app.py",
    "share/bash-completion/completions/agent-init",
    "share/doc/agent-init/copyright",
    "share/doc/agent-init/docs/install.md",
    "share/doc/agent-init/libraries.sha256",
    "share/man/man1/agent-init.1",
}


@pytest.fixture
def checkout(box):
    """An ordinary user's, already built, with the library sources in that user's cache."""
    copy = box.path(box.mkdir("/checkout"))
    parts = ["Makefile", "LICENSE", "bus", "docker", "docs", "init", "policy", "scripts"]
    parts += ["build/agent-init", "build/release"]
    subprocess.run(["cp", "-a", "--parents", *parts, copy], cwd=REPO, check=True)
    fetched = (REPO / "build/sources").resolve()
    sources = f"/home/builder/.cache/agent-init/{fetched.name}"
    box.link("/checkout/build/sources", sources)
    box.mkdir("/home/builder", owner=USER)
    subprocess.run(["chown", "-hR", f"{USER}:{USER}", copy], check=True)
    box.binds = [f"{fetched}:{sources}:ro"]
    return copy


def files(folder):
    """The time of last change of each file."""
    return {
        str(path.relative_to(folder)): path.lstat().st_ctime_ns
        for path in folder.rglob("*")
        if not path.is_dir()
    }


def check_example_runs(box, prefix):
    shutil.rmtree(box.path("/checkout"))
    box.binds = []
    box.use_venv("sdk-0.2.1")
    app = box.start_plain(f"{prefix}/bin/agent-init", cwd=f"{prefix}/share/agent-init/example")
    assert app.call("write_file", path="/workspace/note", text="hi")["result"] == {"bytes": 2}
    assert "Permission denied" in app.call("write_file", path="/tmp/note", text="hi")["error"]
    app.finish().ok()


def test_make_builds_as_an_ordinary_user_and_writes_only_in_build(box, checkout):
    box.plain("true").ok()
    (checkout / "build/release/init/main.o").unlink()
    (checkout / "build/agent-init").unlink()
    before = files(box.root)
    box.plain("make", **BUILDER).ok()
    changed = {name for name, _ in files(box.root).items() ^ before.items()}
    assert "checkout/build/agent-init" in changed
    assert [name for name in changed if not name.startswith("checkout/build/")] == []


def test_make_names_every_package_that_is_missing(box, checkout):
    for program in ("cksum", "find", "make", "nproc", "uname"):
        box.link(f"/few/{program}", shutil.which(program))
    bare = BUILDER | {"env": {"PATH": "/few", "HOME": "/home/new"}}
    box.plain("make", **bare).refused(
        "apt-get install gcc protobuf-c-compiler dpkg-dev perl.", code=2
    )


def test_nothing_is_fetched_without_the_security_suite(box, checkout):
    box.write("/etc/apt/sources.list", "deb http://127.0.0.1:1/debian bookworm main\n")
    box.write("/var/lib/dpkg/status", "")
    fetch = ("scripts/fetch-sources", "/home/builder/fetched")
    box.plain(*fetch, **BUILDER).refused("set DEBIAN_SECURITY_MIRROR", code=1)
    assert not box.path("/home/builder/fetched").exists()


def test_sudo_make_install_builds_nothing_and_its_example_runs(box, checkout):
    before = files(checkout)
    box.plain(
        "make", "install", cwd="/checkout", env={"HOME": "/root", "SUDO_USER": "builder"}
    ).ok()
    assert files(checkout) == before and files(box.path("/root")) == {}
    assert INSTALLED <= files(box.path("/usr/local")).keys()
    check_example_runs(box, "/usr/local")


def test_install_and_uninstall_honour_prefix_and_destdir(box, checkout):
    place = ["DESTDIR=/home/builder/my stage", "PREFIX=/opt/tools"]
    prefix = box.path("/home/builder/my stage/opt/tools")
    box.plain("sh", "-c", 'umask 077 && exec make install "$@"', "sh", *place, **BUILDER).ok()
    assert INSTALLED <= files(prefix).keys() and files(box.path("/usr/local")) == {}
    assert {path.stat().st_mode & 0o777 for path in prefix.rglob("*")} == {0o644, 0o755}

    (prefix / "bin/another").touch()
    box.plain("make", "uninstall", *place, **BUILDER).ok()
    assert list(files(prefix)) == ["bin/another"]


def test_dpkg_installs_the_package_and_its_example_runs(box, checkout):
    box.plain("make", "deb", **BUILDER).ok()
    box.write("/target/var/lib/dpkg/status", "")
    box.plain("sh", "-ec", "dpkg --root=/target --install /checkout/build/*.deb").ok()
    assert box.plain("dpkg", "--root=/target", "--verify", "agent-init").ok().out == ""
    assert INSTALLED <= {name.removesuffix(".gz") for name in files(box.path("/target/usr"))}
    check_example_runs(box, "/target/usr")


def test_the_tarball_has_the_licence_of_everything_in_the_binary(box, checkout):
    box.plain("make", "dist", **BUILDER).ok()
    [path] = checkout.glob("build/agent-init-*.tar.gz")
    top = path.name.removesuffix(".tar.gz")
    with tarfile.open(path) as tarball:
        assert {f"{top}/{name}" for name in INSTALLED} <= set(tarball.getnames())
        assert {member.uid for member in tarball} == {0}
        notices = tarball.extractfile(f"{top}/share/doc/agent-init/copyright").read().decode()

    own, *others = re.split(r"^======== (.*) ========$", notices, flags=re.MULTILINE)
    licences = dict(zip(others[::2], others[1::2], strict=True))
    version = box.plain("/checkout/build/agent-init", "--version").ok().out
    linked = set(re.findall(r"^  (\S+) ", version, re.MULTILINE))
    assert own.strip() == (REPO / "LICENSE").read_text().strip()
    assert licences.keys() == linked | {"sys/queue.h"} and {"musl", "openssl"} <= linked
    assert all(
        re.search(r"Permission is hereby|Redistribution|Apache", t) for t in licences.values()
    )


def test_dist_gives_checksums_and_a_list_of_what_is_linked(box, checkout):
    box.plain("make", "dist", **BUILDER).ok()
    checked = box.plain("sh", "-c", "cd build && sha256sum --check *.sha256", **BUILDER).ok()
    assert checked.out.count(": OK\n") == 3

    [path] = checkout.glob("build/*.cdx.json")
    listing = json.loads(path.read_text())
    own, parts = listing["metadata"]["component"], listing["components"]
    version = box.plain("/checkout/build/agent-init", "--version").ok().out
    assert version.split()[1] == own["version"]
    assert own["hashes"][0]["content"] == hashlib.sha256(BINARY.read_bytes()).hexdigest()
    fetched = [part for part in parts if part["name"] != "libgcc"]
    linked = re.findall(r"^  (\S+) (\S+)$", version, re.MULTILINE)
    assert [(part["name"], part["version"]) for part in fetched] == linked
    recorded = (REPO / "build/sources/SHA256SUMS").read_text()
    for part in fetched:
        assert f"{part['hashes'][0]['content']}  {part['description'].split()[-1]}\n" in recorded


def test_what_is_built_under_a_strict_umask_can_be_used_by_other_uids(box, checkout):
    (checkout / "build/agent-init").unlink()
    box.plain("sh", "-c", "umask 077 && make deb dist wheel", **BUILDER).ok()
    made = checkout.glob("build/agent[-_]init*")
    modes = sorted(path.stat().st_mode & 0o777 for path in made)
    assert modes == [0o644] * 5 + [0o755] * 2
    box.binds.append(f"{checkout}/build/agent-init:/opt/agent-init:ro")
    box.plain("/opt/agent-init", "--version", user=USER + 1).ok()


def packages(checkout):
    kinds = ("*.deb", "*.whl", "agent-init-*")
    paths = [path for kind in kinds for path in (checkout / "build").glob(kind)]
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}


@pytest.mark.slow
def test_another_folder_user_umask_and_cache_give_the_same_bytes(box, checkout):
    """The first checkout's binary was compiled in this machine's own folders."""
    make = "make deb dist wheel SOURCE_DATE_EPOCH=1700000000"
    box.plain(*make.split(), **BUILDER).ok()
    first = packages(checkout)
    assert len(first) == 6

    shutil.rmtree(checkout / "build")
    moved = checkout.rename(box.path("/another-folder"))
    box.binds = [bind.replace("/home/builder/.cache/agent-init", "/cache") for bind in box.binds]
    env = {"AGENT_INIT_CACHE": "/cache", "TZ": "Asia/Tokyo"}
    box.start_plain("sh", "-c", f"umask 077; {make}", cwd="/another-folder", env=env).wait(
        1200
    ).ok()
    assert packages(moved) == first
