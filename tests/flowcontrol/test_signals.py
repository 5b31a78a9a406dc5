"""A signal that is added by halves, or renamed, fails here."""

import re
from pathlib import Path
from urllib.parse import quote_plus

import pytest

from flowcontrol.captures import capture
from flowcontrol.history.why import lookback
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.names import BY_NAME, NO_LONGER_ASKED, Signal, TableName
from flowcontrol.prometheus.promql import QueryBuilder
from flowcontrol.review import sweep, tally, totals
from flowcontrol.tenants import search

VALUES = [value for module in (signals, lookback, search, sweep, tally, totals) for value in vars(module).values()]
DECLARED = [each for value in VALUES for each in (value if isinstance(value, tuple) else [value])]
QUERIES = [query for query in DECLARED if isinstance(query, signals.Query)]


def test_every_table_is_asked_for():
    assert {query.name for query in QUERIES} == set(TableName)


@pytest.mark.parametrize("signal", sorted(set(Signal) - NO_LONGER_ASKED - {Signal.FAILING, Signal.TENANT_ROUTED}))
def test_a_signal_is_in_the_query_of_its_table_and_keeps_its_labels(signal):
    builder = QueryBuilder().of_tenants(["web"])
    promql = signals.promql(signal, builder)
    texts = [query.text(builder) for query in QUERIES if query.name is signal.table]
    assert any(f'label_replace({promql},"signal","{signal}"' in text for text in texts)
    assert [label for label in signal.labels if label not in promql] in ([], ["origin"])


@pytest.mark.parametrize("is_victoria", [False, True])
@pytest.mark.parametrize("pods", [1, 4, 5, 300])
def test_a_table_is_asked_whole_in_queries_that_fit_a_request_line(pods, is_victoria):
    site = QueryBuilder(selector='cluster="production-europe-west4"', is_victoria=is_victoria, step=60)
    site = site.within(f"inference-team-{n}" for n in range(12)).within(["inference-team-0"])
    builder = site.of_pods(f"llama-3-3-70b-epp-5d8f7c6b94-hwzs{n}" for n in range(pods))
    for query in QUERIES:
        texts = query.texts(builder)
        assert max(len(quote_plus(text)) for text in texts) < 7800, query.name
        assert re.findall(r'"signal","(\w+)"', " ".join(texts)) == query.parts
        assert all("production-europe-west4" in text for text in texts)
        # A gateway's pods may be in any namespace.
        assert query is signals.GATEWAY or all("inference-team-0" in text for text in texts)


def test_the_names_that_a_capture_of_version_one_stores_are_still_known():
    stored = capture.read(Path(__file__).with_name("version-1.capture"))
    columns = [
        (table_name, column[0])
        for _, target in stored.fine.targets()
        for table_name, table in target.items()
        for column in table.columns
    ]
    assert len(columns) > 10
    assert [(BY_NAME[name].table, name) for _, name in columns] == columns
