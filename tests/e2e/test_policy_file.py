"""The policy file: alone it is the authority, and beside a manifest it must not be stale."""

import json

import pytest

from harness import attempt
from harness.checker import POLICY, manifest

MINIMAL = {"appName": "app", "declaredCapabilities": [], "writePaths": []}
TEXT = json.dumps(MINIMAL, indent=2)


def having(entry):
    """A policy with this text on line 2."""
    return TEXT.replace("{", "{\n" + entry + ",", 1)


@pytest.mark.parametrize(
    "policy",
    [
        MINIMAL,
        "\ufeff" + TEXT.replace("\n", "\r\n") + "\r\n",
        MINIMAL | {"future": [None], "cgroupLimits": {"pids.max": "64", "cpu.weight": "100"}},
        MINIMAL | {"writePaths": ["/dev/null", "/dev/pts", "/run/berth/app/a", "/context"]},
        MINIMAL | {"readPaths": ["/opt"], "networkPorts": [1, 65535]},
    ],
)
def test_valid(folder, policy):
    assert folder.check("--strict", folder.write(POLICY, policy))["ok"]


@pytest.mark.parametrize(
    "policy, words",
    [
        *[({k: v for k, v in MINIMAL.items() if k != key}, f"{key}: is req") for key in MINIMAL],
        (MINIMAL | {"appName": "../a"}, ":2: appName: "),
        (MINIMAL | {"declaredCapabilities": ["a"]}, ":4: declaredCapabilities.0: "),
        (MINIMAL | {"writePaths": ["/etc"]}, "--allow filesystem:write:/etc"),
        (MINIMAL | {"writePaths": ["/run/berth/app2"]}, ":5: writePaths.0: "),
        (MINIMAL | {"writePaths": ["/tmp/../etc"]}, ":5: writePaths.0: "),
        (having('"readPaths": ["a"]'), ":2: readPaths.0: "),
        *[(having(f'"networkPorts": [{n}]'), ":2: networkPorts.0: ") for n in (0, 65536, 1.5)],
        (having('"bindPorts": [080]'), "not a JSON number"),
        (having('"networkUnrestricted": "false"'), "must be a boolean"),
        (having('"sandbox": {"hid": []}'), ":2: sandbox.hid: unknown key"),
        (having('"app\\u004eame": "other"'), ":3: appName: duplicate key, also on line 2"),
        (having('"readPaths": ["/\\u0000a"]'), "NUL"),
        (having('"readPaths": ["/\\u00zza"]'), "bad escape"),
        (having('"sandbox\\u0000": {}'), "NUL"),
        ("\ufeff\ufeff" + TEXT, ":1: not valid JSON"),
        (TEXT + "\0", ":5: the file has a NUL"),
        (TEXT + "\n{}", ":6: text follows"),
        (having("// a comment"), ":2: not valid JSON"),
        (TEXT[:-1], "not valid JSON"),
        ("", "empty"),
        ("[]", "must be a map"),
    ],
)
def test_invalid(folder, policy, words):
    folder.write(POLICY, policy)
    folder.run("--check-policy").refused(words, "fix: ", code=1)


def test_a_declared_right_that_the_lists_lack_is_a_warning(folder):
    declared = ["filesystem:write:/app", "filesystem:read:/app", "network:connect:80"]
    folder.write("policy", MINIMAL | {"declaredCapabilities": declared})
    for key in "declaredCapabilities", "capabilities":
        warnings = folder.check("--policy", "policy")["warnings"]
        assert [each["path"] for each in warnings] == [f"{key}.{n}" for n in range(3)]
        folder.write("berth.yml", manifest(*declared))


GRANTS = ["filesystem:write:/workspace", "filesystem:read:/workspace", "network:connect:443"]
RULES = [{"effect": "deny", "publish": "*"}, {"effect": "allow", "publish": "a"}]
SANDBOX = {"hide": ["/a", "/b"], "ttl": "1m", "rules": RULES}


@pytest.mark.parametrize(
    "change, words",
    [
        ({"appName": "other", "writePaths": []}, "the name"),
        ({"declaredCapabilities": GRANTS[1:]}, "the capabilities"),
        ({"declaredCapabilities": [*GRANTS, "a:b:c"]}, "the capabilities"),
        ({"sandbox": {}}, "the sandbox block"),
        ({"sandbox": SANDBOX | {"rules": RULES[::-1]}}, "the sandbox block"),
        ({"sandbox": SANDBOX | {"exec": []}}, "the sandbox block"),
        ({"writePaths": ["/context"]}, "writing /context"),
        ({"networkPorts": [22]}, "connecting to port 22"),
        ({"networkUnrestricted": True}, "connecting anywhere"),
        ({"readPaths": []}, "reading everything"),
        *[({"readPaths": [root]}, "reading everything") for root in ("/", "//", "/usr/..", "/.")],
    ],
)
def test_stale(folder, change, words):
    folder.write(POLICY, folder.compile(manifest(*GRANTS, sandbox=SANDBOX)) | change)
    folder.run("--check-policy").refused("stale", words, code=1)


def test_order_repeats_and_other_keys_do_not_make_it_stale(folder):
    folder.write(POLICY, folder.compile(manifest(*GRANTS, sandbox=SANDBOX)))
    sandbox = SANDBOX | {"hide": ["/b", "/a"], "ttl": 60}
    folder.write("berth.yml", manifest(*GRANTS[::-1] * 2, version="2.0.0", sandbox=sandbox))
    assert folder.check("--strict")["ok"]


@pytest.mark.parametrize("flags", [[], ["--best-effort"]])
def test_boot_refuses_a_stale_policy_until_it_is_compiled_again(box, flags):
    box.manifest("filesystem:write:/workspace")
    box.run("--compile-policy").ok()
    box.manifest()
    assert box.sh("echo ran", *flags).refused("stale", "--compile-policy").out == ""
    box.run("--compile-policy").ok()
    assert box.sh("echo ran", *flags).ok().out == "ran\n"


def test_boot_does_not_fall_back_from_an_invalid_file_to_the_other(box):
    box.manifest()
    box.write(f"/app/{POLICY}", TEXT + "x")
    assert box.sh("echo ran", "--best-effort").refused("text follows").out == ""
    box.write(f"/app/{POLICY}", TEXT)
    box.manifest("nonsense")
    assert box.sh("echo ran", "--best-effort").refused("berth.yml:4: capabilities.0").out == ""


def test_boot_from_a_manifest_writes_nothing_beside_it(box):
    box.manifest()
    box.sh("true").ok()
    assert [each.name for each in box.path("/app").iterdir()] == ["berth.yml"]


def test_boot_enforces_the_lists_of_a_policy_written_by_hand(box):
    for name in "listed", "declared":
        box.mkdir(f"/workspace/{name}", mode=0o777)
    policy = MINIMAL | {
        "declaredCapabilities": ["filesystem:write:/workspace/declared"],
        "writePaths": ["/workspace/listed"],
    }
    box.write(f"/app/{POLICY}", json.dumps(policy))
    acts = {name: f"write('/workspace/{name}/a')" for name in ("listed", "declared")}
    assert attempt(box, acts) == {"listed": "ok", "declared": "EACCES"}


def test_an_operators_read_grant_turns_read_confinement_on(box):
    box.manifest()
    acts = {name: f"read('{box.write(f'/{name}/a', 'x')}')" for name in ("srv", "mnt")}
    assert attempt(box, acts) == {"srv": "ok", "mnt": "ok"}
    assert attempt(box, acts, "--allow", "filesystem:read:/srv") == {"srv": "ok", "mnt": "EACCES"}
