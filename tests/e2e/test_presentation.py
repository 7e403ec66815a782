"""How reports read: aligned, folded and coloured on a terminal, and plain anywhere else."""

import contextlib
import re

import pytest

from harness import at_abi
from harness.terminal import Terminal

REPORTS = "--describe --why=network:connect:22 --check-policy --doctor --status --help"
COLOUR = re.compile(r"\x1b\[[\d;]*m")


@pytest.fixture
def app(box):
    """On an old ABI, where every report has something to point out."""
    box.env |= at_abi(2)
    box.manifest("network:host:example.com")
    return box.idle()


def each_of(reports):
    return "sh", "-c", f"for each in {reports}; do agent-init $each; echo ==; done; echo END"


def on_a_terminal(app, reports, **env):
    with contextlib.closing(Terminal().resize(24, 72)) as terminal:
        app.spawn(*each_of(reports), env=env, **terminal.stdio).wait()
        return terminal.expect("END").screen.replace("\r\n", "\n").split("==\n")[:-1]


def test_colour_is_for_a_terminal_that_wants_it(app):
    coloured = on_a_terminal(app, REPORTS)
    assert len(coloured) == 6 and all(COLOUR.search(report) for report in coloured)
    plain = [COLOUR.sub("", report) for report in coloured]
    assert on_a_terminal(app, REPORTS, NO_COLOR="1") == plain
    assert on_a_terminal(app, REPORTS, TERM="dumb") == plain
    piped = app.exec(*each_of(REPORTS)).out.split("==\n")[:-1]
    assert [report.split() for report in piped] == [report.split() for report in plain]


def test_long_lines_are_folded_between_words_and_within_their_column(app):
    reports = on_a_terminal(app, "--describe --why=network:connect:22 --doctor", NO_COLOR="1")
    description, answer, doctor = (report.splitlines() for report in reports)
    table = doctor[2:-2]
    assert max(map(len, description + answer + table)) <= 72
    assert answer[-2].startswith("  fix:  add") and re.match(r" {8}\S", answer[-1])
    column = table[0].index("DETAIL")
    assert all(re.fullmatch(r"  \S", row[column - 2 : column + 1]) for row in table)


def test_status_is_aligned(app):
    heading, *rows = app.ask("--status").ok().out.split("\n\n")[1].splitlines()
    starts = [[word.start() for word in re.finditer(r"\S+", line)] for line in (heading, *rows)]
    assert len(rows) == 2 and starts == [starts[0]] * 3


def test_text_from_a_manifest_cannot_steer_the_terminal(box):
    rule = {"effect": "deny", "publish": "*", "message": "a\x1b[2Jb"}
    box.manifest(sandbox={"rules": [rule]})
    for arguments in (["--describe"], ["--why", "publish:\x1b[2J"]):
        text = box.run(*arguments).out
        assert "a\\x1b[2Jb" in text and "\x1b" not in text
