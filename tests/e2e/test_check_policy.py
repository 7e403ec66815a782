"""What --check-policy says, and where."""

import os

import pytest

from harness.checker import HEAD, POLICY, manifest

FAULTY = """\
version: 1.0
name: My App
capabilities:
  - filesystem:wirte:/workspace
  - filesystem:write:out
exports:
  - name: add
    input: {a: strng}
"""


def test_every_fault_comes_at_once_in_order_with_a_fix(folder):
    folder.write("berth.yml", FAULTY)
    result = folder.run("--check-policy", "berth.yml").refused(code=1)
    assert result.out == ""
    assert result.err.splitlines() == [
        "berth.yml:1: version: must be a string of three numbers with dots",
        "  fix: write it like 1.0.0, with no suffix",
        'berth.yml:2: name: "My App" is not a valid name',
        "  fix: use lower-case letters, digits and dashes, like my-app",
        'berth.yml:4: capabilities.0: warning: "filesystem:wirte:/workspace" is not a known '
        "capability and grants nothing",
        "  fix: did you mean filesystem:write:/workspace?",
        'berth.yml:5: capabilities.1: write path "out" is relative',
        "  fix: give a full, plain path, for example filesystem:write:/workspace/out",
        'berth.yml:8: exports.0.input.a: "strng" is not a known value',
        '  fix: did you mean "string"?',
        "failed: berth.yml (4 errors, 1 warning)",
    ]


def test_json_gives_the_same_as_data(folder):
    report = folder.check(folder.write("berth.yml", FAULTY))
    text = folder.run("--check-policy", "berth.yml").err
    assert (len(report["errors"]), len(report["warnings"])) == (4, 1)
    for each in report["errors"]:
        assert "{file}:{line}: {path}: {cause}\n  fix: {fix}\n".format(**each) in text


def test_ok_goes_to_stdout_and_nothing_is_created(folder):
    folder.write("berth.yml", manifest("filesystem:write:/tmp/never-made"))
    result = folder.run("--check-policy").ok()
    assert (result.out, result.err) == ("ok: berth.yml\n", "")
    assert folder.run("--check-policy", "--quiet").ok().out == ""
    assert os.listdir(folder.path) == ["berth.yml"]


def test_needs_neither_root_nor_landlock(box):
    box.manifest("filesystem:write:/workspace")
    box.run("--check-policy", user=1000, read_only=True, env={"AGENT_INIT_LANDLOCK_ABI": 0}).ok()
    assert not box.path("/workspace").exists()


def test_each_of_several_files_is_checked(folder):
    files = [folder.write("a.yml", "name: a"), folder.write("b.yml", HEAD), "c.json"]
    assert [each["file"] for each in folder.check(*files)["errors"]] == ["a.yml", "c.json"]


def test_a_policy_is_known_by_its_extension_in_either_case(folder):
    policy = '{"appName": "a", "declaredCapabilities": [], "writePaths": []}'
    assert folder.check(folder.write("A.JSON", policy))["errors"] == []
    assert folder.check(folder.write("a.yml", policy))["errors"] != []


def test_no_file_is_a_failure(folder):
    folder.run("--check-policy").refused("there is no berth.yml", code=1)


def test_a_fifo_or_a_folder_is_refused_without_waiting(folder):
    os.mkfifo(folder.path / "fifo")
    folder.run("--check-policy", "fifo", ".").refused("not a regular file", "directory", code=1)


def test_a_manifests_text_cannot_steer_the_terminal(folder):
    folder.write("berth.yml", 'name: "\\e[2J\\nok: forged\\u202e"\nversion: 1.0.0')
    result = folder.run("--check-policy").refused(r"\x1b[2J\x0aok: forged\xe2", code=1)
    assert result.err.isascii() and "\x1b" not in result.err


def test_a_flood_is_counted_and_hides_no_error(folder):
    folder.write("berth.yml", manifest(*["network:connect:x"] * 600, "bad"))
    folder.run("--check-policy").refused('"bad" is not', "and 100 more", "600 warnings", code=1)


def test_patterns_made_to_stall_the_checker_do_not(folder):
    """Matching these two would take 10^11 steps."""
    credentials = {"credentials": {"K": ["a" * 600_000 + "*"]}}
    folder.write("berth.yml", manifest(f"network:host:*{'a' * 300_000}b", sandbox=credentials))
    assert folder.check()["files"] == ["berth.yml"]


HOST = "network:host:api.example.com"
JOINED = "capabilities:\n  - filesystem:write:/tmp/a\n    filesystem:read:/tmp/a\n"
WARNINGS = [
    (HEAD + "capabilites: []", "capabilites", '"capabilities"'),
    (HEAD + "Sandbox: {}", "Sandbox", '"sandbox"'),
    (HEAD + "resources: {memory: 512}", "resources.memory", '"memory_mb"'),
    (HEAD + "hide: [/workspace/.env]", "hide", "indent it under sandbox:"),
    (HEAD + "expose:\n  sandbox: {ttl: 1}", "expose.sandbox", "remove the indentation"),
    (HEAD + JOINED, "capabilities.0", "line the dashes up"),
    (HEAD + "sandbox:\n  hide:\n    - /tmp/a\n     - /tmp/b\n", "sandbox.hide.0", "dashes"),
    (HEAD + "sandbox: {rules: [{effect: deny, publish: “a”}]}", "sandbox.rules.0.publish", "plain"),
    (manifest("filesystem:write:/tmp/a\u00a0"), "capabilities.0", "plain spaces"),
    (manifest("netwrok:host:a"), "capabilities.0", "network:host:a?"),
    (manifest("github:raed:repos"), "capabilities.0", "github:read:repos?"),
    (manifest("browser:navigat:a"), "capabilities.0", "browser:navigate:a?"),
    (manifest("network:connect:example.com"), "capabilities.0", "network:host:NAME"),
    (manifest("network:bind:*"), "capabilities.0", "network:localhost:*"),
    (manifest("network:host:https://example.com"), "capabilities.0", "like example.com"),
    (manifest("app:invoke:*"), "capabilities.0", "no pattern"),
    (manifest("filesystem:write:/app/node_modules/a"), "capabilities.0", "somewhere else"),
    (manifest("filesystem:write:/app/a", sandbox={"hide": ["/app"]}), "capabilities.0", ".hide"),
    (manifest("network:private:10.0.0.0/8"), "capabilities.0", "add network:host:"),
    (manifest(HOST, "network:connect:443"), "capabilities.0", "replace network:connect"),
    (manifest("github:read:repos", "network:connect:*"), "capabilities.0", "replace network:"),
    (
        manifest("filesystem:read:/context", "filesystem:write:/workspace"),
        "capabilities.1",
        "add filesystem:read:/workspace",
    ),
    (
        manifest("network:connect:*", sandbox={"rules": [{"effect": "deny", "host": "*"}]}),
        "sandbox.rules.0",
        "replace network:connect",
    ),
    (manifest(HOST, sandbox={"credentials": {"K": ["*"]}}), "sandbox.credentials.K", "name the"),
    (manifest(sandbox={"credentials": {"K": ["a"]}}), "sandbox.credentials.K", "network:host:a"),
]


@pytest.mark.parametrize("document, path, fix", WARNINGS)
def test_near_misses_and_traps_warn(folder, document, path, fix):
    folder.write("berth.yml", document)
    report = folder.check()
    assert report["ok"]
    assert [each for each in report["warnings"] if each["path"] == path and fix in each["fix"]]
    assert not folder.check("--strict")["ok"]


@pytest.mark.parametrize(
    "document",
    [
        manifest("filesystem:read:/workspace", "filesystem:write:/workspace/out"),
        manifest("filesystem:read:/context", "filesystem:write:/tmp/cache"),
        manifest(HOST, "network:connect:8090", sandbox={"credentials": {"K": ["*.example.com"]}}),
        manifest("browser:screenshot:*", "terminal:attach:*", "calendar:read:*", author="me"),
        HEAD + "description: one\n  two “three”\n",
    ],
)
def test_sound_manifests_get_no_warning(folder, document):
    folder.write("berth.yml", document)
    assert folder.check("--strict")["ok"]


def test_the_operators_grants_are_checked_too_and_may_name_any_path(folder):
    folder.write("berth.yml", HEAD)
    assert folder.check("--allow", "filesystem:write:/srv")["ok"]
    assert folder.check("--allow", "filesystem:write:srv")["errors"][0]["file"] == "--allow"


def test_the_default_pair_must_agree(folder):
    folder.write("berth.yml", HEAD)
    folder.run("--compile-policy").ok()
    assert folder.check()["files"] == ["berth.yml", POLICY]
    folder.write("berth.yml", manifest("a:b:c"))
    folder.run("--check-policy").refused("stale", "--compile-policy", code=1)
