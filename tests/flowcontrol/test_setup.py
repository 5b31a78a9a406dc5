import pytest

from pools import kinds
from tests.facts import facts_for, without_metrics
from tests.lab.manifests import HOLDBACK, OLD_GROUP

OLD_SWITCH = [{"name": "ENABLE_EXPERIMENTAL_FLOW_CONTROL_LAYER", "value": "true"}]
PLAIN_ARGS = ["--pool-name=qwen", "--config-file=/config/epp.yaml"]


def bands(facts):
    return {band.priority: band.gate.ceiling for band in without_metrics(facts).status.bands}


def test_the_band_set_is_configured_bands_zero_and_idle_objectives(pool):
    facts = facts_for(
        pool,
        pool.config_map(HOLDBACK + "  priorityBands: [{priority: 50}, {priority: 100}]\n"),
        pool.objective(100, "twin"),
    )
    found = {band.priority: (band.reasons, len(band.objectives)) for band in without_metrics(facts).status.setup.bands}
    assert found == {
        100: (("configured", "objective"), 2),
        50: (("configured",), 0),
        0: (("implicit",), 0),
        -10: (("objective",), 1),
    }


def test_only_one_objective_group_is_read(pool):
    old = pool.objective(7, group=OLD_GROUP)
    assert list(bands(facts_for(pool, old))) == [100, 0, -10]
    assert list(bands(facts_for(pool, old, absent=[kinds.OBJECTIVES]))) == [7, 0]


@pytest.mark.parametrize(("tag", "has_band"), [("v0.10.0", False), ("v1.0.0", True)])
def test_an_older_router_ignores_pool_refs(pool, tag, has_band):
    facts = facts_for(pool, pool.epp(image=f"llm-d/router:{tag}"), pool.objective(7, poolRefs=[{"name": "qwen"}]))
    assert (7 in bands(facts)) is has_band


@pytest.mark.parametrize(
    ("tag", "state"), [("v1.0.2", "off"), ("v1.1.0", "on"), ("v1.3.1", "on"), ("v1.4.0", "off"), ("latest", "unknown")]
)
def test_the_old_variable_works_only_on_old_builds(pool, tag, state):
    epp = pool.epp(args=PLAIN_ARGS, image=f"gateway-api-inference-extension/epp:{tag}", env=OLD_SWITCH)
    assert without_metrics(facts_for(pool, epp, pool.config_map("plugins: []"))).status.setup.flow_control == state


def test_unreadable_objectives_leave_ceilings_unknown(pool):
    assert bands(facts_for(pool, forbidden=[kinds.OBJECTIVES])) == {0: None}


def test_a_supplied_config_stands_in_only_for_a_broken_chain(pool):
    supplied = {pool.key: HOLDBACK.replace("0.5", "0.2")}
    assert bands(facts_for(pool, pool.pool(endpointPickerRef=None)))[-10] is None
    assert bands(facts_for(pool, pool.pool(endpointPickerRef=None), supplied=supplied))[-10] == pytest.approx(0.2)
    assert bands(facts_for(pool, supplied=supplied))[-10] == 0.5
