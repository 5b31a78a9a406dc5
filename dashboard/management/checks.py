"""Runs the checks of `poolwatch doctor` in order, from the kubeconfig to each pool's series."""

from collections.abc import Iterator

from dashboard.management import page_reads
from dashboard.options import ClusterOptions
from dashboard.snapshot import Snapshot
from dashboard.sources.cluster import ClusterSource
from flowcontrol import words
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.findings import Effect, Finding
from flowcontrol.prometheus import doctor as prometheus_doctor
from pools import doctor as kubernetes_doctor
from pools.client import KubernetesError
from pools.doctor import Check
from pools.reviews import Action

_REVIEW_TOKENS = Action("create", "authentication.k8s.io", "tokenreviews")
_REVIEW_ACCESS = Action("create", "authorization.k8s.io", "subjectaccessreviews")
_RIGHTS_BY_AUTH_MODE = {"token": (_REVIEW_TOKENS, _REVIEW_ACCESS), "proxy": (_REVIEW_ACCESS,)}


def examine(source: ClusterSource, options: ClusterOptions, auth: str) -> Iterator[Check]:
    """The verdicts on one cluster, each as soon as it is known, because a link that hangs can take many seconds."""
    try:
        yield from _kubernetes(source, options, auth)
    except KubernetesError as error:
        yield kubernetes_doctor.failure(error)
    snapshot = source.snapshot_now()
    yield from _prometheus(source, snapshot, options)
    prometheus_is_down = snapshot.sources.prometheus.state == "down"
    for key in sorted(snapshot.pools):
        yield from _check_pool(snapshot.pools[key], prometheus_is_down=prometheus_is_down)


def _kubernetes(source: ClusterSource, options: ClusterOptions, auth: str) -> Iterator[Check]:
    cluster = source.cluster
    yield kubernetes_doctor.api_server(cluster.client)
    source.read_once()
    yield from kubernetes_doctor.crds(cluster.store, len(source.facts))
    also_needed = [*_RIGHTS_BY_AUTH_MODE.get(auth, ()), *prometheus_doctor.rights_needed(options)]
    yield from kubernetes_doctor.rights(cluster.client, cluster.store, also_needed)
    yield from kubernetes_doctor.namespaces(options.namespace, source.facts)


def _prometheus(source: ClusterSource, snapshot: Snapshot, options: ClusterOptions) -> Iterator[Check]:
    sources = snapshot.sources
    if source.prometheus is None:
        yield prometheus_doctor.not_given(sources.suggestions)
        return
    health = prometheus_doctor.polled(source.prometheus) if sources.prometheus.state == "ok" else sources.prometheus
    yield prometheus_doctor.answers(health, sources.clock_skew, options)
    if health.state == "ok":
        yield from page_reads.check(source, snapshot)
    if others := words.listing(sources.shares_series_with):
        mend = 'Give each cluster a prometheus_selector of its own, such as cluster="NAME".'
        yield Check("fail", "Prometheus", f"its series cannot be told from those of {others}", mend)
    if sources.prometheus.state != "down":
        yield from prometheus_doctor.labels(source.prometheus, [pool.facts for pool in snapshot.pools.values()])


def _check_pool(assessment: Assessment, *, prometheus_is_down: bool) -> list[Check]:
    name = str(assessment.facts.key)
    blinding = [finding for finding in assessment.findings if _blinds_poolwatch(finding, prometheus_is_down)]
    if blinding:
        return [Check("fail", name, finding.summary, finding.step) for finding in blinding if not finding.caused_by]
    status = assessment.status
    if status.setup.config is None:
        return [Check("note", name, status.setup.unknown_because, f"Supply it with --pool-config {name}=FILE.")]
    if not status.replicas:
        return [Check("note", name, "config read; series not checked")]
    return [Check("ok", name, f"config read; series found for {words.count(len(status.replicas), 'EPP replica')}")]


def _blinds_poolwatch(finding: Finding, prometheus_is_down: bool) -> bool:
    """Whether the finding keeps Poolwatch from judging the pool, as opposed to being a judgement."""
    if Effect.NO_METRICS in finding.effects:
        # An outage is reported once, and not again for each pool.
        return not prometheus_is_down
    return Effect.NO_PICKER in finding.effects or Effect.NO_CEILINGS in finding.effects
