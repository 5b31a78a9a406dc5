"""The pages and `doctor`, through a proxy that refuses what managed back ends and common proxies refuse."""

import re
import time
from dataclasses import replace

import pytest

from dashboard import urls
from flowcontrol.prometheus.names import NO_LONGER_ASKED, Signal
from flowcontrol.review import sweep
from tests.lab import manifests
from tests.lab.poolwatch import Server
from tests.lab.processes import eventually
from tests.lab.prometheus import Prometheus
from tests.lab.proxies import FaultyProxy, query_of, refusing, strict
from tests.lab.traffic import Load, Site, Tenant
from tests.lab.victoria import Victoria

TROUBLED, CALM = "inference-production-troubled", "inference-production-calm"
USUAL = Load({"web": Tenant(100, 1.5), "big": Tenant(0, 4.5), "ocr": Tenant(0, 0.5)})
FORMER_EPPS = [f"qwen-endpoint-picker-production-5d8f7c6b94-hwz{n}" for n in range(3)]


def load_at(second):
    """Three EPP pods come and go, and a tenant floods the fourth."""
    if second < 180:
        return replace(USUAL, epp=FORMER_EPPS[second // 60])
    return USUAL if second < 600 else USUAL.changed("ocr", per_second=25)


@pytest.fixture(scope="module", params=[Prometheus, Victoria], ids=["prometheus", "victoria-metrics"])
def back_end(request, cluster, tmp_path_factory):
    for namespace in (TROUBLED, CALM):
        pool = manifests.Pool(namespace, pods=6)
        cluster.apply(*pool.objects(*[pool.model(6, {"llm-d.ai/role": "prefill"})] if namespace == TROUBLED else []))
    start = time.time() - 800
    server = request.param(tmp_path_factory.mktemp("strict"))
    server.fill([*Site(TROUBLED).lines(load_at, start, 1400, 15), *Site(CALM).lines(lambda _: USUAL, start, 1400, 15)])
    with server:
        yield server


@pytest.fixture
def proxy(back_end):
    with FaultyProxy(back_end.url) as running:
        running.fault = strict
        yield running


def flags(cluster, proxy, namespace):
    source = ["--kubeconfig", cluster.kubeconfig(), "--namespace", namespace, "--prometheus-url", proxy.url]
    return [*source, "--prometheus-timeout=60", '--prometheus-selector=cluster!="staging-europe-west4"']


def shapes(proxy):
    """Each signal and each other query that was asked, without the matchers and numbers that vary with the view."""
    found = set()
    for path, _ in proxy.seen:
        query = query_of(path)
        if named := set(re.findall(r'"signal","(\w+)"', query)):
            found |= named
        else:
            found.add(frozenset(re.findall(r"[a-z_:]+(?=[({])", query)))
    return found


def page_paths():
    """Every route that a browser can GET, so that a new page is visited too."""
    values = {"namespace": TROUBLED, "name": "qwen", "tab": "latency", "moment": int(time.time()) - 30}
    for route in urls.urlpatterns:
        path = re.sub(r"<\w+:(\w+)>", lambda match: str(values[match[1]]), str(route.pattern))
        if not path.startswith(("sign", "static")):
            yield f"/{path}?pool={TROUBLED}/qwen&q=ocr&id=ocr"


def test_no_page_sends_a_query_that_is_refused_or_that_doctor_leaves_out(cluster, proxy, tmp_path, command):
    refused = []

    def noting_refusals(handler):
        if is_refused := strict(handler):
            refused.append(query_of(handler.path))
        return is_refused

    proxy.fault = noting_refusals
    with Server(tmp_path, *flags(cluster, proxy, TROUBLED)) as server:
        pool = manifests.Pool(TROUBLED)
        eventually(lambda: "ocr" in str(server.pool(pool)["why"]) or refused)
        for path in page_paths():
            for length in ("1h", "24h"):
                assert server.get(f"{path}&range={length}").status_code < 500, path
    assert refused == []
    of_pages = shapes(proxy)
    # Every answer here is whole, so only doctor asks how the others ended.
    assert set(Signal) - of_pages <= {*NO_LONGER_ASKED, Signal.FAILING, *sweep.ENDINGS.signals}

    proxy.seen.clear()
    done = command("doctor", *flags(cluster, proxy, CALM))
    assert (refused, done.returncode) == ([], 0), done.stdout
    assert of_pages - shapes(proxy) == set()


def test_doctor_names_each_page_that_loses_a_query(cluster, proxy, command):
    proxy.fault = refusing(lambda query: re.search('"(queued_low|work_finished|released)"', query))
    done = command("doctor", *flags(cluster, proxy, CALM))
    lost = re.findall(rf"FAIL +Pages: (.*) of {CALM}/qwen: .*not here", done.stdout)
    assert (done.returncode, lost) == (1, ["the history", "the engine's fit", "the causes"])
