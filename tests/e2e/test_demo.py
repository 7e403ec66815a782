"""scripts/demo, the first thing that a user runs."""

import os
import re
from pathlib import Path

import pytest

from harness import REPO
from harness.process import Process

pytestmark = pytest.mark.slow


def state_of_the_machine():
    """What the demo's boot would change, were it not in a container."""
    files = ["/etc/passwd", "/etc/group", "/etc/hosts"]
    made = ["/workspace", "/app", "/opt/venv", "/run/berth", "/usr/local/bin/agent-init"]
    made += ["/tmp/example", "/tmp/note", "/tmp/berth-context-bus.sock"]
    return (
        {name: Path(name).read_text() for name in files},
        {name: os.path.lexists(name) for name in made},
        sorted((REPO / "docker/example").rglob("*")),
        Process(["ip", "-oneline", "address", "show", "lo"], os.environ).finish().ok().out,
    )


@pytest.mark.usefixtures("box")  # for its skips
def test_the_demo_shows_each_verdict_and_leaves_the_machine_as_it_was(tmp_path):
    before = state_of_the_machine()
    demo = Process([REPO / "scripts/demo"], os.environ | {"TMPDIR": str(tmp_path)}, umask=0o077)
    lines = [line.split() for line in demo.finish().ok().out.splitlines()]

    assert [line[:2] for line in lines if line[:1] in (["allowed"], ["refused"])] == [
        ["allowed", "write"],
        ["refused", "write"],
        ["allowed", "publish"],
        ["allowed", "receive"],
        ["allowed", "fetch"],
        ["refused", "fetch"],
        ["allowed", "reach"],
        ["refused", "reach"],
        ["allowed", "print"],
        ["allowed", "send"],
        ["allowed", "write"],
        ["refused", "read"],
    ]
    assert "[Errno 13]" in demo.out and "403" in demo.out
    real, stand_in = re.findall(r"sk-\w+", demo.out)
    assert stand_in != real and len(stand_in) == len(real)
    assert "the host got the real key" in demo.out and "cat: .env: Permission denied" in demo.out
    assert state_of_the_machine() == before
    assert list(tmp_path.iterdir()) == []
    assert str(tmp_path) not in Path("/proc/mounts").read_text()
