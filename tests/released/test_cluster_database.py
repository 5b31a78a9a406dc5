"""A database of two clusters at migration 0004: all that it held can still be read."""

import pytest
import yaml

from flowcontrol.captures import capture
from tests.lab import manifests
from tests.lab.poolwatch import Server, run
from tests.lab.processes import eventually
from tests.released.databases import VENDORS, Released
from tests.released.reading import opened, rows, words

RELEASED = Released("clusters.sqlite3", "0004", ["https://127.0.0.1:14858", "https://127.0.0.1:43055"])
QWEN = manifests.Pool("released", "qwen")

# Moments shortly after each change.
AT_FIRST = 1798895629
POD_UNREADY = 1798895634
POD_ADDED = 1798895639
OBJECTIVE_ADDED = 1798895643
POOL_DELETED = 1798895648
AT_LAST = 1798895780

FIND_SESSION = """
from types import SimpleNamespace
from dashboard.access.sessions import Sessions
then = SimpleNamespace(time=lambda: 1798895780, monotonic=lambda: 0)
print(*Sessions(then).find("5DxpS6m3LfA1pzCqe7UR_IcgB-EWvyoc7mQh0zAqJDg"))
"""


@pytest.fixture(scope="module", params=VENDORS)
def stored(request, cluster, tmp_path_factory):
    """A folder, the flags and the variables that lead to the database. One API server stands for both clusters."""
    folder = tmp_path_factory.mktemp("released")
    cluster.apply(*QWEN.objects())
    entries = [{"name": name, "kubeconfig": str(cluster.kubeconfig())} for name in ("east", "west")]
    (folder / "clusters.yaml").write_text(yaml.safe_dump({"clusters": entries}))
    with RELEASED.database(request.param, folder, cluster.url) as env:
        yield folder, ["--clusters", folder / "clusters.yaml"], env


@pytest.fixture(scope="module")
def signed_in_as(stored):
    """Read before `serve` starts, whose sweep deletes a session that is over."""
    folder, _, env = stored
    assert run(folder, "migrate", **env).returncode == 0
    return run(folder, "shell", "--no-imports", "--command", FIND_SESSION, **env).stdout.split()


@pytest.fixture(scope="module")
def server(cluster, stored, signed_in_as):
    """Its client is signed in to west as admin."""
    folder, source, env = stored
    with Server(folder, *source, "--auth=token", "--retention-days=36500", **env) as running:
        running.session.headers["Authorization"] = f"Bearer {cluster.tokens['admin']}"
        running.session.params = {"cluster": "west"}
        eventually(lambda: running.metric("poolwatch_recorder") == 1)
        yield running
        assert running.fleet()["sources"]["database"]["state"] == "ok"
    assert "Traceback" not in running.log.read_text()


def test_the_sessions_cookie_unseals_its_token_and_cluster(signed_in_as):
    assert signed_in_as == ["86b6e419f053e20cc5e496743d33174f", "west"]


@pytest.mark.parametrize(
    ("at", "ready", "ceilings"),
    [
        (AT_FIRST, 2, {100: 1, 0: 0.75, -10: 0.5}),
        (POD_UNREADY, 1, {100: 1, 0: 0.75, -10: 0.5}),
        (POD_ADDED, 3, {100: 1, 0: 0.75, -10: 0.5}),
        (OBJECTIVE_ADDED, 3, {100: 1, 50: 0.833, 0: 0.667, -10: 0.5}),
    ],
)
def test_each_revision_and_change_gives_the_pool_as_it_was(server, at, ready, ceilings):
    pool = server.pool(QWEN, params={"at": at})
    assert (pool["objects_assumed"], pool["endpoints"]["ready"]) == (False, ready)
    assert server.ceilings(QWEN, params={"at": at}) == pytest.approx(ceilings, abs=0.001)


def test_each_cluster_has_its_own_pools_until_they_were_deleted(server):
    def recorded(cluster, at):
        pools = server.fleet(params={"cluster": cluster, "at": at})["pools"]
        return sorted(pool["name"] for pool in pools if not pool["objects_assumed"])

    assert recorded("west", OBJECTIVE_ADDED) == ["qwen", "retired"]
    assert recorded("west", POOL_DELETED) == ["qwen"]
    assert recorded("east", POOL_DELETED) == ["qwen3-32b", "smol"]


def test_the_episodes_keep_their_course_and_the_facts_their_goals_and_autoscaler(stored, server):
    folder, source, env = stored
    done = run(folder, "capture", *source, "--since=5m", f"--until={AT_LAST}", "--output", folder / "taken", **env)
    assert done.returncode == 0, done.stderr
    _, west = capture.read_all(folder / "taken")
    (qwen,) = (timeline for timeline in west.timelines if timeline.latest.namespace == "released" and timeline.episodes)
    episodes = {episode.code: episode for episode in qwen.episodes}
    assert {code: int(episode.raised) for code, episode in episodes.items()} == {
        "ceiling-below-scale-target": 1798895625,
        "endpoints-unknown": 1798895636,
        "objective-ignored": 1798895645,
        "queue-full": 1798895660,
        "overloaded": 1798895714,
    }
    assert int(episodes["endpoints-unknown"].cleared) == 1798895640
    gap = episodes["queue-full"].gaps[0]
    assert (int(gap.start), int(gap.end), gap.before.severity) == (1798895659, 1798895714, "critical")
    assert "wait_p99=750ms, lost=0.5%" in repr(qwen.entries[0].facts.objectives)
    assert "ceiling-below-scale-target" in [
        each["code"] for each in server.pool(QWEN, params={"at": AT_FIRST})["findings"]
    ]


def test_the_saved_scenario_is_listed_in_its_cluster_and_opens(server):
    (link,) = opened(server, "/what-if/").select("#saved a")
    assert words(link.parent) == "Roomier for batch west/released/qwen"
    page = opened(server, link["href"])
    assert rows(page, "Candidate bands") == [
        "100 qwen-p100 1.00 open",
        "0 0.85 up 0.10 open",
        "-10 qwen-p-10 0.70 up 0.20 gated",
    ]
    assert page.find(attrs={"name": "goal.100.wait_p99"})["value"] == "2s"
    assert not opened(server, "/what-if/", params={"cluster": "east"}).select("#saved a")
