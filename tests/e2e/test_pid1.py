"""Reaping, signals and shutdown, as PID 1 and beneath another init."""

import os
import signal
import textwrap

import pytest

from harness import eventually
from harness.process import children_of

# Like `docker run --init`, with a bystander that is none of our business.
BENEATH = 'sleep 600 & agent-init "$@"; code=$?; kill -0 $! && echo bystander-lives; exit $code'


class Init:
    def __init__(self, box, is_first):
        self.box, self.is_first = box, is_first
        box.manifest()

    def start(self, code, *flags):
        command = (
            *flags,
            "python3",
            "-u",
            "-c",
            "import os, signal, sys, time\n" + textwrap.dedent(code),
        )
        if self.is_first:
            self.running = self.box.start(*command)
        else:
            self.running = self.box.start_plain("sh", "-c", BENEATH, "sh", *command)
        return self.running

    @property
    def pid(self):
        return self.running.pid if self.is_first else self.running.child("agent-init")

    def wait(self):
        result = self.running.wait()
        assert self.is_first or "bystander-lives" in result.out
        return result


@pytest.fixture(params=[True, False], ids=["pid-1", "subreaper"])
def init(box, request):
    return Init(box, request.param)


def test_orphans_that_die_together_are_all_reaped(init):
    running = init.start("""
        gate, opener = os.pipe()
        if os.fork() == 0:
            for _ in range(300):
                if os.fork() == 0:
                    os.close(opener), os.read(gate, 1), os._exit(0)
            os._exit(0)
        os.wait(), print("orphaned"), input(), os.close(opener), input()
    """)
    running.wait_for("orphaned")
    eventually(lambda: len(children_of(init.pid)) == 302, "the orphans, the app and the bus")
    running.send("\n")
    eventually(lambda: len(children_of(init.pid)) == 2, "only the app and the bus")
    running.send("\n")
    init.wait().ok()


def test_signals_are_forwarded(init):
    running = init.start("""
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        print("ready")
        while True:
            print(int(signal.sigwait(signal.valid_signals())))
    """)
    assert running.read_line() == "ready"
    for name in "HUP INT QUIT USR1 USR2 WINCH ALRM PIPE CONT TSTP RTMIN RTMAX".split():
        os.kill(init.pid, number := getattr(signal, f"SIG{name}"))
        assert running.read_line() == str(int(number))


def test_every_exit_status_is_passed_on(box):
    box.manifest()
    script = """
        for n in $(seq 0 255); do agent-init sh -c "exit $n"; echo $?; done
        for n in 1 2 6 9 11 15 34; do agent-init sh -c "kill -$n \\$\\$"; echo $?; done
    """
    codes = [int(word) for word in box.plain("sh", "-c", script).out.split()]
    assert codes == [*range(256), 129, 130, 134, 137, 139, 143, 162]
    assert box.sh("exit 42").code == 42 and box.sh("kill -SEGV $$").code == 139


def test_the_app_starts_with_no_signal_blocked_or_ignored(box):
    box.manifest()
    wanted = box.plain("grep", "^Sig[BI]", "/proc/self/status").out
    assert box.run("grep", "^Sig[BI]", "/proc/self/status").out == wanted


# A handler of Python's would miss a signal that came just before a sleep.
DAEMONS = """
    def daemon(last_words=None, stopped=False):
        ready, tell = os.pipe()
        if os.fork() == 0:
            os.setsid()
            if os.fork():
                os._exit(0)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
            os.write(tell, b"%d" % os.getpid())
            while signal.sigwait([signal.SIGTERM]) and not last_words:
                continue
            os.write(1, last_words + b"\\n"), os._exit(0)
        pid = int(os.read(ready, 16))
        if stopped:
            os.kill(pid, signal.SIGSTOP)
"""


@pytest.mark.parametrize("stopped_from_outside", [False, True])
def test_every_session_gets_term_and_init_does_not_wait_out_the_grace(init, stopped_from_outside):
    code = DAEMONS + "\n    daemon(b'running'), daemon(b'stopped', stopped=True)"
    running = init.start(code + "\n    print('ready'), input(), exit(3)", "--grace", "1h")
    running.wait_for("ready")
    if stopped_from_outside:
        os.kill(init.pid, signal.SIGTERM)
    else:
        running.send("\n")
    result = init.wait()
    assert result.code == (143 if stopped_from_outside else 3)
    assert {"running", "stopped"} <= set(result.out.split())


def test_what_ignores_term_is_killed_after_the_grace(init):
    code = DAEMONS + "\n    daemon(), signal.signal(15, signal.SIG_IGN)"
    running = init.start(code + "\n    print('ready'), input()", "--grace", "100ms")
    running.wait_for("ready")
    os.kill(init.pid, signal.SIGTERM)
    assert init.wait().code == 137


def test_nothing_outlives_an_init_that_is_not_pid_1(box):
    box.manifest()
    app = "setsid sh -c 'trap \"\" TERM; echo >/tmp/app/up; sleep 600' & "
    app += "until [ -e /tmp/app/up ]; do sleep .01; done"
    script = 'agent-init --grace 100ms sh -c "$0"; cat /proc/[0-9]*/comm'
    assert box.plain("sh", "-c", script, app).out == "sh\n"


def test_an_app_can_use_the_bus_while_it_shuts_down(box):
    box.manifest()
    script = "trap 'echo termed; read x' TERM; (echo up; exec sleep 600) & wait"
    running = box.start("--grace", "1h", "sh", "-c", script)
    bus = running.wait_for("up\n").child("context-bus")
    running.signal(signal.SIGTERM)
    running.wait_for("termed")
    assert running.child("context-bus") == bus and not running.status()["healthy"]
    assert running.finish("\n").events("service_exited") == []


def test_a_guest_of_docker_exec_gets_term_too(box):
    box.manifest()
    running = box.idle("--grace", "1h")
    # The child says "up": until it has dropped its parent's trap, it would miss a TERM.
    script = "trap 'echo termed; exit 5' TERM; (echo up; exec sleep 600) & wait"
    guest = running.spawn("sh", "-c", script)
    guest.wait_for("up")
    assert running.stop().code == 143
    assert guest.wait().out == "up\ntermed\n"
