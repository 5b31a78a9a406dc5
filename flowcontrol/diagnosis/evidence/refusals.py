"""Why the EPP would not start on the config that is written for it now."""

from typing import NamedTuple

from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.epp import builds
from flowcontrol.epp.builds import Build, terms
from flowcontrol.epp.config import loader
from flowcontrol.epp.config.problems import Problem
from pools import flags
from pools.facts import Replica

_REFUSED_EXIT = 1


class Refusal(NamedTuple):
    reasons: list[str]
    step: str


def is_down(replica: Replica | None) -> bool:
    return replica is not None and replica.started is None and not replica.ready


def at_next_start(pool: RuleContext) -> Refusal | None:
    source = pool.setup.source
    if source.text is None or not pool.happened(source.changed):
        return None
    if errors := _of_written_config(pool, source.text):
        step = "Correct the config; poolwatch whatif checks a file before it is applied."
        return Refusal([str(error) for error in errors], step)
    replica = pool.setup.replica
    if replica is None or source.kind == "supplied":
        return None
    if "config-file" in replica.flags and "config-text" in replica.flags:
        return Refusal(["both --config-file and --config-text are given"], "Remove one of the two flags.")
    return _of_alpha_plugins(pool, replica, source.text)


def _of_alpha_plugins(pool: RuleContext, replica: Replica, text: str) -> Refusal | None:
    runs_on_it = pool.readings.scraped and replica.loaded_text == text
    if runs_on_it or flags.is_true(replica.flags.get(flags.ALPHA)):
        return None
    config = loader.load(text, None, pool.setup.gate_flag)
    build = pool.setup.build
    # That it does not start settles whether a plugin is still alpha in this build.
    alpha = config.possibly_alpha_plugins(build) if is_down(replica) else config.alpha_plugins(build)
    alpha = [plugin for plugin in alpha if not _may_need_no_flag(pool, replica, plugin.type)]
    if not alpha:
        return None
    return Refusal(
        [f"{alpha[0].type} is an alpha plugin and --{flags.ALPHA} is not set"],
        f"Add --{flags.ALPHA} to the EPP's arguments, or remove the plugin.",
    )


def _may_need_no_flag(pool: RuleContext, replica: Replica, plugin_type: str) -> bool:
    """Whether the EPP may take a plugin without the flag. Some became alpha only after a release that has them."""
    older = [build for build in builds.before(pool.setup.build) if build in pool.setup.capabilities.candidates]
    having = [build for build in older if terms.plugin(plugin_type) in build.terms]
    if any(plugin_type not in build.alpha_plugins | build.possibly_alpha_plugins for build in having):
        return True
    running = loader.load(replica.loaded_text or "", None, pool.setup.gate_flag)
    return pool.readings.scraped and any(plugin.type == plugin_type for plugin in running.plugins.values())


def _of_written_config(pool: RuleContext, text: str) -> list[Problem]:
    """The faults that every build refuses, or else those that this pool's build does."""
    config = loader.load(text, None, pool.setup.gate_flag)
    if config.errors:
        return [] if config.past_limit else config.errors
    replica = pool.setup.replica
    candidates = pool.setup.capabilities.candidates
    if replica is None or not all(build.is_offered for build in candidates):
        return []
    if is_down(replica):
        # An EPP that will not start is evidence that what its build does not know is not just newer.
        errors = _errors(pool, text, pool.setup.build)
        # A site's own build can be down too, as while it waits for a node or after it ran out of memory.
        return [error for error in errors if replica.exit_code == _REFUSED_EXIT or not error.may_be_own_plugin]
    if pool.setup.source.kind == "supplied" or _another_image_runs(pool, replica, text):
        return []
    # If any build that fits would refuse it, a restart is a gamble. The newest is the likeliest.
    for build in reversed(candidates):
        if errors := _new_errors(pool, replica, text, build):
            return errors
    return []


def _errors(pool: RuleContext, text: str, build: Build) -> list[Problem]:
    return loader.load(text, build, pool.setup.gate_flag).errors


def _another_image_runs(pool: RuleContext, replica: Replica, text: str) -> bool:
    """Whether a pod of another image runs the config. In an upgrade, it is written for the image on its way in."""
    return any(each.image != replica.image and each.loaded_text == text for each in pool.facts.replicas)


def _new_errors(pool: RuleContext, replica: Replica, text: str, build: Build) -> list[Problem]:
    """The errors of a running EPP's next start, less those that its running disproves."""
    errors = _errors(pool, text, build)
    if replica.loaded_text is None:
        # A custom build may have been running with such a word all along.
        return [error for error in errors if error.mismatch != "never seen"]
    survived = _errors(pool, replica.loaded_text, build)
    # An EPP that runs with one plugin of its own may have more.
    if any(error.plugin_type for error in survived):
        errors = [error for error in errors if not error.may_be_own_plugin]
    known = {error.message for error in survived}
    # A custom build can know more than its release does, but it will not have kept a key that this release removed.
    is_only_candidate = len(pool.setup.capabilities.candidates) == 1
    return [
        error
        for error in errors
        if error.message not in known or (error.mismatch == "removed" and is_only_candidate and not error.plugin_type)
    ]
