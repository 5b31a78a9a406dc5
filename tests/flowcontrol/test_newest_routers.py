"""Routers that have dropped old series and spellings, beside older ones that look alike."""

import pytest

from pools import kinds
from tests.facts import facts_for, without_metrics
from tests.flowcontrol.scenes import END, START, by_code, judge, window_of
from tests.lab.manifests import HOLDBACK, OLD_GROUP, Pool, hpa, made_by, marked, scaled_object, stamp

FULL = {"saturation": 1.2, "queued": {100: 40}, "rates": {(100, "Dispatched"): 4, (100, "EvictedTTL"): 4}}
NEWEST = {"build": "newest"}
AT_ZERO = {"rates": {(0, "Dispatched"): 3}}
LISTED = HOLDBACK + "  priorityBands: [{priority: 100}, {priority: -10}]\n"
OLD_PORTS = "inference.networking.k8s.io/active-ports"
OLD_SATURATION = "inference_extension_flow_control_pool_saturation"
EPPS = {
    "one-band": NEWEST | AT_ZERO | {"bands": (0,)},
    "three-bands": NEWEST | AT_ZERO | {"bands": (100, 0, -10)},
    "three-bands-older": AT_ZERO | {"bands": (100, 0, -10)},
    "no-band-gauge": NEWEST | AT_ZERO,
    "gate-off": NEWEST | AT_ZERO | {"flow_control": False},
    "gate-off-prioritised": NEWEST | {"flow_control": False},
    "prioritised": NEWEST | {"bands": (100, 0, -10)},
    "older": {},
    "four-endpoints": NEWEST | {"endpoints": 4},
    "four-endpoints-older": {"endpoints": 4},
    "two-dead-ports": NEWEST | {"endpoints": 4, "unreachable": 2, "saturation": 0.6},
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


def in_old_group(window, name, *objects, config=HOLDBACK, **metadata):
    """A pool in a cluster that has only the old group's CRD."""
    pool = Pool(name, config=config, priorities=())
    objectives = [marked(pool.objective(priority, group=OLD_GROUP), **metadata) for priority in (100, -10)]
    return judge(window, pool, *objectives, *objects, absent=[kinds.OBJECTIVES])


def priorities(assessed):
    return [band.priority for band in assessed.status.bands]


def test_objectives_whose_bands_the_epp_lacks_are_ignored_and_have_no_ceilings(window):
    assessed = in_old_group(window, "one-band")
    (finding,) = assessed.findings
    assert (assessed.state, priorities(assessed), finding.code) == ("warning", [0], "objective-ignored")
    assert "Install the InferenceObjective CRD of llm-d.ai" in finding.step
    assert "every other pool" in finding.step
    assert "restart" in finding.caution


def test_an_epp_that_started_before_the_new_crd_is_to_be_restarted(window):
    assessed = judge(window, Pool("one-band"))
    assert (assessed.state, priorities(assessed)) == ("warning", [0])
    assert "then restart the EPP" in by_code(assessed)["objective-ignored"].step


def test_an_objective_that_is_newer_than_the_scrape_is_not_yet_ignored(window):
    assessed = in_old_group(window, "one-band", creationTimestamp=stamp(END - 2))
    assert (assessed.state, list(by_code(assessed))) == ("unknown", ["objectives-unconfirmed"])


@pytest.mark.parametrize(
    ("name", "config", "is_certain_of_ceilings"),
    [("three-bands", LISTED, True), ("no-band-gauge", HOLDBACK, False), ("gate-off", "plugins: []", False)],
)
def test_where_no_series_tells_whether_they_are_read_the_pool_is_unknown(window, name, config, is_certain_of_ceilings):
    assessed = in_old_group(window, name, config=config)
    assert (assessed.state, list(by_code(assessed))) == ("unknown", ["objectives-unconfirmed"])
    assert "cannot tell whether this EPP reads its objectives" in assessed.unknowns[0]
    assert assessed.status.ceilings_certain is is_certain_of_ceilings


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("three-bands", HOLDBACK),
        ("prioritised", LISTED),
        ("gate-off-prioritised", "plugins: []"),
        ("three-bands-older", LISTED),
        ("older", HOLDBACK),
    ],
)
def test_a_router_that_reads_the_old_group_raises_no_alarm(window, name, config):
    assessed = in_old_group(window, name, config=config)
    assert (assessed.state, len(assessed.status.setup.binding.bound), assessed.status.setup.doubts) == ("ok", 2, ())


def test_router_0_11_is_known_to_read_the_old_group(window):
    epp = Pool("three-bands").epp(image="llm-d/router:v0.11.0", started=stamp(START - 600))
    assert in_old_group(window, "three-bands", epp, config=LISTED).state == "ok"


def on_two_ports(pool, annotations):
    pods = [marked(pool.model(index), annotations=annotations) for index in (0, 1)]
    return [pool.pool(targetPorts=[{"number": 8000}, {"number": 8001}]), *pods]


def with_ports(window, name, annotations, *objects):
    return judge(window, Pool(name), *on_two_ports(Pool(name), annotations), *objects)


@pytest.mark.parametrize("listed", ["8000", ""])
def test_ports_that_the_epp_lists_in_spite_of_the_old_annotation_are_endpoints(window, listed):
    assessed = with_ports(window, "four-endpoints", {OLD_PORTS: listed})
    (finding,) = assessed.findings
    assert (assessed.status.endpoints, finding.code, finding.severity) == (4, "active-ports-ignored", "warning")
    assert "llm-d.ai/active-ports" in finding.step


def test_the_ignored_annotation_is_the_cause_of_as_many_unread_endpoints(window):
    finding = by_code(with_ports(window, "two-dead-ports", {OLD_PORTS: "8000"}))["stale-endpoints"]
    assert "the annotation llm-d.ai/active-ports" in finding.step


@pytest.mark.parametrize(
    ("name", "annotations", "endpoints"),
    [
        ("prioritised", {OLD_PORTS: "8000"}, 2),
        ("older", {OLD_PORTS: "8000"}, 2),
        ("four-endpoints-older", {OLD_PORTS: "8000"}, 2),
        ("prioritised", {OLD_PORTS: "", "llm-d.ai/active-ports": "8000"}, 2),
        ("four-endpoints", {OLD_PORTS: "8000,8001"}, 4),
    ],
)
def test_an_annotation_that_is_obeyed_or_changes_nothing_is_no_fault(window, name, annotations, endpoints):
    assessed = with_ports(window, name, annotations)
    assert (assessed.status.endpoints, assessed.findings) == (endpoints, ())


def test_pods_that_are_leaving_do_not_pass_for_an_ignored_annotation(window):
    pods = [Pool("four-endpoints").model(index) for index in (2, 3)]
    leaving = [marked(pod, annotations={OLD_PORTS: "8000"}, deletionTimestamp=stamp(END)) for pod in pods]
    assessed = with_ports(window, "four-endpoints", {OLD_PORTS: "8000"}, *leaving)
    assert (assessed.status.endpoints, assessed.state) == (2, "ok")


@pytest.mark.parametrize(("tag", "code"), [("v1.0.0", "active-ports-ignored"), ("v0.10.0", "no-endpoints")])
def test_without_series_only_an_older_router_is_known_to_have_no_port(tag, code):
    pool = Pool("llm")
    facts = facts_for(pool, pool.epp(image=f"llm-d/router:{tag}"), *on_two_ports(pool, {OLD_PORTS: ""}))
    assert list(by_code(without_metrics(facts))) == [code]


@pytest.mark.parametrize(
    ("name", "query", "severity"),
    [
        ("prioritised", f"max({OLD_SATURATION})", "warning"),
        ("prioritised", 'avg(inference_pool_average_queue_size{name="qwen"})', "warning"),
        ("prioritised", "sum(inference_extension_flow_control_queue_size)", "info"),
        ("prioritised", f"max(llm_d_epp_flow_control_pool_saturation or {OLD_SATURATION})", None),
        ("prioritised", f'max(pool:{OLD_SATURATION}:max{{inference_pool_name="a"}})', None),
        ("older", f"max({OLD_SATURATION})", None),
    ],
)
def test_an_autoscaler_that_follows_an_old_name(window, name, query, severity):
    pool = Pool(name)
    findings = by_code(judge(window, pool, made_by("vllm", pool.model(0)), scaled_object(name, query)))
    assert getattr(findings.get("autoscaler-metric-gone"), "severity", None) == severity


def test_the_target_of_an_autoscaler_with_no_series_is_not_judged(window):
    pool = Pool("prioritised")
    assessed = judge(window, pool, made_by("vllm", pool.model(0)), hpa("prioritised", metric=OLD_SATURATION))
    assert list(by_code(assessed)) == ["autoscaler-metric-gone"]
