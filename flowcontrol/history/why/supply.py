"""Whether the pool has fewer endpoints, or slower ones."""

from collections.abc import Sequence
from functools import partial

from flowcontrol import words
from flowcontrol.diagnosis.causes import Cause, SlowPod
from flowcontrol.diagnosis.evidence.pace import slowing_by_batch
from flowcontrol.diagnosis.status import Status
from flowcontrol.history.why import demand
from flowcontrol.history.why.comparison import Comparison
from flowcontrol.prometheus.names import Signal
from flowcontrol.spans import Span

# The loss of a smaller share of its endpoints is within what a pool's load varies by.
_LEAST_ENDPOINT_FACTOR = 1.08
# The engines' own time between tokens is steady. One worked out from the EPP's gauges is not.
_LEAST_SLOWING = 1.25
_LEAST_SLOWING_BY_EPP = 1.4
# What a fuller batch costs differs between GPUs and models, so going beyond it takes a wider margin.
_LEAST_SLOWING_BEYOND_BATCH = 1.5
_LEAST_ANSWERS = 20
# A pod that was nearly as slow in the calm stretch is not what changed.
_LEAST_OWN_SLOWING = 1.5


def fewer_endpoints(pair: Comparison, status: Status) -> Cause | None:
    before = round(pair.series.endpoints(pair.calm) or 0)
    now = status.endpoints
    if now is None or before < _LEAST_ENDPOINT_FACTOR * now or before <= now:
        return None
    unready = [
        pod
        for pod in status.facts.pods or ()
        if not pod.ready and pair.calm.start <= (pod.ready_changed or 0) <= pair.recent.end
    ]
    if unready and sum(len(pod.ports) for pod in unready) == before - now:
        ready = sum(1 for pod in status.facts.pods or () if pod.endpoints)
        summary = f"{len(unready)} of {words.count(len(unready) + ready, 'pod')} stopped being Ready."
        began = min(pod.ready_changed or 0 for pod in unready)
    else:
        summary = f"The pool went from {words.count(before, 'endpoint')} to {now}."
        began = _first_time_below(pair, before)
    # With none left the factor has no bound, and this one ranks it first.
    return Cause("fewer-endpoints", None, summary, before / now if now else float("inf"), began)


def _first_time_below(pair: Comparison, endpoints: int) -> float:
    times = [time for time in pair.series.times if time >= pair.calm.end]
    lower = (time for time in times if (pair.series.endpoints(Span(time - 1, time)) or 0) < endpoints - 0.5)
    return next(lower, pair.recent.start)


def slow_pods(slow: Sequence[SlowPod], status: Status, pair: Comparison | None) -> Cause | None:
    """Pods that are slow beside their peers. That needs no past, though one can date it."""
    if not slow:
        return None
    slowest = slow[0]
    measure = "Inter-token" if slowest.per == "token" else "End-to-end"
    pace = f"{words.figure(slowest.times)} times that of the others"
    if pair and slowest.per == "token" and (before := pair.series.token_seconds(pair.calm, slowest.name)):
        pace = f"{words.figure(slowest.seconds / before)} times its baseline"
    summary = f"{measure} latency on pod {slowest.name} rose to {pace}."
    if len(slow) > 1:
        summary = f"{measure} latency on pods {words.listing(pod.name for pod in slow)} rose to as much as {pace}."
    pods = max(len(slow) + 1, sum(1 for pod in status.facts.pods or () if pod.endpoints))
    lost = sum(1 - 1 / pod.times for pod in slow)
    return Cause(
        kind="slower-endpoints",
        subject=slowest.name if len(slow) == 1 else None,
        summary=summary,
        factor=pods / (pods - lost),
        began=_time_of_slowing(pair, slowest.name) if pair else None,
    )


def was_always_slow(pair: Comparison, pod: SlowPod) -> bool:
    """Whether the pod took nearly as long for a token in the calm stretch. False without its own series."""
    before = pair.series.token_seconds(pair.calm, pod.name)
    now = pair.series.token_seconds(pair.recent, pod.name)
    if not before or not now:
        return False
    return now / before < _LEAST_OWN_SLOWING


def _time_of_slowing(pair: Comparison, pod: str | None) -> float | None:
    on_servers = partial(pair.series.on_servers, pod=pod)
    return pair.time_of_rise(partial(on_servers, Signal.GAP_SECONDS), partial(on_servers, Signal.GAPS))


def slower_pool(pair: Comparison, status: Status, *, has_other_cause: bool) -> Cause | None:
    """A slowing of all the pods, if any. Beside another cause, only what goes beyond its fuller batches counts."""
    running_before = pair.series.mean(Signal.ENGINE_RUNNING, pair.calm) or 0
    running_now = pair.series.mean(Signal.ENGINE_RUNNING, pair.recent) or 0
    expected = slowing_by_batch(running_before, running_now) if has_other_cause else 1
    before, now = pair.series.token_seconds(pair.calm), pair.series.token_seconds(pair.recent)
    if before and now:
        slowing, least = now / before, _LEAST_SLOWING
        figures = f": {words.duration(now)}, from {words.duration(before)}"
    else:
        slowing, least = _slowing_by_epp(pair), _LEAST_SLOWING_BY_EPP
        figures = ""
    if slowing / expected < (_LEAST_SLOWING_BEYOND_BATCH if expected > 1 else least):
        return None
    if not figures and demand.tokens(pair) is None:
        summary = (
            f"Requests came to stay {words.figure(slowing)} times as long in the model servers. "
            "No token counts tell whether answers grew or pods slowed."
        )
        return Cause("longer-requests", None, summary, slowing / expected)
    ready = [pod for pod in status.facts.pods or () if pod.endpoints]
    are_all_new = bool(ready) and all(pair.calm.start < (pod.ready_changed or 0) <= pair.recent.end for pod in ready)
    which = "the new pods" if are_all_new else "all pods"
    return Cause(
        kind="slower-endpoints",
        subject=None,
        summary=f"Inter-token latency on {which} rose to {words.figure(slowing)} times its baseline{figures}.",
        factor=slowing / expected,
        began=_time_of_slowing(pair, None),
        follows_new_pods=are_all_new,
    )


def _slowing_by_epp(pair: Comparison) -> float:
    """How many times as long a request runs, beyond what its length explains. 1 if that is not known."""
    before = running_seconds(pair, pair.calm)
    now = running_seconds(pair, pair.recent)
    if not before or not now:
        return 1
    counted = demand.tokens(pair)
    if counted is None or not all(requests.work for requests in counted):
        return now / before
    work_before, work_now = (requests.work / requests.metered for requests in counted)
    return (now / work_now) / (before / work_before)


def running_seconds(pair: Comparison, period: Span) -> float | None:
    """How long a request runs, less any wait: by Little's law, those running over those answered each second."""
    series = pair.series
    answered = series.count(Signal.ANSWERED, series.bands, period)
    endpoints = series.endpoints(period)
    if answered < _LEAST_ANSWERS or not endpoints:
        return None
    each_runs = series.mean(Signal.ENGINE_RUNNING, period)
    if each_runs is None:
        each_holds = (series.mean(Signal.IN_FLIGHT, period) or 0) / endpoints
        each_runs = max(0, each_holds - (series.mean(Signal.ENGINE_WAITING, period) or 0))
    return each_runs * endpoints * series.seconds_seen(period) / answered
