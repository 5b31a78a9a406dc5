"""The keys that routers after 0.10 added or removed."""

import pytest

from flowcontrol import builds
from flowcontrol.config import loader


@pytest.mark.parametrize(("label", "is_known"), [("router-0.10", False), ("router-0.11", True), ("router-1.0", True)])
def test_priority_is_propagated_by_the_builds_that_have_the_key(label, is_known):
    config = loader.load("requestHandler: {propagatePriority: true}", builds.OFFERED[label])
    assert config.propagates_priority is is_known
    assert [each.mismatch for each in config.problems] == ([] if is_known else ["not yet"])


def test_priority_is_not_propagated_by_default():
    assert not loader.load("requestHandler: {parsers: []}").propagates_priority
