"""Usage errors and their exit codes, and that docs/cli.md lists the whole interface."""

import re
import shlex

from harness import REPO

# A command line, its exit code, and words of the error or its fix.
MISTAKES = [
    ("--chek-policy", 125, "did you mean --check-policy?"),
    ("-x true", 125, "see agent-init --help"),
    ("--doctor --jsno", 2, "did you mean --json?"),
    ("--why", 2, "--why needs REQUEST"),
    ("--why --json", 2, "--why needs REQUEST"),
    ("--publish topic", 2, "--publish needs TOPIC JSON"),
    ("--describe extra", 2, 'does not take "extra"'),
    ("--compile-policy a b", 2, 'does not take "b"'),
    ("--status --doctor", 2, "--doctor cannot go with --status"),
    ("--status --status", 2, "--status is given twice"),
    ("--status --timeout 3", 2, "--timeout does not apply to --status"),
    ("--doctor --json=yes", 2, "--json takes no value"),
    ("--describe --containment sealed", 2, "use read-only, workspace-write or"),
    ("--describe --containment read-only --timeout 3", 2, "does not apply to --describe"),
    ("--describe --containment read-only --user 5", 2, "does not apply to --containment"),
    ("--describe --env KEY", 2, "--env applies only to --containment"),
    ("--approve first", 2, "is not an id"),
    ("--containment read-only", 125, "--containment needs a command"),
    ("--containment danger-full-access --hide /x true", 125, "cannot hide anything"),
    ("--containment danger-full-access --proxy-only true", 125, "cannot stop direct connections"),
    ("--containment read-only --env 1=b true", 125, "takes the name of a variable"),
    ("--containment read-only --max-output 1k true", 125, "is not a number"),
    ("--exec --allow network:connect:22 true", 125, "--allow does not apply to --exec"),
    ("--learn", 125, "--learn needs a command"),
    ("--spill file true", 125, "--spill does not apply to a boot"),
    ("--timeout soon true", 125, "like 500ms"),
    ("--timeout 0 true", 125, "above zero"),
    ("--user root true", 125, "is not UID[:GID]"),
    ("--user 0 true", 125, "root's files"),
    ("--policy= true", 125, "--policy needs FILE"),
    # Not usage: the answer is no.
    ("--describe", 1, "there is no berth.yml"),
    ("--status", 1, "no agent-init has booted here"),
]


def test_each_mistake_has_its_exit_code_cause_and_fix(box):
    script = "".join(f"agent-init {line} 2>&1; echo exit=$?\n" for line, _, _ in MISTAKES)
    outputs = re.findall(r"(.*?)exit=(\d+)\n", box.plain("sh", "-c", script).out, re.DOTALL)
    for (line, code, words), (output, got) in zip(MISTAKES, outputs, strict=True):
        assert int(got) == code and words in output and "fix: " in output, f"{line}: {output}"


def test_options_end_where_the_command_starts(box):
    words = shlex.split("--containment=read-only --timeout=1m printf %s, --json --help -- -h")
    assert box.run(*words).ok().out == "--json,--help,--,-h,"


def test_help_wins_over_any_mistake_and_fits_80_columns(box):
    text = box.run("--help").ok().out
    assert max(map(len, text.splitlines())) <= 80
    assert box.run("--why", "--nonsense", "-h", "--doctor").ok().out == text


def test_the_manual_lists_every_flag_and_every_variable(box):
    manual = (REPO / "docs/cli.md").read_text()
    flags = re.findall(r"^  (-\S+)", box.run("--help").out, re.MULTILINE)
    assert re.findall(r"^\| `(-[\w-]+)", manual, re.MULTILINE) == flags

    calls = (
        r'\b(?:getenv|env_get|env_set|port_from_env|variable_is|set_both_cases)\([^"();]*"(\w+)"'
    )
    source = "".join(path.read_text() for path in (REPO / "init").rglob("*.c"))
    variables = set(re.findall(calls, source))
    assert "BERTH_APPS" in variables
    assert {name for name in variables if f"`{name}`" not in manual} == set()
