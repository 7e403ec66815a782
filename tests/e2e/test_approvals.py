"""`ask` rules on --exec, and the operator's side of every `ask`."""

import pytest

from harness import eventually


@pytest.fixture
def running(box):
    box.manifest(sandbox={"rules": [{"effect": "ask", "exec_command": "echo *"}]})
    return box.idle()


def pending(running, count=1):
    def listed():
        questions = running.ask("--pending", "--json").json()
        return len(questions) == count and [questions]

    return eventually(listed, f"{count} questions")[0]


def ask(running, *words):
    return running.spawn("agent-init", "--exec", "echo", *words)


def test_a_command_waits_for_its_approval(running):
    command = ask(running, "one")
    (question,) = pending(running)
    assert (question["app"], question["request"]) == ("app", "exec_command: echo one")
    assert "echo one" in running.ask("--pending").ok().out
    running.ask("--exec", "true").ok()
    assert command.out == ""

    running.ask("--approve", question["id"]).ok()
    assert command.finish().ok().out == "one\n"
    running.ask("--approve", question["id"]).refused("no request", code=1)
    running.wait_for("approval_granted")
    assert [event["id"] for event in running.events("approval_requested")] == [question["id"]]

    again = ask(running, "one")
    running.ask("--reject", pending(running)[0]["id"]).ok()
    assert again.finish().refused("rejected").out == ""


def test_always_covers_that_request_alone(running):
    first, second = ask(running, "one"), ask(running, "one")
    running.ask("--approve", pending(running, 2)[0]["id"], "--always").ok()
    assert [each.finish().out for each in (first, second, ask(running, "one"))] == ["one\n"] * 3
    ask(running, "two")
    assert pending(running)[0]["request"].endswith("two")


def test_a_question_goes_when_its_asker_does(running):
    asker = running.spawn("sh", "-c", "agent-init --exec echo one & read x; kill $!")
    pending(running)
    asker.finish("\n")
    running.wait_for("approval_withdrawn")
    assert pending(running, 0) == []


def test_the_queue_is_bounded(running):
    running.spawn("sh", "-c", "for n in $(seq 32); do agent-init --exec echo $n & done; wait")
    pending(running, 32)
    ask(running, "one more").finish().refused("nobody approved")


@pytest.mark.parametrize("user", [0, 1000])
def test_an_app_cannot_answer(box, user):
    box.manifest(sandbox={"rules": [{"effect": "ask", "exec_command": "echo *"}]})
    script = "echo up >&2; read id; agent-init --approve $id; echo answered=$?; read x"
    running = box.start("sh", "-c", script, user=user).wait_for("up\n")
    command = ask(running, "one")
    (question,) = pending(running)
    running.send(f"{question['id']}\n")
    assert running.read_line() == "answered=1"
    running.ask("--approve", question["id"]).ok()
    command.finish().ok()


def test_the_request_cannot_drive_the_operators_terminal(running):
    ask(running, "\x1b[2J\r\x9b\u202eok\n7  app  harmless")
    pending(running)
    shown = running.ask("--pending").out + running.ask("--pending", "--json").out + running.err
    assert not set(shown) & set("\x1b\r\x9b\u202e") and "\n7  app" not in shown


@pytest.mark.slow
def test_no_answer_in_a_minute_is_a_refusal(running):
    command = ask(running, "one")
    assert pending(running)[0]["secondsLeft"] <= 60
    assert command.wait(patience=120).refused("nobody approved").out == ""
    running.wait_for("approval_expired")


def test_an_approval_starts_no_command_in_an_app_whose_time_has_run_out(lab):
    asks = {"rules": [{"effect": "ask", "exec_command": "echo *"}]}
    running = lab.boot_several(one=([], asks), two=([], asks | {"ttl": "6s"})).running
    late = running.spawn("agent-init", "--exec", "--app", "two", "echo", "ran")
    in_time = ask(running, "ran")
    running.wait_for("sandbox.ttl has run out")

    def approve_all():
        for question in running.ask("--pending", "--json").json():
            running.ask("--approve", question["id"]).ok()
        return None not in (late.popen.poll(), in_time.popen.poll())

    eventually(approve_all, "both commands to end")
    assert in_time.finish().ok().out == "ran\n"
    assert late.finish().refused("sandbox.ttl has run out").out == ""
