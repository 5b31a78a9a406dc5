"""The load of each model server, with outliers marked."""

from dataclasses import dataclass
from statistics import median

from flowcontrol.prometheus.window import EMPTY, Window
from flowcontrol.readings import targets
from pools.facts import ModelPod, PoolFacts

_FRESH_SECONDS = 90
# A figure stands out if it is twice, or half, its peers' median, and differs by at least this much.
_LEAST_DIFFERENCE = {"running": 4, "waiting": 4, "kv": 0.3}


@dataclass(frozen=True, slots=True)
class PodLoad:
    pod: ModelPod
    figures: dict[str, float]
    """Those of running, waiting and kv that are known."""
    outliers: dict[str, str]
    from_engine: bool


def loads(facts: PoolFacts, window: Window, at: float) -> list[PodLoad]:
    """Outliers and pods that are not Ready come first."""
    seen_by_epp: dict[str, float] = {}
    for epp in targets.tie(facts, window, at, standing_in=True).serving[:1]:
        # The EPP goes on reporting the last queue of a pod that it cannot reach.
        pool = epp.current("pool", at)
        if pool.value("ready") == pool.value("known"):
            for labels, waiting in epp.current("endpoints", at).row("endpoint_queue").items():
                name = "".join(labels).rpartition("-rank-")[0] or "".join(labels)
                seen_by_epp[name] = seen_by_epp.get(name, 0) + waiting
    rows = []
    for pod in facts.pods or ():
        table = window.namespaces.get(facts.namespace, {}).get(pod.name, {}).get("engine", EMPTY)
        current = bool(table.times) and at - table.times[-1] <= _FRESH_SECONDS
        figures = {name: value for name in _LEAST_DIFFERENCE if current and (value := table.value(name)) is not None}
        fallback = {"waiting": seen_by_epp[pod.name]} if pod.name in seen_by_epp else {}
        rows.append(PodLoad(pod, figures or fallback, {}, bool(figures)))
    for role in {row.pod.role for row in rows}:
        for name, least in _LEAST_DIFFERENCE.items():
            peers = [row for row in rows if row.pod.role == role and row.pod.ready and name in row.figures]
            usual = median(row.figures[name] for row in peers) if len(peers) > 2 else None
            for row in peers:
                value = row.figures[name]
                if usual is not None and abs(value - usual) >= least and max(value, usual) >= 2 * min(value, usual):
                    row.outliers[name] = "high" if value > usual else "low"
    return sorted(rows, key=lambda row: (row.pod.ready, not row.outliers, row.pod.role, row.pod.name))
