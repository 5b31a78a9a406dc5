"""Goals over a range, from a real Prometheus. Each scene has a namespace of its own."""

import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.dashboard.inprocess import standins
from tests.lab import manifests
from tests.lab.epp import DISPATCHED, Counts, Epp
from tests.lab.prometheus import Prometheus, recorded
from tests.lab.timings import answers, epp, waits
from tests.released.reading import words

pytestmark = pytest.mark.django_db(transaction=True)

HOUR = 3600
START = int(time.time() // HOUR * HOUR - 4 * HOUR)
END = START + 2 * HOUR


def timed(namespace, *, engine_waiting=0, first_token=lambda seconds: seconds):
    """Ten requests a second are served, of which 3 in 100 are slow. One in 500 is lost."""
    pod = epp(namespace).gauge("llm_d_epp_average_queue_size", engine_waiting, name="qwen")
    waits(waits(pod, 100, {0.005: 9.7, 2: 0.3}), 100, {10: 0.02}, outcome="EvictedTTL")
    answers(answers(pod, 100, 9.7, 3, first_token(0.3)), 100, 0.3, 5, first_token(2.5))
    return pod.lines(START, END - START)


def lost_unseen(picker, second):
    picker.rates = {(100, DISPATCHED): 10, (100, "EvictedTTL"): 3 * (HOUR - 180 < second <= HOUR + 180)}
    picker.up = not HOUR - 240 < second < HOUR + 240


def lost_around_a_restart(picker, second):
    picker.rates = {(100, DISPATCHED): 10, (100, "RejectedCapacity"): 20 * (second in (900, 2700))}
    if second == 1800:
        picker.counts = Counts()


def scenes():
    yield from timed("steady")
    yield from timed("engines-wait", engine_waiting=5)
    yield from timed("unstreamed", first_token=lambda seconds: None)
    yield from recorded(Epp("gap"), START, END, 30, lost_unseen)
    yield from recorded(Epp("restart"), START, END, 30, lost_around_a_restart)
    yield from recorded(Epp("dark"), START, START + 1800, 30)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    server = Prometheus(tmp_path_factory.mktemp("attainment"))
    server.fill(scenes())
    with server:
        yield server.url


@pytest.fixture
def clock():
    return standins.Clock(END)


@pytest.fixture
def site_of(site_with, url):
    def site_of(namespace, goals=""):
        pool = manifests.Pool(namespace, priorities=(100,))
        objective = manifests.marked(pool.objective(100), annotations={"poolwatch/goals": goals})
        return site_with(url, *pool.objects(objective, manifests.marked(pool.pool(), {"team": "search"})))

    return site_of


def figures(row, *names):
    return [float(row[name]) if row[name] else None for name in names]


@pytest.mark.parametrize(
    ("scene", "goal", "state", "attained", "budget_left"),
    [
        ("steady", "lost=0.5%", "met", (0.998, 0.998), 0.6),
        ("steady", "lost=0.1%", "missed", (0.998, 0.998), -1),
        ("steady", "lost=0%", "missed", (0.998, 0.998), None),
        ("steady", "ttft_p95=1s", "met", (0.97, 0.97), 0.4),
        ("steady", "ttft_p95=100ms", "missed", (0, 0), -19),
        ("steady", "ttft_p95=250ms", "unsure", (0, 0.97), 0.4),
        ("steady", "wait_p99=1s", "missed", (0.97, 0.97), -2),
        ("steady", "wait_p99=5s", "met", (1, 1), 1),
        ("steady", "latency_mean=4s", "met", (None, None), 1 - 3.06 / 4),
        # Ten requests wait in the engines, so each waits a second there.
        ("engines-wait", "wait_p99=5s", "unsure", (0.8, 1), 1),
        ("engines-wait", "wait_mean=500ms", "missed", (None, None), 1 - 1.065 / 0.5),
        ("unstreamed", "ttft_p95=4s", "met", (0.97, 0.97), 0.4),
    ],
)
def test_a_goal_has_its_attainment_and_what_is_left_of_its_budget(site_of, scene, goal, state, attained, budget_left):
    row = site_of(scene, goal).table("/goals.csv?range=2h")[0]
    assert row["state"] == state
    assert figures(row, "attained_at_least", "attained_at_most") == pytest.approx(attained, abs=0.002)
    assert figures(row, "budget_left_at_most") == pytest.approx([budget_left], abs=0.02)


def test_a_band_without_goals_has_its_percentiles_and_losses(site_of):
    site = site_of("steady")
    (row,) = site.table("/goals.csv?range=2h")
    assert figures(row, "requests", "lost") == [72_144, 144]
    assert figures(row, "wait_p95_to_seconds", "first_token_p95_from_seconds", "first_token_p95_to_seconds") == [
        0.01,
        0.2,
        0.4,
    ]
    assert "No band here has a goal" in words(site.settled("/goals/?range=2h"))


@pytest.mark.parametrize(("scene", "lost"), [("gap", 1080), ("restart", 1200)])
@pytest.mark.parametrize("length", ["110m", "7d"])
def test_no_loss_falls_between_slices_or_into_a_restart(site_of, scene, lost, length):
    (row,) = site_of(scene, "lost=0.5%").table(f"/goals.csv?range={length}")
    assert (row["lost"], row["state"]) == (str(lost), "missed")


def test_a_goal_is_not_plainly_met_over_time_that_was_not_seen(site_of):
    page = words(site_of("dark", "lost=1%").settled("/goals/?range=2h"))
    assert "1 goal met where seen" in page
    assert "seen for 30 min" in page
    assert "Prometheus holds no series of it" in words(site_of("absent", "lost=1%").settled("/goals/?range=2h"))


def test_the_rates_for_burn_alerts_are_exported_with_the_owner(site_of, settings):
    settings.OWNER_LABEL = "team"
    site = site_of("steady", "ttft_p95=1s")
    text = next(page for _ in range(90) if "goal_spent_per_second{" in (page := site.get("/metrics").text))
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    rates = {(each.name, each.labels["measure"]): each.value for each in samples if "goal" in each.name}
    assert rates == pytest.approx(
        {
            ("poolwatch_goal_spent_per_second", "ttft_p95"): 0.3,
            ("poolwatch_goal_allowed_per_second", "ttft_p95"): 0.5,
            ("poolwatch_goal_spent_per_second", "lost"): 0.02,
            ("poolwatch_goal_allowed_per_second", "lost"): 0.1002,
        },
        rel=0.01,
    )
    assert {each.labels.get("owner") for each in samples if "pool" in each.labels} == {"search"}
