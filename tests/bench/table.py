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
    "%": 1e-2,
}
TINY = 1e-9  # in place of a rival's count of zero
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


def quartiles(values):
    return quantiles(values, method="inclusive") if len(values) > 1 else values * 3


def show(values, unit):
    """The median, and half of the distance between the quartiles."""
    low, middle, high = quartiles(values)
    text = f"{float(f'{middle / UNITS[unit]:.3g}'):g} {unit}"
    return f"{text} ±{(high - low) / 2 / middle:.0%}" if len(values) > 1 and middle else text


def verdict(values, reaches):
    """A bound inside the median's 95% interval (a box plot's notch) is not decided."""
    low, middle, high = quartiles(values)
    doubt = 1.58 * (high - low) / len(values) ** 0.5
    outcomes = {reaches(middle - doubt), reaches(middle + doubt)}
    return "within noise" if len(outcomes) > 1 else "yes" if outcomes.pop() else "**no**"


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

    def judge(self, ours):
        """The cells for ratio, target and verdict."""
        lower_wins = self.at_least is None
        bound = self.at_most if lower_wins else self.at_least
        if bound is None:
            return "", "", ""
        if self.against:
            best = min if lower_wins else max
            rival = best(self.against, key=lambda name: median(self.samples[name]))
            values = [a / (b or TINY) for a, b in zip(ours, self.samples[rival], strict=True)]
            ratio, target = f"{median(values):.2f}× {rival}", f"{bound:g}×"
        else:
            values, ratio, target = ours, "", show([bound], self.unit)
        reached = verdict(values, lambda value: value <= bound if lower_wins else value >= bound)
        return ratio, f"{'≤' if lower_wins else '≥'} {target}", reached

    def __str__(self):
        (_, ours), *others = self.samples.items()
        beside = "; ".join(f"{name} {show(values, self.unit)}" for name, values in others)
        return f"| {' | '.join([self.what, show(ours, self.unit), beside, *self.judge(ours)])} |"
