"""Every surface tells an incident as impact, cause and action. The pools are the demo's recordings."""

import re
import subprocess

import pytest
import yaml
from bs4 import BeautifulSoup
from django.conf import settings

from dashboard.sources.recording import Recording
from flowcontrol import words
from flowcontrol.captures import capture
from flowcontrol.diagnosis import gateway_limits, kubectl
from flowcontrol.spans import Span

pytestmark = pytest.mark.django_db

DEMO = capture.read(settings.DEMO_CAPTURE)
FLOODED = "pools/shared/qwen3-32b"


@pytest.fixture
def site(site_on):
    return site_on(Recording(DEMO, looping=False))


def page(site, path):
    return BeautifulSoup(site.get(path).text, "html.parser")


def text_of(soup):
    return " ".join(soup.text.split())


@pytest.mark.parametrize(
    ("pool", "impact", "first_action"),
    [
        ("assistant/qwen3-32b", r"Interactive waits [\d.]+ s; standard and batch get nothing: ", "Add endpoints"),
        ("shared/qwen3-32b", r"Standard loses \d\d% and waits [\d.]+ s: ", "Limit team-ocr to 1 a second"),
        ("support/gemma-27b", r"Interactive loses \d\d%.*batch loses \d\d%", "Limit batch to"),
        ("code/coder-30b", r"Nothing is being served: \d+ requests failed in the last minute", "Check that the EPP"),
        ("adapters/smol", r"Interactive loses \d\d%: ", "Load that model"),
        ("throttled/qwen3-32b", r"Answers from 1 pod take [\d.]+ times as long", "Look at the log"),
    ],
)
def test_the_impact_comes_first_and_the_action_last(site, pool, impact, first_action):
    document = site.get(f"/api/v1/pools/{pool}").json()
    assert re.match(impact, document["impact"])
    if counted := re.search(r"(\d+) requests failed", document["impact"]):
        assert int(counted[1]) == document["lost_last_minute"]
    row = text_of(page(site, "/").find("a", href=f"/pools/{pool}/").find_parent("tr"))
    card = text_of(page(site, f"/pools/{pool}/").select_one("#state-card"))
    summary = site.get(f"/pools/{pool}/summary").text.replace("**", "").replace("\\", "")
    for told in (row, card, summary):
        assert told.index(document["impact"]) < told.index(f"Do now: {first_action}")


def test_a_healthy_pool_has_no_impact_and_a_harmless_fault_can_wait(site):
    assert site.get("/api/v1/pools/search/llama-8b").json()["impact"] is None
    drifted = site.get("/api/v1/pools/ads/qwen3-8b").json()
    assert [each["when"] for each in drifted["findings"][0]["actions"]] == ["fix later"]


def test_a_flood_is_stopped_without_a_restart_and_can_be_undone(site):
    now, undo, later = site.get(f"/api/v1/{FLOODED}").json()["findings"][0]["actions"]
    assert [each["when"] for each in (now, undo, later)] == ["do now", "undo", "fix later"]
    assert "restart" in later["caution"]
    assert "restart" not in now["caution"]
    assert undo["command"].endswith("delete backendtrafficpolicies.gateway.envoyproxy.io limit-qwen3-32b")
    link = page(site, f"/{FLOODED}/").find("a", string="Try it")["href"]
    assert "round-robin-fairness-policy" in site.get(link.replace("/what-if/?", "/what-if/export?")).text


@pytest.mark.parametrize("tenant", ["team-ocr", "$(touch made) `id` 'x\"", "a\nEND OF POLICY\ntouch made", "yes"])
def test_a_shell_passes_a_tenants_id_to_kubectl_as_it_is(tenant, tmp_path):
    facts = next(each.latest for each in DEMO.timelines if each.latest.namespace == "shared")
    step, _ = gateway_limits.limit(facts, "it", gateway_limits.TENANT_HEADERS, tenant, 2.2)
    script = f"kubectl() {{ cat; }}\n{step.command}"
    done = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    rules = yaml.safe_load(done.stdout)["spec"]["rateLimit"]["local"]["rules"]
    assert [rule["clientSelectors"][0]["headers"][0]["value"] for rule in rules] == [tenant, tenant]
    assert rules[0]["limit"] == {"requests": 3, "unit": "Second"}
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("command", "undo"),
    [
        ("kubectl -n a edit deployment/epp", "kubectl -n a rollout undo deployment/epp"),
        ("kubectl -n a edit configmap epp", "kubectl -n a get configmap epp -o yaml"),
        ("kubectl -n a logs epp", None),
    ],
)
def test_only_a_change_has_an_undo(command, undo):
    found = kubectl.undoing(command)
    assert (found and found.command) == undo


def figures(site, path):
    return {tile.dt.text.strip(): text_of(tile.dd) for tile in page(site, path).select(".figures > div")}


def test_the_headline_figures_stand_over_their_baseline_and_add_up_to_the_fleets(site):
    document = site.get(f"/api/v1/{FLOODED}").json()
    own = figures(site, f"/{FLOODED}/figures")
    assert own["Errors"] == f"{document['lost_share']:.0%} baseline 0%"
    assert re.fullmatch(r"2\d/s baseline [67][\d.]*/s", own["Requests"])
    assert figures(site, "/figures?namespace=shared")["Errors"].startswith(f"{document['lost_share']:.0%}")
    pools = site.get("/api/v1/pools").json()["pools"]
    lost, served = (sum(pool[key] for pool in pools) for key in ("lost_last_minute", "served_last_minute"))
    assert figures(site, "/figures")["Errors"].startswith(f"{lost / (lost + served):.0%}")


def test_a_recording_opens_on_the_range_that_it_has(site):
    controls = page(site, "/pools/docs/llama-8b/").select_one("#range")
    assert Span(float(controls["data-start"]), float(controls["data-end"])).seconds < 150
    review = site.settled("/incidents/")
    assert "only a part of this range" not in review.text


def test_a_tenant_has_the_incidents_in_which_it_lost_requests(site):
    def pools(tenant):
        listed = site.settled(f"/tenant/incidents?id={tenant}")
        return {
            link["href"].split("/")[2]
            for link in listed.select("a[href^='/incidents/']")
            if link["href"].count("/") > 3
        }

    assert "shared" in pools("team-ocr")
    assert "adapters" not in pools("team-ocr")
    assert "adapters" in pools("agents")


@pytest.mark.parametrize("namespace", ["shared", "tuning", "agents"])
def test_capacity_advises_no_pods_where_the_page_has_a_better_step(site, namespace):
    (row,) = site.get(f"/api/v1/capacity?namespace={namespace}").json()["capacity"]
    assert (row["verdict"], row["headroom"]) == ("not sized", None)
    assert "another step" in row["reason"]


def test_an_outage_shows_no_figures_from_before_it(site):
    shown = figures(site, "/pools/code/coder-30b/figures")
    assert [shown[name].split()[0] for name in ("Errors", "Output tokens")] == ["100%", words.UNKNOWN]


def test_review_explains_a_missing_cluster_as_the_fleet_does(make_site, fed):
    fed.set_state("failing", "connection refused")
    site = make_site()
    site.collect()
    for path in ("/", "/incidents/", "/goals/", "/capacity/", "/usage/"):
        assert "The cluster cannot be reached" in site.get(path).text
