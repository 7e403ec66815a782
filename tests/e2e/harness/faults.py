"""Runs a command again and again, with a fault at another of its system calls each time."""

import contextlib
import ctypes
import errno
import os
import shutil
import subprocess
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import takewhile

from .box import tool

PASSWD, GROUP = "root:x:0:0::/root:/bin/sh\nnode:x:1000:1000::/:/bin/sh\n", "root:x:0:\n"

# Makes what follows PID 1. An injector's route to it is "x1x".
AS_INIT = ["unshare", "--pid", "--mount-proc", "--kill-child"]


WAITS = {"epoll_wait", "epoll_pwait", "rt_sigtimedwait", "select", "pselect6"}

# These cannot fail, or nothing follows from it.
DULL = {"getpid", "getppid", "gettid", "getuid", "geteuid", "getgid", "getegid", "umask", "close"}
DULL |= {"arch_prctl", "set_tid_address", "rt_sigprocmask", "munmap", "exit_group"}
DULL |= {"poll", "ppoll"}  # How many there are depends on timing.


@dataclass
class Call:
    index: int
    name: str
    number: int
    nth: int  # among those of its name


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

    def start(self, call=None, action="fail", number=errno.ENOMEM):
        self._before()
        self._box.write("/calls", "")
        aim = (call.number, call.nth) if call else (0, 0)
        fault = [self._route, "/calls", *aim, action, int(number)]
        return self._container.spawn("inject", *fault, *self._command, **self._options)

    def _logged(self):
        seen = Counter()
        for index, number in enumerate(map(int, self._box.read("/calls").split()), 1):
            seen[number] += 1
            yield Call(index, call_name(number), number, seen[number])

    def has_begun_to_wait(self):
        return any(call.name in WAITS for call in self._logged())

    def calls(self):
        """Those of the latest run, until the process began to wait for events."""
        calls = list(takewhile(lambda call: call.name not in WAITS, self._logged()))

        # The size of the mount table varies, so the next run may need one mapping less.
        unsure = [call for call in calls if call.name == "mmap"][-1:]
        return [call for call in calls if call.name not in DULL and call not in unsure]

    def _strike(self, call, action, number):
        result = self.start(call, action, number).wait()
        *_, last = self._logged()
        assert (last.name, last.nth) == (call.name, call.nth), "this run took another course"
        return result

    def fail(self, call):
        return self._strike(call, "fail", errno.ENOMEM)

    def signal(self, call, number):
        return self._strike(call, "signal", number)
