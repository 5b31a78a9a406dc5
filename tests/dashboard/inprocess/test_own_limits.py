"""Poolwatch's own limits are named as its own. They say nothing of what an EPP would do."""

import json
import re
from urllib.parse import urlencode

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from dashboard.whatif import links
from dashboard.whatif.paste import PasteForm
from flowcontrol.epp.config import documents
from flowcontrol.whatif import check
from pools.errors import BadInput
from tests.facts import facts_for, without_metrics
from tests.lab.manifests import HOLDBACK, Pool

pytestmark = pytest.mark.django_db

DEEP = f"{HOLDBACK}x: {'[' * 70}{']' * 70}\n"
PAST = {
    "size": (HOLDBACK + "#" * documents.MAX_BYTES, "1 MiB"),
    "nesting": (DEEP, "64 levels"),
    "wrapped": (json.dumps(Pool("red").config_map(DEEP) | {"data": {"epp.yaml": DEEP}}), "64 levels"),
    "json": ('{"\\ud83d\\ude00":' + "[" * 5000 + "]" * 5000 + "}", "64 levels"),
    "values": (f"{HOLDBACK}x: [{'0,' * 100_000}0]\n", "100,000 values"),
}
BLAME = re.compile(r"would refuse|would fail|>refuses<|config is invalid|config-invalid")
past_a_limit = pytest.mark.parametrize(("text", "limit"), PAST.values(), ids=PAST)


@past_a_limit
@pytest.mark.parametrize(
    "call",
    [
        "whatif {past} --saturation 0.5",
        "forecast {past} --workload {load}",
        "check {past} --base {good} --workload {load}",
        "check {good} --base {past} --workload {load}",
    ],
)
def test_a_command_names_the_limit_and_gives_no_verdict(command, tmp_path, call, text, limit):
    load = "{endpoints: 1, slots: 1, duration_seconds: 9, traffic: [{priority: 0, per_second: 1, service_seconds: 1}]}"
    for name, content in {"past": text, "good": HOLDBACK, "load": f"---\n{load}"}.items():
        (tmp_path / name).write_text(content)
    ran = command(*call.format_map({name: tmp_path / name for name in ("past", "good", "load")}).split())
    assert (ran.returncode, ran.stdout) == (2, "")
    assert limit in ran.stderr and "Poolwatch cannot judge" in ran.stderr


@past_a_limit
def test_the_api_and_the_paste_form_name_the_limit(text, limit):
    with pytest.raises(BadInput, match=f"Poolwatch cannot judge.*{limit}"):
        check.run(check.Check(config=text))
    (problem,) = PasteForm({}, {"file": SimpleUploadedFile("config.yaml", text.encode())}).problems
    assert re.match(f"Poolwatch cannot judge.*{limit}", problem)


def test_a_pool_has_unknown_ceilings_and_no_invalid_config():
    (finding,) = without_metrics(facts_for(Pool("red", config=DEEP))).findings
    assert (finding.code, "64 levels" in finding.summary) == ("policy-unknown", True)
    assert not BLAME.search(repr(finding))


@pytest.mark.parametrize("is_edited", [False, True])
def test_no_page_blames_the_epp(make_site, fed, red, is_edited):
    site = make_site()
    fed.set_state("ok")
    fed.apply(*red.objects(red.config_map(HOLDBACK if is_edited else DEEP)))
    site.collect()
    fed.apply(red.config_map(DEEP))
    site.collect()
    paths = ["/pools/red/qwen/", "/pools/red/qwen/config/", "/api/v1/pools/red/qwen"]
    if not is_edited:
        paths += ["/what-if/?pool=red/qwen", f"/what-if/?{urlencode({'config': links.pack(DEEP)})}"]
    for path in paths:
        page = site.get(path)
        assert (page.status_code, BLAME.findall(page.text)) == (200, []), path
    assert "64 levels" in site.get("/pools/red/qwen/config/").text
