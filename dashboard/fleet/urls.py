"""The routes of the fleet page."""

from django.urls import path

from dashboard.fleet import views

urlpatterns = [
    path("", views.page, name="fleet"),
    path("figures", views.figures, name="fleet-figures"),
]

websocket_urlpatterns = [path("ws/pools/", views.FleetConsumer.as_asgi(), name="ws-fleet")]
