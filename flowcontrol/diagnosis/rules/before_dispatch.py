"""Diagnoses about requests and time that are lost in the EPP's own work, or at the gateway before it."""

from flowcontrol import words
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.evidence import losses, timing
from flowcontrol.diagnosis.findings import Diagnosis, Effect, Since
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.measures import gateways, servers
from flowcontrol.measures.counters import MINUTE
from flowcontrol.measures.outcomes import TURNED_AWAY
from flowcontrol.prometheus.names import Signal, TableName

_SLOW_PLUGIN_SECONDS = 0.5
# Tokenizing a very long prompt takes time too, but far less than its prefill.
_LEAST_SHARE_OF_FIRST_TOKEN = 0.3
_ENVOYS_CAP = 1024
# Requests that are between the gateway and the EPP's count keep that a little under the cap.
_AT_THE_CAP = 0.975
_MOST_PROXIES = 16
_LEAST_OVERFLOWS = 3


@rule("plugin-slow", Topic.WORK, past="A plugin of the EPP held each request up.", effects=[Effect.SLOW_STAGE])
def plugin_slow(pool: RuleContext) -> Diagnosis | None:
    tables = (servers.if_current(epp.table(TableName.ROUTING), pool.at) for epp in pool.readings.serving)
    calls = [(seconds, name) for table in tables for (name,), seconds in table.row(Signal.PLUGIN_SECONDS).items()]
    seconds, name = max(calls, default=(0, ""))
    past_the_queue = [band.ttft_mean - (band.wait_mean or 0) for band in pool.status.bands if band.ttft_mean]
    if seconds < max(_SLOW_PLUGIN_SECONDS, _LEAST_SHARE_OF_FIRST_TOKEN * min(past_the_queue, default=0)):
        return None
    return Diagnosis(
        severity="warning",
        summary=f"The EPP's plugin {name} holds each request for {words.duration(seconds)}, before any model server "
        "sees it.",
        step=f"Find what {name} waits for: the EPP's log names a service that times out. Mend or scale that service, "
        "and not the model servers. If it calls none, check whether the EPP is short of CPU.",
        bands=pool.all_bands,
        evidence=pool.engine_evidence,
        signals=(Signal.PLUGIN_SECONDS, Signal.TTFT_MEAN),
        command=pool.kubectl.epp_log(),
    )


@rule("gateway-capped", Topic.WORK, past="The gateway refused requests beyond its cap.")
def gateway_capped(pool: RuleContext) -> Diagnosis | None:
    loss = losses.find(pool, [TURNED_AWAY], losses.QUEUE_LOSS_SHARE, lambda _: "callers see 500")
    cap, capped_since = _plateau(pool)
    passes_by = _passes_by(pool)
    if not (loss or capped_since or passes_by):
        return None
    at_cap = f" at {cap:,}" if cap else ""
    if loss:
        share = words.share(loss.count / max(1, pool.status.last_minute.ended))
        outcome = f"and refused {words.count(loss.count, 'request')} ({share}) in the last minute"
    elif passes_by:
        outcome = f"and sent {words.count(passes_by, 'request')} past the EPP in the last minute, under FailOpen"
    else:
        outcome = "by the look of it. What it turns away is counted nowhere, so losses are higher than shown"
    service = f"Service {pool.facts.picker.service}" if pool.facts.picker else "the EPP"
    scrape = "" if loss or passes_by else " Have Prometheus scrape the gateway's Envoy, which counts those requests."
    return Diagnosis(
        severity="critical" if loss else "warning",
        summary=f"The gateway caps the requests that are open to the EPP{at_cap}, {outcome}.",
        step=f"Raise the gateway's circuit breaker for its calls to {service}: Envoy's max_requests and "
        f"max_pending_requests, which are 1,024 by default. More model servers would not help.{scrape}",
        since=loss.since if loss else capped_since or Since(),
        bands=pool.all_bands,
        evidence=(*(loss.evidence if loss else ()), *pool.engine_evidence),
        signals=(Signal.OVERFLOW, Signal.IN_FLIGHT) if loss or passes_by else (Signal.IN_FLIGHT,),
    )


def _passes_by(pool: RuleContext) -> float:
    """The requests of the last minute that a gateway at its cap routed without the EPP."""
    fails_open = pool.facts.picker is not None and pool.facts.picker.failure_mode == "FailOpen"
    refused_until = gateways.overflows(pool.facts, pool.window) if fails_open else None
    count = refused_until(pool.at) - refused_until(pool.at - MINUTE) if refused_until else 0
    return count if count >= _LEAST_OVERFLOWS else 0


def _plateau(pool: RuleContext) -> tuple[int, Since | None]:
    """Envoy's default cap, times its replicas, if the open requests stay just under that."""
    dispatched = pool.readings.samples_of(Signal.IN_FLIGHT)
    if not any(
        count + (pool.status.queued or 0) >= _AT_THE_CAP * _ENVOYS_CAP for _, count in timing.recent(dispatched)
    ):
        return 0, None
    queued = dict(pool.queue())
    open_ = [(time, count + queued.get(time, 0)) for time, count in dispatched]
    proxies = round(max(count for _, count in timing.recent(open_) if count >= 0) / _ENVOYS_CAP)
    cap = proxies * _ENVOYS_CAP
    slots = pool.setup.detector.slots(pool.status.endpoints or 0) if pool.setup.detector else None
    is_the_epps_own = slots is not None and slots <= cap and not any(queued.values())
    # A load that only happens to be near the cap goes over it now and then.
    goes_over = any(count > cap + proxies for time, count in open_ if time > pool.at - 2 * MINUTE)
    if not 1 <= proxies <= _MOST_PROXIES or is_the_epps_own or goes_over:
        return 0, None
    since = timing.held([(time, count >= _AT_THE_CAP * cap) for time, count in open_], pool.at)
    return (cap, since) if since else (0, None)
