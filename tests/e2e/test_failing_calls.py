"""Whichever system call fails, the app runs with all of its confinement or does not run."""

import re
from functools import partial

import pytest

from harness import SANITIZED
from harness.faults import AS_INIT, Injector, idle, make_unbooted, some_of

pytestmark = pytest.mark.skipif(SANITIZED, reason="the sanitizer's own calls would fail too")

GRANTS = ["filesystem:write:/workspace", "filesystem:read:/workspace", "network:host:example.com"]
SANDBOX = {"hide": ["/workspace/.env", "/app/keys"], "exec": ["sh"], "subprocess": False}
CONTAINMENT = ["--containment", "workspace-write", "--hide", "/workspace/.env"]
CONTAINMENT += ["--allow", "network:host:example.com"]
KEYS = ["/home/.ssh/key", "/mounted-again/.ssh/key"]
AS_USER = ["setpriv", "--reuid=1000", "--regid=1000", "--clear-groups"]

# The shell's own commands only, since the policy forbids others.
PROBE = """
echo started
exec 2>&-
while read -r key value; do
    case $key in Uid:|Gid:|Groups:|Cap*|NoNewPrivs:|Seccomp*) echo $key $value; esac
done </proc/self/status
ulimit -p
true >/outside/file && echo escaped: wrote outside
true <&7 && echo escaped: has an inherited descriptor
for secret in "$@"; do true <"$secret" && echo escaped: read "$secret"; done
true
"""
CONFINING = {"close_range", "unshare", "mount", "capget", "prctl", "setgroups", "setresgid"}
CONFINING |= {"setresuid", "capset", "getresuid", "getresgid", "prlimit64", "seccomp", "sendmsg"}
CONFINING |= {"landlock_create_ruleset", "landlock_add_rule", "landlock_restrict_self"}
PROBES = {"seccomp", "unshare"}  # Planning makes these only to learn what the kernel offers.


@pytest.fixture
def box(box):
    box.manifest(*GRANTS, sandbox=SANDBOX, resources={"pids": 4000})
    box.mkdir("/outside", mode=0o777)
    box.write("/outside/file", "", mode=0o666)
    box.mkdir("/workspace", mode=0o777)
    for secret in ("/workspace/.env", "/app/keys/key", "/home/.ssh/key"):
        box.write(secret, "secret")
    box.binds.append(f"{box.path('/home')}:/mounted-again")
    box.env["HOME"] = "/home"
    return box


def probe(*secrets):
    return ["sh", "-c", PROBE, "sh", "/workspace/.env", *secrets]


def with_descriptor(*command, folder="/app"):
    return ["sh", "-c", f'cd {folder} && exec "$@" 7</outside/file', "sh", *command]


def boot(box, route):
    command = with_descriptor(*AS_INIT, "agent-init", *probe("/app/keys/key", "/outside/file"))
    return Injector(box, idle(box), f"xx1x{route}", *command, before=partial(make_unbooted, box))


def contain(box, route):
    if box.plain("unshare", "--user", "--mount", "true", user=1000).code:
        pytest.skip("needs user namespaces, to hide a file inside the workspace")
    command = [*AS_USER, "agent-init", *CONTAINMENT, *probe(*KEYS)]
    return Injector(box, idle(box), f"xxx{route}", *with_descriptor(*command, folder="/workspace"))


def execute(box, route):
    container = box.start("sh", "-c", "echo up; read -r line", privileged=True).wait_for("up\n")
    command = ["agent-init", "--exec", *probe("/app/keys/key", "/outside/file")]
    return Injector(box, container, f"xx{route}", *with_descriptor(*command))


def test_unconfined_the_probe_escapes_in_every_way(box):
    command = with_descriptor(*probe("/app/keys/key", *KEYS, "/outside/file"))
    assert box.plain(*command, user=1000).ok().out.count("escaped") == 7


def without_bounds(out):
    """A user who cannot make a namespace cannot empty the bounding set either."""
    return re.sub("CapBnd.*", "", out) if "Uid: 1000 " in out else out


def rehearse(injector):
    """What the probe prints when nothing fails, and the calls that led to it."""
    confined = injector.start().finish().ok().out
    assert "Seccomp: 2" in confined and "escaped" not in confined
    return confined, injector.calls()


# The first child of a boot or a containment only finds out whether mounts are allowed.
@pytest.mark.parametrize(
    ("mode", "route"),
    [(boot, "2"), (contain, "12"), (execute, "11")],
    ids=["boot", "containment", "exec"],
)
def test_a_failed_step_of_confinement_stops_the_app(box, mode, route):
    injector = mode(box, route)
    _, calls = rehearse(injector)
    steps = [
        call for call in calls if call.name not in {"setuid", "write", "rt_sigaction", "fcntl"}
    ]
    assert {"mount", "capset", "landlock_restrict_self", "seccomp"} <= {c.name for c in steps}
    if mode is contain:
        steps.remove(next(call for call in steps if call.name == "unshare"))  # A user's first try.
    for call in some_of(steps, each=4):
        result = injector.fail(call)
        assert result.out == "", call
        cause = "out of memory" if call.name in ("mmap", "brk") else "cannot "
        result.refused(f"error: {cause}", code=126 if call.name == "execve" else 125)


@pytest.mark.parametrize(
    ("mode", "route"),
    [(boot, ""), (contain, ""), (contain, "1"), (execute, ""), (execute, "1")],
    ids=["boot", "containment's keeper", "containment", "exec's keeper", "exec"],
)
def test_no_failure_in_planning_or_set_up_loosens_the_confinement(box, mode, route):
    injector = mode(box, route)
    confined, calls = rehearse(injector)
    thorough = ("stat", "lstat", "read", "epoll_ctl") if route else ("epoll_ctl",)
    for call in some_of(calls, each=1, but_all=thorough):
        result = injector.fail(call)
        if result.code == 0:
            assert without_bounds(result.out) == without_bounds(confined), call
            assert call.name not in CONFINING - PROBES, call
        else:
            assert result.code in (125, 126, 127) and "error: " in result.err, (call, result)
            assert confined.startswith(result.out), call


@pytest.mark.parametrize(
    ("service", "route"), [("context-bus", "2"), ("egress-broker", "3"), ("port-relay", "4")]
)
def test_a_service_that_cannot_confine_itself_exits_before_it_serves(box, service, route):
    box.network  # noqa: B018 The relay needs a device to listen on.
    box.manifest("network:host:example.com", "network:bind:8080")
    command = [*AS_INIT, "agent-init", "sh", "-c", "read -r line"]
    injector = Injector(box, idle(box), f"x1x{route}x", *command)

    running = injector.start()
    running.until(injector.has_begun_to_wait, "the service's start")
    assert running.finish("\n").ok().events("service_exited") == []

    # Its name and its limit on open files are conveniences.
    calls = [call for call in injector.calls() if call.name in CONFINING - {"prlimit64"}][1:]
    assert {"setresuid", "landlock_restrict_self", "seccomp"} <= {call.name for call in calls}
    for call in some_of(calls, each=3):
        running = injector.start(call)
        [event] = running.until(partial(running.events, "service_exited"), f"an exit at {call}")
        assert (event["service"], event["exitCode"]) == (service, 125)
        running.finish("\n").ok()
