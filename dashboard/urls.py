"""Joins the routes of every feature."""

from django.urls import path

from dashboard import runbook
from dashboard.access import urls as access
from dashboard.api import urls as api
from dashboard.display import errors
from dashboard.fleet import urls as fleet
from dashboard.monitoring import urls as monitoring
from dashboard.pool import urls as pool
from dashboard.review import urls as review
from dashboard.tenant import urls as tenant
from dashboard.whatif import urls as whatif

_FEATURES = (fleet, pool, tenant, whatif, review, api, access, monitoring)

urlpatterns = [route for feature in _FEATURES for route in feature.urlpatterns]
urlpatterns.append(path("runbook/", runbook.page, name="runbook"))
websocket_urlpatterns = [*fleet.websocket_urlpatterns, *pool.websocket_urlpatterns]

handler400 = errors.bad_request
handler404 = errors.not_found
