"""The compiler against the SDK's own generators, on manifests drawn from a seed."""

import json
import os
import random
import subprocess

import pytest
import yaml

from harness import sdk_environment
from harness.checker import POLICY, Folder

SEED = int(os.environ.get("DIFFERENTIAL_SEED", 1))
COUNT = int(os.environ.get("DIFFERENTIAL_COUNT", 100))

GENERATE = """
import os, sys
from berth_sdk.generate_capability_policy import main
for folder in sys.argv[1:]:
    os.chdir(folder)
    try:
        main()
    except ValueError:
        pass
"""

SEGMENTS = [
    "a",
    "B",
    "a-b",
    "a.b",
    "a b",
    "...",
    "é",
    "\uff5e",
    "😀",
    'q"',
    "b\\",
    "c:d",
    "#",
    "\t",
]
BAD_SEGMENTS = ["", ".", "..", "*/a", "a*"]
PORTS = ["1", "80", "443", "8090", "65535", "65536", "0", "-1", "080", " 80 ", "http", "8 0", "*"]
# Generations read these differently; the compiler follows 0.2.1.
ODD_PORTS = ["+81", "8_2", "8__3", "_84", "0x55", "0o126", "0b1010111", "8.8e1", "89.0"]
OTHERS = [
    "network:host:*.example.com",
    "browser:navigate:example.com:8443",
    "github:read:repos",
    "github:other:*",
    "terminal:attach:*",
    "terminal:other:x",
    "app:invoke:other",
    "filesystem:delete:/etc",
    "future:thing:a:b",
]


def draw_capability(rng, newest):
    segments = rng.choices(SEGMENTS + BAD_SEGMENTS * (newest and rng.random() < 0.2), k=3)
    top = rng.choice(["/workspace", "/context", "/tmp", "/app"])
    path = "/".join([top, *segments[: rng.randrange(4)]]) + rng.choice(["", "/*"])
    port = rng.choice(PORTS + ODD_PORTS * (not newest))
    choices = [f"filesystem:write:{path}", f"filesystem:read:{path}", f"network:connect:{port}"]
    choices += [f"network:bind:{port}", rng.choice(OTHERS)]
    return rng.choice(choices + [f"network:peer:{rng.choice('ab*')}"] * newest)


def draw_manifest(rng, newest):
    capabilities = [draw_capability(rng, newest) for _ in range(rng.randrange(9))]
    document = {
        "name": "a" + "".join(rng.choices("az09-", k=rng.randrange(6))),
        "version": ".".join(str(rng.randrange(20)) for _ in range(3)),
        "capabilities": capabilities + capabilities[: rng.randrange(2)],
    }
    if rng.random() < 0.2:
        document["on_agent_ready"] = document["capabilities"]  # comes out as an alias
    if rng.random() < 0.1:
        document[rng.choice(list(document))] = rng.choice([None, 7, "A b", ["a:b"], {}])
    return yaml.safe_dump(
        document,
        default_flow_style=rng.choice([True, False, None]),
        default_style=rng.choice([None, None, "'", '"', ">"]),
        allow_unicode=rng.random() < 0.5,
        line_break=rng.choice(["\n", "\r\n"]),
        width=rng.choice([20, 1000]),
    )


def generate(sdk, folders):
    python = sdk_environment(sdk) / "bin/python3"
    paths = [each.path for each in folders]
    subprocess.run([python, "-c", GENERATE, *paths], env={}, check=True, capture_output=True)


def compare(tmp_path, sdk):
    """Yields both texts for each valid manifest. The verdicts must agree on the others too."""
    rng = random.Random(SEED)
    folders = [Folder(tmp_path / str(n)) for n in range(COUNT)]
    for folder in folders:
        folder.write("berth.yml", draw_manifest(rng, sdk == "sdk-newest"))
    generate(sdk, folders)
    valid = [each for each in folders if (each.path / POLICY).exists()]
    assert COUNT / 2 < len(valid) < COUNT
    for folder in folders:
        ours = folder.run("--compile-policy", "-o", "-")
        assert ours.code == (folder not in valid), f"{folder.path}: {ours!r}"
        if folder in valid:
            folder.run("--check-policy").ok()
            yield ours.out, (folder.path / POLICY).read_text()


def test_the_six_keys_equal_those_of_0_2_1_byte_for_byte(tmp_path):
    for ours, theirs in compare(tmp_path, "sdk-0.2.1"):
        assert ours.partition(',\n  "meshPeers"')[0] + "\n}" == theirs


def test_the_newest_sdk_grants_the_same_but_for_reads(tmp_path):
    for ours, theirs in (map(json.loads, pair) for pair in compare(tmp_path, "sdk-newest")):
        for key in "appName", "declaredCapabilities", "networkUnrestricted", "meshPeers":
            assert ours[key] == theirs[key]
        for key in "writePaths", "networkPorts", "bindPorts":
            assert ours[key] == sorted(theirs[key])
        assert set(ours["readPaths"]) <= set(theirs["readPaths"])


@pytest.mark.parametrize("sdk", ["sdk-0.2.1", "sdk-newest"])
def test_no_generations_reading_of_a_port_is_stale(folder, sdk):
    capabilities = [f"network:connect:{port}" for port in ODD_PORTS]
    folder.compile({"name": "a", "version": "1.0.0", "capabilities": capabilities})
    generate(sdk, [folder])
    assert json.loads((folder.path / POLICY).read_text())["networkPorts"]
    assert folder.check()["ok"]
