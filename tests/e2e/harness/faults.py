"""Runs a command again and again, with a fault at another of its system calls each time."""

import contextlib
import ctypes
import errno
import os
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from itertools import takewhile

from .box import tool

PASSWD, GROUP = "root:x:0:0::/root:/bin/sh\nnode:x:1000:1000::/:/bin/sh\n", "root:x:0:\n"

# Makes what follows PID 1. An injector's route to it is "x1x".
AS_INIT = ["unshare", "--pid", "--mount-proc", "--kill-child"]


WAITS = {"epoll_wait", "epoll_pwait", "rt_sigtimedwait"}

# These cannot fail, or nothing follows from it.
DULL = {"getpid", "getppid", "gettid", "getuid", "geteuid", "getgid", "getegid", "umask", "close"}
DULL |= {"arch_prctl", "set_tid_address", "rt_sigprocmask", "munmap", "exit_group"}


@dataclass
class Call:
    index: int
    name: str


@cache
def call_name(number):
    resolve = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_num_arch
    resolve.restype = ctypes.c_char_p
    return resolve(0, number).decode()


def some_of(calls, each, but_all=()):
    """The first and last few of each name. With EVERY_CALL=1 in the environment, all of them."""
    chosen = []
    for name in {call.name for call in calls}:
        alike = [call for call in calls if call.name == name]
        take_all = os.environ.get("EVERY_CALL") or name in but_all
        chosen += alike if take_all else alike[:each] + alike[each:][-each:]
    return sorted(chosen, key=lambda call: call.index)


def idle(box):
    """A container in which nothing has booted."""
    return box.start_plain("sh", "-c", "echo up; exec sleep 600", privileged=True).wait_for("up")


@contextlib.contextmanager
def limited(pid, resource, value):
    """Lowers a soft limit of a running process for a while, as its own user may."""
    owner = os.stat(f"/proc/{pid}")

    def prlimit(*arguments):
        command = ["prlimit", f"--pid={pid}", *arguments]
        return subprocess.check_output(command, text=True, user=owner.st_uid, group=owner.st_gid)

    usual = prlimit(f"--{resource}", "--output=SOFT", "--noheadings").strip()
    prlimit(f"--{resource}={value}:")
    yield
    if os.path.exists(f"/proc/{pid}"):
        prlimit(f"--{resource}={usual}:")


def make_unbooted(box, *write_paths):
    """Removes what a boot leaves behind."""
    box.write("/etc/passwd", PASSWD)
    box.write("/etc/group", GROUP)
    for folder in ("/run", "/tmp", *write_paths):
        shutil.rmtree(box.path(folder), ignore_errors=True)
    box.mkdir("/run")
    box.mkdir("/tmp", mode=0o1777)


class Injector:
    """Aims at one process of a command, in a running container. inject.c explains `route`."""

    def __init__(self, box, container, route, *command, before=lambda: None, **options):
        box.install(tool("inject"))
        self._box, self._container, self._before, self._options = box, container, before, options
        self._route, self._command = route, command

    def start(self, index=0, action="fail", number=errno.ENOMEM):
        self._before()
        self._box.write("/calls", "")
        fault = [self._route, "/calls", index, action, int(number)]
        return self._container.spawn("inject", *fault, *self._command, **self._options)

    def _names(self):
        return [call_name(int(number)) for number in self._box.read("/calls").split()]

    def has_begun_to_wait(self):
        return not WAITS.isdisjoint(self._names())

    def calls(self):
        """Those of the latest run, until the process began to wait for events."""
        names = takewhile(lambda name: name not in WAITS, self._names())
        return [Call(index, name) for index, name in enumerate(names, 1) if name not in DULL]

    def _strike(self, call, action, number):
        result = self.start(call.index, action, number).wait()
        assert self._names()[call.index - 1 :] == [call.name], "this run took another course"
        return result

    def fail(self, call):
        return self._strike(call, "fail", errno.ENOMEM)

    def signal(self, call, number):
        return self._strike(call, "signal", number)
