#!/usr/bin/env python3
"""Checks the shape of the product's code, and prints each fault on a line.

usage: structure.py OBJECTS    from the top of the tree, after make; OBJECTS is build/release
"""

import re
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path

# What each layer may include, beside itself and all that those layers may.
# A folder with no row belongs to the layer of the folder above it.
LAYERS: dict[str, list[str]] = {
    "policy/util": [],
    "policy/net": ["policy/util"],
    "policy": ["policy/net"],
    "bus": [],
    "init/log": ["policy/util"],
    "init/os": ["policy/net"],
    "init/ipc": ["bus", "init/log", "init/os", "policy"],
    "init/confine": ["init/log", "init/os", "policy"],
    "init/plan": ["init/confine", "init/ipc"],
    "init/explain": ["init/confine"],
    "init/fileguard": ["init/confine"],
    "init/broker": ["init/ipc"],
    "init/helpers": ["init/broker", "init/explain", "init/fileguard", "init/ipc"],
    "init/supervisor": ["init/plan"],
    "init/cli": ["init/helpers", "init/supervisor"],
    "init/main.c": ["init/cli"],
}

# For each node, the nodes that it depends on, each with one reason.
Graph = dict[Path, dict[Path, str]]


def layer_of(path: Path) -> str | None:
    return next((str(each) for each in (path, *path.parents) if str(each) in LAYERS), None)


def visible_from(layer: str) -> set[str]:
    return {layer}.union(*map(visible_from, LAYERS[layer]))


def is_entry_point(source: Path) -> bool:
    return bool(re.search(r"^int main\(", source.read_text(), re.MULTILINE))


def includes_of(source: Path) -> dict[Path, str]:
    """The files of this tree that it includes, each with the place. Generated ones are not here."""
    found = {}
    for number, line in enumerate(source.read_text().split("\n"), 1):
        if match := re.match(r'\s*#\s*include\s*["<](.+?)[">]', line):
            for path in (source.parent / match[1], Path(match[1])):
                if path.is_file():
                    found[path.resolve().relative_to(Path.cwd())] = f"{source}:{number}"
    return found


def symbols_of(path: Path) -> Iterator[tuple[str, str]]:
    """The name and section of each external symbol. Those of the compiler start with "_"."""
    table = subprocess.check_output(["nm", "--extern-only", "--format=sysv", path], text=True)
    for row in table.splitlines():
        if "|" in row and not row.startswith("_"):
            yield row.split("|")[0].strip(), row.split("|")[-1].strip()


def shortest_cycle(graph: Graph, start: Path) -> list[Path]:
    paths, seen = deque([[start]]), set()
    while paths:
        path = paths.popleft()
        for node in graph.get(path[-1], {}):
            if node == start:
                return [*path, node]
            if node not in seen:
                seen.add(node)
                paths.append([*path, node])
    return []


def cycles(graph: Graph, kind: str) -> Iterator[str]:
    """Enough cycles to name every node that is in one."""
    named: set[Path] = set()
    for start in sorted(graph):
        if start not in named and (cycle := shortest_cycle(graph, start)):
            named.update(cycle)
            steps = (f" -> {b} ({graph[a][b]})" for a, b in zip(cycle, cycle[1:], strict=False))
            yield f"{start}: cycle among {kind}: {start}{''.join(steps)}"


def source_faults(sources: list[Path]) -> Iterator[str]:
    files = {source: includes_of(source) for source in sources}
    folders: Graph = {}
    for source, includes in files.items():
        if not (layer := layer_of(source)):
            yield f"{source}: in no layer; add its folder to LAYERS in scripts/structure.py"
            continue
        for header, place in includes.items():
            if layer_of(header) not in visible_from(layer):
                yield f"{place}: {layer} may not include {header}"
            if header.parent != source.parent:
                folders.setdefault(source.parent, {}).setdefault(header.parent, place)
        own = source.with_suffix(".h")
        if source != own and own not in includes and not is_entry_point(source):
            yield f"{source}: no header of its own; declare what it offers in {own}, and include it"
    yield from cycles(files, "headers")
    yield from cycles(folders, "folders")


def object_faults(modules: list[Path], objects: Path) -> Iterator[str]:
    symbols = {each: dict(symbols_of(objects / each.with_suffix(".o"))) for each in modules}
    homes = {}
    for module, table in symbols.items():
        for name, section in table.items():
            if section != "*UND*":
                homes[name] = module
            if not section.startswith(("*UND*", ".text", ".rodata", ".data.rel.ro")):
                yield f"{module}: {name} is a mutable global; make it static or const"
    calls = {
        module: {homes[name]: name for name in table if homes.get(name, module) != module}
        for module, table in symbols.items()
    }
    yield from cycles(calls, "objects")


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    tops = {Path(layer).parts[0] for layer in LAYERS}
    sources = sorted(path for top in tops for path in Path(top).rglob("*.[ch]"))
    modules = [path for path in sources if path.suffix == ".c" and not is_entry_point(path)]
    faults = [*source_faults(sources), *object_faults(modules, Path(sys.argv[1]))]
    for fault in faults:
        print(fault)
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
