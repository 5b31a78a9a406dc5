"""The routes of the what-if panel and its cards."""

from django.urls import path

from dashboard.display.addresses import POOL_PATH
from dashboard.whatif import card_views, forecast_views, saved, views

urlpatterns = [
    path(f"{POOL_PATH}/effect", card_views.effect_card, name="effect"),
    path(f"{POOL_PATH}/size", card_views.size_card, name="size"),
    path("what-if/", views.page, name="what-if"),
    path("what-if/load", views.load, name="what-if-load"),
    path("what-if/load-test", views.load_test, name="what-if-load-test"),
    path("what-if/answer", views.answer, name="what-if-answer"),
    path("what-if/history", views.history, name="what-if-history"),
    path("what-if/export", views.export, name="what-if-export"),
    path("what-if/run", forecast_views.run, name="what-if-run"),
    path("what-if/save", saved.save, name="what-if-save"),
    path("what-if/forget", saved.forget, name="what-if-forget"),
]
