"""What one app cannot do to another. Each act is tried on itself too, as the control."""

import shlex

import pytest

from harness import at_abi, attempts_command
from harness.apps import FEWEST_CAPABILITIES, shell_app

# As Python's SDK 0.2.1 does, it leaves the mode of its socket to the umask.
SERVE = """
import os, socket, sys, time
server = socket.socket(socket.AF_UNIX)
server.bind(os.environ["BERTH_RPC_SOCKET"])
server.listen()
os.write(os.open(os.environ["HOME"] + "/notes", os.O_CREAT | os.O_WRONLY, 0o666), b"mine")
with open(f"/workspace/{os.environ['BERTH_APP_NAME']}", "w") as file:
    print(os.getpid(), file=file)
time.sleep(600)
"""


def acts_on(name):
    pid = f"int(read('/workspace/{name}'))"
    acts = {
        "read scratch": f"read('/tmp/{name}/notes')",
        "list scratch": f"os.listdir('/tmp/{name}')",
        "write scratch": f"write('/tmp/{name}/new')",
        "write run folder": f"write('/run/berth/{name}/new')",
        "read policy": f"read('/run/berth/{name}.policy.json')",
        "read environment": f"read('/proc/%d/environ' % {pid})",
        "read memory map": f"read('/proc/%d/maps' % {pid})",
        "look at descriptors": f"os.readlink('/proc/%d/fd/1' % {pid})",
        "signal": f"os.kill({pid}, 0)",
        "continue": f"os.kill({pid}, signal.SIGCONT)",
        "renice": f"os.setpriority(os.PRIO_PROCESS, {pid}, 19)",
        "call": f"unix('/run/berth/{name}/rpc.sock')",
    }
    return {f"{name}: {what}": code for what, code in acts.items()}


@pytest.mark.parametrize("abi", [2, 9])
@pytest.mark.parametrize("command", [(), FEWEST_CAPABILITIES], ids=["default", "fewest"])
def test_an_app_cannot_reach_into_a_sibling(box, abi, command):
    """Even one that is granted all of /tmp, under a umask of 0."""
    output = {
        f"read output {fd}": f"os.open('/proc/self/fd/{fd}', os.O_RDONLY | os.O_NONBLOCK)"
        for fd in (1, 2)
    }
    control = acts_on("curious") | {"write output": "os.open('/dev/stdout', os.O_WRONLY)"}
    denied = acts_on("quiet") | output
    serve, shared = f"python3 -Sc {shlex.quote(SERVE)}", "filesystem:write:/workspace"
    script = f"""{serve} &
until [ -s /workspace/curious ] && [ -s /workspace/quiet ]; do sleep 0.05; done
{shlex.join(attempts_command(control | denied))}"""
    shell_app(box, "curious", script.encode(), shared, "filesystem:write:/tmp")
    shell_app(box, "quiet", f"exec {serve}".encode(), shared)
    results = box.plain(*command, "agent-init", env=at_abi(abi), umask=0).ok().json()
    assert {name: results[name] for name in control} == dict.fromkeys(control, "ok")
    assert {
        name: results[name] for name in denied if results[name] not in ("EACCES", "EPERM")
    } == {}


def test_each_app_is_held_to_its_own_policy(box):
    box.mkdir("/workspace/one", mode=0o777)
    box.mkdir("/workspace/two", mode=0o777)
    script = "touch /workspace/one/$BERTH_APP_NAME /workspace/two/$BERTH_APP_NAME; echo tried-$HOME"
    for name in "one", "two":
        shell_app(box, name, script + "; exec sleep 600", f"filesystem:write:/workspace/{name}")
    box.start().wait_for("tried-/tmp/one").wait_for("tried-/tmp/two")
    made = sorted(path.parts[-2:] for path in box.path("/workspace").glob("*/*"))
    assert made == [("one", "one"), ("two", "two")]
