"""Diagnoses about what Poolwatch cannot see."""

from typing import NamedTuple

from flowcontrol import words
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.findings import Diagnosis, Effect, Finding, Since
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.epp.builds import Series
from flowcontrol.epp.setup.resolve import serves_instead
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.window import LOADING
from pools import flags

# Prometheus takes about this long to discover a new pod and scrape it once.
_FIRST_SCRAPE_SECONDS = 75
# These tables also hold pods that are no EPP.
_NOT_OF_AN_EPP = {TableName.FAILING, TableName.SERVERS, TableName.ENGINE}
# While one of these is unread, a lack of samples says nothing of the scrape.
_SHOWING_A_SCRAPE = (TableName.SATURATION, TableName.POOL, TableName.FAILING)

EMPTY_PROMETHEUS = "prometheus-empty"
"""The runbook's entry for a Prometheus that has no EPP series."""
NO_SCRAPE = "scrape-absent"
"""The runbook's entry for an EPP that the right Prometheus does not know."""
WRONG_PROMETHEUS_STEP = (
    "Check that Poolwatch is given the Prometheus that scrapes this cluster, and check --prometheus-selector. "
    "If both are right, look for the EPP on that Prometheus's targets page: the charts leave its scrape off."
)


class _Silence(NamedTuple):
    """Why there are no current samples from the EPP, and what to do about it."""

    state: str
    step: str
    command: str = ""
    runbook: str = ""


_LATE_READ = _Silence(
    "they were current when Prometheus was last read, and the next read is late",
    "Leave the EPP and its scrape alone. See whether Prometheus is overloaded, or --interval is too long.",
    runbook="prometheus-unreadable",
)


def finds_no_trace(finding: Finding) -> bool:
    """Whether it says only that Prometheus holds nothing about the EPP, not even a failed scrape."""
    return finding.runbook in (EMPTY_PROMETHEUS, NO_SCRAPE)


@rule("metrics-ambiguous", Topic.METRICS, effects=[Effect.NO_METRICS])
def metrics_ambiguous(pool: RuleContext) -> Diagnosis | None:
    why = pool.readings.targets.ambiguity
    if not why:
        return None
    return Diagnosis(
        severity="warning",
        summary=f"Series that name this pool {why}, so they cannot be tied to it.",
        step="Name your labels with --prometheus-namespace-label and --prometheus-pod-label, "
        "or pick one cluster with --prometheus-selector.",
        evidence=("The EPP labels its series with the bare pool name only.",),
        signals=(Signal.SATURATION,),
    )


@rule("metrics-missing", Topic.METRICS, effects=[Effect.NO_METRICS], caused_by=[Effect.NO_PICKER])
def metrics_missing(pool: RuleContext) -> Diagnosis | None:
    readings = pool.readings
    if not readings.configured or readings.targets.ambiguity or readings.sampled_at or not pool.facts.replicas:
        return None
    if _why_unread(pool) == LOADING:
        return None  # The pool is unknown for this reason already, and no fault is known yet.
    if readings.scraped and _should_export_saturation(pool) and TableName.SATURATION not in pool.window.unread:
        summary = "Prometheus scrapes the EPP but has no saturation series, although flow control is on."
        step = "Check the scrape's metric relabelling for a rule that drops flow_control_pool_saturation."
        silence = _Silence("", step, _list_monitors(pool))
    elif readings.scraped_at is None:
        silence = _silence(pool)
        summary = f"There are no samples from the EPP: {silence.state}."
    else:
        return None
    return Diagnosis(
        severity="info" if _awaits_first_scrape(pool) else "warning",
        summary=summary,
        step=silence.step,
        evidence=(*_failed_scrapes(pool), "Band states and losses are unknown, not fine."),
        signals=(Signal.FAILING, Signal.SATURATION),
        command=silence.command,
        runbook=silence.runbook,
    )


def _should_export_saturation(pool: RuleContext) -> bool:
    exports_from_start = Series.SATURATION_FROM_START in pool.setup.build.series
    has_pool_series = bool(pool.readings.table(TableName.POOL).times)
    return pool.setup.flow_control == "on" and exports_from_start and has_pool_series


def _awaits_first_scrape(pool: RuleContext) -> bool:
    if pool.readings.targets.failing or pool.readings.problem:
        return False
    started = max((replica.started for replica in pool.facts.replicas if replica.started), default=None)
    return started is not None and 0 <= pool.at - started < _FIRST_SCRAPE_SECONDS


@rule("metrics-stale", Topic.METRICS, effects=[Effect.NO_METRICS], caused_by=[Effect.NO_PICKER])
def metrics_stale(pool: RuleContext) -> Diagnosis | None:
    readings = pool.readings
    if readings.unheard:
        return _replica_unheard(pool)
    if readings.heard_at is None or readings.fresh:
        return None
    if readings.scraped and (not readings.sampled_at or pool.setup.flow_control == "off"):
        return None  # The scrapes go on, and no saturation is expected.
    silence = _silence(pool)
    has_ended = readings.scraped and not readings.problem and TableName.SATURATION not in pool.window.unread
    state = "the series has ended" if has_ended and silence is not _LATE_READ else silence.state
    return Diagnosis(
        severity="warning",
        summary=f"The EPP's samples are old, so band states are unknown: {state}.",
        step=silence.step,
        runbook=silence.runbook,
        since=Since(readings.heard_at),
        evidence=_failed_scrapes(pool),
        signals=(Signal.FAILING, Signal.SATURATION),
    )


def _replica_unheard(pool: RuleContext) -> Diagnosis:
    unheard = pool.readings.unheard
    first = unheard[0]
    where = "on Prometheus's targets page"
    if first.replica and first.replica.started is None:
        where = "in the cluster, as it is not running"
    return Diagnosis(
        severity="warning",
        summary=f"There is no current saturation from {words.listing(epp.name for epp in unheard)}, "
        f"of {len(pool.readings.serving)} active replicas, so bands may be gated there.",
        step=f"Look for that pod {where}. Each replica has its own queues and gate.",
        since=Since(first.last_scrape if first.has_ended(pool.at) else None),
        signals=(Signal.FAILING, Signal.SATURATION),
    )


def _failed_scrapes(pool: RuleContext) -> tuple[str, ...]:
    return tuple(f"up is 0 for {name}." for name in pool.readings.targets.failing)


def _silence(pool: RuleContext) -> _Silence:
    """Why there are no samples. The scrape is blamed last, when neither Prometheus nor the EPP explains the lack."""
    if problem := pool.readings.problem:
        return _unreadable(problem)
    if fault := _fault_of_the_epp(pool):
        return fault
    if pool.readings.targets.failing:
        return _failing_scrape(pool)
    if why := _why_unread(pool):
        return _unreadable(why)
    if _was_current_when_read(pool):
        return _LATE_READ
    if pool.readings.scraped_at:
        step = "Look for the EPP on Prometheus's targets page; its monitor or labels may have changed."
        return _Silence("Prometheus has stopped scraping it", step)
    if not _has_epp_series(pool) and not _has_model_server_series(pool):
        state = "Prometheus has none from any EPP that it was asked about, so it is likely the wrong one"
        return _Silence(state, WRONG_PROMETHEUS_STEP, runbook=EMPTY_PROMETHEUS)
    if _awaits_first_scrape(pool):
        return _Silence("it has only just started", "Wait a minute for Prometheus to find it.")
    step = (
        f"Check that a ServiceMonitor or PodMonitor covers port {_metrics_port(pool)} of the EPP "
        "(the charts leave it off), and check Poolwatch's label settings with poolwatch doctor."
    )
    return _Silence("the scrape is absent", step, _list_monitors(pool), NO_SCRAPE)


def _was_current_when_read(pool: RuleContext) -> bool:
    """Whether no scrape had been missed at the last read. Half the age of a stale sample is over one interval."""
    readings = pool.readings
    if readings.lead is None or readings.heard_at is None:
        return False
    return pool.window.read_until - readings.heard_at <= readings.lead.stale_after / 2


def _unreadable(why: str) -> _Silence:
    step = "Restore Poolwatch's access to Prometheus; poolwatch doctor, given the same settings, checks each link."
    return _Silence(why, step, runbook="prometheus-unreadable")


def _why_unread(pool: RuleContext) -> str:
    unread = pool.window.unread
    return next((unread[table] for table in _SHOWING_A_SCRAPE if table in unread), "")


def _fault_of_the_epp(pool: RuleContext) -> _Silence | None:
    facts = pool.facts
    step = "Mend the EPP first; its samples come back with it."
    if not facts.replicas:
        has_no_pod = facts.chain_break is not None and facts.chain_break.link in ("service", "pods")
        return _Silence("the pool leads to no EPP pod", step, runbook="picker-down") if has_no_pod else None
    if not any(replica.ready for replica in facts.replicas):
        is_running = any(replica.started for replica in facts.replicas)
        return _Silence("it is not Ready" if is_running else "it is not running", step, runbook="picker-down")
    if all(serves_instead(replica, facts) for replica in facts.replicas):
        return _Silence("it does not serve this pool", step, runbook="picker-mismatch")
    return None


def _failing_scrape(pool: RuleContext) -> _Silence:
    """What to say of a failing scrape. Prometheus keeps the error to itself, so a missing token is only likely."""
    reach = f"that Prometheus can reach port {_metrics_port(pool)} of the EPP"
    step = f"Check {reach}; its targets page shows the error."
    running = [replica.name for replica in pool.facts.replicas if replica.started or replica.ready]
    fails_while_running = any(name in running for name in pool.readings.targets.failing)
    if fails_while_running and flags.is_true(pool.epp_flags.get("metrics-endpoint-auth", "true")):
        step = (
            "Prometheus's targets page shows the error. If it is 401 or 403, the EPP wants a bearer token on /metrics: "
            f"give the scrape one that may get that URL, or set --metrics-endpoint-auth=false. If not, check {reach}."
        )
    return _Silence("the scrape is failing", step, _list_monitors(pool))


def _has_epp_series(pool: RuleContext) -> bool:
    return any(target.keys() - _NOT_OF_AN_EPP for _, target in pool.window.targets())


def _has_model_server_series(pool: RuleContext) -> bool:
    """Whether Prometheus scrapes this pool's own pods, which shows that it is the right one."""
    targets = pool.window.namespaces.get(pool.facts.namespace, {})
    return any(TableName.SERVERS in targets.get(pod.name, {}) for pod in pool.facts.pods or ())


def _metrics_port(pool: RuleContext) -> str:
    return pool.epp_flags.get("metrics-port", "9090")


def _list_monitors(pool: RuleContext) -> str:
    return pool.kubectl("get", "servicemonitors,podmonitors")
