"""--doctor tries each guarantee, and its verdict agrees with what a boot then does."""

import pytest

from harness import ABI, at_abi

# The Landlock ABI from which each holds for an app with a uid of its own.
HELD_FROM = {
    **dict.fromkeys(["no-network", "broker-only", "system-calls", "signals", "own-uid"], 0),
    **dict.fromkeys(["writes", "truncation", "reads", "hiding", "programs"], 1),
    "protected-paths": 2,
    "tcp-ports": 4,
    "abstract-sockets": 6,
    "pathname-sockets": 9,
    "udp-for-dns-only": 10,
}


def results(report):
    return {each["name"]: each["result"] for each in report["guarantees"]}


@pytest.mark.parametrize("abi", sorted({0, 2, 4, 6, max(ABI, 6)}))
def test_it_finds_what_each_abi_holds(box, abi):
    result = box.run("--doctor", "--json", env=at_abi(abi))
    assert results(result.json()) == {
        name: "held" if abi >= level else "not held" for name, level in HELD_FROM.items()
    }
    box.manifest()
    boots = box.run("true", env=at_abi(abi)).code == 0
    assert (result.code, result.json()["ok"]) == (0 if boots else 1, boots)


def test_it_needs_no_root_and_leaves_nothing_behind(box):
    found = results(box.run("--doctor", "--json", user=1000).ok().json())
    assert (found["writes"], found["own-uid"]) == ("held", "not held")
    assert not list(box.path("/tmp").iterdir())


def test_what_cannot_be_tried_is_not_called_held(box):
    box.manifest()
    inside = box.run("--", "agent-init", "--doctor", "--json")
    assert inside.code == 1
    assert results(inside.json())["no-network"] == "untested"


def test_it_says_when_root_cannot_give_an_app_a_uid(box):
    result = box.plain("setpriv", "--bounding-set", "-all", "agent-init", "--doctor")
    assert "a boot needs another user" in result.out
