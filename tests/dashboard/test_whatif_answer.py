import json

import pytest
from bs4 import BeautifulSoup
from django.template.loader import render_to_string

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


def test_a_forecast_that_is_off_in_a_band_is_not_called_close(demo):
    last_line = demo.post("/what-if/run", data={"pool": "assistant/qwen3-32b", "slots": 1}).text.splitlines()[-1]
    page = BeautifulSoup(json.loads(last_line)["html"], "html.parser")
    assert "off" in {badge.text for badge in page.select('[aria-label="Forecast against observed"] .badge')}
    assert "close to what was observed in every band" not in page.text
