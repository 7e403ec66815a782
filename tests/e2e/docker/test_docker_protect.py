"""Protected paths under plain `docker run`, in a mounted repository of the same uid."""

import pytest
from engine import LOCKED_DOWN, ON_DOCKER, call, folder_of

from harness import BINARY
from harness.projects import ALL_SETS, CONTAINED, NO

pytestmark = ON_DOCKER

WORK = f"""{NO}
    cd /workspace; export GIT_AUTHOR_NAME=a GIT_COMMITTER_NAME=a EMAIL=a@example.com
    no 'cat .env'; no 'echo >.git/hooks/pre-commit'; no 'echo >.mcp.json'; no 'mv .git old'
    echo one >file; sed -i s/one/two/ file; git add -A; git commit -qm one
    mkdir bin; cp /bin/cat bin; bin/cat file; rm -r bin; git status --short
"""


@pytest.fixture
def mount(tmp_path):
    project = folder_of(tmp_path / "project", 0)
    call("git", "init", "-q", project)
    (project / ".env").write_text("KEY=secret\n")
    (project / ".gitignore").write_text(".env\n")
    call("chown", "-R", "1000:1000", project)
    return [f"--volume={project}:/workspace", f"--volume={BINARY}:/usr/local/bin/agent-init:ro"]


@pytest.mark.parametrize("network", [(), ("--allow", "network:host:example.com")], ids=["", "host"])
def test_under_containment(engine, mount, network):
    docker = [*LOCKED_DOWN, *mount, "--workdir=/workspace", engine.base]
    control = engine.run(*docker, "agent-init", *CONTAINED, "--", "sh", "-ec", WORK)
    control.refused("not refused: cat .env", code=99)
    result = engine.run(*docker, "agent-init", *CONTAINED, *network, *ALL_SETS, "sh", "-ec", WORK)
    assert result.ok().out == "two\n"


def test_in_a_boot_and_under_exec(engine, app, mount):
    container = engine.detach(mount[0], app, "--user", "1000", *ALL_SETS).wait_until_ready()
    assert "result" in container.rpc("example", "write_file", path="/workspace/a", text="x")
    refused = container.rpc("example", "write_file", path="/workspace/.git/config", text="x")
    assert "[Errno 13]" in refused["error"]
    assert container.ask("--exec", "sh", "-ec", WORK).ok().out == "two\n"
    assert container.stop() == 143


def test_a_new_program_runs_on_the_images_own_file_system(engine, mount):
    script = (
        "echo x >.env; agent-init $0 sh -ec '! cat .env && cp /bin/echo . && ./echo ran'; ls -A"
    )
    docker = [mount[1], "--user=1000", "--workdir=/var/tmp", engine.base]
    result = engine.run(*docker, "sh", "-ec", script, " ".join([*CONTAINED, "--protect", "env"]))
    assert result.ok().out == "ran\n.env\necho\n"
