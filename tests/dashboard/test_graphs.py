"""What the lines of a pool's charts are called."""

from dataclasses import replace

from dashboard.pool import graphs
from flowcontrol.history.pool import PoolHistory
from flowcontrol.history.timeline import Entry, Timeline
from flowcontrol.prometheus.window import Window
from tests.facts import facts_for
from tests.lab import manifests

START = 1.8e9


def test_an_objective_that_changed_its_priority_names_only_its_latest_band():
    before = facts_for(manifests.Pool("red", "qwen", manifests.HOLDBACK))
    moved = [replace(each, priority=-3) if each.priority == -10 else each for each in before.objectives]
    after = replace(before, objectives=tuple(moved))
    entries = Entry(START, START + 300, before), Entry(START + 300, START + 600, after)
    past = PoolHistory(Timeline(after, entries), Window(), START, START + 600)
    assert graphs.Frame.from_history(past).band_names == {100: "qwen-p100", -3: "qwen-p-10"}
