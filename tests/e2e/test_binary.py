"""The release binary: static, hardened, stripped and small."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BINARY, SANITIZED

pytestmark = pytest.mark.skipif(SANITIZED, reason="about the release build only")


def readelf(option, file=BINARY):
    return subprocess.check_output(["readelf", "--wide", option, file], text=True)


def segments(file=BINARY):
    """(type, address, size in memory, flags) for each."""
    pattern = r"^ +(\w+) +0x\w+ (0x\w+) 0x\w+ 0x\w+ (0x\w+) (...) 0x"
    return [
        (kind, int(address, 16), int(size, 16), flags.replace(" ", ""))
        for kind, address, size, flags in re.findall(pattern, readelf("-l", file), re.MULTILINE)
    ]


def test_it_needs_no_loader_and_no_library():
    assert "INTERP" in [kind for kind, *_ in segments("/bin/sh")]
    assert "INTERP" not in [kind for kind, *_ in segments()]
    assert "(NEEDED)" in readelf("-d", "/bin/sh") and "(NEEDED)" not in readelf("-d")


def test_it_is_stripped_and_under_five_megabytes():
    sections = readelf("-S")
    assert ".text" in sections and ".symtab" not in sections and ".debug" not in sections
    assert BINARY.stat().st_size < 5_000_000


def test_it_is_position_independent_with_no_writable_code_and_no_executable_stack():
    assert re.search(r"Type: +DYN", readelf("-h")) and "TEXTREL" not in readelf("-d")
    assert {flags for kind, *_, flags in segments() if kind == "LOAD"} <= {"R", "RE", "RW"}
    assert [flags for kind, *_, flags in segments() if kind == "GNU_STACK"] == ["RW"]


def test_our_code_checks_its_stack():
    assert "__stack_chk_fail" in readelf("-s", BINARY.parent / "release/agent-init.a")


def test_every_process_has_read_only_relocations_and_no_writable_code(box):
    box.manifest("network:host:example.com")
    container = box.idle()
    container.exec("curl", "-sx", "127.0.0.1:8090", "http://refused.example.com/").ok()
    container.ask("--publish", "news", "{}").ok()
    [(_, relro, size, _)] = [each for each in segments() if each[0] == "GNU_RELRO"]

    for pid in (container.pid, container.child("egress-broker"), container.child("context-bus")):
        maps = [line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
        areas = [(range(*(int(end, 16) for end in row[0].split("-"))), row[1]) for row in maps]
        base = next(int(row[0].split("-")[0], 16) for row in maps if "agent-init" in row[-1])
        for address in (base + relro, base + relro + size - 1):
            assert [mode for area, mode in areas if address in area] == ["r--p"]
        assert not [mode for _, mode in areas if "wx" in mode]


def test_it_runs_in_an_empty_chroot(box):
    box.mkdir("/empty")
    shutil.copy(BINARY, box.path("/empty/agent-init"))

    def alone(*arguments):
        return box.plain("chroot", "/empty", "/agent-init", *arguments)

    assert alone("--version").ok().out.startswith("agent-init ")
    box.manifest("filesystem:write:/workspace", folder="/empty")
    assert alone("--compile-policy", "-o", "-").ok().json()["appName"] == "app"


def test_openssls_tables_cost_no_memory_outside_the_broker(box):
    box.manifest("github:read:repos")
    container = box.idle(env={"GITHUB_TOKEN": "secret"})
    container.exec("curl", "-sx", "127.0.0.1:8090", "http://refused.example.com/").ok()
    container.ask("--publish", "news", "{}").ok()

    def relocated_kb(pid):
        area = r" r--p .*agent-init\n(?:.*\n)*?Anonymous: +(\d+)"
        return sum(map(int, re.findall(area, Path(f"/proc/{pid}/smaps").read_text())))

    assert relocated_kb(container.child("egress-broker")) > 250
    assert relocated_kb(container.pid) < 100 and relocated_kb(container.child("context-bus")) < 100
