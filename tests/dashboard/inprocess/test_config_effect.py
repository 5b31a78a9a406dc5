"""The card that compares each band before and after a change of config."""

import time
from dataclasses import replace

import pytest
from bs4 import BeautifulSoup
from django.test import AsyncRequestFactory

from dashboard.access.viewer import Viewer
from dashboard.models import SavedScenario
from dashboard.whatif import card_views
from dashboard.whatif.runner import Forecasts
from tests.dashboard.inprocess.rig import Rig
from tests.lab import manifests
from tests.lab.prometheus import Prometheus
from tests.lab.traffic import Load, Site, Tenant
from tests.released.reading import rows, words

pytestmark = pytest.mark.django_db(transaction=True)

START = time.time() // 7200 * 7200 - 7200
CHANGE, END = START + 300, START + 600
CONFIG = """\
featureGates: [flowControl]
plugins:
- {type: concurrency-detector, parameters: {maxConcurrency: 8}}
flowControl:
  saturationDetector: {pluginRef: concurrency-detector}
  defaultRequestTTL: 10s
"""
BEFORE = Load({"web": Tenant(100, 4), "ocr": Tenant(0, 8)})
AFTER = replace(BEFORE, limit=3, epp="qwen-epp-1")
POOL = manifests.Pool("llm", config=CONFIG, priorities=(100,), pods=6)
SCENARIO = "v=1&pool=llm/qwen&detector=concurrency-detector&concurrency-detector.maxConcurrency="


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    server = Prometheus(tmp_path_factory.mktemp("effect"))
    server.fill(Site("llm").lines(lambda second: AFTER if START + second > CHANGE else BEFORE, START, 600, 10))
    with server:
        yield server.url


@pytest.fixture
def rig(url):
    watching = Rig(url, POOL, CHANGE - 10)
    watching.cluster.apply(POOL.epp(started=manifests.stamp(START)))
    watching.run(10)
    yield watching
    watching.stop()


def lower_the_limit(rig):
    lowered = POOL.config_map(CONFIG.replace("8", "3"))
    rig.cluster.apply(lowered, POOL.epp("qwen-epp-1", started=manifests.stamp(CHANGE + 1)))
    rig.run(10)


def card_at(rig, moment):
    rig.clock.advance(moment - rig.clock.time())
    rig.run(5)
    request = AsyncRequestFactory().get("/")
    request.reader, request.scope["forecasts"] = rig.reader, Forecasts(1, 1, rig.clock)
    request.viewer = Viewer(None, [request.reader], [""], visibility_checks={})
    return BeautifulSoup(card_views.effect_card(request, "llm", "qwen").content, "html.parser")


def save(name, limit, at):
    SavedScenario.objects.create(name=name, namespace="llm", pool="qwen", query=f"{SCENARIO}{limit}", saved=at)


def test_with_no_change_there_is_no_card(rig):
    assert words(card_at(rig, CHANGE)) == ""


def test_it_waits_for_enough_traffic_and_then_shows_who_lost(rig):
    lower_the_limit(rig)
    assert "too early to compare" in words(card_at(rig, CHANGE + 60))
    card = card_at(rig, END - 10)
    # Three slots on six pods leave room for about half of the lower band.
    lost = [int(row.split()[-3].removesuffix("%")) for row in rows(card, "Before and after")]
    assert lost == [0, 0, 0, pytest.approx(49, abs=3)]
    assert [cell.text for cell in card.select(".worse")] == [f"{lost[-1]}%", "10 s"]
    assert "saved scenario" not in words(card)


def test_only_a_scenario_that_foresaw_this_very_change_adds_its_forecast(rig):
    save("foreseen", limit=3, at=CHANGE - 20)
    save("another", limit=4, at=CHANGE - 10)
    save("hindsight", limit=3, at=CHANGE + 100)
    lower_the_limit(rig)
    card = card_at(rig, END - 10)
    assert "matches the saved scenario foreseen" in words(card)
    assert len([row for row in rows(card, "Before and after") if "forecast" in row]) == 2
