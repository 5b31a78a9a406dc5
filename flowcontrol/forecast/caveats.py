"""What a reader must know to trust a forecast: its engine, what it assumed, and where it left measured ground."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from flowcontrol import words
from flowcontrol.epp.builds import Build
from flowcontrol.epp.config import plugins
from flowcontrol.epp.config.detectors import Concurrency
from flowcontrol.epp.config.model import Config
from flowcontrol.forecast import fit, holding, queues
from flowcontrol.forecast.fit import EngineModel, Span
from flowcontrol.forecast.workload import Workload

_NOTABLE_SHARE = 0.1
"""Of all requests. Fewer than this fall outside any range by chance, or while a run starts and ends."""
_SMALL_BATCH_RATIO = 0.5
_MOSTLY = 0.5
"""A line extended towards an idle server cannot go far wrong, so that is mentioned only when it decides the result."""


@dataclass(frozen=True, slots=True)
class Caveats:
    """What to bear in mind about one forecast. All texts are whole sentences."""

    engine: Literal["fixed-slots", "continuous-batching"] = "fixed-slots"
    engine_summary: str = ""
    beyond_measured: Sequence[str] = ()
    """Each way in which the scenario lies outside the measurements. Fixed slots have none to lie outside of."""
    assumptions: Sequence[str] = ()


def collect(config: Config, build: Build, workload: Workload, batches: Counter[int]) -> Caveats:
    """A forecast's caveats. `batches` counts its requests by the mean size of the batches when they finished."""
    assumptions = [*_about_detector(config, workload), *_about_fairness(config, build, workload)]
    if workload.simulated_endpoints < workload.endpoints:
        part = f"{workload.simulated_endpoints:,} of the {workload.endpoints:,} endpoints"
        assumptions.append(f"The figures are scaled up from {part}, with their share of the traffic.")
    model = workload.engine_model
    if model is None:
        prefill = f"{words.duration(workload.prefill_seconds)} of" if workload.prefill_seconds else "no"
        summary = (
            f"Engine: {words.count(workload.slots, 'fixed slot')} an endpoint, which never slow down as real servers "
            f"do. Time to first token is the waits and {prefill} prefill."
        )
        return Caveats("fixed-slots", summary, (), assumptions)
    summary = (
        f"Engine: continuous batching, fitted to {words.count(len(workload.engine), 'measurement')} "
        f"at {_span(model.running)} running requests an endpoint."
    )
    beyond = _beyond_in_load(model, batches) + [
        f"{what} average {tokens:,.0f} tokens, beyond the measured {_span(measured)}, so times are extrapolated."
        for what, tokens, measured in workload.unmeasured_lengths()
    ]
    return Caveats("continuous-batching", summary, beyond, [*_about_engine(config, workload, model), *assumptions])


def _beyond_in_load(model: EngineModel, batches: Counter[int]) -> list[str]:
    total = batches.total()
    measured = model.running
    above = sum(count for size, count in batches.items() if size > model.most_measured)
    below = sum(count for size, count in batches.items() if size < _SMALL_BATCH_RATIO * measured.low)
    found = []
    if above > _NOTABLE_SHARE * total:
        found.append(
            f"{words.share(above / total)} of requests run in batches beyond the measured loads: up to "
            f"{max(batches):,} at once, where the most measured is {_number(measured.high)}. "
            "The real servers may be slower."
        )
    if below > _MOSTLY * total:
        found.append(
            f"{words.share(below / total)} of requests run in batches far smaller than the least measured, "
            f"{_number(measured.low)}, so their times are extrapolated."
        )
    return found


def _about_engine(config: Config, workload: Workload, model: EngineModel) -> list[str]:
    found = []
    if model.is_guessed:
        found.append("The engine was measured at one load, so how it slows is assumed; ranges are wide at other loads.")
    if holding.in_cache(workload) < 1:
        found.append("The mean request does not fit the KV cache. It is run alone here; a real server would refuse it.")
    if workload.prefill_endpoints:
        stages = (
            f"{words.count(workload.prefill_endpoints, 'endpoint')} for prefill and {workload.endpoints:,} for decode"
        )
        found.append(f"The pool has {stages}, and every request is taken to pass through both.")
    if config.propagates_priority:
        found.append("The config sets propagatePriority, but the simulated servers take requests in order of arrival.")
    if model.error > fit.POOR_FIT_ERROR:
        found.append(f"The engine fits its measurements poorly: it misses their times by {words.share(model.error)}.")
    is_timed = any(each.service_seconds for source in (workload.traffic, workload.trace) for each in source)
    if workload.service_seconds or is_timed:
        found.append("service_seconds is not used: a batching engine goes by a request's tokens.")
    for column in ("prompt_tokens", "output_tokens"):
        if not getattr(workload, column) and not all(getattr(request, column) for request in workload.trace):
            found.append(f"Where the trace gives no {column}, they are the mean of the engine's measurements.")
    if config.detector.utilization and not {"kv_cache_tokens", "kv_cache_when_full"} & workload.model_fields_set:
        found.append(
            f"The detector reads the KV cache, which is assumed to be {words.share(workload.kv_cache_when_full)} "
            "full with a whole request in every slot. Set kv_cache_tokens to its real size."
        )
    return found


def _about_detector(config: Config, workload: Workload) -> list[str]:
    modes = {part.concurrency_mode for part in config.detector.parts if isinstance(part, Concurrency)}
    if not modes - {"requests"} or workload.engine:
        return []
    if not workload.knows_tokens:
        return ["The detector also counts tokens, but the workload gives none, so only its limit on requests applies."]
    if workload.prefill_seconds:
        return []
    return ["The detector counts prompts during their prefill, which takes fixed slots no time, so it reads too low."]


def _about_fairness(config: Config, build: Build, workload: Workload) -> list[str]:
    if not config.gate or len(workload.tenants) < 2:
        return []
    types = {queues.fairness_type(config, priority, build) for priority in workload.priorities}
    unknown = sorted(types - {plugins.DEFAULT_FAIRNESS, queues.ROUND_ROBIN})
    return [f"The fairness policy {name} is not modelled: tenants are served in order of arrival." for name in unknown]


def _span(measured: Span) -> str:
    low, high = _number(measured.low), _number(measured.high)
    return low if low == high else f"{low} to {high}"


def _number(value: float) -> str:
    return f"{value:.2g}" if value < 10 else f"{value:,.0f}"
