import contextlib
import gzip
import json
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowcontrol.captures import capture
from flowcontrol.captures.capture import CaptureError
from flowcontrol.diagnosis.assess import assess

VERSION_1 = Path(__file__).with_name("version-1.capture")
"""Never regenerate it: it stands for the files that users keep."""
TEXT = gzip.decompress(VERSION_1.read_bytes())
DOCUMENT = json.loads(TEXT)


def packed(document):
    return gzip.compress(json.dumps(document).encode(), 1)


def test_a_capture_of_version_one_opens_whole():
    opened = capture.read(VERSION_1)
    pool = assess(opened.timelines[0].latest, opened.fine.cut(opened.end - 300, opened.end), opened.end)
    assert [(band.gate.ceiling, band.queued) for band in pool.status.bands] == [(1, 0), (0.75, 0), (0.5, 40)]
    assert [finding.code for finding in pool.findings] == ["queue-full", "holdback-active"]
    assert json.loads(gzip.decompress(capture.encode(opened)))["fine"] == DOCUMENT["fine"]


def test_signals_and_tables_of_a_later_release_are_kept_and_change_nothing(tmp_path):
    later = json.loads(json.dumps(DOCUMENT))
    tables = later["fine"]["tables"]
    for table in tables:
        rising = list(range(len(table["times"])))
        table["columns"] += [[["unheard_of"], rising], [["nor_this", "0", "b"], rising]]
    tables.append(tables[-1] | {"name": "a_new_table"})
    (tmp_path / "later").write_bytes(packed(later))

    def assessed(opened):
        pool = assess(opened.timelines[0].latest, opened.fine.cut(opened.end - 300, opened.end), opened.end)
        return pool.status.bands, pool.status.last_minute, pool.findings

    opened = capture.read(tmp_path / "later")
    assert assessed(opened) == assessed(capture.read(VERSION_1))
    assert json.loads(gzip.decompress(capture.encode(opened)))["fine"] == later["fine"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (VERSION_1.read_bytes()[:-200], "cut short"),
        (b"", "is empty"),
        (b"pools: []", "must stay packed"),
        (packed({"kind": "List"}), "not a Poolwatch capture"),
        (packed({"format": capture.FORMAT, "version": capture.VERSION + 1}), "upgrade Poolwatch"),
        (packed(DOCUMENT | {"end": 1}), "ends before it starts"),
        (gzip.compress(b"[" * 100_000), "not a valid capture"),
        (gzip.compress(b" " * 2**20) * 257, "256 MiB"),
    ],
    ids=["truncated", "empty", "unpacked", "foreign", "newer", "backwards", "nested", "oversized"],
)
def test_a_bad_capture_names_its_cause(tmp_path, data, cause):
    (tmp_path / "bad").write_bytes(data)
    with pytest.raises(CaptureError, match=cause):
        capture.read(tmp_path / "bad")


@given(
    st.lists(st.integers(0, 999), min_size=1, max_size=7),
    st.sampled_from([None, -1, 0, 1e308, "", "<b>", [], {}, [[]], True]),
)
def test_a_capture_with_any_field_changed_opens_or_is_refused(tmp_path_factory, steps, value):
    document = parent = json.loads(json.dumps(DOCUMENT))
    node, key = document, None
    for step in steps:
        if isinstance(node, dict | list) and node:
            parent, key = node, list(node)[step % len(node)] if isinstance(node, dict) else step % len(node)
            node = parent[key]
    parent[key] = value
    (path := tmp_path_factory.getbasetemp() / "changed.capture").write_bytes(packed(document))
    try:
        opened = capture.read(path)
    except CaptureError as error:
        assert str(path) in str(error)
    else:
        for timeline in opened.timelines:
            pool = assess(timeline.at(opened.end)[0], opened.fine.cut(opened.end - 300, opened.end), opened.end)
            assert "Poolwatch failed" not in repr(pool.facts.chain_break)


def test_the_order_of_keys_makes_no_difference(tmp_path):
    (tmp_path / "sorted").write_bytes(gzip.compress(json.dumps(DOCUMENT, sort_keys=True, indent=1).encode()))
    opened, usual = capture.read(tmp_path / "sorted"), capture.read(VERSION_1)
    assert opened.timelines == usual.timelines
    assert json.loads(gzip.decompress(capture.encode(opened)))["fine"] == DOCUMENT["fine"]


def test_a_capture_opens_from_a_pipe():
    with subprocess.Popen(["cat", VERSION_1], stdout=subprocess.PIPE) as writer:
        assert capture.read(Path(f"/dev/fd/{writer.stdout.fileno()}")).end == DOCUMENT["end"]


def test_a_very_long_column_opens_whole(tmp_path):
    rows = list(range(70_000))
    table = {"namespace": "a", "pod": "b", "name": "c", "times": rows, "columns": [[["d"], [*rows[1:], None]]]}
    (tmp_path / "long").write_bytes(packed(DOCUMENT | {"fine": DOCUMENT["fine"] | {"tables": [table]}}))
    assert json.loads(gzip.decompress(capture.encode(capture.read(tmp_path / "long"))))["fine"]["tables"] == [table]


@pytest.mark.parametrize(
    ("times", "values", "cause"),
    [
        ([1, 2], [1], "does not fit its table, at fine.tables.0"),
        ([2, 1, 3], [1, 1, 1], "out of order"),
        ([1, None, 3], [1, 1, 1], "out of order"),
        ([None], [1], "out of range"),
        ([1], [[1]], "only numbers are expected, at fine.tables.0.columns.0.1"),
        ([1], ["high"], "only numbers"),
    ],
)
def test_a_bad_table_is_named(tmp_path, times, values, cause):
    table = {"namespace": "a", "pod": "b", "name": "c", "times": times, "columns": [[["d"], values]]}
    (tmp_path / "bad").write_bytes(packed(DOCUMENT | {"fine": DOCUMENT["fine"] | {"tables": [table]}}))
    with pytest.raises(CaptureError, match=cause):
        capture.read(tmp_path / "bad")


@settings(derandomize=True)
@given(st.integers(0, len(TEXT)), st.integers(0, 9), st.sampled_from([b"", b"]", b"}", b'"', b"e999", b"\xff", b"{}"]))
def test_a_capture_with_any_bytes_changed_opens_or_is_refused(tmp_path_factory, start, length, inserted):
    path = tmp_path_factory.getbasetemp() / "edited.capture"
    path.write_bytes(gzip.compress(TEXT[:start] + inserted + TEXT[start + length :], 1))
    with contextlib.suppress(CaptureError):
        capture.read_all(path)
