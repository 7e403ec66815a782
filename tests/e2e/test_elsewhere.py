"""make, scripts/demo and scripts/test on a system that is not Debian and has no apt."""

import os
import shlex
import shutil
import subprocess

import pytest

from harness import REPO, SANITIZED
from harness.process import Result

pytestmark = pytest.mark.skipif(SANITIZED, reason="about the release build only")

# All that such a system is taken to have, beside a container engine.
PROGRAMS = """
    bash cat cksum cp dirname echo find grep install make mkdir mktemp nproc rm sh tr uname
"""
ENTRIES = ("make", "scripts/demo", "scripts/test")
USER = 1000


class Elsewhere:
    """A copy of the checkout, and a mount namespace in which the system says that it is Fedora."""

    def __init__(self, folder):
        self.folder, self.checkout, self.bin = folder, folder / "checkout", folder / "bin"
        unwanted = shutil.ignore_patterns(".git", "build", "__pycache__")
        shutil.copytree(REPO, self.checkout, ignore=unwanted, symlinks=True)
        self.bin.mkdir()
        self.lend(*PROGRAMS.split())
        self.call_it("fedora", 43)

    def call_it(self, name, version):
        (self.folder / "os-release").write_text(f'ID={name}\nVERSION_ID="{version}"\n')

    def lend(self, *programs):
        for program in programs:
            (self.bin / program).symlink_to(shutil.which(program))

    def mock_engine(self, name, info="true"):
        """It has every image, and only prints what it is asked to build or run."""
        script = f'case $1 in info) {info} ;; run) echo {name} "$@" ;; '
        script += f'build) cat >/dev/null; echo {name} "$@" ;; esac'
        (self.bin / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.bin / name).chmod(0o755)

    def run(self, command, **variables):
        words = ["env", "-i", f"PATH={self.bin}", f"HOME={self.folder}"]
        words += [f"{name}={value}" for name, value in variables.items()]
        script = f"mount --bind ../os-release /etc/os-release && exec {shlex.join(words)} {command}"
        done = subprocess.run(
            ["unshare", "--mount", "sh", "-c", script],
            cwd=self.checkout,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        return Result(done.returncode, done.stdout, done.stderr)


@pytest.fixture
def elsewhere(tmp_path):
    if os.geteuid() != 0:
        pytest.skip("needs root, to make private namespaces")
    return Elsewhere(tmp_path)


def complaint(result):
    """The one line that is not make's own."""
    [line] = [line for line in result.err.splitlines() if not line.startswith("make: ***")]
    assert result.code != 0 and result.out == ""
    return line


@pytest.mark.parametrize("system", [("fedora", 43), ("ubuntu", 24.04), ("debian", 11)])
def test_with_no_engine_one_line_says_what_to_install(elsewhere, system):
    elsewhere.call_it(*system)
    for entry in ENTRIES:
        assert complaint(elsewhere.run(entry)).endswith("install Docker or Podman")


def test_debian_13_needs_no_container_to_build(elsewhere):
    elsewhere.call_it("debian", 13)
    elsewhere.run("make").refused("apt-get install gcc", code=2)


def test_an_engine_that_does_not_answer_is_named_or_passed_over(elsewhere):
    elsewhere.mock_engine("docker", info="false")
    assert "`docker info` fails" in complaint(elsewhere.run("make dist"))
    elsewhere.mock_engine("podman")
    assert elsewhere.run("make dist").ok().out.startswith("podman run ")


@pytest.mark.parametrize("facts", ["  rootless: true", " rootless"])
def test_a_rootless_engine_builds_but_cannot_boot(elsewhere, facts):
    elsewhere.mock_engine("podman", info=f"echo '{facts}'")
    assert "SYS_ADMIN" not in elsewhere.run("make VARIANT=arm64 wheel").ok().out
    assert complaint(elsewhere.run("scripts/demo")).endswith("run it with sudo")
    elsewhere.mock_engine("podman", info="echo '  rootless: false'")
    assert "SYS_ADMIN" in elsewhere.run("scripts/demo").ok().out


def test_podman_alone_can_build_the_images(elsewhere):
    elsewhere.lend("sed", "tar")
    (elsewhere.checkout / "build").mkdir()
    (elsewhere.checkout / "build/agent-init").touch()
    command = "scripts/image app berth-app"
    assert complaint(elsewhere.run(command)).endswith("install Docker or Podman")
    elsewhere.mock_engine("podman")
    assert elsewhere.run(command).ok().out.startswith("podman build ")


def test_arguments_reach_the_container(elsewhere):
    elsewhere.mock_engine("docker")
    assert elsewhere.run("make VARIANT=arm64 deb").ok().out.endswith(" VARIANT=arm64 V= deb\n")
    assert elsewhere.run("scripts/test lint unit").ok().out.endswith(" setup lint unit\n")
    assert complaint(elsewhere.run("scripts/test platforms")).endswith("Debian 12 and Docker")
    elsewhere.run("make bench").refused("the targets are: all", code=2)
    elsewhere.run("make clean uninstall DESTDIR=../stage").ok()


@pytest.mark.tools
@pytest.mark.parametrize("engine", ["docker", "podman"])
def test_a_real_engine_builds_installs_and_runs_the_demo(elsewhere, engine):
    """The base image is made here, and the cache is this machine's, so nothing is pulled."""
    if not shutil.which(engine) or subprocess.run([engine, "info"], capture_output=True).returncode:
        pytest.skip(f"needs {engine}")
    base, cache = "agent-init-base", (REPO / "build/sources").resolve().parent
    if subprocess.run([engine, "image", "inspect", base], capture_output=True).returncode:
        subprocess.run([engine, "import", cache / "base-image.tar", base], check=True)
    (elsewhere.bin / engine).write_text(
        f'#!/bin/sh\nPATH={os.environ["PATH"]} exec {shutil.which(engine)} "$@"\n'
    )
    (elsewhere.bin / engine).chmod(0o755)
    subprocess.run(["chown", "-hR", str(USER), elsewhere.checkout], check=True)
    settings = {"BUILD_BASE": base, "AGENT_INIT_CACHE": cache}

    elsewhere.run("make", **settings).ok()
    build = elsewhere.checkout / "build"
    assert (build / "agent-init").read_bytes() == (REPO / "build/agent-init").read_bytes()
    assert {path.lstat().st_uid for path in build.rglob("*")} == {USER}
    assert "Permission denied" in elsewhere.run("scripts/demo", **settings).ok().out

    (elsewhere.bin / engine).unlink()
    elsewhere.run("make install PREFIX=../prefix").ok()
    assert elsewhere.run("../prefix/bin/agent-init --version").ok().out.startswith("agent-init ")
