"""Routers that have dropped old series and spellings, beside older ones that look alike."""

import pytest

from tests.flowcontrol.scenes import by_code, judge, window_of
from tests.lab.manifests import Pool

FULL = {"saturation": 1.2, "queued": {100: 40}, "rates": {(100, "Dispatched"): 4, (100, "EvictedTTL"): 4}}
NEWEST = {"build": "newest"}
EPPS = {
    "one-tenant": NEWEST | FULL,
    "two-tenants": NEWEST | FULL | {"tenants": 2},
    "one-tenant-gie": FULL | {"build": "gie-1.5"},
}


@pytest.fixture(scope="module")
def window(tmp_path_factory):
    return window_of(tmp_path_factory.mktemp("newest"), EPPS)


@pytest.mark.parametrize(
    ("name", "tenant"), [("one-tenant", "tenant-0"), ("one-tenant-gie", "tenant-0"), ("two-tenants", None)]
)
def test_the_top_tenant_is_named_under_either_name_of_the_queue(window, name, tenant):
    assert by_code(judge(window, Pool(name)))["overloaded"].tenant == tenant
