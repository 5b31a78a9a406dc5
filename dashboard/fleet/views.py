"""The fleet page and its websocket, which pushes the same fragments."""

from dataclasses import replace

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from dashboard.access import scopes, service
from dashboard.access.middleware import Request
from dashboard.access.reader import Reader
from dashboard.access.rights import Visibility
from dashboard.access.service import Compared
from dashboard.access.viewer import Viewer
from dashboard.display import drawing
from dashboard.display import service as figure_row
from dashboard.fleet.presenters import FleetView
from dashboard.forms import asked_moment
from dashboard.live.consumers import LiveConsumer
from flowcontrol import words
from flowcontrol.diagnosis.assess import STATES
from flowcontrol.diagnosis.status import SPARK_POINTS
from flowcontrol.epp.gate import Gate
from flowcontrol.history.service import added

# They take a series from every model server.
_FIGURES_SECONDS = 60
_SATURATION = 0.8
_GATES = (Gate(100, 1.0, 1.0, "open"), Gate(0, 0.7, 1.0, "throttled"), Gate(-10, 0.5, 0.5, "gated"))


@require_safe
def page(request: Request) -> HttpResponse:
    viewer = request.viewer
    # It is only a filter here, but a cluster that is not the viewer's calls for another sign-in.
    viewer.within(request.GET.get("cluster", ""))
    fleet = viewer.fleet(asked_moment(request.GET))
    view = FleetView.from_query(request.GET, dict.fromkeys(fleet.clusters, Visibility()))
    context = {
        "view": view,
        "clusters": fleet.names,
        "fragments": view.render(fleet),
        "legend": _legend(),
        "at": fleet.at,
        "now": fleet.at or viewer.now(),
        "socket": f"{settings.PATH_PREFIX}/ws/pools/?{view.query(None)}",
    }
    return render(request, "fleet/page.html", context)


@require_safe
def figures(request: Request) -> HttpResponse:
    """The totals over the pools that the filters leave."""
    viewer = request.viewer.within(request.GET.get("cluster", ""))
    at = asked_moment(request.GET)
    view = FleetView.from_query(request.GET, {})
    pools = [pool for pool in viewer.fleet(at).pools.values() if view.matches(pool)]
    if not pools:
        return HttpResponse()

    def compared(reader: Reader) -> Compared:
        return service.compared(reader, [pool for pool in pools if pool.facts.cluster == reader.cluster], at)

    found, failures = viewer.each(compared)
    parts = list(found.values())
    now = replace(
        added([each.now for each in parts]),
        problem="; ".join([*failures.values(), *(each.now.problem for each in parts if each.now.problem)]),
    )
    baseline = added([each.baseline for each in parts if each.baseline])
    context = figure_row.context(now, baseline, max((each.baseline_at for each in parts), default=0), pools)
    unseen = sum(not pool.status.last_minute.seconds for pool in pools)
    notes = [f"{words.count(unseen, 'pool')} with no current series left out."] if unseen else []
    if len(pools) > service.MOST_POOLS:
        notes.append(f"Times and tokens are added up for at most {service.MOST_POOLS} pools of a cluster.")
    return render(
        request, "parts/figures.html", context | {"note": " ".join(notes), "refresh_seconds": _FIGURES_SECONDS}
    )


def _legend() -> dict[str, object]:
    rising = [_SATURATION * point / SPARK_POINTS for point in range(SPARK_POINTS)]
    return {
        "states": STATES,
        "band_states": ("open", "throttled", "gated", "metered", "starved"),
        "spark": drawing.sparkline(rising),
        "ladder": drawing.small_ladder(_GATES, _SATURATION, fresh=True),
    }


class FleetConsumer(LiveConsumer):
    def view(self, viewer: Viewer) -> FleetView:
        query = scopes.query(self.scope)
        # A cluster that is not the viewer's is refused, or they would be pushed their own in its place.
        viewer.within(query.get("cluster", ""))
        return FleetView.from_query(query, viewer.visibilities)
