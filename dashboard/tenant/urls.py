"""The routes of the tenants' pages and their JSON."""

from django.urls import path

from dashboard.display.addresses import POOL_PATH
from dashboard.tenant import api, views

urlpatterns = [
    path(f"{POOL_PATH}/tenant-table", views.pool_table, name="pool-tenants"),
    path(f"{POOL_PATH}/model-table", views.model_table, name="pool-models"),
    path("tenants/", views.search, name="tenants"),
    path("tenant/", views.page, name="tenant"),
    path(f"api/v1/{POOL_PATH}/tenants", api.of_pool, name="api-pool-tenants"),
    path(f"api/v1/{POOL_PATH}/models", api.models_of_pool, name="api-pool-models"),
    path("api/v1/tenants", api.search, name="api-tenants"),
    path("api/v1/tenant", api.tenant, name="api-tenant"),
]
