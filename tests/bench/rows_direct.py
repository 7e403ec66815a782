"""Connections made with no proxy setting, beside those of an app that has only the proxy."""

import contextlib
import os
import subprocess
from functools import partial

from stage import (
    BROKER,
    ORIGIN,
    ORIGIN_ADDRESS,
    ORIGIN_NAME,
    ORIGIN_PORT,
    USUAL_GRANTS,
    confined,
    figure,
    stage,
)
from table import Line, interleave

from harness import Network
from harness.dns import NameServer

# The targets were set against 0.1.0, which had only the proxy. Without it, the flag stands in.
EARLIER = os.environ.get("BASELINE")
PROXY = "`--proxy-only`"
if EARLIER:
    PROXY = subprocess.check_output([EARLIER, "--version"], text=True).partition("\n")[0]


@contextlib.contextmanager
def booted(*flags, binary=None):
    """Gives a function that makes a contender of a load client's command."""
    with stage() as box:
        if binary:
            box.install(binary, "agent-init")
        box.start_origin()
        NameServer(box, {ORIGIN_NAME: [Network.OUTSIDE]}, ttl=3600)
        box.manifest(*USUAL_GRANTS, f"network:host:{ORIGIN_ADDRESS}")
        container = box.boot(*flags)
        yield lambda *command: partial(figure, container, *confined(*command))


def booted_with_only_the_proxy():
    return booted(binary=EARLIER) if EARLIER else booted("--proxy-only")


def direct():
    with booted() as ours, booted_with_only_the_proxy() as proxied:

        def compare(place, *load):
            runs = {
                "agent-init": ours("tunnels", place, place, *load),
                PROXY: proxied("tunnels", BROKER, place, *load),
            }
            return interleave(runs, 9)

        samples = compare(ORIGIN_ADDRESS, "serial", 1000)
        yield Line("A direct connection", "µs", samples, (PROXY,), at_most=1.5)
        samples = compare(ORIGIN, "serial", 1000)
        yield Line("A direct connection and the app's lookup", "µs", samples)
        samples = compare(ORIGIN, "stream", 500_000_000)
        yield Line("Direct throughput", "GB/s", samples, (PROXY,), at_least=1)


def signals():
    with booted() as ours, booted_with_only_the_proxy() as proxied:
        alone = f"`socket()` alone under {PROXY}"
        runs = {
            "agent-init": ours("interrupted", 10_000, Network.OUTSIDE, ORIGIN_PORT),
            alone: proxied("interrupted", 10_000),
        }
        what = "Direct connections that a 100 Hz signal fails"
        yield Line(what, "%", interleave(runs, 9), (alone,), at_most=1)
