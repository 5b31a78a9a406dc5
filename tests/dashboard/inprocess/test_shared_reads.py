"""How long a costly read is shared."""

from unittest import mock

import pytest

from dashboard.cache import Cache
from pools.errors import Unavailable


def test_an_answer_is_shared_for_fifteen_seconds(clock):
    reads = Cache(clock, capacity=8, at_once=1)
    read = mock.Mock(side_effect=["first", "second"])
    assert reads.get("key", read) == "first"
    clock.advance(14)
    assert reads.get("key", read) == "first"
    clock.advance(1)
    assert reads.get("key", read) == "second"


def test_a_failure_is_shared_for_three_seconds(clock):
    reads = Cache(clock, capacity=8, at_once=1)
    read = mock.Mock(side_effect=[Unavailable("down"), "answer"])
    for seconds in (2, 1):
        with pytest.raises(Unavailable):
            reads.get("key", read)
        clock.advance(seconds)
    assert reads.get("key", read) == "answer"
