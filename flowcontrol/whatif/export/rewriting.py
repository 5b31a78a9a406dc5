"""Makes a YAML or JSON text say something else, by changing only the entries that differ."""

import contextlib
import json
from dataclasses import dataclass
from typing import Any

from flowcontrol.epp.config import documents, layout, lines, loader
from flowcontrol.epp.config.documents import UnreadableText
from flowcontrol.epp.config.layout import Entry, Node, UnusualLayout
from flowcontrol.epp.config.writing import Style
from flowcontrol.whatif.export import matching
from flowcontrol.whatif.export.splicing import Addition, Splicer


@dataclass(frozen=True, slots=True)
class Rewritten:
    text: str
    is_restyled: bool = False
    """It had to be written anew, so its comments and layout are lost."""


def rewrite(text: str, wanted: dict[str, Any]) -> Rewritten:
    """The text with `wanted` as its first document. The result is read back, so it never says anything else."""
    document = loader.first_document(text)
    if (document.value or {}) == wanted:
        return Rewritten(text)
    with contextlib.suppress(UnusualLayout, UnreadableText):
        spliced = _spliced(text, document, wanted)
        read_back = loader.first_document(spliced)
        if read_back.value == wanted and not read_back.faults:
            return Rewritten(spliced)
    anew = json.dumps(wanted, indent=2) + "\n" if document.is_json else Style().block(wanted)
    return Rewritten(anew, is_restyled=True)


def _spliced(text: str, document: documents.Document, wanted: dict[str, Any]) -> str:
    mark = documents.BYTE_ORDER_MARK if text.startswith(documents.BYTE_ORDER_MARK) else ""
    body = text.removeprefix(mark)
    is_unterminated = body != "" and not body.endswith(("\n", "\r"))
    if is_unterminated:
        body += lines.line_break(body)

    root = layout.read(body, is_json=document.is_json)
    splicer = Splicer(body, _style_of(body, root, is_json=document.is_json))
    if root and root.entries:
        _Comparer(splicer).compare_root(root, document.value, wanted)
    else:
        splicer.replace_root(root, wanted)

    result = splicer.result()
    return mark + (result.removesuffix("\n").removesuffix("\r") if is_unterminated else result)


def _style_of(text: str, root: Node | None, *, is_json: bool) -> Style:
    if root is None or not root.entries:
        return Style(is_json=is_json)
    text_lines = lines.Lines(text)
    if is_json:
        first = root.entries[0]
        is_compact = first.value.start == first.after_marker
        return Style(is_json=True, json_indent=text_lines.before(first.start), is_compact=is_compact)

    indents: dict[str, int] = {}
    for node in root.walk():
        for entry in node.entries:
            if entry.key is not None and entry.value.is_block:
                indent = text_lines.column(entry.value.entries[0].start) - text_lines.column(entry.start)
                indents.setdefault(entry.value.kind, indent)
    usual = Style()
    return Style(indents.get("mapping", usual.key_indent), indents.get("list", usual.dash_indent))


class _Comparer:
    """Goes through a document in the order of its text, and tells the splicer what differs."""

    def __init__(self, splicer: Splicer) -> None:
        self._splicer = splicer
        self._changed_anchors: set[str | None] = set()
        """Their aliases have to be written out, or the change would reach those too."""

    def compare_root(self, root: Node, old: dict[str, Any], new: dict[str, Any]) -> None:
        if not self._compare_mapping(root, old, new):
            self._splicer.replace_root(root, new)

    def _compare(self, parent: Node, entry: Entry, old: Any, new: Any) -> None:
        node = entry.value
        if node.kind == "mapping" and isinstance(new, dict) and new:
            is_settled = self._compare_mapping(node, old, new)
        elif node.kind == "list" and isinstance(new, list) and new:
            is_settled = self._compare_list(node, old, new)
        else:
            is_settled = _is_same(old, new) and not self._has_stale_alias(node)
        if not is_settled:
            self._splicer.replace_value(parent, entry, new)
            self._forget_anchors(node)
        elif node.anchor and old != new:
            self._changed_anchors.add(node.anchor)

    def _compare_mapping(self, node: Node, old: dict[str, Any], new: dict[str, Any]) -> bool:
        """Returns False if the mapping has to be replaced as a whole."""
        merged_keys = old.keys() - {entry.key for entry in node.entries}
        is_merge_right = all(key in new and _is_same(old[key], new[key]) for key in merged_keys)
        kept = []
        written: set[str] = set()
        for entry in node.entries:
            if entry.key == layout.MERGE_KEY and is_merge_right and not self._has_stale_alias(entry.value):
                kept.append(entry)
                written |= merged_keys
            elif entry.key in new and entry.key in old:
                self._compare(node, entry, old[entry.key], new[entry.key])
                kept.append(entry)
                written.add(entry.key)
            else:
                self._forget_anchors(entry.value)
        additions = [Addition(key, value) for key, value in new.items() if key not in written]
        return self._change_entries(node, kept, additions)

    def _compare_list(self, node: Node, old: list[Any], new: list[Any]) -> bool:
        """Returns False if the list has to be replaced as a whole."""
        staying = matching.pairs(old, new)
        kept = []
        additions = []
        placed = 0
        for index, entry in enumerate(node.entries):
            if index not in staying:
                self._forget_anchors(entry.value)
                continue
            additions += [Addition(None, item, before=entry) for item in new[placed : staying[index]]]
            self._compare(node, entry, old[index], new[staying[index]])
            kept.append(entry)
            placed = staying[index] + 1
        additions += [Addition(None, item) for item in new[placed:]]
        return self._change_entries(node, kept, additions)

    def _change_entries(self, node: Node, kept: list[Entry], additions: list[Addition]) -> bool:
        if node.is_flow and not kept:
            return False
        if additions or len(kept) < len(node.entries):
            self._splicer.change_entries(node, kept, additions)
        return True

    def _forget_anchors(self, node: Node) -> None:
        self._changed_anchors |= {each.anchor for each in node.walk() if each.anchor and each.kind != "alias"}

    def _has_stale_alias(self, node: Node) -> bool:
        return any(each.kind == "alias" and each.anchor in self._changed_anchors for each in node.walk())


def _is_same(old: Any, new: Any) -> bool:
    """Whether two values are equal. To Python, though not to the EPP, true equals 1."""
    return bool(old == new) and isinstance(old, bool) == isinstance(new, bool)
