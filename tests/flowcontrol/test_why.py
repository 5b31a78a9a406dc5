"""Each kind of cause, put into a pool on purpose and read back through a real Prometheus."""

import time
import uuid
from dataclasses import dataclass, field, replace
from functools import partial
from urllib.parse import quote_plus

import pytest

from dashboard.display.names import by_name
from flowcontrol.diagnosis.assess import assess
from flowcontrol.history import changes
from flowcontrol.history.pool import PoolHistory
from flowcontrol.history.timeline import Timeline
from flowcontrol.history.why import lookback
from flowcontrol.history.why.explain import explain
from flowcontrol.prometheus import client, fetch, signals
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.promql import QueryBuilder
from flowcontrol.prometheus.read import read
from flowcontrol.prometheus.window import Window
from flowcontrol.whatif import estimator
from flowcontrol.whatif.estimate import Changes
from flowcontrol.whatif.scenario import Baseline, Comparison, Scenario
from tests.facts import facts_for
from tests.lab import manifests, reading
from tests.lab.prometheus import Prometheus
from tests.lab.traffic import Load, Site, Tenant

END = time.time() // 7200 * 7200 - 7200 + 3600
CONFIG = """featureGates: [flowControl]
plugins:
- {type: concurrency-detector, parameters: {maxConcurrency: %d}}
- {type: round-robin-fairness-policy, name: turns}
flowControl:
  saturationDetector: {pluginRef: concurrency-detector}
"""
TURNS = "  priorityBands: [{priority: 0, fairnessPolicyRef: turns}]\n"
USUAL = Load({"web": Tenant(100, 1.5), "big": Tenant(0, 4.5), "docs": Tenant(0, 1), "ocr": Tenant(0, 0.5)})
FLOOD = USUAL.changed("ocr", per_second=25)
BUSY = USUAL.scaled(requests=2)
GPU = replace(USUAL.scaled(requests=4), limit=64, slows_with_batch=True)
CROWD = replace(USUAL, tenants=USUAL.tenants | {f"t{index}": Tenant(0, 0.01) for index in range(60)})


@dataclass
class Scene:
    """A pool that is calm, and then under another load."""

    after: Load
    before: Load = USUAL
    site: dict = field(default_factory=dict)
    calm_seconds: int = 240
    bad_seconds: int = 180
    interval: int = 15

    def load_at(self, second):
        return self.before if second <= self.calm_seconds else self.after


class Creep(Scene):
    def load_at(self, second):
        return USUAL.scaled(requests=2.4 + 1.1 * second / (self.calm_seconds + self.bad_seconds))


SCENES = {
    "usual": Scene(USUAL),
    "harmless-rise": Scene(USUAL.changed("big", per_second=12)),
    "harmless-length": Scene(USUAL.scaled(tokens=2)),
    "flood": Scene(FLOOD),
    "flood-fair": Scene(replace(FLOOD, takes_turns=True)),
    "flood-old": Scene(FLOOD, site={"old_names": True, "engines": False}),
    "flood-60s": Scene(FLOOD, calm_seconds=300, bad_seconds=300, interval=60),
    "flood-for-hours": Scene(FLOOD, calm_seconds=3600, bad_seconds=5 * 3600, interval=60),
    "flood-of-many": Scene(CROWD.changed("ocr", per_second=25), CROWD),
    "flood-on-gpu": Scene(GPU.changed("ocr", per_second=200), GPU),
    "flood-no-id": Scene(USUAL.changed("default-flow", per_second=25)),
    "newcomer": Scene(USUAL.changed("new", per_second=25)),
    "heavy-few": Scene(
        USUAL.changed("ocr", per_second=2.5, tokens=800), USUAL.changed("ocr", per_second=0.2, tokens=800)
    ),
    "everybody": Scene(USUAL.scaled(requests=4.5)),
    "creep": Creep(USUAL, calm_seconds=9000, bad_seconds=1800, interval=60),
    "longer": Scene(USUAL.scaled(tokens=4.5)),
    "longer-one": Scene(USUAL.changed("docs", tokens=1600)),
    "longer-unmetered": Scene(USUAL.scaled(tokens=4.5), site={"tokens": False}),
    "longer-blind": Scene(USUAL.scaled(tokens=4.5), site={"tokens": False, "engines": False}),
    "pods-lost": Scene(replace(USUAL, slowness=(1,))),
    "all-slow": Scene(replace(USUAL, slowness=(4,) * 6)),
    "all-slow-unscraped": Scene(replace(USUAL, slowness=(4,) * 6), site={"engines": False}),
    "all-slow-no-loss": Scene(replace(USUAL, slowness=(2.5,) * 6), bad_seconds=120),
    "one-slow": Scene(replace(USUAL, slowness=(1, 1, 3, 1, 1, 1))),
    "one-slow-unscraped": Scene(replace(USUAL, slowness=(1, 1, 3, 1, 1, 1)), site={"engines": False}),
    "two-slow": Scene(replace(USUAL, slowness=(1, 4, 1, 1, 4, 1))),
    "limit-cut": Scene(replace(USUAL, limit=2, epp="qwen-epp-1")),
    "flood-and-restart": Scene(replace(FLOOD, epp="qwen-epp-1")),
    "flood-and-pods": Scene(replace(USUAL.changed("ocr", per_second=8), slowness=(1, 1))),
    "always-bad": Scene(FLOOD, FLOOD),
    "just-shrunk": Scene(replace(BUSY, slowness=(1,)), BUSY, bad_seconds=15, interval=5),
    "just-grown": Scene(BUSY, replace(BUSY, slowness=(1,)), bad_seconds=15, interval=5),
    "just-queued": Scene(USUAL.changed("ocr", per_second=15.2), bad_seconds=5, interval=5),
    "flood-is-over": Scene(USUAL, FLOOD, bad_seconds=45, interval=5),
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    server = Prometheus(tmp_path_factory.mktemp("why"))
    lines = []
    for name, scene in SCENES.items():
        seconds = scene.calm_seconds + scene.bad_seconds
        lines += Site(name, **scene.site).lines(scene.load_at, END - seconds, seconds, scene.interval)
    server.fill(lines)
    with server:
        yield fetch.Prometheus(client.Client(client.Connection(server.url)), QueryBuilder())


def facts(name, load):
    config = CONFIG % load.limit + (TURNS if load.takes_turns else "")
    pool = manifests.Pool(name, config=config, priorities=(100,), pods=len(load.slowness))
    found = facts_for(pool, pool.epp(load.epp, started=manifests.stamp(END - 86_400)))
    (replica,) = (each for each in found.replicas if each.name == load.epp)
    return replace(found, replicas=(replace(replica, loaded_text=config),))


@pytest.fixture(scope="module")
def judge(source):
    at = END + 2
    window = reading.moment(source, at)

    def assessed(name, recorded=None, pasts=None):
        now = facts(name, SCENES[name].after)
        pool = assess(now, window, at)
        if pool.strain is None:
            return pool
        why = explain(pool, pasts or lookback.pasts(partial(read, source), now, at), lambda _: recorded, at)
        return assess(now, window, at, why=why)

    return assessed


@pytest.mark.parametrize(
    ("name", "causes", "findings"),
    [
        ("usual", [], set()),
        ("harmless-rise", [], set()),
        ("harmless-length", [], set()),
        ("flood", [("more-requests", "ocr")], {"tenant-crowding"}),
        ("flood-fair", [("more-requests", "ocr")], set()),
        ("flood-old", [("more-requests", "ocr")], {"tenant-crowding"}),
        ("flood-60s", [("more-requests", "ocr")], {"tenant-crowding"}),
        ("flood-for-hours", [("more-requests", "ocr")], {"tenant-crowding"}),
        ("flood-of-many", [("more-requests", "ocr")], {"tenant-crowding"}),
        ("flood-on-gpu", [("more-requests", "ocr")], {"tenant-crowding"}),
        ("flood-no-id", [("more-requests", None)], set()),
        ("newcomer", [("more-requests", "new")], {"tenant-crowding"}),
        ("heavy-few", [("more-requests", "ocr")], {"tenant-crowding"}),
        ("everybody", [("more-requests", None)], set()),
        ("creep", [("more-requests", None)], set()),
        ("longer", [("longer-requests", None)], set()),
        ("longer-one", [("longer-requests", "docs")], {"tenant-crowding"}),
        ("longer-unmetered", [("longer-requests", None)], set()),
        ("longer-blind", [("longer-requests", None)], set()),
        ("pods-lost", [("fewer-endpoints", None)], set()),
        ("all-slow", [("slower-endpoints", None)], set()),
        ("all-slow-unscraped", [("slower-endpoints", None)], set()),
        ("all-slow-no-loss", [("slower-endpoints", None)], set()),
        ("one-slow", [("slower-endpoints", "qwen-vllm-2")], {"endpoint-slow"}),
        ("one-slow-unscraped", [("slower-endpoints", "qwen-vllm-2")], {"endpoint-slow"}),
        ("two-slow", [("slower-endpoints", None)], {"endpoint-slow"}),
        ("limit-cut", [("config-changed", None)], set()),
        ("flood-and-restart", [("more-requests", "ocr")], {"tenant-crowding"}),
        ("flood-and-pods", [("fewer-endpoints", None), ("more-requests", "ocr")], {"tenant-crowding"}),
    ],
)
def test_what_moved_is_named_and_nothing_else(judge, name, causes, findings):
    pool = judge(name)
    assert [(cause.kind, cause.subject) for cause in pool.why.causes] == causes
    assert {finding.code for finding in pool.findings} & {"tenant-crowding", "endpoint-slow"} == findings
    assert not pool.why.doubt


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("flood", "Limit ocr to 1 a second at the gateway"),
        ("flood-fair", "The others in band 0 are not hurt"),
        ("everybody", "Add endpoints"),
        ("pods-lost", "bring those pods back"),
        ("one-slow", "the log of qwen-vllm-2"),
        ("limit-cut", "Roll the EPP back"),
    ],
)
def test_the_next_step_follows_the_cause(judge, name, step):
    assert step in judge(name).trouble.step


@pytest.mark.parametrize(("name", "within"), [("flood", 15), ("one-slow", 15), ("flood-for-hours", 600)])
def test_a_cause_has_the_time_at_which_it_began(judge, name, within):
    assert judge(name).why.causes[0].began == pytest.approx(END - SCENES[name].bad_seconds, abs=within)


def test_the_figures_are_those_before_and_now(judge):
    figures = {figure.label: (figure.before, figure.now) for figure in judge("longer").why.figures}
    assert figures["Requests a second"] == pytest.approx((7.5, 7.5), rel=0.15)
    assert figures["Tokens in an answer"] == pytest.approx((80, 285), rel=0.1)
    assert figures["Inter-token latency, ms"] == pytest.approx((25, 25))
    assert figures["Endpoints"] == (6, 6)


def test_with_no_tokens_it_says_what_it_cannot_tell(judge):
    assert "whether answers grew or pods slowed" in judge("longer-blind").why.causes[0].summary


def test_a_rollout_on_record_has_its_diff(judge):
    (cause,) = judge("limit-cut", recorded=facts("limit-cut", USUAL)).why.causes
    assert "from about 8 to 2" in cause.summary
    assert "-- {type: concurrency-detector, parameters: {maxConcurrency: 8}}" in cause.diff


def test_a_config_that_came_from_another_config_map_is_not_quoted(judge):
    before = facts("limit-cut", USUAL)
    moved = tuple(replace(each, config=replace(each.config, configmap="private")) for each in before.replicas)
    (cause,) = judge("limit-cut", recorded=replace(before, replicas=moved)).why.causes
    assert (cause.kind, cause.diff) == ("config-changed", "")


def test_a_rollout_that_is_known_to_have_changed_nothing_is_not_blamed(judge):
    unchanged = facts("limit-cut", replace(USUAL, limit=2))
    why = judge("limit-cut", recorded=unchanged).why
    assert why.causes == ()
    assert "as they were" in why.doubt


def test_no_calm_and_no_past_are_unknown_and_not_usual(judge):
    assert "no baseline" in judge("always-bad").why.doubt
    unread = judge("flood", pasts=[Window.failed("Prometheus is down")]).why
    assert (unread.causes, unread.doubt, unread.is_unread) == (
        (),
        "The pool's past cannot be read: Prometheus is down.",
        True,
    )


def test_only_the_busiest_tenants_are_fetched(source):
    past = next(lookback.pasts(partial(read, source), facts("flood-of-many", CROWD), END))
    columns = past.namespaces["flood-of-many"]["qwen-epp-0"][Signal.RELEASED.table].columns
    assert 4 <= len({column[2] for column in columns if len(column) == 3} - {""}) <= 12


@pytest.mark.parametrize("name", ["just-shrunk", "just-grown"])
def test_a_change_of_size_is_no_drift_of_the_epps_count(judge, name):
    assert not {"saturation-suspect", "in-flight-drift"} & {finding.code for finding in judge(name).findings}


def test_a_queue_that_has_just_built_up_is_not_ok(judge):
    pool = judge("just-queued")
    assert (pool.trouble, pool.state) == (None, "unknown")
    assert "have queued in band 0" in pool.unknowns[0]


def test_losses_that_have_stopped_call_for_no_pods(judge):
    trouble = judge("flood-is-over").trouble
    assert (trouble.code, trouble.command) == ("ttl-expired", "")
    assert trouble.step.startswith("The losses have stopped")


def test_more_demand_calls_for_no_restart(judge):
    expired = next(finding for finding in judge("longer").findings if finding.code == "ttl-expired")
    assert ("Add endpoints" in expired.step, expired.command, expired.caution) == (True, "", "")


def test_an_estimate_follows_answers_that_grew(source):
    pool = facts("longer", USUAL)
    past = PoolHistory(Timeline(pool), reading.between(source, END - 420, END, signals.LIVE), END - 400, END)
    baseline = Baseline(CONFIG % 8, endpoints=6, objectives=(100,), is_pool=True)
    current = Comparison(baseline, Scenario()).current
    streams = estimator.from_history(past, current).workload(current, Changes()).traffic
    seconds = [stream.service_seconds for stream in streams if stream.priority == 0]
    assert seconds[-1] > 3 * seconds[0]


def test_a_band_is_named_once(judge):
    setup = judge("usual").status.setup
    assert (
        by_name("In bands 100 (qwen-p100) and 0, and band 100.", setup)
        == "In bands qwen-p100 and 0, and band qwen-p100."
    )


def test_pods_that_stopped_being_ready_are_a_change_even_with_no_record():
    pool = facts("lost", USUAL)
    gone = replace(pool.pods[0], ready=False, created=END - 900, ready_changed=END - 60)
    starting = replace(pool.pods[1], ready=False, created=END - 31, ready_changed=END - 30)
    past = PoolHistory(Timeline(replace(pool, pods=(gone, starting))), Window(configured=False), END - 300, END)
    assert [change.text for change in changes.between(past)] == ["qwen-vllm-0 stopped being Ready."]


def test_the_queries_of_the_past_cover_their_table_and_fit_the_url_limit_of_common_proxies():
    asked = {signal for query in lookback.QUERIES for signal in query.signals}
    assert asked >= {signal for signal in Signal if signal.table is Signal.RELEASED.table}
    epps = (
        QueryBuilder().within(["inference-production"]).of_pods(f"qwen3-32b-epp-5d8f7c6b94-hwzs{n}" for n in range(2))
    )
    tenants = epps.of_tenants(str(uuid.UUID(int=number)) for number in range(4))
    texts = [text for query in lookback.QUERIES for text in query.texts(epps)]
    texts += [text for query in lookback.QUERIES if query.by_tenant for text in query.texts(tenants)]
    assert max(len(quote_plus(text)) for text in texts) < 8000
