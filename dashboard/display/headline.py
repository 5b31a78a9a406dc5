"""A pool's state in one word and one sentence."""

from dashboard import times
from flowcontrol import tenant_ids, words
from flowcontrol.diagnosis import impact
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.causes import Cause, Kind
from flowcontrol.diagnosis.findings import Effect, Finding, Since
from flowcontrol.diagnosis.status import Status
from flowcontrol.epp.gate import State

_WORST_STATE_FIRST: tuple[State, ...] = ("gated", "throttled", "unknown", "open")
_TITLES: dict[Kind, str] = {
    "more-requests": "More requests",
    "longer-requests": "Longer requests",
    "fewer-endpoints": "Fewer endpoints",
    "slower-endpoints": "Slower pods",
    "config-changed": "EPP rollout",
    "cache-missed": "Prefix-cache misses",
}


def leading(pool: Assessment) -> Finding | None:
    """The finding that heads the page: the pool's own trouble, or else why it cannot be seen."""
    if pool.trouble:
        return pool.trouble
    return next((finding for finding in pool.findings if Effect.NO_METRICS in finding.effects), None)


def state(pool: Assessment) -> str:
    """The pool's state as plain text, which says so if it is only the last known one."""
    return f"{pool.state} (last known)" if pool.state_known_at else pool.state


def sentence(pool: Assessment) -> str:
    """What is wrong with the pool, or else the state of its bands."""
    finding = leading(pool)
    if finding is None:
        return gate_sentence(pool.status)
    if finding.code in pool.last_known:
        return f"Last known: {finding.summary}"
    return finding.summary


def impact_of(pool: Assessment) -> str:
    """What callers get. Empty unless the pool is seen to be in trouble."""
    found = impact.of(pool)
    return found.sentence if found else ""


def in_full(pool: Assessment, text: str) -> str:
    """The impact, the cause and then the text."""
    return f"{impact_of(pool)} {with_cause(pool, text)}".strip()


def with_cause(pool: Assessment, text: str) -> str:
    """The text, after the largest reason why the pool got worse, if that is known."""
    if not pool.why.calm or not pool.why.causes:
        return text
    # Such a finding says the same as its cause.
    if pool.trouble and pool.trouble.slow_pods and pool.why.causes[0].kind == "slower-endpoints":
        return text if pool.state_known_at else pool.why.causes[0].summary
    return f"{pool.why.causes[0].summary} {text}".strip()


def cause(moved: Cause) -> str:
    """One reason why a pool got worse, with its time, as plain text."""
    return f"{moved.summary.removesuffix('.')} (since {times.iso(moved.began)})." if moved.began else moved.summary


def cause_document(moved: Cause) -> dict[str, object]:
    """A cause as the API gives it."""
    return {"kind": moved.kind, "subject": moved.subject, "summary": cause(moved), "since": moved.began}


def title(moved: Cause) -> str:
    """A cause without its figures, which stays the same while the cause lasts."""
    if moved.subject is None:
        return _TITLES[moved.kind]
    if moved.kind == "slower-endpoints":
        return f"Slow pod {moved.subject}"
    return f"{_TITLES[moved.kind]} from {tenant_ids.name(moved.subject)}"


def repeats_step(pool: Assessment, finding: Finding) -> bool:
    """Whether a cause that is listed before this finding has the same next step."""
    first = next((each for each in pool.findings if each.step == finding.step and not each.caused_by), finding)
    return first is not finding


def last_known(pool: Assessment, finding: Finding) -> str:
    """When a finding last held, such as "last known at 2026-03-01T14:05:00Z". Empty for one that is current."""
    seen_at = pool.last_known.get(finding.code)
    return "" if seen_at is None else f"last known at {times.iso(seen_at)}"


def gate_sentence(status: Status) -> str:
    """Which bands are held back at the present saturation, or why that is not known."""
    setup = status.setup
    if setup.flow_control == "off":
        return "Flow control is off: there are no queues and no ceilings."
    if status.facts.chain_break and setup.config is None:
        return f"{status.facts.chain_break.detail} Its ceilings are unknown."
    if why := status.policy_failure or setup.unknown_because:
        return words.sentence(f"ceilings are unknown: {why}")
    if status.saturation is None or not status.fresh:
        missing = "current" if status.sampled_at else "known"
        return f"There is no {missing} saturation, so band states are unknown."

    saturation = words.level(status.saturation)
    held = " and ".join(filter(None, [_clause(status, "gated"), _clause(status, "throttled")]))
    if not held:
        room = words.level(status.bands[-1].gate.room or 0)
        return f"Every band is open at saturation {saturation}, with {room} of room left."
    if flowing := _clause(status, "open"):
        return f"At saturation {saturation}, {held}; {flowing}."
    return f"At saturation {saturation}, {held}."


def band_count(status: Status) -> str:
    """How many bands are in the worst state that any is in, such as "1 of 3 gated"."""
    if status.setup.flow_control == "off":
        return "none"
    total = len(status.bands)
    for state in _WORST_STATE_FIRST:
        if count := len(_priorities(status, state)):
            return f"{count} {state}" if count == total else f"{count} of {total} {state}"
    return "0 open"


def policy_name(status: Status) -> str:
    """The usage limit policy, short enough for a column."""
    if status.setup.flow_control == "off":
        return "flow control off"
    config = status.setup.valid_config
    if config is None or config.policy_plugin is None:
        return "unknown"
    name = config.policy_plugin.type
    for suffix in ("-policy", "-usage-limit", "-ceiling"):
        name = name.removesuffix(suffix)
    threshold = getattr(config.policy, "threshold", None)
    if name == "static" and threshold is not None:
        return f"static at {words.level(threshold)}"
    return name


def since(began: Since) -> str:
    """When a finding began, as plain text. Empty if that is not known."""
    if began.time is None:
        return "for over five minutes" if began.earlier else ""
    if began.earlier:
        return f"since before {times.iso(began.time)}"
    return f"since {times.iso(began.time)}"


def _priorities(status: Status, state: State) -> list[int]:
    return [band.priority for band in status.bands if band.gate.state == state]


def _clause(status: Status, state: State) -> str:
    """The bands in a state, such as "bands 0 and -10 are gated". Empty if there are none."""
    priorities = _priorities(status, state)
    if not priorities:
        return ""
    verb = "is" if len(priorities) == 1 else "are"
    return f"{words.bands(priorities)} {verb} {state}"
