"""Secrets files are parsed, never executed, and their values go only where they should."""

import subprocess

import pytest

from harness.apps import shell_app

SHARED, FOLDER = "/run/berth/secrets.env", "/run/berth-secrets.d"
PRINT = "import json, os; print(json.dumps(dict(os.environ)))"
VALUES = {
    "QUOTE": "it's",
    "EMPTY": "",
    "SHELL_WORDS": '$(touch /tmp/ran) `touch /tmp/ran` $HOME \\n \\ # " ; &',
    "LINES": "one\n# two\nexport THREE='3'\r\n\n",
    "WIDE": "pässwörd €",
}
BY_HAND = """\
# a comment
PLAIN=a=b#c

  export   SPACED=x   # another
DOUBLE="two \\"words\\" \\$5 \\n"
JOINED='a'"b"c\\ d
NOTHING=
TWICE=first
TWICE=second
export=odd
"""
FROM_HAND = {
    "PLAIN": "a=b#c",
    "SPACED": "x",
    "DOUBLE": 'two "words" $5 \\n',
    "JOINED": "abc d",
    "NOTHING": "",
    "TWICE": "second",
    "export": "odd",
}


@pytest.fixture
def boot(box):
    box.manifest()
    box.env["BERTH_SECRETS_FILE"] = SHARED

    def boot(contents, **options):
        box.write(SHARED, contents, mode=0o600, owner=1000)
        return box.python(PRINT, **options)

    return boot


def test_what_berths_host_writes_arrives_literally_and_overrides_the_environment(box, boot):
    quoted = {name: value.replace("'", "'\\''") for name, value in VALUES.items()}
    text = "# by the host\n" + "".join(f"export {n}='{value}'\n" for n, value in quoted.items())
    result = boot(text.encode(), env={"QUOTE": "from docker"}).ok()
    assert result.json().items() >= VALUES.items() and "THREE" not in result.json()
    assert not box.path("/tmp/ran").exists() and "pässwörd" not in result.err


def test_a_file_written_by_hand_means_what_it_does_to_a_shell(boot):
    shell = ["bash", "-ac", f"{BY_HAND}\nprintenv {' '.join(FROM_HAND)}"]
    assert subprocess.check_output(shell, text=True).splitlines() == list(FROM_HAND.values())
    for text in BY_HAND, "\ufeff" + BY_HAND.replace("\n", "\r\n").rstrip():
        assert boot(text.encode()).ok().json().items() >= FROM_HAND.items()


def test_a_malformed_file_stops_the_boot_with_its_line_and_without_its_text(boot):
    for line in (
        b"hunter2",
        b"hunter2 = x",
        b"2hunter2=x",
        b"KEY='hunter2\nmore\n",
        b"KEY=x hunter2",
        b"KEY=$(hunter2)",
        b'KEY="`hunter2`"',
        b"KEY=hunter2\\\nmore",
        b"KEY=hunter2\xff",
        b"KEY=hunter2\0",
    ):
        result = boot(b"FIRST='hunter2\n'\n" + line).refused(f"{SHARED}:3:", "fix:")
        assert "hunter2" not in result.err and result.out == ""


def test_a_file_that_is_missing_or_too_large_stops_the_boot(box, boot):
    box.run("true").refused(SHARED, "No such file")
    boot(b"#" * (1 << 20) + b"\n").refused(SHARED, "1 MiB")
    boot(b"KEY=" + b"x" * 200_000).refused("128 KiB in one variable", code=126)


def test_an_apps_own_file_reaches_that_app_alone(box):
    box.mkdir(FOLDER, mode=0o700, owner=1000)
    box.write(SHARED, "COMMON=for-all\nDSN=general", mode=0o600, owner=1000)
    box.write(f"{FOLDER}/secrets.one.env", "DSN=only-for-one", mode=0o600, owner=1000)
    box.env |= {"BERTH_SECRETS_FILE": SHARED, "BERTH_APP_SECRETS_DIR": FOLDER}
    script = """
        found=$(grep -rlsa only-for-o[n]e /run /tmp /proc/[0-9]*/environ | wc -l)
        echo $BERTH_APP_NAME $COMMON $DSN $((found > 0))
        exec sleep 600
    """
    for name in "one", "two":
        shell_app(box, name, script)
    running = box.start("--audit-log", box.write("/var/log/audit", "", mode=0o600))
    lines = {running.read_line() for _ in range(2)}
    assert lines == {"one for-all only-for-one 1", "two for-all general 0"}
    told = running.ask("--status", "--json").out + running.ask("--describe", "--json").ok().out
    told += running.stop().err + box.read("/var/log/audit")
    assert "only-for-one" not in told and "for-all" not in told and "warning" not in told


def test_a_file_that_a_sibling_can_read_is_warned_of_and_a_faulty_one_stops_every_app(box):
    for name in "one", "two":
        shell_app(box, name, "echo started")
    box.env["BERTH_APP_SECRETS_DIR"] = FOLDER
    path = box.write(f"{FOLDER}/secrets.two.env", "KEY=value")
    assert f'"one" can read the secrets of "two" in {path}' in box.run().ok().err
    box.write(path, "\nKEY='value")
    assert box.run().refused(f"{path}:2:").out == ""
