"""Samples, and the Markdown table that compares them."""

from dataclasses import dataclass
from statistics import median, quantiles

UNITS = {
    "ms": 1e-3,
    "µs": 1e-6,
    "kB": 1e3,
    "MB": 1e6,
    "GB/s": 1e9,
    "M/s": 1e6,
    "k/s": 1e3,
    "wake-ups": 1,
}
HEADING = "| What | agent-init | Beside | Ratio | Target | Reached |\n|---|---|---|---|---|---|"


def in_turn(names, rounds):
    """Each name once a round, with a different one going first."""
    names = list(names)
    return [names[(n + i) % len(names)] for n in range(rounds) for i in range(len(names))]


def interleave(contenders, rounds):
    """Calls each function once to warm up and then once a round. Returns its samples, by name."""
    samples = {name: [] for name in contenders}
    for name in in_turn(contenders, 1 + rounds):
        samples[name].append(contenders[name]())
    return {name: values[1:] for name, values in samples.items()}


def show(values, unit):
    """The median, and half of the distance between the quartiles."""
    middle = median(values)
    text = f"{float(f'{middle / UNITS[unit]:.3g}'):g} {unit}"
    if len(values) < 3 or not middle:
        return text
    low, _, high = quantiles(values, method="inclusive")
    return f"{text} ±{(high - low) / 2 / middle:.0%}"


@dataclass
class Line:
    """`samples` has ours first. The bound is on our ratio to the best of `against`, or with no
    such names on our own figure."""

    what: str
    unit: str
    samples: dict
    against: tuple = ()
    at_most: float | None = None
    at_least: float | None = None

    def __str__(self):
        (_, ours), *others = self.samples.items()
        lower_wins = self.at_least is None
        bound = self.at_most if lower_wins else self.at_least
        if self.against:
            rival = (min if lower_wins else max)(
                self.against, key=lambda name: median(self.samples[name])
            )
            value = median(a / b for a, b in zip(ours, self.samples[rival], strict=True))
            ratio, target = f"{value:.2f}× {rival}", f"{bound:g}×"
        else:
            value, ratio, target = median(ours), "", show([bound], self.unit)
        cells = [
            self.what,
            show(ours, self.unit),
            "; ".join(f"{name} {show(values, self.unit)}" for name, values in others),
            ratio,
            f"{'≤' if lower_wins else '≥'} {target}",
            "yes" if (value <= bound if lower_wins else value >= bound) else "**no**",
        ]
        return f"| {' | '.join(cells)} |"
