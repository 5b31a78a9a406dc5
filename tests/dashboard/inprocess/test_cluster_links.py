"""No link, form, socket, redirect or error page drops a cluster, and none is guessed."""

from dataclasses import replace
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

import pytest
from asgiref.sync import async_to_sync
from bs4 import BeautifulSoup
from django.conf import settings

from dashboard.models import SavedScenario
from dashboard.options import ServeOptions
from dashboard.runtime import Runtime
from flowcontrol.captures import capture
from tests.dashboard.inprocess.conftest import Site
from tests.dashboard.inprocess.twins import PROXY, Twins

pytestmark = pytest.mark.django_db(transaction=True)

# These say that they lead out of the cluster.
WIDENING = ("All clusters", "Clear the search")
NOT_OF_A_CLUSTER = ("/runbook/", "/static/")
# Downloads, and what runs a simulation.
SLOW = ("/size", "/capture", ".csv", "/capacity/", "/what-if/history")


def soup(answer):
    return BeautifulSoup(answer.text, "html.parser")


def cluster_of(url):
    query = dict(parse_qsl(urlsplit(url).query))
    pool = query.get("pool", "").split("/")
    return pool[0] if len(pool) == 3 else query.get("cluster")


def submitted(form):
    fields = {each["name"]: each.get("value", "") for each in form.select("input[name]")}
    fields |= {each.parent["name"]: each.text for each in form.select("select[name] > option[selected]")}
    return f"{form['action']}?{urlencode(fields)}"


def addresses_in(page, url):
    """As a browser would ask for them. The header's links are the same on every page."""
    main = page.main or page
    for link in main.select("a[href]:not([href^='#'])"):
        if not link.text.strip().startswith(WIDENING):
            yield urljoin(url, link["href"])
    for form in main.select("form[action]"):
        if form.get("method") != "post" or form.select_one("[name=pool]")["value"]:
            yield submitted(form)
    yield from (each["ws-connect"] for each in main.select("[ws-connect]"))
    for part in main.select("[data-part]"):
        # static/pages/parts.js adds the page's query.
        path, _, own = part["hx-get"].partition("?")
        yield f"{path}?{urlsplit(url).query}&{own}"
    yield from (each["hx-get"] for each in main.select("#tenant[hx-get], #working, #refreshing"))


def crawl(site, *starts):
    """From pages of west, one page of each kind. Returns the paths that it met, and the addresses that left west."""
    due, kinds, strays = list(starts), set(), set()
    for place, url in enumerate(due):
        parts = urlsplit(url)
        kind = parts.path, frozenset(dict(parse_qsl(parts.query))) & {"at", "id", "q", "show"}
        if place >= len(starts) and (kind in kinds or parts.path.endswith(SLOW) or parts.path.startswith("/ws/")):
            continue
        kinds.add(kind)
        answer = site.get(url)
        if answer.status_code == 302:
            found = [answer.url]
        else:
            found = addresses_in(site.settled(url) if 'id="working"' in answer.text else soup(answer), url)
        for each in found:
            if cluster_of(each) == "west":
                due.append(each)
            elif not each.startswith(NOT_OF_A_CLUSTER):
                strays.add((parts.path, each))
    return {path for path, _ in kinds}, strays


def pages_of_west(pool):
    return [
        "/?cluster=west",
        f"/pools/{pool}/?cluster=west",
        f"/pools/{pool}/?cluster=west&at=never",
        f"/pools/{pool}/no-such-tab/?cluster=west&range=1h",
        f"/what-if/?pool=west/{pool}",
        f"/what-if/?pool=west/{pool}&config=damaged",
        "/incidents/?cluster=west",
        "/goals/?cluster=west&range=never",
        "/tenant/?cluster=west",
        "/tenant/?cluster=west&id=nobody",
    ]


def test_every_link_of_a_busy_twin_stays_in_its_cluster(clock, tmp_path):
    demo = capture.read(settings.DEMO_CAPTURE)
    demo = replace(demo, timelines=tuple(each for each in demo.timelines if each.latest.namespace == "assistant"))
    (tmp_path / "twins").write_bytes(capture.encode(demo.named("east"), demo.named("west")))
    site = Site(Runtime(ServeOptions(capture=tmp_path / "twins"), clock))
    site.collect()
    paths, strays = crawl(site, *pages_of_west(replace(demo.timelines[0].latest.key, cluster="")))
    assert strays == set()
    assert {"/tenant/", "/tenants/", "/goals/"} <= paths
    assert any(path.endswith("/tenant-table") for path in paths)
    assert any(path.startswith("/incidents/") and path != "/incidents/" for path in paths)


@pytest.mark.parametrize("options", [{}, PROXY, {"auth": "token"}], ids=["open", "proxy", "token"])
def test_every_link_of_a_cluster_that_is_down_stays_in_it(monkeypatch, clock, red, options):
    site = Twins(monkeypatch, clock, red, **options)
    site.grant_everywhere()
    site.browser.submit("/sign-in/", token="anns-token", cluster="west")
    site.cut_off_west()
    paths, strays = crawl(site, *pages_of_west("red/qwen"), "/what-if/?pool=west/red/gone&at=1999999000")
    assert strays == set()
    assert "/pools/red/qwen/config/" in paths


@pytest.mark.parametrize(
    ("path", "plain"),
    [
        ("/pools/red/qwen/?cluster=west&range=1h", ["/pools/red/qwen/?cluster=west"]),
        ("/pools/red/qwen/?cluster=west", []),
        ("/what-if/?pool=west/red/qwen&endpoints=3", ["/what-if/?pool=west/red/qwen"]),
    ],
)
def test_an_error_page_names_its_cluster(monkeypatch, clock, red, path, plain):
    site = Twins(monkeypatch, clock, red, **PROXY)
    site.west.client.is_down = True
    answer = site.get(path)
    assert (answer.status_code, soup(answer).select_one("main .cluster").text) == (503, "west")
    assert [link["href"] for link in soup(answer).select("main a")] == [*plain, "/?cluster=west"]


def offered(site, path):
    return [link["href"] for link in soup(site.get(path)).select(".choices a")]


def test_a_cluster_that_cannot_be_read_may_hold_a_twin(monkeypatch, clock, red):
    site = Twins(monkeypatch, clock, red)
    site.west.delete(red.pool())
    site.collect()
    assert site.get("/pools/red/qwen/").url == "/pools/red/qwen/?cluster=east"

    site.cut_off_west()
    assert offered(site, "/pools/red/qwen/") == [f"/pools/red/qwen/?cluster={name}" for name in ("east", "west")]
    assert site.get("/api/v1/pools/red/qwen").json() == {
        "error": "Pool red/qwen exists in east, and may exist in west; say which cluster is meant.",
        "clusters": ["east", "west"],
    }


@pytest.fixture
def with_tokens(monkeypatch, clock, red):
    site = Twins(monkeypatch, clock, red, auth="token")
    site.grant_everywhere()
    return site


def sign_in(site, link, cluster):
    """Follows a link through the form, and returns where that leads."""
    return site.browser.submit(site.get(link).url, token="anns-token", cluster=cluster).url


@pytest.mark.parametrize("link", ["/pools/red/qwen/?range=1h", "/what-if/?pool=red/qwen"])
def test_signing_in_to_a_cluster_does_not_make_a_link_mean_it(with_tokens, link):
    assert sign_in(with_tokens, link, "east") == link
    assert offered(with_tokens, link) == [f"{link}&cluster=east", f"{link}&cluster=west"]
    assert with_tokens.get("/api/v1/pools/red/qwen").status_code == 409
    assert with_tokens.get("/api/v1/pools/red/qwen?cluster=east").json()["cluster"] == "east"


@pytest.mark.parametrize("link", ["/pools/red/qwen/?cluster=west", "/what-if/?pool=west/red/qwen"])
def test_a_link_keeps_its_cluster_through_a_sign_in_to_another(with_tokens, link):
    assert soup(with_tokens.get(with_tokens.get(link).url)).select_one("option[selected]").text == "west"
    form = with_tokens.get(with_tokens.get(sign_in(with_tokens, link, "east")).url)
    assert "signed in to east, and that link is for west" in " ".join(soup(form).text.split())


def test_a_scenario_from_before_the_names_does_not_become_the_viewers_own_twin(with_tokens):
    SavedScenario.objects.create(name="old", namespace="red", pool="qwen", query="v=1&pool=red/qwen", saved=1)
    sign_in(with_tokens, "/", "east")
    assert soup(with_tokens.get("/what-if/")).select_one(".saved a")["href"] == "/what-if/?v=1&pool=red/qwen"


@pytest.mark.parametrize(("cluster", "is_let_in"), [("west", True), ("north", False)])
def test_a_fleets_socket_is_not_given_other_clusters_than_it_asked_for(monkeypatch, clock, red, cluster, is_let_in):
    site = Twins(monkeypatch, clock, red)

    async def connects():
        socket = site.socket(f"/ws/pools/?cluster={cluster}")
        connected, _ = await socket.connect(20)
        await socket.disconnect()
        return connected

    assert async_to_sync(connects)() is is_let_in
