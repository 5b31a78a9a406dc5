"""From a failing pool, through Poolwatch, Prometheus with the chart's rules, and Alertmanager, to a webhook."""

import time

import pytest
import yaml

from tests.lab import manifests
from tests.lab.alertmanager import Alertmanager, Webhook
from tests.lab.epp import DISPATCHED, Epp
from tests.lab.processes import ROOT, eventually


@pytest.fixture
def webhook():
    with Webhook() as server:
        yield server
        server.shutdown()


def rules_file(folder, address):
    """The chart's rules, which wait for seconds here and not for minutes."""
    text = (ROOT / "deploy/poolwatch/alerts.yaml").read_text()
    rules = yaml.safe_load(text.replace("http://localhost:8000", address))
    for rule in rules["groups"][0]["rules"]:
        rule["for"] = "2s"
    (folder / "rules.yaml").write_text(yaml.safe_dump(rules))
    return str(folder / "rules.yaml")


def test_an_alert_reaches_its_owner_with_the_diagnosis_and_the_moment(
    cluster, pool, exporter, prometheus, serve, webhook, tmp_path
):
    with_goal = manifests.marked(pool.objective(100), annotations={"poolwatch/goals": "lost=1%"})
    cluster.apply(*pool.objects(with_goal, manifests.marked(pool.pool(), {"team": "search"})))
    epp = Epp(pool.namespace, rates={(100, DISPATCHED): 5, (100, "RejectedCapacity"): 5})
    exporter.epps.append(epp)
    prometheus.scrape(exporter.targets())
    prometheus.start()
    server = serve("--prometheus-url", prometheus.url, POOLWATCH_OWNER_LABEL="team")

    def received(name):
        return [alert for alert in webhook.alerts if alert["labels"]["alertname"] == name]

    with Alertmanager(tmp_path / "alertmanager", webhook, owner="search") as alertmanager:
        prometheus.more_config = {
            "global": {"evaluation_interval": "1s"},
            "rule_files": [rules_file(tmp_path, server.url)],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager.address]}]}]},
        }
        began = time.time()
        prometheus.scrape([*exporter.targets(), {"targets": [f"127.0.0.1:{server.port}"]}])
        eventually(lambda: received("InferencePoolCritical") and received("InferencePoolGoalBurning"))
        # The figures change, and a repeat of the alert must still be the same alert.
        epp.rates = {(100, DISPATCHED): 5, (100, "RejectedCapacity"): 50}
        repeats = len(received("InferencePoolCritical"))
        eventually(lambda: len(received("InferencePoolCritical")) >= repeats + 5)

    alerts = received("InferencePoolCritical")
    assert len({(alert["fingerprint"], alert["startsAt"], alert["status"]) for alert in alerts}) == 1
    named = {"pool_namespace": pool.namespace, "pool": "qwen", "owner": "search"}
    assert alerts[0]["labels"] == named | {
        "alertname": "InferencePoolCritical",
        "severity": "critical",
        "code": "queue-full",
    }
    annotations = alerts[0]["annotations"]
    assert "got 429 from a full queue" in annotations["description"]
    assert annotations["summary"].startswith(f"{pool.key}: Qwen-p100 loses ")
    assert "Do now: The queue is at" in annotations["description"]
    page, _, moment = annotations["moment_url"].partition("?at=")
    assert page == f"{server.url}/pools/{pool.key}/"
    assert began - 1 <= int(moment) <= time.time()
    assert "queue-full" in [finding["code"] for finding in server.pool(pool, params={"at": moment})["findings"]]

    burning = received("InferencePoolGoalBurning")[0]
    assert burning["labels"].items() >= (named | {"priority": "100", "measure": "lost"}).items()
    assert server.get(burning["annotations"]["dashboard_url"].removeprefix(server.url)).ok
