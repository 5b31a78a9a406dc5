"""An export goes back to the key that its config was loaded from."""

import pytest
import yaml

from flowcontrol.epp.config import wrappers
from flowcontrol.whatif import instant
from flowcontrol.whatif.scenario import Baseline, Comparison, Scenario
from pools.facts import ConfigSource
from tests.flowcontrol.test_export import files_for
from tests.lab.configs import COMMENTED, inside

MAPPING_VALUES = inside("router:\n  epp:\n    pluginsConfig:\n", COMMENTED, 6)
RELEASE = "kind: HelmRelease\nmetadata: {name: chat, namespace: shop}\nspec:\n  values:\n"
PLACES = {
    "the chart's mapping": MAPPING_VALUES,
    "below a parent chart": inside("llm:\n", MAPPING_VALUES, 2),
    "text in a site's chart": inside("picker:\n  config: |\n", COMMENTED, 4),
    "a mapping in a site's chart": inside("picker:\n  config:\n", COMMENTED, 4),
}


@pytest.mark.parametrize("source", [None, ConfigSource("configmap", COMMENTED, "qwen-epp", "epp.yaml")])
@pytest.mark.parametrize("values", PLACES.values(), ids=PLACES)
def test_values_come_back_as_they_were_loaded(values, source):
    _, (_, exported) = files_for(values, source)
    assert (exported.title, exported.text) == ("Helm values", values)


@pytest.mark.parametrize("values", PLACES.values(), ids=PLACES)
def test_values_inside_a_resource_come_back_without_it(values):
    _, (patch, exported) = files_for(inside(RELEASE, values, 4))
    assert exported.text == values
    assert yaml.safe_load(patch.text)[0]["path"].startswith("/spec/values/")


def test_a_mapping_comes_with_the_caution_that_helm_merges_it():
    assert "in place of pluginsConfig" in files_for(MAPPING_VALUES)[1][1].caution


def test_an_item_of_a_list_comes_back_alone():
    values = inside("picker:\n  args:\n  - --v=2\n  - |\n", f"--config-text={COMMENTED}", 4)
    _, (_, exported) = files_for(values)
    assert (exported.title, exported.text) == ("Value of picker.args.1", f"--config-text={COMMENTED}")


def test_the_charts_mapping_needs_no_kind_and_is_the_selected_file():
    values = "router:\n  epp:\n    pluginsConfigFile: ours.yaml\n    pluginsConfig:\n      plugins: [{type: a}]\n"
    found = wrappers.select(values)
    assert (found.label, found.text, found.note) == ("router.epp.pluginsConfig", "plugins: [{type: a}]\n", "")
    assert list(yaml.safe_load(files_for(values)[1][0].text)["data"]) == ["ours.yaml"]


def test_an_empty_mapping_is_no_config():
    values = inside("epp:\n  pluginsConfig: {}\n  pluginsCustomConfig:\n    default-plugins.yaml: |\n", COMMENTED, 6)
    assert (wrappers.select(values).text, wrappers.select(values).note) == (COMMENTED, "")


def test_text_in_place_of_the_charts_mapping_is_remarked_on_and_exported_as_a_mapping():
    values = MAPPING_VALUES.replace("pluginsConfig:", "pluginsConfig: |")
    assert "does not render" in wrappers.select(values).note
    assert files_for(values)[1][1].text == MAPPING_VALUES


def test_values_that_give_one_file_twice_are_remarked_on():
    values = inside(MAPPING_VALUES + "    pluginsCustomConfig:\n      default-plugins.yaml: |\n", COMMENTED, 8)
    for choice in ("1", "2"):
        found = wrappers.select(values, choice)
        assert instant.remarks_on_config(Comparison(Baseline(), Scenario(found.text, origin=found.origin))) == [
            "In the loaded values, pluginsConfig and pluginsCustomConfig both give default-plugins.yaml, "
            "so the chart does not render."
        ]
