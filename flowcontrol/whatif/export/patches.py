"""The files that put a config in its place: a patch for kubectl, and Helm values."""

import re
import shlex
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from flowcontrol.epp.config import documents, loader, origin, writing
from flowcontrol.epp.config.origin import Origin
from flowcontrol.epp.config.writing import Style

PLACEHOLDER_KEY = "flow-control.yaml"

_REPEATED_KEY = (
    f"The chart writes a {origin.CHARTS_OWN_FILE} of its own, so it would render that key twice, this one last. "
    "If your tools refuse repeated keys, choose another name in both places."
)
_MERGED_KEYS = (
    "Put this in place of {key} in your values. As a further values file, Helm would merge the two, "
    "and keep any key that the change removes."
)
_VALUES = "Helm values"
_SAFE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9.-]*")
"""Anything else is a template's variable, or could pass for one of kubectl's flags."""
_DOCUMENT_MARKER = re.compile(r"^(---|\.\.\.)(\s|$)", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class File:
    title: str
    text: str
    command: str = ""
    """Applies it, once it is saved as patch.yaml."""
    placeholders: tuple[str, ...] = ()
    """The words in the text or the command that stand for names that are not known."""
    caution: str = ""


def files(text: str, current: str, place: Origin | None, values: Origin) -> list[File]:
    """The files for a new config. `place` is the object that holds the `current` config, if there is one to patch."""
    found = []
    if place and place.is_config_map:
        found.append(_with_command("ConfigMap patch", config_map_patch(place.file_name, text), place, "merge"))
    elif place:
        found.append(_with_command(f"{place.kind} patch", _json_patch(place, current, text), place, "json"))
    return [*found, _values_file(text, values)]


def _values_file(text: str, place: Origin) -> File:
    keys = place.keys_in_values
    if place.is_helm_text:
        name = place.file_name
        placeholders = () if name else (PLACEHOLDER_KEY,)
        caution = _REPEATED_KEY if name == origin.CHARTS_OWN_FILE else ""
        return File(_VALUES, helm_values(name, text, keys[:-2]), placeholders=placeholders, caution=caution)
    is_in_a_list = any(isinstance(step, int) for step in place.path)
    if is_in_a_list and not place.is_helm_mapping:
        # Helm replaces a list as a whole, so values with only this item would drop the others.
        return File(f"Value of {place.label}", place.flag + text)
    if place.is_text and not place.is_helm_mapping:
        return File(_VALUES, _nested(keys, place.flag + text))
    mapping = textwrap.indent(_as_mapping(text), " " * _column(len(keys)))
    return File(_VALUES, _headings(keys) + mapping, caution=_MERGED_KEYS.format(key=keys[-1]))


def config_map_patch(key: str, text: str) -> str:
    return _nested(["data", key or PLACEHOLDER_KEY], text)


def helm_values(key: str, text: str, path: Sequence[str]) -> str:
    key = key or PLACEHOLDER_KEY
    selector = Style().block_entry(origin.HELM_SELECTOR, key, _column(len(path)))
    return _headings(path) + selector + _nested([origin.HELM_CONFIGS, key], text, depth=len(path))


def _nested(keys: Sequence[str], text: str, depth: int = 0) -> str:
    column = _column(depth + len(keys) - 1)
    last = f"{' ' * column}{Style().inline(keys[-1])}: {writing.embedded(text, column)}"
    return _headings(keys[:-1], depth) + last


def _headings(keys: Sequence[str], depth: int = 0) -> str:
    return "".join(f"{' ' * _column(level)}{Style().inline(key)}:\n" for level, key in enumerate(keys, depth))


def _column(depth: int) -> int:
    return depth * Style().key_indent


def _json_patch(place: Origin, current: str, text: str) -> str:
    """A merge patch could neither remove a key nor reach into a list."""
    replacement = _operation("replace", place, text)
    if all(isinstance(step, str) for step in place.path):
        return replacement
    # The live object's list may be in another order than the file's. Then the test fails, and nothing is replaced.
    return _operation("test", place, current) + replacement


def _operation(name: str, place: Origin, text: str) -> str:
    pointer = "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in place.path)
    head = Style().block([{"op": name, "path": pointer}])
    if place.is_text:
        return f"{head}  value: {writing.embedded(place.flag + text, len('- '))}"
    return f"{head}  value:\n{textwrap.indent(_as_mapping(text), '    ')}"


def _as_mapping(text: str) -> str:
    """The config's own lines, unless they cannot stand inside another document."""
    document = loader.first_document(text)
    if document.is_json or _DOCUMENT_MARKER.search(text) or text.startswith(documents.BYTE_ORDER_MARK):
        return Style().block(document.value)
    return text if text.endswith("\n") else text + "\n"


def _with_command(title: str, patch: str, place: Origin, patch_type: str) -> File:
    names = {"KIND": place.kind.lower(), "NAME": place.name, "NAMESPACE": place.namespace}
    unknown = [placeholder for placeholder, name in names.items() if not _SAFE_NAME.fullmatch(name)]
    names |= {placeholder: placeholder for placeholder in unknown}
    if place.is_config_map and not place.file_name:
        unknown.append(PLACEHOLDER_KEY)
    command = ["kubectl", "-n", names["NAMESPACE"], "patch", names["KIND"], names["NAME"]]
    return File(title, patch, shlex.join([*command, f"--type={patch_type}", "--patch-file=patch.yaml"]), tuple(unknown))
