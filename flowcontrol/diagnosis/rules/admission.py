"""Diagnoses about a gate that lets more through than the model servers can run."""

from dataclasses import replace

from flowcontrol import words
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.evidence import engines, timing
from flowcontrol.diagnosis.findings import Diagnosis, Effect, Trial
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.prometheus.names import Signal

# Far fewer counted than run, and by this many, is a count that has drifted down.
_UNDERCOUNT_SHARE = 0.4
_LEAST_UNDERCOUNT = 8


@rule(
    "saturation-suspect",
    Topic.ADMISSION,
    past="Saturation did not follow the load.",
    effects=[Effect.GATE_STUCK_OPEN, Effect.SATURATION_MISLEADS],
)
def saturation_suspect(pool: RuleContext) -> Diagnosis | None:
    samples = pool.readings.samples if pool.readings.fresh else ()
    if not pool.concurrency and not any(saturation <= 0 for _, saturation in timing.recent(samples)):
        return None
    diagnosis = _below_zero(pool) or _stuck_at_zero(pool) or _undercount(pool) if samples else None
    if diagnosis is None:
        return None
    _, saturation = samples[-1]
    return replace(
        diagnosis,
        bands=pool.all_bands,
        evidence=(f"Saturation is {saturation:.2f}.", *pool.engine_evidence),
        signals=(Signal.SATURATION, Signal.IN_FLIGHT),
        caution=pool.restart_caution,
    )


def _below_zero(pool: RuleContext) -> Diagnosis | None:
    since = timing.held([(time, saturation < 0) for time, saturation in pool.readings.samples], pool.at)
    if since is None:
        return None
    return Diagnosis(
        severity="warning",
        summary="Saturation is below 0, so every band stays open whatever the load.",
        step="The EPP's in-flight count has drifted. A restart resets it; routers after 1.0 fix the cause.",
        command=pool.kubectl.restart_epp(),
        since=since,
    )


def _stuck_at_zero(pool: RuleContext) -> Diagnosis | None:
    detector = pool.concurrency
    is_known_bug = pool.setup.build.concurrency_detector_can_stick_at_zero
    # A token count is released at the first response chunk, so it can truly be 0 while requests run.
    if detector is None or (detector.concurrency_mode == "tokens" and not is_known_bug):
        return None
    running = dict(pool.readings.samples_of(Signal.IN_FLIGHT) or pool.readings.samples_of(Signal.ENGINE_RUNNING))
    marks = [
        (time, saturation == 0 and running[time] >= 1) for time, saturation in pool.readings.samples if time in running
    ]
    since = timing.held(marks, pool.at)
    if since is None:
        return None
    if is_known_bug:
        step = "This is a bug in gie-1.5 and router 0.8. Move to router 0.9 or later, or to the utilization detector."
    else:
        step = "Check that the detector's inflight-load-producer is in use, or move to the utilization detector."
    return Diagnosis(
        severity="warning",
        summary="The concurrency detector reads 0 while requests run, so every band stays open whatever the load.",
        step=step,
        since=since,
    )


def _undercount(pool: RuleContext) -> Diagnosis | None:
    """Finds a detector's count that is far below what both the EPP's own gauge and the engines show."""
    if (pool.status.engine.in_flight or 0) < _LEAST_UNDERCOUNT or len(pool.readings.serving) > 1:
        return None
    slots = engines.slots_by_scrape(pool)
    polled = dict(engines.polled_load(pool))
    gauge = dict(pool.readings.samples_of(Signal.IN_FLIGHT))
    counts = [
        (time, saturation * slots[time], min(polled[time], gauge[time]))
        for time, saturation in pool.readings.samples
        if time in slots and time in polled and time in gauge
    ]
    marks = [
        (time, counted <= _UNDERCOUNT_SHARE * real and real - counted >= _LEAST_UNDERCOUNT)
        for time, counted, real in counts
    ]
    since = timing.held(marks, pool.at)
    if since is None:
        return None
    _, counted, real = [count for count, (_, is_low) in zip(counts, marks, strict=True) if is_low][-1]
    return Diagnosis(
        severity="warning",
        summary=f"The EPP's in-flight count has drifted: the detector counts {words.count(counted, 'request')} "
        f"while the model servers hold {real:,.0f}, so bands are gated too late.",
        step="Restart the EPP to reset the count. If it drifts again, upgrade the EPP or move to the "
        "utilization detector, which keeps no count.",
        since=since,
        command=pool.kubectl.restart_epp(),
    )


@rule("flow-control-off", Topic.ADMISSION, effects=[Effect.NO_FLOW_CONTROL])
def flow_control_off(pool: RuleContext) -> Diagnosis | None:
    config = pool.setup.valid_config
    if config is None or pool.setup.flow_control != "off":
        return None
    # The detector is used with the gate off too, so a section that holds only that is no mistake.
    settings = [f"flowControl.{key}" for key, value in config.section.items() if key != "saturationDetector" and value]
    settings += [f"the plugin {plugin.name}" for plugin in config.declared_policies]
    if not settings:
        return None
    if config.gate:
        step = "Restart the EPP to load the edited config."
        command = pool.kubectl.restart_epp()
    else:
        step = "Add flowControl to featureGates in the config."
        command = pool.kubectl.edit_config()
    return Diagnosis(
        severity="warning",
        summary="Flow control is configured but its feature gate is not on, so there are no queues and no ceilings.",
        step=step,
        since=pool.since_config_change,
        evidence=(words.sentence(f"with no effect: {words.listing(settings)}"),),
        command=command,
        caution="This needs an EPP restart.",
        trial=Trial(enable=True),
    )
