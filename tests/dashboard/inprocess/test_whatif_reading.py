"""Which saturation the what-if panel works at, and that it says what kind of figure that is."""

import re
from dataclasses import replace

import pytest

from dashboard.snapshot import Snapshot, Sources
from flowcontrol.captures import capture
from flowcontrol.diagnosis.assess import assess
from flowcontrol.prometheus.window import Window
from pools.facts import Manager
from pools.health import Health
from tests.lab.processes import ROOT

pytestmark = pytest.mark.django_db

HELD_BACK = capture.read(ROOT / "tests/flowcontrol/version-1.capture")
FACTS = HELD_BACK.timelines[0].latest
SAMPLES = HELD_BACK.fine.cut(HELD_BACK.end - 300, HELD_BACK.end)
PANEL = f"/what-if/?pool={FACTS.key}"
# What the page polls while it follows the pool, with the value that was last in its field.
POLL = f"/what-if/answer?pool={FACTS.key}&follow=on&saturation=0.1"


@pytest.fixture
def site(make_site):
    return make_site(prometheus_url="http://127.0.0.1:9090")


def publish(site, window, seconds_later, prometheus):
    pool = assess(FACTS, window, HELD_BACK.end + seconds_later)
    sources = Sources(Health("ok"), Health(prometheus, "no answer" if prometheus == "down" else ""))
    site.runtime.clusters[0].publisher.publish(Snapshot({FACTS.key: pool}, sources, ready=True))


def shown(text):
    return re.search(r'data-kind="(\w+)"\s+data-saturation="(.*?)"', text).groups()


def current_states(text):
    return re.findall(r'class="badge \w+">(open|gated|unknown)<', text)[:3]


def test_a_current_reading_has_no_mark(site):
    publish(site, SAMPLES, 0, "ok")
    answer = site.get(POLL).text
    assert (shown(answer), current_states(answer)) == (("current", "0.50"), ["open", "open", "gated"])
    assert not re.search("last known|example", answer)


@pytest.mark.parametrize(("seconds_later", "prometheus"), [(0, "down"), (120, "down"), (120, "ok")])
def test_an_old_reading_is_kept_and_marked(site, seconds_later, prometheus):
    publish(site, SAMPLES, seconds_later, prometheus)
    answer = site.get(POLL).text
    assert (shown(answer), current_states(answer)) == (("old", "0.50"), ["open", "open", "gated"])
    assert "There is no current saturation" in answer
    assert 'class="badge open"' not in answer


def test_a_pool_with_no_reading_gets_no_example(site):
    publish(site, Window.failed("no answer"), 0, "down")
    for text in (site.get(POLL).text, site.get(PANEL).text):
        assert (shown(text), current_states(text)) == (("unknown", ""), ["unknown"] * 3)
        assert "0.70" not in text


def test_a_typed_saturation_works_during_an_outage(site):
    publish(site, Window.failed("no answer"), 0, "down")
    answer = site.get(f"{PANEL}&saturation=0.8").text
    assert (shown(answer), current_states(answer)) == (("typed", "0.80"), ["open", "gated", "gated"])


def test_the_banner_follows_the_sources(site):
    publish(site, SAMPLES, 0, "ok")
    assert site.get("/what-if/", **{"HX-Trigger": "sources"}).text.strip() == ""
    publish(site, SAMPLES, 0, "down")
    assert "Prometheus is down" in site.get("/what-if/", **{"HX-Trigger": "sources"}).text


def test_the_example_is_marked_and_stays_out_of_the_field(site):
    page = site.get("/what-if/").text
    assert shown(page) == ("example", "0.70")
    assert "0.70 (example)" in page
    assert 'class="badge open"' not in page
    assert re.search(r'name="saturation"\s+value=""\s+placeholder="0.70 example"', page)


@pytest.mark.parametrize("is_managed", [False, True])
def test_the_export_offers_no_patch_command_that_would_be_undone(site, is_managed):
    holder = f"configmap/{FACTS.replicas[0].config.configmap}"
    facts = replace(FACTS, managers={holder: Manager("argocd", "prod")} if is_managed else {})
    pool = assess(facts, SAMPLES, HELD_BACK.end)
    site.runtime.clusters[0].publisher.publish(
        Snapshot({FACTS.key: pool}, Sources(Health("ok"), Health("ok")), ready=True)
    )
    text = site.get(f"/what-if/export?pool={FACTS.key}&policy=static-usage-limit-policy").text
    assert "ConfigMap patch" in text
    assert (f"Argo CD Application prod manages {holder}" in text, "kubectl" in text) == (is_managed, not is_managed)
