"""Whether the EPP obeys the old spelling of the active-ports annotation, going by how many endpoints it lists."""

from dataclasses import replace

from flowcontrol.epp.setup.resolve import Setup
from flowcontrol.measures.pool import Readings
from flowcontrol.prometheus.window import LONGEST_SCRAPE_SECONDS
from pools.facts import PoolFacts


def as_the_epp_has_them(facts: PoolFacts, setup: Setup, readings: Readings) -> PoolFacts:
    """The facts, with the ports that the old annotation turns off back on if the EPP counts them."""
    pods = facts.pods or ()
    if not setup.capabilities.may_ignore_old_spellings or not any(pod.off_by_old_annotation for pod in pods):
        return facts
    all_on = tuple(replace(pod, ports=facts.target_ports) if pod.off_by_old_annotation else pod for pod in pods)
    # A pod that has just come or gone may or may not be in the EPP's last count.
    in_flux = {
        pod.name for pod in pods if pod.terminating or (pod.ready_changed or 0) > readings.at - LONGEST_SCRAPE_SECONDS
    }
    most_if_obeyed = sum(len(pod.ports) for pod in pods if pod.ready or pod.name in in_flux)
    least_if_ignored = sum(pod.endpoints for pod in all_on if pod.name not in in_flux)
    counted = readings.endpoints or 0
    return replace(facts, pods=all_on) if counted > most_if_obeyed and counted >= least_if_ignored else facts
