"""--timeout, --max-output, --spill and --json, with --containment and with --exec."""

import os
import signal

import pytest

from harness import MOCK_RANGE, eventually
from harness.process import children_of, name_of

# Leaves a process in a session of its own that ignores TERM.
DAEMONISE = "(trap '' TERM; setsid sh -c 'echo up; exec tail -f /dev/null' &);"
USER = 1000


class Mode:
    """Both run beside a booted app, so that what they leave behind can be seen."""

    def __init__(self, box, name):
        box.manifest("network:host:granted.test", MOCK_RANGE)
        box.mkdir("/var/spill", owner=USER if name == "read-only" else 0)
        self.box, self.running, self.name = box, box.idle(), name
        self.flags, self.user = ["--exec"], 0
        if name == "read-only":
            self.flags = ["--containment", name, "--allow", "network:host:granted.test"]
            self.user = USER

    def spawn(self, script, *flags, **options):
        command = ("agent-init", *self.flags, *flags, "--", "sh", "-c", script)
        return self.running.spawn(*command, user=self.user, **options)

    def run(self, script, *flags):
        return self.spawn(script, *flags).finish()

    def has_leftovers(self):
        return self.running.exec("pgrep", "-x", "tail").code == 0


@pytest.fixture(params=["read-only", "policy"])
def mode(box, request):
    return Mode(box, request.param)


def test_a_timeout_ends_the_whole_tree(mode):
    result = mode.run(DAEMONISE + "sleep 600", "--timeout", "500ms", "--grace", "100ms")
    result.refused("timed out after 500ms", code=124)
    assert not mode.has_leftovers()
    mode.run("true", "--timeout", "1h").ok()


def test_the_tree_ends_with_the_command(mode):
    command = mode.spawn(DAEMONISE + "read x; exit 3", "--grace", "100ms").wait_for("up\n")
    eventually(mode.has_leftovers)
    assert command.finish("\n").code == 3 and not mode.has_leftovers()


@pytest.mark.parametrize("victim", ["first", "second", "group"])
def test_the_tree_ends_when_agent_init_is_killed(mode, victim):
    command = mode.spawn(DAEMONISE + "exec tail -f /dev/null", "--grace", "1h").wait_for("up\n")
    (first,) = children_of(command.popen.pid)
    (second,) = (pid for pid in children_of(first) if name_of(pid) == "agent-init")
    eventually(lambda: os.getpgid(second) == second and mode.has_leftovers())
    os.kill({"first": first, "second": second, "group": -command.popen.pid}[victim], signal.SIGKILL)
    eventually(lambda: not mode.has_leftovers(), "the end of the tree")
    eventually(lambda: not list(mode.box.path("/tmp").glob("agent-init.*")))


def test_term_is_passed_on(mode):
    script = "trap 'echo termed; exit 5' TERM; (echo up; exec sleep 600) & wait"
    command = mode.spawn(script).wait_for("up\n")
    os.kill(children_of(command.popen.pid)[0], signal.SIGTERM)
    result = command.wait()
    assert (result.code, result.out) == (5, "up\ntermed\n")


def test_output_is_capped_and_the_command_finishes(mode):
    result = mode.run("seq 200000; seq 3 >&2; exit 4", "--max-output", "10")
    assert (result.code, result.out) == (4, "1\n2\n3\n4\n5\n")
    assert result.err.startswith("1\n2\n3\n") and "1288901 bytes, 200003 lines" in result.err
    exact = mode.run("printf 12345", "--max-output", "5").ok()
    assert (exact.out, exact.err) == ("12345", "")


def test_the_spill_file_keeps_everything(box, mode):
    result = mode.run(
        "seq 200000; printf end", "--max-output", "2", "--spill", "/var/spill/all"
    ).ok()
    assert result.out == "1\n"
    assert "1288898 bytes, 200001 lines, are in /var/spill/all" in result.err
    assert box.read("/var/spill/all") == "".join(f"{n}\n" for n in range(1, 200001)) + "end"


def test_a_reader_that_stops_does_not_stop_the_timeout(mode):
    reader, writer = os.pipe()
    flags = ("--max-output", "100000000", "--timeout", "300ms", "--grace", "100ms")
    command = mode.spawn("tail -f /dev/null & yes", *flags, stdout=writer).wait_for("timed out")
    eventually(lambda: not mode.has_leftovers())
    os.close(reader), os.close(writer)
    assert command.wait().code == 124


def test_json_is_one_object_whatever_the_command_wrote(mode):
    result = mode.run(r"printf 'a\0\377\033\42\303\251\355\240\200'; echo e >&2; exit 3", "--json")
    assert (result.code, result.err, result.out.count("\n")) == (3, "", 1)
    assert result.json() == {
        "exitCode": 3,
        "stdout": 'a\0\ufffd\x1b"é\ufffd\ufffd\ufffd',
        "stderr": "e\n",
        "timedOut": False,
        "truncated": False,
        "containment": mode.name,
        "denied": [],
    }


def test_json_reports_a_timeout_and_a_cut(mode):
    answer = mode.run("sleep 600", "--json", "--timeout", "100ms").json()
    assert (answer["exitCode"], answer["timedOut"]) == (124, True)
    answer = mode.run("printf aéé", "--json", "--max-output", "4").json()
    assert answer["stdout"].startswith("aé") and answer["truncated"]
    answer = mode.run("exit 124", "--json").json()
    assert (answer["exitCode"], answer["timedOut"]) == (124, False)


def test_json_lists_the_brokers_refusals_as_capabilities(mode):
    mode.run("curl -s earlier.test")
    answer = mode.run("curl -s a.test a.test; curl -s https://b.test:8443", "--json").json()
    assert answer["denied"] == ["network:host:a.test", "network:host:b.test:8443"]


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        (("--containment", "read-only", "no-such-program"), 127),
        (("--containment", "no-such-mode", "true"), 125),
        (("--containment", "read-only", "--allow", "nonsense", "true"), 125),
        (("--exec", "true"), 125),
    ],
)
def test_json_says_why_nothing_ran(box, flags, code):
    result = box.run("--json", *flags, user=USER)
    assert result.code == result.json()["exitCode"] == code
    assert result.json()["error"] and result.json()["stdout"] == ""
