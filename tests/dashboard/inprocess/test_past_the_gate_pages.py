"""A pod that fails at once: live, on the pages, in the API and in a capture."""

import re

import pytest

from dashboard.sources.cluster import ClusterSource
from dashboard.sources.recording import Recording
from flowcontrol.captures import capture
from flowcontrol.prometheus import client, fetch
from flowcontrol.prometheus.promql import QueryBuilder
from tests.dashboard.inprocess import standins
from tests.dashboard.inprocess.rig import Rig
from tests.flowcontrol.stacks import END, pool_of, roots, serving
from tests.lab import manifests
from tests.lab.stack import Caller, Stack, changing

pytestmark = pytest.mark.django_db

CALLERS = (Caller("web", 4), Caller("agents", 2, model="<b>sql</b>"))
FAILING = Stack("red", changing(lambda request: request.pod == 2, status=500), callers=CALLERS)
SLOWING = Stack("slowing", changing(gap=0.05), callers=CALLERS)
WELL = Stack("well", callers=CALLERS)
API = "/api/v1/pools/red/qwen"


@pytest.fixture
def clock():
    return standins.Clock(END + 5)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("past-the-gate"), [FAILING, SLOWING, WELL]) as server:
        yield server


@pytest.fixture
def site(site_on, fed, server):
    fed.set_state("ok")
    fed.apply(*pool_of("red").objects())
    prometheus = fetch.Prometheus(client.Client(client.Connection(server.url)), QueryBuilder())
    return site_on(ClusterSource(fed, prometheus, QueryBuilder()))


def answers(site):
    return [site.get(f"{API}{part}?at={END}").json() for part in ("", "/models", "/engines", "/tenants")]


@pytest.mark.parametrize(("stack", "code"), [(FAILING, "endpoint-failing"), (SLOWING, "slower-than-usual")])
def test_the_live_page_leaves_ok_for_good(server, stack, code):
    rig = Rig(server.url, pool_of(stack.namespace), END - 300)
    assert rig.run(55)[-1].state == "ok"
    rig.run(150)
    assert {pool.state for pool in rig.run(90)} <= {"warning", "critical"}
    assert roots(rig.now) == [code]


def test_goals_are_read_live_only_while_they_are_in_doubt(server):
    def asked_with(goals):
        pool = pool_of("well")
        rig = Rig(server.url, pool, END - 120)
        rig.cluster.apply(manifests.marked(pool.objective(100), annotations={"poolwatch/goals": goals}))
        rig.run(100)
        return roots(rig.now), len(rig.link.answered)

    (_, without), met, missed = (asked_with(goals) for goals in ("", "ttft_p95=2s", "ttft_p95=50ms"))
    assert met == ([], without)
    assert missed[0] == ["goal-missed"] and missed[1] > without


def test_the_pool_its_models_and_its_tenants_lose_the_same(site):
    pool, models, engines, tenants = answers(site)
    assert pool["lost_share"] == pytest.approx(FAILING.lost_share(END - 1), rel=0.1)
    for rows in (pool["bands"], models["models"], tenants["tenants"]):
        for key in ("lost_last_minute", "served_last_minute"):
            assert sum(row[key] or 0 for row in rows) == pytest.approx(pool[key], abs=2)
    shares = [engines["pool"], *tenants["tenants"]]
    assert [each["prefix_cache_hit_share"] for each in shares] == pytest.approx([0.6] * 3)


def test_the_pod_table_marks_the_pod(site):
    assert re.findall(r"Ready(.*?)</span>", site.get(f"/pools/red/qwen/pods?at={END}").text) == [
        "",
        "",
        ", fails 100%",
        "",
    ]


def test_a_models_name_stays_text(site):
    table = site.get(f"/pools/red/qwen/model-table?at={END}").text
    assert "&lt;b&gt;sql&lt;/b&gt;" in table and "<b>sql" not in table
    assert re.search(r"\d+ failed", table)


def test_a_capture_holds_it_all(site, site_on, tmp_path):
    def told(site):
        pool, models, engines, _ = answers(site)
        return (
            [finding["summary"] for finding in pool["findings"]],
            pool["outcomes_last_minute"],
            models["models"],
            engines["pool"],
        )

    expected = told(site)
    path = tmp_path / "red.capture"
    path.write_bytes(site.get(f"/pools/red/qwen/capture?range=5m&at={END}").content)
    assert told(site_on(Recording(capture.read(path), looping=False))) == expected
