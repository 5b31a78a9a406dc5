import pytest

from dashboard.whatif import links
from flowcontrol.epp.config import documents
from pools.errors import BadInput
from tests.lab.manifests import HOLDBACK


@pytest.mark.parametrize("text", [HOLDBACK, "# naïve ×2\r\n", "a", "ab", "abc"])
def test_a_packed_config_comes_back_as_it_was(text):
    assert links.unpack(links.pack(text)) == text


@pytest.mark.parametrize(
    "packed",
    [links.pack(HOLDBACK)[:-9], "not-a-config", "é", links.pack("#" * (documents.MAX_BYTES + 1))],
    ids=["truncated", "not compressed", "not base64", "over the limit"],
)
def test_a_damaged_config_is_refused(packed):
    with pytest.raises(BadInput, match="cut short or damaged"):
        links.unpack(packed)


def test_a_link_from_a_later_version_is_refused():
    with pytest.raises(BadInput, match="newer Poolwatch"):
        links.read({"v": "2"})


def test_following_the_live_saturation_does_not_pin_it():
    assert links.query(links.read({"saturation": "0.4", "follow": "on"})) == "v=1"
    assert links.query(links.read({"saturation": " 0.4 "})) == "v=1&saturation=0.4"


@pytest.mark.parametrize(
    ("fields", "query"),
    [
        ({"pool": "a/b", "endpoints": "", "name": "mine", "job": "forecast"}, "v=1&pool=a/b"),
        ({"priorities": ""}, "v=1&priorities="),
        ({"policy": "one", "one.limit": "", "other.limit": "3"}, "v=1&policy=one&one.limit="),
        ({"rate.-10": "2", "rate.batch": "2", "service.0": "", "scale": "9"}, "v=1&rate.-10=2&scale=9"),
    ],
    ids=["empty and foreign", "no priorities", "parameters", "forecast"],
)
def test_a_link_holds_only_what_the_scenario_needs(fields, query):
    assert links.query(fields) == query
