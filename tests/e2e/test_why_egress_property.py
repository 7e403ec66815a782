"""--why, held against the broker on generated rules and GitHub scopes, and against a runtime.

Each request is asked about before the boot and beside the running init. Then it is really made.
WHY_SEEDS=N runs N seeds.
"""

import json
import os
import random

import pytest

from harness import attempts_command
from harness.broker import API, GITHUB, OTHER

SEEDS = int(os.environ.get("WHY_SEEDS", 4))
METHODS = ["GET", "GET", "POST", "DELETE", "TRACE"]
PATHS = ["/repos/a/b", "/repos/a/b/issues", "/repos/a/c/pulls", "/user", "/graphql", "/docs/x"]
SPELLINGS = [
    "{}",
    "{}",
    "{}/",
    "/{}",
    "/x/..{}",
    "{};v=1",
    "{}%2Fy",
    "{}?page=2",
    "{}/%2e",
    "/..{}",
]
PATTERNS = ["/*", "/repos/a/b/*", "/repos/a/b", "/repos/*/issues", "/docs/*", "/user", "/*?page=*"]
SCOPES = ["github:read:*", "github:read:repos", "github:write:issues", "github:write:*"]


def ask_why(run, requests):
    script = 'for each; do agent-init --json --why "$each" || [ $? = 1 ]; done'
    lines = run("sh", "-c", script, "sh", *requests).ok().out.splitlines()
    return [json.loads(line) for line in lines]


def status_of(lab, method, scheme, host, path):
    if scheme == "http":
        return lab.get(f"http://{host}{path}", method=method).status
    if (status := lab.connect().connect(host).status) != 200:
        return status
    return lab.tls(host).request(path, method=method).status


def assert_foretold(lab, requests, env=None):
    """Boots the manifest that is there, and returns whether each request passed."""
    lab.tls_origin(), lab.origin()
    lab.box.env |= env or {}
    questions = ["request:{} {}://{}{}".format(*request) for request in requests]
    before = ask_why(lab.box.plain, questions)
    beside = ask_why(lab.start().running.exec, questions)
    statuses = [status_of(lab, *request) for request in requests]
    wrong = [
        f"{status}: {answer}"
        for answers in (before, beside)
        for answer, status in zip(answers, statuses, strict=True)
        if status != (200 if answer["allowed"] else 403)
    ]
    assert not wrong, "\n".join([*wrong, lab.box.read("/app/berth.yml")])
    return [status == 200 for status in statuses]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_why_foretells_what_the_broker_does_with_a_request(lab, seed):
    chance = random.Random(seed)
    pick = chance.choice
    rules = [
        {
            "effect": pick(["allow", "deny"]),
            "request": f"{pick(['*', 'GET'])} {pick([GITHUB, API, '*'])}{pick(PATTERNS)}",
        }
        for _ in range(chance.randint(2, 5))
    ]
    rules += [{"effect": "deny", "host": OTHER}] * pick([0, 1])
    rules += [{"effect": "allow", "request": f"GET {API}/open"}]
    grants = [pick(["network:host:*", "network:host:*.example.com"]), *chance.sample(SCOPES, 2)]
    lab.manifest(*grants, rules=rules, credentials={"KEY": [pick([API, GITHUB])]})
    requests = [("GET", "https", API, "/open")] + [
        (
            pick(METHODS),
            pick(["https", "https", "http"]),
            pick([GITHUB, GITHUB, API, OTHER]),
            pick(SPELLINGS).format(pick(PATHS)),
        )
        for _ in range(40)
    ]
    assert set(assert_foretold(lab, requests, {"KEY": "a-real-value"})) == {True, False}


def test_rules_see_a_github_path_as_it_is_sent(lab):
    rules = [
        {"effect": "deny", "request": f"* {GITHUB}/*"},
        {"effect": "allow", "request": f"GET {GITHUB}/repos/a/b/*"},
    ]
    lab.manifest("github:read:*", rules=rules)
    requests = [("GET", "https", GITHUB, path) for path in ("/repos/a/b/", "/repos/a/b/issues")]
    assert assert_foretold(lab, requests) == [False, True]


@pytest.mark.parametrize("runtime", ["python", "node"])
def test_why_foretells_what_a_booted_runtime_reads(box, runtime):
    """The runtime is a script in a prefix of its own, which only booting it makes readable."""
    files = ["/opt/sdk/lib/module", "/opt/other/lib/module", "/opt/modules/a", "/workspace/a"]
    files += ["/opt/berth/sdk-python/module"]
    for path in files:
        box.write(path, "x")
    acts = {f"filesystem:read:{path}": f"read({path!r})" for path in files}
    _, *arguments = attempts_command(acts)
    script = f"import os\nos.execv('/usr/bin/python3', ['python3', *{arguments!r}])\n"
    name = {"python": "python3", "node": "node"}[runtime]
    box.write(f"/opt/sdk/bin/{name}", f"#!/usr/bin/python3\n{script}", mode=0o755)
    box.manifest("filesystem:read:/workspace", runtime=runtime)
    box.env |= {"PATH": f"/opt/sdk/bin:{box.env['PATH']}", "PYTHONPATH": "/opt/modules"}

    foretold = [answer["allowed"] for answer in ask_why(box.plain, acts)]
    outcomes = box.run("--quiet").ok().json()
    assert foretold == [outcomes[request] == "ok" for request in acts]
    assert foretold == [True, False, True, True, runtime == "python"]
