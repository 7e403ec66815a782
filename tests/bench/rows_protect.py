"""What it costs to work with paths protected by the file guard."""

from rows_start import plant_tree, time_both_ways
from stage import USUAL_GRANTS, stage
from table import Line

COMPILE = "/usr/bin/gcc -D_GNU_SOURCE -O2 -I/workspace -S -o - /workspace/tests/bench/load.c"
STATUS = "/usr/bin/git -C /workspace status --porcelain"

# The sets, and the bounds for a compile and for `git status`.
CASES = {
    "read-only": (["git", "tools"], 1.03, 1.15),
    "hiding": (["git", "tools", "env"], 1.15, 1.6),
}


def protect():
    """The app has a host, so init receives each call and passes it on: the dearer of two ways."""
    for name, (sets, *bounds) in CASES.items():
        with stage() as box:
            box.write("/workspace/.gitignore", ".env\n")
            box.write("/workspace/.env", "KEY=value\n")
            plant_tree(box)
            box.env["HOME"] = "/workspace"
            box.manifest(*USUAL_GRANTS, sandbox={"protect": sets})
            container = box.boot()
            jobs = {"Compiling a C file": COMPILE, "`git status`": STATUS}
            for (what, command), bound in zip(jobs.items(), bounds, strict=True):
                samples = time_both_ways(container, command)
                yield Line(f"{what}, {name}", "ms", samples, ("unconfined",), at_most=bound)
