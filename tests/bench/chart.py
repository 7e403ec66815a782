"""Draws some of the results as bars, for docs/performance.svg."""

from html import escape
from statistics import median

from table import show

DRAWN = (
    "One command from Python, with no namespaces, as in Docker",
    "Boot as PID 1, repeated, on ext4",
    "Tunnel throughput",
    "New tunnels, 8 clients",
    "Inspected download, CPU for 1 GB",
    "Bus, 1:1, events delivered",
)
COLUMNS, WIDTH, HEIGHT, ROW, LABEL, BAR = 2, 440, 130, 20, 95, 240
OURS, OTHERS = "#0b62c4", "#9aa4af"


def panel(line):
    better = "less" if line.at_least is None else "more"
    title = line.what.replace("with no namespaces, ", "")
    yield f'<text y="20" font-weight="bold">{escape(title)} ({better} is better)</text>'
    longest = max(map(median, line.samples.values()))
    for row, (name, values) in enumerate(line.samples.items()):
        top, length = 32 + row * ROW, round(BAR * median(values) / longest)
        colour = OTHERS if row else OURS
        yield f'<text y="{top + 12}">{escape(name)}</text>'
        yield f'<rect x="{LABEL}" y="{top}" width="{length}" height="15" fill="{colour}"/>'
        figure = show([median(values)], line.unit)
        yield f'<text x="{LABEL + length + 6}" y="{top + 12}">{figure}</text>'


def draw(lines):
    chosen = [next(line for line in lines if line.what == what) for what in DRAWN]
    size = f'width="{COLUMNS * WIDTH}" height="{len(chosen) // COLUMNS * HEIGHT}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">',
        f'<rect {size} fill="white"/>',
    ]
    for n, line in enumerate(chosen):
        place = f"translate({15 + n % COLUMNS * WIDTH} {n // COLUMNS * HEIGHT})"
        parts += [f'<g transform="{place}">', *panel(line), "</g>"]
    return "\n".join([*parts, "</svg>\n"])
