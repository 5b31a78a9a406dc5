"""The costs of a batching engine's steps, fitted to measurements.

A request runs for one step for each token of its answer. Meanwhile every request beside it is replaced once, so it
also sits through that many prompts. With `batch` requests running, a step therefore takes on average

    base + batch * (per_sequence + per_prompt_token * prompt_tokens / output_tokens)
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, linear_regression, median
from typing import NamedTuple

from flowcontrol.forecast.limits import WorkloadError
from flowcontrol.forecast.measurements import Measurement

LEAST_LOAD_RATIO = 1.3
"""Runs at one load differ by a tenth or so, which would drown the slowing between loads that are closer than this."""
POOR_FIT_ERROR = 0.15
"""Runs of one GPU on different days disagree by this much. A larger error means that the model does not suit it."""

_OWN_SHARE = 0.5
"""A request's batch is the mean one if callers wait in turn, and one larger if they come at random. Rows do not say."""
_MOST_STEPS_WAITED = 2
"""A request waits out the prefill in progress and about one more. A longer wait was for a slot, not for prompts."""
_BUNCH_RATIO = 1.5
"""Prefills that take this many times what one prompt can cost held several prompts."""
_LEAST_SHAPE_RATIO = 2
"""Rows whose prompt tokens for each output token differ by this much tell the cost of a prompt by themselves."""
_LEAST_BASE_SHARE = 0.05
"""Of the quickest measured step. A noisy line can reach zero, but a step always has to read the model's weights."""
_SHORTEST_STEP_SECONDS = 1e-6
"""Time must pass in every step, even late in a long run."""
_GUESSED_DOUBLING_BATCH = 32
"""With one load to go by, a step is taken to last twice as long in a batch of this size as in an empty one."""
_LEAST_DOUBLING_BATCH = 8
"""The real engines that were measured have 13 and 80, and none is taken to slow more steeply than this."""
_SLOPE_DOUBT = 0.25
"""Beyond the measured loads the line may bend, and its slope be off by this share."""
_LEAST_NOISE = 0.03
"""Two rows fit a line exactly, yet each is off by about this much."""
_PROMPT_DOUBT = 0.5
"""The share by which the cost of a prompt may be off, for requests of another shape than those measured."""
_LONG_PROMPT_POWER = 0.25
"""A token of a longer prompt attends to more: on a real GPU, one of a hundredfold prompt cost nearly three times."""
_DELAY_DOUBT_RATIO = 2
"""The delay is a small difference of large means, and depends on the gateway and the network too."""
_BATCH_MARGIN = 0.1
"""A load this little above the highest measured is no more of a guess than one between two measured."""
_SLOTS_MARGIN = 1.05


class CannotFit(WorkloadError):
    """The measurements do not show how the engine slows. The message says why, and is fit to show."""


class Span(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class EngineModel:
    """How long a batching engine takes, in seconds, and the loads at which that was measured."""

    base: float
    """For every step."""
    per_sequence: float
    """For each request in a step."""
    per_prompt_token: float
    """For each token that a step prefills."""
    delay: float
    """Before the engine: the gateway, the network and the tokenizer."""
    running: Span
    prompt_tokens: Span
    output_tokens: Span
    error: float = 0.0
    """The root mean square of the relative errors in the rows' running times."""
    is_guessed: bool = False
    """The rows are of one load, so how the engine slows is assumed."""
    slope_doubt: float = 0.0
    """By how much a step may be off, for each request by which its batch lies outside the measured loads."""
    bend: float = 0.0
    """How much of that is applied."""

    @property
    def most_measured(self) -> float:
        """Random arrivals move a small batch by about its square root, and a request is one of its own batch."""
        return self.running.high + max(_BATCH_MARGIN * self.running.high, self.running.high**0.5 + 1)

    def step_seconds(self, batch: float) -> float:
        """The time of a step that prefills nothing."""
        line = self.base + self.per_sequence * batch
        low, high = self.running.low, self.running.high + 1
        if not self.bend or low <= batch <= high:
            return line
        # However the line bends, a fuller batch is never quicker.
        if batch > high:
            return max(line + self.bend * (batch - high), self.step_seconds(high))
        return min(max(line + self.bend * (low - batch), self.base / 2), self.step_seconds(low))

    def running_seconds(self, batch: float, prompt_tokens: float, output_tokens: float) -> float:
        """The time from a request's start to its last token, in a steady batch of requests like it."""
        return output_tokens * self.step_seconds(batch) + batch * prompt_tokens * self.per_prompt_token

    def at_end(self, end: int, doubt: float, *, other_prompt: float | None) -> "EngineModel":
        """The slowest engine that the measurements allow if `end` is 1, and the quickest if it is -1.

        `other_prompt` is the mean length of prompts, if requests have another shape than those measured.
        """
        factor = 1 + end * doubt
        of_prompts = 1 + end * _PROMPT_DOUBT if other_prompt else 1
        if other_prompt and end > 0:
            of_prompts = max(of_prompts, (other_prompt / self.prompt_tokens.high) ** _LONG_PROMPT_POWER)
        return replace(
            self,
            base=self.base * factor,
            per_sequence=self.per_sequence * factor,
            per_prompt_token=self.per_prompt_token * factor * of_prompts,
            delay=self.delay * max(0.0, 1 + end * doubt * _DELAY_DOUBT_RATIO),
            bend=end * self.slope_doubt,
        )


class _Costs(NamedTuple):
    base: float
    per_sequence: float
    per_prompt_token: float


class _Load(NamedTuple):
    """A measurement in the terms of the formula."""

    batch: float
    step_seconds: float
    shape: float
    """Prompt tokens for each output token."""
    prompt_cost_if_alone: float
    """The seconds for one prompt token, if each prompt was the only one in its step."""


def fit(rows: Sequence[Measurement], slots: float = math.inf, *, may_guess: bool = False) -> EngineModel:
    """The engine that best explains the measurements. Raises CannotFit."""
    if not rows:
        raise CannotFit("there are no measurements")
    rows = [_within(row, slots) for row in rows]
    running = _range([row.running for row in rows])
    delay = _delay(rows)
    loads = [_load(row, waited=0) for row in rows]
    batches = _range([load.batch for load in loads])
    if _differ(running) and _differ(batches) and _prompts_came_in_bunches(loads):
        loads = [_load(row, _wait_for_prompts(row, delay)) for row in rows]
        batches = _range([load.batch for load in loads])
    is_guessed = not (_differ(running) and _differ(batches))
    if is_guessed and not may_guess:
        raise CannotFit(
            f"the measurements are all at about one load ({running.low:.3g} to {running.high:.3g} running), so they do "
            f"not show how the engine slows; add one with at least {2 * batches.low:,.0f} running, or set guess_slowing"
        )
    costs = _guessed_costs(loads) if is_guessed else _step_costs(loads, _prompt_cost(loads))
    error = math.sqrt(fmean(_relative_error(costs, load) ** 2 for load in loads))
    return EngineModel(
        *costs,
        delay=delay,
        running=running,
        prompt_tokens=_range([row.prompt_tokens for row in rows]),
        output_tokens=_range([row.output_tokens for row in rows]),
        error=error,
        is_guessed=is_guessed,
        slope_doubt=_slope_doubt(costs, loads, math.inf if is_guessed else error),
    )


def load_met(mean_running: float, unevenness: float | None) -> float:
    """The steady load that feels like an uneven one. More requests run in a burst than in the calm around it."""
    if unevenness is None:
        return mean_running
    return max(mean_running, mean_running * (1 + unevenness) - _OWN_SHARE)


def _differ(loads: Span) -> bool:
    return loads.high >= LEAST_LOAD_RATIO * loads.low


def _within(row: Measurement, slots: float) -> Measurement:
    """A load test takes the wait for a slot to be prefill. Its row has more running than there are slots."""
    decoding = row.finished_per_second * row.decode_seconds
    if not decoding <= _SLOTS_MARGIN * slots < row.running:
        return row
    prefill = max(0.0, slots / row.finished_per_second - row.decode_seconds)
    return row.model_copy(update={"running": slots, "prefill_seconds": prefill})


def _guessed_costs(loads: Sequence[_Load]) -> _Costs:
    """The usual slowing, or that which the prompts alone cause if it is more."""
    batch, shape = fmean(load.batch for load in loads), fmean(load.shape for load in loads)
    step = fmean(load.step_seconds for load in loads)
    most_slope = (1 - _LEAST_BASE_SHARE) * step / batch
    per_prompt_token = min(median(load.prompt_cost_if_alone for load in loads), most_slope / shape)
    slope = min(max(step / (batch + _GUESSED_DOUBLING_BATCH), per_prompt_token * shape), most_slope)
    base = max(step - slope * batch, _SHORTEST_STEP_SECONDS)
    return _Costs(base, max(0.0, slope - per_prompt_token * shape), per_prompt_token)


def _slope_doubt(costs: _Costs, loads: Sequence[_Load], error: float) -> float:
    """The closer together and the noisier the rows, the less they tell of the slope."""
    batches = _range([load.batch for load in loads])
    step = fmean(load.step_seconds for load in loads)
    slope = costs.per_sequence + costs.per_prompt_token * fmean(load.shape for load in loads)
    from_noise = max(error, _LEAST_NOISE) * step / max(batches.high - batches.low, 1.0)
    steepest = step / (fmean(batches) + _LEAST_DOUBLING_BATCH)
    return _SLOPE_DOUBT * slope + min(from_noise, max(0.0, steepest - slope))


def _delay(rows: Sequence[Measurement]) -> float:
    """The rest of the latency at the lightest loads. At higher ones that also holds waits inside the engine."""
    lightest = min(row.running for row in rows)
    light = [row for row in rows if row.running <= LEAST_LOAD_RATIO * lightest]
    return max(0.0, median(row.latency_seconds - row.running_seconds for row in light))


def _prompts_came_in_bunches(loads: Sequence[_Load]) -> bool:
    """Whether prompts shared steps, as when callers wait for answers of one length and so come back together."""
    return min(load.prompt_cost_if_alone for load in loads) > _BUNCH_RATIO * _most_prompt_cost(loads)


def _most_prompt_cost(loads: Sequence[_Load]) -> float:
    """The seconds for one prompt token, if prompts account for all of the slowing."""
    prompt_loads = [load.batch * load.shape for load in loads]
    return max(0.0, _slope(prompt_loads, [load.step_seconds for load in loads]))


def _wait_for_prompts(row: Measurement, delay: float) -> float:
    """For how long a request in a bunch sat through its batch's prompts before it counted as running."""
    waited = max(0.0, row.latency_seconds - row.running_seconds - delay)
    return min(waited, _MOST_STEPS_WAITED * row.prefill_seconds)


def _load(row: Measurement, waited: float) -> _Load:
    seconds = row.running_seconds + waited
    usual_step = row.decode_seconds / max(1.0, row.output_tokens - 1)
    return _Load(
        batch=max(1.0, row.running * seconds / row.running_seconds + _OWN_SHARE),
        step_seconds=seconds / row.output_tokens,
        shape=row.prompt_tokens / row.output_tokens,
        prompt_cost_if_alone=max(0.0, row.prefill_seconds - usual_step) / row.prompt_tokens,
    )


def _step_costs(loads: Sequence[_Load], per_prompt_token: float) -> _Costs:
    """A straight line through what is left of each step once its prompts are paid for."""
    batches = [load.batch for load in loads]
    steps = [load.step_seconds - per_prompt_token * load.batch * load.shape for load in loads]
    per_sequence = max(0.0, linear_regression(batches, steps).slope)
    base = fmean(steps) - per_sequence * fmean(batches)
    least_base = max(_LEAST_BASE_SHARE * min(load.step_seconds for load in loads), _SHORTEST_STEP_SECONDS)
    if base < least_base:
        base = least_base
        per_sequence = max(0.0, (fmean(steps) - base) / fmean(batches))
    return _Costs(base, per_sequence, per_prompt_token)


def _prompt_cost(loads: Sequence[_Load]) -> float:
    """The seconds for one prompt token.

    With requests of one shape, a larger batch has more sequences and more prompts alike, so only the prefill time can
    tell the two costs apart.
    """
    batches = [load.batch for load in loads]
    prompt_loads = [load.batch * load.shape for load in loads]
    steps = [load.step_seconds for load in loads]
    most = _most_prompt_cost(loads)
    if_alone = [load.prompt_cost_if_alone for load in loads]

    shapes = _range([load.shape for load in loads])
    if shapes.high >= _LEAST_SHAPE_RATIO * shapes.low:
        beyond_the_batch = _slope(_residuals(batches, prompt_loads), _residuals(batches, steps))
        if beyond_the_batch > 0:
            return min(beyond_the_batch, most, median(if_alone))

    if not _prompts_came_in_bunches(loads):
        return min(*if_alone, most)
    # A bunch is at most the whole batch.
    least = min(most, max(cost / batch for cost, batch in zip(if_alone, batches, strict=True)))
    return (least + most) / 2


def _slope(xs: Sequence[float], ys: Sequence[float]) -> float:
    """The slope of the least-squares line; 0 if the xs differ only by rounding."""
    if math.isclose(min(xs), max(xs), abs_tol=1e-6):
        return 0.0
    return linear_regression(xs, ys).slope


def _residuals(xs: Sequence[float], ys: Sequence[float]) -> list[float]:
    slope, intercept = linear_regression(xs, ys)
    return [y - intercept - slope * x for x, y in zip(xs, ys, strict=True)]


def _relative_error(costs: _Costs, load: _Load) -> float:
    step = costs.base + load.batch * (costs.per_sequence + costs.per_prompt_token * load.shape)
    return step / load.step_seconds - 1


def _range(values: Sequence[float]) -> Span:
    return Span(min(values), max(values))
