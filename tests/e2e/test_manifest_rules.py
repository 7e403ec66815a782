"""Every rule of berth.yml, as the checker applies it and as the JSON Schema does."""

import copy
import json

import jsonschema
import pytest

from harness import REPO
from harness.checker import manifest

SCHEMA = json.loads((REPO / "docs/berth.schema.json").read_text())
VALIDATOR = jsonschema.Draft7Validator(SCHEMA)


def sandbox(**keys):
    return manifest(sandbox=keys)


def rule(effect="deny", **keys):
    return sandbox(rules=[{"effect": effect} | keys])


FULL = manifest(
    "filesystem:write:/workspace",
    description="Keeps notes",
    schema_version=1,
    runtime="python",
    exports=[{"name": "evaluate_action", "input": {"a": "string"}, "output": {"b": "array"}}],
    on_install=["make"],
    on_agent_ready=[""],
    expose={"browser": False, "terminal": True, "preview": True},
    governs=True,
    governance={"exempt": False},
    resources={"cpu": 0.5, "memory_mb": 64, "gpu": 1, "pids": 32},
    secrets=["API_KEY"],
    sandbox={
        "hide": ["/workspace/.env"],
        "exec": ["python3"],
        "subprocess": False,
        "ttl": "30m",
        "credentials": {"API_KEY": ["api.example.com"]},
        "rules": [
            {"effect": "ask", "host": "*", "message": "why"},
            {"effect": "deny", "request": "DELETE api.example.com/*"},
            {"effect": "allow", "exec_command": "git push*"},
            {"effect": "deny", "publish": "admin.*"},
            {"effect": "deny", "subscribe": "billing.*"},
        ],
    },
)

VALID = [
    FULL,
    {"name": "0-a", "version": "00.10.200"},
    manifest(name="a" * 200),
    manifest(unknown={"nested": None}, exports=[{"name": "", "unknown": 1}]),
    manifest(schema_version=0, expose=False),
    manifest("future:some_thing-2:any:scope *", "filesystem:delete:/etc", "a:b:c", "a:b:c"),
    manifest(*[f"filesystem:read:/{top}" for top in ("workspace", "context", "tmp", "app")]),
    manifest("filesystem:write:/app/*", "filesystem:write:/tmp/..a/.../é ü:"),
    manifest("network:connect:0", "network:connect:65536", "network:bind:*"),
    manifest("network:localhost:*", "network:connect:8090", "network:connect:8092"),
    manifest("network:localhost:*", "network:connect:*"),
    manifest("network:private:10.0.0.0/8", "network:private:fd00::/8"),
    sandbox(),
    sandbox(exec=[], hide=["/etc/passwd"], ttl=90),
    rule(request="*"),
    rule(host="[2001:db8::1]:*"),
    rule("ask", exec_command="rm *"),
]

BAD_PATHS = "workspace / /* /etc /workspaces /tmp/ /tmp//a /tmp/./a /tmp/.. /tmp/../etc".split()
BAD_PATHS += "/tmp/*/a /tmp/a* /tmp/*/* /tmp/** ~/a /run/berth/app /dev/null".split()
BAD_GRAMMAR = ["a:b", "a:b:", ":b:c", "a::c", "A:b:c", "a.b:c:d", " a:b:c", "a:b:c\nd", "", 7]

INVALID = [
    ("name", {"version": "1.0.0"}),
    ("version", {"name": "app"}),
    ("", ["name"]),
    *[("name", manifest(name=name)) for name in (7, "", "App", "a_b", "../a", "é", "a" * 201)],
    ("name", manifest(name="egress-broker")),
    *[("version", manifest(version=v)) for v in (1.0, "1.0", "1.0.0-rc1", "v1.0.0", "1.0.0.0")],
    ("description", manifest(description=None)),
    *[("capabilities", manifest(capabilities=value)) for value in (None, "a:b:c", {})],
    *[("capabilities.1", manifest("a:b:c", text)) for text in BAD_GRAMMAR],
    *[("capabilities.0", manifest(f"filesystem:write:{path}")) for path in BAD_PATHS],
    *[("capabilities.0", manifest(f"filesystem:read:{path}")) for path in BAD_PATHS],
    ("capabilities.0", manifest("network:localhost:8080")),
    ("exports.0.name", manifest(exports=[{}])),
    ("exports.0.input.a", manifest(exports=[{"name": "x", "input": {"a": "int"}}])),
    ("exports.0.output.a", manifest(exports=[{"name": "x", "output": {"a": {"b": "string"}}}])),
    ("on_install.0", manifest(on_install=[" \t"])),
    ("on_agent_ready.0", manifest(on_agent_ready=[1])),
    ("expose", manifest(expose=True)),
    ("expose.preview", manifest(expose={"preview": "yes"})),
    ("governs", manifest(governs=True, exports=[{"name": "other"}])),
    ("governance.exempt", manifest(governance={"exempt": 1})),
    *[("resources.cpu", manifest(resources={"cpu": value})) for value in (0, -1, "0.5", True)],
    *[(f"resources.{k}", manifest(resources={k: 1.5})) for k in ("memory_mb", "gpu", "pids")],
    ("resources.pids", manifest(resources={"pids": 0})),
    *[("secrets.0", manifest(secrets=[name])) for name in ("1A", "A-B", "")],
    *[("schema_version", manifest(schema_version=value)) for value in (2, -1, "1", 0.5)],
    ("runtime", manifest(runtime="ruby")),
    ("sandbox", manifest(sandbox=None)),
    ("sandbox.hid", sandbox(hid=[])),
    *[("sandbox.hide.0", sandbox(hide=[path])) for path in (".env", "/", "/*/a", "/a/", "/a/..")],
    *[("sandbox.exec.0", sandbox(exec=[name])) for name in ("", "py*", "bin/git")],
    ("sandbox.subprocess", sandbox(subprocess="no")),
    *[("sandbox.ttl", sandbox(ttl=value)) for value in (0, "0s", "1d", "5 m", "-1s", True)],
    ("sandbox.credentials.A-B", sandbox(credentials={"A-B": ["example.com"]})),
    ("sandbox.credentials.A", sandbox(credentials={"A": []})),
    ("sandbox.credentials.A.0", sandbox(credentials={"A": ["https://example.com"]})),
    ("sandbox.rules.0", rule()),
    ("sandbox.rules.0", rule(host="*", publish="*")),
    ("sandbox.rules.0.effect", rule("block", host="*")),
    ("sandbox.rules.0.mesage", rule(host="*", mesage="")),
    ("sandbox.rules.0.publish", rule("ask", publish="*")),
    ("sandbox.rules.0.subscribe", rule("ask", subscribe="*")),
    ("sandbox.rules.0.host", rule(host="example.com/a")),
    *[("sandbox.rules.0.request", rule(request=r)) for r in ("get a/*", "a/*", "GET", "GET /a")],
]

# The schema knows nothing of addresses, port ranges, or how two capabilities combine.
BEYOND_THE_SCHEMA = [
    ("capabilities.0", manifest("network:private:169.254.0.0/16")),
    ("capabilities.0", manifest("network:private:intranet")),
    ("capabilities.0", manifest("network:localhost:*", "network:connect:5432")),
    ("description", manifest(description="a\0b")),
    ("sandbox.ttl", sandbox(ttl="87601h")),
    ("sandbox.rules.0.host", rule(host="example.com:65536")),
    ("sandbox.rules.0.request", rule(request="GET https://example.com/")),
]


def faults(folder, document):
    return [each["path"] for each in folder.check(folder.write("berth.yml", document))["errors"]]


def test_the_schema_is_one():
    jsonschema.Draft7Validator.check_schema(SCHEMA)


@pytest.mark.parametrize("document", VALID)
def test_valid(folder, document):
    assert faults(folder, document) == []
    VALIDATOR.validate(document)


@pytest.mark.parametrize("path, document", INVALID)
def test_invalid(folder, path, document):
    assert faults(folder, document) == [path]
    assert not VALIDATOR.is_valid(document)


@pytest.mark.parametrize("path, document", BEYOND_THE_SCHEMA)
def test_invalid_to_the_checker(folder, path, document):
    assert faults(folder, document) == [path]


def places(value, path=()):
    for key in range(len(value)) if isinstance(value, list) else value:
        yield (*path, key)
        if isinstance(value[key], list | dict):
            yield from places(value[key], (*path, key))


ABSENT = object()


def changed(path, value):
    document = parent = copy.deepcopy(FULL)
    for key in path[:-1]:
        parent = parent[key]
    if value is ABSENT:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return document


@pytest.mark.parametrize(
    "value", [ABSENT, None, True, 0, 1, -1, 1.5, "", "word", "/tmp/a", "a b", [], ["a"], {}]
)
def test_schema_and_checker_agree_on_any_value_in_any_place(folder, value):
    documents = {".".join(map(str, path)) + ".yml": changed(path, value) for path in places(FULL)}
    report = folder.check(*[folder.write(*each) for each in documents.items()])
    by_schema = {name for name, document in documents.items() if not VALIDATOR.is_valid(document)}
    assert {each["file"] for each in report["errors"]} == by_schema != set()


def test_the_schema_knows_the_checkers_keys(folder):
    """The checker lists a block's keys when it meets one that is like none of them."""
    errors = folder.check(folder.write("berth.yml", sandbox(zzzzzz=1)))["errors"]
    listed = errors[0]["fix"].removeprefix("use one of: ").split(", ")
    assert listed == list(SCHEMA["properties"]["sandbox"]["properties"])
    assert set(FULL) == set(SCHEMA["properties"])
