"""The diagnosis about an update of the EPP that cannot finish."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from flowcontrol import words
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.evidence import crashes, refusals
from flowcontrol.diagnosis.findings import Diagnosis, Effect, Since
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.epp.setup.resolve import serves_instead
from pools import flags
from pools.facts import Replica

# A Deployment's default progress deadline.
_STUCK_SECONDS = 600
_RECREATE = '{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}'


@rule("rollout-stuck", Topic.CONFIG, caused_by=[Effect.EPP_WILL_NOT_START])
def rollout_stuck(pool: RuleContext) -> Diagnosis | None:
    for old, new in _rollouts(pool):
        serving = [replica for replica in old if replica.ready]
        late = [replica for replica in new if _is_late(replica, pool.at)]
        if serving and late:
            # A pod that cannot run tells more than one that only waits.
            return _diagnosis(pool, max(late, key=lambda replica: bool(replica.trouble)), serving[0])
    return None


def _rollouts(pool: RuleContext) -> Iterator[tuple[list[Replica], list[Replica]]]:
    """The old pods and the new ones, of each workload that has more than one revision."""
    by_workload: dict[str, list[Replica]] = defaultdict(list)
    for replica in pool.facts.replicas:
        if replica.revision and not replica.terminating:
            by_workload[replica.workload].append(replica)
    for replicas in by_workload.values():
        # A revision dates from its first pod, as the old one may replace a pod during the rollout.
        oldest_first = sorted(replicas, key=lambda replica: replica.created or 0)
        revisions = list(dict.fromkeys(replica.revision for replica in oldest_first))
        if len(revisions) > 1:
            old = [replica for replica in replicas if replica.revision != revisions[-1]]
            new = [replica for replica in replicas if replica.revision == revisions[-1]]
            yield old, new


def _unready_since(replica: Replica) -> float | None:
    return replica.ready_changed or replica.created


def _is_late(replica: Replica, at: float) -> bool:
    since = _unready_since(replica)
    return not replica.ready and since is not None and at - since >= _STUCK_SECONDS


def _diagnosis(pool: RuleContext, new: Replica, old: Replica) -> Diagnosis:
    reason = f" ({new.trouble})" if new.trouble else ""
    step, command = crashes.how_to_look_into(pool, new)
    stuck = Diagnosis(
        severity="warning",
        summary=f"The rollout of {new.workload} is stuck: the new EPP pod {new.name} is not Ready{reason}, "
        "so the old revision still serves.",
        step=f"Keep the old pods, which are what serves. {step} Then mend the new revision, or undo the rollout.",
        since=Since(_unready_since(new)),
        evidence=(
            f"{old.name}, of revision {old.revision}, is Ready.",
            f"{new.name}, of revision {new.revision}, is not, after {words.count(new.restarts, 'restart')}.",
        ),
        command=command,
    )
    if not _only_waits_to_lead(pool, new):
        return stuck
    summary = (
        f"The rollout of {new.workload} is stuck: with leader election only the leader is Ready, "
        f"so the new pod {new.name} waits for the old leader {old.name}, which waits for it."
    )
    if refusals.at_next_start(pool):
        step = "Keep the old pods until the config is mended: their successors would not start on it."
        return replace(stuck, summary=summary, step=step, command="")
    if new.workload.startswith("deployment/"):
        step = f"Set the strategy of {new.workload} to Recreate, which stops the old pods so that a new one can lead."
        command = pool.kubectl("patch", new.workload, "-p", _RECREATE)
    else:
        step = f"Delete the pods of the old revision, the leader {old.name} last, so that a new one can lead."
        command = pool.kubectl("get", "pods", "-L", "controller-revision-hash")
    caution = f"{pool.restart_caution} The pool has no EPP until a new pod leads."
    return replace(stuck, summary=summary, step=step, command=command, caution=caution)


def _only_waits_to_lead(pool: RuleContext, replica: Replica) -> bool:
    """Whether it is a standby that would serve if it led."""
    elects = flags.is_true(replica.flags.get("ha-enable-leader-election"))
    runs_steadily = replica.started is not None and not replica.trouble
    if replica.restarts and pool.at - (replica.started or 0) < _STUCK_SECONDS:
        runs_steadily = False
    is_misdirected = serves_instead(replica, pool.facts) or crashes.build_blind_to_pool(pool, replica)
    return elects and runs_steadily and not is_misdirected
