"""Usage over two days, held against sums that follow from the traffic. Prometheus is real."""

import time
from collections import Counter

import pytest

from flowcontrol.spans import DAY, HOUR
from tests.dashboard.inprocess import standins
from tests.lab import manifests
from tests.lab.history import NEW
from tests.lab.processes import free_port
from tests.lab.prometheus import Prometheus

pytestmark = pytest.mark.django_db(transaction=True)

START = time.time() // DAY * DAY - 3 * DAY + 7
SECONDS, INTERVAL = 2 * DAY, 30
RANGE = f"from={START + 1}&to={START + SECONDS + 1}"
NIGHT = 10 * HOUR, 16 * HOUR
GROWS_AT = DAY
RESTARTS = 5 * HOUR + 7 * 60, 30 * HOUR + 11 * 60
"""The first keeps its pod, and the second has a new one."""
FORMULA = "=cmd|<b>"
# Requests in each scrape, and the input, cached and output tokens of each.
TENANTS = {"chat": (30, 1000, 800, 90), FORMULA: (6, 2000, 0, 400), "silent": (3, 0, 0, 0)}
BURST = 20
"""What the tenant `cron` sends every ten minutes. In between, the EPP drops its series of outcomes."""


def is_night(second):
    return NIGHT[0] < second <= NIGHT[1]


def counted_in(second):
    """What the scrape at a second adds to each counter."""
    grown = Counter()
    if is_night(second):
        return grown
    bursts = {"cron": (BURST, 100, 0, 10)} if second % 600 == 60 else {}
    for tenant, (requests, prompt, cached, output) in (TENANTS | bursts).items():
        flow = f'priority="0",fairness_id="{tenant}"'
        grown["request_total", flow] = requests
        grown["flow_control_request_queue_duration_seconds_count", f'{flow},outcome="Dispatched"'] = requests
        grown["flow_control_requests_total", 'priority="0",outcome="Dispatched"'] += requests
        if prompt:
            grown["request_input_tokens_count", flow] = requests
            for name, tokens in ("input", prompt), ("cached", cached), ("output", output):
                grown[f"request_{name}_tokens_sum", flow] = requests * tokens
    refused = 'priority="0",fairness_id="chat"'
    grown["flow_control_request_queue_duration_seconds_count", f'{refused},outcome="RejectedCapacity"'] = 1
    grown["flow_control_requests_total", 'priority="0",outcome="RejectedCapacity"'] = 1
    grown["request_error_total", f'{refused},error_code="ResourceExhausted"'] = 1
    return grown


def lines(namespace):
    counters = Counter()
    for second in range(0, SECONDS + 1, INTERVAL):
        if second - INTERVAL in RESTARTS:
            counters.clear()
        if second % 600 == 420:
            counters = Counter(
                {key: n for key, n in counters.items() if not ("cron" in key[1] and "outcome" in key[1])}
            )
        counters.update(counted_in(second))
        pod = "qwen-epp-0" if second > RESTARTS[1] else "qwen-epp-old"
        gauges = {
            ("info", 'commit="a"'): 1,
            ("flow_control_pool_saturation", 'inference_pool="qwen",stage="effective"'): 0.3,
            ("ready_endpoints", 'name="qwen"'): 4 if second >= GROWS_AT else 2,
            ("average_running_requests", 'name="qwen"'): 0 if is_night(second) else 5,
        }
        for (name, labels), value in (gauges | counters).items():
            yield f'{NEW}{name}{{namespace="{namespace}",pod="{pod}",{labels}}} {value} {START + second:.3f}\n'


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    server = Prometheus(tmp_path_factory.mktemp("usage"))
    server.fill(lines("red"))
    with server:
        yield server.url


@pytest.fixture
def clock():
    return standins.Clock(START + SECONDS + 1)


def with_gpus(pod):
    pod["spec"]["containers"][0]["resources"] = {"limits": {"nvidia.com/gpu": "2"}}
    return pod


@pytest.fixture
def site(site_with, url, settings, blue):
    settings.GPU_HOUR_PRICE, settings.OWNER_LABEL = 2.5, "team"
    red = manifests.Pool("red", pods=4)
    epp = red.epp(started=manifests.stamp(START + RESTARTS[1] + 5))
    own = red.objects(epp, red.pool(labels={"team": "search"}), *(with_gpus(red.model(each)) for each in range(4)))
    return site_with(url, *own, *blue.objects())


DAY_SCRAPES = (SECONDS - (NIGHT[1] - NIGHT[0])) // INTERVAL
GPU_HOURS = 2 * (2 * 24 + 4 * 24)
IDLE_GPU_HOURS = 2 * 2 * 6


def rows_of(site, query=RANGE):
    rows = site.get(f"/api/v1/usage?{query}").json()["usage"]
    return {row["tenant"] or row["kind"]: row for row in rows if row["namespace"] == "red"}


def test_each_tenant_has_its_requests_and_tokens_across_both_restarts(site):
    rows = rows_of(site)
    for tenant in ("chat", FORMULA):
        requests, *tokens = (each * DAY_SCRAPES for each in TENANTS[tenant])
        lost = DAY_SCRAPES if tenant == "chat" else 0
        shown = [rows[tenant][name] for name in ("requests", "lost", "input_tokens", "cached_tokens", "output_tokens")]
        assert shown == [requests + lost, lost, *(each * TENANTS[tenant][0] for each in tokens)]
    assert rows["cron"]["requests"] == BURST * DAY_SCRAPES * INTERVAL / 600


def test_gpu_hours_follow_the_pods_and_are_shared_by_work(site):
    rows = rows_of(site)
    assert sum(row["gpu_hours"] for row in rows.values()) == pytest.approx(GPU_HOURS, rel=0.002)
    assert rows["idle"]["gpu_hours"] == pytest.approx(IDLE_GPU_HOURS, rel=0.01)
    # 30 * (90 + 0.05 * 200) against 6 * (400 + 0.05 * 2000).
    assert rows["chat"]["gpu_hours"] == pytest.approx(rows[FORMULA]["gpu_hours"], rel=0.001)
    chat = rows["chat"]
    assert chat["cost"] == pytest.approx(2.5 * chat["gpu_hours"])
    assert chat["cost_per_million_tokens"] == pytest.approx(chat["cost"] / (30 * 1090 * DAY_SCRAPES) * 1e6, rel=1e-4)


def test_what_is_not_known_is_not_zero(site):
    silent = rows_of(site)["silent"]
    assert (silent["input_tokens"], silent["output_tokens"], silent["cost_per_million_tokens"]) == (None, None, None)
    assert silent["unmetered_requests"] == silent["requests"] == 3 * DAY_SCRAPES
    assert silent["gpu_hours"] > 10
    (unseen,) = site.get(f"/api/v1/usage?{RANGE}&namespace=blue").json()["usage"]
    assert (unseen["kind"], unseen["requests"], unseen["gpu_hours"]) == ("unobserved", None, None)


@pytest.mark.parametrize("cut", [RESTARTS[0] + 40, NIGHT[0] + 1234, RESTARTS[1] - 100])
def test_two_ranges_add_up_to_the_whole(site, cut):
    halves = [
        rows_of(site, each)
        for each in (f"from={START + 1}&to={START + cut}", f"from={START + cut}&to={START + SECONDS + 1}")
    ]
    whole = rows_of(site)["chat"]
    for name in ("requests", "output_tokens"):
        assert sum(half["chat"][name] for half in halves) == whole[name]
    assert sum(half["chat"]["gpu_hours"] for half in halves) == pytest.approx(whole["gpu_hours"], rel=0.005)


def test_the_page_and_the_csv_show_the_same_and_keep_an_id_as_text(site):
    chat = rows_of(site)["chat"]
    in_csv = {row["tenant"]: row for row in site.table(f"/usage.csv?{RANGE}")}
    assert int(in_csv["chat"]["requests"]) == chat["requests"]
    assert f"'{FORMULA}" in in_csv

    def table(by):
        page = site.settled(f"/usage/?{RANGE}&by={by}")
        assert len(page.select(".trend rect")) >= 48
        return {row.th.get_text(strip=True): row.td.get_text(strip=True) for row in page.select(".usage tbody tr")}

    by_tenant = table("tenant")
    assert by_tenant["chat"] == f"{chat['requests']:,}"
    assert FORMULA in by_tenant
    assert table("owner")["search"] == table("pool")["red/qwen"] == by_tenant["All"]
    assert "must be one of tenant, pool, owner" in site.get("/usage/?by=colour").text


def test_usage_that_cannot_be_read_is_an_error_and_no_empty_bill(site_with, red):
    site = site_with(f"http://127.0.0.1:{free_port()}", *red.objects())
    for path in ("/api/v1/usage", "/usage.csv"):
        assert site.get(path).status_code == 503
