"""The PromQL behind a finding, for its reader to run."""

import functools

from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.findings import Finding
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.promql import QueryBuilder

# Enough for a few signals of each pool of a large fleet. Every render asks for the same ones again.
_CACHED_QUERIES = 4096


def of_finding(finding: Finding, pool: Assessment, builder: QueryBuilder) -> dict[str, str]:
    """A query for each signal that the finding rests on, by the signal's name, narrowed to this pool's EPP."""
    replicas = pool.status.replicas or pool.facts.replicas
    pods = tuple(replica.name for replica in replicas)
    return {signal: _promql(signal, builder, pool.facts.namespace, pods) for signal in finding.signals}


@functools.lru_cache(maxsize=_CACHED_QUERIES)
def _promql(signal: str, builder: QueryBuilder, namespace: str, pods: tuple[str, ...]) -> str:
    narrowed = builder.within([namespace])
    if pods:
        narrowed = narrowed.of_pods(pods)
    return signals.promql(signal, narrowed)
