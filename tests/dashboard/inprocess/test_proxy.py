"""What Poolwatch believes of an authenticating proxy."""

import base64

import pytest
from bs4 import BeautifulSoup

pytestmark = pytest.mark.django_db

HERE, ELSEWHERE = ["127.0.0.1/32"], ["192.0.2.0/24"]


def basic(credentials):
    return "Basic " + base64.b64encode(credentials.encode()).decode()


@pytest.mark.parametrize(
    ("addresses", "authorization", "status"),
    [
        ([], basic("ann:hush"), 200),
        (HERE, basic("urn:ann:hush"), 200),
        (ELSEWHERE, basic("ann:hush"), 401),
        (HERE, basic("ann:shush"), 401),
        (HERE, basic("hush"), 401),
        (HERE, "Basic é", 401),
        (HERE, "Bearer hush", 401),
        ([], "", 401),
    ],
)
def test_the_secret_and_the_address_must_each_fit_if_set(make_site, addresses, authorization, status):
    site = make_site(auth="proxy", trusted_proxy=addresses, proxy_secret="hush")
    assert site.get("/viewer", **{"X-Forwarded-User": "ann", "Authorization": authorization}).status_code == status


@pytest.mark.parametrize(("prefix", "name"), [("", "system:admin"), ("sso:", "system:admin"), ("system:", "admin")])
def test_no_forwarded_name_is_a_system_name(make_site, fed, api, red, blue, prefix, name):
    site = make_site(auth="proxy", trusted_proxy=HERE, groups_prefix=prefix)
    fed.set_state("ok")
    fed.apply(*red.objects(), *blue.objects())
    site.collect()
    api.grant(prefix + name, "inferencepools", "red")
    api.grant("system:authenticated", "inferencepools", "blue")
    page = site.get("/", **{"X-Forwarded-User": "ann", "X-Forwarded-Groups": f"staff, {name}"})
    assert [row.text.strip() for row in BeautifulSoup(page.text, "html.parser").select("tbody th a")] == ["blue/qwen"]

    site = make_site(auth="proxy", trusted_proxy=HERE, user_prefix=prefix)
    assert site.get("/viewer", **{"X-Forwarded-User": name}).status_code == 401
