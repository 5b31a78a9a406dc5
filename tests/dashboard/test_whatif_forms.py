import re
from urllib.parse import parse_qs, urlsplit

import pytest
from bs4 import BeautifulSoup
from django.core.files.uploadedfile import SimpleUploadedFile
from django.template.loader import render_to_string

from dashboard.forms import cleaned
from dashboard.whatif import links
from dashboard.whatif.forms import CandidateForm, GoalsForm, SaturationForm, SubjectForm, WorkloadForm
from dashboard.whatif.paste import PasteForm
from dashboard.whatif.saved import SaveForm
from flowcontrol.diagnosis import goals
from flowcontrol.epp.config import loader
from flowcontrol.policies import builtin
from flowcontrol.whatif.edits import Choice
from flowcontrol.whatif.estimate import Changes
from flowcontrol.whatif.queues import UNSET, QueueEdit
from flowcontrol.whatif.scenario import Baseline, Scenario
from pools.errors import BadInput
from pools.facts import PoolKey
from tests.lab import configs
from tests.lab.manifests import HOLDBACK


def scenario(fields, config=HOLDBACK):
    return CandidateForm(fields, loader.load(config)).scenario(None)


def holdback(**parameters):
    return {"policy": builtin.HOLDBACK} | {f"{builtin.HOLDBACK}.{name}": text for name, text in parameters.items()}


def refusal(message):
    return pytest.raises(BadInput, match=re.escape(message))


def test_the_subject_is_a_pool_a_moment_and_a_config():
    form = SubjectForm({"pool": "chat/qwen", "at": "2026-01-01T00:00:00Z", "config": links.pack(HOLDBACK)})
    assert cleaned(form) == {"pool": PoolKey("chat", "qwen"), "at": 1_767_225_600, "config": HOLDBACK, "origin": None}
    assert cleaned(SubjectForm({"pool": "", "at": "", "config": ""})) == dict.fromkeys(SubjectForm.base_fields)


def test_an_empty_form_changes_nothing():
    assert scenario({}) == Scenario()


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"priorities": "100, −10"}, Scenario(priorities=(100, -10))),
        ({"priorities": ""}, Scenario(priorities=())),
        ({"saturation": "high"}, Scenario()),
        ({"queue.ttl": "30s", "queue.0.bytes": ""}, Scenario(queue=QueueEdit(ttl="30s"))),
        ({"queue.-10.requests": "Default"}, Scenario(band_queues={-10: QueueEdit(requests=UNSET)})),
        ({"queue.-10.requests": "5", "priorities": "100"}, Scenario(priorities=(100,))),
        ({"endpoints": "1e2"}, Scenario(endpoints=100)),
        ({"endpoints": "", "saturation": "", "policy": ""}, Scenario()),
    ],
)
def test_plain_fields(fields, expected):
    assert scenario(fields) == expected


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"queue.0.ttl": "30"}, "the TTL of band 0 must be a time such as 30s"),
        ({"queue.fairness": "mine"}, "the fairness policy of the pool must be a known type"),
        ({"endpoints": "0"}, "The number of endpoints must be a number from 1 to 1,000, not '0'"),
        ({"endpoints": "2.5"}, "The number of endpoints must be a whole number, not 2.5"),
        ({"priorities": "1.5"}, "the priority '1.5' is not a whole number"),
        ({"policy": "mine"}, "the policy type mine is not registered here"),
        ({"detector": builtin.STATIC}, f"the detector type {builtin.STATIC} is not registered here"),
        (holdback(minCeiling="["), "minCeiling: '[' cannot be read as a value"),
    ],
)
def test_a_mistyped_edit_says_what_is_wrong(fields, message):
    with refusal(message):
        scenario(fields)


@pytest.mark.parametrize(
    ("typed", "parameters"),
    [
        ({}, {"minCeiling": 0.5}),
        ({"minCeiling": ""}, {}),
        ({"minCeiling": "0"}, {"minCeiling": 0}),
        ({"domain": "value", "ceilings": "0: 1"}, {"domain": "value", "minCeiling": 0.5}),
        ({"domain": "explicit", "ceilings": "9:1, -1: 0.6"}, {"domain": "explicit", "ceilings": {"9": 1, "-1": 0.6}}),
    ],
    ids=["not sent", "emptied", "zero", "no table by value", "only a table when explicit"],
)
def test_parameters_start_from_the_config(typed, parameters):
    assert scenario(holdback(**typed)).policy == Choice(builtin.HOLDBACK, parameters)


def test_a_parameter_without_a_field_stays_and_one_in_other_letters_is_replaced():
    config = HOLDBACK.replace("minCeiling: 0.5", "MINCEILING: 0.5\n    shape: linear")
    assert scenario(holdback(minCeiling="0.2"), config).policy.parameters == {"shape": "linear", "minCeiling": 0.2}


def test_a_mistake_in_a_type_that_is_not_chosen_does_not_matter():
    fields = holdback(minCeiling="[") | {"policy": builtin.STATIC}
    assert scenario(fields).policy == Choice(builtin.STATIC)


def test_inline_thresholds_are_the_utilization_detectors_parameters():
    config = "saturationDetector: {queueDepthThreshold: 3, metricsStalenessThreshold: 1s}"
    detector = scenario({"detector": "utilization-detector"}, config).detector
    assert detector.parameters == {"queueDepthThreshold": 3, "metricsStalenessThreshold": "1s"}


def test_the_workload_takes_any_bands_figures():
    form = WorkloadForm({"rate.100": "0", "rate.-10": "2.5", "rate.0": "", "service.-10": "3", "slots": "12"})
    assert form.changes() == Changes(rates={100: 0, -10: 2.5}, service_seconds={-10: 3}, slots=12)
    assert WorkloadForm({}).changes() == Changes()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"rate.0": "-1"}, "A request rate must be a number from 0 to 100,000, not '-1'"),
        ({"service.0": "0"}, "A service time must be a number from 0.001 to 3,600, not '0'"),
        ({"slots": "1.5"}, "The number of slots must be a whole number"),
    ],
)
def test_a_mistyped_workload_says_what_is_wrong(fields, message):
    with refusal(message):
        WorkloadForm(fields).changes()


def test_a_saturation_may_be_zero():
    assert cleaned(SaturationForm({"saturation": "0"})) == {"saturation": 0}


@pytest.mark.parametrize("typed", ["high", "nan", "70%s"])
def test_a_mistyped_saturation_says_what_is_wrong(typed):
    with refusal(f"The saturation must be a number from 0 to 100, not {typed!r}"):
        cleaned(SaturationForm({"saturation": typed}))


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"goal_ms": "750"}, "100:wait_p99=750ms"),
        ({"goal_priority": "0"}, "0:wait_p99=500ms"),
        ({"goal_priority": "0", "goal_ms": "500ms"}, "0:wait_p99=500ms"),
    ],
)
def test_the_single_goal_of_an_older_link_protects_the_top_band_unless_told_otherwise(fields, expected):
    assert GoalsForm(links.upgraded(fields, lambda: 100)).goals([]) == goals.parse_all([expected])


def test_typed_goals_replace_or_set_aside_those_of_the_objectives():
    annotated = goals.parse_all(["100:ttft_p95=1s, 100:lost=1%, 0:lost=5%"])
    form = GoalsForm({"goal.100.ttft_p95": "2 s", "goal.100.lost": "None", "goal.0.lost": ""})
    assert form.goals(annotated) == goals.parse_all(["100:ttft_p95=2s, 0:lost=5%"])
    with refusal("the goal of band 0 cannot be read: wait_p99 takes a time with its unit"):
        GoalsForm({"goal.0.wait_p99": "soon"}).goals([])


def test_a_pasted_config_is_packed_with_unix_line_ends():
    form = PasteForm({"text": HOLDBACK.replace("\n", "\r\n")})
    assert links.unpack(cleaned(form)["config"]) == HOLDBACK


@pytest.mark.parametrize("text", ["", " \n", "# soon\n", "---\n", "{}"])
def test_an_empty_paste_or_file_is_refused(text):
    for form in (PasteForm({"text": text}), PasteForm({}, {"file": SimpleUploadedFile("a.yaml", text.encode())})):
        with refusal("There is nothing to load"):
            cleaned(form)


def test_a_fragment_may_refer_to_the_pools_plugins():
    pool = Baseline(HOLDBACK + "  maxBytes: 1\n", is_pool=True)
    fragment = "featureGates: [flowControl]\nflowControl: {usageLimitPolicyPluginRef: ceilings}"
    assert PasteForm({"text": fragment}, baseline=pool).is_valid()
    with refusal("merged into the pool's config: flowControl.usageLimitPolicyPluginRef: no plugin is named floors"):
        cleaned(PasteForm({"text": fragment.replace("ceilings", "floors")}, baseline=pool))


def test_a_config_that_is_edited_in_the_text_area_keeps_its_origin():
    origin = cleaned(PasteForm({"text": configs.CONFIG_MAP}))["origin"]
    assert links.unpack_origin(origin).label == "ConfigMap/picker: data.ours.yaml"
    assert cleaned(PasteForm({"text": HOLDBACK, "origin": origin}))["origin"] == origin
    assert cleaned(PasteForm({"text": "plugins: []", "origin": origin}))["origin"] == ""
    with refusal("cut short or damaged"):
        links.unpack_origin(links.pack('{"path": []}'))


def test_a_file_wins_over_the_text():
    form = PasteForm({"text": "{"}, {"file": SimpleUploadedFile("config.yaml", HOLDBACK.encode())})
    assert links.unpack(cleaned(form)["config"]) == HOLDBACK


def test_a_file_that_is_not_text_keeps_what_was_typed():
    form = PasteForm({"text": HOLDBACK}, {"file": SimpleUploadedFile("config.gz", b"\x1f\x8b\xff\xfe")})
    assert not form.is_valid()
    assert form.shown_text == HOLDBACK


def test_several_configs_need_a_choice_and_errors_have_the_whole_texts_lines():
    indented = "".join(f"    {line}\n" for line in HOLDBACK.splitlines())
    text = f"kind: ConfigMap\ndata:\n  a.yaml: |\n{indented}  b.yaml: |\n{indented.replace('0.5', '5')}"
    undecided = PasteForm({"text": text})
    assert not undecided.is_valid()
    assert len(undecided.choices) == 2
    assert links.unpack(cleaned(PasteForm({"text": text, "select": "1"}))["config"]) == HOLDBACK
    with refusal("line 26"):
        cleaned(PasteForm({"text": text, "select": "2"}))


def test_a_refused_config_comes_back_with_its_error_and_its_text():
    text = "\n" + HOLDBACK.replace("0.5", "5")
    form = PasteForm({"text": text})
    assert not form.is_valid()
    html = render_to_string("whatif/paste_form.html", {"paste": form, "paste_text": form.shown_text})
    page = BeautifulSoup(html, "html.parser")
    assert page.find(role="alert").text == "line 11: plugins[1].parameters.minCeiling: should be less than 1, not 5"
    # A browser drops the first line break.
    assert page.textarea.text == "\n" + text


def test_a_config_too_long_for_a_link_is_offered_cut_down():
    comments = "".join(f"# {number**7:x}\n" for number in range(1500))
    form = PasteForm({"text": HOLDBACK + comments})
    with refusal("too long to travel in a link"):
        cleaned(form)
    assert "minCeiling: 0.5" in form.shown_text
    assert PasteForm({"text": form.shown_text}).is_valid()


def test_a_scenarios_name_has_single_spaces():
    assert cleaned(SaveForm({"name": "  more \n room "})) == {"name": "more room"}


@pytest.mark.parametrize("fields", [{}, {"name": " "}, {"name": "x" * 101}, {"name": "a\0b"}])
def test_a_scenario_needs_a_printable_name(fields):
    with refusal("a scenario needs a name of up to 100 characters"):
        cleaned(SaveForm(fields))


@pytest.mark.parametrize(("typed", "priorities"), [("rate.50=40", ["100, 50, 0, -10"]), ("rate.0=40", None)])
def test_loading_a_config_keeps_a_band_that_has_typed_traffic(demo, typed, priorities):
    data = {"pool": "search/llama-8b", "text": "kind: EndpointPickerConfig\nfeatureGates: [flowControl]\n"}
    answer = demo.post(f"/what-if/load?priorities=100,50,0,-10&{typed}", data=data)
    assert parse_qs(urlsplit(answer.headers.get("Location") or answer.url).query).get("priorities") == priorities
