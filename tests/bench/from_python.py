"""Runs /bin/true as a harness would, under each contender that is named on the command line, in
that order, and prints the seconds that each run took.

Each sandbox gets the system's folders to read, the working folder to write, and no network.
"""

import os
import subprocess
import sys
import time
from functools import partial

import agent_init
import nono_py
import sandlock

COMMAND = ["/bin/true"]
SYSTEM = ["/usr", "/etc", "/dev", "/proc"]
BUBBLEWRAP = (
    "/opt/peers/usr/bin/bwrap --unshare-pid --unshare-net --ro-bind / / --dev /dev --proc /proc "
    "--tmpfs /tmp --bind /app /app --die-with-parent"
)


def as_child(*prefix):
    return subprocess.run([*prefix, *COMMAND], capture_output=True, check=False).returncode


def under_agent_init():
    return agent_init.run(COMMAND, containment="workspace-write").exit_code


def under_nono():
    capabilities = nono_py.CapabilitySet()
    for path in SYSTEM:
        capabilities.allow_path(path, nono_py.AccessMode.READ)
    capabilities.allow_path(os.getcwd(), nono_py.AccessMode.READ_WRITE)
    capabilities.block_network()
    return nono_py.sandboxed_exec(capabilities, COMMAND).exit_code


def under_sandlock():
    return sandlock.Sandbox(fs_readable=SYSTEM, fs_writable=[os.getcwd()]).run(COMMAND).exit_code


CONTENDERS = {
    "agent-init": under_agent_init,
    "nono-py": under_nono,
    "sandlock": under_sandlock,
    "bubblewrap": partial(as_child, *BUBBLEWRAP.split()),
    "unconfined": as_child,
}

# A harness calls one sandbox again and again. After a fork of Python, its next writes are slow, and
# without the untimed call one contender would leave that cost to the next.
for name in sys.argv[1:]:
    CONTENDERS[name]()
    start = time.perf_counter()
    status = CONTENDERS[name]()
    print(time.perf_counter() - start)
    assert status == 0, f"{name} ended with {status}"
