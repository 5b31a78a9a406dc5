"""Rollouts of the model servers among the changes."""

from dataclasses import replace

from flowcontrol.history import changes
from flowcontrol.history.pool import PoolHistory
from flowcontrol.history.timeline import Entry, Timeline
from flowcontrol.prometheus.window import Window
from pools.facts import ModelPod, PoolFacts

OLD = ModelPod("old", True, (8000,), workload="deployment/vllm", images=("vllm:1", "proxy"), revision="a", created=10)
NEW = replace(OLD, name="new", images=("vllm:2", "proxy"), revision="b", created=1090)
BEGAN = "A rollout of deployment/vllm began, from revision a to b: image vllm:1 became vllm:2."


def listed(timeline, start=1000):
    found = changes.between(PoolHistory(timeline, Window(configured=False), start, 9000))
    return [(each.time, each.text, each.inferred) for each in reversed(found) if each.kind == "rollout"]


def facts(pods):
    return PoolFacts("llm", "qwen", pods=pods)


def recorded(*states, gap=0):
    """The pods at 1000, 1100, and so on."""
    starts = range(1000, 9000, 100 + gap)
    entries = tuple(Entry(start, start + 100, facts(pods)) for start, pods in zip(starts, states, strict=False))
    return listed(Timeline(entries[-1].facts, entries))


def test_a_rolling_update_begins_and_ends():
    assert recorded((OLD,), (OLD, NEW), (OLD, NEW, replace(NEW, name="next")), (NEW,)) == [
        (1100, BEGAN, False),
        (1300, "The rollout of deployment/vllm ended: every pod has revision b (vllm:2 and proxy).", False),
    ]


def test_one_that_is_undone_ends_on_the_old_revision():
    assert "every pod has revision a " in recorded((OLD,), (OLD, NEW), (OLD,))[-1][1]


def test_a_recreate_is_seen_across_the_time_with_no_pods():
    assert recorded((OLD,), (), (NEW,)) == [(1200, BEGAN, False)]


def test_a_new_template_with_the_same_image_says_so():
    ((_, text, _),) = recorded((OLD,), (replace(OLD, revision="b"),))
    assert text.endswith("from revision a to b: the image is the same.")


def test_scaling_and_replacing_pods_is_no_rollout():
    twin = replace(OLD, name="twin", created=1100)
    assert recorded((OLD,), (OLD, twin), (twin,), (), (OLD,), None, (OLD,)) == []


def test_the_record_of_a_release_that_kept_no_revisions_shows_none():
    assert recorded((replace(OLD, revision="", images=(), created=None),), (OLD,)) == []


def test_a_second_workload_joins():
    ((_, text, _),) = recorded((OLD,), (OLD, replace(NEW, workload="deployment/green")))
    assert text == "Pods of deployment/green joined, with revision b (vllm:2 and proxy)."


def test_within_a_gap_in_the_record_the_first_new_pod_gives_the_time():
    assert recorded((OLD,), (replace(NEW, created=1500),), gap=900) == [(1500, BEGAN, True)]


def test_without_a_record_two_revisions_show_a_rollout():
    assert listed(Timeline(facts((NEW, OLD)))) == [(1090, BEGAN, True)]


def test_without_a_record_one_revision_dates_from_its_oldest_pod():
    ((time, text, inferred),) = listed(Timeline(facts((replace(NEW, created=2000), NEW))))
    assert (time, inferred) == (1090, True)
    assert "by a rollout or a fresh start, with revision b (vllm:2" in text
