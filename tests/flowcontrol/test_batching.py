import math
import random

import pytest

from flowcontrol.epp.config import loader
from flowcontrol.forecast import fit, measurements, outcomes
from flowcontrol.forecast.batching import ContinuousBatching
from flowcontrol.forecast.engines import Flight
from flowcontrol.forecast.measurements import Measurement
from flowcontrol.forecast.trace import Request, WorkloadError
from flowcontrol.forecast.workload import Workload

NO_GATE = loader.load("plugins: []")
BASE, PER_SEQUENCE, PER_PROMPT_TOKEN, DELAY = 0.01, 0.0001, 0.00002, 0.05
HEADER = "running,finished_per_second,prompt_tokens,output_tokens,prefill_seconds,decode_seconds,latency_seconds"


def measured(running, prompt=500, output=100, prefill=None, queue=0):
    """What an engine with the costs above does in a steady batch."""
    step = BASE + running * (PER_SEQUENCE + PER_PROMPT_TOKEN * prompt / output)
    prefill = prefill or step + PER_PROMPT_TOKEN * prompt
    return Measurement(
        running=running,
        finished_per_second=running / (step * output),
        prompt_tokens=prompt,
        output_tokens=output,
        prefill_seconds=prefill,
        decode_seconds=step * output - prefill,
        latency_seconds=step * output + DELAY + queue,
    )


ROWS = [measured(running) for running in (10, 20, 40)]


def forecast(open_requests=0, config=NO_GATE, **keys):
    clients = [{"priority": 0, "open_requests": open_requests}] if open_requests else []
    pool = {"endpoints": 1, "slots": 256, "engine": ROWS, "duration_seconds": 60, "clients": clients}
    return outcomes.forecast(config, Workload(**pool | keys), [0])


def costs(model):
    return model.base, model.per_sequence, model.per_prompt_token, model.delay


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        # The prefill times are of bunches and tell nothing, but the shapes differ.
        [measured(running, prompt, prefill=0.3) for running in (10, 40) for prompt in (200, 2000)],
    ],
)
def test_the_fit_finds_the_costs_that_made_the_rows(rows):
    assert costs(fit.fit(rows)) == pytest.approx((BASE, PER_SEQUENCE, PER_PROMPT_TOKEN, DELAY), rel=0.05)


def test_bunched_prefills_of_one_shape_still_give_the_right_slowing():
    model = fit.fit([measured(running, prefill=0.1) for running in (10, 20, 40)])
    assert model.per_sequence > 0 < model.per_prompt_token
    assert model.running_seconds(80, 500, 100) == pytest.approx(measured(80).running_seconds, rel=0.02)


def test_a_queue_in_an_overloaded_row_is_not_taken_for_slowness():
    model = fit.fit([*ROWS, measured(64, queue=30)])
    assert (model.delay, model.running_seconds(64, 500, 100)) == pytest.approx((DELAY, 2.28), rel=0.03)


@pytest.mark.parametrize("loads", [[], [30], [30, 32], [0.1, 0.4]])
def test_one_load_cannot_show_how_an_engine_slows(loads):
    with pytest.raises(fit.CannotFit):
        fit.fit([measured(running) for running in loads])


def test_any_measurements_give_steps_that_take_time_or_a_reason():
    chance = random.Random(0)
    models = []
    for _ in range(300):
        rows = []
        for _ in range(chance.randint(2, 5)):
            running, prefill, decode = (10 ** chance.uniform(-2, 2) for _ in range(3))
            seconds = prefill + decode
            tokens = [chance.choice([1, 100, 9000]) for _ in range(2)]
            cells = running, running / seconds, *tokens, prefill, decode, seconds * chance.uniform(1, 3)
            rows.append(Measurement(**dict(zip(HEADER.split(","), cells, strict=True))))
        try:
            models.append(fit.fit(rows))
        except fit.CannotFit as error:
            assert "one load" in str(error)
    assert len(models) > 150
    assert all(model.base > 0 and min(costs(model)) >= 0 for model in models)


def step_by_step(requests, model, slots, budget):
    """The plain engine that the real one must equal: each request's start, first token and end."""
    pending, running, times, now = list(requests), [], {}, 0.0
    while pending or running:
        if not running:
            now = max(now, pending[0].second + model.delay)
        left = budget
        for each in running:
            chunk = min(left, each["prompt"])
            each["prompt"] -= chunk
            left -= chunk
        while left and pending and len(running) < slots and pending[0].second + model.delay <= now:
            request = pending.pop(0)
            chunk = min(left, request.prompt_tokens)
            running.append({"request": request, "prompt": request.prompt_tokens - chunk, "made": 0})
            times[request] = [now]
            left -= chunk
        now += model.base + model.per_sequence * len(running) + model.per_prompt_token * (budget - left)
        for each in [each for each in running if not each["prompt"]]:
            each["made"] += 1
            if each["made"] == 1:
                times[each["request"]].append(now)
            if each["made"] == each["request"].output_tokens:
                times[each["request"]].append(now)
                running.remove(each)
    return times


@pytest.mark.parametrize("seed", range(12))
def test_skipping_ahead_gives_what_stepping_through_every_token_gives(seed):
    chance = random.Random(seed)
    seconds = chance.choice([0.1, 5, 60])
    requests = sorted(
        Request(chance.uniform(0, seconds), 0, 0, 0, "", chance.choice([1, 256, 700, 3000]), chance.choice([1, 2, 90]))
        for _ in range(60)
    )
    slots, budget = chance.choice([1, 4, 64]), chance.choice([256, 8192])
    load = Workload(endpoints=2, slots=slots, engine=ROWS, max_batched_tokens=budget, trace=requests)
    finished = []
    engines = ContinuousBatching(load, "both", None, finished.append)
    for index, request in enumerate(requests):
        while engines.next_event <= request.second:
            engines.advance()
        engines.accept(Flight(request, index % 2, request.second), request.second)
    while engines.next_event < math.inf:
        engines.advance()

    expected = {}
    for endpoint in range(2):
        expected |= step_by_step(requests[endpoint::2], load.engine_model, slots, budget)
    assert len(finished) == len(requests)
    for flight in finished:
        assert [flight.started, flight.first_token, flight.finished] == pytest.approx(expected[flight.request])
    assert engines.gauges(0) == (0, 0)


@pytest.mark.parametrize("running", [10, 40, 120])
def test_a_forecast_gives_back_what_the_engine_would_do(running):
    row = measured(running)
    band = forecast(traffic=[{"priority": 0, "per_second": row.finished_per_second}], duration_seconds=300).band(0)
    assert band.mean("latency_mean") == pytest.approx(row.latency_seconds, rel=0.1)


def test_four_times_the_callers_are_not_served_four_times_as_fast():
    few, many = (forecast(callers).band(0).mean("served_per_second") for callers in (30, 120))
    assert (few, many) == pytest.approx((30 / 1.65, 120 / 3.45), rel=0.05)


@pytest.mark.parametrize("engine", [{}, {"engine": [], "service_seconds": 1.8}])
def test_a_backlog_that_drains_after_the_run_does_not_count_as_served(engine):
    band = forecast(slots=40, traffic=[{"priority": 0, "per_second": 80}], **engine).band(0)
    assert band.mean("dispatched_share") == 1
    assert band.mean("served_per_second") == pytest.approx(40 / 1.8, rel=0.05)


def test_the_kv_cache_follows_tokens():
    result = forecast(
        trace=[Request(0, 0, 0, 0, "", 2000, 4000), Request(50, 0, 0, 0, "", 1, 1)], kv_cache_tokens=10**4
    )
    used = [saturation * 0.8 for saturation in result.saturations]
    assert (used[0], used[40], max(used), used[90]) == pytest.approx((0.2, 0.4, 0.6, 0), abs=0.02)


def test_an_answer_far_larger_than_the_kv_cache_is_still_skipped_through():
    load = Workload(endpoints=1, slots=1, engine=ROWS, kv_cache_tokens=100, trace=[Request(0, 0, 0, 0, "", 1, 10**7)])
    finished = []
    engines = ContinuousBatching(load, "both", None, finished.append)
    engines.accept(Flight(load.trace[0], 0, 0), 0)
    for _ in range(200):
        if not finished:
            engines.advance()
    assert finished


def test_a_full_kv_cache_preempts_and_so_serves_less_than_as_many_slots():
    by_cache, by_slots = (
        forecast(40, tokens_cv=0.3, **keys).band(0) for keys in ({"kv_cache_tokens": 5500}, {"slots": 10})
    )
    assert by_slots.mean("preempted_share") == 0 < by_cache.mean("preempted_share")
    assert 0.8 < by_cache.mean("served_per_second") / by_slots.mean("served_per_second") < 1


def test_a_preempted_request_is_prefilled_anew_and_keeps_its_first_token():
    older, newer = Request(0, 0, 0, 0, "", 100, 400), Request(0.001, 0, 0, 0, "", 100, 400)
    load = Workload(endpoints=1, slots=2, engine=ROWS, kv_cache_tokens=600, trace=[older, newer])
    finished = []
    engines = ContinuousBatching(load, "both", None, finished.append)
    for request in load.trace:
        engines.accept(Flight(request, 0, request.second), request.second)
    fullest = 0
    while engines.next_event < math.inf:
        engines.advance()
        fullest = max(fullest, engines.gauges(0)[1])
    first, second = finished
    assert (first.was_preempted, second.was_preempted, second.first_token < 0.1) == (False, True, True)
    # Both had made 200 tokens when the cache was full. The newer then prefills 300, and makes its other 200 alone.
    model = load.engine_model
    rest = 200 * model.step_seconds(1) + 300 * model.per_prompt_token
    assert second.finished - first.finished == pytest.approx(rest, rel=0.01)
    assert (fullest <= 1, engines.gauges(0)) == (True, (0, 0))


def test_cached_tokens_are_not_prefilled_and_share_the_kv_cache():
    sizes = {"prompt_tokens": 5000, "cached_share": 0.9, "kv_cache_tokens": 30_000}
    shared, apart = (forecast(30, prefix_sharing=sharing, **sizes) for sharing in (1, 0))
    assert shared.band(0).mean("latency_mean") == pytest.approx(forecast(30).band(0).mean("latency_mean"))
    assert not shared.caveats.beyond_measured
    assert apart.band(0).mean("engine_wait_mean") > 3


def test_the_wait_for_a_slot_in_a_load_test_is_not_taken_for_a_larger_batch():
    full = measured(16)
    waited = full.running_seconds
    queued = full.model_copy(
        update={"running": 32, "prefill_seconds": full.prefill_seconds + waited, "latency_seconds": 2 * waited}
    )
    model = fit.fit([measured(4), queued], slots=16)
    assert model.running_seconds(16, 500, 100) == pytest.approx(full.running_seconds, rel=0.02)


def test_one_load_will_do_if_the_slowing_may_be_guessed():
    def latency(callers):
        return forecast(callers, engine=[measured(30)], guess_slowing=True).band(0).figures["latency_mean"]

    assert latency(30).mean == pytest.approx(measured(30).latency_seconds, rel=0.05)
    far = latency(150)
    assert far.least < measured(150).latency_seconds < far.most
    assert far.most / far.least > 1.5 * latency(30).most / latency(30).least


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"open_requests": 30}, []),
        ({"open_requests": 200, "slots": 40}, []),
        ({"open_requests": 200}, ["where the most measured is 40"]),
        ({"open_requests": 2}, ["far smaller than the least measured, 10"]),
        ({"open_requests": 30, "output_tokens": 400}, ["Answers average 400 tokens, beyond the measured 100"]),
        ({"open_requests": 30, "prompt_tokens": 50}, ["Prompts average 50 tokens"]),
    ],
)
def test_it_says_when_a_scenario_lies_beyond_the_measurements(keys, said):
    caveats = forecast(**keys).caveats
    assert caveats.engine == "continuous-batching"
    for words, sentence in zip(said, caveats.beyond_measured, strict=True):
        assert words in sentence


def test_it_says_when_the_fit_is_poor():
    erratic = [*ROWS, measured(20).model_copy(update={"output_tokens": 30})]
    assert "poorly" in forecast(20, engine=erratic).caveats.assumptions[0]
    assert not forecast(20, kv_cache_tokens=10**6).caveats.assumptions


def test_measurements_read_the_same_from_a_spreadsheet():
    saved = f"H100\r\n{HEADER.replace(',', ';').replace('_', ' ').title()}\r\n10;8;500;100;0,05;1,2;1,3\r\n"
    assert measurements.parse(saved) == measurements.parse(f"{HEADER}\n10,8,500,100,0.05,1.2,1.3")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("10,8,500,100,50,1200,1300", "times in seconds"),
        ("10,64,500,100,0.05,1.2,1.3", "one endpoint's figures"),
        ("10,8,500,100,0.05,1.2,0.2", "latency_seconds is less"),
        ('10,8,"1,024",100,0.05,1.2,1.3', "two ways"),
        ("10,8,500,0,0.05,1.2,1.3", "output_tokens"),
        ("10,8,500,100,,1.2,1.3", "prefill_seconds"),
    ],
)
def test_a_bad_measurement_is_named(row, cause):
    with pytest.raises(WorkloadError, match=f"line 2.*{cause}"):
        measurements.parse(f"{HEADER}\n{row}\n")


@pytest.mark.parametrize("running", [10, 80])
def test_the_time_between_tokens_is_that_of_the_engines_steps(running):
    traffic = [{"priority": 0, "per_second": measured(running).finished_per_second}]
    band = forecast(traffic=traffic, duration_seconds=300).band(0)
    step = BASE + running * (PER_SEQUENCE + PER_PROMPT_TOKEN * 500 / 100)
    assert band.mean("itl_mean") == pytest.approx(step, rel=0.1)
