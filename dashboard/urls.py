"""Every route: pages and the API, then the websockets."""

from django.urls import path

from dashboard.access import views as access
from dashboard.api import views as api
from dashboard.display import errors
from dashboard.fleet import views as fleet
from dashboard.fleet.consumers import FleetConsumer
from dashboard.monitoring import views as monitoring
from dashboard.pool import history, latency, links, plotly, sharing
from dashboard.pool import views as pool
from dashboard.pool.consumers import PoolConsumer
from dashboard.review import capacity_views, goal_views, incident_views
from dashboard.runbook import views as runbook
from dashboard.tenant import api as tenant_api
from dashboard.tenant import views as tenant
from dashboard.whatif import effect_views, forecast_views, saved, size_views
from dashboard.whatif import views as whatif

_POOL = "pools/<str:namespace>/<str:name>"

urlpatterns = [
    path("", fleet.page, name="fleet"),
    path(f"{_POOL}/", pool.page, name="pool"),
    path(f"{_POOL}/moment", pool.at_one_moment, name="pool-moment"),
    path(f"{_POOL}/history", history.charts, name="history"),
    path(f"{_POOL}/pods", history.pods, name="pods"),
    path(f"{_POOL}/links", links.links, name="links"),
    path(f"{_POOL}/band-times", latency.band_times, name="band-times"),
    path(f"{_POOL}/pod-times", latency.pod_times, name="pod-times"),
    path(f"{_POOL}/latency-charts", latency.pool_charts, name="latency-charts"),
    path(f"{_POOL}/pod-charts", latency.pod_charts, name="pod-charts"),
    path(f"{_POOL}/summary", sharing.summary, name="summary"),
    path(f"{_POOL}/effect", effect_views.card, name="effect"),
    path(f"{_POOL}/size", size_views.card, name="size"),
    path(f"{_POOL}/capture", sharing.capture, name="capture"),
    path(f"{_POOL}/<slug:tab>/", pool.page, name="pool-tab"),
    path(f"{_POOL}/tenant-table", tenant.pool_table, name="pool-tenants"),
    path(f"{_POOL}/incidents", incident_views.recent, name="pool-incidents"),
    path("incidents/", incident_views.page, name="incidents"),
    path("incidents.csv", incident_views.csv, name="incidents-csv"),
    path("incidents/<str:namespace>/<str:name>/<int:moment>/", incident_views.one, name="incident"),
    path("goals/", goal_views.page, name="goals"),
    path("goals.csv", goal_views.csv, name="goals-csv"),
    path("capacity/", capacity_views.page, name="capacity"),
    path("capacity.csv", capacity_views.csv, name="capacity-csv"),
    path("tenants/", tenant.search, name="tenants"),
    path("tenant/", tenant.page, name="tenant"),
    path("what-if/", whatif.page, name="what-if"),
    path("what-if/load", whatif.load, name="what-if-load"),
    path("what-if/answer", whatif.answer, name="what-if-answer"),
    path("what-if/history", whatif.history, name="what-if-history"),
    path("what-if/export", whatif.export, name="what-if-export"),
    path("what-if/run", forecast_views.run, name="what-if-run"),
    path("what-if/save", saved.save, name="what-if-save"),
    path("what-if/forget", saved.forget, name="what-if-forget"),
    path("runbook/", runbook.page, name="runbook"),
    path("sign-in/", access.sign_in, name="sign-in"),
    path("sign-out/", access.sign_out, name="sign-out"),
    path("signed-out/", access.signed_out, name="signed-out"),
    path("viewer", access.viewer, name="viewer"),
    path("rights", access.rights, name="rights"),
    path("api/v1/pools", api.pools, name="api-pools"),
    path(f"api/v1/{_POOL}", api.pool, name="api-pool"),
    path(f"api/v1/{_POOL}/tenants", tenant_api.of_pool, name="api-pool-tenants"),
    path("api/v1/incidents", incident_views.api, name="api-incidents"),
    path("api/v1/tenants", tenant_api.search, name="api-tenants"),
    path("api/v1/tenant", tenant_api.tenant, name="api-tenant"),
    path("api/v1/what-if", api.what_if, name="api-what-if"),
    path("api/v1/openapi.yaml", api.description, name="api-description"),
    path("static/plotly.min.js", plotly.script, name="plotly"),
    path("healthz", monitoring.healthz, name="healthz"),
    path("readyz", monitoring.readyz, name="readyz"),
    path("metrics", monitoring.metrics, name="metrics"),
]

websocket_urlpatterns = [
    path("ws/pools/", FleetConsumer.as_asgi(), name="ws-fleet"),
    path(f"ws/{_POOL}/", PoolConsumer.as_asgi(), name="ws-pool"),
]

handler400 = errors.bad_request
handler404 = errors.not_found
