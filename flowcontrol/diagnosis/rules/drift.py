"""The diagnosis about an EPP that runs another config than the one written for it."""

from dataclasses import replace

from flowcontrol import words
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.evidence import refusals
from flowcontrol.diagnosis.findings import Diagnosis, Effect, Since
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.epp.config import loader
from flowcontrol.epp.setup.resolve import serves_instead
from pools.facts import Replica


@rule("config-drift", Topic.CONFIG, caused_by=[Effect.EPP_WILL_NOT_START])
def config_drift(pool: RuleContext) -> Diagnosis | None:
    running = [
        replica
        for replica in pool.facts.replicas
        if replica.started and not replica.terminating and not serves_instead(replica, pool.facts)
    ]
    drift = _behind_its_config_map(pool, running) or _replicas_differ(running)
    if drift is None:
        return _config_is_gone(running)
    if refusals.at_next_start(pool):
        step = "Do not restart the EPP. Mend the config or undo the edit first: the EPP would not start on it."
        return replace(drift, step=step)
    return replace(drift, command=pool.kubectl.restart_epp(), caution=pool.restart_caution)


def _behind_its_config_map(pool: RuleContext, running: list[Replica]) -> Diagnosis | None:
    behind = [
        replica
        for replica in running
        if replica.config.kind == "configmap"
        and not _mean_the_same(replica.loaded_text, replica.config.text)
        and pool.happened(replica.config.changed)
    ]
    if not behind:
        return None
    source = pool.setup.source
    where = f"Key {source.key} of ConfigMap {source.configmap}"
    if all(replica.loaded_text is None for replica in behind):
        summary = f"{where} may have changed after the EPP started, so the EPP may run an older config."
    else:
        replicas = words.count(len(behind), "replica")
        summary = f"{where} changed after the EPP started; {replicas} kept the earlier config."
    return Diagnosis(
        severity="warning",
        summary=summary,
        step="Restart the EPP to load it, or undo the edit. The EPP reads its config only at start.",
        since=Since(source.changed),
        evidence=tuple(f"{replica.name} started before the last edit." for replica in behind[:4]),
    )


def _replicas_differ(running: list[Replica]) -> Diagnosis | None:
    texts = [replica.loaded_text for replica in running if replica.loaded_text is not None]
    gate_flags = {replica.flags.get("feature-gates") for replica in running}
    if len(gate_flags) <= 1 and all(_mean_the_same(texts[0], text) for text in texts[1:]):
        return None
    return Diagnosis(
        severity="warning",
        summary="The EPP's replicas run different configs.",
        step="Let the rollout finish, or restart the EPP.",
        since=Since(max(replica.started or 0 for replica in running)),
    )


def _config_is_gone(running: list[Replica]) -> Diagnosis | None:
    for replica in running:
        if replica.loaded_text is not None and replica.config.text is None and replica.config.configmap:
            return Diagnosis(
                severity="warning",
                summary=f"The EPP still runs the config that it loaded, but {replica.config.problem}.",
                step="Restore it before the EPP restarts.",
            )
    return None


def _mean_the_same(one: str | None, other: str | None) -> bool:
    """Whether two configs are the same but for comments and layout."""
    if one is None or other is None:
        return False
    if one == other:
        return True
    if not loader.load(one).readable or not loader.load(other).readable:
        return False
    return bool(loader.first_document(one).value == loader.first_document(other).value)
