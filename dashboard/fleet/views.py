"""The fleet page and its websocket, which pushes the same fragments."""

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from dashboard.access import scopes
from dashboard.access.middleware import Request
from dashboard.access.rights import Visibility
from dashboard.access.viewer import Viewer
from dashboard.display import drawing
from dashboard.fleet.presenters import FleetView
from dashboard.forms import asked_moment
from dashboard.live.consumers import LiveConsumer
from flowcontrol.diagnosis.assess import STATES
from flowcontrol.diagnosis.status import SPARK_POINTS
from flowcontrol.epp.gate import Gate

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
