"""scripts/structure.py, on a small tree that is sound until a test plants one fault."""

import subprocess

import pytest

from harness import REPO, SANITIZED

pytestmark = pytest.mark.skipif(SANITIZED, reason="does not run the binary")

SOUND = {
    "policy/util/text.h": "int text(void);\nextern const char *const names[];\n",
    "policy/util/text.c": """#include "policy/util/text.h"
        const char *const names[] = { "a" };
        static int calls;
        int text(void) { return ++calls; }
    """,
    "policy/load.h": '#include "policy/util/text.h"\nint load(void);\n',
    "policy/load.c": '#include "policy/load.h"\nint load(void) { return text(); }\n',
    "init/broker/dial.h": '#include <errno.h>\n#include "policy/load.h"\n',
    "init/supervisor/run.h": '#include "policy/util/text.h"\n',
    "init/main.c": '#include "init/broker/dial.h"\nint main(void) { return load(); }\n',
}

FAULTS = {
    "root's code includes the broker": (
        {"init/supervisor/run.h": '#include "init/broker/dial.h"\n'},
        "init/supervisor/run.h:2: init/supervisor may not include init/broker/dial.h",
    ),
    "by a relative path": (
        {"init/supervisor/run.h": '#include "../broker/dial.h"\n'},
        "init/supervisor may not include init/broker/dial.h",
    ),
    "in angle brackets": (
        {"bus/frame.h": "# include <policy/util/text.h>\n"},
        "bus may not include policy/util/text.h",
    ),
    "a folder with no layer": ({"init/new/a.h": ""}, "init/new/a.h: in no layer"),
    "folders": (
        {
            "policy/a.h": '#include "policy/kinds/b.h"\n',
            "policy/kinds/b.h": '#include "policy/load.h"\n',
        },
        "cycle among folders: policy -> policy/kinds (policy/a.h:1) -> policy (",
    ),
    "headers": (
        {"bus/a.h": '#include "bus/b.h"\n', "bus/b.h": '#include "bus/a.h"\n'},
        "cycle among headers: bus/a.h -> bus/b.h (bus/a.h:1) -> bus/a.h (bus/b.h:1)",
    ),
    "objects": (
        {"policy/util/text.c": "int load(void);\nint up(void) { return load(); }\n"},
        "cycle among objects: policy/load.c -> policy/util/text.c (text) -> policy/load.c (load)",
    ),
    "a zeroed global": ({"policy/load.c": "int count;\n"}, "count is a mutable global"),
    "a pointer to const": ({"policy/load.c": 'const char *p = "";\n'}, "p is a mutable global"),
    "no header": ({"bus/a.c": "void a(void) {}\n"}, "bus/a.c: no header of its own"),
    "an unused header": ({"bus/a.c": "void a(void) {}\n", "bus/a.h": ""}, "no header of its own"),
}


def check(tree, additions):
    for name in SOUND | additions:
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(SOUND.get(name, "") + additions.get(name, ""))
    for source in tree.rglob("*.c"):
        compiler = ["gcc", "-I.", "-fPIE", "-fdata-sections", "-c"]
        subprocess.run([*compiler, source, "-o", source.with_suffix(".o")], cwd=tree, check=True)
    script = REPO / "scripts/structure.py"
    result = subprocess.run([script, "."], cwd=tree, capture_output=True, text=True)
    assert result.stderr == ""
    return result.returncode, result.stdout.splitlines()


def test_a_sound_tree_passes(tmp_path):
    assert check(tmp_path, {}) == (0, [])


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_caught(tmp_path, fault):
    additions, words = FAULTS[fault]
    code, [line] = check(tmp_path, additions)
    assert code == 1 and words in line
