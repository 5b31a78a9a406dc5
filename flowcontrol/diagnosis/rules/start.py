"""Diagnoses about an EPP that will not start."""

from flowcontrol import words
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.evidence import crashes, refusals
from flowcontrol.diagnosis.findings import Diagnosis, Effect, Since
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.epp import builds
from flowcontrol.epp.setup import launch
from flowcontrol.epp.setup.launch import WrongFlag
from pools.facts import EXPERIMENTAL_GROUP, POOL_GROUP, Replica


@rule(
    "pool-version-unreadable",
    Topic.START,
    past="The EPP could not read the pool's API version, and did not start.",
    effects=[Effect.EPP_WILL_NOT_START],
)
def pool_version_unreadable(pool: RuleContext) -> Diagnosis | None:
    for replica in crashes.failing(pool):
        build = crashes.build_blind_to_pool(pool, replica)
        if build is None:
            continue
        if pool.facts.group == EXPERIMENTAL_GROUP:
            version = "v1alpha2"
            step = (
                f"Create the pool as {POOL_GROUP}/v1 too, and name that group in --pool-group, its routes and its "
                f"objectives. Or run an EPP of gie-1.4 or older with --pool-group {EXPERIMENTAL_GROUP}."
            )
        else:
            version = "v1"
            step = "Run an EPP image of gie-1.0 or newer, with that release's flags, such as --pool-name."
        return Diagnosis(
            severity="warning",
            summary=f"The EPP ({build.label}) cannot read a {version} InferencePool, "
            f"so {replica.name} never becomes Ready{_and_the_rollout(pool, replica)}.",
            step=step,
            since=Since(replica.ready_changed),
            evidence=(f"The pool is {pool.facts.group}/{version}.", f"{replica.name} runs {replica.image}."),
            command=crashes.edit_command(pool, replica),
        )
    return None


@rule(
    "flag-unknown",
    Topic.START,
    past="The EPP did not start, for a flag that it did not know.",
    effects=[Effect.EPP_WILL_NOT_START],
)
def flag_unknown(pool: RuleContext) -> Diagnosis | None:
    for replica in crashes.failing(pool):
        build = builds.by_exact_image(replica.image)
        if build is None or not crashes.exits_at_start(replica, pool.at):
            continue
        wrong = [flag for flag in launch.wrong_flags(replica, build) if not _is_taken(pool, replica, flag)]
        if not wrong:
            continue
        names = words.listing(flag.written for flag in wrong)
        return Diagnosis(
            severity="warning",
            summary=f"The EPP's image ({build.label}) does not take {names}, "
            f"so {replica.name} exits at start{_and_the_rollout(pool, replica)}.",
            step=f"In the EPP's arguments, {'; '.join(map(_remedy, wrong))}. "
            "Or run the image that these flags were written for.",
            since=Since(replica.ready_changed),
            evidence=(f"{replica.name} runs {replica.image}, and last exited with code {replica.exit_code}.",),
            command=crashes.edit_command(pool, replica),
        )
    return None


def _is_taken(pool: RuleContext, replica: Replica, flag: WrongFlag) -> bool:
    """Whether a Ready pod of the same image has the flag. A custom build may have more flags than its tag says."""
    same_image = [each for each in pool.facts.replicas if each.image == replica.image]
    return any(each.ready and flag.written in each.flag_names for each in same_image)


def _remedy(flag: WrongFlag) -> str:
    if flag.instead:
        return f"write {flag.instead} for {flag.written}"
    if flag.config_place:
        return f"move {flag.written} to {flag.config_place} in the config"
    return f"remove {flag.written}"


def _and_the_rollout(pool: RuleContext, replica: Replica) -> str:
    old_one_serves = any(each.ready and each.revision != replica.revision for each in pool.facts.replicas)
    return " and the rollout is stuck" if old_one_serves else ""


@rule("config-invalid", Topic.START, past="The EPP's config was not valid.", effects=[Effect.EPP_WILL_NOT_START])
def config_invalid(pool: RuleContext) -> Diagnosis | None:
    refusal = refusals.at_next_start(pool)
    if refusal is None:
        return None
    is_down = refusals.is_down(pool.setup.replica)
    when = "" if is_down else " at its next start"
    return Diagnosis(
        severity="warning",
        summary=words.sentence(f"the EPP would refuse this config{when}: {refusal.reasons[0]}"),
        step=refusal.step if is_down else f"Do not restart the EPP. {refusal.step}",
        since=pool.since_config_change,
        evidence=tuple(refusal.reasons[:5]),
        command=pool.kubectl.edit_config(),
        caution="" if is_down else "Do not restart the EPP until this is mended: it would not come back.",
    )
