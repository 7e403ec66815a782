"""A container with no network, in which Podman and Kubernetes run containers of their own."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from engine import BUILD_PATIENCE, call, docker

from harness import REPO, sdk_environment
from harness.network import Namespace

MOCK = "10.99.0.1"
RIGHTS = ("SYS_ADMIN", "NET_ADMIN", "SYS_PTRACE", "DAC_READ_SEARCH", "SYS_NICE", "SYSLOG")


class Node(Namespace):
    """It has `app` as the image localhost/berth-app:1. Mock servers are threads of the test."""

    def __init__(self, engine, app):
        installed = sdk_environment("test").parents[1] / "platforms"
        if not (installed / "kubernetes").exists():
            pytest.skip("run tests/platforms/install first")
        self.folder = Path(tempfile.mkdtemp(prefix="node."))
        call("cp", "-a", *(installed / "debian" / n for n in ("etc", "var", "home")), self.folder)
        self._save_images(engine, app, installed / "debian/usr/bin/catatonit")

        mounts = [f"{self.folder / name}:/{name}" for name in ("etc", "var", "home", "images")]
        mounts += [f"{installed}/debian/usr:/usr:ro", f"{installed}/kubernetes:/kubernetes:ro"]
        flags = [f"--volume={mount}" for mount in [*mounts, f"{REPO}:/repo:ro"]]
        flags += [f"--cap-add={name}" for name in RIGHTS]
        flags += [f"--security-opt={name}=unconfined" for name in ("seccomp", "systempaths")]
        flags += ["--cgroupns=private", "--device=/dev/fuse", "--device=/dev/net/tun"]
        flags += ["--tmpfs=/run:exec", "--tmpfs=/tmp:exec", "--env=KUBECONFIG=/var/kubeconfig"]
        flags += ["--env=PATH=/usr/sbin:/usr/bin:/kubernetes/bin"]
        self.container = engine.detach(*flags, engine.base, "catatonit", "-P")
        self.run("sh", "-c", "touch /run/is-node && /repo/tests/platforms/prepare-node").ok()
        self._fd = os.open(f"/proc/{self.container.inspect()['State']['Pid']}/ns/net", os.O_RDONLY)
        self._sockets = []

    def _save_images(self, engine, app, catatonit):
        """Under names that the archives alone have."""
        (self.folder / "images").mkdir(mode=0o755)
        (pause := self.folder / "pause").mkdir()
        shutil.copy(catatonit, pause)
        imported = engine.import_folder(pause)
        (pause / "Dockerfile").write_text(f'FROM {imported}\nENTRYPOINT ["/catatonit", "-P"]\n')
        for name, image in (("berth-app", app), ("pause", engine.build(pause))):
            (unpacked := self.folder / f"{name}.image").mkdir()
            call("sh", "-c", f"docker save {image} | tar -x -C {unpacked}")
            (listed,) = json.loads((unpacked / "manifest.json").read_text())
            listed["RepoTags"] = [f"localhost/{name}:1"]
            (unpacked / "manifest.json").write_text(json.dumps([listed]))
            for other in ("repositories", "index.json", "oci-layout"):
                (unpacked / other).unlink(missing_ok=True)
            call(
                "tar",
                "-cf",
                self.folder / f"images/{name}.tar",
                "-C",
                unpacked,
                *os.listdir(unpacked),
            )
            (self.folder / f"images/{name}.tar").chmod(0o644)

    def spawn(self, *command, rootless=False):
        flags = ["--user=1000:1000", "--env=XDG_RUNTIME_DIR=/run/user/1000"] * rootless
        return self.container.spawn(*command, flags=flags)

    def run(self, *command, input="", rootless=False):
        process = self.spawn(*command, rootless=rootless)
        with process.popen.stdin:
            process.send(input)
        return process.wait(BUILD_PATIENCE)

    def close(self):
        super().close()
        docker("container", "rm", "--force", self.container.name)
        shutil.rmtree(self.folder, ignore_errors=True)
