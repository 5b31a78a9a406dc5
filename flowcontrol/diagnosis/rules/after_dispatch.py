"""Causes of the requests that fail or are cut after dispatch. `requests-failed` reports them whatever the cause."""

from flowcontrol import tenant_ids, words
from flowcontrol.diagnosis import kubectl
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.evidence import losses, whereabouts
from flowcontrol.diagnosis.findings import Diagnosis, Effect
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.measures.outcomes import CUT, FAILED
from flowcontrol.prometheus.names import Signal

# The time until a cut is worked out from a sampled gauge.
_FITS_TIMEOUT = (0.6, 1.5)
_MOST_OF_THE_FAILURES = 0.5


@rule(
    "model-missing",
    Topic.LOSSES,
    past="Some pods refused a model that was asked for.",
    effects=[Effect.WRONG_MODEL],
    caused_by=[Effect.WRONG_MODEL],
)
def model_missing(pool: RuleContext) -> Diagnosis | None:
    refusing = [port for port in pool.ports if port.refuses_alone]
    everywhere = pool.status.verdict.unserved_model
    is_main = sum(port.refused for port in refusing) > _MOST_OF_THE_FAILURES * sum(port.failed for port in pool.ports)
    if not everywhere and not is_main:
        return None
    loss = losses.find(pool, [FAILED], losses.BACKGROUND_LOSS_SHARE, lambda _: "callers see a 4xx")
    if loss is None:
        return None
    pods = list(dict.fromkeys(port.pod for port in refusing))
    models = (
        [everywhere]
        if everywhere
        else [name for each in pool.why.losers if each.kind == "model" for name in each.names]
    )
    asked = f"requests for model {words.listing(map(tenant_ids.name, models))}" if models else "some requests"
    served = sorted({engine.model for engine in pool.engines if engine.model})
    if everywhere in served:
        summary = f"Every pod refuses {asked} with a 4xx, though they have that model."
        step = "Check the API key, the path and the parameters that callers send."
    elif everywhere:
        they_serve = f" They serve {words.listing(map(tenant_ids.name, served))}." if served else ""
        summary = f"Every pod refuses {asked} with a 4xx.{they_serve}"
        step = "Give the pods that model or adapter, or correct the name in the callers or in a rewrite."
    else:
        who = f"Pods {words.listing(pods)} refuse" if pods[1:] else f"Pod {pods[0]} refuses"
        summary = f"{who} {asked} with a 4xx, while other pods serve them."
        step = "Load that model or adapter there too, or move such pods to a pool of their own."
    pod = next(iter(pods or [port.pod for port in pool.ports]))
    return Diagnosis(
        severity="warning",
        summary=summary,
        step=f"{step} The log of {pod} tells a missing model from a shorter --max-model-len or another API key.",
        since=loss.since,
        bands=loss.bands,
        evidence=tuple(map(whereabouts.describe, whereabouts.of_losses(pool))),
        signals=(Signal.SERVER_STATUSES, Signal.TOKENLESS),
        command=pool.kubectl("logs", pod, "--all-containers", "--tail=200"),
    )


@rule(
    "route-timeout",
    Topic.LOSSES,
    past="A route's timeout cut answers short.",
    effects=[Effect.REQUESTS_FAIL],
    unless=[Effect.POD_DOES_NO_WORK],
    caused_by=[Effect.SLOW_POD, Effect.SLOW_STAGE],
)
def route_timeout(pool: RuleContext) -> Diagnosis | None:
    timeouts = [(seconds, route) for route in pool.facts.routes or () for seconds in route.timeouts]
    loss = (
        losses.find(pool, [CUT], losses.BACKGROUND_LOSS_SHARE, lambda _: "callers see a cut stream or a 504")
        if timeouts
        else None
    )
    after = whereabouts.seconds_until_cut(pool) if loss else None
    if loss is None or after is None:
        return None
    seconds, route = min(timeouts, key=lambda pair: abs(pair[0] - after))
    if not _FITS_TIMEOUT[0] <= after / seconds <= _FITS_TIMEOUT[1]:
        return None
    timeout = words.duration(seconds)
    return Diagnosis(
        severity="warning",
        summary=f"Answers are cut at the {timeout} timeout of HTTPRoute {route.name}, and the work on them is wasted.",
        step="Raise the timeouts in that route's rule above the longest answer. 0s turns them off.",
        since=loss.since,
        bands=loss.bands,
        evidence=(f"Requests that are cut had been open for about {words.duration(after)}.", *loss.evidence),
        signals=(Signal.UNFINISHED, Signal.IN_FLIGHT),
        command=kubectl.in_namespace(route.namespace, "edit", "httproute", route.name),
    )
