"""The PromQL behind a finding, for its reader to run."""

import functools

from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.findings import Finding
from flowcontrol.measures.servers import Members
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.promql import QueryBuilder

# Enough for a few signals of each pool of a large fleet. Every render asks for the same ones again.
_CACHED_QUERIES = 4096


def of_finding(finding: Finding, pool: Assessment, builder: QueryBuilder) -> dict[str, str]:
    """A query for each signal that the finding rests on, by the signal's name, narrowed to this pool's pods."""
    replicas = pool.status.replicas or pool.facts.replicas
    pods = tuple(replica.name for replica in replicas)
    servers = tuple(sorted(Members(pool.facts.pods or ()).name_starts))
    return {signal: _promql(signal, builder, pool.facts.namespace, pods, servers) for signal in finding.signals}


@functools.lru_cache(maxsize=_CACHED_QUERIES)
def _promql(
    signal: Signal, builder: QueryBuilder, namespace: str, pods: tuple[str, ...], servers: tuple[str, ...]
) -> str:
    narrowed = builder.within([namespace])
    if signal.table is TableName.SERVERS:
        narrowed = narrowed.of_pods_starting(servers) if servers else narrowed
    elif pods:
        narrowed = narrowed.of_pods(pods)
    return signals.promql(signal, narrowed)
