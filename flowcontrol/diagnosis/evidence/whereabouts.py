"""Where the requests that are lost after dispatch go, and whose they are."""

from collections import defaultdict
from collections.abc import Callable

from flowcontrol import words
from flowcontrol.diagnosis import slices
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.evidence import engines, spread
from flowcontrol.diagnosis.evidence.losses import BACKGROUND_LOSS_SHARE
from flowcontrol.diagnosis.slices import Kind, Part, Slice
from flowcontrol.measures.outcomes import CUT, FAILED
from flowcontrol.measures.witnesses import Port, Verdict
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.promql import RATE_SECONDS

LEAST_LOSSES = 4
"""Fewer on one pod, tenant or model may be chance."""

# A pod that answers at once looks idle, and so gets at least this many times the requests of each other pod.
_DRAWING_FACTOR = 3
# With fewer cuts, the requests that are open for other reasons decide the estimate of their time.
_LEAST_CUT_SHARE = 0.03
_LEAST_CUTS = 6


def of_losses(pool: RuleContext) -> list[Slice]:
    """The place that has most of them, and then the model and the tenant."""
    lately = pool.readings.traffic(RATE_SECONDS)
    # Where no engine shows an error, it is the requests that some never finished.
    has_errors = lately.count([FAILED]) >= lately.count([CUT]) and any(port.failed for port in pool.ports)
    place = _place(pool, lambda port: port.failed) if has_errors else of_unfinished(pool)
    return [*filter(None, [place]), *pool.why.losers]


def of_unfinished(pool: RuleContext) -> Slice | None:
    return _place(pool, lambda port: port.gets - port.answered)


def mark_of_pod(verdict: Verdict, pod: str) -> str:
    """Such as "fails 98%". Empty for a pod that serves."""
    ports = [port for port in verdict.ports if port.pod == pod]
    failed = sum(port.failed for port in ports)
    gets = failed + sum(port.answered - min(port.answered, port.failed) for port in ports)
    if failed * RATE_SECONDS >= LEAST_LOSSES and failed >= BACKGROUND_LOSS_SHARE * gets:
        return f"fails {words.share(failed / gets)}"
    return "makes no tokens" if any(port.stuck for port in ports) else ""


def describe(found: Slice) -> str:
    """Such as "Pod X loses 98% of its requests, which are 86% of all; the rest lose 0%."."""
    is_one = len(found.names) == 1
    return words.sentence(
        f"{found.title} {'loses' if is_one else 'lose'} {words.share(min(1.0, found.own.for_each))} of "
        f"{'its' if is_one else 'their'} requests, which are {words.share(found.share_of_requests)} of all; "
        f"the rest lose {words.share(found.rest.for_each)}"
    )


def _place(pool: RuleContext, loss: Callable[[Port], float]) -> Slice | None:
    """Of several pods, it names the port, the role or the node that they have in common."""

    def by(kind: Kind, name_of: Callable[[Port], str]) -> Slice | None:
        parts: dict[str, Part] = defaultdict(lambda: Part(0, 0))
        for port in pool.ports:
            lost, requests = parts[name_of(port)]
            parts[name_of(port)] = Part(lost + RATE_SECONDS * loss(port), requests + RATE_SECONDS * port.gets)
        return slices.standing_out(kind, parts, LEAST_LOSSES)

    has_ports = len(pool.facts.target_ports) > 1
    by_pod = by("pod", lambda port: port.pod)
    by_endpoint = by("pod", lambda port: f"{port.pod}:{port.number}") if has_ports else None
    if by_endpoint and len(by_endpoint.names) == 1:
        return by_endpoint
    if by_pod and len(by_pod.names) == 1:
        return by_pod
    nodes = {pod.name: pod.node for pod in pool.facts.pods or ()}
    shared = (
        by("port", lambda port: port.number) if has_ports else None,
        by("role", lambda port: port.role or "decode"),
        by("node", lambda port: nodes[port.pod]),
    )
    least = by_pod.own.for_each / 2 if by_pod else 0
    return next((each for each in shared if each and len(each.names) == 1 and each.own.for_each >= least), by_pod)


def drawing_pod(pool: RuleContext) -> tuple[str, float] | None:
    """The pod that gets far more requests than the others, with its share. The EPP's own series tell this."""
    by_pod: dict[str, float] = defaultdict(float)
    for endpoint, rate in spread.picks(pool).items():
        by_pod[endpoint.pod] += rate
    others = (pool.facts.ready_endpoints or 0) / max(1, len(pool.facts.target_ports)) - 1
    if not any(by_pod.values()) or others < 1:
        return None
    pod = max(by_pod, key=by_pod.__getitem__)
    share = by_pod[pod] / sum(by_pod.values())
    return (pod, share) if share >= _DRAWING_FACTOR * (1 - share) / others else None


def seconds_until_cut(pool: RuleContext) -> float | None:
    """About how long the requests that are cut had been open. By Little's law, they are what the others leave."""
    lately = pool.readings.traffic(RATE_SECONDS)
    cut = lately.count([CUT])
    open_ = engines.recent_mean(pool.readings.samples_of(Signal.IN_FLIGHT), pool.at)
    means = pool.readings.per_priority(Signal.LATENCY_MEAN, max)
    if not open_ or not means or cut < max(_LEAST_CUTS, _LEAST_CUT_SHARE * lately.dispatched):
        return None
    waits = pool.readings.per_priority(Signal.WAIT_MEAN, max) or {}
    seconds = open_ * len(pool.readings.serving) * lately.seconds
    for priority, mean in means.items():
        own = lately.band_or_all(priority)
        seconds -= (own.dispatched - own.count([CUT])) * (mean - waits.get(priority, 0))
    # A timeout runs while a request is queued too.
    waited = sum(lately.band(priority).count([CUT]) * wait for priority, wait in waits.items())
    return (seconds + waited) / cut if seconds > 0 else None
