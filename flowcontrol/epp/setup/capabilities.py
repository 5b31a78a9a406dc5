"""Which build an EPP is: from its series first, then its flags and config, and last its image tag."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from flowcontrol.epp import builds
from flowcontrol.epp.builds import Build, Series, terms
from flowcontrol.epp.config.model import Config
from flowcontrol.measures.epp import Epp
from flowcontrol.prometheus.names import Signal, TableName
from pools.facts import Replica


@dataclass(frozen=True, slots=True)
class Capabilities:
    """What is known of an EPP's build."""

    build: Build
    basis: str
    """What tells the build, in words."""
    candidates: tuple[Build, ...]
    """Every build that fits the evidence. `build` is the likeliest."""
    assumed: bool = False

    @property
    def guessed(self) -> bool:
        """Whether nothing at all tells the build."""
        return len(self.candidates) == len(builds.ALL)

    @property
    def may_ignore_old_spellings(self) -> bool:
        """Whether it may ignore a pod's old labels and annotations. Builds with the old metric names read them."""
        return Series.OLD_NAMES not in self.build.series


def detect(epp: Epp | None, replica: Replica | None, config: Config | None) -> Capabilities:
    candidates = _fitting_evidence(tuple(_series_evidence(epp))) if epp else builds.ALL
    if len(candidates) == 1:
        return _proven(candidates[0], "its metrics")
    for term in _terms_it_started_with(replica, config):
        candidates = _narrow(candidates, builds.since(term))
    if len(candidates) == 1:
        return _proven(candidates[0], "its flags and config")
    tagged = builds.by_image(replica.image) if replica else None
    if tagged and tagged in candidates:
        return Capabilities(tagged, "its image tag", (tagged,), assumed=True)
    likeliest = builds.DEFAULT if builds.DEFAULT in candidates else candidates[-1]
    return Capabilities(likeliest, "the newest build that fits", candidates, assumed=True)


def _proven(build: Build, basis: str) -> Capabilities:
    # Whatever fits the last row also fits the releases that Poolwatch has not heard of.
    return Capabilities(build, basis, (build,), assumed=build is builds.ALL[-1])


def _narrow(candidates: tuple[Build, ...], fitting: Sequence[Build]) -> tuple[Build, ...]:
    """The candidates that fit. Evidence that contradicts what is already known is passed over."""
    return tuple(build for build in candidates if build in fitting) or candidates


@functools.cache
def _fitting_evidence(evidence: tuple[tuple[Series, bool], ...]) -> tuple[Build, ...]:
    candidates: tuple[Build, ...] = builds.ALL
    for series, is_exported in evidence:
        candidates = _narrow(candidates, [build for build in builds.ALL if (series in build.series) == is_exported])
    return candidates


def _series_evidence(epp: Epp) -> list[tuple[Series, bool]]:
    """The families that the EPP is seen to export or not to export, surest first."""
    # Until that table is there, the absence of its signals says nothing.
    was_asked = bool(epp.table(TableName.BUILD).columns)
    has_saturation = bool(epp.saturation.times)
    present = {
        Series.STAGES: epp.has_stages or epp.has(Signal.BANDS),
        Series.DEVIATIONS: epp.has(Signal.ROUTER_0_10),
        Series.NEW_NAMES: epp.has(Signal.NEW_NAMES),
        Series.SATURATION: has_saturation,
        Series.OLD_NAMES: epp.has(Signal.OLD_NAMES),
    }
    # A family is known to be absent only if something is there that it always comes with.
    would_show = {
        Series.STAGES: has_saturation and was_asked,
        Series.DEVIATIONS: epp.has(Signal.ENGINE_WAITING) and was_asked,
        Series.NEW_NAMES: present[Series.OLD_NAMES],
        Series.OLD_NAMES: present[Series.NEW_NAMES],
    }
    evidence = [(series, True) for series, is_present in present.items() if is_present]
    return evidence + [(series, False) for series, shows in would_show.items() if shows and not present[series]]


def _terms_it_started_with(replica: Replica | None, config: Config | None) -> list[terms.Term]:
    """The terms that a replica's build has accepted. A pod that is not running has proved nothing."""
    if replica is None or (replica.started is None and not replica.ready):
        return []
    found = [terms.flag(name) for name in ("feature-gates", "allow-experimental-plugins") if name in replica.flags]
    if config and replica.loaded_text is not None:
        found.append(terms.api_version(config.api_version))
    return found
