"""Holds a pool's first token and its time between tokens against its own past at such a load."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

from flowcontrol import tenant_ids
from flowcontrol.diagnosis import slices
from flowcontrol.diagnosis.causes import Slowdown, Stage
from flowcontrol.diagnosis.slices import Part, Slice
from flowcontrol.history.why.comparison import Comparison
from flowcontrol.history.why.series import PROMPT_TOKEN_COST, Flow, PoolSeries
from flowcontrol.measures.counters import MINUTE
from flowcontrol.measures.servers import HELPER_ROLES
from flowcontrol.prometheus.names import Signal
from flowcontrol.spans import Span

# The present is the last two stretches of this length, and both must be slow.
_PRESENT_SECONDS = 45
_LEAST_REQUESTS = 10
_LEAST_GAPS = 200
# The baseline is this far up the past's stretches from the best: not a lucky one, and not one of the fault itself.
_BASELINE_RANK = 0.2
_MOST_STRETCHES = 60
# A wait is counted at dispatch and a first token at the end, so a long wait cannot be taken off it.
_MOST_WAIT_SHARE = 0.2
_LEAST_SECONDS_OF_USUAL = 240


class Timed(NamedTuple):
    seconds: float
    events: float

    @property
    def mean(self) -> float:
        return self.seconds / self.events if self.events else 0


@dataclass(frozen=True, slots=True)
class _Clock:
    """One witness of one time."""

    measure: Literal["first-token", "token"]
    timed: Callable[[Span], Timed]
    least_events: float
    factor: float
    """How many times the expected it must be."""
    least_added_seconds: float


class _Load(NamedTuple):
    of_an_endpoint: float
    prompt: float


class Verdict(NamedTuple):
    slowdown: Slowdown | None
    is_pace_usual: bool


def judge(series: PoolSeries) -> Verdict:
    end = series.times[-1]
    present = Span(end - 2 * _PRESENT_SECONDS, end)
    halves = Span(present.start, end - _PRESENT_SECONDS), Span(end - _PRESENT_SECONDS, end)
    loads = {stretch: _load(series, stretch) for stretch in _stretches(series, present.start)}
    load = _load(series, present)
    is_pace_usual = False
    for clock in _clocks(series, present):
        baseline = _baseline(clock, loads, load)
        if baseline is None or clock.timed(present).events < 2 * clock.least_events:
            continue
        calm, expected = baseline
        least = max(clock.factor * expected, expected + clock.least_added_seconds)
        if all(clock.timed(half).mean >= least for half in halves):
            return Verdict(_located(clock, Comparison(series, calm, present.start, present)), is_pace_usual=False)
        is_pace_usual |= clock.measure == "token" and present.start - series.times[0] >= _LEAST_SECONDS_OF_USUAL
    return Verdict(None, is_pace_usual)


def _stretches(series: PoolSeries, until: float) -> Iterator[Span]:
    """Short ones of late, and longer ones further back, where the series are coarser too."""
    end = until
    for _ in range(_MOST_STRETCHES):
        seconds = max(MINUTE, (until - end) / 8)
        if end - seconds < series.times[0]:
            return
        yield Span(end - seconds, end)
        end -= seconds


def _load(series: PoolSeries, period: Span) -> _Load:
    """Arrivals, since a pool that slows finishes less."""
    requests = series.requests(series.bands, period)
    metered, prompts, answers = requests.metered, requests.input_tokens, requests.output_tokens
    if finished := series.on_servers(Signal.FINISHED, period):
        metered = finished
        prompts, answers = (series.on_servers(each, period) for each in (Signal.FINISHED_INPUT, Signal.FINISHED_OUTPUT))
    work = (answers + PROMPT_TOKEN_COST * prompts) / metered if metered and answers + prompts else 1
    rate = requests.arrived / max(1.0, series.seconds_seen(period))
    return _Load(rate * work / (series.endpoints(period) or 1), prompts / metered if metered else 0)


def _baseline(clock: _Clock, loads: dict[Span, _Load], now: _Load) -> tuple[Span, float] | None:
    """A stretch that stands for the usual, and what its time would be at today's load. It errs on the high side."""
    expectations = []
    for stretch, then in loads.items():
        timed = clock.timed(stretch)
        if timed.events >= clock.least_events and timed.seconds > 0 and then.of_an_endpoint:
            growth = max(1.0, now.of_an_endpoint / then.of_an_endpoint)
            if clock.measure == "first-token":
                growth = growth**2 * max(1.0, now.prompt / then.prompt if then.prompt else 1)
            expectations.append((timed.mean * growth, stretch))
    if not expectations:
        return None
    expected, stretch = sorted(expectations)[int(_BASELINE_RANK * len(expectations))]
    return stretch, expected


def _clocks(series: PoolSeries, present: Span) -> Iterator[_Clock]:
    """The EPP's come first, as they are nearer to what callers get."""
    lately = Span(present.start - MINUTE, present.end)
    bands = [band for band in series.bands if _hardly_waits(series, band, lately)]
    of_epp = partial(_of_flows, series, Signal.BEGUN_SECONDS, Signal.BEGUN, bands)
    of_engines = partial(_first_token_in_engines, series)
    first_token = of_epp if of_epp(present).events >= 2 * _LEAST_REQUESTS else of_engines
    chunks = partial(_of_flows, series, Signal.CHUNK_SECONDS, Signal.CHUNKS, series.bands)
    gaps = partial(_of_servers, series, Signal.GAP_SECONDS, Signal.GAPS)
    yield _Clock("token", chunks, _LEAST_GAPS, factor=1.6, least_added_seconds=0.005)
    yield _Clock("token", gaps, _LEAST_GAPS, factor=1.6, least_added_seconds=0.005)
    yield _Clock("first-token", first_token, _LEAST_REQUESTS, factor=3, least_added_seconds=0.4)
    if not chunks(present).events and not gaps(present).events:
        # This one moves with the mix of requests, and so needs a wider margin.
        yield _Clock("token", partial(_whole, series, bands), _LEAST_GAPS, factor=2, least_added_seconds=0.005)


def _hardly_waits(series: PoolSeries, band: Flow, period: Span) -> bool:
    requests = series.requests([band], period)
    seconds, answers = (
        (requests.begun_seconds, requests.begun) if requests.begun else (requests.answered_seconds, requests.answered)
    )
    return bool(answers) and requests.wait <= _MOST_WAIT_SHARE * seconds / answers


def _of_flows(series: PoolSeries, seconds: Signal, events: Signal, flows: list[Flow], period: Span) -> Timed:
    return Timed(series.count(seconds, flows, period), series.count(events, flows, period))


def _of_servers(series: PoolSeries, seconds: Signal, events: Signal, period: Span, pod: str | None = None) -> Timed:
    return Timed(series.on_servers(seconds, period, pod), series.on_servers(events, period, pod))


def _whole(series: PoolSeries, bands: list[Flow], period: Span) -> Timed:
    requests = series.requests(bands, period)
    seconds = requests.answered_seconds / requests.answered * requests.metered if requests.answered else 0
    return Timed(seconds, requests.work)


def _first_token_in_engines(series: PoolSeries, period: Span, seconds: Signal = Signal.STARTED_SECONDS) -> Timed:
    """A request that passes through a prefill pod has that pod's time too, and counts once."""
    answering = (pod for pod, role in series.roles.items() if role not in HELPER_ROLES)
    return Timed(
        series.on_servers(seconds, period), sum(series.on_servers(Signal.STARTED, period, pod) for pod in answering)
    )


def _located(clock: _Clock, pair: Comparison) -> Slowdown:
    before, now = clock.timed(pair.calm).mean, clock.timed(pair.recent).mean
    is_first = clock.measure == "first-token"
    added = _added_to_first_token(pair) if is_first else _added_to_gaps(pair)
    rest: Stage = "gateway" if added.keys() - {"epp"} else "engines"
    added[rest] = now - before - sum(added.values())
    stage = max(added, key=added.__getitem__)
    of_pods = (Signal.STARTED_SECONDS, Signal.STARTED) if is_first else (Signal.GAP_SECONDS, Signal.GAPS)
    of_tenants = (Signal.BEGUN_SECONDS, Signal.BEGUN) if is_first else (Signal.CHUNK_SECONDS, Signal.CHUNKS)
    least = (now - before) * clock.least_events / 2
    places = [_slow_tenants(pair, *of_tenants, least)]
    if stage not in ("gateway", "epp", "engines"):
        places.insert(0, _slow_pods(pair, *of_pods, least))
    began = pair.time_of_rise(lambda period: clock.timed(period).seconds, lambda period: clock.timed(period).events)
    return Slowdown(clock.measure, before, now, began, stage, tuple(filter(None, places)))


def _rise(pair: Comparison, timed: Callable[[Span], Timed]) -> float:
    return timed(pair.recent).mean - timed(pair.calm).mean


def _added_to_gaps(pair: Comparison) -> dict[Stage, float]:
    gaps = partial(_of_servers, pair.series, Signal.GAP_SECONDS, Signal.GAPS)
    return {"decode": _rise(pair, gaps)} if gaps(pair.calm).events and gaps(pair.recent).events else {}


def _added_to_first_token(pair: Comparison) -> dict[Stage, float]:
    series = pair.series

    def in_the_epp(period: Span) -> Timed:
        waits = series.count(Signal.RELEASED_WAIT, series.bands, period)
        return Timed(series.on_epps(Signal.HANDLED_SECONDS, period) - waits, series.on_epps(Signal.HANDLED, period))

    added: dict[Stage, float] = {"epp": max(0.0, _rise(pair, in_the_epp))}
    if all(_first_token_in_engines(series, period).events for period in (pair.calm, pair.recent)):
        whole, queue, transfer = (
            _rise(pair, partial(_first_token_in_engines, series, seconds=seconds))
            for seconds in (Signal.STARTED_SECONDS, Signal.QUEUE_SECONDS, Signal.TRANSFER_SECONDS)
        )
        # A request waits for its transfer in the decode pod's queue.
        added |= {
            "transfer": transfer,
            "engine-queue": max(0.0, queue - transfer),
            "prefill": whole - max(queue, transfer),
        }
    return added


def _part(pair: Comparison, timed: Callable[[Span], Timed], usual: float) -> Part:
    """One that is new is held to what the others took."""
    before, now = timed(pair.calm), timed(pair.recent)
    return Part(now.seconds - now.events * (before.mean or usual), now.events)


def _slow_pods(pair: Comparison, seconds: Signal, events: Signal, least: float) -> Slice | None:
    series = pair.series
    usual = _of_servers(series, seconds, events, pair.calm).mean
    parts = {pod: _part(pair, partial(_of_servers, series, seconds, events, pod=pod), usual) for pod in series.roles}
    found = slices.standing_out("pod", parts, least)
    roles = {series.roles[pod] for pod in found.names} if found else set()
    peers = {pod for pod, role in series.roles.items() if role in roles and parts[pod].requests}
    if found and len(roles) == 1 and peers == set(found.names):
        return Slice("role", (roles.pop() or "decode",), found.own, found.rest)
    return found


def _slow_tenants(pair: Comparison, seconds: Signal, events: Signal, least: float) -> Slice | None:
    series = pair.series
    timed = partial(_of_flows, series, seconds, events)
    usual = timed(series.bands, pair.calm).mean
    tenants = {flow.tenant for flow in series.tenants if tenant_ids.is_one_tenant(flow.tenant)}
    parts = {
        tenant: _part(pair, partial(timed, [flow for flow in series.tenants if flow.tenant == tenant]), usual)
        for tenant in tenants
    }
    whole = _part(pair, partial(timed, series.bands), usual)
    parts[""] = Part(*(max(0.0, whole[index] - sum(part[index] for part in parts.values())) for index in (0, 1)))
    found = slices.standing_out("tenant", parts, least)
    return found if found and "" not in found.names else None
