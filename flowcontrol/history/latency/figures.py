"""The timings of a pool's bands and engines at one time. Its tables and its charts both come from these."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from flowcontrol.history.latency import timers
from flowcontrol.history.latency.series import Instant, Server
from flowcontrol.history.latency.timers import Scrape, Timing
from flowcontrol.measures import counters
from flowcontrol.prometheus.names import Signal

_COUNTS_OF_BANDS = (Signal.WAIT_COUNT, Signal.DURATION_COUNT, Signal.STREAMED_COUNT, Signal.UNSTREAMED_COUNT)
_BUCKETS_OF_BANDS = (Signal.WAIT_BUCKET, Signal.STREAMED_BUCKET, Signal.DURATION_BUCKET)
# Rates of two counters may differ by a little, though every step makes one token.
_LEAST_TOKENS_PER_STEP = 1.05


@dataclass(frozen=True, slots=True)
class BandTimes:
    """One band's timings, as the EPP took them from each request's arrival."""

    wait: Timing
    first_token: Timing
    """Of streamed answers only."""
    duration: Timing
    streamed_share: float | None
    chunk_gap: Timing = Timing()  # noqa: RUF009 (frozen)


@dataclass(frozen=True, slots=True)
class EngineTimes:
    """The timings that one or more model servers took. Their series tell no band from another."""

    queue: float | None
    prefill: float | None
    prefill_is_derived: bool
    """Some engine does not time its prefill, so that is its time to the first token less its queue."""
    first_token: Timing
    lacks_first_token: bool
    """Some engine is busy with no true first token timed: SGLang has one only for answers that it marks as streamed."""
    token_gap: Timing
    has_multi_token_steps: bool
    """Some engine times steps of several tokens, as under speculative decoding. Then `token_gap` has only a mean."""
    # Rates a second.
    prompt_tokens: float | None
    output_tokens: float | None
    preemptions: float | None
    failed_transfers: float | None
    transfer: float | None
    """The mean time of a KV transfer."""
    cache_hit_share: float | None
    """Of the tokens of prompts."""


@dataclass(frozen=True, slots=True)
class RoleLoad:
    """The pods of one role. The gauges are means for each pod."""

    pods: int
    running: float | None
    waiting: float | None
    kv_cache: float | None
    times: EngineTimes


def of_bands(instant: Instant) -> dict[int | None, BandTimes]:
    """Each band's timings by priority, which is None for series that have none."""
    labels = set()
    for scrape in instant.epps:
        for signal in (*_COUNTS_OF_BANDS, *_BUCKETS_OF_BANDS):
            labels |= {key[0] for key in scrape.get(signal, {})}
    return {counters.priority_of(label): _of_band(instant.epps, label) for label in labels}


def _of_band(epps: Sequence[Scrape], label: str) -> BandTimes:
    band = (label,)
    streamed = timers.total(Signal.STREAMED_COUNT, epps, band) or 0
    answers = streamed + (timers.total(Signal.UNSTREAMED_COUNT, epps, band) or 0)
    return BandTimes(
        wait=timers.timing(timers.WAIT, epps, band),
        first_token=timers.timing(timers.STREAMED, epps, band),
        duration=timers.timing(timers.DURATION, epps, band),
        streamed_share=streamed / answers if answers else None,
        chunk_gap=timers.timing(timers.CHUNK_GAP, epps, band),
    )


def mean_wait(instant: Instant) -> float | None:
    """The mean wait in the EPP's queue, over all bands."""
    seconds = sum(sum(scrape.get(Signal.WAIT_SUM, {}).values()) for scrape in instant.epps)
    requests = sum(sum(scrape.get(Signal.WAIT_COUNT, {}).values()) for scrape in instant.epps)
    return seconds / requests if requests else None


def of_server(server: Server) -> EngineTimes:
    return _of_engines([server.scrape], helpers=[])


def of_pool(instant: Instant) -> EngineTimes:
    # An engine that does not time its prefill counts a helper's time in its own first token.
    helpers = [server.scrape for server in instant.servers if not server.answers and _times_prefill(server.scrape)]
    times = _of_engines(instant.answering, helpers)
    by_engines = _cache_hit_share(instant)
    by_answers = _share(Signal.REPORTED_CACHED, Signal.REPORTED_INPUT, instant.epps)
    return replace(times, cache_hit_share=by_answers if by_engines is None else by_engines)


def _cache_hit_share(instant: Instant) -> float | None:
    """A split request is looked up on two pods, and only its prefill pod's cache spares any work."""
    prefilling = [server.scrape for server in instant.servers if not server.answers]
    first, last = (_share(Signal.CACHE_HITS, Signal.CACHE_QUERIES, each) for each in (prefilling, instant.answering))
    if first is None or last is None:
        return last if first is None else first
    split, every = (timers.total(Signal.CACHE_QUERIES, each) or 0 for each in (prefilling, instant.answering))
    return last + (first - last) * min(1.0, split / every)


def of_roles(instant: Instant) -> dict[str, RoleLoad]:
    """Empty unless the pods have several roles. A pod with no role decodes."""
    by_role = defaultdict(list)
    for server in instant.servers:
        by_role[server.role or "decode"].append(server.scrape)
    return {role: _of_role(by_role[role]) for role in sorted(by_role, reverse=True)} if len(by_role) > 1 else {}


def _of_role(scrapes: Sequence[Scrape]) -> RoleLoad:
    def mean(signal: Signal) -> float | None:
        known = [each for scrape in scrapes if (each := timers.value(signal, scrape)) is not None]
        return fmean(known) if known else None

    running, waiting, kv_cache = map(mean, (Signal.MEAN_RUNNING, Signal.MEAN_WAITING, Signal.MEAN_KV))
    return RoleLoad(len(scrapes), running, waiting, kv_cache, _of_engines(scrapes, helpers=[]))


def split_share(instant: Instant) -> float | None:
    """The share of requests that the EPP sends through a prefill pod."""
    decided = [(kind, rate) for scrape in instant.epps for (kind,), rate in scrape.get(Signal.DECIDED, {}).items()]
    whole = sum(rate for _, rate in decided)
    return sum(rate for kind, rate in decided if "prefill" in kind) / whole if whole else None


def _share(part: Signal, whole: Signal, scrapes: Sequence[Scrape]) -> float | None:
    """Of the pods that have the part, since no series is not a share of 0."""
    having = [scrape for scrape in scrapes if part in scrape]
    total = timers.total(whole, having)
    return min(1.0, (timers.total(part, having) or 0) / total) if total else None


def _of_engines(answering: Sequence[Scrape], helpers: Sequence[Scrape]) -> EngineTimes:
    derived = [stages for scrape in answering if (stages := _with_derived_prefill(scrape))]
    gaps = by_token(answering)
    return EngineTimes(
        queue=_for_each_request(timers.ENGINE_QUEUE, answering, helpers),
        prefill=_for_each_request(timers.PREFILL, [*answering, *derived], helpers),
        prefill_is_derived=bool(derived),
        first_token=timers.timing(timers.FIRST_TOKEN, answering),
        lacks_first_token=any(map(_lacks_first_token, answering)),
        token_gap=timers.timing(timers.TOKEN_GAP, gaps),
        has_multi_token_steps=gaps != list(answering),
        prompt_tokens=timers.total(Signal.PROMPT_TOKENS, answering),
        output_tokens=timers.total(Signal.OUTPUT_TOKENS, answering),
        preemptions=timers.total(Signal.PREEMPTIONS, [*answering, *helpers]),
        failed_transfers=timers.total(Signal.FAILED_TRANSFERS, [*answering, *helpers]),
        transfer=timers.mean(timers.TRANSFER, [*answering, *helpers]),
        cache_hit_share=_share(Signal.CACHE_HITS, Signal.CACHE_QUERIES, answering),
    )


def _for_each_request(stage: timers.Timer, answering: Sequence[Scrape], helpers: Sequence[Scrape]) -> float | None:
    """A request's mean time in a stage. One that passes through a helper goes through it twice, and counts once."""
    own = timers.mean(stage, answering)
    requests = timers.total(stage.count, answering)
    if own is None or not requests:
        return None
    return own + (timers.total(stage.sum, helpers) or 0) / requests


def _times_prefill(scrape: Scrape) -> bool:
    return Signal.PREFILL_COUNT in scrape


def _lacks_first_token(scrape: Scrape) -> bool:
    is_busy = any(timers.value(count, scrape) for count in (Signal.ENGINE_QUEUE_COUNT, Signal.TOKEN_GAP_COUNT))
    return is_busy and not _times_prefill(scrape) and not timers.value(Signal.FIRST_TOKEN_COUNT, scrape)


def by_token(scrapes: Sequence[Scrape]) -> list[Scrape]:
    return [_with_gaps_by_token(scrape) for scrape in scrapes]


def _with_gaps_by_token(scrape: Scrape) -> Scrape:
    """The scrape with its gaps counted by token, where vLLM times each step.

    If a step makes several tokens, its time is shared out, and its buckets are dropped.
    """
    steps = timers.value(Signal.TOKEN_GAP_COUNT, scrape)
    generated = timers.value(Signal.OUTPUT_TOKENS, scrape) or 0
    tokens = generated - (timers.value(Signal.FIRST_TOKEN_COUNT, scrape) or 0)
    # Only vLLM times its prefill. SGLang shares the time out itself, and counts tokens only when a request ends.
    if not steps or not _times_prefill(scrape) or tokens < _LEAST_TOKENS_PER_STEP * steps:
        return scrape
    return {**scrape, Signal.TOKEN_GAP_COUNT: {(): tokens}, Signal.TOKEN_GAP_BUCKET: {}}


def _with_derived_prefill(scrape: Scrape) -> Scrape | None:
    """The series that an engine would have if it timed its prefill; None if it does, or they cannot be told."""
    first_token = timers.mean(timers.FIRST_TOKEN, [scrape])
    queue = timers.mean(timers.ENGINE_QUEUE, [scrape])
    if _times_prefill(scrape) or first_token is None or queue is None:
        return None
    # Only its streamed answers are timed, but it weighs among its peers by all its requests.
    requests = scrape[Signal.ENGINE_QUEUE_COUNT][()]
    # The two are counted at different moments of a request, so a growing queue can seem the longer.
    seconds = max(0.0, first_token - queue) * requests
    return {Signal.PREFILL_SUM: {(): seconds}, Signal.PREFILL_COUNT: {(): requests}}
