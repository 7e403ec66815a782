"""The operator's modes under plain `docker run` and `docker exec`."""

import pytest
from engine import LOCKED_DOWN, ON_DOCKER, folder_of

from harness import ABI
from harness.mocks import Origin

pytestmark = ON_DOCKER


@pytest.mark.parametrize("flags", [[], ["--user=1000", "--cap-drop=ALL"]], ids=["root", "no-root"])
def test_the_doctor_finds_what_is_declared_held(engine, app, other, flags):
    report = engine.run(*flags, app, "--doctor", "--json", network=other.beside).ok().json()
    assert report["landlockAbi"] == ABI
    lacking = {each["name"] for each in report["guarantees"] if not each["held"]}
    assert not lacking & {"writes", "truncation", "reads", "no-network", "broker-only"}
    if ABI < 10:
        pytest.skip("the other guarantees need Landlock ABI 10")
    assert lacking == ({"own-uid"} if flags else set())


def test_denials_are_traced_without_an_added_capability(engine, app):
    running = engine.start("-i", app, "--trace-denials")
    assert "[Errno 13]" in running.call("write_file", path="/var/tmp/a", text="hello")["error"]
    assert "result" in running.call("write_file", path="/workspace/a", text="hello")
    assert "filesystem:write:/var/tmp" in running.finish().ok().err


def test_exec_gives_docker_exec_the_apps_limits(engine, app, other):
    Origin(other.bind(80, "0.0.0.0"))
    peers = other.serve(8090, lambda client: None, "0.0.0.0")
    container = engine.detach(app, "--allow", other.grant, network=other.beside).wait_until_ready()

    script = "id -un; pwd; cat >/workspace/a; cat /workspace/a >/dev/stdout; touch /var/tmp/a"
    result = container.ask("--exec", "sh", "-c", script, input="typed\n").refused("denied", code=1)
    assert result.out == "berth-example\n/app\ntyped\n"
    container.exec("touch", "/var/tmp/a", flags=["--user=10000"]).ok()

    fetch = "import urllib.request as u; print(u.urlopen('http://example.com/').status)"
    assert container.ask("--exec", "python3", "-c", fetch).ok().out == "200\n"
    dial = ["python3", "-c", f"import socket; socket.create_connection(('{other.address}', 8090))"]
    container.ask("--exec", *dial).refused("Permission denied", code=1)
    assert peers == []
    container.exec(*dial).ok()

    report = container.ask("--exec", "--json", "--timeout=100ms", "sleep", "600").json()
    assert (report["exitCode"], report["timedOut"]) == (124, True)


@pytest.mark.parametrize("flags", [[], [*LOCKED_DOWN, "--init"]], ids=["root", "one-uid"])
def test_the_key_that_docker_gives_its_own_processes_stays_out_of_reach(
    engine, runtime, tmp_path, flags
):
    key = "sk-" + "s3cret" * 6
    (tmp_path / "berth.yml").write_text(
        "name: app\nversion: 1.0.0\ncapabilities: [network:host:example.com]\n"
        "sandbox: {credentials: {API_KEY: [example.com]}}\n"
    )
    flags = [*flags, "-e", f"API_KEY={key}", f"--volume={tmp_path}/berth.yml:/app/berth.yml:ro"]
    read_all = ["sh", "-c", "echo is up; read line; cat /proc/*/environ"]
    running = engine.start("-i", *flags, runtime, *read_all).wait_for("is up")
    guest = running.spawn(*read_all).wait_for("is up")

    assert key in running.exec(*read_all).out
    for seen in (running.ask("--exec", *read_all).out, running.finish().out):
        assert "API_KEY=sk-" in seen and key not in seen
    guest.finish()


def test_a_file_in_a_mounted_workspace_is_hidden_with_or_without_a_cover(engine, app, tmp_path):
    workspace = folder_of(tmp_path / "workspace", 1000)
    (workspace / ".env").write_text("KEY=secret\n")
    mount, mask = f"--volume={workspace}:/workspace", "/dev/null:/workspace/.env:ro"
    script = "cd /workspace; ln .env linked; mv .env moved; rm .env; ls -A; cat .env linked moved"
    hiding = [app, "--user", "1000", "--hide", "/workspace/.env", "sh", "-c", script]

    assert engine.run(mount, app, "--user", "1000", "cat", "/workspace/.env").out == "KEY=secret\n"
    assert engine.run(mount, *hiding).refused("Permission denied", code=1).out == ".env\n"
    assert engine.run(mount, "-v", mask, *hiding).out == ".env\n"
    assert (workspace / ".env").read_text() == "KEY=secret\n"
