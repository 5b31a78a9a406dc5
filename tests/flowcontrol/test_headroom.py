"""How much more traffic a pool takes."""

import pytest

from flowcontrol.diagnosis.goals import Goal
from flowcontrol.epp.config import loader
from flowcontrol.forecast.workload import Workload
from flowcontrol.whatif import headroom, sizing

CONFIG = """featureGates: [flowControl]
plugins: [{type: concurrency-detector, parameters: {maxConcurrency: 10}}]
flowControl: {saturationDetector: {pluginRef: concurrency-detector}}
"""


@pytest.mark.parametrize("limit", [0.3, 0.8, 1.02, 1.7, 4.4])
@pytest.mark.parametrize("error", [0.7, 1, 1.4])
def test_the_search_ends_just_under_the_limit_whatever_its_guess(limit, error):
    found = headroom.search(lambda times: times <= limit, limit * error, is_enough=limit >= 1)
    assert 0.82 * limit <= found.times <= limit
    assert not found.is_least


def test_the_search_says_what_it_did_not_find():
    assert headroom.search(lambda _: True, 40, is_enough=True).sentence.startswith("Takes at least 10 times its peak")
    assert headroom.search(lambda _: False, 0.5, is_enough=False) is None


def test_a_pool_takes_less_than_its_slots_hold_and_more_with_more_pods():
    # 10 requests a second of 2 s each fill two endpoints.
    traffic = [{"priority": 0, "per_second": 10, "service_seconds": 2}]
    workload = Workload.model_validate({"endpoints": 4, "slots": 10, "duration_seconds": 200, "traffic": traffic})
    goals = [Goal(0, "wait_p99", 1)]
    four, eight = (sizing.size(loader.load(CONFIG), workload, goals, running=each).headroom.times for each in (4, 8))
    assert 1.3 <= four < 2
    assert 2 * four - 0.2 <= eight < 4
