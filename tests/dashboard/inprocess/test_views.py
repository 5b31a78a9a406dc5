"""What pages and the API answer, and to whom."""

import pytest

from flowcontrol.captures import capture
from flowcontrol.epp.config.redaction import flow_control_only
from flowcontrol.whatif.estimate import Changes, Demand, Estimate
from flowcontrol.whatif.scenario import Baseline, Comparison, Scenario

pytestmark = pytest.mark.django_db

ANN = "anns-token"
PAGE = "/pools/red/qwen/"
API = "/api/v1/pools/red/qwen"


def namespaces(response):
    return [pool["namespace"] for pool in response.json()["pools"]]


def test_without_auth_everyone_sees_every_pool(make_site, fed, red, blue):
    site = make_site()
    fed.set_state("ok")
    fed.apply(*red.objects(), *blue.objects())
    site.collect()
    assert namespaces(site.get("/api/v1/pools")) == ["blue", "red"]
    assert site.get(API).json()["config_text"] == red.config
    assert site.get(PAGE).headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize(
    ("state", "why"), [("pending", "is still being read"), ("failing", "cannot be read: connection refused")]
)
def test_an_unread_cluster_denies_no_pool(make_site, fed, state, why):
    site = make_site()
    fed.set_state(state, "connection refused")
    site.collect()
    assert "Waiting for the cluster" in site.get(PAGE).text
    answer = site.get(API)
    assert answer.status_code == 503
    assert why in answer.json()["error"]


def test_a_pool_whose_config_is_still_being_read_is_not_denied(make_site, fed, red):
    site = make_site()
    fed.set_state("ok")
    fed.apply(*(each for each in red.objects() if each["kind"] != "ConfigMap"))
    site.collect()
    assert [site.get(path).status_code for path in (PAGE, API, "/readyz")] == [200, 503, 503]


def test_a_cluster_that_was_read_denies_a_missing_pool(make_site, fed):
    site = make_site()
    fed.set_state("ok")
    site.collect()
    assert [site.get(path).status_code for path in (PAGE, API, "/readyz")] == [404, 404, 200]


def test_a_bad_time_is_a_400_that_quotes_it(guarded):
    answer = guarded.get("/api/v1/pools?at=teatime", ANN)
    assert answer.status_code == 400
    assert "'teatime' is not a time" in answer.json()["error"]


def test_a_stranger_is_sent_to_sign_in_and_the_probes_stay_open(guarded):
    assert guarded.get(PAGE).url == "/sign-in/?next=%2Fpools%2Fred%2Fqwen%2F"
    assert guarded.get(API, "made-up").status_code == 401
    assert guarded.get("/metrics").headers["WWW-Authenticate"] == "Bearer"
    assert guarded.get("/healthz").json() == {"status": "ok", "down": [], "restarts": 0}


def test_a_viewer_sees_only_their_namespaces_now_and_in_the_past(guarded, clock):
    assert namespaces(guarded.get("/api/v1/pools", ANN)) == ["red"]
    assert namespaces(guarded.get(f"/api/v1/pools?at={clock.time() - 60}", ANN)) == ["red"]
    assert "poolwatch_pools 1.0" in guarded.get("/metrics", ANN).text


@pytest.mark.parametrize("part", ["", "history", "pods", "summary", "capture"])
def test_a_hidden_pool_looks_like_a_missing_one(guarded, part):
    assert guarded.get(f"/pools/red/qwen/{part}", ANN).status_code == 200
    for name in ("qwen", "none"):
        answer = guarded.get(f"/pools/blue/{name}/{part}", ANN)
        assert answer.status_code == 404
        assert f"There is no pool blue/{name} that you may see." in answer.text


def test_config_text_needs_a_right_of_its_own_even_after_someone_else_has_read_it(guarded, api, red, tmp_path):
    api.tokens["bobs-token"] = "bob"
    api.grant("bob", "inferencepools", "red")
    api.grant("bob", "configmaps", "red")

    def captured_text(token):
        path = tmp_path / "taken"
        path.write_bytes(guarded.get(f"{PAGE}capture", token).content)
        return capture.read(path).timelines[0].latest.replicas[0].config.text

    assert guarded.get(API, "bobs-token").json()["config_text"] == red.config
    assert guarded.get(API, ANN).json()["config_text"] is None
    assert captured_text("bobs-token") == red.config
    assert "minCeiling" in captured_text(ANN)
    assert "kept in exports" not in captured_text(ANN)


def test_a_revoked_right_lasts_ten_seconds_and_costs_no_review_meanwhile(guarded, api, clock):
    guarded.get(API, ANN)
    reviews = api.reviews
    api.grants.clear()
    clock.advance(10)
    assert guarded.get(API, ANN).status_code == 200
    assert api.reviews == reviews
    clock.advance(1)
    assert guarded.get(API, ANN).status_code == 404


def test_access_outlasts_the_api_server_by_fifteen_minutes(guarded, api, clock):
    guarded.get(API, ANN)
    api.is_down = True
    clock.advance(900)
    assert guarded.get(API, ANN).status_code == 200
    clock.advance(1)
    answer = guarded.get(API, ANN)
    assert answer.status_code == 503
    assert "the API server cannot be asked (it answered 503)" in answer.json()["error"]


def test_a_failing_api_server_is_given_a_rest(guarded, api, clock):
    api.is_down = True
    guarded.get(API, ANN)
    api.is_down = False
    clock.advance(5)
    assert guarded.get(API, ANN).status_code == 503
    assert api.reviews == 1
    clock.advance(1)
    assert guarded.get(API, ANN).status_code == 200


@pytest.mark.parametrize(("proxy", "status"), [("127.0.0.0/8", 200), ("192.0.2.0/24", 401)])
def test_a_users_headers_are_believed_only_from_the_proxy(make_site, fed, api, red, proxy, status):
    site = make_site(auth="proxy", trusted_proxy=[proxy])
    fed.set_state("ok")
    fed.apply(*red.objects())
    site.collect()
    api.grant("team-red", "inferencepools", "red")
    headers = {"X-Forwarded-User": "ann", "X-Forwarded-Groups": "staff, team-red"}
    assert site.get(API, **headers).status_code == status


def test_behind_a_proxy_a_token_opens_only_the_metrics(make_site, api):
    site = make_site(auth="proxy", trusted_proxy=["192.0.2.0/24"])
    api.tokens[ANN] = "ann"
    assert [site.get(path, ANN).status_code for path in ("/metrics", "/api/v1/pools")] == [200, 401]


@pytest.mark.parametrize("path", ["/what-if/", "/what-if/answer", "/what-if/export", "/what-if/history"])
def test_what_if_names_no_unrelated_plugin_without_the_config_right(guarded, path):
    response = guarded.get(f"{path}?pool=red/qwen&policy=static-usage-limit-policy", ANN)
    assert response.status_code == 200
    assert b"queue-scorer" not in response.content


def test_an_export_and_a_capture_keep_the_flow_control_settings_alone(guarded, tmp_path):
    exported = guarded.get("/what-if/export?pool=red/qwen&policy=static-usage-limit-policy", ANN)
    assert b"priority-holdback-policy" in exported.content
    (tmp_path / "taken").write_bytes(guarded.get(f"{PAGE}capture", ANN).content)
    captured = repr(capture.read(tmp_path / "taken").timelines)
    assert "priority-holdback-policy" in captured
    assert "queue-scorer" not in captured


def test_a_forecast_routes_as_the_pool_does_though_its_scorers_are_hidden(guarded, red):
    pool = guarded.runtime.clusters[0].publisher.latest().pools[red.key]
    asked = Comparison(Baseline.from_pool(pool, flow_control_only(red.config)), Scenario())
    traffic = Estimate(60, {100: Demand([1], 2)}, 8)
    for side in (asked.current, asked.candidate):
        assert traffic.workload(side, Changes()).routing == "shortest-queue"
