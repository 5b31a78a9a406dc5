"""The routes of the fleet page."""

from django.urls import path

from dashboard.fleet import views

urlpatterns = [
    path("", views.page, name="fleet"),
]

websocket_urlpatterns = [path("ws/pools/", views.FleetConsumer.as_asgi(), name="ws-fleet")]
