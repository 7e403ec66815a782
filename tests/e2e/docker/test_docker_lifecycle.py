"""agent-init as the first process of a real container: flags of docker run, stop and restart."""

import pytest
from engine import ON_DOCKER, docker, folder_of

from harness import eventually
from harness.terminal import Terminal

pytestmark = ON_DOCKER


@pytest.fixture
def terminal():
    """The one that a user runs the docker client on."""
    terminal = Terminal().resize(24, 80)
    yield terminal
    terminal.close()


def test_a_detached_app_stays_up_and_serves_again_after_a_restart(engine, app):
    container = engine.detach(app).wait_until_ready()
    assert "result" in container.rpc("example", "write_file", path="/workspace/a", text="first")
    first = container.ask("--status", "--json").ok().json()["bootId"]

    docker("restart", container.name)
    container.wait_until_ready(times=2)
    container.ask("--publish", "greetings", '{"text": "from outside"}').ok()
    assert container.rpc("example", "receive")["result"] == {"text": "from outside"}
    assert container.ask("--status", "--json").ok().json()["bootId"] != first
    assert container.exec("cat", "/workspace/a").out == "first"
    assert container.exec("grep", "-c", "^berth-example:", "/etc/passwd").out == "1\n"
    assert container.stop() == 143


def test_the_app_boots_again_after_docker_kill(engine, app):
    container = engine.detach(app).wait_until_ready()
    docker("kill", container.name)
    docker("start", container.name)
    container.wait_until_ready(times=2)
    assert "result" in container.rpc("example", "write_file", path="/workspace/a", text="hello")


@pytest.mark.parametrize("flags", [[], ["--init"]], ids=["pid-1", "under-docker-init"])
def test_docker_stop_reaches_every_session_and_the_exit_code_is_the_apps(engine, app, flags):
    script = """
        setsid sh -c 'trap "echo stray got TERM; exit" TERM
            (echo stray is up; exec sleep 600) & wait' &
        trap 'exit 7' TERM
        (echo app is up; exec sleep 600) & wait
    """
    running = engine.start(*flags, app, "sh", "-c", script)
    running.wait_for("stray is up").wait_for("app is up")
    assert running.stop() == 7
    assert "stray got TERM" in running.wait().out


def test_an_app_that_ignores_term_is_killed_by_us_and_not_by_docker(engine, app):
    script = "trap '' TERM; echo app is up; sleep 600"
    flags = ["--grace", "100ms", "--audit-log", "/var/log/audit"]
    running = engine.start(app, *flags, "sh", "-c", script).wait_for("app is up")
    assert running.stop() == 137
    assert '"event":"boot_ended"' in docker("cp", f"{running.name}:/var/log/audit", "-")


@pytest.mark.parametrize("flags", [[], ["--init"]], ids=["pid-1", "under-docker-init"])
def test_a_shell_on_a_terminal_has_job_control(engine, app, terminal, flags):
    arguments = ["-it", "-e", "PS1=prompt>", *flags, app, "bash", "--norc"]
    running = engine.start(*arguments, **terminal.stdio)
    use_job_control(terminal)
    assert running.wait().code == 3


def test_a_shell_through_docker_exec_is_confined_and_has_job_control(engine, app, terminal):
    container = engine.detach("-e", "PS1=prompt>", app).wait_until_ready()
    command = ["agent-init", "--exec", "bash", "--norc"]
    shell = container.spawn(*command, flags=["-t"], **terminal.stdio)
    use_job_control(terminal)
    assert shell.wait().code == 3


def use_job_control(terminal):
    terminal.expect("prompt>")
    terminal.type("echo tty-$UID >/dev/tty; echo out-$UID >/dev/stdout; touch /var/tmp/a\n")
    terminal.expect("tty-10000").expect("out-10000").expect("Permission denied")
    terminal.type("sh -c 'echo job-$((1 + 1)); exec cat'\n").expect("job-2")
    terminal.type("\x1a").expect("Stopped")
    terminal.type("kill -KILL %1; sh -c 'echo job-$((1 + 2)); exec cat'\n").expect("job-3")
    terminal.type("\x03").expect("prompt>")
    terminal.type("echo status-$?; exit 3\n").expect("status-130")


def test_the_runtime_stays_up_on_a_terminal_with_no_input(engine, app):
    container = engine.detach("-t", app).wait_until_ready()
    container.ask("--status").ok()
    assert container.stop() == 143


def test_the_app_can_reopen_the_pipes_that_docker_gives_it(engine, app):
    script = "cat /dev/stdin >/dev/stdout; echo to-stderr >/dev/stderr"
    result = engine.start("-i", app, "sh", "-ec", script).finish("through").ok()
    assert result.out == "through"
    assert "to-stderr\n" in result.err


def test_a_mounted_workspace_of_another_uid_is_named_and_user_makes_it_work(engine, app, tmp_path):
    mount = f"--volume={folder_of(tmp_path / 'workspace', 1000)}:/workspace"
    result = engine.run(mount, app, "touch", "/workspace/a")
    result.refused("/workspace is granted, but uid 10000 cannot write", "--user 1000", code=1)

    running = engine.start("-i", mount, app, "--user", "1000")
    assert "result" in running.call("write_file", path="/workspace/a", text="hello")
    assert "warning" not in running.finish().ok().err
    assert [path.stat().st_uid for path in (tmp_path / "workspace").iterdir()] == [1000]


def test_the_app_can_write_to_a_new_volume(engine, app):
    assert "warning" not in engine.run("-v", "/workspace", app, "touch", "/workspace/a").ok().err


def test_the_health_check_follows_the_services(engine, app, tmp_path):
    def health():
        return container.inspect()["State"]["Health"]["Status"]

    service = "{name: sleeper, command: [sleep, '600'], restart: never}"
    (tmp_path / "services.yml").write_text(f"services: [{service}]")
    mount = f"--volume={tmp_path}/services.yml:/etc/agent-init/services.yml"
    container = engine.detach("--health-interval=500ms", "--health-retries=1", mount, app)
    eventually(lambda: health() == "healthy")
    services = container.ask("--status", "--json").json()["services"]
    (pid,) = (service["pid"] for service in services if service["name"] == "sleeper")
    container.exec("sh", "-c", f"kill {pid}").ok()
    eventually(lambda: health() == "unhealthy")
