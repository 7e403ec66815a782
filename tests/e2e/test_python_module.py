"""The wheel, installed in a fresh environment and run where there is no checkout."""

import json
import platform
import re
import subprocess
import sys
import textwrap

import pytest

from harness import BINARY, MOCK_RANGE, REPO, SANITIZED
from harness.broker import API, GRANT, OTHER

pytestmark = pytest.mark.skipif(SANITIZED, reason="the wheel holds the release build")

# Leaves two processes, one of them a daemon that ignores TERM, and then says so.
TREE = "(trap '' TERM; setsid sleep 600 &); sleep 600 & echo $TMPDIR >started; wait"
PRELUDE = f"""
import agent_init, asyncio, dataclasses, json, os, pathlib, signal, subprocess, sys, time
TREE = {TREE!r}
started = pathlib.Path("/app/started")

def show(result):
    print(json.dumps(dataclasses.asdict(result)))

def is_ready():
    return started.exists() and started.read_text().endswith("\\n") and sleepers() == 2

def sleepers():
    return len(subprocess.run(["pgrep", "-x", "sleep"], capture_output=True).stdout.split())

def assert_all_is_gone():
    assert sleepers() == 0 and not os.path.exists(started.read_text().strip())
"""


def pip(*arguments):
    command = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments]
    subprocess.run(command, check=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    # With --old-file this builds nothing, so it cannot disturb other tests.
    make = ["make", "--old-file=all", "wheel", f"STAGE={folder}/stage", f"WHEEL_FOLDER={folder}"]
    subprocess.run(make, cwd=REPO, check=True)
    [path] = folder.glob("*.whl")
    return path


@pytest.fixture(scope="module")
def venv(wheel):
    folder = wheel.parent / "venv"
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", folder], check=True)
    pip("--python", folder / "bin/python3", "install", "--no-index", wheel)
    return folder


@pytest.fixture
def python(box, venv):
    """Runs a program as an ordinary user, in an environment that is not activated."""
    box.binds = [f"{venv}:/opt/venv:ro"]
    box.mkdir("/app", owner=1000)

    def run(code, **options):
        program = PRELUDE + textwrap.dedent(code)
        return box.plain("/opt/venv/bin/python3", "-c", program, user=1000, **options).ok()

    return run


def test_the_binary_is_on_the_environments_path_and_nothing_else_is_needed(python, venv):
    assert (venv / "bin/agent-init").read_bytes() == BINARY.read_bytes()
    python("""
        from importlib import metadata
        assert metadata.requires("agent-init") is None
        assert str(agent_init.executable()) == "/opt/venv/bin/agent-init"
        said = subprocess.check_output([agent_init.executable(), "--version"], text=True)
        assert said.split()[1] == metadata.version("agent-init")
    """)


def test_it_can_be_installed_into_a_folder(box, wheel):
    pip("install", "--no-index", "--target", box.path(box.mkdir("/opt/lib")), wheel)
    box.binds = []
    program = "import agent_init; print(agent_init.run('echo hi').stdout, end='')"
    assert box.plain("python3", "-c", program, env={"PYTHONPATH": "/opt/lib"}).ok().out == "hi\n"


@pytest.mark.parametrize("kind", ["manylinux2014", "manylinux_2_17", "musllinux_1_1"])
def test_pip_takes_it_for_another_system(wheel, tmp_path, kind):
    target = [f"--platform={kind}_{platform.machine()}", "--only-binary=:all:"]
    pip("install", "--no-index", *target, "--target", tmp_path, wheel)
    assert (tmp_path / "bin/agent-init").read_bytes() == BINARY.read_bytes()


@pytest.mark.parametrize("call", ["agent_init.run({})", "asyncio.run(agent_init.run_async({}))"])
def test_a_result_has_every_key_of_the_json(box, python, call):
    command = "cat; echo oops >&2; exit 3"
    result = python(
        f"""show({call.format(f"{command!r}, input='héllo' + chr(10), spill='all'")})"""
    ).json()
    assert result == {
        "exit_code": 3,
        "stdout": "héllo\n",
        "stderr": "oops\n",
        "timed_out": False,
        "truncated": False,
        "containment": "read-only",
        "denied": [],
        "spill": {"path": "/app/all", "bytes": 12, "lines": 2, "complete": True},
        "error": None,
        "log": "",
    }
    assert python(f"""show({call.format("'cat'")})""", input="not yours").json()["stdout"] == ""

    flags = ("--containment", "read-only", "--json", "--spill", "/tmp/all", "missing")
    keys = box.plain("/opt/venv/bin/agent-init", *flags).json()
    assert {re.sub("([A-Z])", r"_\1", key).lower() for key in keys} == result.keys() - {"log"}


def test_each_keyword_has_its_effect(box, python):
    box.mkdir("/app/work", owner=1000)
    box.write("/app/secret", "plain")
    box.write("/app/work/kept", "", owner=1000)
    python(
        """
        def works(command, **options):
            return agent_init.run(command, cwd=pathlib.Path("work"), **options).exit_code == 0

        write = {"containment": "workspace-write"}
        assert works("echo >new", **write) and not works("echo >new")
        assert works("echo >new", allow=["filesystem:write:/app/work"])
        assert works("cat ../secret") and not works("cat ../secret", hide=["/app/secret"])
        assert works("echo >kept", **write) and not works("echo >kept", readonly=["kept"], **write)
        assert works('test "$A" = "b c"', env={"A": "b c"})
        assert works("printenv MY_TOKEN", env={"MY_TOKEN": None}) and not works("printenv MY_TOKEN")
        assert works("printenv B", flags=["--env", "B=1"])

        late = agent_init.run("echo early; sleep 600", timeout=0.5)
        assert (late.exit_code, late.timed_out) == (124, True)
        cut = agent_init.run(["printf", "%s", "0123456789"], max_output=4)
        assert cut.truncated and cut.stdout.startswith("0123") and "456" not in cut.stdout
        """,
        env={"MY_TOKEN": "0123456789abcdef"},
    )


def test_no_value_can_weaken_the_sandbox_or_pass_for_a_flag(python):
    python("""
        weaker = {"AGENT_INIT_LANDLOCK_ABI": "0", "BERTH_REQUIRE_ENFORCEMENT": "0"}
        assert agent_init.run("echo >new", env=weaker).exit_code == 2
        assert agent_init.run(["--allow=filesystem:write:/app", "touch", "new"]).exit_code == 127
        assert not os.path.exists("new")
    """)


def test_a_refusal_is_a_result_and_a_mistake_is_an_exception(python):
    python("""
        refused = agent_init.run("true", allow=["network:host:"])
        assert refused.exit_code == 125 and refused.error and "fix:" in refused.log, refused
        assert "--nonsense" in agent_init.run("true", flags=["--nonsense"]).error
        for options, kind, words in (
            ({"allow": "network:host:a.test"}, TypeError, "takes a list"),
            ({"alow": []}, TypeError, "alow"),
            ({"flags": ["--help"]}, agent_init.Error, "no result"),
        ):
            try:
                sys.exit(repr(agent_init.run("true", **options)))
            except kind as error:
                assert words in str(error), error
    """)


def test_cancelling_ends_the_whole_tree_before_it_returns(python):
    python("""
        async def main():
            call = asyncio.create_task(agent_init.run_async(TREE, containment="workspace-write"))
            while not is_ready():
                assert not call.done(), call.result()
                await asyncio.sleep(0.01)
            call.cancel()
            await asyncio.wait([call])
            assert call.cancelled()
            assert_all_is_gone()

        asyncio.run(main())
    """)


def test_an_interrupted_call_ends_the_whole_tree_before_it_raises(python):
    python("""
        def interrupt(*_):
            if is_ready():
                signal.signal(signal.SIGALRM, signal.SIG_IGN)
                raise KeyboardInterrupt

        signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)
        try:
            sys.exit(repr(agent_init.run(TREE, containment="workspace-write", input=b"x" * 999999)))
        except KeyboardInterrupt:
            assert_all_is_gone()
    """)


def manuals_tool():
    return re.search(r"(?s)```python\n(.*?)```", (REPO / "docs/commands.md").read_text())[1]


def test_the_manuals_shell_tool(box, lab, python):
    lab.origin()
    tool = manuals_tool().replace(f'"{GRANT}"', f'"{GRANT}", "{MOCK_RANGE}"')
    box.plain("git", "init", "-q", user=1000).ok()
    command = f"curl -s {API} >got; cat got; curl -sf {OTHER}; echo >.git/hooks/pre-commit"
    said = python(f"{tool}\nprint(asyncio.run(shell({json.dumps(command)}, '/app')))").out
    assert said.startswith(f"exit 2\nnot granted: network:host:{OTHER}\nhello from {API}\n")
    assert "cannot create .git/hooks/pre-commit" in said
    assert len([line for line in manuals_tool().splitlines() if line]) <= 10


def test_a_type_checker_knows_the_module(venv, tmp_path):
    wrong = 'agent_init.run("ls", containment="none").exit_code + ""\n'
    (tmp_path / "tool.py").write_text(manuals_tool() + wrong)
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", venv / "bin/python3"]
    said = subprocess.run([*mypy, "tool.py"], cwd=tmp_path, capture_output=True, text=True).stdout
    assert sorted(re.findall(r"error: .*\[(.*)\]", said)) == ["arg-type", "operator"], said
