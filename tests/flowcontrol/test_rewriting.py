"""A text is changed only where its values differ."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from flowcontrol.epp.config import loader, writing
from flowcontrol.whatif.export import rewriting

CASES = {
    "a value keeps its spacing and comment": ("a:   1   # why\nb: 2.0\n", "a:   5   # why\nb: 2.0\n"),
    "a text keeps its quotes": ("a: 'x'\nb: \"1k\"\n", "a: 'y'\nb: \"2k\"\n"),
    "a text that Go reads as another type is quoted": ("a: x\nb: x\n", "a: 'n'\nb: '1e3'\n"),
    "a key goes after the last one's own comments": (
        "a:\n  b: 1\n    # on b\n# on c\nc: 1\n",
        "a:\n  b: 1\n    # on b\n  d: 2\n# on c\nc: 1\n",
    ),
    "a key takes the comment above it along": ("a: 1\n# on b\nb:\n  c: 1\n# on d\nd: 1\n", "a: 1\n# on d\nd: 1\n"),
    "a comment that stands apart stays": ("a: 1\n# section\n\nb: 1\nd: 1\n", "a: 1\n# section\n\nd: 1\n"),
    "an item that is commented out stays": (
        "l:\n# - priority: 9\n- priority: 5\n- priority: 1\n",
        "l:\n# - priority: 9\n- priority: 1\n",
    ),
    "a band does not inherit another's comment": (
        "l:\n- priority: 9\n# five\n- priority: 5\n",
        "l:\n- priority: 9\n- priority: 4\n",
    ),
    "an item goes above the next one's comment": (
        "l:\n# one\n- priority: 1\n",
        "l:\n- priority: 2\n# one\n- priority: 1\n",
    ),
    "a key on the dash's line leaves the dash": (
        "l:\n- parameters:\n    a: 1\n  type: x\n",
        "l:\n-\n  type: x\n",
    ),
    "an emptied list": ("l:  # bands\n- priority: 1\nb: 1\n", "l: []  # bands\nb: 1\n"),
    "an empty mapping is filled": ("a: {}  # why\nb: 1\n", "a:  # why\n  c: 1\nb: 1\n"),
    "a null is filled": ("a:\nb:\n", "a:\n  c: 1\nb: 2\n"),
    "indents follow the text's": ("a:\n    b:\n      - x\n", "a:\n    b:\n      - x\nc:\n    d:\n      - z\n"),
    "brackets grow": ("a: [ x ]\nb: {c: 1}\n", "a: [ x, z ]\nb: {c: 1, d: {e: 2}}\n"),
    "brackets shrink": ("a: [p, q, r]\nb: [p, q, r]\n", "a: [q, r]\nb: [p]\n"),
    "brackets over lines": ("a: [\n  p,  # on p\n  q  # on q\n]\n", "a: [\n  p,  # on p\n  q,  # on q\n  r\n]\n"),
    "an edit does not reach an alias": ("a: &x {k: 1}\nb: *x\n", "a: &x {k: 2}\nb:\n  k: 1\n"),
    "an untouched alias stays": ("a: &x {k: 1}\nb: *x\nc: 1\n", "a: &x {k: 1}\nb: *x\nc: 2\n"),
    "an alias outlives its anchor": ("a: &x 1\nb: *x\n", "b: 1\n"),
    "a merged key is written out": ("a: &x {k: 1}\nb:\n  <<: *x\n  j: 1\n", "a: &x {k: 1}\nb:\n  j: 1\n  k: 2\n"),
    "later documents stay": ("---\na: 1\n...\n---\nb:   2\n", "---\na: 1\nc: 3\n...\n---\nb:   2\n"),
    "only comments": ("# soon\n", "# soon\na: 1\n"),
    "a block of text": ("a: |\n  # text\n\nb: 1\n", "a: |\n  # text\n\nb: 2\n"),
    "wide characters": ("# ≤ 🙂 é\na: 1\n", "# ≤ 🙂 é\na: 2\n"),
    "CRLF": ("a:\r\n  b: 1\r\nc: 1\r\n", "a:\r\n  b: 1\r\n  d: 2\r\nc: 1\r\n"),
    "mixed line ends": ("a: 1\r\nb: 1\nc: 1\r\n", "a: 1\r\nb: 2\nc: 1\r\n"),
    "a byte order mark": ("\ufeffa: 1\n", "\ufeffa: 2\n"),
    "no final line break": ("a: 1", "a: 1\nb: 2"),
    "tabs and trailing spaces": ("a:\t1\t# why  \nb: 1  \n", "a:\t2\t# why  \nb: 1  \n"),
    "compact JSON": ('{"a":[1],"b":1.0}', '{"a":[1,2],"b":1.0,"c":{"d":"e"}}'),
    "JSON with tabs": ('{\n\t"a": 1\n}\n', '{\n\t"a": 1,\n\t"b": {\n\t\t"c": 2\n\t}\n}\n'),
    "JSON loses its last key": ('{\n    "a": 1,\n    "b": [2]\n}', '{\n    "a": 1\n}'),
    "JSON with an item a line": (
        '{"l": [\n  {"type": "a"}\n]}',
        '{"l": [\n  {"type": "a"},\n  {"type": "b"}\n]}',
    ),
}


def values(text):
    return loader.first_document(text).value


@pytest.mark.parametrize(("before", "after"), CASES.values(), ids=CASES)
def test_it_changes_only_what_differs(before, after):
    assert rewriting.rewrite(before, values(after)) == rewriting.Rewritten(after)


def test_a_layout_that_cannot_be_followed_is_written_anew_and_says_so():
    assert rewriting.rewrite("? a\nb: 1  # lost\n", {"b": 2}) == rewriting.Rewritten("b: 2\n", is_restyled=True)


KEYS = st.sampled_from(["type", "name", "priority", "a", "100", "y"])
SCALARS = st.sampled_from([None, 0, 7, -10, 0.5, 1e-7, "", "x", "no", "1k", "a: b", "# c", "é"])
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3))
DOCUMENTS = st.dictionaries(KEYS, VALUES, min_size=1, max_size=4)
WRITERS = st.sampled_from(
    [
        writing.Style().block,
        writing.Style(key_indent=4, dash_indent=2).block,
        lambda value: writing.Style().block(value).replace("\n", "  # note\r\n"),
        lambda value: "--- " + writing.Style().inline(value),
        json.dumps,
        lambda value: json.dumps(value, indent="\t"),
    ]
)


@given(DOCUMENTS, DOCUMENTS, WRITERS)
def test_any_document_can_be_spliced_into_any_other(old, changes, write):
    for new in (changes, old | changes):
        rewritten = rewriting.rewrite(write(old), new)
        assert (values(rewritten.text), rewritten.is_restyled) == (new, False)


@given(st.text(st.sampled_from('a #:\\"\t\r\n\ufeff\u2028é'), max_size=12))
def test_an_embedded_text_reads_back_exactly(text):
    assert yaml.safe_load(f"data:\n  key: {writing.embedded(text, 2)}") == {"data": {"key": text}}
