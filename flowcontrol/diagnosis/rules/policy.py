"""Diagnoses about a policy that does not apply, or that Poolwatch cannot compute."""

from flowcontrol import words
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.findings import Diagnosis, Effect
from flowcontrol.diagnosis.rule import Topic, rule


@rule("policy-not-referenced", Topic.CONFIG, caused_by=[Effect.NO_FLOW_CONTROL])
def policy_not_referenced(pool: RuleContext) -> Diagnosis | None:
    config = pool.setup.valid_config
    if config is None or not config.idle_policies or config.policy_plugin is None:
        return None
    idle = config.idle_policies[0]
    active = config.policy_plugin
    instead = active.name if active.declared else "the default ceiling of 1.0"
    return Diagnosis(
        severity="info" if active.declared else "warning",
        summary=f"The policy {idle.name} is declared but nothing refers to it, so {instead} applies.",
        step=f"Set flowControl.usageLimitPolicyPluginRef to {idle.name}, or remove the entry.",
        since=pool.since_config_change,
        bands=pool.all_bands,
        evidence=(f"{idle.name} is of type {idle.type}.",),
        command=pool.kubectl.edit_config(),
        caution=pool.restart_caution,
    )


@rule("policy-unknown", Topic.CONFIG, effects=[Effect.NO_CEILINGS], caused_by=[Effect.NO_PICKER])
def policy_unknown(pool: RuleContext) -> Diagnosis | None:
    config = pool.setup.config
    why = pool.status.policy_failure or pool.setup.unknown_because
    if not why or _is_explained_elsewhere(pool):
        return None
    if config is None:
        step = f"Mend that link, or supply the config with --pool-config {pool.facts.key}=FILE."
    elif config.past_limit:
        step = "The limit is Poolwatch's, not the EPP's. To see the ceilings, write the config within it."
    elif pool.facts.objectives is None and config.policy:
        step = "Give Poolwatch the right to list InferenceObjectives; poolwatch doctor checks the rights."
    else:
        step = "Register a matching policy with POOLWATCH_POLICIES or an entry point, or correct the config."
    return Diagnosis(
        severity="warning",
        summary=words.sentence(f"ceilings cannot be computed: {why}"),
        step=step,
        since=pool.since_config_change,
        bands=pool.all_bands,
        evidence=tuple(map(str, config.problems[:3])) if config else (),
    )


def _is_explained_elsewhere(pool: RuleContext) -> bool:
    """Whether the cause has a finding of its own: an invalid config, or a missing or foreign picker.

    A bundled picker is no fault.
    """
    if pool.setup.config:
        return bool(pool.setup.config.errors) and not pool.setup.config.past_limit
    if pool.facts.chain_break:
        return pool.facts.chain_break.link in ("reference", "service", "pods")
    return pool.setup.replica is None
