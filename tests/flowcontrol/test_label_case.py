"""A back end that keeps label values in another case gives the same figures."""

import re
import time
from collections import Counter
from functools import partial

import pytest

from flowcontrol.history.why import lookback
from flowcontrol.measures.outcomes import OutcomeSeries
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.read import read
from flowcontrol.review import sweep
from flowcontrol.spans import Span
from tests.facts import facts_for
from tests.lab import manifests, reading
from tests.lab.epp import Epp
from tests.lab.prometheus import recorded

END = time.time() // 60 * 60 - 3600
START = END - 600
CASES = {"lower": str.lower, "upper": str.upper}
EPP = "qwen-epp-0"


def lines(namespace):
    rates = {(100, "Dispatched"): 2, (-10, "EvictedTTL"): 1 if namespace in CASES else 0}
    epp = Epp(namespace, rates=rates, errors={(100, "BadRequest"): 1}, wait=0.5)
    spell = CASES.get(namespace, str.lower)
    for line in recorded(epp, START, END):
        yield re.sub(r'(outcome|error_code|stage)=("\w+")', lambda match: f"{match[1]}={spell(match[2])}", line)


@pytest.fixture(scope="module")
def prometheus(filled):
    return filled([line for namespace in (*CASES, "calm") for line in lines(namespace)])


@pytest.mark.parametrize("namespace", CASES)
def test_requests_end_as_they_did(prometheus, namespace):
    target = reading.between(prometheus, END - 120, END, [signals.TRAFFIC, *signals.EPP_TIMINGS]).namespaces[namespace][
        EPP
    ]
    traffic = target[TableName.TRAFFIC]
    assert {outcome for _, outcome in traffic.row(Signal.OUTCOMES)} == {"Dispatched", "EvictedTTL"}
    counts = OutcomeSeries(traffic).within(Span(END - 60, END)).counts
    assert +Counter(counts) == {(100, "Dispatched"): 120, (100, "CallerErrorInEpp"): 60, (-10, "EvictedTTL"): 60}
    assert target[TableName.TIMINGS].row(Signal.WAIT_COUNT) == {("100",): pytest.approx(2, rel=0.01)}
    assert {stage for stage, *_ in target[TableName.SATURATION].row(Signal.SATURATION)} == {"effective", "decode"}


@pytest.mark.parametrize("namespace", CASES)
def test_the_past_tells_served_from_unserved(prometheus, namespace):
    past = next(lookback.pasts(partial(read, prometheus), facts_for(manifests.Pool(namespace)), END))
    demand = past.namespaces[namespace][EPP][TableName.DEMAND]
    traffic = past.namespaces[namespace][EPP][TableName.TRAFFIC]
    assert traffic.row(Signal.OUTCOMES) == {("100", "Dispatched"): 1200, ("-10", "EvictedTTL"): 600}
    assert demand.row(Signal.RELEASED) == {("100", ""): 1200, ("100", "tenant-0"): 1200}


def test_a_sweep_takes_no_served_request_and_no_callers_error_for_harm(prometheus):
    namespaces = reading.moment(prometheus, END).namespaces
    pools = [facts_for(manifests.Pool(namespace)) for namespace in namespaces]
    found = sweep.read_sweep(partial(read, prometheus), pools, Span(START, END)).pools
    assert {key.namespace for key, pool in found.items() if pool.suspect} == set(CASES) < set(namespaces)
