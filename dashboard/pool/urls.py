"""The routes of a pool's page and its parts."""

from django.urls import path

from dashboard.display.addresses import POOL_PATH
from dashboard.pool import graphs, history, latency, links, sharing, views

urlpatterns = [
    path(f"{POOL_PATH}/", views.page, name="pool"),
    path(f"{POOL_PATH}/moment", views.at_one_moment, name="pool-moment"),
    path(f"{POOL_PATH}/history", history.charts, name="history"),
    path(f"{POOL_PATH}/pods", history.pods, name="pods"),
    path(f"{POOL_PATH}/links", links.links, name="links"),
    path(f"{POOL_PATH}/figures", latency.figures, name="pool-figures"),
    path(f"{POOL_PATH}/model-charts", latency.model_charts, name="model-charts"),
    path(f"{POOL_PATH}/band-times", latency.band_times, name="band-times"),
    path(f"{POOL_PATH}/pod-times", latency.pod_times, name="pod-times"),
    path(f"{POOL_PATH}/latency-charts", latency.pool_charts, name="latency-charts"),
    path(f"{POOL_PATH}/pod-charts", latency.pod_charts, name="pod-charts"),
    path(f"{POOL_PATH}/summary", sharing.summary, name="summary"),
    path(f"{POOL_PATH}/capture", sharing.capture, name="capture"),
    path(f"{POOL_PATH}/<slug:tab>/", views.page, name="pool-tab"),
    path("static/plotly.min.js", graphs.plotly_script, name="plotly"),
]

websocket_urlpatterns = [path(f"ws/{POOL_PATH}/", views.PoolConsumer.as_asgi(), name="ws-pool")]
