"""The pool page's fragments."""

import json
from dataclasses import dataclass, replace

from django.template.loader import render_to_string

from dashboard.access import redaction
from dashboard.access.reader import Reader
from dashboard.access.rights import WHOLE_CLUSTER
from dashboard.display import headline, names, queries
from dashboard.live.feed import ByIdentity
from dashboard.pool import ladder, why
from dashboard.snapshot import Fleet
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.findings import Finding
from flowcontrol.diagnosis.status import ReplicaStatus, Status
from flowcontrol.epp.config.model import Config
from flowcontrol.epp.setup import resolve
from flowcontrol.epp.setup.resolve import Setup
from flowcontrol.history import changes
from flowcontrol.prometheus.promql import QueryBuilder
from pools.facts import PoolKey, Replica

# Each is the id of an element of the page, and the name of the template that fills it.
_FRAGMENTS = ("headline", "brief", "ladder", "setup", "topology")


@dataclass(frozen=True, slots=True)
class FindingRow:
    finding: Finding
    queries: dict[str, str]
    known_at: float | None
    """When it was last seen to hold; None if it is current."""
    leads: bool
    """It heads the page, so its step is in sight."""
    affected: list[str]
    """The names of the bands and objectives that it harms."""


@dataclass(frozen=True, slots=True)
class ReplicaRow:
    """An EPP replica as Kubernetes and Prometheus know it. One of the two may not know it at all."""

    pod: Replica | None
    measured: ReplicaStatus | None

    @property
    def readiness(self) -> str:
        if self.pod is None:
            return "not among the pool's pods"
        if self.pod.terminating:
            return "terminating"
        return "Ready" if self.pod.ready else f"not Ready {self.pod.trouble}"


@dataclass(frozen=True, slots=True)
class PoolView:
    """One pool's page as a viewer may see it. Viewers with equal views share a render."""

    pool: PoolKey
    builder: QueryBuilder
    readable: frozenset[str] | None
    """The ConfigMaps whose text the viewer was found to have a right to; None for all."""
    sees_cluster: bool = True
    """Whether they may read the pools of every namespace."""

    @classmethod
    def for_reader(cls, reader: Reader, key: PoolKey, pool: Assessment | None) -> "PoolView":
        if not reader.user:
            return cls(key, reader.builder, readable=None)
        readable = [pool.status.setup.source.configmap] if pool and reader.reads_config(pool.facts) else []
        return cls(key, reader.builder, frozenset(readable), reader.reads_namespace(WHOLE_CLUSTER))

    def inputs(self, fleet: Fleet) -> object:
        """What the render depends on."""
        snapshot = fleet.clusters[self.pool.cluster]
        return ByIdentity(snapshot.pools.get(self.pool)), snapshot.sources, snapshot.ready

    def render(self, fleet: Fleet) -> dict[str, str]:
        """HTML by the id of the element that holds it."""
        snapshot = fleet.clusters[self.pool.cluster]
        if not self.sees_cluster:
            sources = redaction.of_sources(snapshot.sources, sees_pools=self.pool in snapshot.pools)
            snapshot = replace(snapshot, sources=sources)
        context: dict[str, object] = {"snapshot": snapshot, "fleet": Fleet.from_snapshots([snapshot])}
        fragments: dict[str, str] = {"sources": render_to_string("parts/sources.html", context)}
        pool = snapshot.pools.get(self.pool)
        if pool is None:
            fragments |= dict.fromkeys(_FRAGMENTS, "")
            is_unread = snapshot.is_unread(self.pool.namespace)
            fragments["headline"] = render_to_string("pool/absent.html", {"is_unread": is_unread})
            fragments["brief"] = fragments["headline"]
            return fragments
        context |= self._state_context(pool)
        context |= why.context(pool)
        context |= ladder.context(pool.status)
        context |= self._setup_context(pool.status)
        for name in _FRAGMENTS:
            fragments[name] = render_to_string(f"pool/{name}.html", context)
        return fragments

    def _finding_rows(self, pool: Assessment, leading: Finding | None) -> list[FindingRow]:
        """A row for each finding. The leading one comes first, and then its consequences."""
        code = leading.code if leading else ""
        ordered = sorted(pool.findings, key=lambda finding: (finding is not leading, finding.caused_by != code))
        return [
            FindingRow(
                finding=finding,
                queries=queries.of_finding(finding, pool, self.builder),
                known_at=pool.last_known.get(finding.code),
                leads=finding is leading,
                affected=_affected(finding, pool.status),
            )
            for finding in ordered
        ]

    def _state_context(self, pool: Assessment) -> dict[str, object]:
        leading = headline.leading(pool)
        sentence = names.by_name(headline.sentence(pool), pool.status.setup)
        return {
            "pool": pool,
            "facts": pool.facts,
            "impact": headline.impact_of(pool),
            "status": pool.status,
            "state": pool.state,
            "unknowns": pool.unknowns,
            "sentence": sentence,
            "brief": headline.in_full(pool, sentence),
            "trouble": leading,
            "findings": self._finding_rows(pool, leading),
            "replicas": _replica_rows(pool.status),
        }

    def _setup_context(self, status: Status) -> dict[str, object]:
        setup = status.setup
        config = setup.valid_config
        text_readable = self.readable is None or setup.source.configmap in self.readable
        return {
            "setup": setup,
            "config": config,
            "parameters": _policy_parameters(config),
            "global_limits": config.global_limits(setup.build) if config else None,
            "slots": setup.detector.slots(status.endpoints) if setup.detector else None,
            "text_readable": text_readable,
            "pending": resolve.after_restart(setup),
            "pending_diff": _pending_diff(setup) if text_readable else "",
        }


def _affected(finding: Finding, status: Status) -> list[str]:
    bands = {band.priority: band for band in status.setup.bands}
    names: list[str] = []
    for priority in finding.bands:
        objectives = bands[priority].objectives if priority in bands else ()
        names += objectives or [f"priority {priority}"]
    return list(dict.fromkeys([*names, *finding.objectives]))


def _replica_rows(status: Status) -> list[ReplicaRow]:
    """A row for each of the pool's EPP pods, and then for any EPP that only Prometheus knows."""
    unmatched = {replica.name: replica for replica in status.replicas}
    rows = [ReplicaRow(pod, unmatched.pop(pod.name, None)) for pod in status.facts.replicas]
    return rows + [ReplicaRow(None, measured) for measured in unmatched.values()]


def _policy_parameters(config: Config | None) -> str:
    """The parameters as they were written, on one line, such as "shape: linear, minCeiling: 0.5"."""
    if config is None or config.policy_plugin is None:
        return ""
    as_json = json.dumps(config.policy_plugin.written)
    return as_json.removeprefix("{").removesuffix("}").replace('"', "")


def _pending_diff(setup: Setup) -> str:
    if setup.pending_text is None:
        return ""
    return changes.diff(setup.text or "", setup.pending_text, ("running", "pending"))
