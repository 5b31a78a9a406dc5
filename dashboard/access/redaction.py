"""Cuts configs and the health of sources down, for a viewer who may not read the whole."""

from dataclasses import replace

from dashboard.snapshot import Sources
from flowcontrol.epp.config.redaction import flow_control_only
from flowcontrol.history.timeline import Timeline
from pools.facts import PoolFacts, Replica
from pools.health import Health

_HIDDEN_DETAIL = "the details are only for those who see a pool of this cluster"


def of_sources(sources: Sources, *, sees_pools: bool) -> Sources:
    """Sources for a viewer of less than the cluster. One who sees no pool learns only why some may be missing."""
    if sees_pools:
        return replace(sources, suggestions=())
    return Sources(
        kubernetes=_state_only(sources.kubernetes),
        prometheus=_state_only(sources.prometheus),
        pool_api=sources.pool_api,
        database=sources.database,
        refused_namespaces=sources.refused_namespaces,
        withheld=sources.withheld,
    )


def _state_only(health: Health) -> Health:
    return Health(health.state, _HIDDEN_DETAIL if health.detail and health.state != "ok" else "")


def of_text(text: str | None) -> str | None:
    """A config's flow-control settings."""
    return flow_control_only(text) if text else text


def of_timeline(timeline: Timeline) -> Timeline:
    return timeline.with_each(_of_facts)


def _of_facts(facts: PoolFacts) -> PoolFacts:
    replicas = tuple(_of_replica(replica) for replica in facts.replicas)
    return replace(facts, replicas=replicas, supplied_config=of_text(facts.supplied_config))


def _of_replica(replica: Replica) -> Replica:
    config = replace(replica.config, text=of_text(replica.config.text))
    return replace(replica, config=config, loaded_text=of_text(replica.loaded_text))
