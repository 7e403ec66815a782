"""Who is killed when the container itself runs out of memory."""

from engine import ON_DOCKER

pytestmark = ON_DOCKER

LIMIT = ["--memory=256m", "--memory-swap=256m", "--no-healthcheck"]
AGENT = "import signal; kept = b'x' * (150 << 20); print('held', flush=True); signal.pause()"
LOOP = ["python3", "-Sc", "kept = [b'x' * (1 << 20) for _ in range(400)]"]


def test_a_command_dies_before_the_larger_agent(engine, app):
    running = engine.start(*LIMIT, app, "python3", "-Sc", AGENT).wait_for("held\n")
    result = running.ask("--exec", "--json", *LOOP).json()
    assert result["exitCode"] == 137
    assert result["killed"] == [{"reason": "container_out_of_memory", "by": "kernel"}]
    assert running.stop() == 143


def test_without_the_ranking_the_agent_dies(engine, app):
    flags = [*LIMIT, "--env=BERTH_DISABLE_APP_CGROUPS=1"]
    running = engine.start(*flags, app, "python3", "-Sc", AGENT).wait_for("held\n")
    running.ask("--exec", *LOOP)
    running.finish().refused("the container or machine is out of memory", code=137)


def test_plain_docker_has_no_cgroups_to_require(engine, app):
    result = engine.run("--env=BERTH_REQUIRE_APP_CGROUPS=1", app, "true")
    result.refused("the apps can have no cgroups", "writable-cgroups")
