"""What a what-if compares: a pool as it is, and the same pool with a scenario's changes."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from flowcontrol.diagnosis.status import EngineLoad
from flowcontrol.epp import builds
from flowcontrol.epp.builds import Build
from flowcontrol.epp.config import loader, redaction
from flowcontrol.epp.config.documents import Document
from flowcontrol.epp.config.model import Config
from flowcontrol.epp.config.origin import Origin
from flowcontrol.epp.setup.resolve import FlowControl
from flowcontrol.forecast.limits import MAX_BANDS
from flowcontrol.whatif import edits, entries, fragments
from flowcontrol.whatif.edits import Edits
from flowcontrol.whatif.export.rewriting import Rewritten
from pools import flags
from pools.errors import BadInput

if TYPE_CHECKING:
    # `poolwatch whatif` would otherwise load every rule.
    from flowcontrol.diagnosis.assess import Assessment

STARTING_CONFIG = "apiVersion: llm-d.ai/v1alpha1\nkind: EndpointPickerConfig\nfeatureGates:\n- flowControl\n"
_EXAMPLE_PRIORITIES = (100, 0, -10)
_EXAMPLE_ENDPOINTS = 4

_SEPARATOR = re.compile(r"[\s,;]+")
_WHOLE_NUMBER = re.compile(r"[-+]?[0-9]{1,10}")
"""A priority has 32 bits, and so at most ten digits."""


@dataclass(frozen=True, slots=True)
class Scenario(Edits):
    """The changes that a user asks about. None keeps what the pool, or the pasted config, has."""

    config_text: str | None = None
    endpoints: int | None = None
    origin: Origin | None = None
    """Where `config_text` stood in the file that it came from."""


@dataclass(frozen=True)
class PoolSpec:
    """What decides a pool's dispatch: its config, its objectives' priorities and its number of endpoints."""

    config: Config
    objectives: tuple[int, ...]
    endpoints: int
    document: Any = None
    """The config as plain values; None if it cannot be read."""
    routes_by_queue: bool = False
    """Kept apart from the config, which has no scorers if it was cut down."""

    @cached_property
    def priorities(self) -> list[int]:
        return self.config.band_priorities(self.objectives)


@dataclass(frozen=True, slots=True)
class Baseline:
    """The pool as it is, or an example where there is none."""

    text: str | None = STARTING_CONFIG
    objectives: tuple[int, ...] = _EXAMPLE_PRIORITIES
    endpoints: int = _EXAMPLE_ENDPOINTS
    build: Build = builds.DEFAULT
    gate_flag: str = ""
    saturation: float | None = None
    load: EngineLoad = field(default_factory=EngineLoad)
    is_pool: bool = False
    flow_control: FlowControl = "unknown"
    has_alpha_flag: bool = False
    queued: int = 0
    routes_by_queue: bool = False
    endpoints_per_pod: int = 1

    @classmethod
    def from_pool(cls, pool: Assessment, text: str | None) -> Baseline:
        """A real pool's baseline.

        `text` is the pool's config as the viewer may see it, or None if it cannot be read.
        """
        status = pool.status
        setup = status.setup
        objectives = {each.priority or 0 for each in setup.binding.bound}
        objectives |= {band.priority for band in setup.bands if "recent requests" in band.reasons}
        return cls(
            text=text,
            objectives=tuple(objectives),
            endpoints=status.endpoints or 0,
            build=setup.build,
            gate_flag=setup.gate_flag,
            saturation=status.saturation if status.fresh else None,
            load=status.engine,
            is_pool=True,
            flow_control=setup.flow_control,
            has_alpha_flag=bool(setup.replica and flags.is_true(setup.replica.flags.get(flags.ALPHA))),
            queued=sum(band.queued or 0 for band in status.bands),
            routes_by_queue=bool(setup.config and setup.config.routes_by_queue),
            endpoints_per_pod=max([1, *(len(pod.ports) for pod in status.facts.pods or ())]),
        )

    @property
    def is_on_without_gate(self) -> bool:
        """Whether flow control is on without the gate. Some builds take it from a variable, and refuse the gate."""
        if self.flow_control != "on" or self.text is None:
            return False
        running = loader.load(self.text, None, self.gate_flag)
        return running.readable and not running.gate


@dataclass(frozen=True)
class Comparison:
    """A baseline and a scenario, worked out into the `current` and the `candidate` pool."""

    baseline: Baseline
    scenario: Scenario

    @cached_property
    def is_fragment(self) -> bool:
        """What a ConfigMap or the like holds is a whole config, even if it names no kind."""
        text = self.scenario.config_text
        return text is not None and self.scenario.origin is None and fragments.is_fragment(text)

    @cached_property
    def merged(self) -> Rewritten | None:
        """The pool's config with the pasted fragment in it, if there are both."""
        fragment = self.scenario.config_text
        whole = self.baseline.text if self.baseline.is_pool else None
        if fragment is None or whole is None or not self.is_fragment or not loader.load(whole).readable:
            return None
        return fragments.merge(fragment, whole)

    @property
    def base_text(self) -> str:
        """The config that the candidate's edits apply to."""
        if self.merged:
            return self.merged.text
        if self.scenario.config_text is not None:
            return self.scenario.config_text
        if self.baseline.text is not None:
            return self.baseline.text
        return STARTING_CONFIG

    @property
    def current_text(self) -> str | None:
        """The pool's own config. With no pool, the candidate is compared with its unedited text."""
        return self.baseline.text if self.baseline.is_pool else self.base_text

    @cached_property
    def base(self) -> Config:
        config = loader.load(self.base_text, None, self.baseline.gate_flag)
        return replace(config, gate=True) if self.baseline.is_on_without_gate else config

    @property
    def _objectives(self) -> tuple[int, ...]:
        """A pasted config that lists its own bands needs no example objectives."""
        if not self.baseline.is_pool and self.base.listed_priorities:
            return ()
        return self.baseline.objectives

    @cached_property
    def current(self) -> PoolSpec:
        text = self.current_text
        config = Config(readable=False) if text is None else loader.load(text, None, self.baseline.gate_flag)
        # What the EPP is seen to do wins over what its config says.
        if self.baseline.flow_control != "unknown":
            config = replace(config, gate=self.baseline.flow_control == "on")
        document = entries.read(text) if text is not None and config.readable else None
        by_queue = self._routes_by_queue(text, config)
        return PoolSpec(config, self._objectives, self.baseline.endpoints, document, by_queue)

    def _routes_by_queue(self, text: str | None, config: Config) -> bool:
        is_cut_down = text is not None and text.startswith(redaction.HEADER)
        return self.baseline.routes_by_queue if is_cut_down else config.routes_by_queue

    @cached_property
    def candidate(self) -> PoolSpec:
        return self.spec_with(self.scenario)

    @property
    def has_changes(self) -> bool:
        """Whether the candidate differs from the current pool in anything that decides its dispatch."""
        return _essence(self.current) != _essence(self.candidate)

    def spec_with(self, changes: Edits) -> PoolSpec:
        """The pool that these edits to the base config give, on the scenario's endpoints."""
        objectives = self._objectives if changes.priorities is None else changes.priorities
        endpoints = self.scenario.endpoints or self.baseline.endpoints
        if not self.base.readable:
            return PoolSpec(self.base, objectives, endpoints)
        document = entries.read(self.base_text)
        is_on = edits.apply(document, self.base, changes, self.baseline.build)
        faults = loader.first_document(self.base_text).faults
        config = loader.from_document(Document(document, faults=faults))
        # The edited document has no lines, so a problem that the base config has too takes its line from there.
        base_problems = {problem.message: problem for problem in self.base.problems}
        problems = tuple(base_problems.get(problem.message, problem) for problem in config.problems)
        by_queue = self._routes_by_queue(self.base_text, config)
        return PoolSpec(replace(config, problems=problems, gate=is_on), objectives, endpoints, document, by_queue)


def _essence(spec: PoolSpec) -> object:
    return spec.document, spec.config.gate, spec.priorities, spec.endpoints


def parse_priorities(text: str) -> tuple[int, ...]:
    """Reads a list such as "100, 0, -10". Raises BadInput."""
    text = text.replace("−", "-").strip(" ,;")
    if not text:
        return ()
    items = _SEPARATOR.split(text)
    for item in items:
        if not _WHOLE_NUMBER.fullmatch(item):
            raise BadInput(f"the priority {item[:40]!r} is not a whole number; write a list such as 100, 0, -10")
    if len(items) > MAX_BANDS:
        raise BadInput(f"there are more than the limit of {MAX_BANDS} priorities")
    return tuple(map(int, items))
