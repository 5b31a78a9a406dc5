"""The terms of a pool's load, before and now. Those that did not move are given too, as they rule causes out."""

from collections.abc import Iterable, Iterator

from flowcontrol.assess import Assessment
from flowcontrol.causes import Cause, Figure
from flowcontrol.why import demand, rollout
from flowcontrol.why.comparison import LEAST_FACTOR, Comparison


def before_and_now(pair: Comparison, pool: Assessment, causes: Iterable[Cause]) -> Iterator[Figure]:
    status = pool.status
    moved = {cause.kind: cause for cause in causes}
    rates = pair.rate(pair.before, pair.calm), pair.rate(pair.now, pair.recent)
    yield Figure("Requests a second", *rates, has_moved="more-requests" in moved)
    yield from _lengths(pair, are_longer="longer-requests" in moved)

    endpoints = pair.series.endpoints(pair.calm)
    if endpoints and status.endpoints is not None:
        yield Figure("Endpoints", round(endpoints), status.endpoints, has_moved="fewer-endpoints" in moved)

    slower = moved.get("slower-endpoints")
    pod = slower.subject if slower else None
    before, now = (
        pair.series.token_seconds(pair.calm, pod),
        pool.token_seconds.get(pod) if pod else pair.series.token_seconds(pair.recent),
    )
    if before and now:
        label = "ms a token on that pod" if pod else "ms a token"
        yield Figure(label, 1000 * before, 1000 * now, has_moved=slower is not None)

    if "config-changed" in moved:
        before, now = rollout.limit(pair, pair.calm, status), rollout.limit(pair, pair.recent, status)
        if before and now:
            yield Figure("Limit of an endpoint", round(before), round(now), has_moved=before >= LEAST_FACTOR * now)


def _lengths(pair: Comparison, *, are_longer: bool) -> Iterator[Figure]:
    counted = demand.tokens(pair)
    if counted is None:
        return
    prompts = [requests.input_tokens / requests.metered for requests in counted]
    answers = [requests.output_tokens / requests.metered for requests in counted]
    for label, (before, now) in (("Tokens in a prompt", prompts), ("Tokens in an answer", answers)):
        yield Figure(label, before, now, has_moved=are_longer and now >= LEAST_FACTOR * before)
