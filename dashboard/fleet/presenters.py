"""The fleet page's fragments."""

import functools
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from urllib.parse import urlencode

from django.template.loader import render_to_string

from dashboard import times
from dashboard.access.reader import restrict
from dashboard.access.rights import Visibility
from dashboard.display import addresses, drawing, imports, names
from dashboard.fleet import ordering
from dashboard.fleet.ordering import Column
from dashboard.fleet.wording import Wording
from dashboard.live.feed import ByIdentity, once_for_each
from dashboard.snapshot import Fleet
from flowcontrol.diagnosis.assess import STATES, Assessment

PAGE_SIZE = 50
# Far more than anyone types. It bounds the work that one URL can ask for.
_LONGEST_PARAMETER = 200
# The rows of a few pages that are open at once.
_CACHED_ROWS = 4 * PAGE_SIZE


@dataclass(frozen=True, slots=True)
class FleetView:
    """One page of the fleet as a viewer may see it. Viewers with equal views share a render."""

    search: str
    namespace: str
    """Empty for all namespaces."""
    page: int
    visibilities: tuple[tuple[str, Visibility], ...]
    """For each cluster that the viewer has been let into."""
    cluster: str = ""
    """Empty for all of those."""
    sort: str = ordering.HARM
    is_compact: bool = False

    @property
    def pool(self) -> None:
        """The fleet watches no pool in particular."""
        return None

    @classmethod
    def from_query(cls, query: Mapping[str, object], visibilities: Mapping[str, Visibility]) -> "FleetView":
        page = _parameter(query, "page")
        cluster = _parameter(query, "cluster")
        return cls(
            search=_parameter(query, "q"),
            namespace=_parameter(query, "namespace"),
            page=max(1, int(page)) if page.isdecimal() else 1,
            visibilities=tuple(visibilities.items()),
            cluster=cluster if cluster in visibilities else "",
            sort=ordering.understood(_parameter(query, "sort")),
            is_compact=_parameter(query, "view") == "compact",
        )

    def query(self, at: float | None) -> str:
        """The query string that leads to this view, without the parameters that have their defaults."""
        parameters = {
            "q": self.search,
            "cluster": self.cluster,
            "namespace": self.namespace,
            "sort": "" if self.sort == ordering.HARM else self.sort,
            "view": "compact" if self.is_compact else "",
            "page": self.page if self.page > 1 else "",
            "at": times.iso(at) if at else "",
        }
        return urlencode({name: value for name, value in parameters.items() if value})

    def inputs(self, fleet: Fleet) -> object:
        """What the render depends on."""
        return ByIdentity(fleet)

    def render(self, fleet: Fleet) -> dict[str, str]:
        """HTML by the id of the element that holds it."""
        every = Fleet.from_snapshots(
            restrict(fleet.clusters[name], visibility) for name, visibility in self.visibilities
        )
        visible = Fleet.from_snapshots([every.clusters[self.cluster]]) if self.cluster else every
        matching = ordering.ordered(filter(self.matches, visible.pools.values()), self.sort)
        context = {
            "fleet": visible,
            "imports": list(filter(self._matches_import, imports.imported_pools(visible, every))),
            "namespaces": self._namespaces(every),
            "chosen": self.namespace,
            "total": len(matching),
            "states": _count_states(matching),
            "headings": self._headings(visible),
            "is_compact": self.is_compact,
            "other_view": replace(self, is_compact=not self.is_compact).query(visible.at),
            **self._page_context(matching, visible.at),
        }
        return {
            "sources": render_to_string("parts/sources.html", context),
            "namespaces": render_to_string("fleet/namespaces.html", context),
            "pools": render_to_string("fleet/pools.html", context),
        }

    def _headings(self, fleet: Fleet) -> list[tuple[Column, str, str]]:
        """Each column, the query that its heading leads to, and the direction that it is sorted in, if it is."""
        directions = {self.sort.removeprefix("-"): "descending" if self.sort.startswith("-") else "ascending"}
        headings = []
        for name, column in ordering.COLUMNS.items():
            if name == ordering.CLUSTER and not fleet.names:
                continue
            sorted_by_it = replace(self, page=1, sort=ordering.after_click(name, self.sort))
            headings.append((column, sorted_by_it.query(fleet.at), directions.get(name, "")))
        return headings

    def matches(self, pool: Assessment) -> bool:
        if self.namespace and pool.facts.namespace != self.namespace:
            return False
        if not self.search:
            return True
        text = _searchable(pool)
        return all(term in text for term in self.search.lower().split())

    def _matches_import(self, imported: imports.Imported) -> bool:
        is_found = all(term in str(imported.key).lower() for term in self.search.lower().split())
        return is_found and self.namespace in ("", imported.key.namespace)

    def _namespaces(self, fleet: Fleet) -> list[str]:
        namespaces = {key.namespace for key in fleet.pools}
        # The chosen one stays on offer when its last pool goes.
        if self.namespace:
            namespaces.add(self.namespace)
        return sorted(namespaces)

    def _page_context(self, pools: list[Assessment], at: float | None) -> dict[str, object]:
        pages = max(1, math.ceil(len(pools) / PAGE_SIZE))
        page = min(self.page, pages)
        first = (page - 1) * PAGE_SIZE
        return {
            "rows": [_row(ByIdentity(pool), at) for pool in pools[first : first + PAGE_SIZE]],
            "page": page,
            "pages": pages,
            "previous": replace(self, page=page - 1).query(at),
            "next": replace(self, page=page + 1).query(at),
        }


def _parameter(query: Mapping[str, object], name: str) -> str:
    return str(query.get(name, ""))[:_LONGEST_PARAMETER].strip()


def _count_states(pools: list[Assessment]) -> dict[str, int]:
    counts = Counter(pool.state for pool in pools)
    return {state: counts[state] for state in STATES if counts[state]}


@once_for_each
def _searchable(pool: Assessment) -> str:
    parts = [str(pool.facts.key), str(Wording.from_pool(pool)), names.owner_of(pool.facts)]
    parts += [objective.name for objective in pool.status.setup.binding.bound]
    return " ".join(parts).lower()


@functools.lru_cache(maxsize=_CACHED_ROWS)
def _row(wrapped: ByIdentity[Assessment], at: float | None) -> str:
    """A pool's row. Most are unchanged from one snapshot to the next, and are rendered once."""
    pool = wrapped.held
    status = pool.status
    gates = [band.gate for band in status.bands]
    context = {
        "key": pool.facts.key,
        "url": addresses.pool_url(pool.facts.key, at),
        "status": status,
        "owner": names.owner_of(pool.facts),
        "words": Wording.from_pool(pool),
        "known_at": pool.state_known_at,
        "spark": drawing.sparkline(status.spark),
        "ladder": drawing.small_ladder(gates, status.saturation, status.fresh, status.idle_priorities) if gates else "",
    }
    return render_to_string("fleet/row.html", context)
