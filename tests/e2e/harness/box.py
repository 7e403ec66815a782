"""A throwaway container image, which keeps its files from one boot to the next."""

import ctypes
import json
import os
import shutil
import textwrap
from pathlib import Path

import pytest

from .network import Network
from .process import Running

REPO = Path(__file__).resolve().parents[3]
BINARY = Path(os.environ.get("AGENT_INIT_BINARY", REPO / "build/agent-init")).resolve()
SANITIZED = BINARY.parent.name == "sanitize"
ABI = max(0, ctypes.CDLL(None).syscall(444, None, 0, 1))
PATH = "/usr/local/bin:/usr/sbin:/usr/bin"


def at_abi(level):
    """The environment under which agent-init uses this Landlock ABI. Skips if there is none."""
    if ABI < level:
        pytest.skip(f"needs Landlock ABI {level}")
    return {"AGENT_INIT_LANDLOCK_ABI": str(level)}


def needs_abi(level):
    return pytest.mark.skipif(ABI < level, reason=f"needs Landlock ABI {level}")


def skip_if_sanitized(reason):
    """Ends a test before its last check. What came before has still run under the sanitizers."""
    if SANITIZED:
        pytest.skip(f"under the sanitizers, {reason}")


def tool(name):
    """A program that tests/tests.mk builds from tests/e2e/NAME.c."""
    return REPO / "build/release/tests/e2e" / name


def sdk_environment(name):
    """A virtual environment that scripts/test made: "sdk-0.2.1", "sdk-newest" or "test"."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "agent-init"
    path = Path(os.environ.get("AGENT_INIT_CACHE", cache)) / "python" / name
    if not path.exists():
        pytest.skip(f"scripts/test has not made the Python environment {name}")
    return path


class Box:
    """Paths are as the container sees them. The working folder is /app."""

    def __init__(self, root):
        self.root = root
        self.env = {"PATH": PATH, "LANG": "C.UTF-8"}
        self.binds = [f"{BINARY}:/usr/local/bin/agent-init:ro"]
        self._network = None
        self._started = []
        root.chmod(0o755)
        self.mkdir("/app")
        self.mkdir("/tmp", mode=0o1777)

    def path(self, path):
        path = str(path)
        return self.root / (path[5:] if path.startswith("/usr/local") else path.lstrip("/"))

    def mkdir(self, path, mode=0o755, owner=0):
        self.path(path).mkdir(parents=True, exist_ok=True)
        return self._settle(path, mode, owner)

    def write(self, path, contents, mode=0o644, owner=0):
        self.path(path).parent.mkdir(parents=True, exist_ok=True)
        data = textwrap.dedent(contents).encode() if isinstance(contents, str) else contents
        self.path(path).write_bytes(data)
        return self._settle(path, mode, owner)

    def _settle(self, path, mode, owner):
        os.chown(self.path(path), owner, owner)
        self.path(path).chmod(mode)
        return path

    def read(self, path):
        return self.path(path).read_text()

    def link(self, path, target, owner=0):
        self.path(path).parent.mkdir(parents=True, exist_ok=True)
        self.path(path).symlink_to(target)
        os.lchown(self.path(path), owner, owner)

    def install(self, source, name=None):
        """Puts a program on the container's PATH."""
        self.mkdir("/usr/local/bin")
        shutil.copy(source, self.path(f"/usr/local/bin/{name or Path(source).name}"))

    def use_venv(self, name):
        self.binds.append(f"{sdk_environment(name)}:/opt/venv:ro")
        self.env["PATH"] = f"/opt/venv/bin:{PATH}"

    def manifest(self, *capabilities, name="app", folder="/app", **keys):
        """One key a line, and one capability a line from line 4."""
        lines = [
            f"name: {name}",
            "version: 1.0.0",
            "capabilities:" + ("" if capabilities else " []"),
        ]
        lines += [f"  - {json.dumps(each, ensure_ascii=False)}" for each in capabilities]
        lines += [f"{key}: {json.dumps(value)}" for key, value in keys.items()]
        return self.write(f"{folder}/berth.yml", "\n".join(lines) + "\n")

    @property
    def network(self):
        """Until this is first used, the container has only loopback."""
        self._network = self._network or Network()
        return self._network

    def hosts(self, *names):
        """Gives the other host these names, in /etc/hosts."""
        self.write("/etc/hosts", f"127.0.0.1 localhost\n{self.network.OUTSIDE} {' '.join(names)}\n")

    def start_plain(
        self, *command, env=None, user=0, cwd="/app", read_only=False, privileged=False, **options
    ):
        """Starts any command as PID 1. Other keywords go to Popen."""
        argv = [REPO / "scripts/throwaway", "-w", cwd]
        argv += [word for bind in self.binds for word in ("-b", bind)]
        argv += ["-n", self._network.inside.path] if self._network else []
        argv += ["-u", user] if user else []
        argv += ["-r"] * read_only + ["-p"] * privileged
        variables = {name: str(value) for name, value in (self.env | (env or {})).items()}
        self._started.append(Running([*argv, self.root, *command], variables, user, **options))
        return self._started[-1]

    def plain(self, *command, input="", **options):
        """Runs a command unconfined: the control of a denial test."""
        return self.start_plain(*command, **options).finish(input)

    def start(self, *arguments, **options):
        """Starts agent-init as PID 1."""
        return self.start_plain("agent-init", *arguments, **options)

    def run(self, *arguments, input="", **options):
        return self.start(*arguments, **options).finish(input)

    def sh(self, script, *flags, **options):
        return self.run(*flags, "--", "sh", "-ec", textwrap.dedent(script), **options)

    def python(self, code, *flags, **options):
        return self.run(*flags, "--", "python3", "-c", textwrap.dedent(code), **options)

    def idle(self, *flags, **options):
        """Boots an app that only waits, and returns once it runs."""
        command = ["sh", "-c", "echo app-is-up >&2; exec sleep 600"]
        return self.start(*flags, "--", *command, **options).wait_for("app-is-up")

    def close(self):
        try:
            for running in self._started if SANITIZED else ():
                running.finish_helpers()
        finally:
            for running in self._started:
                running.close()
            if self._network:
                self._network.close()
        for running in self._started:
            running.wait()
