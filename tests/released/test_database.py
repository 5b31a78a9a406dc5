"""A database that the first release wrote is migrated by today's `serve`, and all that it held can still be read."""

import pytest

from flowcontrol.captures import capture
from tests.lab import manifests
from tests.lab.poolwatch import Server, run
from tests.lab.processes import eventually
from tests.released.databases import VENDORS, Released
from tests.released.reading import opened, rows, words

RELEASED = Released("poolwatch.sqlite3", "0001", ["https://127.0.0.1:25809"])
OLD_COOKIE = {"poolwatch_session": "kiqEzYZmfJtayY8pTeuiV0adHtQ1p7k68FgQg_1Ejqg"}
QWEN = manifests.Pool("released", "qwen")
RETIRED = manifests.Pool("released", "retired")

# Moments shortly after each change.
AT_FIRST = 1798225014
OBJECTIVE_ADDED = 1798225018
CONFIG_EDITED = 1798225022
EPP_RESTARTED = 1798225026
POOL_DELETED = 1798225030


@pytest.fixture(scope="module", params=VENDORS)
def server(request, cluster, tmp_path_factory):
    """Its client is signed in as admin. The cluster has a pool `qwen` again, for the saved scenario."""
    folder = tmp_path_factory.mktemp("released")
    cluster.apply(*QWEN.objects())
    source = ["--kubeconfig", cluster.kubeconfig(), "--namespace=released"]
    with (
        RELEASED.database(request.param, folder, cluster.url) as env,
        Server(folder, *source, "--auth=token", "--retention-days=36500", **env) as running,
    ):
        running.session.headers["Authorization"] = f"Bearer {cluster.tokens['admin']}"
        eventually(lambda: running.metric("poolwatch_recorder") == 1)
        yield running
        assert running.metric('poolwatch_source_up{source="database"}') == 1
    assert "Traceback" not in running.log.read_text()


@pytest.mark.parametrize(
    ("at", "ceilings", "codes"),
    [
        (AT_FIRST, {100: 1, 0: 0.75, -10: 0.5}, []),
        (OBJECTIVE_ADDED, {100: 1, 50: 0.833, 0: 0.667, -10: 0.5}, []),
        (CONFIG_EDITED, {100: 1, 50: 0.833, 0: 0.667, -10: 0.5}, ["config-drift"]),
        (EPP_RESTARTED, {100: 1, 50: 0.733, 0: 0.467, -10: 0.2}, []),
    ],
)
def test_each_revision_gives_the_pool_as_it_was(server, at, ceilings, codes):
    pool = server.pool(QWEN, params={"at": at})
    assert pool["objects_assumed"] is False
    assert pool["endpoints"]["ready"] == 2
    assert [finding["code"] for finding in pool["findings"]] == codes
    assert server.ceilings(QWEN, params={"at": at}) == pytest.approx(ceilings, abs=0.001)


def test_the_loaded_config_and_the_edit_that_waited_are_both_kept(server):
    pool = server.pool(QWEN, params={"at": CONFIG_EDITED})
    assert "minCeiling: 0.5" in pool["config_text"]
    assert "minCeiling: 0.2" in pool["pending_config_text"]


def test_the_deleted_pool_is_there_until_it_was_deleted(server):
    def names(at):
        return [pool["name"] for pool in server.fleet(params={"at": at})["pools"]]

    assert names(EPP_RESTARTED) == ["qwen", "retired"]
    assert names(POOL_DELETED) == ["qwen"]
    assert server.ceilings(RETIRED, params={"at": EPP_RESTARTED}) == {7: 1, 0: 0.5}


@pytest.mark.parametrize(
    "change",
    [
        "2026-12-25T18:56:55Z objective Objective standard was added with priority 50.",
        "2026-12-25T18:56:59Z config The config was edited.",
        "2026-12-25T18:56:59Z raised config-drift: Key epp.yaml of ConfigMap qwen-epp changed after the EPP started",
        "2026-12-25T18:57:03Z policy The EPP loaded a new config",
        "2026-12-25T18:57:03Z cleared config-drift",
    ],
)
def test_the_history_lists_each_change_and_episode_at_its_time(server, change):
    history = opened(server, "/pools/released/qwen/history", params={"to": POOL_DELETED})
    assert change in words(history)


def test_the_saved_scenario_is_listed_and_opens(server):
    links = opened(server, "/what-if/").select("#saved a")
    assert [words(link) for link in links] == ["Roomier for batch"]
    assert rows(opened(server, links[0]["href"]), "Candidate bands") == [
        "100 qwen-p100 1.00 open",
        "0 0.85 up 0.10 open",
        "-10 qwen-p-10 0.70 up 0.20 gated",
    ]


def test_the_old_session_leads_to_the_sign_in_page_and_a_new_one_works(cluster, server):
    as_before = {"headers": {"Authorization": None}, "cookies": OLD_COOKIE, "allow_redirects": False}
    assert server.get("/api/v1/pools", **as_before).status_code == 401
    assert server.get("/", **as_before).headers["Location"].startswith("/sign-in/")

    signed_in = server.post("/sign-in/", data={"token": cluster.tokens["admin"]}, **as_before)
    server.session.cookies.clear()
    new_cookie = {"poolwatch_session": signed_in.cookies["poolwatch_session"]}
    assert server.get("/api/v1/pools", headers={"Authorization": None}, cookies=new_cookie).status_code == 200


@pytest.mark.parametrize("vendor", VENDORS)
def test_a_command_says_to_migrate_and_then_reads_the_record(cluster, tmp_path, vendor):
    cluster.apply(*QWEN.objects())
    source = ["--kubeconfig", cluster.kubeconfig(), "--namespace=released"]
    span = ["--since=1m", f"--until={EPP_RESTARTED}"]
    with RELEASED.database(vendor, tmp_path, cluster.url) as env:
        early = run(tmp_path, "capture", *source, *span, "--output", tmp_path / "early", **env)
        assert "run `poolwatch migrate`" in early.stderr
        assert run(tmp_path, "migrate", **env).returncode == 0
        done = run(tmp_path, "capture", *source, *span, "--output", tmp_path / "taken", **env)
    assert done.returncode == 0, done.stderr
    timelines = capture.read(tmp_path / "taken").timelines
    assert "config-drift" in [episode.code for timeline in timelines for episode in timeline.episodes]
    assert {timeline.latest.name: len(timeline.entries) for timeline in timelines} == {"qwen": 4, "retired": 1}
