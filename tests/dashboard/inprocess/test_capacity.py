"""Use and size over a day, from a real Prometheus and real forecasts. Each scene has a namespace of its own."""

import time
from dataclasses import replace

import pytest

from tests.dashboard.inprocess import standins
from tests.lab import manifests
from tests.lab.prometheus import Prometheus
from tests.lab.traffic import Load, Site, Tenant

pytestmark = pytest.mark.django_db(transaction=True)

HOUR = 3600
SECONDS = 24 * HOUR
END = int(time.time() // HOUR * HOUR - 2 * HOUR)
START = END - SECONDS
CONFIG = """\
featureGates: [flowControl]
plugins:
- {type: concurrency-detector, parameters: {maxConcurrency: 8}}
flowControl:
  saturationDetector: {pluginRef: concurrency-detector}
  defaultRequestTTL: 10s
"""
# Each request takes 2 s, so this fills 4 of the pool's 48 slots.
LIGHT = Load({"web": Tenant(100, 1), "ocr": Tenant(0, 1)})
# Rates are low, since a sizing that runs out of time on a busy machine gives no number.
SCENES = {
    "light": lambda hour: LIGHT,
    "flooded": lambda hour: LIGHT.changed("ocr", per_second=3, tokens=800) if hour == 10 else LIGHT,
    "long-answers": lambda hour: {5: LIGHT.scaled(requests=2), 10: LIGHT.scaled(tokens=16)}.get(hour, LIGHT),
    "cut-back": lambda hour: replace(LIGHT, slowness=(1,), limit=3) if hour == 10 else LIGHT,
    "replaced": lambda hour: replace(SCENES["long-answers"](hour), epp="qwen-epp-0" if hour > 17 else "qwen-epp-old"),
}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    server = Prometheus(tmp_path_factory.mktemp("capacity"))
    for name, load_in in SCENES.items():
        lines = Site(name, engines=False).lines(lambda second, of=load_in: of(second // HOUR), START, SECONDS, 60)
        server.fill(lines, "--max-block-duration=54h")
    with server:
        yield server.url


@pytest.fixture
def clock():
    return standins.Clock(END)


@pytest.fixture
def site_of(site_with, url):
    def site_of(namespace, goals=""):
        pool = manifests.Pool(namespace, config=CONFIG, priorities=(100,), pods=6)
        pods = [pool.model(index) for index in range(pool.pods)]
        for pod in pods:
            pod["spec"]["containers"][0]["resources"] = {"limits": {"nvidia.com/gpu": "2"}}
        return site_with(
            url, *pool.objects(*pods, manifests.marked(pool.objective(100), annotations={"poolwatch/goals": goals}))
        )

    return site_of


@pytest.fixture
def row_of(site_of):
    def row_of(namespace, goals="", asked="range=24h"):
        site = site_of(namespace, goals)
        site.settled(f"/capacity/?{asked}")
        (row,) = site.table(f"/capacity.csv?{asked}")
        return row

    return row_of


def test_a_pool_that_is_never_busy_could_shrink_to_one_more_than_it_needs(row_of):
    row = row_of("light")
    assert float(row["saturation_mean"]) == pytest.approx(4 / 48, abs=0.005)
    assert (row["pods"], row["gpus"], row["verdict"], row["pods_advised"]) == ("6", "12", "could shrink", "3")
    assert row["share_of_time_gated"] == "priority 100: 0.0000, priority 0: 0.0000"


def test_one_flooded_hour_of_the_day_decides_the_size_though_its_band_has_no_goal(row_of):
    row = row_of("flooded", "lost=0.5%")
    # Three requests a second of 20 s each fill 60 slots, or nearly eight pods.
    assert (row["verdict"], int(row["pods_advised"])) == ("must grow", pytest.approx(9, abs=1))
    assert float(row["saturation_peak"]) >= 0.9


def test_the_busiest_stretch_is_that_with_most_load_and_not_most_requests(row_of):
    row = row_of("long-answers")
    # Its answers then fill 34 slots.
    assert int(row["pods_advised"]) >= 6


def test_the_load_under_an_epp_that_has_since_been_replaced_counts(row_of):
    row = row_of("replaced")
    assert float(row["saturation_peak"]) >= 34 / 48
    assert int(row["pods_advised"]) >= 6


@pytest.mark.parametrize(
    ("scene", "goals", "asked", "reason"),
    [
        ("light", "", "range=6h", "may miss its daily peak"),
        ("light", "", f"from={START}&to={END - HOUR}", "leaves out the pool's later traffic"),
        ("light", "ttft_p95=1", "range=24h", "the goals of qwen-p100 cannot be read"),
        ("cut-back", "lost=0.5%", "range=24h", "it lost requests in this range"),
    ],
    ids=["short", "ends early", "unreadable goals", "losses"],
)
def test_no_shrinking_is_advised_against_what_was_seen(row_of, scene, goals, asked, reason):
    row = row_of(scene, goals, asked)
    assert (row["verdict"], row["pods_advised"]) == ("not sized", "")
    assert reason in row["reason"]


def test_no_shrinking_is_advised_if_the_series_stop_early(row_of, clock):
    clock.advance(HOUR)
    assert "leaves out the pool's later traffic" in row_of("light", asked="range=2d")["reason"]


def test_goals_that_cannot_be_read_show_on_their_band(site_of):
    site = site_of("light", "ttft_p95=1")
    (row,) = [row for row in site.settled("/goals/?range=1h").select("tbody tr") if row.th.text.startswith("qwen-p100")]
    assert "unreadable The goals of qwen-p100 cannot be read: ttft_p95 takes a time with its unit" in row.text
    states = {row["priority"]: row["state"] for row in site.table("/goals.csv?range=1h")}
    assert states == {"100": "unreadable", "0": ""}


def test_a_pool_without_series_is_not_sized(row_of):
    row = row_of("absent")
    assert (row["verdict"], row["saturation_mean"], row["gpus"]) == ("not sized", "", "12")


def test_capacity_waits_for_a_forecast_slot(site_of):
    site = site_of("light")
    quota = site.runtime.scope()["forecasts"].quota
    with quota.slot(None), quota.slot(None):
        assert all('id="working"' in site.get("/capacity/?range=24h").text for _ in range(8))
    site.settled("/capacity/?range=24h")
    (row,) = site.table("/capacity.csv?range=24h")
    assert row["pods_advised"] == "3"
