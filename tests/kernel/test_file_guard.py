"""Protected paths on Linux 6.1, at each level of Yama that can be undone."""

from pathlib import Path

import pytest

from harness.projects import ALL_SETS, NO, USER, WORKSPACE

SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")

# The last part is done by an orphan, whose parent the guard must become.
WORK = f"""{NO}
    cd /workspace; no 'cat .env'; no 'echo >.git/config'; no 'truncate -s0 .git/config'
    mkdir new; cp /bin/cat new; echo x >file; new/cat file; rm -r new file
    (sh -c 'sleep 1; echo y >late' &); until test -s late; do sleep 0.2; done; rm late
"""


@pytest.fixture
def yama(box):
    """The setting is the whole machine's, so only the guest's is touched."""
    if not SCOPE.exists() or "result /run/result 9p" not in Path("/proc/mounts").read_text():
        pytest.skip("needs the guest of make test-kernel")
    for folder in (WORKSPACE, f"{WORKSPACE}/.git"):
        box.mkdir(folder, owner=USER)
    for file in (".env", ".git/config"):
        box.write(f"{WORKSPACE}/{file}", "# x\n", owner=USER)
    before = SCOPE.read_text()
    yield SCOPE.write_text
    SCOPE.write_text(before)


@pytest.mark.parametrize("network", [(), ("network:host:example.com",)], ids=["offline", "guarded"])
def test_under_yama_1_it_holds_in_a_boot_and_under_exec(box, yama, network):
    yama("1")
    box.manifest(f"filesystem:write:{WORKSPACE}", *network)
    command = ["sh", "-ec", f"{WORK}echo up; exec sleep 600"]
    running = box.start("--user", str(USER), *ALL_SETS, "--", *command).wait_for("x\nup")
    assert running.ask("--exec", "--", "sh", "-ec", WORK).ok().out == "x\n"


def test_under_yama_2_the_run_is_refused(box, yama):
    flags = ("--containment", "workspace-write", *ALL_SETS[:2], "--", "sh", "-c", "echo x >new")
    yama("1")
    box.run(*flags, user=USER, cwd=WORKSPACE).ok()
    yama("2")
    box.run(*flags, user=USER, cwd=WORKSPACE).refused("ptrace_scope")
