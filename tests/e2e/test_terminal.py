"""Job control, Ctrl-C, Ctrl-Z and resizing."""

import os
from pathlib import Path

import pytest

from harness.process import children_of, eventually
from harness.terminal import Terminal

# Prints each signal that it gets, and ends at the fourth. SIGQUIT shows that nothing came between.
SIGNAL_LOG = """
import os, signal
watched = {signal.SIGINT, signal.SIGWINCH, signal.SIGQUIT}
signal.pthread_sigmask(signal.SIG_BLOCK, watched)
print("ready")
for _ in range(4):
    info = signal.sigwaitinfo(watched)
    print(f"<{signal.Signals(info.si_signo).name} {info.si_pid} {os.get_terminal_size().columns}>")
"""
ECHO = 'echo ready; while read -r line; do echo "got $line"; done'
WRAPPERS = {
    "boot": ["agent-init", "--quiet"],
    "containment": ["agent-init", "--containment", "read-only"],
    "boot with a file guard": ["agent-init", "--quiet", "--readonly", "/tmp/app/x"],
    "contained with a guard": "agent-init --containment workspace-write --readonly x".split(),
}


@pytest.fixture
def terminal(box):
    box.manifest()
    terminal = Terminal().resize(24, 80)
    yield terminal
    terminal.close()


def start(box, terminal, *command):
    return box.start_plain(*Terminal.CLAIM, *command, **terminal.stdio)


def check_signals(terminal):
    """A sender of 0 is the kernel: the signal came from the terminal, and was not passed on."""
    terminal.expect("ready").type("\x03").expect("<SIGINT 0 80>")
    terminal.type("\x1c").expect("<SIGQUIT 0 80>")
    terminal.resize(50, 132).expect("<SIGWINCH 0 132>")
    terminal.type("\x1c").expect("<SIGQUIT 0 132>")
    assert terminal.screen.count("<SIG") == 4


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_ctrl_c_and_a_resize_reach_the_command_once(box, terminal, wrapper):
    running = start(box, terminal, *WRAPPERS[wrapper], "python3", "-c", SIGNAL_LOG)
    check_signals(terminal)
    running.wait().ok()


def test_exec_on_a_terminal(box, terminal):
    command = ("agent-init", "--exec", "python3", "-c", SIGNAL_LOG)
    guest = box.idle().spawn(*Terminal.CLAIM, *command, **terminal.stdio)
    check_signals(terminal)
    guest.wait().ok()


def test_ctrl_c_ends_an_app_that_does_not_handle_it(box, terminal):
    running = start(box, terminal, "agent-init", "sh", "-c", "echo ready; exec cat")
    terminal.expect("ready").type("\x03")
    assert running.wait().code == 130


def test_a_shell_as_the_app_has_job_control(box, terminal):
    running = start(
        box, terminal, "agent-init", "env", "PS1=app> ", "bash", "--norc", "--noediting"
    )
    terminal.expect("app> ").type(f"sh -c '{ECHO}'\n").expect("ready\r\n").type("\x1a")
    terminal.expect("Stopped").expect("app> ").type("fg\n").expect("done'")
    terminal.type("one\n").expect("got one").type("\x04").expect("app> ").type("exit 9\n")
    assert running.wait().code == 9
    assert "no job control" not in terminal.screen


def test_with_no_shell_above_ctrl_z_leaves_the_app_running(box, terminal):
    running = start(box, terminal, "agent-init", "sh", "-c", ECHO)
    terminal.expect("ready").type("\x1a").expect("^Z").type("one\n").expect("got one").type("\x04")
    running.wait().ok()


def has_stopped_shell(pid):
    is_one = "(sh) T" in Path(f"/proc/{pid}/stat").read_text()
    return is_one or any(map(has_stopped_shell, children_of(pid)))


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_under_a_shell_ctrl_z_suspends_the_job_and_fg_resumes_it(box, terminal, wrapper):
    # The outer sh keeps bash from being PID 1, where it would look like an init.
    running = start(box, terminal, "sh", "-c", "PS1='outer> ' bash --norc --noediting; exit $?")
    terminal.expect("outer> ").type(f"{' '.join(WRAPPERS[wrapper])} sh -c '{ECHO}'\n")
    terminal.expect("ready\r\n").type("\x1a").expect("Stopped").expect("outer> ")
    eventually(lambda: has_stopped_shell(running.popen.pid))  # Until then it could read the "fg".
    terminal.type("fg\n").expect("done'").type("one\n").expect("got one").type("\x04")
    terminal.expect("outer> ").type("exit 9\n")
    assert running.wait().code == 9


def test_the_app_can_open_its_terminal_and_hands_it_back_as_it_was(box, terminal):
    before = os.fstat(terminal.device)
    script = (
        "echo one >/dev/tty; echo two >/dev/stdout; echo three >/dev/stderr; head -1 /dev/stdin"
    )
    running = start(box, terminal, "agent-init", "sh", "-ec", script)
    terminal.expect("one\r\ntwo\r\nthree").type("four\n").expect("four\r\nfour")
    running.wait().ok()
    after = os.fstat(terminal.device)
    assert (after.st_mode, after.st_gid) == (before.st_mode, before.st_gid)


def test_the_app_cannot_type_into_the_terminal(box, terminal):
    code = """
import errno, fcntl, termios
try:
    fcntl.ioctl(0, termios.TIOCSTI, b"x"), print("<typed>")
except OSError as error:
    print(f"<{errno.errorcode[error.errno]}>")
"""
    start(box, terminal, "python3", "-c", code).wait().ok()
    terminal.expect(">")
    # Where the kernel has turned it off, it answers EIO, which still differs from our refusal.
    assert "<typed>" in terminal.screen or "<EIO>" in terminal.screen
    start(box, terminal, "agent-init", "python3", "-c", code).wait().ok()
    terminal.expect("<EPERM>")
