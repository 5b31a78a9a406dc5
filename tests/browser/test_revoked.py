"""Open pages of every kind, while their viewer's rights are revoked and granted again."""

import re
import time

import pytest
from playwright.sync_api import expect

from tests.lab import manifests
from tests.lab.poolwatch import Server

POOL = manifests.Pool("revoked", "apples")
READ_POOLS = manifests.grant(POOL.namespace, "pools", [(manifests.POOL_GROUP, "inferencepools", "list")], "alice")
READ_CONFIGS = manifests.grant(POOL.namespace, "configs", [("", "configmaps", "get")], "alice")
CONFIG_ONLY = "queue-scorer"
# The docs promise 30 s. The rest is for a busy machine.
PATIENCE = {"timeout": 60_000}


@pytest.fixture
def server(page, cluster, tmp_path):
    """With Alice signed in."""
    cluster.apply(*POOL.objects(), *READ_POOLS)
    with Server(
        tmp_path, "--kubeconfig", cluster.kubeconfig(), "--auth=token", "--namespace", POOL.namespace
    ) as server:
        page.goto(f"{server.url}/sign-in/?next=/runbook/")
        page.get_by_label("Kubernetes token").fill(cluster.tokens["alice"])
        page.get_by_role("button", name="Sign in").click()
        expect(page.locator("header .user")).to_have_text("alice")
        yield server


def pause(tab):
    tab.get_by_role("button", name="Pause").click()
    return tab


def test_no_page_keeps_what_a_revoked_right_showed(open_tab, cluster):
    config = f"/pools/{POOL.key}/config/"
    # This page gets the text from its socket alone.
    pushed = open_tab(config)
    cluster.apply(*READ_CONFIGS)
    expect(pushed.locator("main")).to_contain_text(CONFIG_ONLY)
    now = int(time.time())
    paths = (f"{config}?at={now}", f"{config}?from={now - 600}&to={now}", f"/what-if/?pool={POOL.key}")
    of_the_pool = [pause(pushed), *map(open_tab, paths)]
    for tab in of_the_pool:
        expect(tab.locator("main")).to_contain_text(CONFIG_ONLY)

    cluster.delete(*READ_CONFIGS)
    for tab in of_the_pool:
        expect(tab.locator("main")).not_to_contain_text(CONFIG_ONLY, **PATIENCE)
        expect(tab.locator("h1")).to_contain_text("apples")

    of_the_fleet = [pause(open_tab("/")), open_tab(f"/?at={now}"), open_tab("/goals/")]
    for tab in of_the_fleet:
        expect(tab.locator("main")).to_contain_text("apples")
    cluster.delete(*READ_POOLS)
    for tab in of_the_pool:
        # What-if may learn of it first, from its own preview.
        expect(tab.locator("h1")).to_have_text(re.compile("You may no longer see this|Not found"), **PATIENCE)
    for tab in of_the_fleet:
        expect(tab.locator("main")).not_to_contain_text("apples", **PATIENCE)

    cluster.apply(*READ_POOLS)
    expect(of_the_pool[1].locator("h1")).to_contain_text("apples")
