"""From etcd and Prometheus to Chromium."""

import signal

from playwright.sync_api import expect

from dashboard.live.consumers import ACCESS_LOST, OVER_QUOTA
from tests.lab import manifests
from tests.lab.poolwatch import Server
from tests.lab.postgres import running_postgres
from tests.lab.processes import eventually, free_port
from tests.lab.proxies import nginx


def band(page, priority):
    return page.locator(f'[id="band:{priority}"]')


def test_a_band_gates_and_ceilings_move_with_no_reload(page, cluster, pool, epp, prometheus, serve):
    page.goto(serve("--prometheus-url", prometheus.url).url)
    page.get_by_role("link", name=f"{pool.namespace}/qwen").click()
    expect(band(page, -10)).to_contain_text("open")
    page.evaluate("window.sameDocument = true")
    epp.set(saturation=0.7, queued={-10: 12})
    expect(band(page, -10)).to_contain_text("gated")
    expect(band(page, -10).locator('[data-label="Queued"]')).to_contain_text("12")
    expect(band(page, 0)).to_contain_text("0.75")
    expect(band(page, 0)).to_contain_text("open")
    cluster.apply(pool.objective(50))
    expect(band(page, 50)).to_contain_text("0.833")
    expect(band(page, 0)).to_contain_text("0.667")
    expect(band(page, 0)).to_contain_text("gated")
    assert page.evaluate("window.sameDocument")


def test_a_push_disturbs_nothing_and_pause_holds_the_page(page, cluster, pool, serve):
    cluster.apply(*pool.objects(pool.config_map(pool.config + "# long\n" * 80), pool.route(group="")))
    server = serve()
    page.goto(server.url)
    search = page.get_by_label("Search pools")
    search.press_sequentially("qw")
    page.wait_for_url("**q=qw*")
    cluster.apply(
        *manifests.Pool(pool.namespace, "qwerty").objects(), *manifests.Pool(pool.namespace, "llama").objects()
    )
    expect(page.locator("tbody tr")).to_have_count(2)
    expect(search).to_be_focused()
    expect(search).to_have_value("qw")

    page.goto(f"{server.url}/pools/{pool.namespace}/qwen/")
    page.locator(".finding summary").first.click()
    page.get_by_role("link", name="Config").click()
    text = page.locator("#config-text pre")
    text.focus()
    text.evaluate("element => element.scrollTop = 120")
    place = text.bounding_box()["y"]
    cluster.apply(pool.objective(50))
    expect(band(page, 50)).to_be_attached()
    expect(text).to_be_focused()
    expect(page.locator(".finding > details")).to_have_attribute("open", "")
    assert text.evaluate("element => element.scrollTop") == 120
    assert abs(text.bounding_box()["y"] - place) < 2

    page.get_by_role("button", name="Pause").click()
    cluster.apply(pool.objective(60))
    eventually(lambda: 60 in server.ceilings(pool))
    expect(page.locator("#offline")).to_contain_text("Paused. The figures are 2 s old")
    expect(band(page, 60)).to_have_count(0)
    page.get_by_role("button", name="Resume").click()
    expect(band(page, 60)).to_be_attached()


def test_the_page_says_when_it_is_cut_off_and_reconnects(page, cluster, pool, serve):
    cluster.apply(*pool.objects())
    server = serve()
    page.goto(f"{server.url}/pools/{pool.namespace}/qwen/")
    outages = [
        (server.kill, server.start),
        (lambda: server.child.send_signal(signal.SIGSTOP), lambda: server.child.send_signal(signal.SIGCONT)),
    ]
    for priority, (cut, mend) in enumerate(outages, 1):
        expect(page.locator("#connection")).to_have_text("No Prometheus")
        cut()
        expect(page.locator("#offline")).to_contain_text("connection to Poolwatch is lost")
        expect(band(page, -10)).to_contain_text("0.50")
        cluster.apply(pool.objective(priority))
        mend()
        expect(band(page, priority)).to_be_attached()
        expect(page.locator("#offline")).to_be_hidden()


def set_hidden(page, hidden):
    """A headless browser never hides a tab."""
    page.evaluate("value => Object.defineProperty(document, 'hidden', {value, configurable: true})", hidden)
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def test_a_page_holds_one_socket_that_follows_its_search_and_none_while_hidden(page, cluster, pool, serve):
    cluster.apply(*pool.objects(), *manifests.Pool(pool.namespace, "llama").objects())
    server = serve()
    page.goto(f"{server.url}/?q=qwen")
    expect(page.locator("#connection")).to_have_text("No Prometheus")
    page.get_by_label("Search pools").fill("llama")
    page.wait_for_url("**q=llama*")
    cluster.apply(*manifests.Pool(pool.namespace, "llama-2").objects())
    expect(page.locator("tbody th a")).to_contain_text(["llama", "llama-2"])
    eventually(lambda: server.metric("poolwatch_open_sockets") == 1)
    assert pool.namespace not in page.evaluate("JSON.stringify([sessionStorage, localStorage])")

    set_hidden(page, True)
    eventually(lambda: server.metric("poolwatch_open_sockets") == 0)
    cluster.apply(*manifests.Pool(pool.namespace, "llama-3").objects())
    set_hidden(page, False)
    expect(page.locator("tbody tr")).to_have_count(3)


def test_a_refused_page_says_why_and_keeps_trying(page, demo):
    sockets = []
    refusals = []

    def relay(socket):
        if refusals:
            socket.close(code=refusals.pop())
            return
        socket.connect_to_server()
        sockets.append(socket)

    page.route_web_socket("**/ws/**", relay)
    page.goto(demo.url)
    expect(page.locator("#connection")).to_have_text("Recording")

    refusals.append(ACCESS_LOST)
    sockets[-1].close(code=ACCESS_LOST)
    expect(page.locator("#connection")).to_have_text("No access")
    expect(page.locator("#pools")).to_be_empty()
    expect(page.locator("#pools table")).to_be_visible()

    sockets[-1].close(code=OVER_QUOTA)
    expect(page.locator("#offline")).to_contain_text("Too many pages are open")
    expect(page.locator("#offline")).to_be_hidden()


def test_two_replicas_share_postgres_behind_nginx_under_a_prefix(page, cluster, pool, tmp_path):
    def times_recorded(name):
        return database.rows("SELECT count(*) FROM dashboard_revision WHERE strpos(facts, %s) > 0", name)[0][0]

    cluster.apply(*pool.objects())
    port, admin = free_port(), {"headers": {"Authorization": f"Bearer {cluster.tokens['admin']}"}}
    url, flags = (
        f"http://127.0.0.1:{port}/tools/pw",
        ["--kubeconfig", cluster.kubeconfig(), "--namespace", pool.namespace, "--auth=token"],
    )
    with running_postgres() as database:
        first, second = (
            Server(tmp_path / name, *flags, DATABASE_URL=database.url, POOLWATCH_PUBLIC_URL=url) for name in "ab"
        )
        with first, nginx(tmp_path, [first.port, second.port], "/tools/pw", port):
            eventually(lambda: first.metric("poolwatch_recorder", **admin) == 1)
            with second:
                page.goto(f"{url}/pools/{pool.namespace}/qwen/")
                page.get_by_label("Kubernetes token").fill(cluster.tokens["admin"])
                page.get_by_role("button", name="Sign in").click()
                cluster.apply(pool.objective(1, "before-failover"))
                expect(band(page, 1)).to_be_attached()
                page.get_by_role("link", name="Endpoints").click()
                expect(page.locator("#pods table")).to_be_visible()
                eventually(lambda: times_recorded("before-failover") and 1 in second.ceilings(pool, **admin))
                assert (times_recorded("before-failover"), second.metric("poolwatch_recorder", **admin)) == (1, 0)

                first.kill()
                eventually(lambda: second.metric("poolwatch_recorder", **admin) == 1)
                cluster.apply(pool.objective(2, "after-failover"))
                expect(band(page, 2)).to_be_attached()
                eventually(lambda: (times_recorded("before-failover"), times_recorded("after-failover")) == (2, 1))

                database.stop()
                eventually(lambda: second.metric('poolwatch_source_up{source="database"}', **admin) == 0)
                page.reload()
                cluster.apply(pool.objective(3, "while-gone"))
                expect(band(page, 3)).to_be_attached()
                database.start()
                eventually(lambda: times_recorded("while-gone") == 1)
