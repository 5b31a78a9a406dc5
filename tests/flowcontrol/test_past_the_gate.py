"""What callers get past the gate, from simulated requests in a real Prometheus."""

import pytest

from flowcontrol.diagnosis.assess import assess
from flowcontrol.history import requests
from flowcontrol.history.latency import figures
from flowcontrol.history.latency.series import Instant, Series, Server
from flowcontrol.history.pool import PoolHistory
from flowcontrol.history.timeline import Timeline
from flowcontrol.measures.outcomes import MISTAKEN
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.request import Request
from flowcontrol.review import attainment, totals
from flowcontrol.spans import Span
from flowcontrol.tenants import models
from tests.flowcontrol.stacks import END, facts_with, judge, pool_of, reader_of, roots, serving
from tests.lab.stack import ENGINES, Caller, Stack, changing

WEB, AGENTS = Caller("web", 4), Caller("agents", 2)
NO_USAGE = Caller("digests", 3, priority=-10, asks_usage=False)
ADAPTER = Caller("agents", 1, model="qwen-sql")


def on_pod(request):
    return request.pod == 2


def of_agents(request):
    return request.caller.tenant == "agents"


def one_in(count):
    return lambda request: request.luck < 1 / count


def by_engine(name, fault=None, engines=ENGINES, **fields):
    return [Stack(f"{name}-{engine}", fault, engine=engine, **fields) for engine in engines]


FAILS_FAST = changing(on_pod, status=500)
STACKS = {
    stack.namespace: stack
    for stack in (
        *by_engine("well"),
        Stack("well-without-usage", callers=(WEB._replace(asks_usage=False), NO_USAGE)),
        Stack("well-unscraped", callers=(WEB, NO_USAGE), scrapes_engines=False),
        Stack("well-new-caller-without-usage", callers=(WEB, NO_USAGE._replace(since=0))),
        Stack("well-stops-asking-usage", changing(of_agents, asks_usage=False)),
        Stack("well-mistakes", changing(one_in(12), status=400), callers=(WEB, AGENTS, NO_USAGE)),
        Stack("well-one-callers-mistakes", changing(of_agents, status=400)),
        Stack("well-mistakes-without-statuses", changing(one_in(20), status=400), engine="trtllm"),
        Stack("well-rush-without-usage", callers=(NO_USAGE._replace(since=0, per_second=12),), scrape_seconds=15),
        Stack("well-mistakes-begin", changing(of_agents, status=400), callers=(WEB, AGENTS), scrape_seconds=15),
        Stack("well-busy", changing(gap=0.036, prefill=0.5), callers=(WEB, AGENTS, Caller("web", 10, since=0))),
        Stack("well-longer-prompts", changing(prompt=8000, prefill=0.9, gap=0.03)),
        *by_engine("fails", FAILS_FAST),
        *by_engine("hangs", frozen=(2,)),
        Stack("fails-each-minute", FAILS_FAST, scrape_seconds=60),
        Stack("fails-without-usage", FAILS_FAST, callers=(WEB._replace(asks_usage=False), NO_USAGE)),
        Stack("fails-unscraped", FAILS_FAST, scrapes_engines=False),
        Stack("hangs-without-usage", frozen=(2,), callers=(WEB._replace(asks_usage=False), NO_USAGE)),
        Stack("proxy-fails", changing(one_in(2), status=502, reaches_engine=False), callers=(NO_USAGE,)),
        Stack("statusless-fails", changing(one_in(2), status=500), callers=(NO_USAGE,), engine="trtllm"),
        Stack("some-stop", changing(one_in(50), gives_up_after=0.5), callers=(AGENTS,)),
        Stack("wrong-key", changing(status=401)),
        Stack(
            "long-slow",
            changing(gap=0.1),
            callers=(AGENTS,),
            seconds_before=1500,
            seconds_after=1200,
            scrape_seconds=30,
        ),
        Stack("loses-its-counts", changing(of_agents, asks_usage=False), scrapes_engines=False),
        Stack("nobody-has-the-model", changing(of_agents, status=404), callers=(WEB, ADAPTER)),
        *by_engine("preempts", changing(one_in(2), is_preempted=True), kv_after=0.98),
        *by_engine("slow-transfer", changing(transfer=2), engines=ENGINES[:2]),
        Stack("failing-transfer", lambda request: changing(transfer=0.02, transfer_fails=request.luck < 0.1)(request)),
        *by_engine("misses", changing(cached=0, prefill=0.3, gap=0.05), reports_cached=False),
        Stack(
            "agents-miss",
            lambda request: changing(cached=0.6 * (not of_agents(request)), gap=0.05)(request),
            callers=(AGENTS, WEB._replace(per_second=1)),
        ),
        # Faults that no rule names, each after a public report.
        # kubernetes-sigs/gateway-api-inference-extension 2928: the EPP takes over a second to take in a body.
        Stack("long-bodies", changing(in_epp=1.2)),
        # llm-d/llm-d 1564: the sidecar reuses connections that the engine has closed.
        Stack("sidecar-resets", changing(one_in(15), status=502, reaches_engine=False)),
        # vllm-project/vllm 12122: compiling one caller's grammar delays its first token by seconds.
        Stack("slow-grammar", changing(of_agents, in_queue=3.5)),
        # vllm-project/vllm 54017: a chat template answers one caller's parameter with a 500.
        Stack("template-fails", changing(of_agents, status=500), callers=(WEB, AGENTS, NO_USAGE)),
        # sgl-project/sglang 15129: requests for one adapter are never scheduled.
        Stack(
            "adapter-starved",
            changing(of_agents, in_queue=999, gives_up_after=10),
            callers=(WEB, ADAPTER),
            engine="sglang",
        ),
        # vllm-project/vllm 18217: with LoRA turned on, every token takes several times as long.
        *by_engine("slow-tokens", changing(gap=0.05)),
    )
}


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("prometheus"), STACKS.values()) as server:
        yield reader_of(server)


def facts_of(name, goals=""):
    return facts_with(pool_of(name), goals=goals)


@pytest.fixture
def judged(reader):
    return lambda name, goals="", at=END: judge(reader, facts_of(name, goals), at)


def named(start):
    return [name for name in STACKS if name.startswith(start)]


@pytest.mark.parametrize("name", named("well"))
def test_a_healthy_pool_is_ok_all_along(judged, name):
    for at in range(int(END) - 240, int(END) + 1, 20):
        pool = judged(name, at=at)
        assert (pool.state, pool.status.last_minute.lost) == ("ok", pytest.approx(0, abs=0.5)), at - END


@pytest.mark.parametrize("name", STACKS)
def test_the_share_that_is_lost_is_what_callers_lost(judged, name):
    expected = STACKS[name].lost_share(END - 1)
    assert judged(name).status.last_minute.lost_share == pytest.approx(expected, rel=0.15, abs=0.01)


@pytest.mark.parametrize("name", ["template-fails", "adapter-starved", "nobody-has-the-model", "fails-without-usage"])
def test_tenants_models_charts_and_goals_count_the_same_losses(judged, reader, name):
    pool, stack = judged(name), STACKS[name]
    for label, query in (("tenant", signals.TENANT_COUNTS), ("model", signals.MODEL_COUNTS)):
        counted = models.last_minute(reader, pool, END, query)
        assert sum(each.lost for each in counted.values()) == pytest.approx(pool.status.last_minute.lost, rel=0.03)
        for who, outcomes in counted.items():
            assert outcomes.lost_share == pytest.approx(stack.lost_share(END - 1, **{label: who}), abs=0.06), who

    span = Span(END - 600, END)
    lost = sum(how == "lost" for at, _, how in stack.endings if at < END)
    timeline = Timeline(pool.facts)
    past = PoolHistory(timeline, reader(requests.history(timeline, span)), *span)
    reviewed = totals.read_totals(reader, [pool.facts], span).pools[pool.facts.key]
    for counted in (past.count(span), reviewed.outcomes):
        # Until nearly all of two minutes' requests for a model have failed, they pass for callers' mistakes.
        early = counted.count([MISTAKEN]) if name == "nobody-has-the-model" else 0
        # With no token counts at all, the count follows the engines' rates, which take two minutes to rise.
        assert counted.lost + early == pytest.approx(lost, rel=0.25 if name == "fails-without-usage" else 0.1)
        assert early < counted.lost


def test_a_few_callers_who_stop_their_answers_raise_nothing(judged):
    assert {judged("some-stop", at=at).state for at in range(int(END) - 180, int(END) + 1, 20)} == {"ok"}


def test_callers_mistakes_are_counted_and_are_no_loss(judged):
    mistakes = [at for at, _, how in STACKS["well-mistakes"].endings if how == "mistaken" and END - 61 < at <= END - 1]
    assert judged("well-mistakes").status.last_minute.count([MISTAKEN]) == pytest.approx(len(mistakes), rel=0.25)


@pytest.mark.parametrize("name", [*named("fails-"), *named("hangs-")])
def test_a_ready_pod_that_does_no_work_is_named(judged, name):
    pool = judged(name)
    if name == "fails-unscraped":
        assert roots(pool) == ["requests-failed"]
        return
    assert (pool.state, roots(pool)) == ("critical", ["endpoint-failing"])
    assert "qwen-vllm-2" in pool.trouble.summary
    assert not any("EPP" in finding.step or "endpoints" in finding.step for finding in pool.findings)


def test_quick_errors_do_not_make_the_means_look_better(judged):
    well, failing = (judged(name).status.bands[0] for name in ("well-vllm", "fails-vllm"))
    assert [failing.latency_mean, failing.ttft_mean] == pytest.approx([well.latency_mean, well.ttft_mean], rel=0.1)
    assert any("errors like answers" in note for note in judged("fails-vllm").status.notes)


def test_what_cannot_be_known_is_said_once(judged):
    (note,) = judged("well-unscraped").status.notes
    assert "scrape the model servers" in note and "include_usage" in note
    assert not judged("well-without-usage").status.notes
    doubtful = judged("loses-its-counts")
    assert (doubtful.state, roots(doubtful)) == ("unknown", [])
    assert sum("no token count" in each for each in (*doubtful.unknowns, *doubtful.status.notes)) == 1


@pytest.mark.parametrize(
    ("start", "code", "word"),
    [
        ("nobody-has", "model-missing", "qwen-sql"),
        ("wrong-key", "model-missing", "though they have that model"),
        ("preempts", "kv-cache-full", "preempted"),
        ("slow-transfer", "kv-transfer-slow", "2 s each"),
        ("failing-transfer", "kv-transfer-failing", "fail"),
    ],
)
def test_a_cause_is_named_on_each_engine(judged, start, code, word):
    for pool in map(judged, named(start)):
        assert roots(pool) == [code], pool.facts.namespace
        assert word in pool.trouble.summary


@pytest.mark.parametrize(("name", "subject"), [*((name, None) for name in named("misses")), ("agents-miss", "agents")])
def test_a_lost_prefix_cache_is_no_slow_pod(judged, name, subject):
    pool = judged(name)
    assert [(cause.kind, cause.subject) for cause in pool.why.causes] == [("cache-missed", subject)]
    assert pool.state == "warning" and "prefix" in pool.trouble.step


@pytest.mark.parametrize(
    ("name", "code", "places"),
    [
        ("long-bodies", "slower-than-usual", ["first token", "in the EPP itself."]),
        ("proxy-fails", "requests-failed", ["the gateway or a sidecar"]),
        ("statusless-fails", "requests-failed", ["who gave the errors is not known"]),
        ("long-slow", "slower-than-usual", ["Inter-token latency is 100 ms"]),
        ("sidecar-resets", "requests-failed", ["the gateway or a sidecar"]),
        ("slow-grammar", "slower-than-usual", ["first token", "in the engines' queues, for tenant agents."]),
        ("template-fails", "requests-failed", ["Tenant agents loses 100%"]),
        ("adapter-starved", "requests-failed", ["cut or hung", "Model qwen-sql loses 100%"]),
        *((name, "slower-than-usual", ["Inter-token latency is 50 ms", "in decode."]) for name in named("slow-tokens")),
    ],
)
def test_a_fault_that_no_rule_names_is_placed(judged, name, code, places):
    pool = judged(name)
    assert roots(pool) == [code]
    assert all(place in pool.trouble.summary for place in places), pool.trouble.summary
    assert "qwen-vllm" not in pool.trouble.summary


@pytest.mark.parametrize("measure", ["ttft_p95", "ttft_p99", "ttft_mean", "itl_mean", "itl_p95", "latency_mean"])
def test_a_goal_decides_the_state(judged, measure):
    missed, met = ("25ms", "100ms") if measure.startswith("itl") else ("200ms", "8s")
    assert roots(judged("well-busy", f"{measure}={missed}")) == ["goal-missed"]
    assert judged("well-busy", f"{measure}={met}").state == "ok"


def test_a_band_that_meets_its_goals_is_not_held_to_its_past(judged):
    assert judged("slow-grammar", "ttft_p95=8s").state == "ok"
    assert roots(judged("slow-tokens-vllm", "ttft_p95=8s")) == ["slower-than-usual"]


def test_a_review_measures_the_time_between_tokens(reader):
    facts = facts_of("slow-tokens-vllm", "itl_mean=30ms, itl_p95=100ms")
    reviewed = totals.read_totals(reader, [facts], Span(END - 180, END)).pools[facts.key]
    goals = assess(facts, reader(Request.moment(END, [facts.namespace])), END).goals.goals
    top, *_ = attainment.of_bands(reviewed, goals)
    states = {each.goal.measure: (each.state, each.mean) for each in top.goals}
    assert states == {"itl_mean": ("missed", pytest.approx(0.05)), "itl_p95": ("met", None), "lost": ("met", None)}


@pytest.mark.parametrize("engine", ENGINES)
def test_each_engine_has_its_timings_and_cache_hits_read(reader, engine):
    timeline = Timeline(facts_of(f"well-{engine}"))
    instant = Series(timeline, reader(requests.timings_at(timeline, signals.ENGINE_TIMINGS, END)), END).at_moment(END)
    times = figures.of_pool(instant)
    shown = [times.queue, times.prefill, times.token_gap.mean, times.cache_hit_share]
    assert shown == pytest.approx([0.005, 0.1, 0.02, 0.6], rel=0.05)
    assert times.token_gap.p95 == (0, 0.025)


def test_a_split_request_counts_once_in_the_pools_cache_hits():
    def server(role, hits):
        return Server(role, role, {Signal.CACHE_QUERIES: {(): 1000}, Signal.CACHE_HITS: {(): hits}})

    instant = Instant(epps=[], servers=[server("prefill", 500), server("decode", 0)])
    assert figures.of_pool(instant).cache_hit_share == 0.5
