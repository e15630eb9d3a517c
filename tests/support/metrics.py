"""Reading metrics as a query does."""

from prometheus_client.parser import text_string_to_metric_families

from tests.support.waiting import until


class Scrape:
    def __init__(self, families):
        self.families = list(families)
        self.samples = [sample for family in self.families for sample in family.samples]

    @classmethod
    async def of(cls, controller):
        return cls(text_string_to_metric_families(await controller.get("metrics")))

    def by(self, metric, *labels, **selector):
        """`sum by (labels) (metric{selector})`, keyed by their values with slashes between."""
        sums = {}
        for sample in self.samples:
            if sample.name == metric and selector.items() <= sample.labels.items():
                key = "/".join(sample.labels[label] for label in labels)
                sums[key] = sums.get(key, 0) + sample.value
        return sums

    def sum(self, metric, **selector):
        """None if no series matches."""
        return self.by(metric, **selector).get("")


async def shows(controller, expected):
    """A scrape, once it has these values. Each row is a metric, a selector and the value."""
    wrong = []

    async def probe():
        scrape = await Scrape.of(controller)
        found = ((row, scrape.sum(row[0], **row[1])) for row in expected)
        wrong[:] = [(row, value) for row, value in found if value != row[2]]
        return not wrong and scrape

    return await until(probe, lambda: f"these rows, which have other values: {wrong}")
