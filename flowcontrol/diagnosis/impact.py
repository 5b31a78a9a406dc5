"""What a pool's trouble means for its callers. It leads every headline, fleet row, alert and summary."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from flowcontrol import words
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.diagnose import RULES
from flowcontrol.diagnosis.findings import BEFORE_THE_EPP, Effect
from flowcontrol.diagnosis.rule import TOPICS_OF_LOAD
from flowcontrol.diagnosis.status import BandStatus

_NOTICEABLE_WAIT_SECONDS = 1.0
_LONG_IN_THE_ENGINE_SECONDS = 5.0
# More than this in each endpoint, and answers that began earlier may still be under way.
_BUSY_REQUESTS = 1


@dataclass(frozen=True, slots=True)
class Impact:
    sentence: str
    is_harm: bool = True
    """False if callers are seen to come to no harm."""


def of(pool: Assessment, *, is_past: bool = False) -> Impact | None:
    """None unless the pool is seen to be in trouble. In the past tense, it leaves out the last minute's count."""
    if pool.trouble is None or pool.state_known_at:
        return None
    return _Telling(pool, is_past).impact()


class _Telling:
    def __init__(self, pool: Assessment, is_past: bool) -> None:
        self._pool = pool
        self._status = pool.status
        self._ended = pool.status.last_minute
        self._is_past = is_past
        self._troubles = [each for each in pool.findings if each.severity != "info"]
        topics = {RULES[each.code].topic for each in self._troubles if each.code in RULES}
        self._is_of_load = not topics.isdisjoint(TOPICS_OF_LOAD)

    def _verb(self, present: str, past: str) -> str:
        return past if self._is_past else present

    def impact(self) -> Impact:
        harm = self._uncounted() or self._outage() or self._losses_and_waits() or self._slowness()
        if harm:
            return Impact(words.sentence(harm))
        when = self._verb(" in the last minute", "")
        if not self._ended.seconds:
            return Impact(f"What callers {self._verb('get is', 'got is')} not known.")
        if any(Effect.NO_WAY_IN in each.effects for each in self._troubles):
            return Impact(f"Some callers {self._verb('cannot', 'could not')} reach the pool, and nothing counts them.")
        if any(Effect.CUTS_UNCOUNTED in each.effects for each in self._troubles):
            return Impact(f"Every open or queued request {self._verb('fails', 'failed')} each time the EPP restarts.")
        if not self._ended.ended:
            return Impact(f"No request reached the EPP{when}.")
        return Impact(f"No lost request was counted{when}.", is_harm=False)

    def _uncounted(self) -> str:
        is_cut_off = any(each.severity == "critical" and each.effects & BEFORE_THE_EPP for each in self._troubles)
        if not is_cut_off or self._ended.served:
            return ""
        picker = self._pool.facts.picker
        has_way_in = all(Effect.NO_WAY_IN not in each.effects for each in self._troubles)
        if picker and picker.failure_mode == "FailOpen" and has_way_in:
            bypass, fail = self._verb("bypass", "bypassed"), self._verb("fail", "failed")
            return f"requests {bypass} the EPP, with no priorities or queues, or {fail} if the gateway ignores FailOpen"
        return (
            f"nothing {self._verb('can', 'could')} be served: "
            f"requests {self._verb('fail', 'failed')} at the gateway, where they are not counted"
        )

    def _outage(self) -> str:
        queued = self._status.queued or 0
        if not self._ended.seconds or round(self._ended.served) or not (round(self._ended.lost) or queued):
            return ""
        what = self._verb("nothing is being served", "nothing was served")
        if self._status.engine.held >= _BUSY_REQUESTS and not self._ended.dispatched:
            what = f"no new request {self._verb('gets', 'got')} through"
        if round(self._ended.lost):
            return self._with_count(what)
        return f"{what}: {words.count(queued, 'request')} {self._verb('waiting', 'waited')}"

    def _losses_and_waits(self) -> str:
        names_by_fate = defaultdict(list)
        for band in self._status.bands:
            if fate := self._fate(band, is_plural=False):
                names_by_fate[fate].append(band)
        clauses = [
            f"{words.listing(band.band.name for band in bands)} {self._fate(bands[0], is_plural=len(bands) > 1)}"
            for bands in names_by_fate.values()
        ]
        of_bands = sum(band.lost or 0 for band in self._status.bands)
        if round(self._ended.lost - of_bands) or (round(self._ended.lost) and not clauses):
            share = words.share(self._ended.lost_share or 0)
            clauses.insert(0, f"{share} of all requests {self._verb('fail', 'failed')}")
        return self._with_count("; ".join(clauses)) if clauses else ""

    def _fate(self, band: BandStatus, *, is_plural: bool) -> str:
        def verb(stem: str, past: str) -> str:
            return self._verb(stem if is_plural else f"{stem}s", past)

        ended = band.last_minute
        lost = round(ended.lost)
        if ended.seconds and not round(ended.served) and (lost or band.movement == "starved"):
            return f"{verb('get', 'got')} nothing"
        parts = [f"{verb('lose', 'lost')} {words.share(ended.lost_share or 0)}"] if lost else []
        # Without a queue in the engines, a late first token may only be that of a long answer that is not streamed.
        waits_in_engines = self._is_of_load and (self._status.engine.waiting or 0) >= _BUSY_REQUESTS
        first_token = (band.ttft_mean or 0) if waits_in_engines else 0
        if first_token - (band.wait_mean or 0) >= _LONG_IN_THE_ENGINE_SECONDS:
            parts.append(f"{verb('wait', 'waited')} {words.duration(first_token)} for a first token")
        elif band.wait_mean is not None and band.wait_mean >= _NOTICEABLE_WAIT_SECONDS:
            parts.append(f"{verb('wait', 'waited')} {words.duration(band.wait_mean)}")
        return " and ".join(parts)

    def _with_count(self, text: str) -> str:
        if self._is_past or not round(self._ended.lost):
            return text
        return f"{text}: {words.count(self._ended.lost, 'request')} failed in the last minute"

    def _slowness(self) -> str:
        is_ = self._verb("is", "was")
        if slowdown := self._pool.why.slowdown:
            measure = "time to first token" if slowdown.measure == "first-token" else "inter-token latency"
            return f"{measure} {is_} {words.duration(slowdown.now)}, from {words.duration(slowdown.before)}"
        if slow := self._pool.slow_pods:
            pods = words.count(len(slow), "pod")
            return f"answers from {pods} {self._verb('take', 'took')} {words.figure(slow[0].times)} times as long"
        if misses := self._pool.why.misses:
            goal = misses[0].goal
            names = (band.band.name for band in self._status.bands if band.priority == goal.priority)
            name = next(names, f"priority {goal.priority}")
            return f"{name} {self._verb('misses', 'missed')} its goal, {goal.text}"
        return next(self._times(is_), "") if self._is_of_load else ""

    def _times(self, is_: str) -> Iterator[str]:
        """Those of each band that has traffic, highest first."""
        for band in self._status.bands:
            # Only a streamed answer has gaps. Any other's first token comes with its last.
            if band.ttft_mean and band.itl_mean:
                yield f"time to first token {is_} {words.duration(band.ttft_mean)} for {band.band.name}"
            elif band.latency_mean:
                yield f"end-to-end latency {is_} {words.duration(band.latency_mean)} for {band.band.name}"
        if self._status.latency_mean:
            yield f"end-to-end latency {is_} {words.duration(self._status.latency_mean)}"
        if self._ended.ended:
            yield f"requests {self._verb('are', 'were')} served, but slowly"
