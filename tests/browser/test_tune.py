"""From a pool with flow control off to a set-up that is applied, and load tests in the panel."""

import gzip
import re
import shlex
import subprocess
import time

import yaml
from playwright.sync_api import expect

from tests.browser.test_panel import open_panel
from tests.lab import manifests
from tests.lab.epp import Epp
from tests.lab.processes import ROOT, eventually, tool
from tests.lab.prometheus import recorded

OFF = "apiVersion: llm-d.ai/v1alpha1\nkind: EndpointPickerConfig\nplugins:\n- type: active-request-scorer\n"
SWEEP = next((ROOT / "tests/recordings/load-tests").glob("guidellm*sweep*"))


def test_a_pool_with_flow_control_off_gets_manifests_that_apply(page, cluster, pool, prometheus, serve, tmp_path):
    pool = manifests.Pool(pool.namespace, config=OFF, priorities=(100,))
    cluster.apply(*pool.objects())
    rates = {(100, "Dispatched"): 1, (0, "Dispatched"): 2}
    epp = Epp(pool.namespace, flow_control=False, rates=rates, running=3, kv_cache=0.3)
    prometheus.fill(recorded(epp, time.time() - 600, time.time()))
    prometheus.start()
    server = serve("--prometheus-url", prometheus.url)

    open_panel(page, f"{server.url}/what-if/?pool={pool.key}")
    page.get_by_label("Priorities").fill("100, 0, -10")
    page.get_by_label("Goal for wait p99 of band 100").fill("2s")
    page.get_by_role("button", name="Tune the pool").click()
    result = page.locator("#recommend-result")
    expect(result).to_contain_text("That meets the goals today, at the peak and under an overload")
    expect(result).to_contain_text("x-llm-d-inference-objective")
    limit = re.search(r"Set the limit to (\d+)", result.inner_text())[1]

    result.get_by_text("Apply it").click()
    result.get_by_text("ConfigMap patch").click()
    (tmp_path / "patch.yaml").write_text(page.locator('[id="tuned:configmap-patch"] pre').first.text_content())
    (tmp_path / "objectives.yaml").write_text(page.locator("#objectives").text_content())
    commands = re.findall(r"kubectl .*(?:patch|objectives)\.yaml", result.inner_text())
    assert len(commands) == 2

    def kubectl(*words):
        command = [tool("kubectl"), "--kubeconfig", cluster.kubeconfig("admin"), "--cache-dir", tmp_path, *words]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    for command in commands:
        kubectl(*shlex.split(command)[1:])
    (stored,) = yaml.safe_load(kubectl("get", "configmaps", "-n", pool.namespace, "-o", "yaml"))["items"]
    assert f"maxConcurrency: {limit}" in stored["data"]["epp.yaml"]
    assert "- flowControl" in stored["data"]["epp.yaml"]

    def is_seen():
        bound = {each["name"]: each["priority"] for each in server.pool(pool)["objectives"] if each["bound"]}
        return bound.get("qwen-priority-minus-10") == -10

    eventually(is_seen)
    open_panel(page, f"{server.url}/what-if/?pool={pool.key}")
    expect(page.get_by_label("Goal for wait p99 of band 100")).to_have_attribute("placeholder", "2s")


def test_a_tuning_becomes_the_candidate_that_was_simulated(page, demo):
    holdback = "priority-holdback-policy"
    edits = f"policy={holdback}&{holdback}.domain=value&{holdback}.maxCeiling=0.7&goal.100.wait_p99=50ms"
    open_panel(page, f"{demo.url}/what-if/?pool=docs/llama-8b&{edits}")
    page.get_by_role("button", name="Tune the pool").click()
    expect(page.locator("#recommend-result")).to_contain_text("hold priority -10 back")
    tuned = page.locator('[id="tuned:whole-config"] pre').text_content()
    page.get_by_role("link", name="Make it the candidate").click()
    expect(page.get_by_label("maxCeiling")).to_have_value("")
    assert yaml.safe_load(page.locator('[id="export:whole-config"] pre').text_content()) == yaml.safe_load(tuned)


def test_load_tests_become_the_engine_and_travel_in_the_link(page, demo):
    def upload(data):
        page.get_by_label("Load test results").set_input_files({"name": "a.json", "mimeType": "", "buffer": data})
        page.get_by_role("button", name="Use load tests").click()

    open_panel(page, f"{demo.url}/what-if/?pool=docs/llama-8b")
    page.get_by_label("minCeiling").fill("0.35")
    upload(b'{"what": 1}')
    expect(page.locator("#load-test").get_by_role("alert")).to_contain_text("a.json", ignore_case=True)
    upload(gzip.decompress(SWEEP.read_bytes()))
    expect(page.locator("#forecast-result")).to_contain_text("continuous batching, fitted to")
    page.reload()
    expect(page.get_by_label("minCeiling")).to_have_value("0.35")
    expect(page.locator("#forecast-result")).to_contain_text("continuous batching, fitted to")
    page.get_by_label("Go by the uploaded load tests").uncheck()
    expect(page.locator("#forecast-result")).to_contain_text("fixed slots an endpoint")
