"""One flood, seen live, by time travel and in a capture, through an outage and to its end."""

import time

import pytest

from dashboard.sources import capturing
from dashboard.sources.recording import Recording
from flowcontrol.captures import capture
from flowcontrol.spans import Span
from tests.dashboard.inprocess.rig import Rig
from tests.lab import manifests
from tests.lab.prometheus import Prometheus
from tests.lab.traffic import Load, Site, Tenant

pytestmark = pytest.mark.django_db(transaction=True)

START = time.time() // 7200 * 7200 - 7200
FLOOD, OVER, END = START + 400, START + 2400, START + 2800
USUAL = Load({"web": Tenant(100, 1.5), "big": Tenant(0, 4.5), "ocr": Tenant(0, 0.5)})
POOL = manifests.Pool("llm", config="featureGates: [flowControl]", priorities=(100,), pods=6)
BY_OCR = [("more-requests", "ocr")]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    def load_at(second):
        return USUAL.changed("ocr", per_second=25) if FLOOD < START + second <= OVER else USUAL

    server = Prometheus(tmp_path_factory.mktemp("flood"))
    server.fill(Site("llm").lines(load_at, START, int(END - START), 15))
    with server:
        yield server.url


@pytest.fixture
def watching(url):
    rigs = []

    def start(at):
        rigs.append(Rig(url, POOL, at))
        return rigs[-1]

    yield start
    for rig in rigs:
        rig.stop()


def causes(pool):
    return [(cause.kind, cause.subject) for cause in pool.why.causes]


def test_live_the_cause_comes_with_the_harm_and_is_never_taken_for_usual(watching):
    shown = watching(FLOOD - 10).run(90)
    assert (causes(shown[0]), causes(shown[-1])) == ([], BY_OCR)
    assert all(pool.why.causes or pool.why.doubt for pool in shown if pool.wants_cause)
    assert "round-robin" in shown[-1].trouble.later.text


def test_it_is_found_by_a_poolwatch_that_starts_late_outlasts_an_outage_and_ends_with_the_flood(watching):
    rig = watching(OVER - 90)
    assert causes(rig.run(15)[-1]) == BY_OCR
    rig.link.failing = ""
    assert all(causes(pool) == BY_OCR for pool in rig.run(60))
    rig.link.failing = None
    rig.clock.advance(300)
    after = rig.run(20)[-1]
    assert (causes(after), after.why.doubt, after.findings) == ([], "", ())


def test_a_capture_says_what_prometheus_did_though_the_calm_was_before_its_range(watching, tmp_path):
    rig = watching(END - 10)
    rig.run(5)
    span = Span(OVER - 600, END - 10)
    taken = capturing.take(rig.source, rig.source.timelines(span).values(), span, ends_now=False)
    (tmp_path / "flood.capture").write_bytes(capture.encode(taken))
    recording = Recording(capture.read(tmp_path / "flood.capture"), looping=False)
    for at, expected in ((OVER - 590, BY_OCR), (OVER - 100, BY_OCR), (END - 20, [])):
        for source in (rig.source, recording):
            assert causes(source.snapshot_at(at).pools[POOL.key]) == expected
