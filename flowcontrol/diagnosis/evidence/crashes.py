"""Why an EPP pod does not come up, as far as its image, its flags and its pool tell."""

from flowcontrol import words
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.epp import builds
from flowcontrol.epp.builds import Build
from flowcontrol.epp.builds.flags import RENAMED, RETIRED
from pools.facts import EXPERIMENTAL_GROUP, Replica

# Go's parsers exit with 2 on a flag that they do not know, and the EPP with 1 on one that it has retired.
_UNKNOWN_FLAG_EXIT = 2
_REFUSAL_EXITS = (1, _UNKNOWN_FLAG_EXIT)
# Between two crashes, the kubelet shows the container as running for a moment.
_BRIEF_RUN_SECONDS = 10


def failing(pool: RuleContext) -> list[Replica]:
    """The replicas that were not Ready at the time in question."""
    unready = [replica for replica in pool.facts.replicas if not replica.ready and not replica.terminating]
    return [replica for replica in unready if pool.happened(replica.ready_changed)]


def exits_at_start(replica: Replica, at: float) -> bool:
    is_running = replica.started is not None and at - replica.started > _BRIEF_RUN_SECONDS
    return replica.exit_code in _REFUSAL_EXITS and not is_running


def build_blind_to_pool(pool: RuleContext, replica: Replica) -> Build | None:
    """The replica's build, if that cannot read the pool in any API group that holds it."""
    facts = pool.facts
    if facts.group is None or facts.twin_group:
        return None
    # Only an EPP that has read its pool is Ready, whatever its tag says.
    if any(each.ready and each.image == replica.image for each in facts.replicas):
        return None
    known = pool.setup.capabilities
    if replica is pool.setup.replica and not known.guessed:
        is_blind = all(facts.group not in build.pool_groups for build in known.candidates)
        return known.build if is_blind else None
    tagged = builds.by_image(replica.image)
    return tagged if tagged and facts.group not in tagged.pool_groups else None


def suspicions(pool: RuleContext, replica: Replica) -> list[str]:
    """Likely causes that the objects cannot prove, as sentences."""
    if replica.started is None and replica.exit_code not in _REFUSAL_EXITS:
        return []
    found = []
    tagged = builds.by_image(replica.image)
    retired = [written for written in replica.flag_names if written.lstrip("-") in RETIRED]
    has_known_flags = tagged is not None and tagged.flags is not None
    if retired and not has_known_flags and exits_at_start(replica, pool.at):
        names = words.listing(map(_with_successor, retired))
        found.append(f"If it names a flag: recent builds no longer take {names}.")
    if replica.exit_code == _UNKNOWN_FLAG_EXIT:
        return found
    if pool.profiles and pool.profiles.lacks_handler:
        found.append("The config has several scheduling profiles, but single-profile-handler takes only one.")
    if pool.facts.group == EXPERIMENTAL_GROUP and tagged is None:
        found.append("The pool is v1alpha2, which builds from gie-1.5 on cannot read.")
    names_a_namespace = "pool-namespace" in replica.flags or "NAMESPACE" in replica.env
    if "pool-name" in replica.flags and not names_a_namespace and pool.facts.namespace != "default":
        found.append(
            "Unless NAMESPACE is set, it looks for the pool in namespace default: "
            f"add --pool-namespace {pool.facts.namespace}."
        )
    return found


def _with_successor(written: str) -> str:
    successor = RENAMED.get(written.lstrip("-"))
    return f"{written} (now --{successor})" if successor and successor not in RETIRED else written


def how_to_look_into(pool: RuleContext, replica: Replica) -> tuple[str, str]:
    """The step, and its command."""
    if replica.restarts and replica.container:
        step = f"Read the last log of {replica.name}."
        command = pool.kubectl("logs", replica.name, "-c", replica.container, "--previous")
    else:
        step = f"Read the events of {replica.name}."
        command = pool.kubectl("describe", "pod", replica.name)
    return " ".join([step, *suspicions(pool, replica)]), command


def edit_command(pool: RuleContext, replica: Replica) -> str:
    return pool.kubectl("edit", replica.workload) if replica.workload else ""
