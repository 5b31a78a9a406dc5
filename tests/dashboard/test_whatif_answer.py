import pytest
from bs4 import BeautifulSoup
from django.template.loader import render_to_string

from flowcontrol.whatif import trust
from flowcontrol.whatif.estimate import Observed
from flowcontrol.whatif.trust import BandCheck
from flowcontrol.whatif.verdicts import Verdict


@pytest.mark.parametrize(
    ("verdict", "shown", "is_green"),
    [
        (Verdict("a build"), "starts a build", True),
        (Verdict("a build", needs_alpha_flag=True), "starts a build with --allow-experimental-plugins", True),
        (Verdict("a build", doubt="a key is unknown"), "may start a build (a key is unknown)", False),
        (Verdict("a build", refusal="a key was removed"), "refuses a build a key was removed", False),
    ],
)
def test_only_a_build_that_is_known_to_start_is_green(verdict, shown, is_green):
    page = BeautifulSoup(render_to_string("whatif/answer.html", {"verdicts": [verdict]}), "html.parser")
    item = page.select_one(".verdicts li")
    assert " ".join(item.text.split()) == shown
    assert bool(item.select(".ok")) is is_green


def test_a_forecast_says_when_its_workload_is_an_example(demo):
    def forecast(**fields):
        text = demo.post("/what-if/run", data=fields).text
        assert "Simulated" in text
        return text

    assert "rests on an example workload" in forecast(endpoints=1)
    assert "rests on an example workload" not in forecast(pool="assistant/qwen3-32b")


def test_a_forecast_that_is_off_in_a_band_is_not_called_close():
    observed = Observed(throughput=2, lost_share=0.3, wait_mean=1, engine_wait_mean=0)
    checks = [
        BandCheck(priority, observed, throughput=2, lost_share=lost, wait_mean=1, engine_wait_mean=0)
        for priority, lost in ((100, 0.31), (0, 0.1))
    ]
    context = {"checks": checks, "is_close": trust.all_match(checks)}
    page = BeautifulSoup(render_to_string("whatif/forecast_checks.html", context), "html.parser")
    assert [badge.text for badge in page.select(".badge")] == ["close", "off"]
    assert "close to what was observed in every band" not in page.text
