"""What --metrics prints, by way of Prometheus's parser."""

from prometheus_client.parser import text_string_to_metric_families


class Metrics:
    """Called with a name and labels, it gives that sample's value, or None."""

    def __init__(self, text):
        self.samples, self.counters = {}, {}
        for family in text_string_to_metric_families(text):
            assert family.documentation and family.type in ("counter", "gauge"), family
            for sample in family.samples:
                key = (sample.name, frozenset(sample.labels.items()))
                assert key not in self.samples, key
                self.samples[key] = sample.value
                if family.type == "counter":
                    self.counters[key] = sample.value

    def __call__(self, name, **labels):
        return self.samples.get((f"agent_init_{name}", frozenset(labels.items())))


def scrape(running):
    return Metrics(running.ask("--metrics").ok().out)
