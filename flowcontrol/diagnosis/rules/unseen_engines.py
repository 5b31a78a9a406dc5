"""The diagnosis about requests that pile up in engines which the EPP does not read."""

from flowcontrol import words
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.evidence import engines, timing
from flowcontrol.diagnosis.findings import Diagnosis, Effect
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.prometheus.names import Signal

# An engine with this queue is in trouble. It is hidden if the EPP sees a queue that is this many times shorter.
_HIDDEN_QUEUE = 5
_HIDDEN_FACTOR = 3
# With no engine series, only a gap this wide between two of the EPP's own figures is proof.
_LEAST_UNSEEN_REQUESTS = 16
_GIVE_EACH_A_PORT = "give each engine a port of its own and list them all in the pool's targetPorts"


@rule(
    "engines-unseen",
    Topic.ADMISSION,
    past="The EPP did not see all the engines.",
    effects=[Effect.GATE_STUCK_OPEN, Effect.SATURATION_MISLEADS],
    unless=[Effect.POD_DOES_NO_WORK],
)
def engines_unseen(pool: RuleContext) -> Diagnosis | None:
    if pool.engines:
        return _hidden_by_engines_own_count(pool)
    return _hidden_by_in_flight_count(pool)


def _hidden_by_engines_own_count(pool: RuleContext) -> Diagnosis | None:
    worst = max(pool.engines, key=lambda engine: engine.waiting)
    behind_one_port = engines.most_engines_behind_one_port(pool)
    if worst.waiting < _HIDDEN_QUEUE or behind_one_port <= 1:
        return None
    seen = engines.recent_mean(pool.readings.samples_of(Signal.ENGINE_WAITING), pool.at)
    longest_seen = max([seen or 0, *pool.routing(Signal.ENDPOINT_BACKLOG).values()])
    if seen is None or worst.waiting < _HIDDEN_FACTOR * longest_seen:
        return None
    waiting = words.count(sum(engine.waiting for engine in pool.engines), "request")
    alternative = "" if pool.concurrency else ", or use the concurrency detector, which counts requests itself"
    return Diagnosis(
        severity="warning",
        summary=f"The EPP reads one engine of {behind_one_port} behind each port, "
        f"so it does not see the {waiting} waiting in the engines, where {pool.priority_in_engines}.",
        step=words.sentence(_GIVE_EACH_A_PORT + alternative),
        bands=pool.all_bands,
        evidence=(
            f"An engine of pod {worst.pod.name} runs {worst.running:.0f} and has {worst.waiting:.0f} waiting.",
            *pool.engine_evidence,
        ),
        signals=(Signal.ENGINE_WAITING, Signal.SERVER_WAITING),
        command=pool.kubectl.list_pods(),
    )


def _hidden_by_in_flight_count(pool: RuleContext) -> Diagnosis | None:
    in_flight = pool.status.engine.in_flight
    # Under a concurrency detector the count is what gates, and its drift has a finding of its own.
    if in_flight is None or in_flight < _LEAST_UNSEEN_REQUESTS or pool.concurrency:
        return None
    polled = dict(engines.polled_load(pool))
    marks = [
        (time, count >= max(_HIDDEN_FACTOR * polled[time], polled[time] + _LEAST_UNSEEN_REQUESTS))
        for time, count in pool.readings.samples_of(Signal.IN_FLIGHT)
        if time in polled
    ]
    since = timing.held(marks, pool.at)
    if since is None:
        return None
    last_time, _ = marks[-1]
    return Diagnosis(
        severity="warning",
        summary=f"The EPP has {words.count(in_flight, 'request')} in flight but sees only {polled[last_time]:.0f} in "
        "the model servers: it may read one engine of several, or its in-flight count has drifted.",
        step="Have Prometheus scrape the model servers, which tells the two apart. "
        f"If a pod runs several engines, {_GIVE_EACH_A_PORT}.",
        since=since,
        bands=pool.all_bands,
        evidence=pool.engine_evidence,
        signals=(Signal.IN_FLIGHT, Signal.ENGINE_RUNNING, Signal.ENGINE_WAITING),
        command=pool.kubectl.list_pods(),
    )
