"""The routes of incidents, goals and capacity."""

from django.urls import path

from dashboard.display.addresses import POOL_PATH
from dashboard.review import capacity_views, goal_views, incident_views

urlpatterns = [
    path(f"{POOL_PATH}/incidents", incident_views.recent, name="pool-incidents"),
    path("incidents/", incident_views.page, name="incidents"),
    path("incidents.csv", incident_views.csv, name="incidents-csv"),
    path("incidents/<str:namespace>/<str:name>/<int:moment>/", incident_views.one, name="incident"),
    path("goals/", goal_views.page, name="goals"),
    path("goals.csv", goal_views.csv, name="goals-csv"),
    path("capacity/", capacity_views.page, name="capacity"),
    path("capacity.csv", capacity_views.csv, name="capacity-csv"),
    path("api/v1/incidents", incident_views.api, name="api-incidents"),
]
