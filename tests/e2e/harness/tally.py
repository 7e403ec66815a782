"""The counts of a pytest run, which scripts/test adds to those of its other stages."""

import os


def record(terminalreporter, config):
    count = {kind: len(reports) for kind, reports in terminalreporter.stats.items()}.get
    if (tally := os.environ.get("TEST_TALLY")) and not hasattr(config, "workerinput"):
        with open(tally, "a") as file:
            failed = count("failed", 0) + count("error", 0)
            print(count("passed", 0), failed, count("skipped", 0), file=file)
