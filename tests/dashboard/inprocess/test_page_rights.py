"""The rights that HTML is marked with, and the route that says whether they still hold."""

import re

import pytest
from asgiref.sync import async_to_sync

from tests.dashboard.inprocess.twins import PROXY, Twins

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def site(monkeypatch, clock, red):
    site = Twins(monkeypatch, clock, red, **PROXY)
    for cluster in (site.east, site.west):
        cluster.client.grant("ann", "inferencepools", "red")
        cluster.client.grant("ann", "configmaps", "red")
    return site


def ask(site, marks):
    post = async_to_sync(site.browser.post)
    return post("/rights", marks, content_type="text/plain", headers={"X-Forwarded-User": "ann"})


def marks_of(site, path):
    return re.search("<!--rights (.*) -->$", site.get(path).text)[1]


@pytest.mark.parametrize(
    ("path", "resource", "is_revoked"),
    [
        ("/", "inferencepools", True),
        ("/", "configmaps", False),
        ("/goals/", "inferencepools", True),
        ("/pools/red/qwen/?cluster=west", "configmaps", True),
        ("/pools/red/qwen/history?cluster=west", "inferencepools", True),
        ("/pools/red/qwen/?cluster=east", "inferencepools", False),
        ("/what-if/?pool=west/red/qwen", "configmaps", True),
    ],
)
def test_a_page_rests_on_the_rights_that_it_used(site, clock, path, resource, is_revoked):
    # The page under test then goes by what this one found out.
    site.get("/")
    marks = marks_of(site, path)
    assert ask(site, marks).json() == {"revoked": False}
    site.west.client.grants.remove(("ann", resource, "red"))
    clock.advance(11)
    assert ask(site, marks).json() == {"revoked": is_revoked}


def test_an_outage_revokes_nothing_and_hides_no_revocation_elsewhere(site, clock):
    marks = marks_of(site, "/")
    site.west.client.is_down = True
    clock.advance(1000)
    assert ask(site, marks).json() == {"revoked": False}
    site.east.client.grants.clear()
    clock.advance(11)
    assert ask(site, marks).json() == {"revoked": True}


@pytest.mark.parametrize("marks", ["nonsense", "west/get//secrets/red/a", "west/delete//pods/red/a"])
def test_no_other_right_can_be_asked_about(site, marks):
    assert (ask(site, marks).status_code, site.west.client.reviews) == (400, 0)
