"""The man page and the bash completion keep step with --help."""

import re
import subprocess

import pytest

from harness import BINARY, REPO


@pytest.fixture(scope="module")
def syntax():
    """The operands of each flag, as --help has them."""
    text = subprocess.check_output([BINARY, "--help"], text=True)
    found = dict(re.findall(r"^  (-\S+) ?((?:[^a-z ]+ ?)*?)(?= +[A-Z][a-z]|$)", text, re.MULTILINE))
    assert list(found) == re.findall(r"^  (-\S+)", text, re.MULTILINE) and "--doctor" in found
    return {flag: operands.strip() for flag, operands in found.items()}


def complete(line):
    script = '. "$1"; COMP_LINE=$2 COMP_POINT=${#2}; _agent_init; echo "${COMPREPLY[@]}"'
    command = ["bash", "-c", script, "bash", REPO / "scripts/completion.bash", line]
    return subprocess.check_output(command, text=True).split()


def test_the_man_page_has_every_flag_with_its_operands(syntax):
    page = (REPO / "docs/agent-init.1").read_text().replace("\\-", "-")
    assert dict(re.findall(r'^\.TP\n\.BI? (-\S+)(?: " (.*)")?$', page, re.MULTILINE)) == syntax


def test_completion_offers_every_flag(syntax):
    assert sorted(complete("agent-init -")) == sorted(syntax)


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("agent-init --quiet --doc", ["--doctor"]),
        ("agent-init --containment ", ["read-only", "workspace-write", "danger-full-access"]),
        ("agent-init --allow file", ["filesystem:read:", "filesystem:write:"]),
        ("agent-init --allow network:h", ["host:"]),
        ("agent-init --timeout ", []),
        ("agent-init --exec -- ls --", []),
    ],
)
def test_completion_follows_the_word_before(line, offers):
    assert complete(line) == offers


def test_completion_offers_commands_after_two_dashes():
    assert "uname" in complete("agent-init --containment read-only -- unam")
