"""Simulate a workload under a config."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from flowcontrol.epp import builds
from flowcontrol.epp.config.model import Config
from flowcontrol.forecast import outcomes, workload_files
from flowcontrol.forecast.outcomes import Forecast
from flowcontrol.forecast.simulator import CannotSimulate
from flowcontrol.forecast.trace import WorkloadError
from flowcontrol.management import configs, forecasts, terminal
from flowcontrol.policies import PolicyError
from pools.errors import BadInput
from pools.management.base import PoolwatchCommand, plain

_MOST_SEEDS = 100


class Command(PoolwatchCommand):
    help = __doc__

    def add_arguments(self, parser: ArgumentParser) -> None:
        configs.add_arguments(parser)
        parser.add_argument("--workload", required=True, type=Path, metavar="FILE")
        parser.add_argument("--seed", type=int, default=0, metavar="N", help="the first seed (default 0)")
        parser.add_argument(
            "--seeds", type=int, metavar="N", help="how many runs (default 5, or 10 for a small workload)"
        )

    def handle(self, *args: Any, **flags: Any) -> None:
        if flags["seeds"] is not None and not 1 <= flags["seeds"] <= _MOST_SEEDS:
            raise BadInput(f"--seeds must be from 1 to {_MOST_SEEDS}")
        config, problems = configs.read_valid(flags["file"], flags)
        result = _forecast(config, flags)
        if flags["json"]:
            self.print_json(forecasts.as_json(result))
        else:
            forecasts.show(result, terminal.console())
        for problem in problems:
            self.stderr.write(plain(f"note: {problem}"))
        if not config.gate:
            self.stderr.write("note: flow control is off in this config, so nothing queues in the EPP")


def _forecast(config: Config, flags: dict[str, Any]) -> Forecast:
    try:
        load = workload_files.read(flags["workload"])
        seed_count = flags["seeds"] or outcomes.default_seeds(load)
        seeds = range(flags["seed"], flags["seed"] + seed_count)
        return outcomes.forecast(config, load, seeds, build=builds.OFFERED.get(flags["epp"], builds.DEFAULT))
    except WorkloadError as error:
        raise BadInput(error) from None
    except (CannotSimulate, PolicyError) as error:
        raise CommandError(f"There is no forecast: {error}") from None
