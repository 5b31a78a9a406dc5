"""The fleet page's websocket."""

from dashboard.access import scopes
from dashboard.access.viewer import Viewer
from dashboard.fleet.presenters import FleetView
from dashboard.push.consumers import LiveConsumer


class FleetConsumer(LiveConsumer):
    def view(self, viewer: Viewer) -> FleetView:
        query = scopes.query(self.scope)
        # A cluster that is not the viewer's is refused, or they would be pushed their own in its place.
        viewer.within(query.get("cluster", ""))
        return FleetView.from_query(query, viewer.visibilities)
