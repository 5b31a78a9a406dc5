"""The `sources` of the API's document: how each cluster can be read, and the same summed up."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from dashboard.snapshot import Fleet, Snapshot, Sources
from pools.health import Health

Json = dict[str, Any]


def of_fleet(fleet: Fleet) -> Json:
    clusters = {name: _of_cluster(fleet.clusters[name]) for name in fleet.names}
    whole = _of_several(fleet) if len(clusters) > 1 else fleet.snapshots[0].sources
    return _health_of(whole) | {"database": asdict(fleet.database) if fleet.database else None, "clusters": clusters}


def _health_of(sources: Sources) -> Json:
    return {
        "kubernetes": asdict(sources.kubernetes) | {"pool_api": sources.pool_api},
        "prometheus": asdict(sources.prometheus) | {"clock_skew_seconds": sources.clock_skew},
    }


def _of_cluster(snapshot: Snapshot) -> Json:
    return _health_of(snapshot.sources) | {
        "ready": snapshot.ready,
        "withheld": snapshot.sources.withheld or None,
        "shares_series_with": list(snapshot.sources.shares_series_with),
    }


def _of_several(fleet: Fleet) -> Sources:
    every = {name: snapshot.sources for name, snapshot in fleet.clusters.items()}
    kubernetes = {
        name: Health("partial", each.withheld) if each.withheld and each.kubernetes.state == "ok" else each.kubernetes
        for name, each in every.items()
    }
    pool_apis = {each.pool_api for each in every.values()}
    pool_api = next(state for state in ("forbidden", "ok", "absent") if state in pool_apis)
    prometheus = _summed_up({name: each.prometheus for name, each in every.items()})
    skew = max((each.clock_skew for each in every.values()), key=abs)
    return Sources(_summed_up(kubernetes), prometheus, pool_api, clock_skew=skew)


def _summed_up(healths: Mapping[str, Health]) -> Health:
    """One health for all: partial unless they are alike, so that a program that knows no clusters is not misled."""
    states = {health.state for health in healths.values()}
    ailing = {name: health for name, health in healths.items() if health.state != "ok" or health.detail}
    detail = "; ".join(f"{name}: {health.detail or health.state}" for name, health in ailing.items())
    since = min((health.since for health in ailing.values() if health.since), default=None)
    return Health(states.pop() if len(states) == 1 else "partial", detail, since)
