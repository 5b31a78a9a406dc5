"""Add up the requests, tokens and GPU-hours of each tenant in each pool."""

from argparse import ArgumentParser
from typing import Any

from django.conf import settings

from dashboard import times
from dashboard.display.figures import hundredths, or_unknown
from dashboard.management import reviews
from dashboard.review import usage_document, usage_groups, usage_scan
from dashboard.review.usage_scan import Line, UsageReport
from flowcontrol.management import terminal
from pools.management.base import PoolwatchCommand, plain

_COUNTS = {
    "requests": "Requests",
    "lost": "Lost",
    "input_tokens": "Input",
    "cached_tokens": "Cached",
    "output_tokens": "Output",
}
_HOURS = {"pod_hours": "Pod-hours", "gpu_hours": "GPU-hours"}
_COSTS = {"cost": "Cost", "cost_per_million_tokens": "Per million"}


class Command(PoolwatchCommand):
    help = __doc__

    def add_arguments(self, parser: ArgumentParser) -> None:
        reviews.add_flags(parser, "30d")

    def handle(self, *args: Any, **flags: Any) -> None:
        report, caveats = reviews.run(flags, usage_scan.add_up)
        document = usage_document.of_report(report)
        if flags["json"]:
            self.print_json(document)
        else:
            _print_table(report)
        for remark in caveats:
            self.stderr.write(plain(remark))


def _print_table(report: UsageReport) -> None:
    fractions = _HOURS if settings.GPU_HOUR_PRICE is None else _HOURS | _COSTS

    def cells(line: Line) -> list[str]:
        row = usage_document.row(line)
        counts = (or_unknown("{:,}".format, row[name]) for name in _COUNTS)
        return [
            str(line.key),
            usage_groups.name_of(line.user),
            *counts,
            *(or_unknown(hundredths, row[name]) for name in fractions),
        ]

    console = terminal.console()
    console.print(terminal.table(["Pool", "Tenant", *_COUNTS.values(), *fractions.values()], map(cells, report.lines)))
    span = f"From {times.iso(report.span.start)} to {times.iso(report.span.end)}."
    console.print(plain(f"{span} {report.blind_spots}".strip()), soft_wrap=True)
