"""Changes to a config's values. `rewriting` carries them into its text."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from flowcontrol.epp.builds import Build, terms
from flowcontrol.epp.config import detectors, documents, loader
from flowcontrol.epp.config.model import Config
from flowcontrol.epp.config.plugins import Plugin
from flowcontrol.policies import builtin
from flowcontrol.whatif import queues
from flowcontrol.whatif.entries import Document, list_at, mapping_at, unshared
from flowcontrol.whatif.queues import QueueEdit


@dataclass(frozen=True, slots=True)
class Choice:
    """A plugin that the user picked: its type, and its parameters as a config would write them."""

    type: str
    parameters: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        settings = [f"{name} {value}" for name, value in self.parameters.items()]
        return ", ".join([self.type, *settings])

    def is_same_as(self, plugin: Plugin | None) -> bool:
        if plugin is None or plugin.type != self.type:
            return False
        return _folded(self.parameters) == _folded(plugin.written)


@dataclass(frozen=True, slots=True, kw_only=True)
class Edits:
    """What to change in a config. The defaults change nothing."""

    policy: Choice | None = None
    detector: Choice | None = None
    priorities: tuple[int, ...] | None = None
    """A band that the config lists is dropped unless it is among these. None keeps them all."""
    enable: bool = False
    """Turn flow control on, even if no other edit needs it."""
    queue: QueueEdit = field(default_factory=QueueEdit)
    """For the whole pool."""
    band_queues: Mapping[int, QueueEdit] = field(default_factory=dict)
    """By priority. They win over the pool's."""


def _folded(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Parameters as the EPP compares them: in any letter case, and with null as omitted."""
    return {key.lower(): value for key, value in parameters.items() if value is not None}


def apply(document: Document, config: Config, edits: Edits, build: Build) -> bool:
    """Edits the document in place, and returns whether flow control is then on.

    `config` is what the document says now; what is already so is left untouched.
    """
    dropped: set[int] = set()
    if edits.priorities is not None:
        dropped = set(config.listed_priorities) - {0, *edits.priorities}  # The EPP always has a band for priority 0.
    if dropped:
        _drop_bands(document, config, dropped)
    if edits.detector:
        _set_detector(document, config, edits.detector, build)

    # A detector also works with flow control off, but a change to the policy or the queues would do nothing.
    before = unshared(document)
    if edits.policy:
        _set_policy(document, config, edits.policy)
    _edit_queues(document, edits, dropped, build)
    needs_gate = edits.enable or document != before
    if needs_gate and not config.gate:
        _enable_flow_control(document)
    return needs_gate or config.gate


def _enable_flow_control(document: Document) -> None:
    gates = list_at(document, "featureGates")
    mentions = [index for index, gate in enumerate(gates) if str(gate).partition("=")[0] == loader.GATE]
    if mentions:
        gates[mentions[-1]] = loader.GATE  # The last one wins, and may say flowControl=false.
    else:
        gates.append(loader.GATE)


def _edit_queues(document: Document, edits: Edits, dropped: set[int], build: Build) -> None:
    """Each edit starts from what the ones before it left, since a band falls back on the pool's TTL."""
    if edits.queue != QueueEdit():
        queues.edit_pool(document, _as_config(document), edits.queue, build)
    for priority, edit in edits.band_queues.items():
        if priority not in dropped:
            queues.edit_band(document, _as_config(document), priority, edit, build)


def _as_config(document: Document) -> Config:
    return loader.from_document(documents.Document(document))


def _drop_bands(document: Document, config: Config, priorities: set[int]) -> None:
    bands = document["flowControl"]["priorityBands"]
    bands[:] = [band for band, each in zip(bands, config.listed_priorities, strict=True) if each not in priorities]


def _set_policy(document: Document, config: Config, choice: Choice) -> None:
    if choice.is_same_as(config.policy_plugin):
        return
    name = _declare(document, choice, config.policy_plugin, replace_active=True)
    referenced = config.section.get("usageLimitPolicyPluginRef") or builtin.STATIC
    if name != referenced:
        mapping_at(document, "flowControl")["usageLimitPolicyPluginRef"] = name


def _set_detector(document: Document, config: Config, choice: Choice, build: Build) -> None:
    active = config.plugins.get(config.detector.name)
    if config.inline_thresholds and choice.type == detectors.UTILIZATION:
        _set_parameters(document["saturationDetector"], choice.parameters)
        return
    if choice.is_same_as(active):
        return
    # A detector may also be a scheduling filter, so its entry stays.
    name = _declare(document, choice, active, replace_active=False)
    if name != config.detector.name:
        parent = _detector_parent(document, config, build)
        _set_parameters(mapping_at(parent, "saturationDetector"), {"pluginRef": name})


def _detector_parent(document: Document, config: Config, build: Build) -> Document:
    """The mapping that holds saturationDetector: where the config has it now, or else where the build expects it."""
    if "saturationDetector" in config.section:
        return mapping_at(document, "flowControl")
    build_nests_it = terms.key("flowControl.saturationDetector") in build.terms
    if document.get("saturationDetector") or not build_nests_it:
        return document
    return mapping_at(document, "flowControl")


def _declare(document: Document, choice: Choice, active: Plugin | None, *, replace_active: bool) -> str:
    """Makes an entry of `plugins` have the chosen type and parameters, and returns its name."""
    entries = list_at(document, "plugins")
    entry = _entry_to_reuse(entries, choice, active, replace_active)
    if entry is None:
        entry = {}
        entries.append(entry)
    entry["type"] = choice.type
    if choice.parameters:
        _set_parameters(mapping_at(entry, "parameters"), choice.parameters)
    else:
        entry.pop("parameters", None)
    return str(entry.get("name") or choice.type)


def _entry_to_reuse(entries: list[Any], choice: Choice, active: Plugin | None, replace_active: bool) -> Any:
    """An entry of the chosen type, the active one first. Failing that the active one, if it may be replaced."""
    by_name = {}
    for entry in entries:
        if isinstance(entry, Mapping):
            by_name[entry.get("name") or entry.get("type")] = entry
    active_entry = by_name.get(active.name) if active else None
    for entry in (active_entry, *by_name.values()):
        if entry and entry.get("type") == choice.type:
            return entry
    return active_entry if replace_active else None


def _set_parameters(written: Document, wanted: Mapping[str, Any]) -> None:
    """Leaves only the wanted parameters. Those that stay keep their spelling, and a null counts as omitted."""
    unwanted = {key.lower(): key for key in written}
    for key, value in wanted.items():
        written[unwanted.pop(key.lower(), key)] = value
    for spelling in unwanted.values():
        if written[spelling] is not None:
            del written[spelling]
