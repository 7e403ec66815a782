"""--compile-policy: how a manifest may be written, and how the policy is."""

import json
import os
import stat

import pytest

from harness.checker import HEAD, POLICY, manifest

CLEAN = """\
name: app
version: 1.0.0
capabilities:
  - filesystem:write:/workspace/café/文書
  - network:host:*.example.com
sandbox:
  ttl: 90s
"""
SPELLINGS = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "comments": CLEAN.replace("\n", "  # note\n#  - network:connect:*\n\n"),
    "markers": f"%YAML 1.2\n---\n{CLEAN}...\n",
    "unindented list": CLEAN.replace("  - ", "- "),
    "escapes": CLEAN.replace("filesystem", '"filesystem').replace("é/文書", '\\xe9/\\u6587書"'),
    "block scalar": CLEAN.replace("- network", "- >-\n    network"),
    "tags": CLEAN.replace("app", "!!str app"),
    "seconds": CLEAN.replace("90s", "90"),
    "anchors": "x: [&a app, &t {ttl: 1.5m}]\n"
    + CLEAN.replace("app", "*a").replace("\n  ttl: 90s", " *t"),
    "merge": "x: &x {name: other, version: 1.0.0}\n" + CLEAN.replace("version: 1.0.0", "<<: *x"),
    "flow": "{name: app, version: 1.0.0, sandbox: {ttl: 90s}, capabilities: "
    "[filesystem:write:/workspace/café/文書, network:host:*.example.com]}",
    "json": json.dumps(
        manifest(
            "filesystem:write:/workspace/café/文書",
            "network:host:*.example.com",
            sandbox={"ttl": "90s"},
        ),
        indent="\t",
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_policy(folder, name):
    clean = folder.compile(CLEAN)
    assert "/workspace/café/文書" in clean["writePaths"]
    assert folder.compile(SPELLINGS[name]) == clean


@pytest.mark.parametrize(
    "text, line, words",
    [
        (HEAD + "name: other", 3, "duplicate key, also on line 1"),
        (HEAD + "x: {a: 1,\n  'a': 2}", 4, "duplicate key"),
        (HEAD + "# \0", 3, "NUL"),
        (HEAD + 'x: "\\0"', 3, "NUL"),
        (HEAD + "x: \x07", 3, "control characters"),
        (HEAD.encode("utf-16"), 1, "UTF-16"),
        ((HEAD + "x: é").encode("latin-1"), 3, "not UTF-8"),
        (HEAD + "---\nsandbox: {}", 3, "second YAML document"),
        (HEAD + "x:\n\t- a", 4, "spaces, not tabs"),
        (f"```yaml\n{HEAD}```", 1, "Markdown"),
        (HEAD + "# a\u2028capabilities: [network:connect:*]", 3, "U+2028"),
        (HEAD + "secrets: [*example]", 3, "quote a value that starts with *"),
        (HEAD + "capabilities:\n  - network:host: example.com", 4, "space after the colon"),
        (HEAD + "x: !!python/name:os.system", 3, "tag"),
        (HEAD + "governs: yes", 3, "true or false"),
        ("", 1, "is required"),
    ],
)
def test_a_malformed_file_is_refused_at_its_line(folder, text, line, words):
    folder.write("berth.yml", text)
    folder.run("--compile-policy").refused(f"berth.yml:{line}: ", words, code=1)
    assert os.listdir(folder.path) == ["berth.yml"]


def test_the_keys_and_their_order(folder):
    capabilities = ["terminal:attach:*", "network:peer:b*", "network:bind:80", "github:read:repos"]
    capabilities += ["filesystem:read:/context/*", "network:connect:443", "network:peer:b*"]
    sandbox = {"ttl": 120, "hide": ["/b", "/a", "/b"], "subprocess": True}
    reads = "/context /dev /etc /lib /proc /run/berth/app /run/berth/github-api-broker /tmp /usr"
    assert list(folder.compile(manifest(*capabilities, sandbox=sandbox)).items()) == [
        ("appName", "app"),
        ("declaredCapabilities", capabilities),
        ("writePaths", ["/dev/null", "/dev/ptmx", "/dev/pts", "/run/berth/app", "/tmp/app"]),
        ("readPaths", sorted([*reads.split(), str(folder.path)])),
        ("networkPorts", [443, 4875]),
        ("networkUnrestricted", False),
        ("meshPeers", ["b*"]),
        ("bindPorts", [80, 7681]),
        ("sandbox", {"hide": ["/a", "/b"], "ttl": "2m"}),
    ]


def test_the_policy_goes_beside_its_manifest_and_is_readable_by_all(folder):
    folder.write("apps/a/berth.yml", manifest("filesystem:read:/context"))
    result = folder.run("--compile-policy", "apps/a/berth.yml", umask=0o077).ok()
    policy = folder.path / "apps/a" / POLICY
    assert result.out == "" and f"[berth:capability-policy] wrote {policy}" in result.err
    assert [stat.S_IMODE(each.stat().st_mode) for each in (policy, policy.parent)] == [0o644, 0o755]
    assert str(folder.path / "apps/a") in json.loads(policy.read_text())["readPaths"]


def test_flags_win_over_the_environment(folder):
    for name in "env", "flag":
        folder.write(f"{name}.yml", manifest(name=name))
    env = {"BERTH_MANIFEST_PATH": "env.yml", "BERTH_CAPABILITY_POLICY": "a/b/env.json"}
    folder.run("--compile-policy", env=env).ok()
    folder.run("--compile-policy", "flag.yml", "-o", "flag.json", env=env).ok()
    for name, path in ("env", "a/b/env.json"), ("flag", "flag.json"):
        assert json.loads((folder.path / path).read_text())["appName"] == name


def test_a_reader_of_the_old_policy_keeps_the_whole_of_it(folder):
    folder.write("berth.yml", HEAD)
    with open(folder.path / folder.write(POLICY, "old")) as reader:
        folder.run("--compile-policy").ok()
        assert reader.read() == "old"
    assert os.listdir(folder.path / ".berth") == ["capability-policy.json"]
    assert folder.check()["ok"]


def test_strict_leaves_the_old_policy_alone(folder):
    folder.write("berth.yml", HEAD + "capabilites: []")
    folder.write(POLICY, "old")
    result = folder.run("--compile-policy", "--strict", "--json").refused(code=1)
    assert result.json()["warnings"][0]["path"] == "capabilites"
    assert (folder.path / POLICY).read_text() == "old"


def test_the_manifest_is_never_overwritten(folder):
    folder.write("real.yml", HEAD)
    (folder.path / "berth.yml").symlink_to("real.yml")
    for output in "berth.yml", "real.yml":
        folder.run("--compile-policy", "-o", output).refused("it is the manifest", code=1)
    assert (folder.path / "berth.yml").read_text() == HEAD


def test_a_failed_write_is_a_failure(folder):
    folder.write("berth.yml", HEAD)
    folder.run("--compile-policy", "-o", "/dev/full").refused("No space left", code=1)
    folder.run("--compile-policy", "-o", "berth.yml/a").refused("Not a directory", code=1)


def test_a_policy_too_large_to_read_back_is_not_written(folder):
    paths = [f"filesystem:write:/tmp/{n}{'a' * 200}" for n in range(3000)]
    folder.write("berth.yml", manifest(*paths))
    folder.run("--compile-policy").refused("policy would be larger than the limit", code=1)
