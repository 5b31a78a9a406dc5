"""Questions about the table as a whole. Only this module relies on the order of its rows."""

import re
from typing import Literal

from flowcontrol.epp.builds.table import ALL
from flowcontrol.epp.builds.terms import Term, plugin
from flowcontrol.epp.builds.traits import Build

Support = Literal["yes", "unsure", "not yet", "removed"]

OFFERED = {build.label: build for build in ALL if build.is_offered}
"""The builds that a config can be checked against, by label."""

_LISTED = frozenset(term for build in ALL for term in build.terms | build.unsure_terms)
PLUGIN_TYPES = frozenset(term.name for term in _LISTED if term == plugin(term.name))
"""Every type that some build has, or may have."""
_TAG = re.compile(r":v?(\d{1,3})\.(\d{1,3})[^/:@]*(@|$)")


def is_listed(term: Term) -> bool:
    return term in _LISTED


def support(build: Build, term: Term) -> Support:
    """Whether a build knows a term that Poolwatch knows."""
    if term in build.terms or term not in _LISTED:
        return "yes"
    if term in build.unsure_terms:
        return "unsure"
    is_late_enough = build.label in {each.label for each in since(term)}
    return "removed" if is_late_enough else "not yet"


def since(term: Term) -> tuple[Build, ...]:
    """The first build that may know a term, and all that came after it. Every build, for a term of no row."""
    for position, build in enumerate(ALL):
        if term in build.terms or term in build.unsure_terms:
            return ALL[position:]
    return ALL


def before(build: Build) -> tuple[Build, ...]:
    return ALL[: ALL.index(build)]


def by_exact_image(image: str) -> Build | None:
    """The build that an image's tag names, if the table has that very release."""
    tag = _TAG.search(image)
    build = by_image(image)
    if tag is None or build is None:
        return None
    is_that_release = any(word in image and version == f"{tag[1]}.{tag[2]}" for word, version in build.image_tags)
    return build if is_that_release else None


def by_image(image: str) -> Build | None:
    """The build that an image's tag names. A version beyond the table's gives the nearest row."""
    tag = _TAG.search(image)
    if tag is None:
        return None
    tagged_version = int(tag[1]), int(tag[2])
    # A mirror's path can hold the words of both projects. The later project's word is the image's own.
    words = [word for build in ALL for word, _ in build.image_tags if word in image]
    if not words:
        return None
    rows = [(_version(version), build) for build in ALL for word, version in build.image_tags if word == words[-1]]
    not_newer = [build for version, build in rows if version <= tagged_version]
    return not_newer[-1] if not_newer else rows[0][1]


def _version(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(".")))
