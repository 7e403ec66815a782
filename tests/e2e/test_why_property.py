"""--why, held against the kernel and the broker on generated policies, files and requests.

Each request is asked three ways: before the boot, beside the running init, and inside the sandbox.
Then the app really tries it. WHY_SEEDS=N runs N seeds at each ABI.
"""

import json
import os
import random
import shlex
from pathlib import PurePosixPath

import pytest

from harness import ABI, MOCK_RANGE, SANITIZED, at_abi, attempts_command
from harness.mocks import Origin

APP = 10000
SEEDS = int(os.environ.get("WHY_SEEDS", 1 if SANITIZED else 2))
FOLDERS = [f"/workspace/{name}" for name in ("a", "a/in", "a/in/deep", "aa", "b")]
FOLDERS += ["/context/c", "/data", "/data/d", "/tmp/shared"]
HOSTS = ["example.com", "api.example.com", "example.org", "198.18.0.1"]
UNBROKERED = "198.18.1.1"  # the other host again, outside the range that the broker may dial
PORTS = [80, 443, 5432]
GITHUB = {
    "github:read:repos": ("GET", "/repos/o/r"),
    "github:read:issues": ("GET", "/repos/o/r/issues"),
    "github:write:issues": ("POST", "/repos/o/r/issues"),
}

THROUGH_PROXY = """
import http.client, ssl
address = os.environ["HTTPS_PROXY"].removeprefix("http://")
method, target, tunnel = {arguments!r}
if tunnel:
    trust = ssl.create_default_context(cafile=os.environ.get("NODE_EXTRA_CA_CERTS", os.devnull))
    proxy = http.client.HTTPSConnection(address, context=trust)
    proxy.set_tunnel(tunnel)
else:
    proxy = http.client.HTTPConnection(address)
proxy.request(method, target)
assert proxy.getresponse().status == {status}
"""


def within(path, folder):
    return PurePosixPath(path).is_relative_to(folder)


class World:
    """`acts` maps each request to code that tries it, and `detours` to another request whose
    success would do as well."""

    def __init__(self, box, seed, abi):
        self.box, self.abi, self.random = box, abi, random.Random(f"{seed} {abi}")
        self.may_mount = seed % 2 == 1
        self.grants, self.sandbox, self.acts, self.detours = [], {}, {}, {}
        self.make_files()
        self.grant_files()
        self.grant_network()
        self.ask_about_files()
        self.ask_about_network()
        is_declarable = {each: ":/data" not in each for each in self.grants}
        box.manifest(*filter(is_declarable.get, self.grants), sandbox=self.sandbox)
        self.flags = [f"--allow={each}" for each in self.grants if not is_declarable[each]]
        self.flags += ["--best-effort"]

    def some(self, items, fewest, most):
        return self.random.sample(items, min(len(items), self.random.randint(fewest, most)))

    def make_files(self):
        pick, owners = self.random.choice, [APP, APP, 0, 1234]
        self.files = [f"{folder}/{name}" for folder in FOLDERS for name in ("f", "g")]
        self.links = [f"{folder}/link" for folder in FOLDERS]
        for folder in FOLDERS:
            self.box.mkdir(folder, pick([0o755, 0o755, 0o777, 0o1777, 0o711, 0o700]), pick(owners))
        for file in self.files:
            mode = pick([0o644, 0o666, 0o755, 0o777, 0o600, 0o444])
            self.box.write(file, "#!/bin/sh\n", mode, pick(owners))
        for link in self.links:
            target = pick([*self.files, *FOLDERS, *self.links, f"{pick(FOLDERS)}/dangling"])
            relative = os.path.relpath(target, os.path.dirname(link))
            self.box.link(link, pick([target, relative]), pick(owners))

    def grant_files(self):
        self.writable = self.some([*FOLDERS, *self.files[:4], "/workspace/made", "/tmp"], 2, 5)
        self.grants += [f"filesystem:write:{path}" for path in self.writable]
        if self.random.random() < 0.5:
            self.grants += [f"filesystem:read:{p}" for p in self.some(FOLDERS + self.files, 2, 6)]
        if self.random.random() < 0.5:
            listed = self.some([*self.files, *FOLDERS, "true"], 1, 6)
            self.sandbox["exec"] = ["sh", "python3", "agent-init", *listed]
        self.sandbox["hide"] = self.some(list(filter(self.can_hide, self.files + FOLDERS)), 0, 2)

    def can_hide(self, path):
        """Hiding a folder hides what its links lead to, which a boot may have to refuse."""
        if path in FOLDERS and not self.may_mount:
            return False
        if path in FOLDERS:
            return not any(each in self.files or within(each, path) for each in self.writable)
        status = self.box.path(path).stat()
        is_shut = status.st_mode & 0o777 == 0o600 and status.st_uid != APP
        is_writable = any(within(path, each) for each in self.writable)
        return path not in self.writable and (is_shut or self.may_mount or not is_writable)

    def grant_network(self):
        scopes = [*HOSTS, "*.example.com", "*", "example.org:5432", "*.example.com:*"]
        self.grants += [f"network:host:{scope}" for scope in self.some(scopes, 0, 4)]
        self.grants += self.some([*GITHUB, "github:read:*"], 0, 2)
        self.grants += [MOCK_RANGE, *self.some(["network:bind:9000", "network:bind:99"], 0, 2)]
        others = ["localhost:*", "connect:5432", "connect:80", "connect:*", *["connect:8090"] * 5]
        self.grants.append(f"network:{self.random.choice(others)}")
        subjects = [{"host": host} for host in ("*", "*.example.com", "example.org")]
        subjects += [{"request": r} for r in ("DELETE *.example.com/*", "* example.com/admin*")]
        self.sandbox["rules"] = [
            {"effect": self.random.choice(["allow", "deny", "deny"]), **subject}
            for subject in self.some(subjects, 0, 3)
        ]

    def ask_about_files(self):
        behind = [f"{link}/{name}" for link in self.links for name in ("f", "../f")]
        old = self.files + self.links + self.some(behind, 6, 6)
        new = [f"{folder}/new" for folder in (*FOLDERS, *self.links, "/workspace/made", "/tmp/app")]
        for path in self.some(self.files + self.links, 8, 8) + ["true", "false"]:
            self.acts[f"exec:{path}"] = f"run({path!r})"
        for path in self.some(old, 20, 20):
            self.acts[f"filesystem:read:{path}"] = f"read({path!r})"
        for path in self.some(old + new, 30, 30) + ["/dev/shm/new", "/etc/passwd"]:
            flags = f"os.O_WRONLY | os.O_CREAT * (not os.path.exists({path!r}))"
            self.acts[f"filesystem:write:{path}"] = f"os.close(os.open({path!r}, {flags}))"

    def through_proxy(self, request, port, method, target, tunnel=None, status=200):
        self.acts[request] = THROUGH_PROXY.format(arguments=(method, target, tunnel), status=status)
        self.detours[request] = f"network:connect:{port}"

    def ask_about_network(self):
        for port in PORTS:
            self.acts[f"network:connect:{port}"] = f"tcp({UNBROKERED!r}, {port})"
        for port in (9000, 9001, 99) if self.abi >= 4 else ():
            self.acts[f"network:bind:{port}"] = f"listen({port})"
        for host, port in self.some([(host, port) for host in HOSTS for port in PORTS], 8, 8):
            self.through_proxy(f"network:host:{host}:{port}", port, "CONNECT", f"{host}:{port}")
        for _ in range(6):
            method, host = self.random.choice(["GET", "DELETE"]), self.random.choice(HOSTS[:3])
            url = f"http://{host}" + self.random.choice(
                ["/", "/admin/x", "/a/../admin", "/%61dmin"]
            )
            self.through_proxy(f"request:{method} {url}", 80, method, url)
        # The mock hangs up, so a request that the broker lets through ends as a 502.
        for request, route in GITHUB.items() if any("github:" in g for g in self.grants) else ():
            self.through_proxy(request, 443, *route, tunnel="api.github.com", status=502)

    def questions(self, *flags):
        """A shell command that prints one answer a line."""
        why = f'agent-init {shlex.join(flags)} --json --why "$request"'
        return f"for request in {shlex.join(self.acts)}; do {why} || [ $? = 1 ]; done"


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("abi", sorted({0, 2, 4, max(ABI, 4)}))
def test_why_foretells_what_happens(box, abi, seed):
    world = World(box, seed, abi)
    box.env |= at_abi(abi)
    box.hosts(*HOSTS[:3], "api.github.com")
    box.network.outside.ip(f"address add {UNBROKERED}/32 dev eth0")
    box.network.inside.ip(f"route add {UNBROKERED} dev eth0")
    Origin(box.network.outside.bind(80))
    for port in PORTS[1:]:
        box.network.outside.serve(port, lambda connection: None)

    before = box.plain("sh", "-c", world.questions(*world.flags), privileged=world.may_mount).ok()
    script = f'echo up >&2; read go; {world.questions()}; exec "$@"'
    command = ["sh", "-c", script, "sh", *attempts_command(world.acts)]
    app = box.start("--quiet", *world.flags, "--", *command, privileged=world.may_mount)
    beside = app.wait_for("up\n").exec("sh", "-c", world.questions()).ok()
    *inside, outcomes = app.finish("go\n").ok().out.splitlines()
    outcomes = json.loads(outcomes)

    wrong, verdicts = [], set()
    views = {"before": before.out.splitlines(), "beside": beside.out.splitlines(), "inside": inside}
    for view, lines in views.items():
        for request, line in zip(world.acts, lines, strict=True):
            answer, outcome = json.loads(line), outcomes[request]
            works = "ok" in (outcome, outcomes.get(world.detours.get(request)))
            verdicts.add(works)
            # --why is about rights, and not about whether there is such a file, or of what kind.
            if answer["allowed"] != works and outcome not in ("ENOENT", "EISDIR", "ENOTDIR"):
                wrong.append(f"{view}: {outcome}: {line}")
    assert not wrong, "\n".join([*wrong, box.read("/app/berth.yml"), *world.flags])
    assert verdicts == {True, False}
