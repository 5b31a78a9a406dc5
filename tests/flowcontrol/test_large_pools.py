"""Sizes for pools whose traffic is too much to simulate whole, estimated from a real Prometheus."""

import time

import pytest

from flowcontrol.diagnosis import goals
from flowcontrol.forecast import outcomes
from flowcontrol.forecast.workload import Stream, Workload
from flowcontrol.history.pool import PoolHistory
from flowcontrol.history.timeline import Timeline
from flowcontrol.prometheus import client, fetch, signals
from flowcontrol.prometheus.promql import QueryBuilder
from flowcontrol.whatif import estimator, judging, sizing, usage
from flowcontrol.whatif.estimate import Changes
from flowcontrol.whatif.scenario import PoolSpec
from tests.facts import facts_for
from tests.flowcontrol.test_forecast import config
from tests.lab import manifests, reading
from tests.lab.prometheus import Prometheus
from tests.lab.traffic import TOKEN_SECONDS, Load, Site, Tenant

START = int(time.time() // 7200 * 7200 - 14400)


def load(per_second, service_seconds, pods, limit):
    half = {"per_second": per_second / 2, "tokens": service_seconds / TOKEN_SECONDS}
    return Load({"web": Tenant(100, **half), "ocr": Tenant(-10, **half)}, (1,) * pods, limit)


SCENES = {
    "steady": lambda second: load(2000, 60, 500, 320),
    "burst": lambda second: load(360 if 120 < second <= 420 else 120, 4, 30, 64),
    "quick": lambda second: load(900 if 120 < second <= 420 else 300, 0.05, 2, 32),
    "plateau": lambda second: load(360 if 600 < second <= 900 else 200 if second > 4000 else 60, 4, 30, 64),
}


@pytest.fixture(scope="module")
def past_of(tmp_path_factory):
    server = Prometheus(tmp_path_factory.mktemp("large"))
    lines = (line for name, at in SCENES.items() for line in Site(name, engines=False).lines(at, START, 7000, 30))
    server.fill(line for line in lines if "endpoint_name" not in line)
    with server:
        source = fetch.Prometheus(client.Client(client.Connection(server.url, timeout_seconds=60)), QueryBuilder())

        def past_of(name, seconds=1800):
            window = reading.between(source, START, START + seconds, signals.LIVE, name)
            return PoolHistory(Timeline(facts_for(manifests.Pool(name))), window, START, START + seconds)

        yield past_of


def workload_of(past, pods, limit):
    side = PoolSpec(config(limit, "defaultRequestTTL: 10s"), (100, -10), pods)
    return side.config, estimator.from_history(past, side).workload(side, Changes())


@pytest.mark.parametrize(
    ("scene", "pods", "limit", "running"),
    [("steady", 500, 320, 2000 * 60), ("burst", 30, 64, 360 * 4), ("quick", 2, 32, 900 * 0.05)],
)
def test_the_size_holds_the_peak_even_of_bands_with_no_goal(past_of, scene, pods, limit, running):
    found = sizing.size(*workload_of(past_of(scene), pods, limit), [goals.parse("100:lost=0.5%")])
    # A size goes by the bad end of the doubt.
    assert running / limit <= found.endpoints <= 1.15 * running / limit + 1


def test_a_pool_that_only_an_empty_start_would_flatter_loses_requests(past_of):
    chosen, traffic = workload_of(past_of("steady"), 314, 320)
    low = outcomes.forecast(chosen, traffic, [0]).band(-10)
    # The top band takes 60,000 of the 100,480 slots, and the other needs as many.
    assert judging.measured(low, "lost") == pytest.approx(1 - 40_480 / 60_000, abs=0.03)
    assert low.mean("throughput") == pytest.approx(40_480 / 60, rel=0.04)


def test_the_busiest_half_hour_holds_the_peak(past_of):
    end = usage.find_busiest(past_of("plateau", 7000)).end - START
    assert end - 1800 <= 630 and end >= 870


@pytest.mark.parametrize("section", ["defaultRequestTTL: 5s", "maxRequests: 400", "maxBytes: 400k"])
def test_a_share_of_a_pool_fares_as_the_whole(section):
    streams = [Stream(priority=100, per_second=120), Stream(priority=-10, per_second=120)]
    sizes = {"service_seconds": 2, "request_bytes": 1000, "duration_seconds": 200, "warm_up_seconds": 20}
    whole = Workload(endpoints=40, slots=10, traffic=streams, **sizes)
    share = whole.model_copy(update={"simulated_requests": 14_000})
    assert share.simulated_endpoints == 10
    of_whole, of_share = (outcomes.forecast(config(10, section), each, [0, 1]).band(-10) for each in (whole, share))
    for figure in ("sent", "throughput", "dispatched_share", "wait_mean"):
        assert of_share.mean(figure) == pytest.approx(of_whole.mean(figure), rel=0.1), figure
    assert of_share.depths[50] == pytest.approx(of_whole.depths[50], rel=0.2)


def test_a_share_of_a_pool_keeps_a_small_band():
    streams = [Stream(priority=100, per_second=2000), Stream(priority=-10, per_second=0.02)]
    sizes = {"service_seconds": 1, "duration_seconds": 1000, "simulated_requests": 5000}
    pool = Workload(endpoints=1000, slots=4, traffic=streams, **sizes)
    assert outcomes.forecast(config(4), pool, range(3)).band(-10).mean("sent") == pytest.approx(20, rel=0.3)


def test_a_warm_up_fills_the_pool_and_is_not_counted():
    streams = [Stream(priority=0, per_second=20, service_seconds=30)]
    warm = Workload(endpoints=10, slots=100, duration_seconds=20, warm_up_seconds=90, traffic=streams)
    found = outcomes.forecast(config(100), warm, range(5))
    assert found.saturations[0] == pytest.approx(0.6, abs=0.04)
    assert found.band(0).mean("sent") == pytest.approx(400, rel=0.1)
