"""The routes of the JSON of pools and of the what-if."""

from django.urls import path

from dashboard.api import questions, views
from dashboard.display.addresses import POOL_PATH

urlpatterns = [
    path("api/v1/pools", views.pools, name="api-pools"),
    path(f"api/v1/{POOL_PATH}", views.pool, name="api-pool"),
    path(f"api/v1/{POOL_PATH}/engines", views.engines_of_pool, name="api-pool-engines"),
    path("api/v1/what-if", views.what_if, name="api-what-if"),
    *(path(f"api/v1/{task}", questions.ask, {"task": task}, name=f"api-{task}") for task in ("check", "size", "tune")),
    path("api/v1/openapi.yaml", views.description, name="api-description"),
]
