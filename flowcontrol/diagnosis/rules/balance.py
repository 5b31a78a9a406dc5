"""Diagnoses about endpoints that differ from their peers, which a mean hides: in load, or in pace."""

from statistics import fmean, median
from typing import NamedTuple

from flowcontrol import words
from flowcontrol.diagnosis import remedies
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.evidence import pace, spread, timing
from flowcontrol.diagnosis.evidence.spread import Endpoint, Spread
from flowcontrol.diagnosis.findings import Diagnosis, Effect, Since
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.prometheus.names import Signal

# An endpoint is worth a finding if it holds this many requests, or half as many with some of them waiting.
_BUSY_REQUESTS = 16
_BUSY_REQUESTS_WITH_QUEUE = 8
# Against the busiest, an endpoint with this share of its load is hot, and one with no more than this is cold.
_HOT_SHARE = 0.5
_COLD_SHARE = 0.25
# Where most endpoints are busy, only one with next to nothing stands out.
_UNUSED_SHARE = 0.05
# Cold endpoints explain a full pool if they are at least this share of it.
_EXPLAINING_SHARE = 0.25
# Hot endpoints that are chosen this many times as often as the cold ones are hot by the EPP's own choice.
_FAVOURED_FACTOR = 2


class _Imbalance(NamedTuple):
    measured: Spread
    hot: list[Endpoint]
    """Busiest first."""
    cold: list[Endpoint]


@rule(
    "load-uneven",
    Topic.BALANCE,
    past="The load fell on a few endpoints.",
    effects=[Effect.GATE_SHUT, Effect.CAPACITY_UNUSED],
    unless=[Effect.CAPACITY_UNUSED, Effect.SLOW_POD],
)
def load_uneven(pool: RuleContext) -> Diagnosis | None:
    imbalance = _find(pool)
    if imbalance is None:
        return None
    summary, step = _explain(pool, imbalance)
    busiest = imbalance.hot[0]
    return Diagnosis(
        severity="warning",
        summary=summary,
        step=step,
        bands=pool.all_bands,
        evidence=(_figures(imbalance), *pool.engine_evidence),
        signals=(Signal.PICKS, Signal.ENDPOINT_BACKLOG),
        # Other steps are about the scheduler or the gateway, of which a pod's events say nothing.
        command=pool.kubectl("describe", "pod", busiest.pod) if busiest.pod in step else "",
        explains_harm=_wastes_capacity(pool, imbalance),
    )


def _find(pool: RuleContext) -> _Imbalance | None:
    seen = pool.status.engine
    # An endpoint that the EPP cannot read is avoided on purpose, and has a finding of its own.
    if not pool.readings.scraped or any(row.unread for row in timing.recent(pool.reach)) or pool.is_idle:
        return None
    # No endpoint can hold more than the whole pool does, and that test spares a quiet pool the rest.
    whole_pool = seen.held * (pool.status.endpoints or 0)
    if seen.running is not None and whole_pool < _BUSY_REQUESTS_WITH_QUEUE / 2:
        return None
    for pods in spread.groups(pool):
        measured = spread.measure(pool, pods)
        if measured and (imbalance := _imbalance(measured)):
            return imbalance
    return None


def _imbalance(measured: Spread) -> _Imbalance | None:
    loads = measured.loads
    busiest_first = sorted(loads, key=lambda endpoint: -loads[endpoint].requests)
    peak = loads[busiest_first[0]]
    has_queue = peak.waiting >= 1
    if peak.requests < (_BUSY_REQUESTS_WITH_QUEUE if has_queue else _BUSY_REQUESTS):
        return None
    hot = [each for each in busiest_first if loads[each].requests >= _HOT_SHARE * peak.requests]
    cold = [each for each in busiest_first if loads[each].requests <= _COLD_SHARE * peak.requests]
    if 2 * len(cold) >= len(loads):
        return _Imbalance(measured, hot, cold)
    # An endpoint with an empty queue may well be running a full batch.
    if not has_queue or measured.basis == "queues":
        return None
    usual = median(load.requests for load in loads.values())
    unused = [each for each in cold if loads[each].requests <= _UNUSED_SHARE * usual]
    return _Imbalance(measured, hot, unused) if unused else None


def _favours_hot(pool: RuleContext, imbalance: _Imbalance) -> bool | None:
    """Whether the EPP itself sends the hot endpoints more. None if its choices are not known."""
    rates = spread.picks(pool)
    if not any(rates.get(each) for each in imbalance.measured.loads):
        return None
    hot = fmean(rates.get(each, 0) for each in imbalance.hot)
    cold = fmean(rates.get(each, 0) for each in imbalance.cold)
    return hot >= _FAVOURED_FACTOR * cold


def _is_between_ports(imbalance: _Imbalance) -> bool:
    """Whether the same pods are hot on some ports and cold on others."""
    hot_ports = {each.port for each in imbalance.hot}
    hot_pods = {each.pod for each in imbalance.hot}
    has_other_ports = all(each.port not in hot_ports for each in imbalance.cold)
    return has_other_ports and any(each.pod in hot_pods for each in imbalance.cold)


def _explain(pool: RuleContext, imbalance: _Imbalance) -> tuple[str, str]:
    """The summary and the step."""
    favours_hot = _favours_hot(pool, imbalance)
    if _is_between_ports(imbalance):
        return _explain_ports(imbalance, favours_hot)
    hot = _name_pods(imbalance.hot)
    total = len(imbalance.measured.loads)
    if 2 * len(imbalance.cold) < total:
        cold = _name_pods(imbalance.cold)
        return (
            f"Load is uneven: next to no requests run on {cold}, while they queue on the other endpoints.",
            f"Check the filters and scorers of the scheduling profile against the labels of {cold}, "
            "and that the gateway can reach it.",
        )
    summary = f"Load is uneven: most of it is on {hot}, while {len(imbalance.cold)} of {total} endpoints have little."
    if favours_hot is False:
        return summary, (
            f"The EPP does not choose {hot} more often than the others. "
            "Look there for a slow or stuck engine, and for requests that come past the EPP."
        )
    return summary, (
        "Look at the scorers' weights in the scheduling profile: a prefix-cache or session-affinity scorer that "
        "outweighs the load scorers sends requests that are alike to one pod."
    )


def _explain_ports(imbalance: _Imbalance, favours_hot: bool | None) -> tuple[str, str]:
    hot = _name_ports(imbalance.hot)
    cold = _name_ports(imbalance.cold)
    summary = f"Load is uneven between ports: the requests go to {hot}, and next to none to {cold}."
    if favours_hot:
        return summary, f"The EPP itself chooses {hot}. Look at the scorers' weights in the scheduling profile."
    choice = "" if favours_hot is None else f"The EPP does choose {cold}. "
    return summary, (
        f"{choice}Mend or upgrade the gateway, so that it sends each request to the port that the EPP chose "
        "and not to the first of targetPorts."
    )


def _wastes_capacity(pool: RuleContext, imbalance: _Imbalance) -> bool:
    """Whether the cold endpoints have room enough to explain why the pool is full."""
    if len(imbalance.cold) < _EXPLAINING_SHARE * len(imbalance.measured.loads):
        return False
    if _is_between_ports(imbalance) or _favours_hot(pool, imbalance):
        return True
    # Beside one slow pod, the others can have short queues and still be full.
    loads = imbalance.measured.loads
    return imbalance.measured.basis == "engines" and all(loads[each].requests < 1 for each in imbalance.cold)


def _figures(imbalance: _Imbalance) -> str:
    loads = imbalance.measured.loads
    busiest = imbalance.hot[0]
    others = fmean(loads[each].requests for each in imbalance.cold)
    what = {
        "engines": "running or waiting",
        "queues": "waiting",
        "picks": "in flight, going by the EPP's choices",
    }[imbalance.measured.basis]
    return (
        f"Over two minutes, port {busiest.port} of {busiest.pod} had {loads[busiest].requests:.0f} requests {what}; "
        f"the least loaded had {others:.1f} each."
    )


def _name_pods(endpoints: list[Endpoint]) -> str:
    names = list(dict.fromkeys(endpoint.pod for endpoint in endpoints))
    return f"{'pod' if len(names) == 1 else 'pods'} {words.listing(names)}"


def _name_ports(endpoints: list[Endpoint]) -> str:
    ports = sorted({endpoint.port for endpoint in endpoints})
    return f"{'port' if len(ports) == 1 else 'ports'} {words.listing(ports, 8)}"


@rule(
    "endpoint-slow",
    Topic.PACE,
    past="A model server was much slower than the others.",
    effects=[Effect.SLOW_POD],
    unless=[Effect.POD_DOES_NO_WORK],
)
def endpoint_slow(pool: RuleContext) -> Diagnosis | None:
    slow = pace.slow_pods(pool)
    if not slow:
        return None
    slowest = slow[0]
    who = f"pod {slowest.name} took"
    if len(slow) > 1:
        who = f"pods {words.listing(pod.name for pod in slow)} took up to"
    how_long = f"{words.figure(slowest.times)} times as long as the others for each {slowest.per}"
    remedy = remedies.for_slow_pod(pool, slowest.name)
    is_by_engines = slowest.per == "token"
    return Diagnosis(
        severity="warning",
        summary=f"Over two minutes, {who} {how_long}.",
        since=Since(next((cause.began for cause in pool.why.causes if cause.kind == "slower-endpoints"), None)),
        step=remedy.step,
        bands=pool.all_bands,
        evidence=tuple(
            f"{pod.name} takes {words.duration(pod.seconds)} for each {pod.per}, "
            f"and its peers {words.duration(pod.seconds / pod.times)}."
            for pod in slow[:4]
        ),
        signals=(Signal.SERVER_TOKEN_SECONDS,) if is_by_engines else (Signal.ENDPOINT_IN_FLIGHT, Signal.PICKS),
        command=remedy.command,
        slow_pods=tuple(slow),
    )
