"""Reads what a workload is estimated from."""

from dataclasses import replace

from dashboard.access.reader import Reader
from flowcontrol.assess import Assessment
from flowcontrol.history import requests
from flowcontrol.history.past import Past
from flowcontrol.spans import Span
from flowcontrol.whatif import estimate, measured, trust
from flowcontrol.whatif.estimate import Estimate
from flowcontrol.whatif.scenario import PoolSpec


def from_history(reader: Reader, pool: Assessment, past: Past, current: PoolSpec) -> Estimate:
    """The traffic in `past`, on an engine that is fitted to the model servers' timings if they can be read."""
    work = reader.read(requests.engine_work(pool.facts, Span(past.end - measured.LONGEST_SECONDS, past.end)))
    estimated = estimate.from_history(past, current, work)
    return replace(estimated, misleading_finding=trust.misleading_finding(pool.findings))
