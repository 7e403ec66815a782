"""A developer's laptop in a box, the tools on it, and mock registries for them."""

import base64
import gzip
import hashlib
import io
import json
import os
import shutil
import tarfile
import textwrap
from pathlib import Path

import pytest

from .box import ABI, PATH, at_abi
from .mocks import Origin, Reply, zipped
from .network import MOCK_RANGE
from .process import PATIENCE

HOME, PROJECT = "/home/u", "/home/u/project"
WRITE = ("--containment", "workspace-write")
REGISTRY = "registry.test"
NETWORK = ("--allow", f"network:host:{REGISTRY}", "--allow", MOCK_RANGE)

# The newest ABI, and the one that most users have.
USUAL_ABIS = sorted({6, ABI})


def installed(path):
    """A folder that scripts/install-tools fills."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "agent-init"
    folder = Path(os.environ.get("AGENT_INIT_CACHE", cache)) / path
    if not folder.exists():
        pytest.skip(f"scripts/install-tools has not made {path}")
    return folder


def finish(running):
    """With the patience for a compiler that starts from an empty cache."""
    running.popen.stdin.close()
    return running.wait(5 * PATIENCE)


class Laptop:
    """User 1000 works in ~/project. Scripts run under `sh -e`."""

    def __init__(self, box):
        self.box = box
        for folder in (HOME, PROJECT):
            box.mkdir(folder, owner=1000)
        box.write("/etc/passwd", f"root:x:0:0::/root:/bin/sh\nu:x:1000:1000::{HOME}:/bin/sh\n")
        box.env["HOME"] = HOME
        self.write("~/.gitconfig", "[user]\nname = A\nemail = a@example.com\n")
        self._prefix = ()

    def path(self, name):
        return self.box.path(os.path.join(PROJECT, name.replace("~", HOME)))

    def write(self, name, contents, mode=0o644):
        inside = Path(os.path.join(PROJECT, name.replace("~", HOME)))
        for folder in reversed(inside.parents):
            if not self.box.path(folder).exists():
                self.box.mkdir(folder, owner=1000)
        self.box.write(inside, contents, mode, owner=1000)

    def at_abi(self, level):
        self.box.env |= at_abi(level)

    def forbid_namespaces(self):
        """As plain Docker does."""
        self.box.install(Path(__file__).parents[3] / "build/release/tests/e2e/no_namespaces")
        self._prefix = ("no_namespaces",)

    def needs_namespaces(self):
        if self.plain("unshare --user --map-current-user --mount true").code:
            pytest.skip("needs user namespaces")

    def needs(self, *programs):
        for program in programs:
            if not shutil.which(program, path=PATH.partition(":")[2]):
                pytest.skip(f"needs {program}")

    def lend(self, path, programs="bin"):
        folder = installed(path)
        self.box.binds.append(f"{folder}:{folder}:ro")
        self.box.env["PATH"] = f"{folder}/{programs}:{self.box.env['PATH']}"
        return folder

    def lend_settings(self, pattern):
        for folder in Path("/etc").glob(pattern):
            self.box.binds.append(f"{folder}:{folder}:ro")

    def serve(self, respond):
        self.box.hosts(REGISTRY)
        return Origin(self.box.network.outside.bind(80), respond)

    def start(self, *command, cwd=PROJECT, **options):
        return self.box.start_plain(*self._prefix, *command, user=1000, cwd=cwd, **options)

    def run(self, *command, **options):
        return finish(self.start(*command, **options))

    def plain(self, script, **options):
        return self.run("sh", "-ec", textwrap.dedent(script), **options)

    def contained(self, script, *flags, **options):
        command = ("agent-init", *WRITE, *flags, "--", "sh", "-ec", textwrap.dedent(script))
        return self.run(*command, **options)

    def files(self, folder="~"):
        """All but the project, with sizes and times."""
        return {
            str(path): (path.lstat().st_size, path.lstat().st_mtime_ns)
            for path in self.path(folder).rglob("*")
            if not path.is_relative_to(self.path(PROJECT))
        }


def tarball(files):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = len(text.encode()), 1 << 30
            tar.addfile(entry, io.BytesIO(text.encode()))
    return gzip.compress(archive.getvalue(), mtime=0)


def as_json(value):
    return Reply(json.dumps(value), headers={"Content-Type": "application/json"})


def npm_registry(request):
    """Any package exports its own name. "scripted" also writes script-ran when it is installed."""
    name = request.target.split("/")[1]
    manifest = {"name": name, "version": "1.0.0"}
    if name == "scripted":
        manifest["scripts"] = {"postinstall": "touch $INIT_CWD/script-ran"}
    files = {"package.json": json.dumps(manifest), "index.js": f"module.exports = '{name}'"}
    archive = tarball({f"package/{file}": text for file, text in files.items()})
    if request.target.endswith(".tgz"):
        return Reply(archive)
    manifest["dist"] = {
        "tarball": f"http://{REGISTRY}/{name}/-/{name}-1.0.0.tgz",
        "integrity": "sha512-" + base64.b64encode(hashlib.sha512(archive).digest()).decode(),
    }
    return as_json(
        {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}
    )


def crate_registry(request):
    """A sparse index. Any crate has NAME, its own name."""
    if request.target == "/config.json":
        return as_json({"dl": f"http://{REGISTRY}/crates/{{crate}}"})
    name = request.target.rpartition("/")[2]
    crate = tarball(
        {
            f"{name}-1.0.0/Cargo.toml": f'[package]\nname = "{name}"\nversion = "1.0.0"\n',
            f"{name}-1.0.0/src/lib.rs": f'pub const NAME: &str = "{name}";',
        }
    )
    if request.target.startswith("/crates/"):
        return Reply(crate)
    entry = {"name": name, "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
    return Reply(
        json.dumps(entry | {"cksum": hashlib.sha256(crate).hexdigest()}), headers={"ETag": '"1"'}
    )


def go_proxy(request):
    """Any module example.com/NAME has Name."""
    module, _, file = request.target[1:].partition("/@v/")
    name = module.rpartition("/")[2]
    files = {"go.mod": f"module {module}\n", "a.go": f'package {name}\nconst Name = "{name}"\n'}
    replies = {
        "list": "v1.0.0\n",
        "v1.0.0.info": '{"Version": "v1.0.0"}',
        "v1.0.0.mod": files["go.mod"],
        "v1.0.0.zip": zipped({f"{module}@v1.0.0/{path}": text for path, text in files.items()}),
    }
    return Reply(replies[file]) if "/" in module and file in replies else Reply(status=404)


def python_tool_index(request):
    """Any package has a command of its own name, which prints that."""
    name = request.target.split("/")[2]
    info = f"{name}-1.0.dist-info"
    files = {
        f"{name}.py": f"def main():\n    print('{name}')\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    if request.target.endswith(".whl"):
        return Reply(zipped(files))
    link = f"/files/{name}/{name}-1.0-py3-none-any.whl"
    return Reply(
        f'<!DOCTYPE html><a href="{link}">wheel</a>', headers={"Content-Type": "text/html"}
    )


def maven_repository(request):
    """Any test:NAME:1 is a parent POM."""
    if not request.target.endswith(".pom"):
        return Reply(status=404)
    return Reply(
        "<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId><version>1</version>"
        f"<artifactId>{request.target.split('/')[2]}</artifactId><packaging>pom</packaging></project>"
    )
