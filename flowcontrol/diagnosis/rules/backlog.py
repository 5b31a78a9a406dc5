"""Diagnoses about requests that wait inside the model servers, because the gate lets too many through."""

from flowcontrol import words
from flowcontrol.diagnosis.context import LONG_WAIT_SECONDS, RuleContext
from flowcontrol.diagnosis.evidence import pressure, timing
from flowcontrol.diagnosis.findings import Action, Diagnosis, Effect, Severity, Since, Trial
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.prometheus.names import Signal

# The utilization detector is meant to let a few requests wait in each engine; the concurrency detector is not.
_TOLERATED_BY_UTILIZATION = 5.0
_TOLERATED_BY_CONCURRENCY = 2.0
# An engine that runs a large batch works off a queue of this share of it within moments.
_TOLERATED_SHARE_OF_RUNNING = 0.25
# Endpoints that hold this many times the limit are beyond what rounding and uneven polls explain.
_BEYOND_THE_LIMIT = 1.1
# A limit this close to what the pods run is already right.
_ABOUT_RIGHT = 0.85

_SIGNALS = (Signal.ENGINE_WAITING, Signal.ENGINE_RUNNING, Signal.SATURATION)


@rule(
    "replicas-overadmit",
    Topic.BACKLOG,
    past="Several EPP replicas each let in the whole limit.",
    effects=[Effect.GATE_STUCK_OPEN],
)
def replicas_overadmit(pool: RuleContext) -> Diagnosis | None:
    replicas = _replicas_that_count_alone(pool)
    if pool.concurrency is None or replicas < 2 or pool.setup.flow_control != "on":
        return None
    limit = pool.concurrency.max_concurrency
    held = pool.status.engine.held
    since = _backlog_since(pool)
    if since is None or held <= _BEYOND_THE_LIMIT * limit or pool.concurrency.concurrency_mode == "tokens":
        return None
    share = max(1, min(limit, round(pool.status.engine.running or limit)) // replicas)
    divide = f", or divide the limit among them: maxConcurrency {share}" if share < limit else ""
    return Diagnosis(
        severity=_severity(pool),
        summary=f"Each of {replicas} active EPP replicas allows the whole maxConcurrency of {limit}, so an endpoint "
        f"can get {replicas * limit} requests. Each holds {held:.0f} now, and inside it {pool.priority_in_engines}.",
        step=f"Run one active replica (--ha-enable-leader-election keeps the others as standbys){divide}.",
        since=since,
        bands=pool.all_bands,
        evidence=("A replica counts only the requests that it has dispatched itself.", *pool.engine_evidence),
        signals=_SIGNALS,
        command=pool.kubectl.edit_epp(),
        caution=pool.restart_caution,
    )


@rule(
    "backlog-in-engine",
    Topic.BACKLOG,
    past="Requests waited inside the model servers.",
    caused_by=[Effect.GATE_STUCK_OPEN, Effect.CAPACITY_UNUSED, Effect.NO_FLOW_CONTROL],
)
def backlog_in_engine(pool: RuleContext) -> Diagnosis | None:
    since = None if _detector_bounds_the_backlog(pool) else _backlog_since(pool)
    if since is None or (pool.utilization and pressure.top_band_held_since(pool)):
        return None
    step = _backlog_step(pool)
    waiting = words.count(_waiting(pool), "request")
    return Diagnosis(
        severity=_severity(pool),
        summary=f"{waiting} wait inside the model servers, where {pool.priority_in_engines}.",
        step=step.text,
        since=since,
        bands=pool.all_bands,
        evidence=pool.engine_evidence,
        signals=_SIGNALS,
        command=step.command,
        caution=step.caution,
        trial=step.trial,
        step_yields=True,
    )


def _backlog_since(pool: RuleContext) -> Since | None:
    engine = pool.status.engine
    if engine.waiting is None or not pool.status.endpoints:
        return None
    may_be_utilization = pool.setup.detector is None or pool.utilization is not None
    tolerated = _TOLERATED_BY_UTILIZATION if may_be_utilization else _TOLERATED_BY_CONCURRENCY
    tolerated = max(tolerated, _TOLERATED_SHARE_OF_RUNNING * (engine.running or 0))
    marks = [(time, waiting > tolerated) for time, waiting in pool.readings.samples_of(Signal.ENGINE_WAITING)]
    return timing.held(marks, pool.at)


def _waiting(pool: RuleContext) -> float:
    return (pool.status.engine.waiting or 0) * (pool.status.endpoints or 0)


def _severity(pool: RuleContext) -> Severity:
    """How bad the backlog is. The top band waits as long as these shared queues take to drain, unless it goes first."""
    traffic = pool.status.last_minute
    if not traffic.dispatched or _top_band_goes_first(pool):
        return "warning"
    wait_seconds = _waiting(pool) * traffic.seconds / traffic.dispatched
    return "critical" if wait_seconds >= LONG_WAIT_SECONDS else "warning"


def _top_band_goes_first(pool: RuleContext) -> bool:
    """Whether the engines serve the top band first. They may ignore priority, so only a prompt first token shows it."""
    top = pool.band(pool.top_priority)
    first_token = top.ttft_mean if top else None
    return pool.propagates_priority and first_token is not None and first_token < LONG_WAIT_SECONDS


def _replicas_that_count_alone(pool: RuleContext) -> int:
    """How many replicas keep their own count. A standby is never Ready, so every Ready one does, scraped or not."""
    if pool.setup.config and pool.setup.config.syncs_replicas:
        return 1
    ready = [replica for replica in pool.facts.replicas if replica.ready and not replica.terminating]
    return max(len(pool.readings.serving), sum(pool.happened(replica.ready_changed) for replica in ready))


def _detector_bounds_the_backlog(pool: RuleContext) -> bool:
    """Whether the threshold is so low that a backlog in the engines is a high saturation, which other rules explain."""
    if pool.utilization is None or pool.setup.flow_control != "on":
        return False
    return pool.utilization.queue_depth_threshold <= _TOLERATED_BY_UTILIZATION


def _backlog_step(pool: RuleContext) -> Action:
    if pool.setup.flow_control == "off":
        text = "Turn flow control on, so that requests wait in the EPP in order of priority."
        return pool.config_edit(text, Trial(enable=True))
    detector = pool.concurrency
    running = round(pool.status.engine.running or 0)
    if detector and detector.concurrency_mode == "tokens":
        limit = detector.max_token_concurrency
        return pool.config_edit(f"maxTokenConcurrency is {limit:,}: lower it until these queues go.")
    if detector and running:
        return _concurrency_step(pool, detector.max_concurrency, running)
    if pool.utilization:
        depth = pool.utilization.queue_depth_threshold
        return pool.config_edit(f"queueDepthThreshold is {depth}: lower it to 5 or less.")
    if pool.status.engine.running is not None and not running:
        text = "The model servers run nothing while requests wait in them. Read their logs for a stuck engine."
        return Action(text, pool.kubectl.list_pods())
    return pool.config_edit("Lower the saturation detector's limits to what the pods can run at once.")


def _concurrency_step(pool: RuleContext, limit: int, running: int) -> Action:
    replicas = max(1, _replicas_that_count_alone(pool))
    fitting = max(1, running // replicas)
    if fitting < _ABOUT_RIGHT * limit:
        each = f" for each of {replicas} active replicas" if replicas > 1 else ""
        text = f"maxConcurrency is {limit}, but pods run {running}: set it to about {fitting}{each}."
        return pool.config_edit(text, Trial(max_concurrency=fitting * replicas))
    return Action(
        "The limit already fits what the pods run, so these requests come past this EPP's count. "
        "Look for routes or clients that go straight to the pods, and for another pool that selects them.",
        pool.kubectl.list_pods(),
    )
