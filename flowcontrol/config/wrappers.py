"""Finds configs in the files that people keep them in: ConfigMaps, Helm values, KServe resources, pod specs."""

import contextlib
import functools
import itertools
import operator
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from flowcontrol.config import documents, loader, schema
from flowcontrol.config.documents import Document, Path, UnreadableText

_TELLING_KEYS = {"featureGates", "flowControl", "saturationDetector", "schedulingProfiles"}
_TEXT_FLAG = re.compile(r"--?(config-text|configText)=")
_MENTIONS_CONFIG = re.compile(
    rf"""kind["']?:\s*["']?{loader.KIND}|^[ \t{{]*"?(featureGates|flowControl|schedulingProfiles)"?:""", re.MULTILINE
)


@dataclass(frozen=True, slots=True)
class Found:
    label: str
    text: str
    lines_before: int = 0
    """Add to a line of `text` to get the line in the file."""
    note: str = ""


class ChoiceNeeded(ValueError):
    def __init__(self, message: str, choices: list[Found]) -> None:
        listed = "".join(f"\n  {number}. {found.label}" for number, found in enumerate(choices, 1))
        super().__init__(f"{message}:{listed}")
        self.choices = choices


def select(text: str, choice: str | None = None) -> Found:
    """`choice` is a number from the list, a label, or a label's last part such as a ConfigMap key."""
    found = find(text)
    if not choice:
        if len(found) > 1:
            raise ChoiceNeeded(f"This holds {len(found)} configs; select one", found)
        return found[0]
    matching = [
        each
        for number, each in enumerate(found, 1)
        if choice in (str(number), each.label) or each.label.endswith(f".{choice}")
    ]
    if len(matching) != 1:
        raise ChoiceNeeded(f"{choice!r} does not name exactly one of the configs here", found)
    return matching[0]


def find(text: str) -> list[Found]:
    """Never empty: text with no config inside is offered as a bare one, so that the loader says what is wrong."""
    bare = [Found("the whole text", text)]
    remaining = documents.read(text)
    first = next((document for document in remaining if document.value is not None), None)
    if first is None or _is_bare(first.value):
        return bare
    lines = text.split("\n")
    found = []
    for document in itertools.chain([first], remaining):
        for path, value in _walk(document.value, ()):
            label = _label(document.value, path)
            if isinstance(value, str):
                found.append(
                    Found(label, value, document.spans.get(path, (1,))[0] - 1, _if_unselected(document.value, path))
                )
            else:
                found.append(_cut_out(label, lines, document, path, value))
    return found or bare


def _is_bare(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    if value.get("kind"):
        return bool(value["kind"] == loader.KIND)
    return bool(value.keys() & {*_TELLING_KEYS, "plugins"})


def _walk(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, str):
        text = _TEXT_FLAG.sub("", value, count=1)
        in_annotation = "annotations" in path  # kubectl keeps a whole copy of the object there.
        if not in_annotation and (_MENTIONS_CONFIG.search(text) or text.lstrip().startswith("plugins:")):
            yield path, text
    elif isinstance(value, dict):
        fragment = path[-1:] == ("inline",) or (value.keys() <= schema.DOCUMENT.keys() and "plugins" in value)
        if value.get("kind") == loader.KIND or (fragment and value.keys() & _TELLING_KEYS):
            yield path, value
        else:
            for key, item in value.items():
                yield from _walk(item, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _walk(item, (*path, index))


def _if_unselected(root: Any, path: Path) -> str:
    """Helm values can hold a config that the chart mounts but does not start the EPP with."""
    if path[-2:-1] != ("pluginsCustomConfig",):
        return ""
    chosen = functools.reduce(operator.getitem, path[:-2], root).get("pluginsConfigFile", path[-1])
    return "" if chosen == path[-1] else f"pluginsConfigFile names {chosen}, so the EPP would not load {path[-1]}"


def _label(root: Any, path: Path) -> str:
    where = ".".join(map(str, path))
    with contextlib.suppress(KeyError, TypeError):
        return f"{root['kind']}/{root['metadata']['name']}: {where}"
    return where or loader.KIND


def _cut_out(label: str, lines: list[str], document: Document, path: Path, value: dict[str, Any]) -> Found:
    """Keeps the mapping's own lines, and so its comments, unless they cannot stand alone."""
    first, last = document.spans.get(path, (1, 0))
    text = textwrap.dedent("".join(line.removesuffix("\r") + "\n" for line in lines[first - 1 : last]))
    with contextlib.suppress(UnreadableText):
        if loader.first_document(text).value == value:
            return Found(label, text, first - 1)
    return Found(label, yaml.safe_dump(value, sort_keys=False, allow_unicode=True), first - 1)
