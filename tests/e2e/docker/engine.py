"""The real Docker engine. Everything made here has the run's label, and only that is removed."""

import itertools
import json
import os
import secrets
import shutil
import subprocess

import pytest

from harness import REPO, eventually
from harness.network import Namespace
from harness.process import Process

# One worker runs them all, so that the images are built once.
ON_DOCKER = [pytest.mark.docker, pytest.mark.xdist_group("docker")]

LOCKED_DOWN = ["--user=1000", "--cap-drop=ALL", "--read-only", "--tmpfs=/tmp"]
LOCKED_DOWN += ["--security-opt=no-new-privileges"]
BUILD_PATIENCE = 900


def call(*command, env=None):
    """Runs a command that must succeed, and returns its output."""
    process = Process(command, os.environ | (env or {}), stdin=subprocess.DEVNULL)
    return process.wait(BUILD_PATIENCE).ok().out.strip()


def succeeds(*command):
    return shutil.which(command[0]) and not subprocess.run(command, capture_output=True).returncode


def docker(*arguments):
    return call("docker", *arguments)


class Container(Process):
    """The client that is attached to a container."""

    def __init__(self, name, arguments, **options):
        super().__init__(["docker", *arguments], os.environ, **options)
        self.name = name

    def inspect(self):
        return json.loads(docker("container", "inspect", self.name))[0]

    def logs(self):
        result = Process(["docker", "logs", self.name], os.environ).finish().ok()
        return result.out + result.err

    def wait_until_ready(self, times=1):
        """Until the SDK has said so this many times. It does once for each app and boot."""

        def is_ready():
            is_running, log = self.inspect()["State"]["Running"], self.logs()
            assert is_running, log
            return log.count('" ready') == times

        eventually(is_ready, "the app's start")
        return self

    def spawn(self, *command, flags=(), **options):
        return Process(["docker", "exec", "-i", *flags, self.name, *command], os.environ, **options)

    def exec(self, *command, input="", flags=()):
        return self.spawn(*command, flags=flags).finish(input)

    def ask(self, *arguments, **options):
        return self.exec("agent-init", *arguments, **options)

    def rpc(self, app, export, **arguments):
        request = json.dumps({"id": "1", "export": export, "input": arguments}) + "\n"
        return self.ask("--rpc", app, input=request).ok().json()

    def stop(self):
        """Returns the exit code. It is 137 if Docker had to kill the container."""
        docker("stop", "--time", 50, self.name)
        return self.inspect()["State"]["ExitCode"]


class Engine:
    def __init__(self):
        self.name = f"agent-init-test-{secrets.token_hex(4)}"
        self.label = f"agent-init.test={self.name}"
        self._numbers = itertools.count()

        # Every layer inherits the label from here, those of a failed build too.
        self.base = self.new_name()
        call(REPO / "scripts/base-image", self.base, "--change", f"LABEL {self.label}")

    def new_name(self):
        return f"{self.name}-{next(self._numbers)}"

    def try_target(self, target, name=None, repo=REPO, **variables):
        """Builds a target of docker/Dockerfile, as `make image` does."""
        command = [repo / "scripts/image", target, name or self.new_name(), "--network=none"]
        command += ["--label", self.label] * (target == "binary")
        return Process(command, os.environ | {"BASE": self.base} | variables).wait(BUILD_PATIENCE)

    def build_target(self, target, **variables):
        self.try_target(target, name := self.new_name(), **variables).ok()
        return name

    def build(self, folder, **arguments):
        name = self.new_name()
        flags = ["--force-rm", "--network=none", "--tag", name]
        flags += [f"--build-arg={key}={value}" for key, value in arguments.items()]
        docker("build", *flags, folder)
        return name

    def import_folder(self, folder):
        name, archive = self.new_name(), f"{folder}.tar"
        call("tar", "-C", folder, "-cf", archive, ".")
        docker("import", "--change", f"LABEL {self.label}", archive, name)
        return name

    def start(self, *arguments, network=("--network", "none"), **options):
        """`docker run ARGUMENTS`."""
        name = self.new_name()
        own = ["--name", name, "--label", self.label, "--pull", "never", *network]
        return Container(name, ["run", *own, *arguments], **options)

    def run(self, *arguments, **options):
        return self.start(*arguments, **options).finish()

    def detach(self, *arguments, **options):
        container = self.start("--detach", *arguments, **options)
        container.finish().ok()
        return container

    def remove_containers(self):
        own = f"--filter=label={self.label}"
        if containers := docker("container", "ls", "--all", "--quiet", own).split():
            docker("container", "rm", "--force", "--volumes", *containers)
        if networks := docker("network", "ls", "--quiet", own).split():
            docker("network", "rm", *networks)

    def close(self):
        self.remove_containers()
        docker("image", "prune", "--all", "--force", f"--filter=label={self.label}")


class OtherHost(Namespace):
    """A container on an internal network. Its servers are threads of the test."""

    ALIASES = ["example.com", "example.org"]
    ALIASES += [f"{name}.example.com" for name in ("git", "model", "packages")]

    def __init__(self, engine):
        self.network = engine.new_name()
        docker("network", "create", "--internal", "--label", engine.label, self.network)
        (settings,) = json.loads(docker("network", "inspect", self.network))
        self.grant = f"network:private:{settings['IPAM']['Config'][0]['Subnet']}"

        joined = ["--network", self.network, *(f"--network-alias={name}" for name in self.ALIASES)]
        container = engine.detach(engine.base, "sleep", "3600", network=joined)
        self.name, self.address = container.name, self.address_of(container)
        self._fd = os.open(f"/proc/{container.inspect()['State']['Pid']}/ns/net", os.O_RDONLY)
        self._sockets = []

        # Docker's resolver passes on the names that it does not know, and they must stay in here.
        self.beside = ["--network", self.network, "--dns", self.address, "--dns-search", "."]

    def address_of(self, container):
        return container.inspect()["NetworkSettings"]["Networks"][self.network]["IPAddress"]


def folder_of(path, owner):
    """Makes a folder to mount."""
    path.mkdir()
    path.chmod(0o755)
    os.chown(path, owner, owner)
    return path
