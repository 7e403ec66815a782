"""Each Landlock ABI, imitated. `make test-kernel` runs on a real old one."""

import pytest

from harness import ABI, at_abi, attempt

ALWAYS = {"no-network", "broker-only", "system-calls"}
FILES = {"writes", "truncation", "reads", "hiding", "programs"}
FROM_ABI = {
    "protected-paths": 2,
    "tcp-ports": 4,
    "signals": 6,
    "abstract-sockets": 6,
    "pathname-sockets": 9,
    "udp-for-dns-only": 10,
}


def expected(abi, own_uid):
    held = (
        ALWAYS
        | (FILES if abi else set())
        | {name for name, least in FROM_ABI.items() if abi >= least}
    )
    if own_uid:
        return held | {"own-uid", "signals"}
    return held if abi else {"system-calls"}


@pytest.mark.parametrize("user", [0, 1000])
@pytest.mark.parametrize("abi", [0, 1, 2, 3, 4, 6, 9, 10])
def test_doctor_finds_what_the_manual_promises(box, abi, user):
    result = box.run("--doctor", "--json", env=at_abi(abi), user=user)
    report = result.json()
    assert {row["name"] for row in report["guarantees"] if row["held"]} == expected(abi, user == 0)
    assert "untested" not in {row["result"] for row in report["guarantees"]}
    assert (report["landlockAbi"], report["ok"], result.code) == (abi, abi > 0, int(abi == 0))
    assert not list(box.path("/tmp").iterdir())


def test_doctor_reports_a_guarantee_that_the_kernel_only_pretends_to_give(box):
    pretend = ["strace", "-f", "-o", "/dev/null", "-e", "inject=landlock_restrict_self:retval=0"]
    result = box.plain(*pretend, "agent-init", "--doctor")
    assert result.code == 1
    assert "Landlock should hold this, and did not" in result.out
    assert "Policies cannot be relied on here." in result.out


@pytest.mark.parametrize("grants", [(), ("network:host:mock.test",), ("network:connect:*",)])
def test_abi_2_runs_an_app_and_reports_the_hardening_that_it_lacks(box, grants):
    box.manifest(*grants)
    result = box.run("true", env=at_abi(2)).ok()
    assert "abstract-sockets is not held" in result.err and "Linux 6.12" in result.err
    assert "warning" not in result.err
    assert result.events("capability_policy_applied")[0]["ruleset"] == "PartiallyEnforced"


def test_a_declared_limit_that_cannot_be_held_refuses_the_boot(box):
    box.manifest("network:connect:5432")
    result = box.run("echo", "ran", env=at_abi(3)).refused(
        "tcp-ports", "Linux 6.7", "--best-effort"
    )
    assert result.out == "" and result.events("capability_enforcement_refused")
    for flags, env in ((["--best-effort"], {}), ([], {"BERTH_REQUIRE_ENFORCEMENT": 0})):
        result = box.run(*flags, "--quiet", "echo", "ran", env=at_abi(3) | env).ok()
        assert result.out == "ran\n" and "tcp-ports is not held" in result.err


def test_a_declared_limit_that_is_held_is_not_warned_of(box):
    box.manifest("network:connect:5432")
    assert "not held" not in box.run("--quiet", "true", env=at_abi(4)).ok().err


def test_without_landlock_best_effort_still_gives_the_uid_and_seccomp(box):
    box.manifest()
    box.mkdir("/data", mode=0o777)
    box.run("true", env=at_abi(0)).refused("writes is not held", "Linux 5.13")
    acts = {"uid": "assert os.getuid() == 10000", "write": "write('/data/f')", "socket": "socket()"}
    assert attempt(box, acts, "--best-effort", env=at_abi(0)) == {
        "uid": "ok",
        "write": "ok",
        "socket": "EACCES",
    }
    result = box.run("--best-effort", "true", env=at_abi(0)).ok()
    assert "NOT RESTRICTED" in result.err and "writes is not held" in result.err
    assert result.events("capability_policy_applied")[0]["ruleset"] == "NotEnforced"


def test_best_effort_never_runs_an_invalid_policy(box):
    box.manifest("filesystem:write:/etc")
    assert box.run("--best-effort", "echo", "ran").refused("berth.yml:4").out == ""


def test_the_abi_can_only_be_lowered(box):
    assert (
        box.run("--doctor", "--json", env={"AGENT_INIT_LANDLOCK_ABI": 999}).json()["landlockAbi"]
        == ABI
    )
    box.manifest()
    box.run("true", env={"AGENT_INIT_LANDLOCK_ABI": "two"}).refused("AGENT_INIT_LANDLOCK_ABI")
