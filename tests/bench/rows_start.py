"""What it costs to start under agent-init, and to work under it."""

import subprocess
import sys
from functools import partial

from stage import AGENT_INIT, BUS, CACHE, DISK, MEMORY, ONE_CORE, USUAL_GRANTS, confined, stage
from table import Line, in_turn, interleave

from harness import REPO, tool

BUBBLEWRAP = "/opt/peers/usr/bin/bwrap --unshare-pid --unshare-net --ro-bind / / --dev /dev"
AS_BUILT = "rm -rf /run/* /tmp/* /workspace; cp /opt/passwd /opt/group /etc"
TREE_FOLDERS, TREE_FILES = 500, 40
USER = 1000
HOME_FOLDERS = """
    .aws .cache/pip .cargo/bin .config/gh .config/git .docker .gnupg .kube .local/share .npm .ssh
    Documents Downloads src
"""
HOME_FILES = """
    .aws/config .aws/credentials .bash_history .bashrc .config/gh/hosts.yml .docker/config.json
    .gitconfig .kube/config .netrc .npmrc .profile .ssh/config .ssh/id_ed25519 .ssh/id_ed25519.pub
    .ssh/known_hosts .viminfo
"""


def sort_samples(order, output):
    """Each line starts with a time. The first round only warms up."""
    samples = {name: [] for name in order}
    for name, line in zip(order, output.splitlines(), strict=True):
        samples[name].append(float(line.split()[0]))
    return {name: values[1:] for name, values in samples.items()}


def race(box, commands, rounds, before=":"):
    """Times each command once a round, after a round to warm up. `before` is not timed."""
    order = in_turn(commands, 1 + rounds)
    box.write("/race", "".join(f"{before}; {commands[name]}\n" for name in order))
    return sort_samples(
        order, box.start_plain("sh", "-e", "/race", privileged=True).wait(300).ok().out
    )


def as_pid1(init, app="/bin/true"):
    return f"stopwatch --pid1 {init} {app}"


def filesystem_of(path):
    command = ["findmnt", "--first-only", "--noheadings", "--output", "FSTYPE", "--target", path]
    return subprocess.check_output(command, text=True).strip()


def boot():
    for parent in (MEMORY, DISK):
        with stage(parent) as box:
            box.manifest(*USUAL_GRANTS)
            for name in ("passwd", "group"):
                box.write(f"/opt/{name}", box.read(f"/etc/{name}"))
            commands = {
                "agent-init": as_pid1(f"{AGENT_INIT} --"),
                "tini-static": as_pid1("/opt/peers/usr/bin/tini-static --"),
                "catatonit": as_pid1("/opt/peers/usr/bin/catatonit --"),
                "bubblewrap": as_pid1(f"{BUBBLEWRAP} --proc /proc"),
            }
            for which, before, bound in (("first", AS_BUILT, 2.5), ("repeated", ":", 2)):
                what = f"Boot as PID 1, {which}, on {filesystem_of(parent)}"
                samples = race(box, commands, 100, before)
                yield Line(what, "ms", samples, ("tini-static",), at_most=bound)

    # /bin/true ends before the services have started. This app waits for one.
    with stage(MEMORY) as box:
        box.manifest(*USUAL_GRANTS)
        commands = {
            "agent-init": as_pid1(f"{AGENT_INIT} --", f"pubsub bus {BUS} hold 1 </dev/null")
        }
        what = f"Boot, subscribe on the bus and exit, on {filesystem_of(MEMORY)}"
        yield Line(what, "ms", race(box, commands, 100))


def containment():
    with stage() as box:
        box.env["HOME"] = box.mkdir("/root")
        commands = {
            "agent-init": f"stopwatch {AGENT_INIT} --containment workspace-write -- /bin/true",
            "bubblewrap": f"stopwatch {BUBBLEWRAP} --proc /proc --tmpfs /tmp --bind /app /app "
            "--die-with-parent /bin/true",
        }
        what = f"`--containment workspace-write`, on {filesystem_of(DISK)}"
        yield Line(what, "ms", race(box, commands, 200), ("bubblewrap",), at_most=0.5)


def from_python():
    """As a user who is not root, whose home folder has the usual clutter and credentials."""
    (wheel,) = (REPO / "build/bench-wheel").glob("*.whl")
    (peers,) = (CACHE / "python/sandboxes").glob("lib/*/site-packages")
    with stage() as box:
        install = [sys.executable, "-m", "pip", "install", "-q", "--no-index", wheel]
        subprocess.run([*install, "--target", box.path("/opt/module")], check=True)
        box.install(tool("no_namespaces"))
        box.write("/opt/race.py", (REPO / "tests/bench/from_python.py").read_bytes())
        box.binds.append(f"{peers}:/opt/sandboxes:ro")
        box.env |= {"HOME": plant_home(box), "PYTHONPATH": "/opt/module:/opt/sandboxes"}
        box.mkdir("/app", owner=USER)
        for where, prefix, others in (
            ("with no namespaces, as in Docker", ["no_namespaces"], []),
            ("with user namespaces", [], ["bubblewrap"]),
        ):
            names = ["agent-init", "nono-py", "sandlock", *others, "unconfined"]
            order = in_turn(names, 1 + 200)
            running = box.start_plain(*prefix, "python3", "/opt/race.py", *order, user=USER)
            samples = sort_samples(order, running.wait(300).ok().out)
            yield Line(f"One command from Python, {where}", "ms", samples, ("nono-py",), at_most=1)


def plant_home(box):
    home = box.mkdir("/home/dev", owner=USER)
    box.write("/etc/passwd", f"{box.read('/etc/passwd')}dev:x:{USER}:{USER}::{home}:/bin/sh\n")
    for folder in HOME_FOLDERS.split():
        box.mkdir(f"{home}/{folder}", owner=USER)
    for file in HOME_FILES.split():
        box.write(f"{home}/{file}", "\n", mode=0o600, owner=USER)
    return home


def plant_tree(box):
    for folder in range(TREE_FOLDERS):
        path = box.path(box.mkdir(f"/workspace/src/part{folder // 25}/module{folder}"))
        for file in range(TREE_FILES):
            (path / f"file{file}.c").touch()
    for source in (REPO / "tests/bench").glob("*.[ch]"):
        box.write(f"/workspace/tests/bench/{source.name}", source.read_bytes())
    script = """
        git init -q . && git add . && git -c user.name=b -c user.email=b@example.com commit -qm b
        echo changed >src/part0/module0/file0.c && chown -R 10000:10000 .
    """
    box.plain("sh", "-ec", script, cwd="/workspace").ok()


def time_both_ways(container, command):
    timed, outputs = [*ONE_CORE, "stopwatch", *command.split()], set()

    def run(words, user):
        seconds, output = container.exec(*words, user=user).ok().out.split()
        outputs.add(output)
        return float(seconds)

    runs = {
        "agent-init": partial(run, confined(*timed), 0),
        "unconfined": partial(run, timed, 10000),
    }
    samples = interleave(runs, 80)
    assert len(outputs) == 1 and outputs != {"0"}, f"{command} gave different outputs"
    return samples


def work():
    """Reads are confined too, which is Landlock's dearest case. Only the work itself is timed."""
    compiler = "/usr/bin/gcc -D_GNU_SOURCE -O2 -I/workspace -S -o - /workspace/tests/bench/load.c"
    status = "/usr/bin/git -C /workspace status --porcelain"
    with stage() as box:
        plant_tree(box)
        box.env["HOME"] = "/workspace"
        box.manifest(*USUAL_GRANTS, "filesystem:read:/workspace")
        container = box.boot()
        for what, command in (
            ("Compiling a C file, confined", compiler),
            (f"`git status` of {TREE_FOLDERS * TREE_FILES:,} files, confined", status),
        ):
            yield Line(
                what, "ms", time_both_ways(container, command), ("unconfined",), at_most=1.03
            )
