"""The ways in which builds of the EPP differ."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from flowcontrol.epp.builds.terms import Term


class Series(Enum):
    """A family of series that only some builds export, and that therefore tells builds apart."""

    OLD_NAMES = auto()
    """Names that start with inference_extension_, inference_pool_ or inference_objective_."""
    NEW_NAMES = auto()
    """Names that start with llm_d_epp_."""
    SATURATION = auto()
    SATURATION_FROM_START = auto()
    """Saturation is exported before the first request arrives."""
    DEVIATIONS = auto()
    """Standard deviations of the endpoints' load, and a counter of flow-control outcomes."""
    STAGES = auto()
    """Saturation by stage, and a gauge for each band."""


@dataclass(frozen=True, eq=False, repr=False)
class Build:
    """One release of the EPP, or a run of untagged builds that behave alike."""

    label: str
    image_tags: tuple[tuple[str, str], ...]
    """A word in the image's name, and the MAJOR.MINOR of its tag."""
    is_offered: bool
    """A config can be checked against it, with --epp and in the what-if panel."""
    is_fully_known: bool
    """Poolwatch has its whole schema, so a term that is in no row of the table is refused too."""

    # Config and command line
    terms: frozenset[Term]
    unsure_terms: frozenset[Term]
    """Terms that arrived at about its time and may or may not be in it, or that only some images have."""
    flags: frozenset[str] | None
    """Every flag that it starts with, without dashes. None if its source has not been read."""
    needs_two_dashes: bool
    """It reads -name as a row of one-letter flags."""
    pool_groups: frozenset[str]
    """The API groups in which it can read an InferencePool."""
    refused_by_api_version: Mapping[str, frozenset[Term]]
    """Keys that it knows, but not in a document of that apiVersion."""
    drops_unknown_parameters: bool
    sorts_plugins: bool
    """It creates a plugin after those that it depends on, wherever they stand in the list."""
    counts_profiles_at_start: bool
    """It refuses several profiles under single-profile-handler. Other builds start, and fail each request."""
    passes_other_paths_through: bool
    """Its default parsers include passthrough-parser."""
    alpha_plugins: frozenset[str]
    """Types that stop its start unless --allow-experimental-plugins is given."""
    possibly_alpha_plugins: frozenset[str]
    obeys_flow_control_variable: bool
    obeys_threshold_variables: bool
    helm_values_path: tuple[str, ...]
    """Where its chart takes the EPP's values."""

    # Flow control
    has_flow_control: bool
    bands_come_from: Literal["nowhere", "requests", "objectives"]
    """What creates a band that the config does not list."""
    default_band_requests: int | None
    default_ttl_seconds: float | None
    expired_status: int
    """The HTTP status of a request that outlives its TTL."""
    concurrency_detector_can_stick_at_zero: bool
    counts_role_both: bool
    """A pod with the role `both` belongs to the prefill stage and to the decode stage."""

    # Objectives
    objective_groups: frozenset[str]
    objective_links: frozenset[str]
    """The fields of an objective by which it finds its pool."""
    objective_header: str

    # Metrics
    engine_type_label: str
    """The pod label that tells it which engine's metric names to read; empty if it has none."""
    series: frozenset[Series]

    @property
    def description(self) -> str:
        """Its name in a sentence on what it refuses, which later releases may well accept."""
        return self.label if self.image_tags else f"{self.label} but older than the next release"

    def __repr__(self) -> str:
        return f"<Build {self.label}>"
