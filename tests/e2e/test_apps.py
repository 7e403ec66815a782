"""Several apps in one container: what each is given, and how the boot starts and ends."""

import json
import signal

import pytest

from harness.apps import FEWEST_CAPABILITIES, list_app, shell_app, start_ready

IDLE = 'echo "\\"$BERTH_APP_NAME\\" ready" >&2; exec sleep 600'


def ownership(box, path):
    status = box.path(path).stat()
    return status.st_uid, status.st_gid, status.st_mode & 0o7777


def test_each_app_has_its_own_user_folder_and_variables(box):
    report = 'echo "$(id)|$(pwd)|$HOME|$BERTH_APP_NAME|$BERTH_RPC_SOCKET|$BERTH_MANIFEST_PATH"; '
    for name in "one", "two":
        shell_app(box, name, report + IDLE)
    lines = sorted(start_ready(box).stop().out.splitlines())
    assert [line.split("|") for line in lines] == [
        [
            "uid={0} gid={0} groups={0},9999(berth)".format(f"{uid}(berth-{name})"),
            f"/app/apps/{name}",
            f"/tmp/{name}",
            name,
            f"/run/berth/{name}/rpc.sock",
            f"/app/apps/{name}/berth.yml",
        ]
        for uid, name in ((10000, "one"), (10001, "two"))
    ]


@pytest.mark.parametrize("command", [(), FEWEST_CAPABILITIES], ids=["default", "fewest"])
def test_folders_are_ready_before_any_app_starts_and_again_at_the_next_boot(box, command):
    shared = "filesystem:write:/workspace/shared"
    shell_app(box, "one", "touch /workspace/shared/one; " + IDLE, shared, "app:invoke:two")
    nested = "filesystem:write:/workspace/two", "filesystem:write:/workspace/two/deep"
    shell_app(box, "two", "touch /workspace/shared/two; chmod 777 ~; " + IDLE, shared, *nested)
    box.mkdir("/tmp/one", mode=0o777, owner=4321)
    for _ in range(2):
        assert "warning" not in start_ready(box, command=command).stop().err
        expected = {
            "/run/berth": (0, 0, 0o755),
            "/run/berth/two": (10001, 10001, 0o711),
            "/run/berth/two/peers": (10001, 10001, 0o711),
            "/run/berth/two/peers/one": (10001, 10000, 0o2710),
            "/tmp/one": (10000, 10000, 0o700),
            "/workspace/shared": (0, 9999, 0o2775),
            "/workspace/shared/one": (10000, 9999, 0o644),
            "/workspace/shared/two": (10001, 9999, 0o644),
            "/workspace/two": (10001, 10001, 0o755),
            "/workspace/two/deep": (10001, 10001, 0o755),
        }
        assert {path: ownership(box, path) for path in expected} == expected


def test_the_dev_workspace_is_opened_to_every_app(box):
    root = "/workspace/.berth/dev-workspace"
    box.write(f"{root}/notes", "", owner=1000)
    shell_app(box, "one", f"echo hello >> {root}/notes", "filesystem:write:/workspace")
    box.run(env={"BERTH_WORKSPACE_ROOT": root}).ok()
    assert box.read(f"{root}/notes") == "hello\n" and ownership(box, root) == (0, 9999, 0o2775)


def test_the_first_apps_exit_ends_the_container_and_a_companions_does_not(box):
    shell_app(box, "first", f"trap 'exit 7' USR1; ({IDLE}) & wait")
    shell_app(box, "brief", "exit 3")
    shell_app(box, "last", f"trap '' USR1; trap 'echo told; exit' TERM; ({IDLE}) & wait")
    running = box.start().wait_for('the app "brief" exited with status 3; the others carry on')
    running.wait_for('"first" ready').wait_for('"last" ready')
    status = running.ask("--status", "--json")
    assert [(app["name"], app["state"], app.get("exitCode")) for app in status.json()["apps"]] == [
        ("first", "running", None),
        ("brief", "exited", 3),
        ("last", "running", None),
    ]
    assert status.code == 1
    running.signal(signal.SIGUSR1)
    result = running.wait()
    assert (result.code, result.out) == (7, "told\n")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_reaches_every_app(box, number):
    script = f"trap 'echo $BERTH_APP_NAME; exit 5' TERM; ({IDLE}) & wait"
    for name in "one", "two":
        shell_app(box, name, script)
    running = start_ready(box)
    running.signal(number)
    result = running.wait()
    assert (result.code, sorted(result.out.split())) == (5, ["one", "two"])


def test_no_app_reads_the_containers_stdin_and_none_sees_an_end_of_its_own(box):
    shell_app(box, "one", "timeout 0.2 cat; echo $?")
    assert box.run(input="meant for nobody\n").ok().out == "124\n"


def test_a_command_is_ignored_with_a_warning(box):
    shell_app(box, "one", "echo the-app")
    result = box.run("echo", "the-command").ok()
    assert result.out == "the-app\n" and "the command echo is ignored" in result.err


def test_if_any_policy_is_invalid_nothing_starts_and_every_fault_is_named(box):
    shell_app(box, "good", "echo started")
    list_app(box, "bad", "filesystem:write:/etc")
    list_app(box, "worse", "nonsense")
    result = box.run().refused("/app/apps/bad/berth.yml:4", "/app/apps/worse/berth.yml:4")
    assert result.out == "" and not box.path("/run/berth").exists()


def test_if_one_app_has_nothing_to_run_nothing_starts(box):
    shell_app(box, "good", "echo started")
    list_app(box, "empty")
    assert box.run().refused("/app/apps/empty has neither").out == ""


def test_a_faulty_list_is_refused(box):
    for name in "one", "two":
        shell_app(box, name, "true", governs=True, exports=[{"name": "evaluate_action"}])
    one, two = json.loads(box.env["BERTH_APPS"])
    for listed, phrase in [
        ("[{", "not valid JSON"),
        (one, "BERTH_APPS"),
        ([{"name": "one"}], "workingDir"),
        ([one | {"workingDir": "/nowhere"}], "no berth.yml or policy in /nowhere"),
        ([one | {"name": "../uno"}], 'the app there is named "one"'),
        ([one, one], 'a second app is named "one"'),
        ([one, two], 'both "one" and "two" govern'),
        ([one] * 65, "the limit is 64"),
    ]:
        text = listed if isinstance(listed, str) else json.dumps(listed)
        box.run(env={"BERTH_APPS": text}).refused(phrase, "fix:")


def test_several_apps_need_root(box):
    for name in "one", "two":
        shell_app(box, name, "true")
    box.run(user=1000).refused("several apps cannot be kept apart under one uid")
    box.run("--user", "1000").refused("for a single app")


def test_sixty_four_apps_boot(box):
    for number in range(64):
        shell_app(box, f"app{number}", IDLE)
    status = start_ready(box).status()
    assert [app["uid"] for app in status["apps"]] == list(range(10000, 10064))
    assert status["healthy"]
