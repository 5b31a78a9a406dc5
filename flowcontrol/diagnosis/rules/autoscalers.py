"""Diagnoses about an autoscaler that will not add the pods that the pool needs."""

import math
from dataclasses import replace

from flowcontrol import words
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.evidence import autoscaling, pressure, timing
from flowcontrol.diagnosis.evidence.autoscaling import Target
from flowcontrol.diagnosis.findings import NOT_DEMAND, Diagnosis, Effect, Since
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.prometheus.metrics import OLD
from flowcontrol.prometheus.names import Signal
from pools.facts import Autoscaler

_TARGET_STEP = 0.05
"""A target that is advised is a round figure."""
# Router 0.11 still exports these of the old names, and no signal tells it from later ones that do not.
_LAST_OLD_NAMES = {OLD.queue_size, OLD.queue_bytes, OLD.picks}


@rule("autoscaler-metric-gone", Topic.CONFIG, effects=[Effect.AUTOSCALER_BLIND])
def autoscaler_metric_gone(pool: RuleContext) -> Diagnosis | None:
    scaler = next((each for each in autoscaling.of_servers(pool.facts) if each.old_metrics), None)
    epp = pool.readings.lead
    if scaler is None or epp is None or not epp.has(Signal.NEW_NAMES) or epp.has(Signal.OLD_NAMES):
        return None
    gone = [name for name in scaler.old_metrics if name not in _LAST_OLD_NAMES]
    if gone:
        summary = f"{scaler} follows {words.listing(gone)}, but Prometheus has this EPP's series under new names."
    else:
        summary = (
            f"{scaler} follows {words.listing(scaler.old_metrics)}, which the newest routers do not export. "
            "Poolwatch cannot tell whether this one does."
        )
    return Diagnosis(
        severity="warning" if gone else "info",
        summary=summary,
        step=f"Unless a rule of your own supplies that name, have {scaler} follow the EPP's llm_d_epp_ metric instead.",
        signals=(Signal.NEW_NAMES, Signal.OLD_NAMES),
        command=pool.kubectl("edit", scaler.reference),
        explains_harm=bool(gone),
    )


@rule("autoscaler-at-max", Topic.CONFIG, unless=NOT_DEMAND, only_if_struggling=True)
def autoscaler_at_max(pool: RuleContext) -> Diagnosis | None:
    workloads = {pod.workload for pod in pool.pods_in(pool.hot_stage)}
    scalers = [each for each in autoscaling.of_servers(pool.facts) if each.workload in workloads]
    full = next((each for each in scalers if _is_at_max(pool, each)), None)
    if full is None or pool.is_idle:
        return None
    _, most = autoscaling.limit_fields(full)
    pods = [pod for pod in pool.facts.pods or () if pod.workload == full.workload and not pod.terminating]
    unready = [pod for pod in pods if not pod.ready]
    if unready:
        step = (
            f"First find why {words.listing(pod.name for pod in unready)} cannot serve: they count towards the limit."
        )
        command = pool.kubectl("describe", "pod", unready[0].name)
    else:
        step = f"Raise the {most} of {full} if the cluster has GPUs to spare, or cut demand."
        command = pool.kubectl("edit", full.reference)
    return Diagnosis(
        severity="warning",
        summary=f"{full} has {full.workload} at its {most} of {full.max_replicas}, so no more pods will come.",
        step=step,
        evidence=(f"{len(pods) - len(unready)} of its {words.count(len(pods), 'pod')} in the pool are Ready.",),
        # Only the series show that the pool struggles.
        signals=(Signal.SATURATION,),
        command=command,
        advises_capacity=not unready,
    )


def _is_at_max(pool: RuleContext, autoscaler: Autoscaler) -> bool:
    if not autoscaler.adds_pods or autoscaler.replicas < autoscaler.max_replicas:
        return False
    # Today's pods speak for a past time only if the EPP had as many endpoints then.
    return not pool.status.standing_in or pool.status.endpoints == pool.facts.ready_endpoints


@rule(
    "gated-below-scale-target",
    Topic.CONFIG,
    effects=[Effect.BACKLOG_BRINGS_NO_PODS],
    unless=[*NOT_DEMAND, Effect.AUTOSCALER_BLIND],
)
def gated_below_scale_target(pool: RuleContext) -> Diagnosis | None:
    target = _target_blind_to_queues(pool)
    if target is None or not pool.had_queue:
        return None
    ceilings = _ceilings_below(target, pool)
    onsets = {priority: _held_since(pool, priority, ceiling, target) for priority, ceiling in ceilings.items()}
    held = {priority: since for priority, since in onsets.items() if since}
    if not held:
        return None
    diagnosis = _diagnosis(pool, {priority: ceilings[priority] for priority in held}, target, is_held=True)
    return replace(diagnosis, since=held[max(held)], signals=(Signal.SATURATION, Signal.QUEUED))


# A code of its own, so that the warning is raised, dated and cleared apart from this lasting note.
@rule("ceiling-below-scale-target", Topic.AS_DESIGNED, unless=[Effect.BACKLOG_BRINGS_NO_PODS, Effect.AUTOSCALER_BLIND])
def ceiling_below_scale_target(pool: RuleContext) -> Diagnosis | None:
    target = _target_blind_to_queues(pool)
    if target is None:
        return None
    ceilings = _ceilings_below(target, pool)
    return _diagnosis(pool, ceilings, target, is_held=False) if ceilings else None


def _target_blind_to_queues(pool: RuleContext) -> Target | None:
    """The lowest saturation target, unless an autoscaler sees the backlog itself."""
    if any(each.follows_queue and each.adds_pods for each in autoscaling.of_servers(pool.facts)):
        return None
    return next(iter(autoscaling.targets(pool.facts)), None)


def _ceilings_below(target: Target, pool: RuleContext) -> dict[int, float]:
    return {
        band.priority: band.gate.closes_at
        for band in pool.status.bands
        if band.gate.closes_at and band.gate.closes_at <= target.acts_above
    }


def _diagnosis(pool: RuleContext, ceilings: dict[int, float], target: Target, *, is_held: bool) -> Diagnosis:
    return Diagnosis(
        severity="warning" if is_held else "info",
        summary=_summary(ceilings, target, is_held=is_held),
        step=_how_to_be_seen(target, min(ceilings.values())),
        bands=tuple(ceilings),
        evidence=_evidence(target.autoscaler),
        command=pool.kubectl("edit", target.autoscaler.reference),
    )


def _summary(ceilings: dict[int, float], target: Target, *, is_held: bool) -> str:
    is_or_are = "is" if len(ceilings) == 1 else "are"
    gated = f"{words.bands(ceilings)} {is_or_are if is_held else 'would be'} gated"
    levels = words.listing(map(words.level, ceilings.values()))
    summary = f"{gated} at {levels}, too low for that backlog to bring pods. {target.explanation}"
    if max(ceilings.values()) >= target.level and target.autoscaler.tolerance is None:
        summary += f" {target.margin}"
    return words.sentence(summary)


def _held_since(pool: RuleContext, priority: int, ceiling: float, target: Target) -> Since | None:
    """Since when the band has waited at a saturation that asks for no pod."""
    marks = [
        (time, queued > 0 and pressure.NEAR_CEILING * ceiling <= load <= target.acts_above)
        for time, load, queued in pool.load_and_queue(priority)
    ]
    return timing.held(marks, pool.at)


def _how_to_be_seen(target: Target, ceiling: float) -> str:
    autoscaler = target.autoscaler
    changes = []
    if autoscaler.saturation and autoscaler.saturation.per_replica:
        changes.append("make its target a Value")
    # A target that saturation only just reaches brings no pod.
    too_high = round(ceiling / (1 + target.tolerance), 9)
    low_enough = (math.ceil(round(too_high / _TARGET_STEP, 6)) - 1) * _TARGET_STEP
    if target.written >= too_high and low_enough > 0:
        changes.append(f"lower the target to {words.level(low_enough)}")
    otherwise = f", or {words.listing(changes)}" if changes else ""
    return f"If that backlog should bring pods, have {autoscaler} follow the EPP's queue size too{otherwise}."


def _evidence(autoscaler: Autoscaler) -> tuple[str, ...]:
    evidence = ["Queued requests do not raise saturation, so the autoscaler does not see them."]
    if autoscaler.replicas:
        evidence.append(
            f"{autoscaler.workload} has {autoscaler.replicas} of at most {autoscaler.max_replicas} replicas."
        )
    if autoscaler.other_metrics:
        evidence.append(f"It also follows {words.count(autoscaler.other_metrics, 'other metric')}, which may add pods.")
    return tuple(evidence)
