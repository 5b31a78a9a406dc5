"""Finds configs in the files that people keep them in: ConfigMaps, Helm values, KServe resources, pod specs."""

import contextlib
import itertools
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from flowcontrol.epp.config import documents, loader, origin, schema
from flowcontrol.epp.config.origin import Origin
from flowcontrol.epp.config.parsed import Document, Path, Span, UnreadableText

_TELLING_KEYS = {"featureGates", "flowControl", "saturationDetector", "schedulingProfiles"}
"""Keys that mark a mapping as a config. `plugins` is not one, as many other files have it too."""
_TEXT_FLAG = re.compile(r"--?(config-text|configText)=")
"""The EPP's flag that takes a whole config as its value."""
_MENTIONS_CONFIG = re.compile(
    rf"""kind["']?:\s*["']?{loader.KIND}|^[ \t{{]*"?(featureGates|flowControl|schedulingProfiles)"?:""", re.MULTILINE
)
"""Text, in YAML or JSON, that names the config's kind or has a line that starts with one of its keys."""
_NO_LINES = Span(1, 0)
"""Stands in for a value that came through an alias, and so has no lines of its own."""


@dataclass(frozen=True, slots=True)
class Found:
    """One config inside a file, as text that stands alone."""

    label: str
    text: str
    lines_before: int = 0
    """Add to a line of `text` to get the line in the file."""
    origin: Origin | None = None
    """None for a config with nothing around it."""

    @property
    def note(self) -> str:
        return self.origin.why_unused if self.origin else ""


class ChoiceNeeded(ValueError):
    """The user has to say which of a file's configs is meant."""

    def __init__(self, message: str, choices: list[Found]) -> None:
        listed = "".join(f"\n  {number}. {found.label}" for number, found in enumerate(choices, 1))
        super().__init__(f"{message}:{listed}")
        self.choices = choices


def select(text: str, choice: str | None = None) -> Found:
    """The config that `choice` names, or the only one. Raises ChoiceNeeded unless that is exactly one."""
    found = find(text)
    if not choice:
        if len(found) > 1:
            raise ChoiceNeeded(f"This holds {len(found)} configs; select one", found)
        return found[0]
    matching = [each for number, each in enumerate(found, 1) if _is_named(each, number, choice)]
    if len(matching) != 1:
        raise ChoiceNeeded(f"{choice!r} does not name exactly one of the configs here", found)
    return matching[0]


def _is_named(found: Found, number: int, choice: str) -> bool:
    """Whether a choice is its number in the list, its label, or the label's last part such as a ConfigMap key."""
    return choice in (str(number), found.label) or found.label.endswith(f".{choice}")


def find(text: str) -> list[Found]:
    """Every config in the text. If there is none, the whole text is offered, so that the loader says what is wrong."""
    whole_text = [Found("the whole text", text)]
    remaining = documents.read(text)
    first = next((document for document in remaining if document.value is not None), None)
    if first is None or _is_bare_config(first.value):
        return whole_text
    lines = text.split("\n")
    found = []
    for document in itertools.chain([first], remaining):
        for path, config in _configs_in(document.value, ()):
            if isinstance(config, str):
                found.append(_from_text(document, path, config))
            else:
                found.append(_from_mapping(document, path, config, lines))
    return found or whole_text


def surroundings(text: str) -> list[Any]:
    """A file's documents with their configs taken out. Nothing surrounds a bare config."""
    found = []
    for document in documents.read(text):
        if document.value is not None and not _is_bare_config(document.value):
            paths = {path for path, _ in _configs_in(document.value, ())}
            found.append(_without(document.value, (), paths))
    return found


def _without(value: Any, path: Path, paths: set[Path]) -> Any:
    if path in paths:
        return None
    if isinstance(value, list):
        return [_without(item, (*path, index), paths) for index, item in enumerate(value)]
    if isinstance(value, dict):
        return {key: _without(item, (*path, key), paths) for key, item in value.items()}
    return value


def _is_bare_config(value: Any) -> bool:
    """Whether a whole document is a config, with no wrapper around it."""
    if not isinstance(value, dict):
        return False
    if value.get("kind"):
        return bool(value["kind"] == loader.KIND)
    return "plugins" in value or _has_telling_key(value)


def _has_telling_key(mapping: dict[str, Any]) -> bool:
    return not _TELLING_KEYS.isdisjoint(mapping)


def _configs_in(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    """Each config at or below a value, with its path. A config is a text or a mapping."""
    if isinstance(value, str):
        _, text = _split_flag(value)
        if _is_config_text(text, path):
            yield path, value
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _configs_in(item, (*path, index))
    elif isinstance(value, dict):
        if _is_config_mapping(value, path):
            yield path, value
            return
        for key, item in value.items():
            yield from _configs_in(item, (*path, key))


def _is_config_text(text: str, path: Path) -> bool:
    if "annotations" in path:  # kubectl keeps a whole copy of the object there.
        return False
    return bool(_MENTIONS_CONFIG.search(text)) or text.lstrip().startswith("plugins:")


def _is_config_mapping(mapping: dict[str, Any], path: Path) -> bool:
    if mapping.get("kind") == loader.KIND:
        return True
    if path[-1:] == (origin.HELM_MAPPING,) and not mapping.keys().isdisjoint(schema.DOCUMENT):
        return True
    if not _has_telling_key(mapping):
        return False
    is_kserve_inline = path[-1:] == ("inline",)
    has_only_config_keys = mapping.keys() <= schema.DOCUMENT.keys()
    return is_kserve_inline or (has_only_config_keys and "plugins" in mapping)


def _from_text(document: Document, path: Path, argument: str) -> Found:
    span = document.spans.get(path, _NO_LINES)
    flag, text = _split_flag(argument)
    where = origin.locate(document.value, path, is_text=True, flag=flag) if path else None
    return Found(_label(document.value, path), text, span.first_line - 1, where)


def _split_flag(argument: str) -> tuple[str, str]:
    """An argument such as --config-text=… as its flag and its value. Any other text has no flag."""
    found = _TEXT_FLAG.match(argument)
    flag = found[0] if found else ""
    return flag, argument.removeprefix(flag)


def _from_mapping(document: Document, path: Path, mapping: dict[str, Any], lines: list[str]) -> Found:
    """Keeps the mapping's own lines, and so its comments, unless they cannot stand alone."""
    span = document.spans.get(path, _NO_LINES)
    lines_before = span.first_line - 1
    while lines_before > 0 and lines[lines_before - 1].lstrip().startswith("#"):
        lines_before -= 1
    own_lines = [line.removesuffix("\r") + "\n" for line in lines[lines_before : span.last_line]]
    text = textwrap.dedent("".join(own_lines))
    if not _reads_as(text, mapping):
        text = yaml.safe_dump(mapping, sort_keys=False, allow_unicode=True)
    where = origin.locate(document.value, path, is_text=False) if path else None
    return Found(_label(document.value, path), text, lines_before, where)


def _reads_as(text: str, mapping: dict[str, Any]) -> bool:
    try:
        return bool(loader.first_document(text).value == mapping)
    except UnreadableText:
        return False


def _label(root: Any, path: Path) -> str:
    """Where a config is, led by the kind and name of the Kubernetes object that holds it, if one does."""
    where = ".".join(map(str, path))
    with contextlib.suppress(KeyError, TypeError):
        return f"{root['kind']}/{root['metadata']['name']}: {where}"
    return where or loader.KIND
