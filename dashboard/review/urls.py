"""The routes of incidents, goals, capacity and usage."""

from django.urls import path

from dashboard.display.addresses import POOL_PATH
from dashboard.review import capacity_views, goal_views, incident_views, usage_views

urlpatterns = [
    path(f"{POOL_PATH}/incidents", incident_views.recent, name="pool-incidents"),
    path("incidents/", incident_views.page, name="incidents"),
    path("incidents.csv", incident_views.csv, name="incidents-csv"),
    path("incidents/<str:namespace>/<str:name>/<int:moment>/", incident_views.one, name="incident"),
    path("tenant/incidents", incident_views.of_tenant, name="tenant-incidents"),
    path("goals/", goal_views.page, name="goals"),
    path("goals.csv", goal_views.csv, name="goals-csv"),
    path("capacity/", capacity_views.page, name="capacity"),
    path("capacity.csv", capacity_views.csv, name="capacity-csv"),
    path("usage/", usage_views.page, name="usage"),
    path("usage.csv", usage_views.csv, name="usage-csv"),
    path("api/v1/incidents", incident_views.api, name="api-incidents"),
    path("api/v1/goals", goal_views.api, name="api-goals"),
    path("api/v1/capacity", capacity_views.api, name="api-capacity"),
    path("api/v1/usage", usage_views.api, name="api-usage"),
]
