"""Poolwatch's own series. What is not known has no series, rather than a 0."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from dashboard.display import headline, names
from dashboard.monitoring import budgets
from dashboard.monitoring.diagnoses import Diagnoses
from dashboard.snapshot import Fleet
from flowcontrol.diagnosis.assess import STATES, Assessment
from flowcontrol.review.attainment import Attainment
from pools.health import Health

# Not "namespace": the scrape sets that label to Poolwatch's own.
_POOL = ["cluster", "pool_namespace", "pool", "owner"]
_BAND = [*_POOL, "priority"]
_FINDING = [*_POOL, "code", "severity", "caused_by"]
_UP = ("ok", "partial", "recorded")


@dataclass(frozen=True, slots=True)
class Vitals:
    """One reading, for the probes and /metrics. A request's scope holds, under "vitals", a function that takes one."""

    ready: bool
    loops_down: frozenset[str]
    """The background loops that have died and wait for their restart."""
    restarts: int
    open_sockets: int
    rendered_views: int
    running_forecasts: int
    database: Health | None
    """None when a recording is served, as nothing is recorded then."""
    is_recorder: bool
    """Whether this replica is the one that records."""


def text(
    fleet: Fleet, vitals: Vitals, diagnoses: Diagnoses, attainments: Iterable[tuple[Assessment, Attainment]]
) -> bytes:
    """The body of /metrics, in Prometheus's text format."""

    pools = [pool for _, pool in sorted(fleet.pools.items())]

    class Families:
        def collect(self) -> Iterator[Metric]:
            of_pools = (*_pools(pools), *_states(pools), _causes(pools), _words(pools, diagnoses))
            yield from map(_without_empty_labels, (*of_pools, *_budgets(attainments), *_own_health(fleet, vitals)))

    registry = CollectorRegistry()
    registry.register(Families())
    ProcessCollector(registry=registry)
    return generate_latest(registry)


def _labels(pool: Assessment) -> list[str]:
    """The values of _POOL. Alerts can be routed by the owner."""
    facts = pool.facts
    return [facts.cluster, facts.namespace, facts.name, names.owner_of(facts)]


def _without_empty_labels(family: Metric) -> Metric:
    for sample in family.samples:
        for name in ("cluster", "owner"):
            if sample.labels.get(name) == "":
                del sample.labels[name]
    return family


def _pools(pools: list[Assessment]) -> Iterator[Metric]:
    saturation = GaugeMetricFamily("poolwatch_pool_saturation", "The gating stage's current saturation.", labels=_POOL)
    ceiling = GaugeMetricFamily("poolwatch_band_ceiling", "Where the band stops being fully open.", labels=_BAND)
    gated = GaugeMetricFamily("poolwatch_band_gated", "1 if the band is gated.", labels=_BAND)
    opened = GaugeMetricFamily("poolwatch_band_open_fraction", "The share of cycles on which it is open.", labels=_BAND)
    room = GaugeMetricFamily("poolwatch_band_room", "Saturation left before the band is held.", labels=_BAND)
    findings = GaugeMetricFamily("poolwatch_finding", "1 for each active finding.", labels=_FINDING)
    for pool in pools:
        pool_labels = _labels(pool)
        if pool.status.fresh:
            _add_if_known(saturation, pool_labels, pool.status.saturation)
        for band in pool.status.bands:
            gate = band.gate
            band_labels = [*pool_labels, str(gate.priority)]
            _add_if_known(ceiling, band_labels, gate.ceiling)
            _add_if_known(opened, band_labels, gate.open_fraction)
            _add_if_known(room, band_labels, gate.room)
            if gate.state != "unknown":
                gated.add_metric(band_labels, float(gate.state == "gated"))
        for finding in pool.findings:
            findings.add_metric([*pool_labels, finding.code, finding.severity, finding.caused_by or ""], 1)
    yield from (saturation, ceiling, gated, opened, room, findings)


def _states(pools: list[Assessment]) -> Iterator[Metric]:
    """States, and last known findings. These stay in `poolwatch_finding` unchanged, so that their alerts go on."""
    states = GaugeMetricFamily("poolwatch_pool_state", "1 for the pool's state.", labels=[*_POOL, "state"])
    last_known = GaugeMetricFamily(
        "poolwatch_finding_last_known_timestamp_seconds",
        "When a finding that cannot be checked now was last seen to hold.",
        labels=[*_POOL, "code"],
    )
    for pool in pools:
        current = pool.state
        for state in STATES:
            states.add_metric([*_labels(pool), state], float(state == current))
        for code, seen_at in pool.last_known.items():
            last_known.add_metric([*_labels(pool), code], seen_at)
    yield from (states, last_known)


def _causes(pools: list[Assessment]) -> Metric:
    """Why pools got worse. The summary is left out, as its figures would make a new series at every scrape."""
    causes = GaugeMetricFamily(
        "poolwatch_pool_why",
        "The rank of each reason why the pool got worse.",
        labels=[*_POOL, "kind", "subject", "title"],
    )
    for pool in pools:
        for rank, cause in enumerate(pool.why.causes, start=1):
            causes.add_metric([*_labels(pool), cause.kind, cause.subject or "", headline.title(cause)], rank)
    return causes


def _words(pools: list[Assessment], diagnoses: Diagnoses) -> Metric:
    """The words that an alert looks up for its annotations. As its labels, they would restart it at each change."""
    written = GaugeMetricFamily(
        "poolwatch_finding_words_timestamp_seconds",
        "When the impact, summary and first step of a finding that can alert were written.",
        labels=[*_POOL, "code", "impact", "summary", "when", "next_step"],
    )
    for pool in pools:
        for finding in pool.findings:
            if finding.severity != "info" and finding.caused_by is None:
                held = diagnoses.words_for(pool, finding)
                texts = held.impact, held.summary, held.heading, held.step
                written.add_metric([*_labels(pool), finding.code, *texts], held.written_at)
    return written


def _budgets(attainments: Iterable[tuple[Assessment, Attainment]]) -> Iterator[Metric]:
    labels = [*_BAND, "measure"]
    spent = GaugeMetricFamily("poolwatch_goal_spent_per_second", "Error budget that a goal is spending.", labels=labels)
    allowed = GaugeMetricFamily("poolwatch_goal_allowed_per_second", "What it may spend.", labels=labels)
    for pool, each in attainments:
        goal = [*_labels(pool), str(each.goal.priority), each.goal.measure]
        # Only what surely missed, so that a limit inside a histogram's bucket raises no false alarm.
        spent.add_metric(goal, each.spent.low / budgets.SECONDS)
        allowed.add_metric(goal, each.allowed / budgets.SECONDS)
    yield from (spent, allowed)


def _add_if_known(family: GaugeMetricFamily, labels: list[str], value: float | None) -> None:
    if value is not None:
        family.add_metric(labels, value)


def _own_health(fleet: Fleet, vitals: Vitals) -> Iterator[Metric]:
    pools = GaugeMetricFamily("poolwatch_pools", "Pools that the caller may see.", labels=["cluster"])
    up = GaugeMetricFamily("poolwatch_source_up", "1 if the source answers.", labels=["cluster", "source"])
    unread = fleet.unread
    for name, snapshot in fleet.clusters.items():
        if snapshot.pools or name not in unread:
            pools.add_metric([name], len(snapshot.pools))
        up.add_metric([name, "kubernetes"], snapshot.sources.kubernetes.state in _UP)
        up.add_metric([name, "prometheus"], snapshot.sources.prometheus.state in _UP)
    if vitals.database:
        up.add_metric(["", "database"], vitals.database.state in _UP)
        yield GaugeMetricFamily("poolwatch_recorder", "1 on the replica that records.", vitals.is_recorder)
    yield from (pools, up)
    yield GaugeMetricFamily("poolwatch_open_sockets", "Open websockets.", vitals.open_sockets)
    yield GaugeMetricFamily("poolwatch_rendered_views", "Distinct views being pushed.", vitals.rendered_views)
    yield GaugeMetricFamily("poolwatch_running_forecasts", "Forecasts in progress.", vitals.running_forecasts)
    yield CounterMetricFamily("poolwatch_task_restarts", "Background tasks that died.", vitals.restarts)
