import math
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from dashboard.management import traffic
from flowcontrol.epp import builds
from flowcontrol.epp.config.model import Config
from flowcontrol.forecast import scaling
from flowcontrol.forecast.limits import WorkloadError
from flowcontrol.forecast.simulator import CannotSimulate
from flowcontrol.management import configs, forecasts, reviews, terminal
from flowcontrol.policies import PolicyError
from flowcontrol.whatif import growth, sizing, undecided
from flowcontrol.whatif.scenario import Comparison, Scenario
from flowcontrol.whatif.sizing import Sizing
from flowcontrol.whatif.traffic import Traffic
from flowcontrol.whatif.undecided import CannotTell
from pools.errors import BadInput
from pools.management.base import CANNOT_TELL, PoolwatchCommand, plain

_NO_SIZE: dict[str, object] = {"endpoints": None, "with_one_pod_lost": None, "goals": [], "notes": [], "forecast": None}


class Command(PoolwatchCommand):
    help = "Find the fewest endpoints that meet the goals. Exits 1 if no number does, and 3 if it cannot tell."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "file", metavar="CONFIG", nargs="?", help=f"{configs.FILE_HELP}; with --pool, by default the pool's own"
        )
        configs.add_flags(parser)
        parser.add_argument("--scale", type=float, default=1, metavar="N", help="size for N times the traffic")
        traffic.add_flags(parser)

    def handle(self, *args: Any, **flags: Any) -> None:
        if not (math.isfinite(flags["scale"]) and flags["scale"] > 0):
            raise BadInput("--scale must be a number above 0")
        try:
            self._size(flags)
        except CannotTell as error:
            summary = f"Cannot tell. {error}"
            if flags["json"]:
                self.print_json(_NO_SIZE | {"summary": summary})
            raise CommandError(summary, returncode=CANNOT_TELL) from None

    def _size(self, flags: dict[str, Any]) -> None:
        load, stated = traffic.load(flags)
        config = self._config(flags, load)
        current = Comparison(load.pool, Scenario()).current.config if load.pool else Config()
        why = load.cannot_tell or undecided.about_limits(current, config, load.workload)
        if why := why or undecided.about_goals(stated, load.workload):
            raise CannotTell(why)
        build = builds.OFFERED.get(flags["epp"]) or (load.pool.build if load.pool else builds.DEFAULT)
        try:
            result = sizing.size(config, scaling.scaled(load.workload, flags["scale"]), stated, build=build)
        except WorkloadError as error:
            raise BadInput(error) from None
        except (CannotSimulate, PolicyError) as error:
            raise CommandError(f"There is no forecast: {error}") from None
        if flags["json"]:
            self.print_json(_as_json(result, load))
        else:
            _show(result, load)
        if result.endpoints is None:
            raise CommandError("No number of endpoints was found that meets the goals.")

    def _config(self, flags: dict[str, Any], load: Traffic) -> Config:
        if flags["file"]:
            read, problems = configs.read_valid(flags["file"], flags, load.gate_flag)
            for problem in problems:
                self.stderr.write(plain(f"note: {problem}"))
            config = load.in_force(read)
        elif load.pool and load.pool.text is not None:
            config = Comparison(load.pool, Scenario()).current.config
        else:
            raise BadInput("give CONFIG, or a --pool whose config can be read")
        if not config.gate:
            self.stderr.write("note: flow control is off in this config, so nothing queues in the EPP")
        return config


def _with_one_lost(result: Sizing, load: Traffic) -> int | None:
    return result.with_one_lost(load.pool.endpoints_per_pod if load.pool else 1)


def _notes(result: Sizing, load: Traffic) -> list[str]:
    warning = growth.warning(load.assessment, load.usage, result, load.read_at) if load.assessment else ""
    return [note for note in (warning, *result.remarks, *load.notes) if note]


def _as_json(result: Sizing, load: Traffic) -> dict[str, object]:
    return {
        "endpoints": result.endpoints,
        "with_one_pod_lost": _with_one_lost(result, load),
        "summary": result.summary,
        "goals": [reviews.judgement_as_json(each) for each in result.judgements],
        "notes": _notes(result, load),
        "forecast": forecasts.as_json(result.forecast) if result.forecast else None,
    }


def _show(result: Sizing, load: Traffic) -> None:
    out = terminal.console()
    if result.endpoints:
        out.print(f"endpoints: {result.endpoints}", style="bold")
    out.print(result.summary)
    if spare := _with_one_lost(result, load):
        out.print(f"Run {spare:,} to meet them with one {'pod' if load.pool else 'endpoint'} lost.")
    for sentence in _notes(result, load):
        out.print(plain(sentence), style="yellow")
    if trial := result.enough or result.too_few:
        out.print(plain(f"\nThe forecast for {load.origin}, with endpoints: {trial.endpoints}\n"))
        forecasts.show(trial.forecast)
