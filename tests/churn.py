"""A pool whose pods keep changing, and recording it second by second."""

import random
from dataclasses import replace

from dashboard.record.provenance import Provenance
from dashboard.snapshot import Snapshot, Sources
from pools.health import Health
from tests.facts import facts_for, without_metrics
from tests.lab.manifests import Pool

START = 1_800_000_000
HERE = Provenance("stand-in")
_CALM = without_metrics(facts_for(Pool("busy")))


def large_pool(pods, namespace="busy", name="qwen"):
    """Its pods are named and labelled as a Deployment's are."""
    facts = facts_for(Pool(namespace, name))
    pod = replace(facts.pods[0], workload="deployment/qwen3-32b-decode", revision="7d9f8b6c5d", created=1.79e9)
    return replace(facts, pods=tuple(replace(pod, name=f"qwen3-32b-decode-7d9f8b6c5d-{n:05}") for n in range(pods)))


def churned(facts, count, seed=1):
    """So many states, in each of which one pod has changed readiness."""
    chance = random.Random(seed)
    pods = list(facts.pods)
    states = []
    for second in range(count):
        index = chance.randrange(len(pods))
        pods[index] = replace(pods[index], ready=not pods[index].ready, ready_changed=float(START + second))
        states.append(replace(facts, pods=tuple(pods)))
    return states


def snapshot_of(facts):
    pool = replace(_CALM, status=replace(_CALM.status, facts=facts))
    return Snapshot({facts.key: pool}, Sources(Health("ok"), Health("ok")), ready=True)


def record(recorder, states, start=START):
    for second, facts in enumerate(states):
        recorder.record(HERE, snapshot_of(facts), start + second)
