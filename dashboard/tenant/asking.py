"""What the pages and the API ask about tenants, and their answers for one viewer."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TypeVar

from dashboard.access.reader import Reader
from dashboard.access.viewer import Viewer
from dashboard.snapshot import Fleet, Snapshot
from flowcontrol import tenant_ids, words
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.prometheus.window import GRID_SECONDS
from flowcontrol.tenants import report
from flowcontrol.tenants.ordering import Order
from flowcontrol.tenants.report import PAGE_SIZE, Report, Selection
from flowcontrol.tenants.search import find
from pools.errors import BadInput, Unavailable
from pools.facts import PoolKey

Value = TypeVar("Value")

MOST_FOUND = 50
# Far more than anyone types. It bounds the work that one URL can ask for.
_LONGEST_SEARCH = 200
# As many tenants as a router tells apart.
_LARGEST_PAGE = 1000
_MOST_DIGITS = 6


@dataclass(frozen=True, slots=True)
class Hit:
    tenant: str
    pools: list[Assessment]

    @property
    def pool_names(self) -> str:
        return str(self.pools[0].facts.key) if len(self.pools) == 1 else words.count(len(self.pools), "pool")


@dataclass(frozen=True, slots=True)
class Found:
    """The first hits of a search."""

    hits: list[Hit]
    has_more: bool
    unseen: list[PoolKey]
    """Pools with no current series, in which nothing could be found."""
    unseen_clusters: list[str]
    """Those that could not be searched at all."""


@dataclass(frozen=True, slots=True)
class Tenant:
    """One tenant across the pools that a viewer may see."""

    id: str
    reports: list[Report]
    unseen: list[PoolKey]
    unseen_clusters: list[str]


def moment(reader: Reader, at: float | None) -> float:
    """The time to read. The present is rounded up to the grid, so that viewers share a query with the last scrape."""
    return at or math.ceil(reader.now() / GRID_SECONDS) * GRID_SECONDS


def search_text(query: Mapping[str, object], name: str = "q") -> str:
    return str(query.get(name, "")).strip()[:_LONGEST_SEARCH]


def tenant_id(query: Mapping[str, object]) -> str:
    """The ID that the query names. It is taken as it is, since spaces and case tell IDs apart."""
    if "id" not in query:
        raise BadInput("Name the tenant with ?id=FAIRNESS_ID")
    return tenant_ids.identity(str(query["id"]))


def selection(query: Mapping[str, object]) -> Selection:
    size = _positive(query, "limit", PAGE_SIZE)
    if size > _LARGEST_PAGE:
        raise BadInput(f"A page holds at most {_LARGEST_PAGE:,} tenants; ask for further ones with ?page=")
    order = Order.parse(str(query.get("sort", "")))
    return Selection(order, search_text(query, "tenant"), _positive(query, "page", 1), size)


def _positive(query: Mapping[str, object], name: str, default: int) -> int:
    text = str(query.get(name) or default)
    if not text.isdecimal() or len(text) > _MOST_DIGITS or not int(text):
        raise BadInput(f"?{name}= takes a whole number from 1 up")
    return int(text)


def search(viewer: Viewer, fleet: Fleet, text: str) -> Found:
    """The tenants that match the text, closest first. Raises Unavailable if they cannot be looked for."""
    if not text:
        return Found([], has_more=False, unseen=[], unseen_clusters=[])
    found, failed = _in_each(viewer, fleet, lambda reader, snapshot: _find(reader, snapshot, text, exact=False))
    pools: dict[str, list[Assessment]] = defaultdict(list)
    for of_cluster in found:
        for name, own in of_cluster.items():
            pools[name] += own

    def closest_first(tenant: str) -> tuple[bool, bool, str, str]:
        name = tenant_ids.name(tenant).lower()
        return name != text.lower(), not name.startswith(text.lower()), name, tenant

    hits = [Hit(tenant, pools[tenant]) for tenant in sorted(pools, key=closest_first)[:MOST_FOUND]]
    return Found(hits, has_more=len(pools) >= MOST_FOUND, unseen=_unseen(fleet), unseen_clusters=failed)


def tenant(viewer: Viewer, fleet: Fleet, fairness_id: str) -> Tenant:
    """A tenant in each pool that has it. Raises Unavailable if it cannot be looked for."""

    def read(reader: Reader, snapshot: Snapshot) -> list[Report]:
        pools = _find(reader, snapshot, fairness_id, exact=True).get(fairness_id, [])
        return report.of_tenant(reader.read, pools, moment(reader, snapshot.at), fairness_id)

    found, failed = _in_each(viewer, fleet, read)
    reports = sorted(chain.from_iterable(found), key=report.worst_off_first)
    listed = {each.pool.facts.key for each in reports}
    return Tenant(fairness_id, reports, [key for key in _unseen(fleet) if key not in listed], failed)


def not_covered(pools: Sequence[PoolKey], clusters: Sequence[str]) -> str:
    return words.listing([*(f"cluster {name}" for name in clusters), *pools])


def _in_each(viewer: Viewer, fleet: Fleet, read: Callable[[Reader, Snapshot], Value]) -> tuple[list[Value], list[str]]:
    """The answers, and the clusters that gave none. Raises Unavailable if none did."""
    answers, failures = viewer.each(lambda reader: read(reader, fleet.clusters[reader.cluster]))
    if not answers:
        raise Unavailable("; ".join(f"{name}: {why}" for name, why in failures.items()))
    return list(answers.values()), sorted(failures)


def _find(reader: Reader, snapshot: Snapshot, text: str, *, exact: bool) -> dict[str, list[Assessment]]:
    if snapshot.cluster_unread and not snapshot.pools:
        raise Unavailable("tenants are not known: the pools have not been read from Kubernetes")
    # Someone who sees nothing must not be able to make Prometheus work.
    if not snapshot.pools:
        return {}
    try:
        return find(reader.read, text, snapshot.pools.values(), moment(reader, snapshot.at), exact=exact)
    except Unavailable as error:
        raise Unavailable(f"tenants are not known: {error}") from error


def _unseen(fleet: Fleet) -> list[PoolKey]:
    return sorted(key for key, pool in fleet.pools.items() if not pool.status.last_minute.seconds)
